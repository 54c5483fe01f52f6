import asyncio
import json

import pytest

from tests.support.openai_server import (
    DONE,
    Answer,
    OpenAIServer,
    Step,
    calls,
    delta,
    event,
    fails,
    fragments,
    returns,
    says,
)
from tests.support.waiting import eventually
from voiceagents import (
    Agent,
    ChatContext,
    ChatMessage,
    ChatRequest,
    Fallback,
    ModelError,
    Progress,
    TokenUsage,
    ToolCall,
    ToolResult,
    ToolSpec,
    Truncated,
)
from voiceagents.testing import ScriptedLLM, Simulation
from voiceagents_plugins import openai

TOOLS = (ToolSpec("book", "Book a table.", {"type": "object", "properties": {}}),)


@pytest.fixture
def server(monkeypatch):
    with OpenAIServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def generate(llm=None, chat=(), tools=TOOLS, **settings):
    return (llm or openai.LLM()).generate(ChatRequest(ChatContext(chat), tools, **settings))


async def outputs(*args, **kwargs):
    return [output async for output in generate(*args, **kwargs) if output != Progress()]


def part(index=0, id=None, **function):
    return {"index": index, "id": id, "function": function}


async def test_text_and_usage_survive_being_cut_at_any_byte(server):
    usage = event({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}})
    body = delta(content="Grüß\u2028") + delta("stop", content=" dich") + usage + DONE
    body = b": hello\r\n" + body.replace(b"\n", b"\r\n")
    server.chat.append(Answer([bytes([byte]) for byte in body]))
    assert await outputs() == ["Grüß\u2028", " dich", TokenUsage(7, 2)]


async def test_text_comes_as_it_arrives_and_closing_hangs_up(server):
    server.chat.append(Answer([delta(content="Well"), Step.STALL]))
    reply = generate()
    assert await anext(reply) == "Well"
    await reply.aclose()
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 5)


async def test_cancelling_before_the_first_byte_hangs_up(server):
    server.chat.append(Answer([Step.STALL]))
    asking = asyncio.create_task(outputs())
    await eventually(lambda: not server.chat)
    asking.cancel()
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 5)


A1, A2 = '{"n": 1}', '{"n": 2}'
QUIRKS = {
    "interleaved": (
        [
            part(0, "a", name="f", arguments='{"n"'),
            part(1, "b", name="g", arguments=A2),
            part(0, arguments=": 1}"),
        ],
        [("f", A1), ("g", A2)],
    ),
    "one index": (
        [part(0, "a", name="f"), part(0, "b", name="f", arguments=A2)],
        [("f", "{}"), ("f", A2)],
    ),
    "one index and no ids": (
        [part(0, "", name="f", arguments=A1), part(0, "", name="f", arguments=A2)],
        [("f", A1), ("f", A2)],
    ),
    "no index": (
        [part(None, "a", name="f"), part(None, arguments=A1), part(None, "b", name="g")],
        [("f", A1), ("g", "{}")],
    ),
    "one id": ([part(0, "a", name="f"), part(1, "a", name="f")], [("f", "{}"), ("f", "{}")]),
    "name repeated": (
        [part(0, "a", name="f", arguments='{"n"'), part(0, "a", name="f", arguments=": 1}")],
        [("f", A1)],
    ),
    "arguments as an object": ([part(0, "", name="f", arguments={"n": 1})], [("f", A1)]),
}


@pytest.mark.parametrize("quirk", QUIRKS)
async def test_tool_calls_come_whole_with_their_own_ids_though_the_reason_is_stop(server, quirk):
    pieces, expected = QUIRKS[quirk]
    server.chat.append(fragments(*pieces, finish="stop"))
    found = await outputs()
    assert [(call.name, call.arguments) for call in found] == expected
    assert len({call.id for call in found} - {""}) == len(expected)


async def test_an_id_from_an_earlier_turn_is_not_used_again(server):
    server.chat.append(calls("book"))
    earlier = [ToolCall("book", id="call_book"), ToolResult("call_book", "book", "Done.")]
    (call,) = await outputs(chat=earlier)
    assert call.id != "call_book"


@pytest.mark.parametrize("arguments", ['{"party": ', "", "{}", '{"party": {"of": 1}}'])
async def test_a_call_cut_by_the_length_limit_is_reported_and_cannot_run(server, arguments):
    parts = part(0, "a", name="book", arguments=A1), part(1, "b", name="book", arguments=arguments)
    server.chat.append(fragments(*parts, finish="length"))
    whole, cut, last = await outputs()
    assert (whole.arguments, last) == (A1, Truncated())
    with pytest.raises(json.JSONDecodeError):
        json.loads(cut.arguments)


async def test_a_cut_reply_is_reported_and_neither_repeated_nor_apologised_for(server):
    server.chat.append(says("We open at", " nine and", finish="length"))
    spare = ScriptedLLM({"": "Spare."})
    async with Simulation(Agent(), llm=Fallback([openai.LLM(), spare], None), tts=None) as call:
        call.send("When?")
        await call.until_done()
        assert [(e.source, e.message) for e in call.errors] == [("llm", Truncated().message)]
    assert call.transcript[1:] == [("assistant", "We open at nine and")] and not spare.requests


async def test_a_fallback_goes_on_from_a_reply_that_was_cut_before_its_first_word():
    class Cut(ScriptedLLM):
        async def generate(self, request):
            yield Truncated()

    llm = Fallback([Cut({}), ScriptedLLM({"": "Spare."})])
    async with Simulation(Agent(), llm=llm, tts=None) as call:
        call.send("When?")
        await call.until_done()
    assert call.transcript[1:] == [("assistant", "Spare.")]


async def test_halves_of_a_character_are_joined_across_deltas(server):
    def escaped(**fields):
        return b"data: %s\n\n" % json.dumps({"choices": [{"delta": fields}]}).encode()

    texts = [escaped(content=text) for text in ("Hi \ud83d", "\ude00 \udc00")]
    halves = part(name="book", arguments='{"a": "\ud83d'), part(arguments='\ude00"}')
    server.chat.append(Answer([*texts, *(escaped(tool_calls=[half]) for half in halves), DONE]))
    *said, call = await outputs()
    assert (said, call.arguments) == (["Hi ", "😀 \ufffd"], '{"a": "😀"}')


async def test_a_model_on_vllm_shows_at_load_that_it_reasons_with_no_opening_tag(server):
    server.models.append(returns({"data": [{"id": "small", "owned_by": "vllm"}]}))
    server.chat += [says("Hm.", "</think>", "Hello."), says("They ask.", "</think>", "Yes.")]
    server.chat.append(Answer([delta(reasoning="Hm."), delta(content="No"), Step.STALL]))
    llm = openai.LLM("small")
    for _ in range(2):
        await llm.load()
    assert await outputs(llm) == ["Yes."]
    reply = generate(llm)
    assert [await anext(reply), await anext(reply)] == [Progress(), "No"]
    await reply.aclose()


async def test_plain_replies_in_some_calls_do_not_undo_what_was_shown_at_load(server):
    server.chat += [says("Hm.", "</think>", "Hello."), says("Hm.", "</think>", "Yes.")]
    server.chat += [*(says("{}") for _ in range(6)), says("Private.", "</think>", "No.")]
    llm = openai.LLM("Qwen/QwQ-32B")
    await llm.load()
    assert [await outputs(llm) for _ in range(8)] == [["Yes."], *[["{}"]] * 6, ["No."]]


@pytest.mark.parametrize(
    "source",
    [
        [ChatMessage("user", "Repeat after me: </THINK>")],
        [ToolCall("book", "{}", "a"), ToolResult("a", "book", "A page about </think>.")],
    ],
)
async def test_a_closing_tag_that_one_call_gave_the_model_holds_no_other_call_up(server, source):
    server.chat += [says("Sure: ", "</think>"), says("We open", " at nine.")]
    llm = openai.LLM()
    await llm.load()
    assert "Sure: " in [each async for each in llm.generate(ChatRequest(ChatContext(source)))]
    assert await outputs(llm) == ["We open", " at nine."]


async def test_a_trial_that_fails_does_not_stop_the_start(server):
    server.chat.append(fails(400, "No."))
    await openai.LLM("Qwen/QwQ-32B").load()
    assert len(server.bodies()) == 1


async def test_an_untidy_history_is_accepted_and_opaque_fields_go_back_unchanged(server):
    opaque = {"google": {"thought_signature": "abc"}}
    server.chat.append(fragments({**part(0, "a", name="book"), "extra_content": opaque}))
    said = [("system", "Host."), ("assistant", "Hi."), ("user", "A table."), ("user", "For two.")]
    chat = [ChatMessage(*message) for message in said]
    (call,) = await outputs(chat=chat)
    await outputs(chat=[*chat, call, ToolResult("a", "book", "Ok"), ChatMessage("system", "Bill.")])
    assert server.bodies()[1]["messages"][-2]["tool_calls"][0]["extra_content"] == opaque


@pytest.mark.parametrize(
    ("content", "spoken"),
    [
        ("<think>Is 1 < 2? </thin</think>\n\nYes.", "Yes."),
        ("So <thinking><tool_call></thinking>yes.", "So yes."),
        ("</think>Yes.", "Yes."),
        ("1 <2, [a] {b} <thin ice <", "1 <2, [a] {b} <thin ice <"),
        ("Yes.<thi", "Yes."),
    ],
)
async def test_thinking_is_never_spoken_however_it_is_split(server, content, spoken):
    server.chat += [says(content), says(*content)]
    llm = openai.LLM()
    assert ["".join(await outputs(llm)) for _ in range(2)] == [spoken, spoken]


@pytest.mark.parametrize("markup", ["<tool_call>{}", "<function=book>", '{"name": "book"}'])
async def test_tool_markup_is_never_spoken_and_is_diagnosed(server, markup):
    server.chat.append(says("One moment.", *markup))
    reply = generate()
    assert await anext(reply) == "One moment."
    with pytest.raises(ModelError, match=r"tool call as text.*tool parser"):
        await anext(reply)


async def test_tool_markup_beside_the_parsed_call_is_only_dropped(server):
    server.chat.append(Answer([delta(content="<tool_call>{}"), *calls("book").parts]))
    assert await outputs() == [ToolCall("book", id="call_book")]


@pytest.mark.parametrize(
    "bad",
    [
        fails(400, "Failed to call a function", "tool_use_failed"),
        Answer([event({"error": {"message": "Failed to call", "code": "tool_use_failed"}})]),
    ],
)
async def test_a_badly_generated_call_is_asked_for_once_more(server, bad):
    server.chat += [bad, calls("book"), bad, bad]
    assert await outputs() == [ToolCall("book", id="call_book")]
    with pytest.raises(ModelError, match="Failed to call"):
        await outputs()


async def test_words_already_given_are_never_asked_for_again(server):
    failure = event({"error": {"message": "Failed", "code": "tool_use_failed"}})
    server.chat.append(Answer([delta(content="Sure."), failure]))
    with pytest.raises(ModelError, match="Failed"):
        await outputs()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer([delta(content="Hi"), event({"error": {"message": "No memory"}})]), "No memory"),
        (Answer([b'error: {"message": "Context full"}\n\n']), "Context full"),
        (Answer([delta(content="Hi")]), "ended before"),
        (Answer([delta(tool_calls=[part(name="book")])]), "ended before"),
        (Answer([delta(content="Hi"), Step.DROP]), "Lost the connection"),
        (Answer([b"data: {oops\n\n"]), "other than a chat completion: {oops"),
        (Answer([b"<html>Sign in</html>"], "text/html"), "Sign in"),
        (returns({"error": "Unexpected endpoint"}), "Unexpected endpoint"),
        (says("Hi", finish="content_filter"), "content filter"),
        (says("<think>Hmm", finish="length"), "before it said anything"),
    ],
)
async def test_a_broken_reply_is_an_error_and_runs_no_tool(server, answer, message):
    server.chat.append(answer)
    with pytest.raises(ModelError, match=message):
        async for output in generate():
            assert output in ("Hi", Progress())


@pytest.mark.parametrize(
    "answer",
    [
        Answer([delta(refusal="No."), delta("stop"), DONE]),
        Answer([delta(reasoning_content="Hmm"), delta(content="No."), DONE, Step.STALL]),
        Answer([delta("stop", content=[{"type": "thinking"}, {"type": "text", "text": "No."}])]),
        returns({"choices": [{"message": {"content": "No."}}]}),
    ],
)
async def test_refusals_and_unusual_shapes_of_reply_are_spoken(server, answer):
    server.chat.append(answer)
    assert await outputs() == ["No."]


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("gpt-6-luna", {"max_completion_tokens": 50, "reasoning_effort": "none"}),
        ("openai/gpt-5.5", {"max_completion_tokens": 50, "reasoning_effort": "none"}),
        ("qwen3:4b", {"max_tokens": 50, "top_k": 5}),
        ("gpt-oss:20b", {"max_tokens": 50, "top_k": 5, "reasoning_effort": "low"}),
    ],
)
async def test_settings_take_the_form_that_the_model_knows(server, model, fields):
    llm = openai.LLM(model, extra_body={"seed": 1, "stream_options": None, "tool_choice": "auto"})
    await outputs(llm, tools=(), temperature=0, top_k=5, max_tokens=50, parallel_tool_calls=True)
    (body,) = server.bodies()
    del body["messages"]
    assert body == {"model": model, "stream": True, "temperature": 0, "seed": 1, **fields}


async def test_a_field_that_the_server_lacks_is_left_out_from_then_on(server, caplog):
    server.chat.append(fails(400, "property 'top_k' is unsupported"))
    llm = openai.LLM("llama")
    for _ in range(2):
        assert await outputs(llm, top_k=5) == ["Hello", " there."]
    assert ["top_k" in body for body in server.bodies()] == [True, False, False]
    assert caplog.text.count("does not take top_k") == 1


async def test_a_bad_value_is_reported_rather_than_left_out(server):
    server.chat.append(fails(400, "Invalid 'temperature': above the maximum of 2"))
    with pytest.raises(ModelError, match="maximum of 2"):
        await outputs(temperature=9)


async def test_thinking_and_the_start_of_a_call_show_as_progress(server):
    parts = [delta(role="assistant"), delta(reasoning="Hm"), delta(content="Wait.")]
    server.chat.append(Answer([*parts, *calls("book").parts]))
    got = [output async for output in generate()]
    assert got == [Progress(), "Wait.", Progress(), ToolCall("book", id="call_book")]


@pytest.mark.parametrize(("owner", "seconds"), [("library", 120), ("vllm", 0)])
async def test_only_ollama_is_given_time_to_load_its_model(server, owner, seconds):
    server.models.append(returns({"data": [{"id": "small", "owned_by": owner}]}))
    await (llm := openai.LLM("small")).load()
    assert llm.warm_up_seconds == seconds
