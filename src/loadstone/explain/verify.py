"""Each query run afresh, as written, against what is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from loadstone.engines.base import Engine
from loadstone.model.hidden import LOAD_ID, MARK, PERIOD, Mark, is_hidden
from loadstone.model.table import Table
from loadstone.model.types import DOUBLE, FLOATS, TEXT, Columns
from loadstone.run import load
from loadstone.run.arrive import afresh
from loadstone.run.context import Run
from loadstone.run.inputs import Inputs, not_loaded, require_known
from loadstone.run.step import Step
from loadstone.sql.text import (
    all_of,
    any_of,
    column,
    count_if,
    descending,
    is_true,
    listed,
    literal,
    named,
    quote,
    taken,
)
from loadstone.store.target import Target

_EXAMPLES = 10
_THERE = {True: "there", False: "missing"}


@dataclass
class Verification:
    table: str
    status: str
    """`equal`, `different`, `frozen` where only frozen columns differ, or `skipped`."""
    different: int = 0
    frozen: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)
    """Each has a `row`, a `column`, its `stored` and `fresh` values as text, and whether it is `frozen`."""
    message: str = ""


def verify(run: Run, names: Sequence[str]) -> list[Verification]:
    require_known(run, names)
    results = []
    for table in (run.project.tables[name] for name in names):
        if table.query is None or table.kind == "view":
            continue
        if table.by_interval:
            results.append(Verification(table.name, "skipped", message="Published intervals stay as they were."))
            continue
        if absent := not_loaded(run, table.name):
            results.append(Verification(table.name, "skipped", message=f"{absent[0]} is not loaded yet."))
            continue
        # The clock stands where it stood for the stored result.
        then = replace(run, now=run.ledger.states[table.name].at.astimezone(run.now.tzinfo))
        with run.engine.staging():
            results.append(_verify(Inputs(then, table)))
    return results


def _verify(inputs: Inputs) -> Verification:
    table, engine = inputs.table, inputs.run.engine
    intake = load.take_in(inputs, Step(), afresh(inputs), 0)
    target, lookups, accepted = intake.target, intake.lookups, intake.accepted
    if target.is_new or target.before is None or target.before.layout.visible.keys() != target.layout.visible.keys():
        return Verification(table.name, "different", message="Its query or declaration now gives other columns.")
    stored = f"(SELECT * FROM {target.rows} AS t WHERE {target.is_current('t')})"
    fresh = _newest(table, accepted.rows, accepted.one_per_key)
    given = list(target.layout.values)
    if table.kind == "history" and table.lookups:
        periods = taken(PERIOD, "s")
        fresh = f"(SELECT f.*, {periods} FROM {fresh} AS f LEFT JOIN {stored} AS s ON {target.same_key('f', 's')})"
        given += PERIOD
    fresh = str(engine.stage(f"SELECT * FROM {lookups.added_to(fresh, given)} AS f"))
    # A version shows the `version` that opened it, while the query gives the newest.
    unlike = (*PERIOD, *table.version) if table.kind == "history" else ()
    shown = {n: t for n, t in target.layout.visible.items() if n not in (table.surrogate, *unlike, *table.exclude)}
    result = (_by_key if table.key else _by_value)(target, stored, fresh, shown)
    result.status = "different" if result.different else "frozen" if result.frozen else "equal"
    if result.different and (behind := inputs.changed(inputs.names)):
        result.message = f"{', '.join(behind)} changed since it was loaded; `loadstone run` brings it up to date."
    return result


def _newest(table: Table, rows: str, one_per_key: bool) -> str:
    if not one_per_key:
        order = descending(table.version)
        age = f"row_number() OVER (PARTITION BY {listed(table.key)} ORDER BY {order})"
        rows = f"(SELECT * FROM (SELECT *, {age} AS _load_age FROM {rows} AS r) AS r WHERE _load_age = 1)"
    return f"(SELECT * FROM {rows} AS r WHERE {MARK} = {literal(Mark.ROW)})"


def _by_key(target: Target, stored: str, fresh: str, columns: Columns) -> Verification:
    engine, table = target.engine, target.table
    names = [name for name in columns if name not in table.key]
    differs = {name: f"NOT {_alike(column(name, 's'), column(name, 'f'), columns[name])}" for name in names}
    in_stored, in_fresh = f"s.{LOAD_ID} IS NOT NULL", "f._load_fresh IS NOT NULL"
    # A table of changes keeps the keys that its query no longer gives.
    unpaired = f"NOT ({in_stored} AND {in_fresh})"
    join = f"{stored} AS s {'FULL' if table.snapshots else 'RIGHT'} JOIN (SELECT *, 1 AS _load_fresh FROM {fresh}) AS f"
    join += f" ON {target.same_key('s', 'f')}"
    live = any_of([unpaired, *(sql for name, sql in differs.items() if not target.is_frozen(name))])
    result = Verification(table.name, "")
    counts = f"{count_if(live)}, {count_if(f'NOT {live} AND {any_of(differs.values())}')}"
    result.different, result.frozen = engine.one(f"SELECT {counts} FROM {join}")
    if not result.different and not result.frozen:
        return result
    texts = [f"coalesce({column(name, 's')}, {column(name, 'f')})" for name in table.key]
    texts += [column(name, side) for name in names for side in "sf"]
    for has_stored, has_fresh, *row in engine.query(
        f"""SELECT {", ".join([in_stored, in_fresh, *differs.values(), *(engine.cast(text, TEXT) for text in texts)])}
        FROM {join} WHERE {any_of([unpaired, *differs.values()])} ORDER BY {live} DESC, {texts[0]} LIMIT {_EXAMPLES}"""
    ):
        key_end = len(names) + len(table.key)
        flags, key, values = row[: len(names)], row[len(names) : key_end], row[key_end:]
        label = _label(table.key, key)
        if not (has_stored and has_fresh):
            result.examples.append(_example(label, "(row)", _THERE[has_stored], _THERE[has_fresh]))
            continue
        pairs = zip(names, flags, values[::2], values[1::2], strict=True)
        result.examples += [_example(label, n, was, now, target.is_frozen(n)) for n, flag, was, now in pairs if flag]
    return result


def _by_value(target: Target, stored: str, fresh: str, columns: Columns) -> Verification:
    """Rows are paired by their exact columns and then in order of their floats, which need only be close."""
    engine = target.engine
    exact = [name for name, type_ in columns.items() if type_ not in FLOATS and not is_hidden(name)]
    floats = [name for name in columns if name not in exact]
    copy = engine.row_number(engine.partition({name: columns[name] for name in exact}), listed(floats))
    sides = [f"(SELECT {listed(columns)}, {copy} AS _load_copy FROM {rows} AS r)" for rows in (stored, fresh)]
    paired = engine.equal([*exact, "_load_copy"], "s", "f", exact)
    close = all_of(_alike(column(name, "s"), column(name, "f"), DOUBLE) for name in floats)
    either = {
        name: f"CASE WHEN s._load_copy IS NULL THEN {column(name, 'f')} ELSE {column(name, 's')} END"
        for name in columns
    }
    odd = engine.stage(
        f"""SELECT s._load_copy IS NOT NULL AS _load_stored, f._load_copy IS NOT NULL AS _load_fresh, {named(either)}
        FROM {sides[0]} AS s FULL JOIN {sides[1]} AS f ON {paired}
        WHERE s._load_copy IS NULL OR f._load_copy IS NULL OR NOT {close}"""
    )
    result = Verification(target.table.name, "", different=odd.rows)
    for has_stored, has_fresh, *values in _texts(engine, str(odd), list(columns)):
        now = "other floats" if has_stored and has_fresh else _THERE[has_fresh]
        result.examples.append(_example(_label(list(columns), values), "(row)", _THERE[has_stored], now))
    return result


def _texts(engine: Engine, rows: str, names: list[str]) -> list[tuple[Any, ...]]:
    texts = ", ".join(engine.cast(quote(name), TEXT) for name in names)
    return engine.query(f"SELECT _load_stored, _load_fresh, {texts} FROM {rows} ORDER BY 3, 1 LIMIT {_EXAMPLES}")


def _alike(stored: str, fresh: str, type_: str) -> str:
    """A sum of floats depends on the order of its terms, and so differs in its last digits from one run to the next."""
    alike = f"{stored} IS NOT DISTINCT FROM {fresh}"
    if type_ in FLOATS:
        alike += " OR " + is_true(f"abs({stored} - {fresh}) <= 1e-9 * least(abs({stored}), abs({fresh}))")
    return f"({alike})"


def _label(names: Sequence[str], values: Sequence[str | None]) -> str:
    return ", ".join(
        f"{name} = {'NULL' if value is None else value}" for name, value in zip(names, values, strict=True)
    )


def _example(row: str, name: str, stored: str | None, fresh: str | None, frozen: bool = False) -> dict[str, Any]:
    return {"row": row, "column": name, "stored": stored, "fresh": fresh, "frozen": frozen}
