"""How often each ready-made task gets the exact value: python benchmarks/capture.py CLIPS

Each value is one call on virtual time, through the embedded VAD, recogniser and turn detector.
The first answer for a phone number, digits or a date is a recording of a person, and so is each
yes. Email addresses, names and everything that a caller says to put a mistake right are
synthesised by Piper. The caller hears each read-back perfectly, and tries three more times at most.
"""

import argparse
import json
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from itertools import cycle
from pathlib import Path

from num2words import num2words

from voiceagents import Agent, AudioFrame, read_audio
from voiceagents.agents.exits import TaskAbandoned
from voiceagents.languages import ENGLISH
from voiceagents.models.registry import ModelPool
from voiceagents.tasks import GetDate, GetDigits, GetEmail, GetName, GetPhone
from voiceagents.tasks.dates import DateReader
from voiceagents.tasks.digits import DigitsReader, PhoneReader
from voiceagents.testing import SimulatedTTS, Simulation, on_virtual_time

MORE_TRIES = 3
VOICES = {"held-out": "piper:en_GB-cori-high", "tuning": "piper:en_US-ljspeech-medium"}
EMAILS = {
    "held-out": "helen.ward@gmail.com chris_moore@yahoo.com tjones34@outlook.com "
    "office@lakeside.org omar.ali@icloud.com sue-clark@hotmail.com ryan8@example.com "
    "ruth.evans@college.edu",
    "tuning": "anna.nowak@gmail.com john_smith42@outlook.com m-lee@example.org bob77@hotmail.com "
    "wendy.ortiz@yahoo.com info@redbarn.net",
}
NAMES = {
    "held-out": "Laura Kim,Stephen Reid,Aisha Khan,Megan Fischer,Carlos Vega,Niamh Doyle,"
    "David Cohen,Yuki Tanaka",
    "tuning": "Anna Kowalski,Jon Smyth,Philip Brown,Sara Nguyen,Marc Dubois,Wendy Ortiz",
}
SYMBOLS = {".": "dot", "_": "underscore", "-": "dash", "@": "at"}


@dataclass
class Case:
    task: object
    value: object
    shown: str
    """How the right read-back writes it."""
    first: AudioFrame | str
    again: str
    """How the caller says it with care."""
    source: str = ""


def spelled(text):
    return ", ".join(SYMBOLS.get(each, each.upper()) for each in text)


def one_by_one(digits):
    return ", ".join(num2words(int(digit)) for digit in digits)


def recorded_cases(folder, rows):
    """The value is what the data set's own transcript says."""
    phones, dates = PhoneReader(ENGLISH, "US"), DateReader(ENGLISH, "en", date.today(), "past")
    for row in (row for row in rows if row.get("style") == "dictated"):
        audio, text = read_audio(folder / row["file"]), row["text"]
        if "cen8" in row["file"]:  # the prompt for a date of birth
            day = dates.read(text).value
            again = f"{day:%B} {num2words(day.day, to='ordinal')}, {num2words(day.year, to='year')}"
            yield Case(GetDate("past"), day, dates.written(day), audio, again, text)
            continue
        readers = (DigitsReader(ENGLISH, count) for count in range(16, 0, -1))
        reader = next(each for each in readers if each.read(text).value)
        digits = reader.read(text).value
        again = one_by_one(digits)
        yield Case(GetDigits(len(digits)), digits, reader.written(digits), audio, again, text)
        if number := phones.read(text).value:
            yield Case(GetPhone(), number, phones.written(number), audio, again, text)


def synthesised_cases(speakers):
    for address in EMAILS[speakers].split():
        name, domain = address.split("@")
        said = re.sub("[._@-]", lambda mark: f" {SYMBOLS[mark[0]]} ", address)
        again = f"{spelled(name)}, at {domain.replace('.', ' dot ')}"
        yield Case(GetEmail(), address, address, said, again)
    for name in NAMES[speakers].split(","):
        again = ". ".join(map(spelled, name.split()))
        yield Case(GetName(), name, name, f"My name is {name}.", again)


def correction(case, heard):
    """Of the one part that is wrong, where a person would do that."""
    if isinstance(case.task, GetDigits | GetPhone):
        right, wrong = (re.sub(r"\D", "", each) for each in (case.shown, heard))
        places = [at for at, pair in enumerate(zip(right, wrong, strict=False)) if len({*pair}) > 1]
        if len(places) == 1 and len(right) == len(wrong):
            nth = num2words(places[0] + 1, to="ordinal")
            return f"No, the {nth} digit is {one_by_one(right[places[0]])}."
    if isinstance(case.task, GetName) and len(heard.split()) == 2:
        wrong = [a for a, b in zip(case.shown.split(), heard.split(), strict=True) if a != b]
        if len(wrong) == 1:
            return f"No, it's {spelled(wrong[0])}."
    return f"No, it's {case.again}."


async def hold_call(case, models, voice, yeses):
    """Gives the outcome and the conversation."""

    async def on_enter(ctx):
        try:
            got.append(await ctx.run_task(case.task))
        except TaskAbandoned:
            got.append(None)

    async def say(words):
        if isinstance(words, str):
            words = AudioFrame.join([frame async for frame in voice.synthesize(words)])
        await call.play(words)
        await call.until_done()

    got, tries = [], 0
    async with Simulation(Agent(on_enter=on_enter), llm=None, tts=SimulatedTTS(), **models) as call:
        await call.until_speaking()
        await call.until_done()
        await say(case.first)
        while not got:
            agent = [text for role, text in call.transcript if role == "assistant"]
            heard = agent[-1] == "Is that right?" and agent[-2].removeprefix("I have ")[:-1]
            if heard == case.shown:
                await say(next(yeses))
            elif (tries := tries + 1) > MORE_TRIES:
                break
            else:
                await say(correction(case, heard) if heard else case.again)
        value = got[0] if got else None
    if value is None:
        return "no value", call.transcript
    if value != case.value:
        return "wrongly confirmed", call.transcript
    return "after a correction" if tries else "first try", call.transcript


@on_virtual_time
async def main(args):
    lines = (args.clips / "manifest.jsonl").read_text().splitlines()
    half = int(args.speakers == "tuning")
    rows = [json.loads(line) for line in lines]
    rows = [row for row in rows if zlib.crc32(row.get("speaker", "").encode()) // 2 % 2 == half]
    yeses = cycle(
        [read_audio(args.clips / row["file"]) for row in rows if row.get("text") == "yes"]
    )
    pool, counts = ModelPool(), defaultdict(Counter)
    specs = {"vad": "silero", "stt": args.stt, "turn_detector": "smart_turn"}
    models = {kind: await pool.get(kind, spec) for kind, spec in specs.items()}
    voice = await pool.get("tts", VOICES[args.speakers])
    for case in [*recorded_cases(args.clips, rows), *synthesised_cases(args.speakers)]:
        name = type(case.task).__name__
        if counts[name].total() < args.most and name in (args.tasks or name):
            outcome, transcript = await hold_call(case, models, voice, yeses)
            counts[name][outcome] += 1
            if args.verbose:
                print(f"{name} {case.value} ({case.source}): {outcome}", flush=True)
                shown = transcript[1:] if outcome != "first try" else ()
                print(*(f"    {role}: {text}\n" for role, text in shown), sep="", end="")
    await pool.aclose()
    outcomes = "first try", "after a correction", "no value", "wrongly confirmed"
    print("| Task | Calls |", " | ".join(each.capitalize() for each in outcomes), "|")
    print("|---" + "|--:" * 5 + "|")
    for name, count in counts.items():
        print(f"| {name} | {count.total()} |", " | ".join(str(count[o]) for o in outcomes), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder with a manifest.jsonl")
    parser.add_argument("tasks", nargs="*", help="such as GetPhone; by default all")
    parser.add_argument("--speakers", choices=VOICES, default="held-out")
    parser.add_argument("--stt", default="whisper")
    parser.add_argument("--most", type=int, default=100, help="calls for each task")
    parser.add_argument("--verbose", action="store_true", help="show the calls that went wrong")
    main(parser.parse_args())
