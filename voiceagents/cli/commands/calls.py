"""Look at recorded calls, replay their turns and delete them."""

from __future__ import annotations

import argparse
from dataclasses import asdict, fields
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from voiceagents.cli import dates, stored
from voiceagents.cli.output import plain
from voiceagents.cli.stored import print_json
from voiceagents.errors import ConfigError
from voiceagents.turns.options import PRESETS, TurnOptions

if TYPE_CHECKING:
    from voiceagents.store.calls import CallRecord, Calls
    from voiceagents.store.replay import Decision, ReplayedTurn

OLDEST = 36_500  # days
COUNTED = {
    "errors": "error events",
    "unanswered": "waits that got no answer",
    "cut_ins": "turns ended while the caller had more to say",
    "interruptions": "speeches of the agent's cut off",
}


async def main(args: argparse.Namespace) -> None:
    # Not a whole `Store`, whose agents take longer to import than a search takes to run.
    from voiceagents.store.calls import Calls
    from voiceagents.store.database import Database

    database = Database(None)
    try:
        await stored.act(Calls(database), args)
    finally:
        await database.aclose()


def configure(parser: argparse.ArgumentParser) -> None:
    actions = stored.Actions(parser)
    listing = actions.add(_list, prints=True)
    _add_filters(listing)
    stored.add_paging(listing)
    show, report = actions.add(_show, prints=True), actions.add(_report)
    replay, delete = actions.add(_replay, prints=True), actions.add(_delete)
    for one in (show, report, replay):
        one.add_argument("id", metavar="ID", nargs="?", help="or its start (default: the newest)")
    show.add_argument("--audio", metavar="FILE", type=Path, help="also write a stereo WAV")
    report.add_argument("--output", metavar="FILE", type=Path, help="default: call-ID.html")
    replay.add_argument("--preset", choices=list(PRESETS), help="in place of the call's delays")
    stored.add_pairs(replay, "--set", "one of TurnOptions, such as min_delay=0.6")
    delete.add_argument("ids", metavar="ID", nargs="*")
    delete.add_argument("--older-than", metavar="DAYS", type=float, help="all calls before then")
    for many in (listing, delete):
        many.add_argument("--caller", metavar="ID", help="this caller's calls")
        stored.add_pairs(many, "--metadata", "only calls that had it, such as a tenant's")


def _add_filters(listing: argparse.ArgumentParser) -> None:
    add = listing.add_argument
    add("--date", "--on", metavar="DAY", help="in local time: yesterday, monday, 2026-03-31")
    add("--since", metavar="WHEN", help="a day, or a time such as 14:00 or '2 hours ago'")
    add("--until", metavar="WHEN", help="up to this time, or to the end of this day")
    add("--outcome", metavar="LABEL", help="as the app set it; '' for none")
    add("--bad", action="store_true", help="an error, no answer, a 3 s wait or two cut-ins")
    for name, what in COUNTED.items():
        flag, meaning = f"--{name.replace('_', '-')}", f"at least N (default: 1) {what}"
        add(flag, metavar="N", type=int, nargs="?", const=1, default=0, help=meaning)
    add("--worst-wait", metavar="SECONDS", type=float, default=0, help="a wait at least this long")


def _period(args: argparse.Namespace) -> tuple[datetime | None, datetime | None]:
    if args.date is not None:
        since, before = dates.period(args.date, "--date")
        if since == before or args.since or args.until:
            raise ConfigError("--date takes a day, by itself. For times, give --since and --until.")
        return since, before
    return dates.between(args.since, args.until)


async def _record(records: Calls, args: argparse.Namespace) -> CallRecord:
    if args.id is not None:
        return await records.get(args.id)
    if not (newest := (await records.list(limit=1)).calls):
        raise ConfigError(f"{records.address} holds no calls. Make one with --record.")
    return await records.get(newest[0].id)


async def _list(records: Calls, args: argparse.Namespace) -> None:
    """List calls, newest first."""
    since, before = _period(args)
    calls, total = await records.list(
        since=since,
        before=before,
        outcome=args.outcome,
        bad=args.bad,
        worst_wait=args.worst_wait,
        **{name: getattr(args, name) for name in COUNTED},
        caller=args.caller,
        metadata=stored.pairs(args.metadata),
        limit=args.limit,
        offset=args.offset,
    )
    if args.json:
        return print_json({"calls": [vars(call) for call in calls], "total": total})
    rows = [
        (
            *(c.id[:12], f"{c.started_at.astimezone():%Y-%m-%d %H:%M}", c.caller, c.agent),
            *(f"{c.seconds:.0f} s", c.turns, c.reason or "(unfinished)", c.outcome),
            *(c.errors or "", c.unanswered or "", c.cut_ins or ""),
            f"{c.worst_wait:.1f} s" if c.worst_wait else "",
        )
        for c in calls
    ]
    heads = ("ID", "BEGAN", "CALLER", "AGENT", "LENGTH", "TURNS", "END", "OUTCOME")
    stored.print_table((*heads, "ERRORS", "UNANSWERED", "CUT-INS", "WORST WAIT"), rows, total)


async def _show(records: Calls, args: argparse.Namespace) -> None:
    """Print one call."""
    from voiceagents.store.timeline import Timeline, usage_in_words
    from voiceagents.transports.audio_files import write_wav

    call = await _record(records, args)
    if args.audio:
        if not (audio := await records.audio(call.id)):
            raise ConfigError("This call's audio was not recorded. Leave out --audio.")
        stored.write_private(args.audio, b"", records)
        write_wav(args.audio, audio.frame)
    if args.json:
        transcript = [{"role": role, "text": text} for role, text in call.transcript]
        return print_json({**vars(call), "transcript": transcript})
    who = f"{call.caller or 'A caller'} with {call.agent}"
    print(plain(f"{who}, {call.started_at.astimezone():%Y-%m-%d %H:%M:%S}, call {call.id}"))
    if call.outcome:
        print(plain(f"Outcome: {call.outcome}"))
    for item in Timeline(call.events, call.seconds).items:
        label = f"{item.label}:" if item.kind in ("user", "agent") else f"({item.kind}) {item.who}"
        result = "" if item.result is None else f" -> {item.result}"
        cut = " (cut off)" * (item.failed and item.kind == "agent")
        gap = f"  [{item.latency['latency_ms']:.0f} ms]" if item.latency else ""
        print(
            plain(
                f"{item.start:7.1f}  {'  ' * item.delegated}{label} {item.text}{result}{cut}{gap}"
            )
        )
    for name, used in usage_in_words(call.usage):
        print(plain(f"{name}: {used}"))


async def _report(records: Calls, args: argparse.Namespace) -> None:
    """Write one call as a web page."""
    from voiceagents.store.report import render

    call = await _record(records, args)
    path = args.output or Path(f"call-{call.id[:8]}.html")
    stored.write_private(path, render(call, await records.audio(call.id)).encode(), records)
    print(path)


async def _replay(records: Calls, args: argparse.Namespace) -> None:
    """Decide a call's turns again, with its own options or others."""
    from voiceagents.store.replay import replay

    known = {option.name: option.default for option in fields(TurnOptions)}
    changes = {}
    if args.preset:  # the call's other options, such as its language's phrases, stay
        preset = TurnOptions.preset(args.preset)
        changes = {name: getattr(preset, name) for each in PRESETS.values() for name in each}
    for name, text in stored.pairs(args.set).items():
        if name not in known:
            raise ConfigError(f"TurnOptions has no '{name}'. It has: {', '.join(known)}.")
        listed = isinstance(known[name], tuple)
        changes[name] = [w.strip() for w in text.split(",")] if listed else stored.typed(text)
    result = replay(await _record(records, args), **changes)
    if args.json:
        return print_json(asdict(result))
    if not result.turns:
        return print("This call has no spoken turns.")
    rows = [
        (f"{turn.began:.1f}", _ending(turn.recorded), _verdict(turn), turn.recorded.text)
        for turn in result.turns
    ]
    stored.print_table(("AT", "RECORDED", "REPLAYED", "TURN"), rows)
    if result.faithful:
        print("With the call's own options, every step gives the recorded decision.")
    for note in result.notes:
        print(note)


def _ending(end: Decision) -> str:
    if end.kind == "waiting":
        return f"over {1000 * end.wait:.0f} ms"
    how = "dismissed at " if end.kind == "dismiss" else "cuts in at " if end.cuts_in else ""
    after = f' after "{end.text.split()[-1][:15]}"' if end.cuts_in and end.text else ""
    return f"{how}{1000 * end.wait:.0f} ms{after}"


def _verdict(turn: ReplayedTurn) -> str:
    if turn.bounds:
        low, high = (f"{1000 * end.wait:.0f}" for end in turn.bounds)
        low = "a cut-in" if turn.bounds[0].cuts_in else low
        return f"perhaps {_ending(turn.replayed)} ({low} to {high})"
    if turn.replayed.kind == "waiting":
        return f"not known: {_ending(turn.replayed)}"
    return "same" if turn.replayed == turn.recorded else _ending(turn.replayed)


async def _delete(records: Calls, args: argparse.Namespace) -> None:
    """Delete calls, with their audio."""
    days, metadata = args.older_than, stored.pairs(args.metadata)
    if bool(args.ids) == (args.caller is not None or days is not None or bool(metadata)):
        raise ConfigError("Say which calls: by ID, or with --caller, --metadata and --older-than.")
    if days is not None and not 0 <= days <= OLDEST:
        raise ConfigError(f"--older-than is {days:g}. Give from 0 to {OLDEST:,} days.")
    if args.ids:
        count = await records.delete(*args.ids)
    else:
        before = None if days is None else datetime.now(UTC) - timedelta(days)
        count = await records.delete_where(caller=args.caller, metadata=metadata, before=before)
    print(f"Deleted {count}.")
