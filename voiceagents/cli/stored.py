"""What the store's commands share. Nothing here imports the store until it is run."""

import argparse
import json
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voiceagents.cli.output import discard, plain
from voiceagents.errors import ConfigError

if TYPE_CHECKING:
    from voiceagents.store.calls import Calls
    from voiceagents.store.store import Store
    from voiceagents.transports.base import CallDetails

Action = Callable[[Any, argparse.Namespace], Awaitable[None]]

WIDEST = 60  # characters in a table's cell


class Actions:
    """A command's own subcommands. Each is a function, whose docstring is its help."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        parser.epilog = "The database is named by VOICEAGENTS_DATABASE_URL."
        self._parsers = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(self, action: Action, *, prints: bool = False) -> argparse.ArgumentParser:
        name, meaning = action.__name__.strip("_"), action.__doc__
        parser = self._parsers.add_parser(name, help=meaning, description=meaning)
        parser.set_defaults(action=action)
        parser.add_argument(
            "--verbose", action="store_true", default=argparse.SUPPRESS, help="show tracebacks"
        )
        if prints:
            parser.add_argument("--json", action="store_true", help="print JSON")
        return parser


async def main(args: argparse.Namespace) -> None:
    from voiceagents.store.store import Store

    async with Store() as store:
        await act(store, args)


async def act(store: object, args: argparse.Namespace) -> None:
    try:
        await args.action(store, args)
        sys.stdout.flush()
    except BrokenPipeError:
        discard(sys.stdout)


def add_pairs(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(
        flag, metavar="KEY=VALUE", action="append", default=[], help=f"{meaning}; repeatable"
    )


def pairs(given: Iterable[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise ConfigError(f"{pair!r} is not a pair. Write KEY=VALUE.")
        if found.setdefault(key, value) != value:
            raise ConfigError(f"The key {key!r} has two values. Give it one.")
    return found


def as_pairs(metadata: Mapping[str, object]) -> str:
    from voiceagents.store.labels import as_text

    return " ".join(f"{key}={as_text(value)}" for key, value in metadata.items())


def typed(text: str) -> Any:
    """JSON if it is that, and otherwise the text."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def add_caller(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--caller", metavar="ID", help="who is calling, for memory and records")
    add_pairs(parser, "--metadata", "of the call")


def call_details(args: argparse.Namespace) -> "CallDetails":
    from voiceagents.transports.base import CallDetails

    return CallDetails(caller=args.caller, metadata=pairs(args.metadata))


def add_paging(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=int, default=100, metavar="N", help="default: 100")
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="how many to skip")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=_as_json))


def _as_json(value: Any) -> object:
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def print_table(heads: Sequence[str], rows: Sequence[Sequence[object]], total: int = 0) -> None:
    def cell(value: object) -> str:
        text = plain("" if value is None else str(value))
        return text if len(text) <= WIDEST else text[: WIDEST - 3] + "..."

    cells = [[cell(value) for value in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if total > len(rows):
        print(f"{len(rows)} of {total}. See more with --limit and --offset.")


def print_lines(text: str) -> None:
    for line in text.splitlines():
        print(plain(line))


def write_private(path: Path, data: bytes, store: "Store | Calls") -> None:
    """A new file can be read only by its owner, as the database can."""
    database = Path(store.address)
    try:
        if path.exists() and database.exists() and path.samefile(database):
            raise ConfigError(f"{path} is the database itself. Choose another name.")
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
