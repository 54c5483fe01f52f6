"""Real-time voice agents.

The public names are in `exports`, which is imported when the first of them is asked for. So a
command that only reads the store does not wait for the audio and model libraries.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from voiceagents.exports import *  # noqa: F403
else:

    def __getattr__(name):
        public = name.isidentifier() and not name.startswith("_")
        if public and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        if public or name == "__all__":
            exports = import_module(f"{__name__}.exports")
            if name == "__all__" or name in exports.__all__:
                globals()[name] = value = getattr(exports, name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")
