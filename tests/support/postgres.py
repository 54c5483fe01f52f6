"""A PostgreSQL of our own, on loopback, that is gone afterwards."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "a-password-for-tests"


def find_programs():
    """Debian keeps the server's programs off the PATH."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    def __init__(self, *, durable=False):
        self._programs = find_programs()
        self._durable = durable
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp())
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "-Ddata", "-Uowner", "-Apassword", "--pwfile=password", "-EUTF8", "-N")
        options = f"-p {self.port} -h 127.0.0.1 -k '' {'' if self._durable else '-F'}"
        self._run("pg_ctl", "start", "-Ddata", "-llog", "-w", "-o", options)
        self.sql("CREATE DATABASE test")
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "-Ddata", "-mimmediate")
        shutil.rmtree(self._folder)

    def url(self, name):
        return f"postgresql://owner:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def empty_database(self):
        """Always the same one, since a database is 300 files to make and remove."""
        self.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public", url := self.url("test"))
        return url

    def sql(self, statement, url=None):
        return self._run(
            "psql", "-XAt", "-vON_ERROR_STOP=1", url or self.url("postgres"), input=statement
        )

    def _run(self, program, *args, input=None):
        done = subprocess.run(
            [self._programs / program, *args],
            input=input,
            cwd=self._folder,
            user=self._user,
            env={"LC_ALL": "C"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
