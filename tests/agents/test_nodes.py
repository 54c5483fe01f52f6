import pytest

from voiceagents import (
    Agent,
    AgentCaptionEvent,
    AgentMessageEvent,
    AudioFrame,
    ConfigError,
    Transcript,
    Word,
)
from voiceagents.testing import ScriptedLLM, SimulatedTTS, Simulation, on_virtual_time
from voiceagents.testing.models import sound, words_in


@on_virtual_time
async def test_each_node_can_wrap_its_default():
    class Wrapping(Agent):
        async def stt_node(self, ctx, audio):
            async for transcript in super().stt_node(ctx, audio):
                yield Transcript(transcript.text.replace("sequel", "SQL"), transcript.final)

        async def llm_node(self, ctx, request):
            async for output in super().llm_node(ctx, request):
                yield output
            yield " Over."

        async def tts_node(self, ctx, text):
            async for frame in super().tts_node(
                ctx, (p.replace("SQL", "sequel") async for p in text)
            ):
                yield frame

        async def aligned_tts_node(self, ctx, text):
            async for item in super().aligned_tts_node(ctx, text):
                if isinstance(item, Word):
                    ctx.userdata.append(item.text)
                yield item

        async def transcription_node(self, ctx, text):
            async for words in super().transcription_node(ctx, text):
                yield words.upper()

    tts = SimulatedTTS()
    async with Simulation(
        Wrapping, llm=ScriptedLLM({"SQL": "Use SQL."}), tts=tts, userdata=list
    ) as call:
        await call.ask("is sequel good")
    assert call.transcript == [("user", "is SQL good"), ("assistant", "Use SQL. Over.")]
    assert tts.texts[-2:] == ["Use sequel.", "Over."]
    assert call.session.userdata == ["Use", "sequel.", "Over."]
    assert "".join(event.text for event in call.of(AgentCaptionEvent)) == "USE SQL. OVER."
    assert call.of(AgentMessageEvent)[0].text == "USE SQL. OVER."


@on_virtual_time
async def test_nodes_can_replace_the_models_and_a_cut_is_still_estimated():
    async def ears(ctx, audio):
        yield words_in(AudioFrame.join([frame async for frame in audio]))

    async def brain(ctx, request):
        yield "one two six ten " * 3 if request.chat.last_user_text == "count" else "Fine."

    async def mouth(ctx, text):
        async for piece in text:
            yield AudioFrame(sound(len(piece.split()) / 2), 16_000)

    agent = Agent(stt_node=ears, llm_node=brain, tts_node=mouth)
    async with Simulation(agent, stt=None, llm=None, tts=None) as call:
        await call.say("count")
        await call.until_speaking()
        await call.pause(2.95)
        await call.ask("enough")
    assert call.transcript[1] == ("assistant", "one two six ten one two")


@on_virtual_time
async def test_transforms_run_in_order_on_whole_words_before_the_audio():
    async def exclaim(pieces):
        async for piece in pieces:
            yield piece.replace("Ltd.", "Ltd!")

    tts = SimulatedTTS()
    agent = Agent(
        transcript_transforms=[lambda text: text.replace("A.C.M.E", "Acme Ltd").strip(), exclaim]
    )
    async with Simulation(agent, llm=ScriptedLLM({"": "Hello, this is A.C.M.E."}), tts=tts) as call:
        await call.ask("who is this")
    assert tts.texts[-2:] == ["Hello,", "this is Acme Ltd!"]
    assert call.transcript[1] == ("assistant", "Hello, this is Acme Ltd!")


@on_virtual_time
async def test_a_transcriber_has_no_llm_and_says_nothing():
    async with Simulation(Agent(), llm=None, tts=None) as call:
        await call.ask("first line")
        await call.ask("second line")
    assert call.transcript == [("user", "first line"), ("user", "second line")]


@on_virtual_time
async def test_an_announcer_has_no_stt_and_is_not_interrupted():
    async with Simulation(Agent(greeting="The train is late."), stt=None) as call:
        await call.ask("oh no")
    assert call.transcript == [("assistant", "The train is late.")]
    assert len(call.sounds) == 1


@on_virtual_time
async def test_stt_with_no_vad_is_refused():
    with pytest.raises(ConfigError, match="vad=None"):
        async with Simulation(Agent(), vad=None):
            pass


@on_virtual_time
async def test_awaiting_speech_that_is_queued_behind_the_awaiter_raises_at_once():
    async def brain(ctx, request):
        yield "First, "
        await ctx.say("Second.")

    async with Simulation(Agent(llm_node=brain)) as call:
        await call.ask("go")
        assert "wait for ever" in call.errors[0].message
