"""Public dialogue corpora as turns, with what ends at each word. README.md gives their credit."""

import csv
import json
import random
import re
from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

from voiceagents.turns.cues import words_of

PAUSE = 0.3  # seconds
LONGEST_PAUSE = 3.0
TITLES = re.compile(r"\b(Dr|Mr|Mrs|Ms|St)\.")


@dataclass
class Turn:
    prompt: str = ""
    words: list[str] = field(default_factory=list)
    # For each word, as in `Reading`. None where the corpus does not tell.
    ends: list[list[bool | None]] = field(default_factory=list)
    needs_prompt: bool = False  # "I would love to" is whole only after an offer

    def add(self, text):
        for token in TITLES.sub(r"\1", text).split():
            for word in words_of(token):
                self.words.append(word)
                self.ends.append([False, False, None])
            if self.ends and re.search(r"(?<!\.)[.?!]\W?$", token) and ".." not in token:
                self.ends[-1][0] = True
        return self


def whole(text, prompt=""):
    turn = Turn(prompt).add(text)
    if turn.ends:
        turn.ends[-1][:2] = True, True
    return turn


def rows(path, **format):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **format))


def ami(folder):
    """Meetings, with timed words. A turn lasts until somebody else has said three words."""
    meetings = defaultdict(list)
    for path in sorted(folder.glob("words/*.xml")):
        said = []
        for word in ElementTree.parse(path).iter("w"):
            if word.get("punc") and said:
                said[-1][2] += word.text
            elif word.get("starttime") and word.get("endtime"):
                said.append([float(word.get("starttime")), float(word.get("endtime")), word.text])
        meetings[path.name.split(".")[0]].append(said)
    for speakers in meetings.values():
        for said in speakers:
            others = sorted(word[0] for each in speakers if each is not said for word in each)
            turn = Turn()
            for (_, end, text), (following, _, _) in pairwise(said):
                if not turn.add(text).words:
                    continue
                taken = bisect(others, following) - bisect(others, end) >= 3
                if following - end >= PAUSE and (taken or following - end < LONGEST_PAUSE):
                    turn.ends[-1][2] = taken
                if following - end >= (PAUSE if taken else LONGEST_PAUSE):
                    for ends in turn.ends:
                        ends[1] = None  # a meeting's turns are not a caller's
                    yield turn
                    turn = Turn()


def primock57(folder):
    for row in map(json.loads, (folder / "primock57.jsonl").read_text().splitlines()):
        turn = Turn(row["prompt"] or "").add(row["before"])
        earlier = len(turn.words)
        if turn.add(row["text"]).words and row["label"] in ("end", "hold"):
            turn.ends[:earlier] = [[None] * 3] * earlier
            turn.ends[-1][1:] = [row["label"] == "end"] * 2
            yield turn


def interviews(dialogues, speaker):
    for dialogue in dialogues:
        lines = re.findall(speaker + r"(.*)", dialogue, re.MULTILINE)
        for (_, prompt), (who, text) in pairwise([("", ""), *lines]):
            turn = Turn(prompt).add(text)
            if turn.words:
                turn.ends[-1][1] = turn.ends[-1][0] or None  # or the speaker was cut off
                if who.lower() == "doctor":
                    turn.ends = [[sentence, None, None] for sentence, _, _ in turn.ends]
                yield turn


def aci(folder):
    paths = [p for p in sorted(folder.glob("data/challenge_data/*.csv")) if "meta" not in p.name]
    dialogues = [row["dialogue"] for path in paths for row in rows(path)]
    spaced = (text.replace(" n't", "n't").replace(" na ", "na ") for text in dialogues)
    # Some were transcribed with no punctuation, and do not tell where sentences end.
    return interviews([text for text in spaced if text.count(" .") > 20], r"^\[(\w+)\]")


def mts(folder):
    paths = sorted(folder.glob("Main-Dataset/*.csv"))
    return interviews([row["dialogue"] for path in paths for row in rows(path)], r"^\s*(\w+):")


def taskmaster(folder):
    for path in sorted(folder.glob("TM-4-2024/data/*.json")):
        for dialogue in json.loads(path.read_text()):
            for before, line in pairwise([{"text": ""}, *dialogue["utterances"]]):
                if line["speaker"] == "user":
                    yield whole(line["text"], before["text"])


def polyai(folder):
    for path in sorted(folder.glob("banking_data/*.csv")):
        yield from (whole(row["text"]) for row in rows(path))
    for name in ("train_0.json", "test.json"):
        lines = json.loads((folder / "span_extraction/restaurant8k" / name).read_text())
        yield from (whole(line["userInput"].get("text", "")) for line in lines)


def clinc(folder):
    parts = json.loads((folder / "data/data_full.json").read_text())
    return [whole(text) for text, _ in parts["train"] + parts["oos_test"]]


def evi(folder):
    prompts = {"postcode": "postcode", "name": "full name", "dob": "date of birth"}
    for row in rows(folder / "data/dialogues.en.tsv", delimiter="\t"):
        if row["attempt_num"] == "0":
            yield whole(row["transcription"], f"What is your {prompts[row['item']]}?")


def phone(count=40_000):
    """Turns drawn from the patterns in phone_turns.txt."""
    rng, slots, examples = random.Random(0), {}, []
    for line in Path(__file__).with_name("phone_turns.txt").read_text().splitlines():
        if match := re.fullmatch(r"([^#]+?) (=>?) (.+)", line):
            left, right = match[1].split(" | "), match[3].split(" | ")
            if match[2] == "=":
                slots[match[1]] = right
            else:
                examples.append((left, right))

    def fill(choices):
        text = re.sub(r"\[(.*?)\]", lambda part: rng.choice(["", part[1]]), rng.choice(choices))
        return re.sub(r"{(\w+)}", lambda slot: fill(slots[slot[1]]), text)

    for prompts, texts in rng.choices(examples, k=count):
        turn = Turn(fill(prompts), needs_prompt=True).add(fill(texts))
        for ends in turn.ends:
            ends[1] = None if ends[0] else False
        turn.ends[-1][1:] = [turn.ends[-1][0]] * 2
        yield turn


READERS = ami, primock57, aci, mts, taskmaster, polyai, clinc, evi
CORPORA = {read.__name__: read for read in READERS}
