"""Create, find, edit, import and export stored agents."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voiceagents.cli import stored
from voiceagents.cli.output import plain
from voiceagents.cli.stored import pairs, print_json
from voiceagents.errors import ConfigError
from voiceagents.files import read_text

if TYPE_CHECKING:
    from voiceagents.store.definition import AgentDefinition
    from voiceagents.store.store import Store

main = stored.main

TEXTS = ("instructions", "description", "greeting")
NAMES = ("language", "stt", "llm", "tts", "nickname", "role", "team")
NUMBERS = ("temperature", "top_p", "top_k", "max_tokens")
LISTS = ("tools", "skills", "delegates")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = stored.Actions(parser)
    create = actions.add(_create, prints=True)
    create.add_argument("name", metavar="NAME")
    stored.add_pairs(create, "--metadata", "whose it is")
    create.add_argument("--if-missing", action="store_true", help="leave one that exists as it is")
    _add_fields(create)
    listing = actions.add(_list, prints=True)
    stored.add_paging(listing)
    update, mail = actions.add(_update, prints=True), actions.add(_mail, prints=True)
    for one in (actions.add(_show, prints=True), update, actions.add(_delete), mail):
        one.add_argument("agent", metavar="AGENT", help="its name or id")
        stored.add_pairs(one, "--metadata", "which of those with this name")
    _add_fields(update)
    update.add_argument("--name", help="a new name")
    stored.add_pairs(update, "--set-metadata", "an empty VALUE removes the key")
    update.add_argument("--if-version", type=int, metavar="N", help="refuse if it has changed")
    mail.add_argument("--send", metavar="TEXT", help="leave a message")
    mail.add_argument("--clear", action="store_true", help="delete the finished messages")
    importing, export = actions.add(_import), actions.add(_export)
    importing.add_argument("file", metavar="FILE", type=Path, help="TOML or JSON")
    importing.add_argument("--force", action="store_true", help="allow renames and stale edits")
    export.add_argument("file", metavar="FILE", type=Path, nargs="?", help="default: print it")
    export.add_argument("--format", choices=["toml", "json"], help="default: by FILE, or TOML")
    export.add_argument("--json", dest="format", action="store_const", const="json", help="as JSON")
    for many in (listing, export):
        stored.add_pairs(many, "--metadata", "only those that have it")


def _add_fields(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("fields", "An empty value clears one.").add_argument
    for kind, fields in {"TEXT": TEXTS, "NAME": NAMES, "N": NUMBERS}.items():
        for field in fields:
            add(f"--{field.replace('_', '-')}", metavar=kind)
    add("--instructions-file", metavar="FILE", type=Path)
    add("--prompt", metavar="ID[@VERSION]", help="a stored prompt, in place of instructions")
    for field in LISTS:
        add(f"--{field[:-1]}", dest=field, metavar="NAME", action="append", help="repeatable")
    stored.add_pairs(parser, "--variable", "for the prompt")
    stored.add_pairs(parser, "--config", "JSON or text")


async def _changed(
    store: Store, agent: AgentDefinition, args: argparse.Namespace
) -> AgentDefinition:
    given = {name: value for name, value in vars(args).items() if value is not None}
    changes: dict[str, Any] = {name: given[name] for name in ("name", *TEXTS) if name in given}
    changes |= {name: given[name] or None for name in (*NAMES, *NUMBERS) if name in given}
    changes |= {name: [*filter(None, given[name])] for name in LISTS if name in given}
    if args.instructions_file:
        if args.instructions is not None:
            raise ConfigError("There are two sets of instructions. Give the text or the file.")
        changes["instructions"] = read_text(args.instructions_file)
    if args.delegates:
        changes["delegates"] = await store.agents.delegate_ids(agent, changes["delegates"])
    prompt = agent.prompt.model_dump() if agent.prompt and "instructions" not in changes else {}
    if args.prompt:
        id, at, version = args.prompt.rpartition("@")
        pinned = at and version.isdecimal()
        prompt |= {"id": id if pinned else args.prompt, "version": version if pinned else None}
        changes.setdefault("instructions", "")
    if args.variable:
        prompt["variables"] = prompt.get("variables", {}) | pairs(args.variable)
    config = {key: stored.typed(value) for key, value in pairs(args.config).items()}
    return agent.replace(
        **changes,
        prompt=None if args.prompt == "" else prompt or None,
        config=_merged(agent.config, config),
        metadata=_merged(agent.metadata, pairs(given.get("set_metadata", ()))),
    )


def _merged(old: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (old | changes).items() if changes.get(key) != ""}


async def _find(store: Store, args: argparse.Namespace) -> AgentDefinition:
    return await store.agents.get_by_name(args.agent, pairs(args.metadata))


def _tell(what: str, agent: AgentDefinition, args: argparse.Namespace) -> None:
    if args.json:
        print_json(agent.model_dump(mode="json"))
    else:
        print(f"{what} {agent.name} ({agent.id}), version {agent.version}.")


async def _create(store: Store, args: argparse.Namespace) -> None:
    """Add an agent."""
    from voiceagents.store.definition import AgentDefinition

    new = await _changed(
        store, AgentDefinition(name=args.name, metadata=pairs(args.metadata)), args
    )
    agent = await (store.agents.get_or_create if args.if_missing else store.agents.create)(new)
    _tell("Created" if agent.id == new.id else "Kept", agent, args)


async def _list(store: Store, args: argparse.Namespace) -> None:
    """List agents, oldest first."""
    agents, total = await store.agents.list(
        pairs(args.metadata), limit=args.limit, offset=args.offset
    )
    if args.json:
        return print_json({"agents": [a.model_dump(mode="json") for a in agents], "total": total})
    rows = [(a.id, a.name, a.version, stored.as_pairs(a.metadata)) for a in agents]
    stored.print_table(("ID", "NAME", "VERSION", "METADATA"), rows, total)


async def _show(store: Store, args: argparse.Namespace) -> None:
    """Print one agent."""
    from voiceagents.store.labels import as_text

    agent = await _find(store, args)
    if args.json:
        return print_json(agent.model_dump(mode="json"))
    for field, value in agent.model_dump(mode="json", exclude_defaults=True).items():
        lines = map(plain, as_text(value).splitlines())
        print(field.ljust(14) + ("\n" + " " * 14).join(lines))


async def _update(store: Store, args: argparse.Namespace) -> None:
    """Change the fields that are given."""
    old = await _find(store, args)
    new = await _changed(store, old, args)
    if args.if_version is not None:
        new = new.replace(version=args.if_version)
    if (new.content(), new.version) == (old.content(), old.version):
        return _tell("Kept", old, args)
    _tell("Updated", await store.agents.update(new), args)


async def _delete(store: Store, args: argparse.Namespace) -> None:
    """Delete an agent that no other delegates to."""
    await store.agents.delete((agent := await _find(store, args)).id)
    _tell("Deleted", agent, args)


async def _mail(store: Store, args: argparse.Namespace) -> None:
    """List an agent's mailbox."""
    agent = await _find(store, args)
    if args.clear:
        await store.mailbox.clear(agent.id)
    if args.send is not None:
        await store.mailbox.send(args.send, to=agent.id)
    messages = await store.mailbox.list(agent.id)
    if args.json:
        return print_json({"messages": [vars(each) for each in messages], "total": len(messages)})
    rows = [
        (f"{m.sent_at.astimezone():%Y-%m-%d %H:%M}", m.state, m.text, m.result) for m in messages
    ]
    stored.print_table(("SENT", "STATE", "TEXT", "RESULT"), rows)


async def _import(store: Store, args: argparse.Namespace) -> None:
    """Create or replace all the agents in a file, or none."""
    from voiceagents.store.agent_files import read_agents

    done = await store.agents.import_all(read_agents(args.file), force=args.force)
    print(f"{done.created} created, {done.updated} updated, {done.unchanged} unchanged.")


async def _export(store: Store, args: argparse.Namespace) -> None:
    """Write agents, and those they delegate to, as a file for `import`."""
    from voiceagents.store.agent_files import dump_agents

    agents = await store.agents.export_all(pairs(args.metadata))
    kind = args.format or (args.file.suffix.lower()[1:] if args.file else "toml")
    data = dump_agents(agents, as_json=kind == "json").encode()
    if args.file:
        stored.write_private(args.file, data, store)
        print(f"Wrote {len(agents)} to {args.file}.")
    else:
        sys.stdout.buffer.write(data)  # UTF-8, whatever the terminal takes
