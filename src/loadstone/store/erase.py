"""Rewriting all that is stored of a table, its past too. The writes must be made within a transaction."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from loadstone.engines.base import Engine, Staged, Write
from loadstone.model.hidden import HASH, is_hidden
from loadstone.model.table import Table
from loadstone.model.types import TEXT, Columns, widen
from loadstone.sql.text import carried, listed, literal, named, one_of, qualified, quote, union_all
from loadstone.store import schema
from loadstone.store.ledger import Ledger, as_json


@dataclass(frozen=True)
class Sign:
    """Tells rows by their values in some columns."""

    columns: Columns
    values: str
    nullable: Collection[str] = ()

    def renamed(self, names: Mapping[str, str]) -> "Sign":
        values = f"(SELECT {named({names[name]: quote(name) for name in self.columns})} FROM {self.values} AS v)"
        columns = {names[name]: type_ for name, type_ in self.columns.items()}
        return Sign(columns, values, [names[name] for name in self.nullable])

    def fitted(self, engine: Engine, types: Columns) -> "Sign":
        """The same, with values that columns of those types can be compared with."""
        values, columns = self.values, dict(self.columns)
        misfits = [name for name, type_ in columns.items() if type_ == TEXT != types[name]]
        if parsed := {name: types[name] for name in misfits if not types[name][0].islower()}:
            tried = {name: f"TRY_CAST({quote(name)} AS {type_})" for name, type_ in parsed.items()}
            near = engine.to_edge(values, columns)
            values = engine.from_edge(f"(SELECT {named(carried(columns) | tried)} FROM {near} AS v)")
        columns |= {name: types[name] for name in columns if name in misfits or _holds(types[name], columns[name])}
        return replace(self, columns=columns, values=f"(SELECT {named(engine.typed(columns))} FROM {values} AS v)")


class Stores:
    """A table, its aside, and their journals. Columns go by their physical names."""

    def __init__(self, engine: Engine, ledger: Ledger, table: Table, present: Collection[str]) -> None:
        self.engine, self.table, self.layout = engine, table, ledger.states[table.name].layout
        self.journals = schema.journals(table.name, present)
        beside = [schema.aside(table.name), schema.aside_journal(table.name)] if table.keeps_observations else []
        self.names = [table.name, *beside, *self.journals]
        self.written: set[str] = set()

    @cached_property
    def columns(self) -> dict[str, Columns]:
        return {name: self.engine.describe(qualified(name)) for name in self.names}

    @property
    def types(self) -> Columns:
        return self.columns[self.table.name]

    def lacking(self, names: Iterable[str]) -> list[int]:
        """The loads that started the journals which lack some of these columns."""
        return [since for journal, since in self.journals.items() if set(names) - self.columns[journal].keys()]

    def rows(self, names: Sequence[str], stores: Iterable[str] | None = None) -> str:
        """Some columns of every row, from each store that has them all."""
        having = (each for each in stores or self.names if self.columns[each].keys() >= set(names))
        return self._union({each: qualified(each) for each in having}, names)

    def scrub(self, sign: Sign, blanked: Collection[str] | None) -> tuple[str, int]:
        """Remove the rows that have a sign or, if `blanked` names any columns, only empty those.

        Gives the rows as they were, and how many of them were the table's own.
        """
        engine, found = self.engine, dict[str, Staged]()
        for store, columns in self.columns.items():
            if columns.keys() >= sign.columns.keys():
                values = sign.fitted(engine, columns).values
                has_it = engine.among(sign.columns, "t", values, sign.nullable)
                rows = found[store] = engine.stage(f"SELECT * FROM {qualified(store)} AS t WHERE {has_it}")
                if rows.rows:
                    left = None if blanked is None else self._emptied(rows, columns, blanked)
                    removal = [columns, left, str(rows), list(sign.columns), list(sign.nullable)]
                    engine.carry_out([Write("apply", store, removal)])
                    self.written.add(store)
        rows_before = self._union({store: str(rows) for store, rows in found.items()}, list(self.types))
        return rows_before, found[self.table.name].rows

    def _emptied(self, rows: Staged, columns: Columns, blanked: Collection[str]) -> str:
        engine, layout = self.engine, self.layout
        # Nothing tells any more where a column came from that the table has lost.
        gone = (name for name in columns if name in blanked or not (name in self.types or is_hidden(name)))
        left = carried(columns) | {name: engine.cast("NULL", columns[name]) for name in gone}
        hashed = {layout.physical(name): type_ for name, type_ in layout.hashed_types.items()}
        if HASH in columns and hashed.keys() & set(blanked) and hashed.keys() <= columns.keys():
            left[HASH] = engine.row_hash({left[name]: type_ for name, type_ in hashed.items()})
        return f"(SELECT {named(left)} FROM {rows} AS t)"

    def _union(self, relations: Mapping[str, str], names: Sequence[str]) -> str:
        def value(name: str, had: Columns) -> str:
            is_there = name in had and _holds(self.types[name], had[name])
            return self.engine.cast(quote(name) if is_there else "NULL", self.types[name])

        return union_all(
            f"SELECT {named({name: value(name, self.columns[store]) for name in names})} FROM {rows} AS t"
            for store, rows in relations.items()
        )


def _holds(type_: str, other: str) -> bool:
    return type_ in (TEXT, widen(type_, other))


def hush(engine: Engine, tables: Collection[str]) -> None:
    """Take the text out of some tables' messages and warnings, which may quote rows in any form."""
    columns, note = schema.TABLES[schema.LOADS], "An erasure has removed this text."
    has_message, has_warnings = one_of("status", ("held", "failed")), "warnings <> '[]'"
    texts = {
        "message": f"CASE WHEN {has_message} THEN {literal(note)} ELSE message END",
        "warnings": f"CASE WHEN {has_warnings} THEN {literal(as_json([note]))} ELSE warnings END",
    }
    loads = f"{qualified(schema.LOADS)} WHERE {one_of('table_name', tables)} AND ({has_message} OR {has_warnings})"
    hushed = engine.stage(f"SELECT {named(carried(columns) | texts)} FROM (SELECT {listed(columns)} FROM {loads}) AS t")
    if hushed.rows:
        engine.carry_out([Write("apply", schema.LOADS, [columns, str(hushed), str(hushed), ["load_id"]])])
