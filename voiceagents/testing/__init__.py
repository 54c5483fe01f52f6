"""Test an agent in milliseconds: scripted models, and a scripted caller on virtual time."""

from voiceagents.testing.conformance.models import check_llm, check_stt, check_tts
from voiceagents.testing.conformance.realtime import check_realtime
from voiceagents.testing.conformance.transports import FarEnd, check_transport
from voiceagents.testing.continuous import SimulatedContinuousSTT
from voiceagents.testing.models import (
    ScriptedLLM,
    SimulatedSTT,
    SimulatedTTS,
    SimulatedTurnDetector,
    SimulatedVAD,
    call_tool,
)
from voiceagents.testing.realtime import ScriptedRealtime
from voiceagents.testing.simulation import Simulation
from voiceagents.testing.virtual_time import on_virtual_time

__all__ = [
    "FarEnd",
    "ScriptedLLM",
    "ScriptedRealtime",
    "SimulatedContinuousSTT",
    "SimulatedSTT",
    "SimulatedTTS",
    "SimulatedTurnDetector",
    "SimulatedVAD",
    "Simulation",
    "call_tool",
    "check_llm",
    "check_realtime",
    "check_stt",
    "check_transport",
    "check_tts",
    "on_virtual_time",
]
