"""Check an app's models, keys, servers, database and sound devices. It downloads nothing."""

import argparse
import asyncio
import gc
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from voiceagents.cli import commands
from voiceagents.cli.apps import add_app, chosen_app
from voiceagents.cli.output import discard, plain
from voiceagents.errors import SECRET_NAME, ConfigError, VoiceAgentsError, describe, hide_secrets
from voiceagents.models.fallback import Fallback
from voiceagents.models.protocols import TTS, Model
from voiceagents.models.registry import FAILOVERS, Kind, ModelPool
from voiceagents.server.options import MAKE_A_TOKEN, Settings

if TYPE_CHECKING:
    from voiceagents.store.address import Address

Level = Literal["ok", "note", "FAIL"]

OFFLINE = "HF_HUB_OFFLINE"
SERVICES = (
    *("ANTHROPIC_", "AZURE_OPENAI_", "CARTESIA_", "DEEPGRAM_", "ELEVENLABS_", "GEMINI_"),
    *("GOOGLE_API_", "GROQ_", "HF_", "LIVEKIT_", "OLLAMA_", "OPENAI_", "OPENROUTER_"),
    *("TWILIO_", "VOICEAGENTS_"),
)
PATIENCE = 8.0  # seconds, for all but models, which have limits of their own
FETCH = "Run `voiceagents download` with the same APP and models."


class Report:
    def __init__(self) -> None:
        self.failures = 0

    def add(self, level: Level, subject: str, text: str) -> None:
        self.failures += level == "FAIL"
        try:
            print(plain(hide_secrets(f"{level:4}  {subject:13}  {text}")), flush=True)
        except BrokenPipeError:
            discard(sys.stdout)

    async def check(self, subject: str, check: Callable[[], Awaitable[tuple[bool, str]]]) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                ready, text = await check()
        except TimeoutError:
            self.add("FAIL", subject, f"No answer in {PATIENCE:g} s. Check its address and server.")
        except Exception as error:
            self.add("FAIL", subject, describe(error))
        else:
            self.add("ok" if ready else "note", subject, text)


class ReportingPool(ModelPool):
    """Reports on each model that the app asks for, and lets it go on without one that fails."""

    def __init__(self, report: Report, *, may_download: bool) -> None:
        self._report, self._may_download = report, may_download
        self._pool = ModelPool()
        self._seen: dict[tuple[Kind, int | str], tuple[object, Model | None]] = {}

    async def get(self, kind: Kind, spec: Model | Fallback | str | None) -> Any:
        # A realtime model may stand in as the LLM, and has had its line.
        if spec is None or (kind == "llm" and any(m is spec for _, m in self._seen.values())):
            return spec
        return await self._once(kind, spec, spare=False)

    async def backed(self, spec: Model | Fallback | str) -> Any:
        """A realtime model with a cascade behind it, which the app can start without."""
        return await self._once("realtime", spec, spare=True)

    async def _once(self, kind: Kind, spec: Model | Fallback | str, *, spare: bool) -> Model | None:
        key = kind, spec if isinstance(spec, str) else id(spec)
        if key not in self._seen:
            self._seen[key] = spec, await self._examine(kind, spec, spare=spare)
        return self._seen[key][1]

    async def in_language(self, model: Model | None, language: str | None) -> Any:
        kind: Kind = "tts" if isinstance(model, TTS) else "stt"
        if not (model and language):
            return model
        if (key := (kind, f"{id(model)} {language}")) not in self._seen:
            self._seen[key] = model, model
            try:
                self._seen[key] = model, await self._pool.in_language(model, language)
            except Exception as error:
                self._note_problem(kind, f"for '{language}'", describe(error), spare=False)
        return self._seen[key][1]

    async def _examine(
        self, kind: Kind, spec: Model | Fallback | str, *, spare: bool
    ) -> Model | None:
        model, problem = None, ""
        try:
            model = await self._pool.get(kind, spec)
        except Exception as error:
            problem = describe(error)
        if isinstance(spec, Fallback) and (model or kind in FAILOVERS):
            for member in spec.models:
                await self._examine(kind, member, spare=spare or model is not None)
            return model
        add, name = self._report.add, _name(spec)
        if model:
            add("ok", kind, name)
        elif not problem:
            add("note", kind, f"{name}: Not here, so turns would end on a slower timer. {FETCH}")
        else:
            self._note_problem(kind, name, problem, spare=spare)
        return model

    def _note_problem(self, kind: Kind, name: str, problem: str, *, spare: bool) -> None:
        add = self._report.add
        if OFFLINE in problem and self._may_download:
            add("note", kind, f"{name}: Not downloaded, so the first start will be slow. {FETCH}")
        else:
            add("note" if spare else "FAIL", kind, f"{name}: {problem}")

    async def aclose(self) -> None:
        await self._pool.aclose()


def _name(spec: object) -> str:
    """An object's `repr` may hold its key."""
    if isinstance(spec, str):
        return spec
    package = type(spec).__module__.removeprefix("voiceagents_plugins.").partition(".")[0]
    return f"{package}.{type(spec).__name__}"


def configure(parser: argparse.ArgumentParser) -> None:
    add_app(parser)


async def main(args: argparse.Namespace) -> None:
    if not args.verbose:
        logging.getLogger("voiceagents").setLevel(logging.ERROR)  # its warnings repeat our notes
    report = Report()
    await _check_app(args, report)
    await report.check("keys", _keys)
    await report.check("serve", _server)
    for name, module in commands.installed().items():
        if hasattr(module, "check"):
            await report.check(name, module.check)
    if report.failures:
        raise VoiceAgentsError(f"{report.failures} failed. Each line marked FAIL gives its cure.")


async def _check_app(args: argparse.Namespace, report: Report) -> None:
    # The hub's client reads this as it is imported, which the app file may do.
    may_download = os.getenv(OFFLINE, "").upper() not in ("1", "ON", "YES", "TRUE")
    os.environ[OFFLINE] = "1"
    try:
        app = await chosen_app(args)
        app.shared.pool = ReportingPool(report, may_download=may_download)
        async with app:
            await app.load(prewarm=False)
    except Exception as error:
        report.add("FAIL", "app", describe(error))
    else:
        report.add("ok", "app", args.app or args.agent or "the built-in assistant")
    await _check_databases(report)


async def _keys() -> tuple[bool, str]:
    ours = (name for name in os.environ if name.startswith(SERVICES) and SECRET_NAME.search(name))
    names = sorted(filter(os.getenv, ours))
    return True, f"Set: {', '.join(names)}" if names else "None is set; embedded models need none"


async def _server() -> tuple[bool, str]:
    settings = Settings()
    if settings.token:
        return True, "Callers need the token"
    if settings.twilio_auth_token:
        return False, f"A tunnel for Twilio also reaches /ws. {MAKE_A_TOKEN}"
    return True, "For this machine only, until VOICEAGENTS_TOKEN is set"


async def _check_databases(report: Report) -> None:
    addresses: dict[str, Address | None] = {}
    if store := sys.modules.get("voiceagents.store.database"):
        # An app has no list of its stores: a tool, a hook or a prompt source may hold one.
        made = (each.address for each in gc.get_objects() if type(each) is store.Database)
        addresses = {str(address): address for address in made}
    for address in addresses.values():
        await report.check("database", partial(_database, address))
    if not addresses and os.getenv("VOICEAGENTS_DATABASE_URL"):
        await report.check("database", partial(_database, None))
    elif not addresses:
        report.add("ok", "database", "None is in use")


async def _database(address: "Address | None") -> tuple[bool, str]:
    """Not through a `Store`, which would make or upgrade the tables."""
    from voiceagents.store.address import VARIABLE, Address, default_file
    from voiceagents.store.migrations import is_current

    address = address or Address(None)
    if address.is_sqlite and not os.access(file := Path(str(address)), os.F_OK):
        if not (file == default_file() or os.access(file.parent, os.W_OK)):
            raise ConfigError(f"{file} cannot be made. Make its folder, or change {VARIABLE}.")
        return True, f"{address} will be made on first use"
    try:
        engine = address.engine()
        try:
            async with engine.connect() as connection:
                current = await connection.run_sync(is_current)
        finally:
            await engine.dispose()
    except VoiceAgentsError:
        raise
    except Exception as error:
        cause = address.hide_password(describe(getattr(error, "orig", None) or error))
        raise ConfigError(f"{address} failed ({cause}). Check it, and {VARIABLE}.") from None
    return True, str(address) + "; its tables will be made or upgraded on first use" * (not current)
