"""Tests that use a model, a server or another process are marked `slow`, and no others may."""

import multiprocessing.process
import socket
import subprocess

import huggingface_hub
import onnxruntime
import pytest

SLOW_TIMEOUT = 600  # seconds: the first test to use a model downloads it
SLOW_FIXTURES = {"browser", "server"}
SLOW_DEEDS = [
    ("starts a process", subprocess.Popen, "__init__"),
    ("starts a process", multiprocessing.process.BaseProcess, "start"),
    ("starts a server", socket.socket, "listen"),
    ("loads a model", onnxruntime.InferenceSession, "__init__"),
    ("loads a model", huggingface_hub, "try_to_load_from_cache"),
    ("loads a model", huggingface_hub, "snapshot_download"),
]
DEEDS = pytest.StashKey[list[str]]()


@pytest.fixture(autouse=True)
def room_for_every_call(request, monkeypatch):
    """Whether a test's calls are let in must not depend on what else the machine is doing."""
    if not getattr(request.module, "MEASURES_LOAD", False):
        monkeypatch.setattr("voiceagents.server.admission.Admission.capacity", 10_000)


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
        if item.get_closest_marker("slow") and config.getoption("timeout") is None:
            # A signal lets the fixtures stop their servers, where the default ends the process.
            item.add_marker(pytest.mark.timeout(SLOW_TIMEOUT, method="signal"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook and not a fixture, so that it also covers the fixtures of a module or a session."""

    def refusal(deed):
        def refuse(*_, **__):
            deeds.append(message := f"This test {deed}. Mark it with @pytest.mark.slow.")
            raise RuntimeError(message)

        return refuse

    deeds = item.stash[DEEDS] = []
    with pytest.MonkeyPatch.context() as patch:
        for deed, owner, name in () if item.get_closest_marker("slow") else SLOW_DEEDS:
            patch.setattr(owner, name, refusal(deed))
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The code under test may have caught the refusal."""
    report = yield
    if deeds := item.stash[DEEDS]:
        report.outcome, report.longrepr = "failed", f"{deeds[0]}\n\n{report.longreprtext}"
        deeds.clear()
    return report
