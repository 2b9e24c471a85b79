"""The table that a load is about to change, seen as if it had its new columns already."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from loadstone.engines.base import Engine
from loadstone.model.change import Accepted, Thaw
from loadstone.model.hidden import (
    AT,
    DELIVERY,
    HASH,
    IS_CURRENT,
    LOAD_ID,
    LOAD_TS,
    MARK,
    PERIOD,
    REV,
    REV_OPEN,
    VALID_FROM,
    Mark,
)
from loadstone.model.layout import Layout
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.model.types import BIGINT, NATIVE, UNTYPED, digits, widen
from loadstone.sql.text import carried, column, listed, literal, named, qualified, quote, union_all
from loadstone.store import schema
from loadstone.store.ledger import State

UNKNOWN_SURROGATE = -1


@dataclass(frozen=True)
class Target:
    engine: Engine
    table: Table
    layout: Layout
    before: State | None
    deliveries: list[Delivery]
    """Those published so far, in order."""
    load: int
    now: datetime
    refolds: bool = False
    """Whether every row is to be worked out again."""
    forgets: bool = False
    """Whether earlier observations no longer count."""
    thaw: Thaw | None = None
    excerpted: tuple[str, str] | None = None
    """At the edge: copies of some of the rows, and of the aside's."""
    adopts: int = 0
    """If this load is an adoption: the id of its delivery."""

    @property
    def is_new(self) -> bool:
        """Whether no stored row can be carried over."""
        if self.before is None or self.adopts or self.before.definition["kind"] == "view":
            return True
        was, table = self.before.definition, self.table
        if (was["kind"], was.get("key", [])) != (table.kind, list(table.key)):
            return True
        old, new = self.before.layout.columns, self.layout.columns
        return any(self._is_retyped(name) and not widen(old[name], new[name]) for name in table.key)

    @property
    def is_replaced(self) -> bool:
        """Whether the table is built whole, since it cannot be altered into its new layout."""
        if self.before is None or self.is_new or self.forgets or self.refolds:
            return True
        old, new = self.before.layout, self.layout
        if self.table.is_derived:
            return list(old.stored().items()) != list(new.stored().items())
        return not old.stored().keys() <= new.stored().keys() or any(map(self._is_retyped, new.columns))

    @property
    def at_edge(self) -> "Target":
        """The same, for statements that run at the edge. Those cannot read the stored rows."""
        return replace(self, engine=self.engine.edge)

    @property
    def may_be_excerpted(self) -> bool:
        can_travel = not any(type_.startswith(NATIVE) for type_ in self.layout.columns.values())
        return self.engine.is_dear and can_travel and not self.is_replaced and self.thaw is None

    def excerpt(self, keys: str | None = None) -> "Target":
        """The same at the edge, with all that is stored of some keys, or of all."""
        engine, table, names = self.engine, self.table, list(self.layout.columns)
        aside = [*self.layout.observed, REV]
        sides = [(self.rows, carried(names))]
        sides += [(self.aside, {n: self.null(n) for n in names} | carried(aside))] if table.keeps_observations else []
        both = union_all(
            f"SELECT {named(columns)}, {side} AS _load_side "
            f"FROM {engine.restrict(rows, table.key, keys, table.nullable_key) if keys else rows} AS t"
            for side, (rows, columns) in enumerate(sides)
        )
        copy = engine.to_edge(both, self.layout.columns | {"_load_side": BIGINT})
        rows, others = (
            f"(SELECT {listed(some)} FROM {copy} WHERE _load_side = {n})" for n, some in enumerate((names, aside))
        )
        return replace(self.at_edge, excerpted=(rows, others))

    @property
    def hashes_here(self) -> bool:
        """Whether the stored hashes are this engine's, rather than the edge's."""
        return self.layout.hasher == self.engine.hasher

    @cached_property
    def adopted_past(self) -> int:
        """The id of the delivery that brought a history's past, if one did. It observes a key many times."""
        adoption = self.adopts or next((delivery.id for delivery in self.deliveries if delivery.adopted), 0)
        return adoption if self.table.kind == "history" else 0

    @property
    def observation_identity(self) -> list[str]:
        own_times = [AT] if self.adopted_past else []
        return list(dict.fromkeys([*self.table.key, DELIVERY, *self.table.version, *own_times]))

    def is_after_all(self, time: datetime) -> bool:
        return all(delivery.time < time for delivery in self.deliveries)

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that tell a keyed table's rows apart."""
        return (*self.table.key, VALID_FROM) if self.table.kind == "history" else self.table.key

    @property
    def compared(self) -> list[str]:
        """The columns in which a difference makes another row, or in history another version."""
        table = self.table
        if table.kind != "history":
            return [name for name in self.layout.values if name not in table.exclude or name in table.version]
        return [name for name in self.layout.values if name not in (*table.exclude, *table.version, *table.type1)]

    @property
    def before_lookups(self) -> list[str]:
        """The columns that a kind gives."""
        return [*self.layout.observed, *(PERIOD if self.table.kind == "history" else ())]

    @property
    def last_surrogate(self) -> int:
        return self.before.last_surrogate if self.before else 0

    @property
    def stamp(self) -> dict[str, str]:
        """The bookkeeping of a row that this load writes."""
        load = self.engine.cast(str(self.load), self.layout.columns[LOAD_ID])
        stamp = {LOAD_ID: load, LOAD_TS: literal(self.now), REV: load}
        return stamp | {REV_OPEN: self.null(REV_OPEN)} if REV_OPEN in self.layout.columns else stamp

    @property
    def rows(self) -> str:
        """The stored rows, but for the unknown row."""
        if self.excerpted:
            return self.excerpted[0]
        rows = self.widened(None if self.is_new else self.table.name, list(self.layout.columns))
        return rows if self.is_member("t") == "TRUE" else f"(SELECT * FROM {rows} AS t WHERE {self.is_member('t')})"

    @property
    def aside(self) -> str:
        if self.excerpted:
            return self.excerpted[1]
        forgotten = self.is_new or self.forgets
        return self.widened(None if forgotten else schema.aside(self.table.name), [*self.layout.observed, REV])

    @property
    def observations(self) -> str:
        """All that is known to have been observed."""
        observed = listed(self.layout.observed)
        shown = "FALSE" if self.forgets else f"{MARK} = {literal(Mark.ROW)}"
        return union_all(
            [f"SELECT {observed} FROM {self.rows} AS t WHERE {shown}", f"SELECT {observed} FROM {self.aside} AS a"]
        )

    @property
    def nothing(self) -> str:
        return self.widened(None, list(self.layout.columns))

    def counting(self, accepted: Accepted) -> list[Delivery]:
        """The deliveries that count once this load is published, in order."""
        retracted = {delivery.id for delivery in accepted.retracted}
        staying = (delivery for delivery in self.deliveries if delivery.id not in retracted)
        return sorted([*staying, *accepted.deliveries], key=lambda delivery: delivery.order)

    def is_frozen(self, name: str) -> bool:
        """Whether a stored row keeps its value in a column. One that the column is new to has none to keep."""
        mutable, had = self.table.mutable, self.before and name in self.before.layout.columns
        return mutable is not None and name not in (*mutable, *self.table.key) and bool(had)

    def frozen_in(self, old: str) -> str:
        """Of some stored rows, those whose frozen values stand, and those that a thaw puts in others' place."""
        if self.thaw is None:
            return old
        columns = listed(self.layout.columns)
        stands = f"NOT {self.has_key_in('t', self.thaw.keys)}" if self.thaw.keys else "FALSE"
        others = [f"SELECT {columns} FROM {self.thaw.rows} AS t"] if self.thaw.rows else []
        return union_all([f"SELECT {columns} FROM {old} AS t WHERE {stands}", *others])

    def is_member(self, row: str) -> str:
        if not self.table.surrogate or not (self.table.has_unknown_row or self._had_unknown_row):
            return "TRUE"
        return f"{column(self.table.surrogate, row)} IS DISTINCT FROM {UNKNOWN_SURROGATE}"

    @property
    def _had_unknown_row(self) -> bool:
        return self.before is not None and self.before.definition.get("unknown_row", False) is not False

    def is_current(self, row: str) -> str:
        return column(IS_CURRENT, row) if self.table.kind == "history" else "TRUE"

    def has_key_in(self, row: str, relation: str) -> str:
        return self.engine.among(self.table.key, row, relation, self.table.nullable_key)

    def same_key(self, left: str, right: str) -> str:
        return self.engine.equal(self.table.key, left, right, self.table.nullable_key)

    def null(self, name: str) -> str:
        return self.engine.cast("NULL", self.layout.columns[name])

    def hash(self) -> str:
        return self.engine.row_hash({quote(name): type_ for name, type_ in self.layout.hashed_types.items()})

    def digest(self) -> str:
        """A hash of the compared columns."""
        # The warehouse may not spell JSON as the edge did, so that equal values there had different hashes here.
        is_faithful = self.hashes_here or not any(
            "JSON" in type_ or "[" in type_ for type_ in self.layout.hashed_types.values()
        )
        if self.compared == self.layout.hashed and self.table.mutable is None and is_faithful:
            return HASH
        compared = {quote(name): self.layout.columns[name] for name in self.compared if name not in self.table.key}
        return self.engine.row_hash(compared) if compared else "0"

    def _is_retyped(self, name: str) -> bool:
        """Whether a column that is made afresh, rather than converted, has another type now."""
        if self.before is None or not (self.table.is_derived or self.forgets or name not in self.layout.values):
            return False
        return self.before.layout.columns.get(name, UNTYPED) not in (UNTYPED, self.layout.columns[name])

    def widened(self, stored: str | None, names: list[str]) -> str:
        """A stored table, or nothing, `converted` and with hashes of the new columns."""
        if stored is None or self.before is None:
            return self.engine.nothing({name: self.layout.columns[name] for name in names})
        old = self.before.layout
        if old == self.layout and not old.concealed:
            return qualified(stored)
        rows = self.converted(stored, names)
        if self.layout.hashes_like(old) or HASH not in names:
            return rows
        if self.hashes_here:
            return f"(SELECT {named(carried(names) | {HASH: self.hash()})} FROM {rows} AS t)"
        identity = self.observation_identity
        return f"""(SELECT {named(carried(names, "t") | carried([HASH], "h"))} FROM {rows} AS t
            LEFT JOIN {self.edge_hashes} AS h ON {self.engine.equal(identity, "t", "h", identity)})"""

    def converted(self, stored: str, names: list[str], also: Sequence[str] = ()) -> str:
        """A stored table's columns with their new names and types, and `also` some others as they are."""
        old = self.before.layout if self.before else self.layout

        def converted(name: str) -> str:
            was, type_, source = old.columns.get(name, UNTYPED), self.layout.columns[name], quote(old.physical(name))
            is_needed = name in self.table.key or self.is_frozen(name)
            if self.forgets and was != type_ and digits(was) and digits(type_):
                return self.engine.exactly(source, was, type_)
            if was == UNTYPED or (self._is_retyped(name) and widen(was, type_) != type_ and not is_needed):
                return self.null(name)
            return source if was == type_ else self.engine.cast(source, type_)

        return f"(SELECT {named({name: converted(name) for name in names} | carried(also))} FROM {qualified(stored)})"

    @cached_property
    def edge_hashes(self) -> str:
        """Each stored observation's identity with its hash in the new layout, which only the edge can work out."""
        identity = self.observation_identity
        names = list(dict.fromkeys([*identity, *self.layout.hashed]))
        shown, aside = (
            self.converted(each, [*names, MARK]) for each in (self.table.name, schema.aside(self.table.name))
        )
        stored = union_all(
            [f"SELECT * FROM {shown} AS t WHERE {MARK} = {literal(Mark.ROW)}", f"SELECT * FROM {aside} AS a"]
        )
        rows = self.engine.to_edge(stored, {name: self.layout.columns[name] for name in names})
        return self.engine.from_edge(f"(SELECT {listed(identity)}, {self.at_edge.hash()} AS {HASH} FROM {rows} AS o)")
