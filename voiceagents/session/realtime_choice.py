"""Whether an agent has a speech-to-speech model, and what that means for its other models."""

from collections.abc import Sequence
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.checks import beyond_realtime, check_realtime
from voiceagents.errors import ConfigError
from voiceagents.events import SIDES
from voiceagents.models.realtime import FailoverRealtime, Realtime
from voiceagents.models.registry import Kind, ModelPool
from voiceagents.session.active import ActiveAgent
from voiceagents.session.options import SessionOptions


async def choose_realtime(
    pool: ModelPool,
    lineage: Sequence[Agent],
    options: SessionOptions,
    specs: dict[Kind, Any],
    *,
    hears: bool,
    speaks: bool,
) -> Realtime | None:
    """The loaded model, if the call has sound. It takes the place of defaults in `specs`."""
    nearest = next((each for each in lineage if each.realtime is not None or each.llm), None)
    if not (spec := nearest.realtime if nearest else options.get("realtime")):
        return None

    def given(kind: Kind) -> bool:
        return any(getattr(each, kind) for each in lineage) or bool(options.get(kind))

    if speaks and len(lineage) == 1:
        check_realtime(lineage[0])
        if hears and not specs["stt"]:
            raise ConfigError(
                "A realtime model needs an STT beside it, whose words decide turns and approvals. "
                "Leave out stt=None to use the embedded one."
            )
    if given("llm") and not speaks:
        return None
    model: Realtime = await (pool.backed(spec) if given("llm") else pool.get("realtime", spec))
    if not given("llm"):
        specs["llm"] = model
    if not speaks:
        return None
    if not given("tts"):
        specs["tts"] = (model and model.voice) or specs["tts"]
    if not specs["tts"]:
        raise ConfigError(
            "This realtime model needs a TTS beside it, for greetings, fillers and read-backs. "
            "Leave out tts=None to use the embedded one."
        )
    return model


def realtime_of(active: ActiveAgent) -> Realtime | None:
    """None for a cascade. So too if a task or a late skill needs one; the rest was refused."""
    models = active.ctx.loaded
    if not models.realtime or beyond_realtime(active.agent) or any(map(active.guardrails, SIDES)):
        return None
    backed = models.llm is not models.realtime
    resting = isinstance(models.realtime, FailoverRealtime) and models.realtime.resting
    return None if backed and resting else models.realtime
