"""Plugins whose SDK is not part of the plain install."""

from importlib.util import find_spec

from voiceagents import ConfigError


def require(extra: str, module: str = "") -> None:
    """Most extras are named after the module that they install."""
    module = module or extra
    if find_spec(module.partition(".")[0]) is None or find_spec(module) is None:
        raise ConfigError(
            f"The {extra} plugin's SDK is not installed. Run: pip install 'voiceagents[{extra}]'"
        )
