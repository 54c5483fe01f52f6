"""The real livekit-server on loopback, told of no other host."""

import json
import secrets
import socket
import subprocess
import time
from contextlib import suppress

from tests.support.ports import free_port
from voiceagents_plugins.livekit import Server


class LocalServer(Server):
    def __init__(self):
        self._port = free_port()
        key, self.secret = f"API{secrets.token_hex(6)}", secrets.token_hex(24)
        super().__init__(f"ws://127.0.0.1:{self._port}", key, self.secret)
        self.env = {
            "LIVEKIT_URL": self.url,
            "LIVEKIT_API_KEY": key,
            "LIVEKIT_API_SECRET": self.secret,
        }
        self._stun = socket.socket(type=socket.SOCK_DGRAM)  # takes requests and answers none
        self._stun.bind(("127.0.0.1", 0))
        self._config = {
            "port": self._port,
            "bind_addresses": ["127.0.0.1"],
            "keys": {key: self.secret},
            "logging": {"level": "error"},
            "rtc": {
                "node_ip": "127.0.0.1",
                "use_external_ip": False,
                "enable_loopback_candidate": True,
                "ips": {"includes": ["127.0.0.1/32"]},
                "tcp_port": 0,
                "udp_port": free_port(socket.SOCK_DGRAM),
                # With none named, it would hand its clients public ones.
                "stun_servers": [f"127.0.0.1:{self._stun.getsockname()[1]}"],
            },
        }

    def start(self):
        command = ["livekit-server", "--config-body", json.dumps(self._config)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        give_up = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < give_up:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        self.stop()
        raise RuntimeError("livekit-server did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._stun.close()
