"""The plugin on real weights. The tool tests give those weights a template and a script."""

import asyncio
import json
import subprocess
import sys
import weakref
from contextlib import aclosing

import pytest
from tokenizers import Tokenizer

from voiceagents import (
    ChatContext,
    ChatMessage,
    ChatRequest,
    ConfigError,
    ModelError,
    Progress,
    TokenUsage,
    ToolCall,
    ToolResult,
    ToolSpec,
    Truncated,
)
from voiceagents_plugins import local
from voiceagents_plugins._markup import Habit
from voiceagents_plugins.local import checkpoint, writer
from voiceagents_plugins.local.network import Network

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful assistant."
FRANCE = "What is the capital of France?"
STORY = "Tell me a long story about a dragon."
WEATHER = ToolSpec("weather", "Look outside.", {"type": "object", "properties": {}})
TOOL_TEMPLATE = """\
{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% if loop.first and tools %}{{ tools | tojson }}{% endif %}
{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
<|im_end|>{% endfor %}<|im_start|>assistant
"""


def request(*turns, system=SYSTEM, **settings):
    """Strings alternate between the user and the assistant."""
    items = [
        ChatMessage(("user", "assistant")[index % 2], turn) if isinstance(turn, str) else turn
        for index, turn in enumerate(turns)
    ]
    chat = ChatContext([ChatMessage("system", system), *items])
    return ChatRequest(chat, **{"temperature": 0, "max_tokens": 12, **settings})


async def outputs(llm, asked):
    return [output async for output in llm.generate(asked)]


async def text(llm, asked):
    return "".join(output for output in await outputs(llm, asked) if isinstance(output, str))


@pytest.fixture(scope="module")
def llm():
    return local.LLM(MODEL)


@pytest.fixture(scope="module")
def folder():
    return checkpoint.find(MODEL)[0]


@pytest.fixture(scope="module")
def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.fixture
def read(monkeypatch, tokenizer):
    """A function that gives the text the network has read since it was last asked."""
    seen, real = [], Network.read

    def spy(self, memory, tokens):
        seen.extend(tokens)
        return real(self, memory, tokens)

    def since():
        tokens, seen[:] = seen[:], []
        return tokenizer.decode(tokens, skip_special_tokens=False)

    monkeypatch.setattr(Network, "read", spy)
    return since


@pytest.fixture
def script(monkeypatch, tokenizer):
    def write(answer):
        tokens = iter(tokenizer.encode(answer + "<|im_end|>").ids)
        monkeypatch.setattr(writer, "sample", lambda *_: next(tokens))

    return write


async def test_it_answers_in_pieces_with_no_prior_load_and_counts_its_tokens(llm, tokenizer):
    *pieces, usage = await outputs(llm, request(FRANCE, max_tokens=40))
    assert "Paris" in "".join(pieces) and len(pieces) > 1
    assert usage.output_tokens == len(tokenizer.encode("".join(pieces))) + 1
    assert usage.input_tokens > len(tokenizer.encode(SYSTEM + FRANCE))


def test_one_object_serves_several_event_loops_and_loads_once(llm, read):
    assert "Paris" in asyncio.run(text(llm, request(FRANCE)))
    read()
    asyncio.run(llm.load())
    assert read() == ""
    assert "Paris" in asyncio.run(text(llm, request(FRANCE)))


def test_the_constructor_imports_no_model_library():
    code = "import sys; from voiceagents_plugins import local; local.LLM(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"onnx", "onnxruntime", "tokenizers", "huggingface_hub"} & set(modules)


async def test_primed_instructions_are_not_read_again(llm, read):
    await llm.prime(request(system="You sell umbrellas."))
    assert "umbrellas" in read()
    await text(llm, request("Hello?", system="You sell umbrellas.", max_tokens=1))
    assert read() == "Hello?<|im_end|>\n<|im_start|>assistant\n"


async def test_a_later_turn_reads_only_what_is_new_though_another_call_came_between(llm, read):
    answer = await text(llm, request(STORY))
    await text(llm, request("Tell me a joke."))
    read()
    cut_off = " ".join(answer.split()[:4])
    await text(llm, request(STORY, cut_off, "Stop.", max_tokens=1))
    assert read() == "<|im_end|>\n<|im_start|>user\nStop.<|im_end|>\n<|im_start|>assistant\n"


async def test_a_longer_draft_goes_on_from_the_one_it_replaces(llm, read):
    async with aclosing(llm.generate(request("Which river runs through"))) as draft:
        await anext(draft)
    read()
    await text(llm, request("Which river runs through Cairo?", max_tokens=1))
    assert read() == " Cairo?<|im_end|>\n<|im_start|>assistant\n"


async def test_calls_that_share_a_model_each_get_their_own_answer(llm):
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome"}
    countries = [*capitals, "France"]
    asked = [request(f"What is the capital of {country}?") for country in countries]
    for _ in ("new", "cached"):
        answers = await asyncio.gather(*(text(llm, each) for each in asked))
        named = [[city for city in capitals.values() if city in answer] for answer in answers]
        assert named == [[capitals[country]] for country in countries]


async def test_a_long_answer_does_not_hold_up_another_call(llm, script):
    script(" ".join(f"word{number}" for number in range(200)))
    long = llm.generate(request(STORY, max_tokens=500))
    await anext(long)

    async def drain():
        async for _ in long:
            pass

    draining = asyncio.create_task(drain())
    assert await text(llm, request(FRANCE, max_tokens=3))
    assert not draining.done()
    draining.cancel()
    await asyncio.wait([draining])


async def test_cancelling_stops_the_reading_of_a_long_prompt(llm, monkeypatch, read):
    await llm.load()
    loop, spy = asyncio.get_running_loop(), Network.read
    task = asyncio.create_task(text(llm, request("Zebras run. " * 100 + "The finish.")))

    def cancelling(*arguments):
        loop.call_soon_threadsafe(task.cancel)
        return spy(*arguments)

    monkeypatch.setattr(Network, "read", cancelling)
    await asyncio.wait([task])
    assert "Paris" in await text(llm, request(FRANCE))
    assert read().count("run.") < 20


async def test_the_cache_stays_within_its_limit(monkeypatch):
    memories, real = weakref.WeakSet(), Network.read

    def spy(self, memory, tokens):
        memories.add(memory)
        return real(self, memory, tokens)

    monkeypatch.setattr(Network, "read", spy)
    small = local.LLM(MODEL, cache_mb=30)
    for number in range(8):
        await text(small, request(f"Caller {number}.", max_tokens=1))
    sizes = [memory.values.nbytes for memory in memories]
    assert 1 < len(sizes) < 8 and sum(sizes) - max(sizes) <= 30 * 2**20


async def test_sampling_settings_are_honoured(llm):
    async def hot(**settings):
        return await text(llm, request(STORY, temperature=5, **settings))

    await llm.prime(request(STORY))  # so that every answer below is rounded alike
    greedy = await text(llm, request(STORY))
    assert await hot() != greedy
    assert await hot(top_k=1) == await hot(top_p=0) == greedy
    *_, usage, last = await outputs(llm, request(STORY, max_tokens=3))
    assert (usage.output_tokens, last) == (3, Truncated())


async def test_characters_that_span_tokens_arrive_whole_and_control_tokens_not_at_all(llm, script):
    script("Ça va 🦜<|im_start|> 龘.")
    assert await text(llm, request("Hi.", max_tokens=50)) == "Ça va 🦜 龘."


async def test_an_answer_that_loops_is_ended_and_a_repetitive_number_is_not(llm, script):
    script("I am here to help you with that. " * 20)
    assert (await text(llm, request("Hi.", max_tokens=200))).count("help") == 3
    script("Call 0000 0000 0000 now.")
    assert await text(llm, request("Hi.", max_tokens=200)) == "Call 0000 0000 0000 now."


async def test_a_prompt_and_its_answer_stay_within_the_context(script):
    small = local.LLM(MODEL, context=128)
    with pytest.raises(ModelError, match=r"room for 116\. Shorten"):
        await text(small, request("word " * 200))
    script(" ".join(map(str, range(200))))
    *_, usage, last = await outputs(small, request(*["Hello there."] * 41, max_tokens=500))
    assert "context=" in last.message
    assert usage.input_tokens + usage.output_tokens == 128


async def test_a_model_without_a_tool_template_refuses_tools_with_the_cure(llm):
    with pytest.raises(ConfigError, match=r"cannot call tools.*openai:MODEL"):
        await text(llm, request(FRANCE, tools=(WEATHER,)))
    assert not llm.supports_tools


async def test_a_tool_is_shown_called_and_answered_through_the_template(script, read):
    llm = local.LLM(MODEL, chat_template=TOOL_TEMPLATE, checks=False)
    script('Wait.<tool_call>{"name": "weather", "arguments": {"city": "Åre"}}</tool_call>')
    *said, call, usage = await outputs(llm, request("Snow?", tools=(WEATHER,), max_tokens=99))
    assert llm.supports_tools and "Look outside." in read()
    assert said[:2] == ["Wait", "."] and set(said[2:]) == {Progress()}
    assert isinstance(usage, TokenUsage)
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Åre"})

    script('Yes.<tool_call>{"name": "weather"}</tool_call>')
    result = ToolResult(call.id, call.name, "Deep snow.")
    after = await outputs(llm, request("Snow?", call, result, max_tokens=99))
    assert '"arguments": {"city": "Åre"}' in (prompt := read()) and "Deep snow." in prompt
    assert not any(isinstance(output, ToolCall) for output in after), "no tools were offered"

    script('<tool_call>{"name": "weather", "arguments": {}}' + " and so on" * 20)
    *_, call, _, last = await outputs(llm, request("Snow?", tools=(WEATHER,), max_tokens=19))
    assert last == Truncated()
    with pytest.raises(json.JSONDecodeError):
        json.loads(call.arguments)


async def test_reasoning_with_no_opening_tag_is_dropped_once_the_model_has_shown_it(
    llm, script, monkeypatch
):
    await llm.load()
    monkeypatch.setattr(llm._engine, "_habit", Habit())
    for spoken in ("Hm.Yes.", "Yes."):
        script("Hm.</think>Yes.")
        assert await text(llm, request("Hi.", max_tokens=50)) == spoken


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", None, "no config.json"),
        ("config.json", {"model_type": "mamba"}, "is a mamba model.*Ollama"),
        ("config.json", {"quantization_config": {}}, "already quantised"),
        ("config.json", {"rope_scaling": {"type": "yarn"}}, "yarn rope scaling"),
        ("config.json", {"layer_types": ["mamba"]}, "has Mamba layers"),
        ("model.safetensors", None, "lacks.*safetensors"),
        ("model.safetensors", b"cut short", "Cannot load.*damaged"),
        ("tokenizer_config.json", {"chat_template": None}, "no chat template"),
    ],
)
async def test_a_checkpoint_that_cannot_run_gets_one_line(
    folder, tmp_path, monkeypatch, name, change, message
):
    monkeypatch.setenv("VOICEAGENTS_CACHE", str(tmp_path / "cache"))
    for file in folder.iterdir():
        if file.name != name:
            (tmp_path / file.name).symlink_to(file)
    if isinstance(change, dict):
        change = json.dumps(checkpoint.read_json(folder / name) | change).encode()
    if change:
        (tmp_path / name).write_bytes(change)
    with pytest.raises(ModelError, match=message) as raised:
        await local.LLM(tmp_path).load()
    assert "\n" not in str(raised.value)


async def test_a_name_that_is_no_model_gets_one_line():
    with pytest.raises(ModelError, match="neither a folder nor a hub name"):
        await local.LLM("no/such/model").load()


@pytest.mark.parametrize("option", [{"bits": 3}, {"top_p": 2}, {"max_tokens": 0}, {"context": 1}])
def test_a_bad_option_is_refused_at_once(option):
    with pytest.raises(ConfigError, match=next(iter(option))):
        local.LLM(**option)
