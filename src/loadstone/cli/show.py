"""Output for people. Rich is imported on first use, since JSON output does without it."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loadstone.cli import grid
from loadstone.cli.data import as_text
from loadstone.model.errors import plural
from loadstone.model.outcome import RunResult
from loadstone.model.printable import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from loadstone.explain.check import CheckResult
    from loadstone.explain.plan import TablePlan
    from loadstone.explain.rejects import Reject
    from loadstone.explain.status import TableStatus
    from loadstone.explain.verify import Verification
    from loadstone.run.mend import Mended

_MOST_ROWS = 200
_RECENT_LINES = 12
_SIGNS = {"published": "#", "failed": "x", "held": "!", "waiting": "~", "discarded": "-", "undone": "u", "missing": "·"}
_COLOURS = {
    **dict.fromkeys(["published", "passed", "equal", "load"], "green"),
    **dict.fromkeys(["waiting", "wait", "warned", "behind", "frozen", "skipped"], "yellow"),
    **dict.fromkeys(["held", "failed", "different"], "red"),
    **dict.fromkeys(["unchanged", "nothing"], "dim"),
}


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 10_000)


def text(value: str, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(value), style)


def say(message: str = "", style: str = "") -> None:
    console().print(text(message, style), soft_wrap=True)


def error(message: str) -> None:
    print(printable(message), file=sys.stderr)


def table(headers: Sequence[str], rows: Sequence[Sequence[Any]], coloured: int | None = None, blank: str = "") -> None:
    def cell(place: int, value: Any) -> grid.Cell:
        if value is None:
            return blank, "dim"
        return printable(_shown(value)), _COLOURS.get(value, "") if place == coloured else ""

    are_numbers = [
        any(hasattr(row[place], "real") and not isinstance(row[place], bool) for row in rows)
        for place in range(len(headers))
    ]
    cells = [[cell(place, value) for place, value in enumerate(row)] for row in rows]
    grid.draw(console(), [printable(header) for header in headers], cells, are_numbers)


def _shown(value: Any) -> str:
    return value.isoformat(" ").removesuffix("+00:00") if isinstance(value, datetime) else as_text(value)


def _notes(messages: Iterable[str]) -> None:
    for message in filter(None, messages):
        say(f"\n{message}")


def run(result: RunResult) -> None:
    if not result.loads:
        say("The project has no tables yet. Declare one under tables/, or draft one with `loadstone init --from FILE`.")
        return
    for load in result.loads:
        for warning in load.warnings:
            say(f"{load.table}: {warning}", "yellow")
        if load.message:
            say(f"{load.message}\n")
    counts = ("read", "repeats", "rejected", "filtered", "inserted", "updated", "deleted")
    totals = {name: Counter[str]() for name in (load.table for load in result.loads)}
    for load in result.loads:
        totals[load.table].update({name: getattr(load, name) for name in (*counts, "seconds")})
    shown = [name for name in counts if any(total[name] for total in totals.values())]
    lines = [
        [
            name,
            _summary(result, name),
            result[name].load,
            *(total[count] or None for count in shown),
            round(total["seconds"], 2) or None,
        ]
        for name, total in totals.items()
    ]
    table(["table", "status", "load", *shown, "seconds"], lines, coloured=1)


def _summary(result: RunResult, name: str) -> str:
    statuses = [load.status for load in result.by_table[name]]
    return "published" if statuses[-1] == "unchanged" and "published" in statuses else statuses[-1]


def mended(result: "Mended", dry_run: bool) -> None:
    for preview in result.previews:
        say(preview.table, "bold")
        rows = [*(("-", *row) for row in preview.removed), *(("+", *row) for row in preview.added)]
        table(["", *preview.columns], rows, blank="NULL")
        say()
    run(result)
    if dry_run:
        say("\nThis was a dry run: nothing has changed.")


def plans(found: list["TablePlan"]) -> None:
    if all(each.action == "unknown" for each in found):
        table(["table", "kind", "reads"], [[each.table, each.kind, ", ".join(each.reads)] for each in found])
        say(f"\nThe declarations of {plural(len(found), 'table')} are valid.")
        return
    for each in found:
        console().print(text(each.table, "bold"), text(each.action, _COLOURS.get(each.action, "")), sep=": ")
        more = [f"and {len(each.deliveries) - 5:,} more"] if len(each.deliveries) > 5 else []
        strategy = ": ".join(filter(None, [each.strategy, each.strategy_reason]))
        for line in filter(
            None, ["; ".join(each.reasons), ", ".join(each.deliveries[:5] + more), strategy, *each.warnings]
        ):
            say(f"  {line}")
        for statement in each.sql:
            say(f"\n{statement};\n")


def checks(found: list["CheckResult"]) -> None:
    if not found:
        say("No checks are declared.")
        return
    table(["table", "status", "check"], [[each.table, each.status, each.check] for each in found], coloured=1)
    _notes(f"{each.table}: {each.message}" for each in found if each.message)


def verifications(found: list["Verification"]) -> None:
    if not found:
        say("No table is built by a query.")
        return
    lines = [[each.table, each.status, each.different or None, each.frozen or None] for each in found]
    table(["table", "status", "rows that differ", "in frozen columns only"], lines, coloured=1)
    for each in found:
        if each.examples or each.message:
            say(f"\n{each.table} {each.message}", "bold")
        if each.examples:
            lines = [
                [e["row"], e["column"] + " (frozen)" * e["frozen"], e["stored"], e["fresh"]] for e in each.examples
            ]
            table(["row", "column", "stored", "fresh"], lines, blank="NULL")


def statuses(found: list["TableStatus"]) -> None:
    def minute(time: datetime | None) -> str | None:
        return f"{time:%Y-%m-%d %H:%M}" if time else None

    lines = [[s.table, s.kind, s.status, s.rows, minute(s.fresh_until), s.load, minute(s.loaded_at)] for s in found]
    table(["table", "kind", "status", "rows", "fresh until", "load", "at"], lines, coloured=2)
    for each in found:
        if each.intervals:
            _calendar(each.table, each.intervals)
    _notes(each.message for each in found)
    if slots := [[s.table, s.slot, round((s.slot_bytes or 0) / 2**20, 1)] for s in found if s.slot]:
        say()
        table(["table", "replication slot", "MiB of log held back"], slots)
        say("A run lets go of the log. `loadstone release TABLE` drops a slot.")


def released(name: str, slot: str | None) -> None:
    follow_again = f"`loadstone run --reread {shlex.quote(name)}` would follow the source again."
    say(f"Dropped the replication slot {slot}. {follow_again}" if slot else f"The source has no slot for {name}.")


def _calendar(name: str, intervals: Sequence[tuple[str, str]]) -> None:
    """A line for each day, month or year, whichever holds several intervals. Older whole lines are left out."""
    lengths = (len("2026-01-31"), len("2026-01"), len("2026"))
    length = next((n for n in lengths if 2 * len({label[:n] for label, _ in intervals}) < len(intervals)), lengths[1])
    groups = groupby(intervals, lambda each: each[0][:length])
    lines = [(label, [status for _, status in group]) for label, group in groups]
    wanting = [line for line in lines[:-_RECENT_LINES] if set(line[1]) != {"published"}]
    say(f"\n{name}", "bold")
    for label, statuses in [*wanting[-_RECENT_LINES:], *lines[-_RECENT_LINES:]]:
        signs = (text(_SIGNS[status], _COLOURS.get(status, "dim")) for status in statuses)
        console().print(text(f"  {label}  "), *signs, sep="")
    counts = Counter(status for _, status in intervals)
    say("  " + ", ".join(f"{counts[status]:,} {status} ({sign})" for status, sign in _SIGNS.items() if counts[status]))


def rejects(found: list["Reject"], is_cut: bool) -> None:
    for each in found:
        place = f"{each.delivery}:{each.line}" if each.line else each.delivery
        say(f"{each.table}, load {each.load}, {place}: {each.reason}")
        say(f"  {each.data}", "dim")
    if is_cut or not found:
        say("There may be more: raise --limit." if found else "No rows were rejected.")


def rows(names: Sequence[str], found: Iterable[Sequence[Any]]) -> None:
    first = list(islice(found, _MOST_ROWS + 1))
    table(names, first[:_MOST_ROWS], blank="NULL")
    if len(first) > _MOST_ROWS:
        say(f"These are the first {_MOST_ROWS} rows. --format csv or --format json gives them all.", "yellow")


def created(files: list[str]) -> None:
    for file in files:
        say(f"Wrote {file}")
    has_drafts = any(Path(file).parent.parent.name == "tables" for file in files)
    first = "Look over what was drafted" if has_drafts else "Declare tables under tables/SCHEMA/"
    say(f"{first}, then `loadstone plan` and `loadstone run`.")


def act(title: str, story: str, result: RunResult, sql: str, found: list[dict[str, Any]]) -> None:
    say(title, "bold")
    say(f"{story}\n\n$ loadstone run")
    run(result)
    say(f'\n$ loadstone query "{sql}"')
    rows(list(found[0]), [list(row.values()) for row in found])
    say()


def demo_end(folder: Path) -> None:
    say("Look around", "bold")
    say(f"  cd {shlex.quote(str(folder))}\n  loadstone status\n  loadstone rejects\nThe declarations are in tables/.")
