"""Keep versions of prompt templates in the store."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from voiceagents.cli import stored
from voiceagents.files import read_text

if TYPE_CHECKING:
    from voiceagents.store.store import Store

main = stored.main


def configure(parser: argparse.ArgumentParser) -> None:
    actions = stored.Actions(parser)
    save, show = actions.add(_save), actions.add(_show, prints=True)
    for one in (save, show, actions.add(_delete)):
        one.add_argument("id", metavar="ID")
        stored.add_pairs(one, "--metadata", "whose it is")
    source = save.add_mutually_exclusive_group(required=True)
    source.add_argument("--text")
    source.add_argument("--file", type=Path)
    show.add_argument("--version", type=int, metavar="N", help="default: the newest")
    listing = actions.add(_list, prints=True)
    listing.add_argument("id", metavar="ID", nargs="?")
    stored.add_pairs(listing, "--metadata", "only those that have it")


async def _save(store: Store, args: argparse.Namespace) -> None:
    """Add a version, if the text is new."""
    text = read_text(args.file) if args.file else args.text
    saved = await store.prompts.save(args.id, text, stored.pairs(args.metadata))
    print(f"{saved.id} is at version {saved.version}.")


async def _show(store: Store, args: argparse.Namespace) -> None:
    """Print a template."""
    prompt = await store.prompts.get(args.id, args.version, stored.pairs(args.metadata))
    stored.print_json(vars(prompt)) if args.json else stored.print_lines(prompt.template)


async def _list(store: Store, args: argparse.Namespace) -> None:
    """List every version."""
    found = await store.prompts.list(args.id, stored.pairs(args.metadata))
    if args.json:
        return stored.print_json({"prompts": [vars(p) for p in found], "total": len(found)})
    rows = [
        (
            p.id,
            p.version,
            f"{p.created_at.astimezone():%Y-%m-%d}",
            stored.as_pairs(p.metadata),
            p.template,
        )
        for p in found
    ]
    stored.print_table(("ID", "VERSION", "SAVED", "METADATA", "TEMPLATE"), rows)


async def _delete(store: Store, args: argparse.Namespace) -> None:
    """Delete a prompt that no stored agent uses, with all its versions."""
    await store.prompts.delete(args.id, stored.pairs(args.metadata))
    print(f"Deleted {args.id}.")
