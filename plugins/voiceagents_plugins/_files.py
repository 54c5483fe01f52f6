"""Where model files come from, and where converted ones are kept. All of it blocks."""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import huggingface_hub
from filelock import FileLock
from huggingface_hub import constants, errors

from voiceagents import ModelUnavailableError
from voiceagents.toolkit import get_logger

# The commits that the default models were tested at.
REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "ibm-granite/granite-4.0-350m": "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-base.en": "911407f4214e0e1d82085af863093ec0b66f9cd6",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "pipecat-ai/smart-turn-v3": "f766f81d3cfdf7737ac64aad813d91bbfd56bf93",
    "rhasspy/piper-voices": "787e2bde51f316fdd6727dbe37b765f37c766413",
}

logger = get_logger("voiceagents")


def model_file(repo: str, path: str) -> Path:
    """One file of a hub repository: from VOICEAGENTS_MODELS, the hub's cache, or the hub."""
    for candidate in _own(f"{repo}/{path}", Path(path).name):
        if candidate.is_file():
            return candidate

    def get(revision: str | None) -> Path:
        cached = huggingface_hub.try_to_load_from_cache(repo, path, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return _download(
            f"{repo}/{path}", lambda: huggingface_hub.hf_hub_download(repo, path, revision=revision)
        )

    return _pinned(repo, get)


def model_folder(name: str, patterns: Sequence[str], complete: Callable[[Path], bool]) -> Path:
    """A folder given by path or by hub name, of which only `patterns` are downloaded.

    `complete` tells a usable cached copy from an interrupted download.
    """
    for candidate in (Path(name).expanduser(), *_own(name, Path(name).name)):
        if candidate.is_dir():
            return candidate

    def get(revision: str | None) -> Path:
        def snapshot(*, cached: bool) -> str:
            return huggingface_hub.snapshot_download(
                name, revision=revision, allow_patterns=list(patterns), local_files_only=cached
            )

        with suppress(OSError, ValueError):
            if complete(folder := Path(snapshot(cached=True))):
                return folder
        return _download(name, lambda: snapshot(cached=False))

    return _pinned(name, get)


def _pinned(repo: str, get: Callable[[str | None], Path]) -> Path:
    """A mirror of the hub, or a cache that was filled earlier, may have only the main branch."""
    if revision := REVISIONS.get(repo):
        with suppress(ModelUnavailableError):
            return get(revision)
    found = get(None)
    if revision and revision not in found.parts:
        logger.warning("The tested revision of %s cannot be had, so its latest is used.", repo)
    return found


def converted(label: str, sources: Sequence[Path], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills from `sources`: made once, and never seen half-written.

    Change `label` when the output's format changes.
    """
    stamps = [(str(s.resolve()), s.stat().st_size, s.stat().st_mtime_ns) for s in sources]
    digest = hashlib.sha256(repr(sorted(stamps)).encode()).hexdigest()[:16]
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "voiceagents"
    cache = Path(os.environ.get("VOICEAGENTS_CACHE") or home).expanduser()
    target = cache / f"{label}-{digest}"
    if target.is_dir():
        return target
    partial = cache / f"{target.name}.partial"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / f"{target.name}.lock"):
            if not target.is_dir():
                shutil.rmtree(partial, ignore_errors=True)  # left by a process that was killed
                partial.mkdir()
                build(partial)
                partial.rename(target)
    except OSError as error:
        raise ModelUnavailableError(
            f"Cannot write a converted model to {cache}: {error}. "
            "Set VOICEAGENTS_CACHE to a writable folder with free space."
        ) from error
    return target


def _own(*names: str) -> list[Path]:
    folder = os.environ.get("VOICEAGENTS_MODELS")
    return [Path(folder).expanduser() / name for name in names] if folder else []


def _download(name: str, fetch: Callable[[], str]) -> Path:
    elsewhere = "or put it in the folder that VOICEAGENTS_MODELS names"
    try:
        return Path(fetch())
    except errors.HFValidationError as error:
        raise ModelUnavailableError(
            f"'{name}' is neither a folder nor a hub name. Give a path, or a name like owner/model."
        ) from error
    except Exception as error:
        # The hub's client wraps some refusals in an error that blames the connection.
        answers = (e for e in (error, error.__cause__) if isinstance(e, errors.HfHubHTTPError))
        status = next((answer.response.status_code for answer in answers), None)
        if status in (401, 403, 404):
            raise ModelUnavailableError(
                f"The model hub does not serve '{name}' (HTTP {status}). "
                f"Check the name, set HF_TOKEN if it is private, {elsewhere}."
            ) from error
        cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else "the hub cannot be reached"
        if isinstance(error, OSError) and error.strerror:
            cause = f"its download failed ({error.strerror})"
        raise ModelUnavailableError(
            f"'{name}' is not on this machine and {cause}. "
            f"Run `voiceagents download` while online, {elsewhere}."
        ) from error
