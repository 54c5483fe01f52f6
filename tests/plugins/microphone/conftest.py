import pytest

from tests.support.pulse import pulse_server


@pytest.fixture(scope="session")
def server():
    """One for all tests, as PortAudio looks for devices once in a process."""
    with pulse_server() as server:
        yield server


@pytest.fixture
def pulse(server, monkeypatch):
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return server
