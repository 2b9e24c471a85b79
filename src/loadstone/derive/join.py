"""One lookup: which rows of its table match a row, and what the row gets if no single one does."""

from collections.abc import Iterable
from dataclasses import dataclass

from loadstone.engines.base import Engine
from loadstone.model.errors import ProjectError, nearest
from loadstone.model.hidden import IS_CURRENT, VALID_FROM, VALID_TO
from loadstone.model.table import Lookup, Table
from loadstone.model.types import INTEGER, TEXT, UNTYPED, Columns
from loadstone.sql.text import all_of, column, listed, literal, quote, taken
from loadstone.store.target import UNKNOWN_SURROGATE

_FOUND, _VALUE = "_load_found", "_load_value"


@dataclass(frozen=True)
class Dimension:
    """The table that a lookup reads."""

    rows: str
    columns: Columns
    table: Table | None = None
    changed: bool = False
    feed: tuple[str, str] | None = None
    """The rows added and removed since the last load, where they are known."""


@dataclass(frozen=True)
class Join:
    engine: Engine
    name: str
    lookup: Lookup
    ours: Columns
    dimension: Dimension
    take: str
    at: str | None

    @classmethod
    def of(cls, engine: Engine, table: Table, name: str, ours: Columns, dimension: Dimension, at: str | None) -> "Join":
        lookup = table.lookups[name]
        take = lookup.take or (dimension.table.surrogate if dimension.table else None)
        if take is None:
            raise ProjectError(f"{table.place('lookups', name)}: {lookup.table} has no surrogate. Say what to `take`.")
        wanted = {take: "take", **dict.fromkeys(lookup.by.values(), "by")}
        for missing, key in (wanted | dict.fromkeys((VALID_FROM, VALID_TO) if at else (), "at")).items():
            if missing not in dimension.columns:
                raise ProjectError(
                    f"{table.place('lookups', name, key)}: {lookup.table} has no column {missing}. "
                    + nearest(missing, dimension.columns)
                )
        engine.edge.require_fit(lookup.unknown, dimension.columns[take], table.place("lookups", name, "unknown"))
        return cls(engine, name, lookup, ours, dimension, take, at)

    @property
    def type(self) -> str:
        taken = self.dimension.columns[self.take]
        return TEXT if taken == UNTYPED and self.lookup.unknown is not None else taken

    @property
    def takes_surrogate(self) -> bool:
        return self.dimension.table is not None and self.take == self.dimension.table.surrogate

    @property
    def has_unknown(self) -> bool:
        """Whether a row with no single match gets a value, rather than holding the load."""
        other = self.dimension.table
        return self.lookup.allows_unknown or (self.takes_surrogate and other is not None and other.has_unknown_row)

    @property
    def used(self) -> list[str]:
        """The other table's columns that it reads."""
        return [*dict.fromkeys([*self.lookup.by.values(), self.take, *((VALID_FROM, VALID_TO) if self.at else ())])]

    def candidates(self, rows: str, also: Iterable[str] = ()) -> str:
        other, conditions = self.dimension.table, []
        if other and other.kind == "history" and not self.at and not self._is_by_surrogate:
            conditions.append(IS_CURRENT)
        if other and other.surrogate and other.has_unknown_row:
            conditions.append(f"{quote(other.surrogate)} <> {UNKNOWN_SURROGATE}")
        return f"(SELECT {listed(dict.fromkeys([*self.used, *also]))} FROM {rows} AS d WHERE {all_of(conditions)})"

    def on_keys(self, row: str) -> str:
        """Whether a row matches the candidate `d`, whatever its period."""
        nullable = self.dimension.table.nullable_key if self.dimension.table else ()
        conditions = []
        for ours, theirs in self.lookup.by.items():
            sides = self.engine.comparable(
                column(ours, row), self.ours[ours], column(theirs, "d"), self.dimension.columns[theirs]
            )
            conditions.append((" IS NOT DISTINCT FROM " if theirs in nullable else " = ").join(sides))
        return all_of(conditions)

    def on(self, row: str) -> str:
        """Whether a row, which must be `timed`, matches the candidate `d`."""
        at = column(self._moment, row)
        in_period = f" AND {at} >= d.{VALID_FROM} AND (d.{VALID_TO} IS NULL OR {at} < d.{VALID_TO})"
        return self.on_keys(row) + (in_period if self.at else "")

    def timed(self, rows: str) -> str:
        return f"(SELECT *, {self.at} AS {quote(self._moment)} FROM {rows} AS _row)" if self.at else rows

    def matched(self, rows: str) -> tuple[str, str, str]:
        """A FROM clause in which `r` is each of `rows` once; the value that it gets; and its number of matches."""
        engine, candidates, probes = self.engine, self.candidates(self.dimension.rows), self.timed(rows)
        if self._is_certain:
            source = f"{probes} AS r LEFT JOIN (SELECT *, 1 AS {_FOUND} FROM {candidates} AS d) AS d ON {self.on('r')}"
            value, found = column(self.take, "d"), f"coalesce(d.{_FOUND}, 0)"
        else:
            probe = [*self.lookup.by, *([self._moment] if self.at else [])]
            nullable = self.lookup.by if self.dimension.table and self.dimension.table.nullable_key else ()
            any_value = engine.any_value(column(self.take, "d"))
            source = f"""{probes} AS r LEFT JOIN (
                SELECT {taken(probe, "p")}, {any_value} AS {_VALUE}, count(*) AS {_FOUND}
                FROM (SELECT DISTINCT {listed(probe)} FROM {probes} AS p) AS p JOIN {candidates} AS d ON {self.on("p")}
                GROUP BY {listed(probe, "p")}) AS d ON {engine.equal(probe, "r", "d", nullable)}"""
            value, found = f"d.{_VALUE}", f"least(coalesce(d.{_FOUND}, 0), 2)"
        unknown = UNKNOWN_SURROGATE if self.has_unknown and not self.lookup.allows_unknown else self.lookup.unknown
        instead = engine.cast(literal(unknown), self.type)
        return source, f"CASE WHEN {found} = 1 THEN {value} ELSE {instead} END", engine.cast(found, INTEGER)

    @property
    def _moment(self) -> str:
        return f"_load_at_{self.name}"

    @property
    def _is_certain(self) -> bool:
        """Whether no row can have several matches."""
        other = self.dimension.table
        return self._is_by_surrogate or bool(other and other.key and set(other.key) <= set(self.lookup.by.values()))

    @property
    def _is_by_surrogate(self) -> bool:
        """A surrogate names one version, whether current or not."""
        return self.dimension.table is not None and self.dimension.table.surrogate in self.lookup.by.values()
