"""One module for each subcommand, named after it."""

import pkgutil
from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType


def installed(chosen: str | None = None) -> dict[str, ModuleType]:
    """Ours and the plugins', by name. If the `chosen` one is ours, no other is imported."""
    names = [found.name for found in pkgutil.iter_modules(__path__)]
    if chosen in names:
        return {chosen: import_module(f"{__name__}.{chosen}")}
    ours = {name: import_module(f"{__name__}.{name}") for name in names}
    return ours | {point.name: point.load() for point in entry_points(group="voiceagents.commands")}
