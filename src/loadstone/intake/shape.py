"""A declaration applied to rows as they were read: `computed`, `where`, `deleted`, and what every row must have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loadstone.engines.base import Engine
from loadstone.intake.reading.cells import Cell
from loadstone.intake.reading.rows import WHOLE_ROW
from loadstone.model.errors import blamed_on
from loadstone.model.hidden import AT, DELIVERY, FAILED, FILTERED, MARK, PROBLEM, RAW, ROW, UNREAD, Mark
from loadstone.model.source import Delivery, Files
from loadstone.model.table import Table
from loadstone.model.types import BIGINT, INSTANT, TEXT, Columns
from loadstone.sql.text import any_of, carried, is_true, listed, literal, named, quote

HAS_KEY = "_load_has_key"
_READING = (DELIVERY, ROW, PROBLEM, UNREAD, RAW)


@dataclass(frozen=True)
class Rows:
    """A relation of `columns` and bookkeeping."""

    relation: str
    columns: Columns


def of_result(engine: Engine, result: str, columns: Columns, delivery: Delivery | None, numbered: bool) -> Rows:
    """A query's result, in the form of rows read from files. With no `delivery`, they name theirs."""
    nothing = engine.cast("NULL", TEXT)
    reading = {
        DELIVERY: engine.cast(str(delivery.id), BIGINT) if delivery else DELIVERY,
        ROW: engine.cast(ROW if numbered else "0", BIGINT),
        PROBLEM: nothing,
    }
    reading |= {UNREAD: engine.cast("NULL", f"{TEXT}[]"), RAW: nothing}
    return Rows(f"(SELECT {named(carried(columns) | reading)} FROM {result} AS _result)", columns)


def pin(engine: Engine, rows: Rows, pinned: Columns) -> Rows:
    """Give columns their declared types. A value that its type cannot hold exactly makes a problem row."""
    for name, type_ in pinned.items():
        if rows.columns.get(name, type_) != type_:
            value = _converted(engine, quote(name), rows.columns[name], type_)
            misfit = f"{quote(name)} IS NOT NULL AND ({value}) IS NULL"
            reason = " || ".join(
                [literal(f"{name}: "), engine.cast(quote(name), TEXT), literal(f" does not fit {type_.lower()}")]
            )
            changes = {name: value, PROBLEM: f"coalesce({PROBLEM}, CASE WHEN {misfit} THEN {reason} END)"}
            changes[RAW] = f"coalesce({RAW}, CASE WHEN {misfit} THEN {engine.as_json(carried([name]))} END)"
            columns = carried([*rows.columns, *_READING]) | changes
            rows = Rows(f"(SELECT {named(columns)} FROM {rows.relation} AS _row)", rows.columns | {name: type_})
    return rows


def shape(
    engine: Engine,
    table: Table,
    rows: Rows,
    deliveries: Sequence[Delivery],
    pinned: Columns,
    bind: Callable[[str, Columns], str],
) -> Rows:
    """Adds AT, MARK, FILTERED, HAS_KEY and FAILED, and gives a PROBLEM to rows that lack their key or version."""
    for name in table.before_lookups:
        value = bind(table.computed[name], rows.columns)
        # Rows that `where` leaves out, such as a total, may be just those on which the expression fails.
        if table.where and not table.needed_by("where") & set(table.before_lookups):
            value = f"CASE WHEN {bind(table.where, rows.columns)} THEN {value} END"
        relation = f"(SELECT {named(carried([*rows.columns, *_READING]) | {name: value})} FROM {rows.relation} AS _row)"
        is_new = name not in rows.columns
        with blamed_on(table.place("computed", name)):
            rows = Rows(relation, rows.columns | {name: engine.describe(relation)[name]})
        rows = pin(engine, rows, {name: pinned[name]}) if is_new and name in pinned else rows

    for key, condition in (("where", table.where), ("deleted", table.deleted)):
        if condition:
            with blamed_on(table.place(key)):
                engine.describe(f"(SELECT 1 FROM {rows.relation} AS _row WHERE {bind(condition, rows.columns)})")

    def unread(*columns: str) -> str:
        """Only the edge reads cells, and so fails to."""
        found = any_of(f"{literal(name)} = ANY({UNREAD})" for name in columns)
        return f"({UNREAD} IS NOT NULL AND {found})" if engine is engine.edge else "FALSE"

    required = [name for name in table.key if name not in table.nullable_key]
    missing = [f"WHEN {quote(name)} IS NULL THEN {literal(f'the key {name} is empty')}" for name in required]
    missing += [f"WHEN {quote(name)} IS NULL THEN {literal(f'the version {name} is empty')}" for name in table.version]
    lacks_key = [f"{quote(name)} IS NULL" for name in required]
    if table.nullable_key or set(table.key) & set(table.computed):
        lacks_key.append(f"({unread(*table.needed_by('key'))} AND NOT {unread(WHOLE_ROW)})")
    kept = bind(table.where, rows.columns) if table.where else "TRUE"
    is_deleted = bind(table.deleted, rows.columns) if table.deleted else "FALSE"
    columns = carried([*rows.columns, DELIVERY, ROW, RAW]) | {
        PROBLEM: f"coalesce({PROBLEM}, CASE {' '.join(missing)} END)" if missing else PROBLEM,
        FAILED: engine.cast("NULL", TEXT),
        FILTERED: f"(NOT {is_true(kept)} AND NOT {unread(WHOLE_ROW, *table.needed_by('where'))})"
        if table.where
        else "FALSE",
        HAS_KEY: f"NOT {any_of(lacks_key)}",
        MARK: f"CASE WHEN {is_deleted} THEN {literal(Mark.DELETED)} ELSE {literal(Mark.ROW)} END",
        AT: literal(deliveries[0].time),
    }
    source = f"{rows.relation} AS _row"
    if len({delivery.time for delivery in deliveries}) > 1:
        columns[AT] = AT
        times = engine.values(
            {DELIVERY: BIGINT, AT: INSTANT}, [(delivery.id, delivery.time) for delivery in deliveries]
        )
        source += f" JOIN {times} AS _times USING ({listed([DELIVERY])})"
    return Rows(f"(SELECT {named(columns)} FROM {source})", rows.columns)


def _converted(engine: Engine, value: str, type_: str, wanted: str) -> str:
    if engine is engine.edge:
        return Cell(value, type_, Files(files="*")).value(wanted, declared=True)
    return engine.exactly(value, type_, wanted)
