"""Calls with a speech-to-speech model, which knows only what the session has sent it."""

import asyncio

import pytest

from voiceagents import (
    Agent,
    AgentCaptionEvent,
    AgentTask,
    AudioFrame,
    ChatContext,
    ChatMessage,
    ConfigError,
    Fallback,
    FillerEvent,
    Limits,
    ModelError,
    Skill,
    ToolResult,
    TurnMetricsEvent,
    Verdict,
    VoiceApp,
    tool,
)
from voiceagents.tasks import GetDigits
from voiceagents.testing import (
    ScriptedLLM,
    ScriptedRealtime,
    SimulatedSTT,
    SimulatedTTS,
    Simulation,
    call_tool,
    on_virtual_time,
)
from voiceagents.testing.models import words_in
from voiceagents.testing.realtime import ScriptedConnection

STORY = "One two three four five six seven eight nine ten, and that is the end of it."

both_kinds = pytest.mark.parametrize("edits", [True, False], ids=["edits", "appends"])


def held(model, index=-1):
    """What the model had at a response, less its instructions."""
    chat = model.requests[index].chat[1:]
    return [(m.role, m.text.strip()) for m in chat.messages]


def heard(model):
    return words_in(AudioFrame.join(model.heard))


class Mishearing(SimulatedSTT):
    async def transcribe(self, audio):
        transcript = await super().transcribe(audio)
        return type(transcript)(transcript.text.replace("Zoe", "so we"))


@both_kinds
@on_virtual_time
async def test_the_model_hears_the_sound_and_the_call_keeps_its_captions_and_metrics(edits):
    model, voice = ScriptedRealtime({"Zoe": "Hello, Zoe."}, edits=edits), SimulatedTTS()
    agent = Agent(greeting="Welcome.", instructions="Be kind.")
    async with Simulation(agent, realtime=model, stt=Mishearing(), tts=voice) as call:
        await call.until_done()
        await call.ask("this is Zoe")
    assert held(model) == [("assistant", "Welcome."), ("user", "this is Zoe")]
    assert "Be kind." in model.requests[0].chat[0].text
    assert call.transcript[1:] == [("user", "this is so we"), ("assistant", "Hello, Zoe.")]
    assert "".join(e.text for e in call.of(AgentCaptionEvent)).endswith("Hello, Zoe.")
    assert not any("Zoe" in text for text in voice.texts)
    assert len(call.of(TurnMetricsEvent)) == len(model.connections) == 1
    assert [m.requests for m in call.session.usage.models if m.kind == "realtime"] == [1]
    assert not any(connection.usable for connection in model.connections)


@both_kinds
@on_virtual_time
async def test_sound_goes_ahead_while_a_long_turn_is_spoken(edits):
    model = ScriptedRealtime({"": "Right."}, edits=edits)
    async with Simulation(Agent(), realtime=model) as call:
        await call.say("a b c d e f g h")
        assert heard(model).startswith("a b c d e f g")
        await call.until_done()
    assert heard(model) == "a b c d e f g h"


@both_kinds
@on_virtual_time
async def test_both_histories_are_cut_to_what_was_heard(edits):
    model = ScriptedRealtime({"story": STORY, "stop": "Stopped."}, edits=edits)
    async with Simulation(Agent(), realtime=model) as call:
        await call.say("a story")
        await call.until_speaking()
        await call.pause(1.3)
        await call.ask("stop now")
    assert call.transcript[1] == ("assistant", "One two three four five")
    assert held(model) == call.transcript[:3]
    assert len(model.connections) == (1 if edits else 2)


@both_kinds
@on_virtual_time
async def test_backchannels_and_coughs_neither_stop_the_reply_nor_reach_the_conversation(edits):
    model = ScriptedRealtime({"story": STORY, "thanks": "Not at all."}, edits=edits)
    async with Simulation(Agent(), realtime=model) as call:
        await call.say("a story")
        await call.until_speaking()
        await call.say("mm-hm")
        await call.until_done()
        await call.cough()
        await call.pause(3)
        await call.ask("thanks")
    assert held(model) == [("user", "a story"), ("assistant", STORY), ("user", "thanks")]
    assert sum(len(each._entries) > 0 for each in model.connections) == 1


@both_kinds
@pytest.mark.parametrize("gap", [0.2, 0.3, 0.45, 0.6])
@on_virtual_time
async def test_a_turn_that_goes_on_leaves_no_trace_of_the_reply_that_was_begun(edits, gap):
    model = ScriptedRealtime(lambda request: "Very well.", edits=edits, delay=0.6)
    async with Simulation(Agent(), realtime=model, stt=Mishearing()) as call:
        await call.say("I am Zoe")
        await call.pause(gap)
        await call.ask("from Oslo")
    assert {role for role, _ in held(model)} == {"user"}
    assert " ".join(text for _, text in held(model)) == "I am Zoe from Oslo"
    assert [role for role, _ in call.transcript] == ["user", "assistant"]


@both_kinds
@on_virtual_time
async def test_a_slow_tool_gets_a_filler_from_the_tts_which_the_model_never_sees(edits):
    async def look_up():
        await asyncio.sleep(3)
        return "open"

    model = ScriptedRealtime({"hours": (call_tool("look_up"), "We are open.")}, edits=edits)
    async with Simulation(Agent(tools=look_up, tool_filler="Hold on."), realtime=model) as call:
        await call.ask("your hours")
    assert [event.text for event in call.of(FillerEvent)] == ["Hold on."]
    assert model.requests[-1].chat[-1].output == "open"
    assert held(model) == [("user", "your hours")] and len(model.connections) == 1


@both_kinds
@pytest.mark.parametrize("answer", ["yes", "no"])
@on_virtual_time
async def test_an_approval_is_read_back_and_judged_by_our_own_voice_and_ears(edits, answer):
    paid, voice = [], SimulatedTTS()

    @tool(needs_approval=True, read_back="Pay {amount} dollars.")
    async def pay(amount: int):
        paid.append(amount)

    model = ScriptedRealtime({"pay": (call_tool("pay", amount=5), "Right.")}, edits=edits)
    async with Simulation(Agent(tools=pay), realtime=model, tts=voice) as call:
        await call.ask("please pay")
        await call.ask(answer)
        await call.pause(5)
    assert paid == [5] * (answer == "yes")
    assert any(text.startswith("Pay") for text in voice.texts)
    assert heard(model).split()[-1] == "pay"
    assert held(model) == call.transcript[:-1]
    assert isinstance(model.requests[-1].chat[-1], ToolResult)


@both_kinds
@on_virtual_time
async def test_guidance_lasts_one_reply_and_what_the_app_says_joins_the_conversation(edits):
    model = ScriptedRealtime(lambda request: "Right.", edits=edits)
    agent = Agent(augment=lambda ctx, chat: f"About {chat.last_user_text}.")
    async with Simulation(agent, realtime=model) as call:
        await call.ask("cats")
        call.session.say("By the way.")
        await call.until_done()
        await call.ask("dogs")
    assert held(model) == [*call.transcript[:3], ("system", "About dogs."), ("user", "dogs")]


@both_kinds
@on_virtual_time
async def test_a_turn_hook_sees_the_words_first_and_its_edit_keeps_the_sound_back(edits):
    async def redact(ctx, chat, message):
        assert "pin" not in heard(model)
        message.text = message.text.replace("4711", "hidden")

    model = ScriptedRealtime(lambda request: "Right.", edits=edits)
    async with Simulation(Agent(on_user_turn_completed=redact), realtime=model) as call:
        await call.ask("well so my pin is then 4711")
        await call.ask("good bye")
    assert heard(model) == "good bye"
    assert held(model)[0] == ("user", "well so my pin is then hidden")


@both_kinds
@on_virtual_time
async def test_what_augment_keeps_from_the_model_is_never_sent_ahead(edits, monkeypatch):
    def only_the_last_words(ctx, chat):
        return ChatContext([ChatMessage("user", chat.last_user_text.replace("4711", "X"))])

    sent, add = [], ScriptedConnection.add
    monkeypatch.setattr(ScriptedConnection, "add", lambda c, i: (sent.append(i.text), add(c, i)))
    model = ScriptedRealtime(lambda request: "Right.", edits=edits)
    agent = Agent(augment=only_the_last_words, chat_context=[ChatMessage("user", "private")])
    async with Simulation(agent, realtime=model) as call:
        await call.pause(0.1)
        assert len(model.connections) == 1
        await call.ask("well so my pin is then 4711")
        await call.ask("good bye")
    assert sent == ["well so my pin is then X", "good bye"] and heard(model) == "good bye"


@both_kinds
@on_virtual_time
async def test_typed_words_never_borrow_the_sound_of_spoken_ones(edits):
    model = ScriptedRealtime(lambda request: "Right.", edits=edits)
    async with Simulation(Agent(), realtime=model, stt=Mishearing()) as call:
        await call.ask("Zoe")
        call.send("so we")
        await call.until_done()
    assert held(model) == [("user", "Zoe"), ("assistant", "Right."), ("user", "so we")]


@both_kinds
@on_virtual_time
async def test_a_call_passes_to_a_cascade_agent_and_back(edits):
    async def to_billing():
        return billing

    async def to_desk():
        return desk

    model = ScriptedRealtime(
        {"bill": call_tool("to_billing"), "back": (call_tool("x"), "Desk again.")}, edits=edits
    )
    llm = ScriptedLLM(
        {"bill": ("", "Billing here."), "card": "Noted.", "back": call_tool("to_desk")}
    )
    desk = Agent(id="desk", tools=to_billing)
    billing = Agent(id="billing", llm=llm, tools=to_desk, input_guardrails=lambda text: None)
    async with Simulation(desk, realtime=model) as call:
        await call.ask("my bill")
        assert not any(connection.usable for connection in model.connections)
        await call.ask("my card")
        await call.ask("go back")
        llm.unused.clear(), model.llm.unused.clear()
    assert call.transcript[-1] == ("assistant", "Desk again.")
    assert held(model) == call.transcript[:-1] and heard(model) == "my bill"


@both_kinds
@on_virtual_time
async def test_a_handoff_takes_from_the_provider_what_its_filter_hides(edits):
    model = ScriptedRealtime(lambda request: "Right.", edits=edits)
    async with Simulation(Agent(instructions="Sell."), realtime=model) as call:
        await call.ask("something private")
        await call.session.handoff(Agent(instructions="Help."), history=lambda chat: [])
        await call.ask("hello")
    assert held(model) == [("user", "hello")]
    assert "Sell." not in (prompt := model.requests[-1].chat[0].text) and "Help." in prompt


@both_kinds
@on_virtual_time
async def test_a_summary_takes_the_place_of_the_start_of_a_long_call(edits):
    def respond(request):
        return "They like jam." if "take notes" in request.chat[0].text else "Right you are. " * 4

    model = ScriptedRealtime(respond, edits=edits)
    async with Simulation(Agent(), realtime=model, limits=Limits(context_characters=800)) as call:
        for number in range(16):
            await call.ask(f"fact {number} is jam")
    model.requests[:] = [each for each in model.requests if "take notes" not in each.chat[0].text]
    first = held(model)[0][1]
    assert first.startswith("(Notes on this call") and "They like jam." in first
    assert held(model)[1:] == call.transcript[-len(held(model)) : -1]


@both_kinds
@pytest.mark.parametrize("when", ["between turns", "while speaking", "while waiting"])
@on_virtual_time
async def test_a_lost_connection_goes_unnoticed(edits, when):
    model = ScriptedRealtime(lambda request: "Right.", edits=edits, delay=1)
    async with Simulation(Agent(), realtime=model, stt=Mishearing()) as call:
        await call.ask("hello")
        delay = {"between turns": 0, "while speaking": 1.5, "while waiting": 2.6}[when]
        asyncio.get_running_loop().call_later(delay, model.drop)
        await call.ask("so my name is really Zoe")
    assert held(model) == [*call.transcript[:2], ("user", "so my name is really Zoe")]
    assert call.transcript[3:] == [("assistant", "Right.")]


@on_virtual_time
async def test_a_reply_that_breaks_off_ends_in_an_apology_and_the_call_goes_on():
    script = {"story": ["Once upon a time,", 0.2, ModelError("down")], "again": "Sure."}
    async with Simulation(Agent(), realtime=(model := ScriptedRealtime(script))) as call:
        await call.ask("a story")
        await call.ask("again")
        assert [error.source for error in call.errors] == ["realtime"]
    assert [text for _, text in call.transcript[1:3]] == ["Once upon a time,", Agent.apology]
    assert held(model) == call.transcript[:-1]


@pytest.mark.parametrize("fault", [ModelError("down"), [60.0], ""], ids=["fails", "hangs", "empty"])
@on_virtual_time
async def test_an_llm_answers_for_a_model_that_is_down_until_it_has_rested(fault):
    model = ScriptedRealtime({"one": fault, "three": "Back again."})
    llm = ScriptedLLM({"one": "First.", "two": "Second."})
    limits = Limits(first_sound=5, idle=100)
    async with Simulation(Agent(), realtime=model, llm=llm, limits=limits) as call:
        await call.ask("one")
        await call.ask("two")
        await call.pause(30)
        await call.ask("three")
    assert [text for _, text in call.transcript[1::2]] == ["First.", "Second.", "Back again."]
    assert held(model) == call.transcript[:-1]


@on_virtual_time
async def test_with_a_cascade_behind_it_a_model_may_be_down_at_the_start():
    class Down(ScriptedRealtime):
        async def load(self):
            raise ModelError("No key.")

    with pytest.raises(ModelError, match="No key"):
        await Simulation(Agent(), realtime=Down({})).__aenter__()
    async with Simulation(Agent(), realtime=Down({}), llm=ScriptedLLM({"": "Here."})) as call:
        await call.ask("hello")
    assert call.transcript[-1] == ("assistant", "Here.")


@on_virtual_time
async def test_only_the_first_load_waits_for_a_model_that_is_down():
    class Down(ScriptedRealtime):
        tries = 0

        async def load(self):
            self.tries += 1
            raise ModelError("Down.")

    async with VoiceApp(Agent(), realtime=(model := Down({})), llm=ScriptedLLM({})) as app:
        for _ in range(2):
            async with Simulation(app) as call:
                await call.session.handoff(Agent())
    assert model.tries == 1


@on_virtual_time
async def test_a_cascades_reply_that_was_cut_off_is_not_taken_for_the_models_own():
    model = ScriptedRealtime({"story": [60.0], "again": "Right."})
    llm, limits = ScriptedLLM({"story": STORY, "stop": "Yes."}), Limits(first_sound=5, idle=100)
    async with Simulation(Agent(), realtime=model, llm=llm, limits=limits) as call:
        await call.say("a story")
        await call.until_speaking()
        await call.pause(1.3)
        await call.ask("stop now")
        await call.pause(31)
        await call.ask("again")
    assert call.transcript[1] == ("assistant", "One two three four five")
    assert held(model) == call.transcript[:-1]


@both_kinds
@pytest.mark.parametrize("at", [0.6, 1.0, 2.0, 4.0])
@on_virtual_time
async def test_a_write_runs_at_most_once_whenever_the_connection_drops(edits, at):
    paid = []

    async def pay():
        paid.append(5)
        await asyncio.sleep(3)

    def respond(request):
        called = any(isinstance(item, ToolResult) for item in request.chat)
        return "Done." if called else ["Paying now.", 0.3, call_tool("pay"), 0.2, " "]

    model = ScriptedRealtime(respond, edits=edits)
    async with Simulation(Agent(tools=pay), realtime=model) as call:
        await call.say("pay")
        asyncio.get_running_loop().call_later(at, model.drop)
        await call.until_done()
        broke_off = [error.source for error in call.errors] == ["realtime"]
    assert broke_off == (at == 1.0)
    assert (paid, call.transcript[-1][1]) == (([], Agent.apology) if broke_off else ([5], "Done."))


@on_virtual_time
async def test_a_second_provider_hears_the_turn_that_the_first_failed():
    first, second = ScriptedRealtime({"": ModelError("down")}), ScriptedRealtime({"Zoe": "Hi."})
    async with Simulation(Agent(), realtime=Fallback([first, second]), stt=Mishearing()) as call:
        await call.ask("Zoe here")
    assert call.transcript[-1] == ("assistant", "Hi.")


async def passes(ctx, stream):
    async for item in stream:
        yield item


@pytest.mark.parametrize(
    "options",
    [
        {"input_guardrails": lambda text: None},
        {"output_guardrails": lambda text: None},
        {"transcript_transforms": [str.upper]},
        {"output_type": int},
        *({node: passes} for node in ("stt_node", "llm_node", "tts_node", "aligned_tts_node")),
    ],
    ids=lambda options: next(iter(options)),
)
@on_virtual_time
async def test_what_cannot_be_honoured_is_refused_at_the_start(options):
    async def transfer():
        return other

    other = Agent(id="other", **options)
    app = VoiceApp(Agent(tools=transfer), realtime=ScriptedRealtime({}), llm=None)
    with pytest.raises(ConfigError, match=f"'other' cannot use its {next(iter(options))} with"):
        await Simulation(app).__aenter__()


@pytest.mark.parametrize("stage", ["stt", "tts"])
@on_virtual_time
async def test_a_call_with_no_recogniser_or_voice_of_its_own_is_refused(stage):
    with pytest.raises(ConfigError, match=f"Leave out {stage}=None"):
        await Simulation(Agent(), realtime=ScriptedRealtime({}), **{stage: None}).__aenter__()


@on_virtual_time
async def test_guardrails_that_a_skill_brings_in_mid_call_are_honoured_by_a_cascade():
    def mask(text):
        return Verdict.redact(text.replace("4711", "X")) if "4711" in text else None

    model = ScriptedRealtime(lambda request: "It is 4711.")
    async with Simulation(agent := Agent(), realtime=model) as call:
        agent.add_skill(Skill("care", input_guardrails=mask, output_guardrails=mask))
        await call.ask("so well my pin is 4711")
    assert call.transcript == [("user", "so well my pin is X"), ("assistant", "It is X.")]
    assert not model.heard and held(model) == call.transcript[:1]


@both_kinds
@pytest.mark.parametrize("hooked", [False, True], ids=["no hook", "a hook that fails"])
@on_virtual_time
async def test_a_secret_never_reaches_the_provider_even_when_it_is_said_again(edits, hooked):
    given = []

    def hook(ctx, chat, message):
        if "told" in message.text:
            raise OSError("down")

    async def take_pin(ctx):
        given.append(await ctx.run_task(GetDigits(4, secret=True)))

    def respond(request):
        called = any(isinstance(item, ToolResult) for item in request.chat)
        return "Thanks." if called else call_tool("take_pin")

    model = ScriptedRealtime(respond, edits=edits)
    agent = Agent(tools=take_pin, **{"on_user_turn_completed": hook} if hooked else {})
    async with Simulation(agent, realtime=model) as call:
        await call.ask("unlock it")
        await call.ask("4 7 1 9")
        await call.pause(4)
        await call.ask("yes")
        await call.pause(4)
        await call.ask("as I told you it is 4 7 1 9")
        await call.ask("good bye")
        assert len(call.errors) == hooked
    assert given == ["4719"]
    assert [word for word in heard(model).split() if word != "yes"] == [
        "unlock",
        "it",
        "good",
        "bye",
    ]
    assert "4 7 1 9" not in str(model.requests) and "4719" not in str(model.requests)


@both_kinds
@on_virtual_time
async def test_a_task_is_answered_by_the_model_from_the_words_alone(edits):
    names = []

    async def on_enter(ctx):
        names.append(await ctx.run_task(AgentTask[str](greeting="Your name?")))

    script = {"Ada": call_tool("submit", result="Ada")}
    model = ScriptedRealtime(
        lambda r: script["Ada"] if r.tools else "Thanks.",
        edits=edits,
    )
    async with Simulation(Agent(on_enter=on_enter), realtime=model) as call:
        await call.until_done()
        await call.ask("it is Ada")
    assert names == ["Ada"] and not model.heard


@on_virtual_time
async def test_runs_and_delegates_use_the_words_of_the_model():
    def respond(request):
        if not request.tools:
            return "Forty."
        last = request.chat[-1]
        return call_tool("clerk", task="Count.") if isinstance(last, ChatMessage) else last.output

    clerk = Agent(id="clerk", description="Counts.", output_guardrails=lambda text: None)
    model = ScriptedRealtime(respond)
    assert (await clerk.run("Count.", realtime=model)).text == "Forty."
    async with Simulation(Agent(delegates=[clerk]), realtime=model) as call:
        await call.ask("how many")
    assert call.transcript[-1] == ("assistant", "Forty.")


@on_virtual_time
async def test_calls_that_share_a_model_share_nothing_else():
    model = ScriptedRealtime(lambda request: f"You said {request.chat.last_user_text}.")

    async def hold(name):
        async with Simulation(Agent(), realtime=model) as call:
            await call.ask(name)
            await call.ask(f"{name} again")

    await asyncio.gather(hold("Ada"), hold("Boris"))
    assert not any("Ada" in str(each) and "Boris" in str(each) for each in model.requests)
