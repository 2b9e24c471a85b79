"""Casts and checks a batch's cells in one pass."""

from collections import defaultdict
from dataclasses import dataclass

from loadstone.intake.reading.batch import Batch
from loadstone.intake.reading.cells import Cell, nothing
from loadstone.intake.reading.scans import FLAW, PART, POSITION, REMAINS, STAGED_POSITION, Scan, pick
from loadstone.intake.reading.spelling import LOCAL_NUMBER, is_number, matches
from loadstone.model.hidden import DELIVERY, PROBLEM, RAW, ROW, UNREAD
from loadstone.model.source import Delivery
from loadstone.model.types import BIGINT, DATE, TEXT, Columns
from loadstone.sql.text import any_of, carried, literal, named, quote, union_all

PART_SIZE = 2**40
"""ROW is the part's number times this, plus a position that rises by one with each of its rows."""
WHOLE_ROW = "*"

_NO_PROBLEM = {PROBLEM: nothing(TEXT), UNREAD: nothing("VARCHAR[]"), RAW: nothing(TEXT)}
_SHOWN_LENGTH = 80


@dataclass(frozen=True)
class Rows:
    relation: str
    misfits: dict[str, Delivery]
    """By column, the first delivery with a cell that its type cannot hold, in a row that is not flawed."""
    staged: list[str]


def typed_rows(batch: Batch, columns: Columns) -> Rows:
    selects, staged = [], []
    misfits: dict[str, set[int]] = defaultdict(set)
    for scan, cells in batch.scans:
        select, can_fail = _typed(batch, scan, cells, columns)
        relation, position = f"({select})", POSITION
        if not scan.in_place:
            table = batch.engine.stage(select)
            relation, position = str(table), STAGED_POSITION
            staged.append(table.name)
        problems = batch.engine.query(_problems(relation)) if can_fail else []
        for unread, number in problems:
            for name in () if WHOLE_ROW in unread else unread:
                misfits[name].add(number)
        row = {name: quote(name) if name in cells else nothing(type_) for name, type_ in columns.items()}
        row[DELIVERY] = pick([part.delivery.id for part in batch.parts], PART)
        row[ROW] = f"{PART} * {PART_SIZE} + {position}"
        row |= carried(_NO_PROBLEM) if problems else _NO_PROBLEM
        selects.append(f"SELECT {named(row)} FROM {relation}")
    if not selects:
        row = {name: nothing(type_) for name, type_ in (columns | {DELIVERY: BIGINT, ROW: BIGINT}).items()}
        selects.append(f"SELECT {named(row | _NO_PROBLEM)} LIMIT 0")
    first = {name: batch.parts[min(misfits[name])].delivery for name in columns if name in misfits}
    return Rows(union_all(selects), first, staged)


def _problems(relation: str) -> str:
    return f"SELECT {UNREAD}, min({PART}) FROM {relation} WHERE {UNREAD} IS NOT NULL GROUP BY ALL"


def _typed(batch: Batch, scan: Scan, cells: dict[str, Cell], columns: Columns) -> tuple[str, bool]:
    """A query for a scan's typed rows, and whether any of them can have a problem."""
    aliases = {name: f"v{number}" for number, name in enumerate(cells)}
    values = "".join(
        f", {cell.value(columns[name], name in batch.pinned)} AS {aliases[name]}" for name, cell in cells.items()
    )
    failures = {
        name: f"({aliases[name]} IS NULL AND {cell.has_value})"
        for name, cell in cells.items()
        if not cell.cannot_fail(columns[name])
    }
    reasons = [
        f"CASE WHEN {failed} THEN {_reason(batch, name, cells[name], columns[name])} END"
        for name, failed in failures.items()
    ]
    if scan.has_flaws:
        failures[WHOLE_ROW] = f"{FLAW} IS NOT NULL"
    row = aliases | carried([PART, POSITION] if scan.in_place else [PART])
    if failures:
        unread = ", ".join(f"CASE WHEN {failed} THEN {literal(name)} END" for name, failed in failures.items())
        problem = f"concat_ws('; ', {', '.join(reasons or ['NULL'])})"
        details = {
            PROBLEM: f"coalesce({FLAW}, {problem})" if scan.has_flaws else problem,
            UNREAD: f"list_filter([{unread}], lambda name: name IS NOT NULL)",
            RAW: _raw(batch, scan, cells),
        }
        row |= {name: f"CASE WHEN failed THEN {sql} END" for name, sql in details.items()}
    checked = f"SELECT *, {any_of(failures.values())} AS failed FROM (SELECT * {values} FROM {scan.relation})"
    return f"SELECT {named(row)} FROM ({checked})", bool(failures)


def _reason(batch: Batch, name: str, cell: Cell, type_: str) -> str:
    excluded = name in batch.excluded
    shown = "'its value'" if excluded else f"'''' || left(CAST({cell.content} AS VARCHAR), {_SHOWN_LENGTH}) || ''''"
    hint = " (a date in another form than ISO needs `date_format`)" if type_ == DATE else ""
    reason = f"{literal(name + ': ')} || {shown} || {literal(f' does not fit {type_.lower()}{hint}')}"
    if name in batch.pinned and is_number(type_):
        signs = "' (other signs in a number need `decimal` or `thousands`)'"
        reason += f" || CASE WHEN {matches(cell.number, LOCAL_NUMBER)} THEN {signs} ELSE '' END"
    return reason


def _raw(batch: Batch, scan: Scan, cells: dict[str, Cell]) -> str:
    written = {
        name: f"CAST({cell.written} AS JSON)" if scan.is_json else cell.written
        for name, cell in cells.items()
        if name not in batch.excluded
    }
    raw = batch.engine.as_json(written)
    if not scan.has_flaws:
        return raw
    with_remains = REMAINS if scan.is_json else batch.engine.as_json(written | {"_surplus": REMAINS})
    return f"CASE WHEN {REMAINS} IS NULL THEN {raw} ELSE {with_remains} END"
