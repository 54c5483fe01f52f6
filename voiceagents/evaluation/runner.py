"""Runs scenarios against an app."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

from voiceagents.agents.handoffs import instance, is_agent
from voiceagents.audio import AudioFrame
from voiceagents.errors import ConfigError, VoiceAgentsError
from voiceagents.evaluation import checks, judge, sound
from voiceagents.evaluation.caller import Caller
from voiceagents.evaluation.conversation import Conversation, details_of
from voiceagents.evaluation.files import Source, located
from voiceagents.evaluation.names import Names
from voiceagents.evaluation.report import CallResult, Report, ScenarioResult
from voiceagents.evaluation.scenario import MOST_REPEATS, Scenario
from voiceagents.evaluation.timing import timings
from voiceagents.evaluation.transcript import entries
from voiceagents.models.fallback import Fallback
from voiceagents.models.protocols import LLM, TTS
from voiceagents.session.app import VoiceApp
from voiceagents.session.resources import EMBEDDED
from voiceagents.speech.spoken import rewriter
from voiceagents.testing.virtual_time import is_virtual, skipped_a_socket

JOBS = 4
LEVEL_SAMPLE = "One, two, three, four, five."

logger = logging.getLogger("voiceagents")


@dataclass(frozen=True)
class Settings:
    """`evaluate` describes them."""

    repeat: int | None = None
    jobs: int | None = None
    spoken: bool = False
    voices: Sequence[TTS | str] = ()
    caller: LLM | Fallback | str | None = None
    judge: LLM | Fallback | str | None = None
    pass_rate: float | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        for name in ("repeat", "jobs"):
            if (count := getattr(self, name)) is not None and not 1 <= count <= MOST_REPEATS:
                raise ConfigError(f"{name} is {count}. Give a number from 1 to {MOST_REPEATS:,}.")
        if self.pass_rate is not None and not 0 < self.pass_rate <= 1:
            raise ConfigError(f"The pass rate is {self.pass_rate}. Give a share, such as 0.9.")


async def evaluate(
    app: VoiceApp | Callable[[], VoiceApp],
    scenarios: Source | Iterable[Source],
    *,
    repeat: int | None = None,
    jobs: int | None = None,
    spoken: bool = False,
    voices: Sequence[TTS | str] = (),
    caller: LLM | Fallback | str | None = None,
    judge: LLM | Fallback | str | None = None,
    pass_rate: float | None = None,
    progress: bool = False,
) -> Report:
    """Hold each scenario's calls, `jobs` at a time, and check them. Tools run unless stubbed.

    `app` may be a function, which then makes a new app for each call. `repeat`, `spoken`,
    `voices` and `pass_rate` go over the scenarios' own. `caller` and `judge` are the app's LLM
    unless given. A scenario that cannot be run raises `ConfigError` before any call is made.
    """
    settings = Settings(repeat, jobs, spoken, voices, caller, judge, pass_rate, progress)
    found = await asyncio.to_thread(located, scenarios)
    made = app if isinstance(app, VoiceApp) else app()
    try:
        evaluation = Evaluation(made, settings, None if isinstance(app, VoiceApp) else app)
        await evaluation.prepare(found)
        return await evaluation.run()
    finally:
        if made is not app:
            await made.aclose()


@dataclass
class Evaluation:
    """One app's calls. `remake` gives each its own copy of the app."""

    app: VoiceApp
    settings: Settings
    remake: Callable[[], VoiceApp] | None = None
    names: Names = field(default_factory=Names)
    caller: LLM | None = None
    judge: LLM | None = None
    _scenarios: list[Scenario] = field(default_factory=list)
    _noises: dict[object, AudioFrame] = field(default_factory=dict)
    _shares_cores: bool = False  # a model runs in this process

    async def prepare(self, scenarios: Sequence[tuple[str, Scenario]]) -> None:
        """Finds every fault that it can, and the cheapest first."""
        await self.learn_names([scenario for _, scenario in scenarios])
        for place, scenario in scenarios:
            self.names.check(place, scenario)
            if scenario.expect.latency and is_virtual():
                raise ConfigError(
                    f"{place}, expect.latency: models take no time on a virtual clock, so this "
                    "could not fail. Run it on the real one."
                )
            if scenario.noise is not None and scenario.noise_file not in self._noises:
                try:
                    noise = await asyncio.to_thread(sound.noise_of, scenario)
                except VoiceAgentsError as error:
                    raise ConfigError(f"{place}, noise_file: {error}") from error
                self._noises[scenario.noise_file] = noise
        try:
            await self._load_models()
        finally:
            self._require_fitting_clock()  # it explains a connection that timed out at once

    async def learn_names(self, scenarios: Sequence[Scenario]) -> None:
        self._scenarios = list(scenarios)
        source = self.app.agent
        callers = scenarios[:1] if is_agent(source) else scenarios
        self._first = [await self.app.agent_for(details_of(each)) for each in callers]
        agents = list({id(a): a for a in (*self._first, *map(instance, self.app.agents))}.values())
        await self.names.add(agents, self.app.shared.loader)

    def _speaks(self, scenario: Scenario) -> bool:
        return self.settings.spoken or bool(self.settings.voices) or scenario.needs_sound

    async def _load_models(self) -> None:
        app, settings, pool = self.app, self.settings, self.app.shared.pool
        spoken = [scenario for scenario in self._scenarios if self._speaks(scenario)]
        await asyncio.to_thread(rewriter, "en")
        await app.load(hears=bool(spoken), speaks=bool(spoken))
        own = self._first[0].llm or app.options.get("llm", EMBEDDED["llm"]) or EMBEDDED["llm"]
        if not self.caller and any(scenario.goal for scenario in self._scenarios):
            self.caller = await pool.get("llm", settings.caller or own)
            if _is_embedded(self.caller):
                logger.warning(
                    "The embedded LLM rarely keeps to a caller's goal. Name a larger one with "
                    "--caller-llm, or give the scenarios lines and answers."
                )
        if not self.judge and any(scenario.expect.rubric for scenario in self._scenarios):
            self.judge = llm = await pool.get("llm", settings.judge or own)
            if _is_embedded(llm) and not await judge.can_judge(llm):
                raise ConfigError(
                    "The embedded LLM misjudged a call whose verdict is known, so it cannot grade "
                    "a rubric. Name a larger model as the judge: --judge PLUGIN:MODEL."
                )
        for scenario in spoken:
            for number in range(len(self._voices(scenario))):
                await self._voice(scenario, number)
        lineage, sounds = (self._first[0],), bool(spoken)
        models = await app.shared.load(lineage, app.options, hears=sounds, speaks=sounds)
        self._shares_cores = any(map(_is_embedded, (models.llm, models.stt, models.tts)))

    def _voices(self, scenario: Scenario) -> Sequence[TTS | str]:
        return self.settings.voices or scenario.voices or [EMBEDDED["tts"]]

    async def _voice(self, scenario: Scenario, number: int) -> tuple[str, TTS]:
        voices, pool = self._voices(scenario), self.app.shared.pool
        given = voices[number % len(voices)]
        language = self._first[0].language or self.app.options.get("language")
        voice = await pool.in_language(
            await pool.get("tts", given), None if language == "auto" else language
        )
        if voice.language:
            await asyncio.to_thread(rewriter, voice.language)
        return given if isinstance(given, str) else type(given).__name__, voice

    def _require_fitting_clock(self) -> None:
        if skipped_a_socket():
            raise ConfigError(
                "A model or tool uses a network connection, which a virtual clock does not wait "
                "for. Run these scenarios on the real one."
            )

    async def run(self, label: str = "") -> Report:
        settings, scenarios = self.settings, self._scenarios
        if writes := sorted(set().union(*map(self.names.real_writes, scenarios))):
            logger.warning(
                "These tools may change things, and will really run: %s. To prevent that, list "
                "them under stubs in the scenarios.",
                ", ".join(writes),
            )
        # On the real clock, calls that queue for an embedded model would hear its apologies.
        jobs = settings.jobs or (1 if self._shares_cores and not is_virtual() else JOBS)
        calls = [(each, n) for each in scenarios for n in range(settings.repeat or each.repeat)]
        results: dict[tuple[str, int], CallResult] = {}
        failed = 0

        async def work(queue: Iterable[tuple[Scenario, int]], bar: Any, alone: bool) -> None:
            nonlocal failed
            for scenario, number in queue:
                results[scenario.name, number] = result = await self._call(scenario, number, alone)
                failed += not result.passed
                self._require_fitting_clock()
                bar.set_postfix(failed=failed, refresh=False)
                bar.update()

        hidden = None if settings.progress else True  # None: unless it is a terminal
        with tqdm(total=len(calls), desc=label, unit="call", disable=hidden, leave=False) as bar:
            untimed = (call for call in calls if not call[0].expect.latency)
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(jobs):
                        group.create_task(work(untimed, bar, jobs == 1))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            await work((call for call in calls if call[0].expect.latency), bar, True)
        return Report(
            [
                ScenarioResult(
                    each.name,
                    [checks.CALL, *each.expect.kinds],
                    each.pass_rate,
                    [results[each.name, n] for n in range(settings.repeat or each.repeat)],
                )
                for each in scenarios
            ],
            settings.pass_rate,
        )

    async def _call(self, scenario: Scenario, number: int, alone: bool) -> CallResult:
        name = voice = noise = None
        if self._speaks(scenario):
            name, voice = await self._voice(scenario, number)
            if scenario.noise is not None:
                sample = await sound.recite(voice, LEVEL_SAMPLE)
                noise = self._noises[scenario.noise_file]
                noise = sound.below(noise, sample, scenario.noise, number)
        talk = Conversation(scenario, Caller(scenario, number, self.caller), voice, noise)
        await asyncio.create_task(self._hold(talk))

        timed = alone and not is_virtual()
        turns = timings(talk.turns, talk.before_hang_up, talk.sounds) if timed else []
        failures = [checks.Failure(checks.CALL, talk.problem)] if talk.problem else []
        failures += checks.failures(scenario.expect, talk.events, turns, self.names)
        log = list(entries(talk.events))
        for criterion in scenario.expect.rubric:
            assert self.judge
            if objection := await judge.objection(self.judge, criterion, [x[1:] for x in log]):
                failures.append(checks.Failure("rubric", objection))
        if voice:
            log += ((at, "said", text) for (at, _), text in zip(talk.turns, talk.said, strict=True))
        transcript = [entry[1:] for entry in sorted(log, key=lambda entry: entry[0])]
        return CallResult(number + 1, name, failures, transcript, turns, talk.events)

    async def _hold(self, talk: Conversation) -> None:
        if not self.remake:
            return await talk.hold(self.app)
        app = self.remake()
        app.shared.pool, app.shared.phrases = self.app.shared.pool, self.app.shared.phrases
        try:
            await talk.hold(app)
        finally:
            await app.shared.loader.aclose()


def _is_embedded(model: object) -> bool:
    package, _, rest = type(model).__module__.partition(".")
    return package == "voiceagents_plugins" and rest.partition(".")[0] in EMBEDDED.values()
