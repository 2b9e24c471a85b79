"""The leaves of the tree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from loadstone.derive.incremental.tree import node
from loadstone.derive.incremental.tree.formula import Column, ColumnSet, Formula, Trait
from loadstone.derive.incremental.tree.node import Keys, Moment, Node, select_list, with_terms
from loadstone.derive.incremental.tree.periods import time_ranges
from loadstone.engines.base import Engine, Staged
from loadstone.model.types import TEXT, Columns
from loadstone.sql.text import quote

_EQUAL_YET_DIFFERENT = ("INTERVAL", "DOUBLE", "FLOAT")
"""A month equals 30 days, and 0.0 equals -0.0, but a query can tell them apart."""


@dataclass(frozen=True)
class Input:
    """A table that a query reads. Every relation has exactly its `columns`."""

    columns: Columns
    rows: str
    key: tuple[str, ...] = ()
    """Unique and never NULL."""
    size: int = 0
    added: str | None = None
    removed: str | None = None
    """The change, such that before = rows - added + removed. A row may be in both."""
    before: str | None = None
    """The table as the reader last saw it, if it has changed since."""

    @property
    def changed(self) -> bool:
        return self.before is not None


class Scan(Node):
    def __init__(self, columns: Iterable[Column], name: str, table: Input) -> None:
        super().__init__(columns)
        self.name, self.table = name, table
        self.names = dict(zip(self.columns, table.columns, strict=True))
        self.changed = table.changed
        self.costly = table.size >= node.LARGE_TABLE

    def rows(self, at: Moment, wanted: ColumnSet, keys: Keys | None) -> str:
        source = self.table.before if at.past and self.table.before else self.table.rows
        rows = f"({self._select(with_terms(wanted, keys), source)})"
        if self.costly and keys and (ranges := time_ranges(at, keys)):
            rows = f"(SELECT * FROM {rows} AS _rows WHERE {ranges})"
        return at.restrict(rows, wanted & self.own, keys)

    def gains(self, at: Moment, wanted: ColumnSet) -> list[str]:
        feed = self.feed(at)
        return [f"({self._select(wanted, str(feed))} WHERE _load_net {'<' if at.past else '>'} 0)"] if feed.rows else []

    def feed(self, at: Moment) -> Staged:
        """The rows that have come or gone, as far as the query can tell, each as many times as it has."""
        return at.stage(self._netted_feed(at.engine, at.used))

    @property
    def linear(self) -> bool:
        return True

    def unique(self, columns: ColumnSet) -> bool:
        return bool(self.table.key) and {self.names.get(column) for column in columns} >= set(self.table.key)

    def _select(self, wanted: ColumnSet, source: str) -> str:
        renamed = (f"{quote(name)} AS {column}" for column, name in self.names.items() if column in wanted)
        return f"SELECT {select_list(renamed)} FROM {source} AS _table"

    def _netted_feed(self, engine: Engine, used: ColumnSet) -> str:
        names = [name for column, name in self.names.items() if column in used]
        leading = "".join(f"{quote(name)}, " for name in names)
        signed = " UNION ALL ".join(
            f"SELECT {leading}{sign} AS _load_sign FROM {rows} AS _change"
            for rows, sign in ((self.table.added, 1), (self.table.removed, -1))
            if rows
        )
        spellings = [
            engine.cast(quote(name), TEXT)
            if any(t in self.table.columns[name] for t in _EQUAL_YET_DIFFERENT)
            else quote(name)
            for name in names
        ]
        alike = f"PARTITION BY {', '.join(spellings)}" if names else ""
        copy = engine.row_number(f"PARTITION BY {', '.join([*spellings, '_load_sign'])}")
        return f"""SELECT {leading}_load_net FROM (
            SELECT *, sum(_load_sign) OVER ({alike}) AS _load_net, {copy} AS _load_copy FROM ({signed}) AS _feed
        ) AS _netted WHERE _load_copy <= _load_net * _load_sign"""


class Verbatim(Node):
    """A relation that is taken as written, since nothing that it reads has changed."""

    def __init__(self, columns: Iterable[Column], relation: Formula) -> None:
        super().__init__(columns)
        self.relation = relation

    def rows(self, at: Moment, wanted: ColumnSet, keys: Keys | None) -> str:
        rows = at.engine.renamed(self.relation.sql(at), [column.name for column in self.columns])
        return at.restrict(rows, wanted & self.own, keys)

    def gains(self, at: Moment, wanted: ColumnSet) -> list[str]:
        return []

    def formulas(self, wanted: ColumnSet) -> Sequence[Formula]:
        return [self.relation]

    def traceable(self, column: Column) -> bool:
        return Trait.UNSTEADY not in column.traits
