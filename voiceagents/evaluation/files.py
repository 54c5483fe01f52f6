"""Scenario files, which are YAML or JSON."""

import json
import re
from collections.abc import Iterable, Mapping
from operator import or_
from os import PathLike
from pathlib import Path
from typing import Any

import pydantic
import yaml

from voiceagents.errors import ConfigError, check_option_names
from voiceagents.evaluation.scenario import Scenario, listed
from voiceagents.files import read_text

Source = str | PathLike[str] | Scenario | Mapping[str, Any]

LARGEST = 8 << 20  # bytes
SUFFIXES = (".yaml", ".yml", ".json")
CHECK_LISTS = ("calls", "never_calls", "never_completes", "says", "never_says", "rubric")
HINT = " Indent with spaces, and put text with punctuation in quotes."
TAG = "tag:yaml.org,2002:"
# Only what prints again as it was written. So no, 007, +4712, 19:30 and 1.50 all stay text.
PLAIN = {
    "bool": "true|false",
    "null": "null|",
    "int": "0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]{0,8})\.[0-9]{0,3}[1-9]",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(TAG + kind, re.compile(rf"(?:{form})\Z")) for kind, form in PLAIN.items()]
    }

    _in_plain_text = False

    def scan_plain(self) -> Any:
        """PyYAML ends the text at a question mark inside [...], which YAML 1.2 does not."""
        self._in_plain_text = True
        token = super().scan_plain()
        self._in_plain_text = False
        return token

    def peek(self, index: int = 0) -> Any:
        character = super().peek(index)
        return "q" if character == "?" and self._in_plain_text else character

    def construct_scalar(self, node: Any) -> Any:
        after = node.end_mark.buffer[node.end_mark.pointer : node.end_mark.pointer + 3]
        if node.style is None and re.match(r" #\w", after):
            raise _Refusal(node, "the text from # on would be lost as a comment. Put it in quotes")
        return super().construct_scalar(node)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise _Refusal(key, f"{key.value} is given twice. Put its values in one list")
            seen.add(str(key.value))
        return node


class _Refusal(yaml.MarkedYAMLError):
    def __init__(self, node: yaml.Node, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=node.start_mark)


def load_scenarios(sources: Source | Iterable[Source]) -> list[Scenario]:
    """From files, folders of them, or mappings with a scenario's fields. It blocks."""
    return [scenario for _, scenario in located(sources)]


def located(sources: Source | Iterable[Source]) -> list[tuple[str, Scenario]]:
    """Each scenario, after the words with which an error names it."""
    found: list[tuple[str, Scenario]] = []
    one = isinstance(sources, str | PathLike | Scenario | Mapping)
    for source in [sources] if one else sources:  # type: ignore[union-attr]
        if isinstance(source, str | PathLike):
            found += (each for file in _files(Path(source)) for each in _read(file))
        else:
            found.append(_validated(source, "", len(found) + 1))
    if not found:
        raise ConfigError("There are no scenarios. Give at least one.")
    names: set[str] = set()
    for place, scenario in found:
        if scenario.name in names:
            raise ConfigError(f"{place}: another scenario has this name. Change one.")
        names.add(scenario.name)
    return found


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [f for f in path.iterdir() if f.suffix.lower() in SUFFIXES and f.name[0] != "."]
    if not files:
        raise ConfigError(f"{path} holds no scenario file. Add one that ends in .yaml.")
    return sorted(files)


def _parsed(path: Path) -> Any:
    text = read_text(path, LARGEST).replace("\xa0", " ")  # as text copied from a page has
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "" if isinstance(error, _Refusal) else HINT
        raise ConfigError(f"{path}{line}: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path} cannot be read as scenarios: {error}") from None


def _read(path: Path) -> list[tuple[str, Scenario]]:
    entries = _parsed(path)
    defaults: Any = {}
    if isinstance(entries, dict) and entries.keys() & {"scenarios", "defaults"}:
        check_option_names(str(path), map(str, entries), ("defaults", "scenarios"))
        defaults, entries = entries.get("defaults") or {}, entries.get("scenarios")
    elif entries and isinstance(entries, dict):
        entries = [{"name": path.stem} | entries]
    if not (entries and isinstance(entries, list)):
        raise ConfigError(f"{path} holds no scenarios. Write a list of them under `scenarios:`.")
    if not isinstance(defaults, dict):
        raise ConfigError(f"{path}: defaults must hold a scenario's fields, such as `repeat: 3`.")
    found = []
    for number, entry in enumerate(entries, 1):
        place, scenario = _validated(_over(defaults, entry), f"{path}, ", number)
        if scenario.noise_file:
            scenario = scenario.model_copy(update={"noise_file": path.parent / scenario.noise_file})
        found.append((place, scenario))
    return found


def _over(defaults: dict[str, Any], entry: Any) -> Any:
    """A scenario's `expect`, `stubs` and `metadata` add to those of the defaults."""
    if not isinstance(entry, dict):
        return entry
    both = (k for k in entry if isinstance(entry[k], dict) and isinstance(defaults.get(k), dict))
    merged = {k: (_added if k == "expect" else or_)(defaults[k], entry[k]) for k in both}
    return defaults | entry | merged


def _added(first: dict[str, Any], second: dict[str, Any], lists: Any = CHECK_LISTS) -> Any:
    """No phrase or tool that the defaults forbid is lost because a scenario forbids another."""
    checks = first | second
    for name in first.keys() & second.keys():
        old, new = first[name], second[name]
        if name in lists and old is not None and new is not None:
            checks[name] = [*listed(old), *listed(new)]
        elif name == "says_only_after" and isinstance(old, dict) and isinstance(new, dict):
            checks[name] = _added(old, new, lists=old)
    return checks


def _validated(entry: Any, file: str, number: int) -> tuple[str, Scenario]:
    name = entry.get("name") if isinstance(entry, Mapping) else getattr(entry, "name", None)
    place = f"{file}scenario {name or number!r}"
    try:
        return place, Scenario.model_validate(dict(entry) if isinstance(entry, Mapping) else entry)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        steps = (f"[{at + 1}]" if isinstance(at, int) else f".{at}" for at in fault["loc"])
        field = "".join(steps).removeprefix(".")
        problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise ConfigError(f"{place}{', ' * bool(field)}{field}: {problem}.") from None
