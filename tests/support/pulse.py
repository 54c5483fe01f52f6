"""A private PulseAudio server, with one null sink for a speaker and one for a microphone."""

import asyncio
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import numpy as np

from tests.support.programs import missing
from tests.support.waiting import eventually
from voiceagents import AudioFrame

RATE = 16_000
RAW = ("--raw", "--format=s16le", "--channels=1", f"--rate={RATE}")
# In place of the system's configuration, so that no real sound card can be reached.
ALSA = """
pcm.default { type pulse }
pcm.usb_headset { type pulse }
pcm.usb_webcam { type pulse device wall.monitor }
"""


class Pulse:
    def __init__(self, folder):
        (folder / "alsa.conf").write_text(ALSA)
        self.variables = {
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_COOKIE": f"{folder}/cookie",
            "PULSE_SINK": "speaker",
            "PULSE_SOURCE": "microphone.monitor",
            "ALSA_CONFIG_PATH": f"{folder}/alsa.conf",
            "JACK_NO_START_SERVER": "1",
        }
        self.env = os.environ | self.variables
        modules = [
            "module-null-sink sink_name=speaker rate=48000 channels=2 norewinds=1",
            "module-null-sink sink_name=microphone rate=48000 channels=1 norewinds=1",
            "module-null-sink sink_name=wall norewinds=1",
            f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1",
        ]
        self.process = subprocess.Popen(
            [
                *("pulseaudio", "-n", "--daemonize=no", "--use-pid-file=no"),
                *("--exit-idle-time=-1", "--log-target=stderr", "--log-level=error"),
                *(f"--load={module}" for module in modules),
            ],
            env={"PATH": os.environ["PATH"], "HOME": folder, "XDG_RUNTIME_DIR": folder},
            stderr=subprocess.DEVNULL,
        )

    def control(self, *arguments):
        command = ["pactl", *arguments]
        return subprocess.check_output(command, env=self.env, text=True, timeout=30).strip()

    @contextmanager
    def echo(self, milliseconds, decibels=-12):
        """Feed the speaker back into the microphone."""
        module = self.control(
            *("load-module", "module-loopback", "source=speaker.monitor", "sink=microphone"),
            *(f"latency_msec={milliseconds}", "adjust_time=0"),
        )
        try:
            (stream,) = self.control("list", "short", "sink-inputs").splitlines()
            self.control("set-sink-input-volume", stream.split()[0], f"{10 ** (decibels / 20):f}")
            yield
        finally:
            self.control("unload-module", module)

    @asynccontextmanager
    async def client(self, *arguments):
        process = await asyncio.create_subprocess_exec(
            *("pacat", *RAW, *arguments),
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                process.terminate()
            await process.communicate()

    async def speak(self, audio):
        async with self.client("--device=microphone", "--latency-msec=200") as player:
            await player.communicate(audio.convert(RATE).samples.tobytes())

    @asynccontextmanager
    async def recording(self, sink="speaker"):
        """Yields a function that gives what has been played so far."""
        data = bytearray()

        async def read():
            while piece := await recorder.stdout.read(4096):
                data.extend(piece)

        def so_far():
            return AudioFrame(np.frombuffer(bytes(data), np.int16, len(data) // 2), RATE)

        options = ("--record", f"--device={sink}.monitor", "--latency-msec=20")
        async with self.client(*options) as recorder, asyncio.TaskGroup() as group:
            reading = group.create_task(read())
            await eventually(lambda: data)
            yield so_far
            reading.cancel()


@contextmanager
def pulse_server():
    if not all(map(shutil.which, ("pulseaudio", "pactl", "pacat"))):
        missing("apt install pulseaudio pulseaudio-utils libportaudio2 libasound2-plugins")
    # Not pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as name:
        server = Pulse(Path(name))
        try:
            while not Path(name, "socket").exists():
                assert server.process.poll() is None, "PulseAudio did not start"
                time.sleep(0.02)
            yield server
        finally:
            server.process.kill()
            server.process.wait()
