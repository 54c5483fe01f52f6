"""What a call used of each model, and what that cost."""

import asyncio

import genai_prices
import pytest

from voiceagents import (
    LLM,
    Agent,
    ConfigError,
    Fallback,
    ModelUsage,
    Price,
    TokenUsage,
    Usage,
    VoiceApp,
    tool,
)
from voiceagents.models.meter import Meter
from voiceagents.models.prices import cost_of
from voiceagents.testing import (
    ScriptedLLM,
    SimulatedSTT,
    SimulatedTTS,
    Simulation,
    call_tool,
    on_virtual_time,
)


class Vendor(LLM):
    def __init__(self, model="gpt-4.1", provider="openai", delay=0.2):
        self.model, self.provider, self.delay = model, provider, delay

    async def generate(self, request):
        await asyncio.sleep(self.delay)
        yield "We open at nine."
        yield TokenUsage(1000, 10, 400)


class Ears(SimulatedSTT):
    seconds = 0.0

    async def transcribe(self, audio):
        self.seconds += audio.duration
        return await super().transcribe(audio)


OURS = {"Ears": Price(minute=0.6), "SimulatedTTS": Price(characters=1000)}
FLAT = Price(input_tokens=10, output_tokens=100, cached_tokens=1)
REQUEST = (600 * 10 + 400 * 1 + 10 * 100) / 1e6


def used(call):
    return {each.model: each for each in call.session.usage.models}


@on_virtual_time
async def test_each_model_is_counted_and_a_cached_greeting_is_not():
    stt, tts, told = Ears(), SimulatedTTS(), []
    options = {"llm": Vendor(), "prices": OURS | {"gpt-4.1": FLAT}, "after_call": told.append}
    async with Simulation(Agent(greeting="Good day."), stt=stt, tts=tts, **options) as call:
        await call.until_done()
        tts.texts.clear()
        await call.ask("when do you open")
    models, characters = used(call), sum(map(len, tts.texts))
    assert models["Ears"].audio_seconds == pytest.approx(stt.seconds) != 0
    assert models["SimulatedTTS"].characters == characters == len("We open at nine.")
    answer = call.sounds[-1][1] - call.sounds[-1][0]
    assert models["SimulatedTTS"].audio_seconds == pytest.approx(answer, abs=0.05)
    assert (models["openai:gpt-4.1"].cached_tokens, told[0].usage.cached_tokens) == (400, 400)
    assert told[0].usage.cost == pytest.approx(REQUEST + stt.seconds / 100 + characters / 1000)
    assert call.events[-1].to_dict()["usage"]["cost"] == told[0].usage.cost


@on_virtual_time
async def test_listed_prices_are_used_and_an_unknown_one_is_not_zero():
    async with Simulation(Agent(), llm=Vendor()) as call:
        await call.ask("when do you open")
    tokens = genai_prices.Usage(input_tokens=1000, output_tokens=10, cache_read_tokens=400)
    listed = genai_prices.calc_price(tokens, "gpt-4.1", provider_id="openai").total_price
    assert used(call)["openai:gpt-4.1"].cost == pytest.approx(float(listed))
    assert used(call)["SimulatedTTS"].cost is call.session.usage.cost is None


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        (ModelUsage("stt", "openai:whisper-1", audio_seconds=600), 0.06),
        (ModelUsage("tts", "openai:tts-1", characters=1000, audio_seconds=60), 0.015),
        (ModelUsage("tts", "openai:gpt-4o-mini-tts", characters=1000), None),  # billed by tokens
        (
            ModelUsage("llm", "anthropic:claude-haiku-4-5", 1, 0, 4000, cache_write_tokens=4000),
            0.005,
        ),
        (ModelUsage("llm", "localhost:gpt-4.1", input_tokens=9), None),
        (ModelUsage("llm", "openai:unheard-of", input_tokens=9), None),
        (ModelUsage("llm", "half", input_tokens=9, output_tokens=9), None),
        (ModelUsage("tts", "piper", characters=9), 0),
        (ModelUsage("llm", "openai.example.com:gpt-4.1", input_tokens=9), None),
        (ModelUsage("realtime", "half", input_tokens=9, input_audio_tokens=9), None),
        (ModelUsage("tts", "both:voice", characters=1000, audio_seconds=60), 0.04),
        (ModelUsage("stt", "both:ears", audio_seconds=60), 0.5),
    ],
)
def test_a_price_applies_only_to_what_it_measures(usage, cost):
    prices = {"half": Price(input_tokens=1), "both": Price(characters=40, minute=0.5)}
    assert cost_of(usage, prices) == pytest.approx(cost)


@on_virtual_time
async def test_speech_that_was_cut_off_is_priced_with_its_sound():
    prices = {"m": Price(output_tokens=0, output_audio_tokens=1e6)}
    meter = Meter(usage := Usage(), prices)
    meter.add(ModelUsage("realtime", "m", requests=1, unreported=1), written=20)
    whole = ModelUsage("realtime", "m", requests=1, output_tokens=40, output_audio_tokens=40)
    meter.add(whole, written=40)
    await meter.settle()
    assert usage.cost == 20 + 40


@on_virtual_time
async def test_a_discarded_draft_is_priced_like_the_request_that_replaced_it():
    async with Simulation(Agent(), llm=Vendor(delay=2), prices={"openai": FLAT}) as call:
        await call.say("when")
        await call.pause(0.8)
        await call.ask("do you open")
    llm = used(call)["openai:gpt-4.1"]
    assert (llm.requests, llm.unreported, llm.input_tokens) == (2, 1, 1000)
    assert llm.cost == pytest.approx(2 * REQUEST - 10 * 100 / 1e6)


@on_virtual_time
async def test_a_fallback_counts_for_the_providers_that_it_asked():
    class Mute(SimulatedTTS):
        async def synthesize(self, text):
            raise OSError("down")
            yield

    llm = Fallback([Vendor("slow", delay=9), Vendor("quick")])
    models = {"llm": llm, "tts": Fallback([Mute(), SimulatedTTS()]), "stt": Fallback([Ears()])}
    async with Simulation(Agent(), prices={"openai": FLAT}, **models) as call:
        await call.ask("when do you open")
    models = used(call)
    assert not [name for name in models if "Failover" in name]
    assert (models["openai:slow"].unreported, models["openai:slow"].cost) == (1, None)
    assert models["openai:quick"].cost == pytest.approx(REQUEST)
    assert call.session.usage.input_tokens == 1000
    assert models["SimulatedTTS"].characters == len("We open at nine.")
    assert models["Ears"].audio_seconds > 1


@on_virtual_time
async def test_a_delegates_usage_is_its_callers_once_and_no_other_calls():
    @tool
    async def ask(ctx):
        """Ask."""
        result = await Agent(llm=Vendor()).run("when?", parent=ctx)
        return result.usage.cost

    app = VoiceApp(Agent(tools=ask), llm=ScriptedLLM({"": (call_tool("ask"), "Nine.")}))
    app.options["prices"] = {"openai": FLAT}

    async def one():
        async with Simulation(app) as call:
            await call.ask("when do you open")
        return call

    for call in await asyncio.gather(one(), one()):
        assert (call.session.usage.llm_requests, call.session.usage.input_tokens) == (3, 1000)
        assert used(call)["openai:gpt-4.1"].cost == pytest.approx(REQUEST)
        (result,) = [event for event in call.events if event.type == "tool_result"]
        assert float(result.output) == pytest.approx(REQUEST)


def test_a_mistaken_price_is_refused_at_the_start():
    with pytest.raises(ConfigError, match="Give a Price"):
        VoiceApp(Agent(), prices={"gpt-4.1": 2.0})
    with pytest.raises(ConfigError, match="number of dollars"):
        Price(minute=-1)


@on_virtual_time
async def test_a_nodes_own_tokens_are_counted_beside_a_fallbacks():
    class Twice(Agent):
        async def llm_node(self, ctx, request):
            yield TokenUsage(7, 1)
            async for output in super().llm_node(ctx, request):
                yield output

    async with Simulation(Twice(), llm=Fallback([Vendor(), Vendor("gpt-4.1-mini")])) as call:
        await call.ask("when do you open")
    read = {name: each.input_tokens for name, each in used(call).items() if each.kind == "llm"}
    assert read == {"llm_node": 7, "openai:gpt-4.1": 1000}
    assert used(call)["llm_node"].cost is None
