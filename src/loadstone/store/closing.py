"""Versions that are closed in place.

Copying one to the journal would mean reading all its columns. It needs no copy: what it was before is itself, open.
"""

from collections.abc import Iterable
from datetime import datetime

from loadstone.engines.base import Engine
from loadstone.model.change import Change, Closing, Swap
from loadstone.model.hidden import IS_CURRENT, REV, REV_OPEN, REV_TO, VALID_TO
from loadstone.model.types import BIGINT, INSTANT
from loadstone.sql.text import carried, column, listed, literal, named, qualified, union_all
from loadstone.store.ledger import State
from loadstone.store.target import Target


def assignments(target: Target, closing: Closing) -> dict[str, str]:
    """Each is a constant, or the name of the column whose old value it takes."""
    return {VALID_TO: literal(closing.at), IS_CURRENT: "FALSE", REV_OPEN: REV, REV: target.stamp[REV]}


def as_swap(target: Target, change: Change) -> Swap:
    """A change as rows that go and rows that come. Those that it closes are read only if someone asks for them."""
    if change.closing is None:
        return change.rows
    names = target.layout.columns
    keys = target.engine.restrict(target.rows, target.table.key, change.closing.keys, target.table.nullable_key)
    removed = f"(SELECT * FROM {keys} AS t WHERE {IS_CURRENT})"
    closed = carried(names, "t") | {
        name: column(value, "t") if value in names else value
        for name, value in assignments(target, change.closing).items()
    }
    opened = [f"SELECT {listed(names)} FROM {change.rows.added} AS a"] if change.rows.added else []
    added = union_all([*opened, f"SELECT {named(closed)} FROM {removed} AS t"])
    return Swap(removed, added, target.identity, target.table.nullable_key)


def departed(engine: Engine, state: State, names: Iterable[str], table: str | None, journal: str) -> str:
    """Some stored columns, with REV and REV_TO, of the journal's rows and of closed versions as they were."""
    if REV_OPEN not in state.layout.columns:
        return qualified(journal)
    end = state.definition.get("open_end")
    was = {
        VALID_TO: engine.moment(datetime.fromisoformat(end)) if end else engine.cast("NULL", INSTANT),
        IS_CURRENT: "TRUE",
        REV_OPEN: engine.cast("NULL", BIGINT),
        REV: column(REV_OPEN, "t"),
        REV_TO: column(REV, "t"),
    }
    wanted = list(dict.fromkeys([*names, REV, REV_TO]))
    reopened = named({name: was.get(name, column(name, "t")) for name in wanted})
    closed = (f"{qualified(each)} AS t WHERE t.{REV_OPEN} IS NOT NULL" for each in (table, journal) if each)
    return union_all(
        [f"SELECT {listed(wanted)} FROM {qualified(journal)}", *(f"SELECT {reopened} FROM {rows}" for rows in closed)]
    )
