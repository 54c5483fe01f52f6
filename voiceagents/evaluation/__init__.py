"""Simulated callers, and checks on what the agent did."""

from voiceagents.evaluation.files import load_scenarios
from voiceagents.evaluation.recorded import scenario_from
from voiceagents.evaluation.report import CallResult, Comparison, Report, ScenarioResult
from voiceagents.evaluation.runner import evaluate
from voiceagents.evaluation.scenario import Scenario

__all__ = [
    "CallResult",
    "Comparison",
    "Report",
    "Scenario",
    "ScenarioResult",
    "evaluate",
    "load_scenarios",
    "scenario_from",
]
