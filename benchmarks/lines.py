"""A caller on a disturbed line: python benchmarks/lines.py CLIPS [CLIPS ...]

Calls run on virtual time, through a real session with Silero, Smart Turn and Whisper. In each the
caller speaks, hears the reply out, speaks again, and interrupts the second reply. The disturbance
lasts for the whole call. Coughs and backchannels are played once, over a reply on a clean line.
"""

import argparse
import asyncio
import io
import json
import time
import zlib
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median

import jiwer
import numpy as np
import soundfile
from yardstick import providers

from voiceagents import (
    STT,
    TTS,
    Agent,
    AgentMessageEvent,
    AudioFrame,
    Transport,
    UserMessageEvent,
    VoiceApp,
    read_audio,
)
from voiceagents.testing import ScriptedLLM, on_virtual_time
from voiceagents_plugins import whisper

SOUNDS = {"cafe": ("cafe",), "street": ("street",), "music": ("music",)}
DISTURBANCES = ("clean", *SOUNDS, "crowd", "voice", "echo")
OVER_A_REPLY = {"backchannels": (), "coughs": ("cough", "sneeze")}
RATES = {"wide": 16_000, "phone": 8_000}
REPLY = "That is all arranged for you and you will hear from us within about five working days."
CALLER_DB, HISS_DB = -24, -75  # of full scale
CROWD = 6  # voices

# In seconds.
FRAME = 0.02
LEAD = 1.0  # before the caller first speaks, and after a reply
LONGEST_TURN = 4.5
REPLY_LENGTH = 5.0
INTO_REPLY = 1.5  # when the caller interrupts
ECHO_DELAY = 0.2
HELD_LONG = 1.5
SLOW_STOP = 1.0
PATIENCE = 8.0  # after which the caller gives up waiting
LONGEST_CALL = 90


@dataclass(frozen=True)
class Clip:
    path: Path
    text: str | None
    start: float | None
    end: float | None

    @cache  # noqa: B019 (clips last as long as the program)
    def sound(self, rate):
        """With an RMS of 1 over the part within 20 dB of its loudest moment."""
        audio = read_audio(self.path).convert(rate).to_float()
        size = round(FRAME * rate)
        power = np.square(audio[: len(audio) // size * size]).reshape(-1, size).mean(axis=1)
        return audio / np.sqrt(power[power > power.max() / 100].mean())


class Corpus:
    def __init__(self, folders, half):
        self._rows = [
            row | {"path": folder / row["file"]}
            for folder in folders
            for row in map(json.loads, (folder / "manifest.jsonl").read_text().splitlines())
            if (
                row.get("language") in ("en", None) and half in ("all", half_of(row.get("speaker")))
            )
            or row["kind"] in ("noise", "backchannel")
        ]
        self._rows.sort(key=lambda row: zlib.crc32(row["file"].encode()))
        turns = (clip for clip in self.clips("turn") if len((clip.text or "").split()) > 2)
        self.turns = [clip for clip in turns if clip.end - clip.start <= LONGEST_TURN]
        self.readings = self.clips("read")

    def clips(self, kind, names=()):
        found = [
            Clip(row["path"], row["text"], row["speech_start"], row["speech_end"])
            for row in self._rows
            if row["kind"] == kind and row["path"].name.startswith(names or "")
        ]
        if not found:
            raise SystemExit(f"The folders have no {' or '.join(names) or kind} clips.")
        return found

    def talk(self, rate, first, seconds):
        """Sentence after sentence, with the recordings' own pauses between them."""
        parts = []
        while sum(map(len, parts)) < seconds * rate:
            parts.append(self.readings[(first + len(parts)) % len(self.readings)].sound(rate))
        return np.concatenate(parts)[: round(seconds * rate)]

    def background(self, name, rate, number):
        size, start = LONGEST_CALL * rate, round((0.7 * number % 5 + 1) * rate)
        if name in SOUNDS:
            clips = self.clips("noise", SOUNDS[name])
            return np.resize(np.roll(clips[number % len(clips)].sound(rate), -start), size)
        count = {"voice": 1, "crowd": CROWD}.get(name, 0)
        voices = (self.talk(rate, 3 * number + 5 * n + 1, LONGEST_CALL) for n in range(count))
        mix = sum((np.roll(v, -start * n) for n, v in enumerate(voices, 1)), np.zeros(size))
        return mix / max(count, 1) ** 0.5


def half_of(speaker):
    """The listener's constants were chosen on the tuning half."""
    tuning = speaker and speaker != "osce-a" and zlib.crc32(speaker.encode()) // 2 % 2
    return "tuning" if tuning else "held-out"


def gain(decibels):
    return 10 ** (decibels / 20)


@cache
def mu_law():
    """What each sample becomes on a phone line, indexed by its bits."""
    file, form = io.BytesIO(), {"format": "RAW", "subtype": "ULAW", "samplerate": 8_000}
    soundfile.write(file, np.arange(2**16).astype(np.int16), **form)
    file.seek(0)
    return soundfile.read(file, dtype="int16", channels=1, **form)[0]


class Recorded(TTS):
    """A real voice, with its own words. Each piece of the reply gets its share of them."""

    def __init__(self, sound):
        self._sound = sound * gain(CALLER_DB)

    async def synthesize(self, text):
        await asyncio.sleep(providers.TTS_FIRST_BYTE)
        each = len(self._sound) // len(REPLY)
        part = self._sound[each * max(0, REPLY.find(text)) :][: each * len(text)]
        yield AudioFrame.from_float(part, 16_000)


class Whispered(STT):
    """One pass for each pause, which takes as long as a hosted recogniser's."""

    def __init__(self):
        self._whisper = whisper.STT()

    async def transcribe(self, audio):
        await asyncio.sleep(providers.STT_DELAY)
        return await self._whisper.transcribe(audio)


class Line(Transport):
    """It plays `script`, an async function of the line, and hangs up at its end."""

    def __init__(self, rate, background, echo, script):
        self.sample_rate = rate
        self.sounds = []  # the agent's, each as its start and end
        self.spoken = []  # each clip, with the start and end of its speech
        self.turns = []  # each with its time
        self.replies = []  # whether each was cut
        hiss = np.random.default_rng(0).normal(0, gain(HISS_DB), len(background))
        self._sound, self._played = background + hiss, np.zeros(len(background))
        self._echo, self._script, self._began = echo, script, None

    @property
    def now(self):
        now = asyncio.get_running_loop().time()
        self._began = self._began or now
        return now - self._began

    async def receive(self):
        rate, at = self.sample_rate, round(self.now * self.sample_rate)
        size, delay = round(FRAME * rate), round(ECHO_DELAY * rate)
        script = asyncio.create_task(self._script(self))
        while not script.done():
            await asyncio.sleep((at + size) / rate - self.now)
            sound = self._sound[at : at + size]
            if at >= delay:
                sound = sound + self._echo * self._played[at - delay :][:size]
            samples, at = AudioFrame.from_float(sound, rate).samples, at + size
            yield AudioFrame(mu_law()[samples] if rate == 8_000 else samples, rate)
        script.result()

    async def send(self, frame):
        joins = self.sounds and self.sounds[-1][1] >= self.now - 0.001
        start, end = self.sounds.pop() if joins else (self.now, self.now)
        self.sounds.append((start, end + frame.duration))
        self._played[round(end * self.sample_rate) :][: len(frame.samples)] = frame.to_float()

    async def clear(self):
        now = self.now
        self._played[round(now * self.sample_rate) :] = 0
        self.sounds = [(start, min(end, now)) for start, end in self.sounds if start < now]

    def notify(self, event):
        if isinstance(event, UserMessageEvent):
            self.turns.append((self.now, event.text))
        elif isinstance(event, AgentMessageEvent):
            self.replies.append(event.interrupted)

    async def say(self, clip, decibels=0):
        rate, now = self.sample_rate, self.now
        skipped = max(0, (clip.start or 0) - 0.2)
        sound = clip.sound(rate)[round(skipped * rate) :] * gain(CALLER_DB + decibels)
        self._sound[round(now * rate) :][: len(sound)] += sound
        end = clip.end - skipped if clip.end else len(sound) / rate
        self.spoken.append((clip, now + (clip.start or 0) - skipped, now + end))
        await asyncio.sleep(end)

    async def until(self, condition, seconds=PATIENCE):
        end = self.now + seconds
        while not condition() and self.now < end:  # noqa: ASYNC110 (time is virtual)
            await asyncio.sleep(FRAME)
        return bool(condition())

    async def answer(self):
        """How long the agent takes to begin one, if it does."""
        asked = self.now
        if await self.until(lambda: self.sounds and self.sounds[-1][0] >= asked):
            return self.sounds[-1][0] - asked
        return None

    async def hear_out(self):
        """Whether the reply that has just begun is cut, and whether it is held for long."""
        count, first = len(self.replies), len(self.sounds) - 1
        ended = await self.until(lambda: self.replies[count:], REPLY_LENGTH + PATIENCE)
        gaps = [b[0] - a[1] for a, b in pairwise(self.sounds[first:])]
        cut = ended and self.replies[count]
        return cut, not cut and (not ended or max(gaps, default=0) > HELD_LONG)


def conversation(clips, softer, result):
    async def script(line):
        await asyncio.sleep(LEAD)
        await line.say(clips[0])
        waits, stop = [await line.answer()], None
        cut, held = (False, True) if waits[0] is None else await line.hear_out()
        await asyncio.sleep(LEAD)
        await line.say(clips[1], -softer)
        waits.append(await line.answer())
        await asyncio.sleep(INTO_REPLY)
        await line.say(clips[2], -softer)
        began = line.spoken[-1][1]
        stop = next((end - began for start, end in line.sounds if start < began < end), None)
        waits.append(await line.answer())
        result.update(cut=cut, held=held, stop=stop, waits=waits, **words(line))

    return script


def words(line):
    """A turn is the caller's if it is the first to be taken since they last made a sound."""
    heard, false, before = [[] for _ in line.spoken], 0, 0.0
    for at, text in line.turns:
        own = [n for n, (_, start, end) in enumerate(line.spoken) if start < at and before < end]
        if own:
            heard[own[-1]].append(text)
        false, before = false + (not own), at
    said = [" ".join(providers.plain_words(clip.text)) for clip, _, _ in line.spoken]
    written = [" ".join(providers.plain_words(" ".join(texts))) for texts in heard]
    return {"false": false, "missed": heard.count([]), "said": said, "written": written}


def interjection(turn, clip, result):
    async def script(line):
        await asyncio.sleep(LEAD)
        await line.say(turn)
        await line.answer()
        reply, count = asyncio.create_task(line.hear_out()), len(line.turns)
        await asyncio.sleep(INTO_REPLY)
        await line.say(clip)
        cut, held = await reply
        await line.until(lambda: not cut or line.turns[count:])
        result.update(cut=cut, held=held, words=[text for _, text in line.turns[count:]])

    return script


def milliseconds(times):
    known = [each for each in times if each is not None]
    return round(1000 * median(known)) if known else "-"


def figures(calls):
    said, written = ([text for c in calls for text in c[key]] for key in ("said", "written"))
    pairs = zip(said, written, strict=True)
    return {
        "calls": len(calls),
        "spoilt": sum(bool(call["cut"] or call["false"]) for call in calls),
        "false turns": sum(call["false"] for call in calls),
        "replies cut": sum(call["cut"] for call in calls),
        "held long": sum(call["held"] for call in calls),
        "missed turns": sum(call["missed"] for call in calls),
        # These two count what a turn of other words, and a median, would hide.
        "no word right": sum(bool(b) and set(a.split()).isdisjoint(b.split()) for a, b in pairs),
        "slow stops": sum((call["stop"] or 0) > SLOW_STOP for call in calls),
        "stop ms": milliseconds(call["stop"] for call in calls),
        "latency ms": milliseconds(wait for call in calls for wait in call["waits"]),
        "word errors": f"{jiwer.wer(said, written):.1%}",
    }


def show(name, row, *, heading=False):
    if heading:
        print("| line |", " | ".join(row), "|")
    print(f"| {name} |", " | ".join(map(str, row.values())), "|", flush=True)


@on_virtual_time
async def measure(args):
    corpus = Corpus(args.clips, args.half)
    llm = ScriptedLLM(lambda _: REPLY, delay=providers.LLM_FIRST_TOKEN)
    models = {"vad": "silero", "stt": Whispered(), "turn_detector": "smart_turn", "llm": llm}
    voice = Recorded(corpus.talk(16_000, 0, REPLY_LENGTH + 0.5)[8_000:])
    grid = [
        (name, below, band)
        for name in args.only
        if name in DISTURBANCES
        for below in ([0] if name == "clean" else args.below)
        for band in args.bands
    ]
    async with VoiceApp(Agent(), tts=voice, **models) as app:
        for row, (name, below, band) in enumerate(grid):
            rate, calls = RATES[band], [{} for _ in range(args.calls)]
            # Rows differ in their callers, so that the grid as a whole has many.
            first = zlib.crc32(f"{name} {below} {band}".encode()) % 1000 if args.vary else 0
            for number, result in enumerate(calls, first):
                clips = [corpus.turns[(3 * number + n) % len(corpus.turns)] for n in range(3)]
                sound = corpus.background(name, rate, number) * gain(CALLER_DB - below)
                if args.late:
                    sound[: round((LEAD + clips[0].end - clips[0].start + 2.5) * rate)] = 0
                echo = gain(-below) if name == "echo" else 0
                await app.run(Line(rate, sound, echo, conversation(clips, args.softer, result)))
            level = f" {below:g} dB below" if below else ""
            show(f"{name}{level}, {band}", figures(calls), heading=not row)
        for name in (name for name in args.only if name in OVER_A_REPLY):
            clips = corpus.clips("noise" if OVER_A_REPLY[name] else name[:-1], OVER_A_REPLY[name])
            calls = [{} for _ in clips]
            turn = min(corpus.turns, key=lambda clip: abs(clip.end - clip.start - 1.5))
            for clip, result in zip(clips, calls, strict=True):
                script = interjection(turn, clip, result)
                await app.run(Line(16_000, np.zeros(LONGEST_CALL * 16_000), 0, script))
            cuts = [call["words"] for call in calls if call["cut"]]
            held = sum(call["held"] for call in calls)
            print(f"{len(clips)} {name}: {len(cuts)} ended the reply {cuts}, {held} held it long")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, (*DISTURBANCES, *OVER_A_REPLY)
    add("clips", type=Path, nargs="+", help="folders with a manifest.jsonl")
    add("--only", nargs="+", choices=names, default=names)
    add("--below", type=float, nargs="+", default=[10, 15, 25], help="dB below the caller")
    add("--bands", nargs="+", choices=RATES, default=list(RATES), help="phone is 8 kHz mu-law")
    add("--half", choices=("held-out", "tuning", "all"), default="held-out", help="of the speakers")
    add("--calls", type=int, default=6, help="in each row")
    add("--softer", type=float, default=0, help="dB by which the caller drops after one turn")
    add("--late", action="store_true", help="the disturbance begins during the first reply")
    add("--vary", action="store_true", help="other callers in each row, and not the same")
    measure(parser.parse_args())
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
