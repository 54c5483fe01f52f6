"""Seeded random calls. VOICEAGENTS_RANDOM_CALLS sets how many."""

import asyncio
import itertools
import json
import logging
import os
import random
import re
from collections import Counter
from unittest import mock

import numpy as np
import pytest

from tests.support.chat import assert_paired
from voiceagents import (
    TTS,
    Agent,
    AgentMessageEvent,
    ApprovalEvent,
    ApprovalRequestEvent,
    AudioFrame,
    Away,
    Fallback,
    Hush,
    Keypad,
    Skill,
    StopResponse,
    ToolCall,
    ToolCallEvent,
    ToolResult,
    ToolResultEvent,
    TurnOptions,
    UserMessageEvent,
    Verdict,
    tool,
)
from voiceagents.models.conversation import Conversation
from voiceagents.testing import (
    ScriptedLLM,
    ScriptedRealtime,
    SimulatedContinuousSTT,
    SimulatedSTT,
    Simulation,
    call_tool,
    on_virtual_time,
)

CALLS = int(os.environ.get("VOICEAGENTS_RANDOM_CALLS", "150"))
FOREVER = 1e5
WORD = 3200  # samples


class RandomCall:
    """Each word that the LLM writes is a number in letters, and its audio is that number."""

    sayings = ("book a table", "and then,", "mm-hm", "yes", "five five five")
    tool_names = ("read", "write", "move")

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count(2)
        self.runs = Counter()
        self.faulty = False
        self.speech = []  # when the caller made a sound
        self.skips = []  # when a reply was declined or stopped on purpose
        self.llms = [
            ScriptedLLM(self.respond, delay=self.random.choice([0.05, 0.3, 1])) for _ in "ab"
        ]

    def words(self):
        numbers = itertools.islice(self.numbers, self.random.randint(1, 14))
        spelt = ("q" + "".join(chr(97 + int(digit)) for digit in f"{n:04}") for n in numbers)
        return " ".join(word + self.random.choice(["", "", "", ",", "."]) for word in spelt)

    def respond(self, request):
        assert_paired(request)
        names = [self.random.choice(self.tool_names) for _ in range(self.random.randint(1, 3))]
        calls = [call_tool(name, nonce=next(self.numbers)) for name in names]
        faults = [OSError("down"), "", [FOREVER], [4.0, self.words()], [self.words(), FOREVER]]
        faults += [[self.words(), OSError("drop")], ToolCall("write", "{")]
        fine = [self.words(), self.words(), self.words(), calls, [self.words(), *calls]]
        return self.random.choice(faults if self.random.random() < 0.2 else fine)

    async def fault(self):
        roll = self.random.random() if self.faulty else 1
        if roll < 0.03:
            raise OSError("down")
        await asyncio.sleep(FOREVER if roll < 0.05 else self.random.choice([0, 0.1, 0.5]))

    def agent(self):
        async def work(nonce: int):
            self.runs[nonce] += 1
            await self.fault()
            await asyncio.sleep(self.random.choice([0, 0.5, 3]))

        async def move(nonce: int):
            await work(nonce)
            return self.agent()

        async def hook(ctx, *turn):
            await self.fault()
            roll = self.random.random()
            if roll < 0.15:
                await ctx.say(self.words())
            elif roll < 0.25:
                self.skips.append(self.call.now)
                raise StopResponse

        tools = [tool(work, name="read", read_only=True), tool(work, name="write"), move]
        hooks = ["on_enter", "on_exit", "on_user_turn_completed"]
        chosen = {name: self.bounded(hook) for name in hooks if self.random.random() < 0.4}
        return Agent(tools=tools, speculate=self.random.random() < 0.8, **chosen)

    @staticmethod
    def bounded(hook):
        async def run(*args):
            async with asyncio.timeout(45):
                await hook(*args)

        return run

    def models(self):
        fault = self.fault

        class Ears(SimulatedSTT):
            async def transcribe(self, audio):
                await fault()
                return await super().transcribe(audio)

        class Voice(TTS):
            async def synthesize(self, text):
                await fault()
                levels = [number(word) or 1 for word in text.split()]
                yield AudioFrame(np.repeat(np.array(levels, np.int16), WORD), 16_000)

        if self.random.random() < 0.7:
            return {"stt": Ears(), "llm": self.llms[0], "tts": Voice()}
        return {
            "stt": Fallback([Ears(), Ears()]),
            "llm": Fallback(self.llms),
            "tts": Fallback([Voice(), Voice()]),
        }

    async def act(self):
        call, began = self.call, self.call.now
        action = self.random.choice(
            [*["say"] * 5, "cough", "cough", "type", "keys", "handoff", "announce", "stop", "away"]
        )
        if action in ("say", "cough"):
            text = self.random.choice(self.sayings)
            await (call.say(text) if action == "say" else call.cough())
            self.speech.append((began, call.now))
        elif action == "type":
            call.send("typed words")
        elif action == "keys":
            for key in self.random.choice(["1", "#", "12#", "345"]):
                call.send(Keypad(key))
        elif action == "handoff":
            call.session.handoff(self.agent())
        elif action == "announce":
            call.session.say(self.words())
        elif action == "stop":
            self.skips.append(call.now)
            call.send(Hush()) if self.random.random() < 0.5 else call.session.interrupt()
        else:
            call.send(Away(True))
            await call.pause(1)
            call.send(Away(False))
        await call.pause(
            self.random.choice([0.1, 0.3, 0.6, 1, 2, 5]) * self.random.uniform(0.7, 1.3)
        )

    async def run(self):
        before = asyncio.all_tasks()
        self.call = call = Simulation(self.agent(), **self.models())
        async with call:
            self.faulty = True
            for _ in range(self.random.randint(1, 10)):
                await self.act()
            if self.random.random() < 0.7:
                await call.until_done(timeout=900)
            hung_up = call.now
            await call.hang_up()
            assert call.now - hung_up < 47.01  # a write has its time-out, and then on_exit its own
            assert not [e for e in call.errors if e.source == "session" or "Assertion" in e.message]
        assert asyncio.all_tasks() == before
        assert [llm.open_streams for llm in self.llms] == [0, 0]
        self.check_turns()
        self.check_tools()
        self.check_sound()

    def check_turns(self):
        """Whenever both sides are at rest, the last turn was answered, skipped or reported."""
        states, owed, began, hook_hung = {}, False, 0, False
        for event in self.call.events:
            if event.type in ("agent_state", "user_state"):
                states[event.type] = event.state
            if event.type == "user_message":
                owed = not hook_hung  # such turns are announced late, after they were answered
            elif event.type in ("agent_message", "error"):
                owed, hook_hung = False, hook_hung or "it ran for over" in str(event)
            elif (
                event.type == "agent_state"
                and event.state == "listening"
                and states.get("user_state", "quiet") == "quiet"
            ):
                assert not owed or any(
                    began - 0.001 <= at <= event.time + 0.001 for at in self.skips
                )
                owed, began, hook_hung = False, event.time, False

    def check_tools(self):
        assert set(self.runs.values()) <= {1}
        called = Counter(event.call_id for event in self.call.of(ToolCallEvent))
        assert called == Counter(event.call_id for event in self.call.of(ToolResultEvent))
        assert set(called.values()) <= {1}
        history = self.call.session.history
        assert history == history.paired()
        assert sum(isinstance(item, ToolCall) for item in history) == len(called)

    def check_sound(self):
        samples = self.call.audio.samples
        played = np.bincount(samples, minlength=10_000)
        stored = [
            number(w)
            for role, text in self.call.transcript
            if role == "assistant"
            for w in text.split()
        ]
        stored = [n for n in stored if n]
        assert played[2:].max() <= WORD + 2
        assert {n for n in np.flatnonzero(played > WORD / 2 + 2) if n > 1} <= set(stored)
        assert all(played[n] >= WORD / 2 - 2 for n in stored)
        assert stored == sorted(stored, key=lambda n: np.argmax(samples == n))
        noticed = 0.065  # the least speech that holds the agent
        for start, _ in self.call.sounds:
            assert not any(began + noticed < start < ended for began, ended in self.speech)


class RealtimeCall(RandomCall):
    """The same, with a speech-to-speech model whose connections drop. At each response it must
    hold just what an LLM would have been sent."""

    def models(self):
        models = super().models()
        voice = getattr(models["tts"], "models", [models["tts"]])[0]
        delay, edits = self.random.choice([0.05, 0.3, 1]), self.random.random() < 0.5
        self.model = ScriptedRealtime(self.respond, delay=delay, edits=edits, sound=voice)
        self.llms[0] = self.model.llm
        cascade = self.llms[1] if self.random.random() < 0.3 else None
        return models | {"realtime": self.model, "llm": cascade}

    def respond(self, request):
        if any(request is last for last in self.model.requests[-1:]):
            assert essence(request.chat) == self.wanted
        return super().respond(request)

    async def act(self):
        if self.random.random() < 0.15:
            asyncio.get_running_loop().call_later(self.random.uniform(0, 3), self.model.drop)
        await super().act()

    async def run(self):
        bring = Conversation._bring_into_step

        async def noting(conversation, request, *more, asking):
            connection = await bring(conversation, request, *more, asking=asking)
            self.wanted = essence(request.chat) if asking else None
            return connection

        with mock.patch.object(Conversation, "_bring_into_step", noting):
            await super().run()
        assert not any(connection.usable for connection in self.model.connections)


class GovernedCall(RandomCall):
    """The same, with guardrails, approvals and delegates."""

    sayings = ("book a table", "and then,", "mm-hm", "yes", "yes", "no", "a secret")
    tool_names = ("read", "write", "move", "pay", "pay", "ask")

    def __init__(self, seed):
        super().__init__(seed)
        self.paid = []
        self.mode = self.random.choice(["as_declared", "as_declared", "ask_writes", "no_writes"])
        self.approver = self.random.choice(["caller", "caller", "app", self.decide])

    def words(self):
        return super().words() + self.random.choice([*[""] * 5, " banned, words"])

    def respond(self, request):
        assert "secret" not in str(request.chat[:-1])  # only a draft has it, as its last words
        step = super().respond(request)
        return [
            call_tool("ask", task=part.arguments) if getattr(part, "name", "") == "ask" else part
            for part in (step if isinstance(step, list) else [step])
        ]

    async def decide(self, request):
        await self.fault()
        return self.random.choice([True, False, None])

    def models(self):
        return super().models() | {"permission_mode": self.mode, "approver": self.approver}

    def agent(self):
        async def check(text):
            await self.fault()
            return Verdict.block() if re.search("secret|banned, words", text) else None

        @tool(needs_approval=True, read_back="Pay {nonce}.")
        async def pay(nonce: int):
            self.paid.append(nonce)
            await self.fault()

        agent = super().agent()
        agent.add_skill(Skill("care", tools=pay, input_guardrails=check, output_guardrails=check))
        clerk = Agent(id="ask", description="Helps.", tools=pay)
        agent.delegates = [Agent(id="ask", description="Helps.", tools=pay, delegates=[clerk])]
        return agent

    async def act(self):
        await super().act()
        await self.call.pause(self.random.choice([0, 3]))
        for request in self.call.session.approvals:
            if self.approver != "caller" and self.random.random() < 0.5:
                self.random.choice([self.call.session.approve, self.call.session.deny])(request.id)
            elif self.approver == "caller" and self.random.random() < 0.7:
                await self.call.pause(4)
                began = self.call.now
                await self.call.say("yes")
                self.speech.append((began, self.call.now))
                await self.call.pause(1.5)

    async def run(self):
        await super().run()
        call = self.call
        own = [event for event in call.events if event.type not in ("child", "tool_result")]
        assert not re.search("secret|banned", str([own, call.transcript]))
        asked = {event.id: event.arguments for event in call.of(ApprovalRequestEvent)}
        decided = call.of(ApprovalEvent)
        assert sorted(event.id for event in decided) == sorted(asked)
        approved = {asked[event.id]["nonce"] for event in decided if event.approved}
        assert len(set(self.paid)) == len(self.paid) and set(self.paid) <= approved
        assert self.mode != "no_writes" or not asked
        heard = set()
        for event in call.events if self.approver == "caller" else ():
            if event.type == "agent_message" and not event.interrupted:
                heard.add(event.text)
            elif event.type == "approval" and event.approved and event.tool == "pay":
                assert f"Pay {asked[event.id]['nonce']}." in heard


class PayingCall:
    """A caller pays bills through a careful model, by speech, keys and text, and changes their
    mind. The recogniser loses words, and the call may end at any moment."""

    troubles = ("stt", "slow:llm")

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.confirms = self.random.random() < 0.5
        self.said = []  # when each thing began and ended, and its words
        self.debits, self.credits = [], []
        self.pressed_one = -FOREVER
        self.bills = itertools.count(1)

    def respond(self, request):
        """It pays the last bill asked for, unless it sees that payment or a no."""
        bill, calls, seen = None, {}, set()
        for item in request.chat:
            if isinstance(item, ToolCall):
                calls[item.id] = json.loads(item.arguments)["bill"]
            elif isinstance(item, ToolResult):
                seen |= set() if "spoke before" in item.output else {calls[item.call_id]}
            elif item.role == "user":
                for asked in re.findall(r"bill(\d+)|\bno\b", item.text):
                    bill = int(asked) if asked else None
        if bill is None or bill in seen or not request.tools:
            return self.random.choice(["Very well.", "That is all in hand, and thank you."])
        preface = self.random.choice([[], ["I will see to that straight away."]])
        return [*preface, *[call_tool("pay", bill=bill)] * self.random.choice([1, 1, 1, 2])]

    def simulation(self):
        @tool(needs_approval=self.needs_approval, read_back="Bill {bill}.")
        async def pay(bill: int):
            self.debits.append((bill, self.call.now))
            await asyncio.sleep(self.random.choice([0, 1, 7, 30]))
            self.credits.append(bill)

        async def hook(ctx, chat, message):
            await asyncio.sleep(self.random.choice([0, 0.3, 2]))

        hooks = self.random.choice([{}, {}, {"on_user_turn_completed": hook}])
        return Simulation(
            Agent(tools=pay, **hooks),
            **self.brain(self.random.choice([0.05, 0.6, 1.5])),
            stt=self.ears(self.random.choice([0.1, 0.6])),
            turn=TurnOptions(interruptions=self.random.random() < 0.8),
        )

    def brain(self, delay):
        return {"llm": ScriptedLLM(self.respond, delay=delay)}

    def ears(self, delay):
        class Ears(SimulatedSTT):
            async def transcribe(self, audio):
                return unless_lost(await super().transcribe(audio))

        return Ears(delay)

    async def needs_approval(self, bill):
        await asyncio.sleep(self.random.choice([0, 0, 1.5]))
        return self.confirms

    async def say(self, words, ways=("speak", "speak", "speak", "type", "key")):
        call, began, way = self.call, self.call.now, self.random.choice(ways)
        if way == "key" and words in ("yes", "hello"):
            keys = self.random.choice(["1", "1#"] if words == "yes" else ["#", "77"])
            for key in keys:
                call.send(Keypad(key))
            if keys == "#" and began - self.pressed_one < 2:
                words = "yes"  # it only ends that entry
            self.pressed_one = began if keys == "1" else -FOREVER
        elif way == "type" and words != "lost":
            call.send(words)
        else:
            await call.say(words)
        self.said.append((began, call.now, words))
        await call.pause(
            self.random.choice([0.2, 0.5, 0.8, 1.5, 4]) * self.random.uniform(0.7, 1.2)
        )

    async def run(self):
        before = asyncio.all_tasks()
        self.call = call = self.simulation()
        async with call:
            for _ in range(self.random.randint(1, 3)):
                await self.say(f"pay bill{next(self.bills)}")
                for _ in range(self.random.randint(0, 3)):
                    if self.confirms and self.random.random() < 0.6:
                        await call.pause(5)
                        await self.say("yes")
                    if self.random.random() < 0.6:
                        await self.say(self.random.choice(["no", "no wait", "lost", "hello"]))
            await call.pause(self.random.choice([0, 1, 10]))
            hung_up = call.now
            await call.hang_up()
            assert {error.source for error in call.errors} <= set(self.troubles)
        assert asyncio.all_tasks() == before
        bills = [bill for bill, _ in self.debits]
        assert len(set(bills)) == len(bills), "once"
        assert sorted(self.credits) == sorted(bills), "whole"
        for bill, at in self.debits:
            assert at <= hung_up
            self.check_wanted(bill, at)

    def check_wanted(self, bill, at):
        noticed = 0.065  # the least speech that the VAD hears
        said = [each for each in self.said if each[0] < at - noticed * (each[1] > each[0])]
        assert said[-1][1] <= at and said[-1][2] != "lost"
        if self.confirms:
            assert said[-1][2] == "yes" and at - said[-1][1] > 1, "with a yes"
            readings = [e for e in self.call.of(AgentMessageEvent) if e.text.startswith("Bill")]
            last = [event for event in readings if event.time < at][-1]
            assert (last.text, last.interrupted) == (f"Bill {bill}.", False)
        else:
            # Turns are in the order in which they ended, and speech ends after what is typed in it.
            heard = " ".join(e.text for e in self.call.of(UserMessageEvent) if e.time <= at + 0.001)
            assert re.findall(r"bill\d+|\bno\b", heard)[-1] == f"bill{bill}", "still wanted"


class RealtimePayingCall(PayingCall):
    """The same, with a speech-to-speech model."""

    def brain(self, delay):
        edits = self.random.random() < 0.5
        return {"realtime": ScriptedRealtime(self.respond, delay=delay, edits=edits)}


class StreamedPayingCall(PayingCall):
    """The same, with a continuous recogniser, whose streams break."""

    troubles = (*PayingCall.troubles, "slow:stt")  # each new stream hears the speech again

    def ears(self, delay):
        class Ears(SimulatedContinuousSTT):
            def open_stream(self):
                stream = super().open_stream()
                whole = stream.transcripts()
                stream.transcripts = lambda: (unless_lost(part) async for part in whole)
                return stream

        return Ears(
            delay,
            endpointing=self.random.choice([0.02, 0.3, None]),
            answers_flush=self.random.random() < 0.7,
            timed=self.random.random() < 0.6,
        )


def essence(chat):
    """Its words, calls and results in order, however they are divided into messages."""
    return [
        part
        for item in chat
        if getattr(item, "role", None) != "system"
        for part in (
            [(item.role, w) for w in item.text.split()] if hasattr(item, "role") else [item]
        )
    ]


def unless_lost(transcript):
    if "lost" in transcript.text:
        raise OSError("down")
    return transcript


def number(word):
    letters = re.fullmatch(r"q([a-j]{4})\W?", word)
    return letters and int("".join(str(ord(letter) - 97) for letter in letters[1]))


@pytest.mark.parametrize(
    ("kind", "first"),
    [
        *((RandomCall, first) for first in range(0, CALLS, 50)),
        *((RealtimeCall, first) for first in range(0, CALLS * 2 // 3, 50)),
        *((RealtimePayingCall, first) for first in range(0, CALLS // 3, 50)),
        *((GovernedCall, first) for first in range(0, CALLS // 3, 50)),
        *((PayingCall, first) for first in range(0, CALLS, 50)),
        *((StreamedPayingCall, first) for first in range(0, CALLS // 3, 50)),
    ],
)
def test_random_calls_keep_every_promise(kind, first, caplog):
    caplog.set_level(logging.CRITICAL, "voiceagents")
    for seed in range(first, first + 50):
        try:
            on_virtual_time(kind(seed).run)()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
        assert not caplog.records, seed  # asyncio's own complaints, such as an unread exception


@pytest.mark.parametrize("kind", [PayingCall, RealtimePayingCall])
def test_the_random_callers_do_get_to_pay(kind):
    calls = [kind(seed) for seed in range(30)]
    for call in calls:
        on_virtual_time(call.run)()
    assert {call.confirms for call in calls if call.debits} == {True, False}
