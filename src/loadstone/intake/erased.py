"""Keeps erased keys from returning. Only a salted digest of each is stored, and always worked out at the edge."""

from dataclasses import replace

from loadstone.engines.base import Engine
from loadstone.intake.reading.cells import Cell
from loadstone.intake.shape import Rows
from loadstone.model.hidden import FILTERED
from loadstone.model.source import Files
from loadstone.model.table import Table
from loadstone.model.types import FLOATS, INSTANT, TEXT, Columns, digits, is_time
from loadstone.sql.text import any_of, carried, is_true, listed, literal, named, qualified, quote
from loadstone.store import schema
from loadstone.store.ledger import State


def digest(salt: str, key: Columns) -> str:
    """An expression for the edge. Stored digests depend on it, so it must never change."""
    texts = (_spelled(quote(name), type_) for name, type_ in key.items())
    parts = (f"coalesce(strlen({text}) || ':' || {text}, '-')" for text in texts)
    return f"sha256({' || '.join([literal(salt), *parts])})"


def _spelled(value: str, type_: str) -> str:
    """The same text for a value in each type that its column can widen to: 7, 7.00 and '7'; a date and its midnight."""
    text = f"CAST({value} AS {TEXT})"
    if digits(type_) or type_ in (*FLOATS, "numeric"):
        return rf"regexp_replace({text}, '\.0*$|(\.\d*[1-9])0+$', '\1')"
    if type_ == INSTANT:
        day = f"CAST({value} AS DATE)"
        return f"CASE WHEN {value} = {day} THEN CAST({day} AS {TEXT}) ELSE CAST(epoch_us({value}) AS {TEXT}) END"
    return f"regexp_replace({text}, ' 00:00:00$', '')" if is_time(type_) else text


def filtered(engine: Engine, near: Engine, table: Table, state: State | None, rows: Rows) -> Rows:
    """Shaped rows, among which those of erased keys are FILTERED. `near` is the engine that has them."""
    for salt, key in _keys(table, state, rows.columns).items():
        arriving = near.to_edge(f"(SELECT DISTINCT {listed(key)} FROM {rows.relation} AS r)", key)
        found = engine.edge.stage(f"SELECT * FROM {arriving} AS r WHERE {_is_erased(engine, table, salt, key)}")
        if found.rows:
            erased = f"(SELECT {named(near.typed(key))} FROM {near.from_edge(str(found))} AS k)"
            nullable = table.nullable_key if table.key else key
            columns = carried(near.describe(rows.relation))
            columns[FILTERED] = any_of([FILTERED, is_true(near.among(key, "r", erased, nullable))])
            rows = replace(rows, relation=f"(SELECT {named(columns)} FROM {rows.relation} AS r)")
    return rows


def without_rejects(engine: Engine, table: Table, state: State | None, rejects: str) -> str:
    """Rejects that are at the edge, but for those of erased keys."""
    for salt, key in _keys(table, state, state.layout.columns if state else {}).items():
        keyed = f"(SELECT r AS _load_reject, {named(cells(table, key))} FROM {rejects} AS r)"
        rejects = f"(SELECT _load_reject.* FROM {keyed} WHERE NOT {_is_erased(engine, table, salt, key)})"
    return rejects


def cells(table: Table, columns: Columns) -> dict[str, str]:
    """Expressions for the edge that read columns from a reject's `data`. They give NULL for what cannot be read."""
    options = table.files or Files(files="*")

    def cell(name: str, type_: str) -> str:
        text = f"CASE WHEN json_valid(data) THEN json_extract_string(data, {literal(f'/{name}')}) END"
        return text if type_[0].islower() else Cell(text, TEXT, options).value(type_, declared=True)

    return {name: cell(name, type_) for name, type_ in columns.items()}


def _keys(table: Table, state: State | None, columns: Columns) -> dict[str, Columns]:
    """By salt. Where a query now gives its key under other names, those stand for the ones that were erased by."""
    erased = state.erased if state else {}
    keys = {salt: names if columns.keys() >= set(names) else table.key for salt, names in erased.items()}
    return {salt: {name: columns[name] for name in names} for salt, names in keys.items() if names}


def _is_erased(engine: Engine, table: Table, salt: str, key: Columns) -> str:
    stored = f"(SELECT digest FROM {qualified(schema.ERASED)} WHERE table_name = {literal(table.name)})"
    return f"{digest(salt, key)} IN (SELECT digest FROM {engine.to_edge(stored, {'digest': TEXT})} AS e)"
