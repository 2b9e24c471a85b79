"""The general plan: find the stored rows that a change reaches, and compute those again."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from loadstone.derive.incremental.plans import cost
from loadstone.derive.incremental.plans.indexes import indexes
from loadstone.derive.incremental.tree.formula import ColumnSet, Formula
from loadstone.derive.incremental.tree.node import Keys, Moment, Node, TooMuch, Unsupported
from loadstone.derive.incremental.tree.selects import Partitioned
from loadstone.engines.base import Engine, Staged
from loadstone.model.errors import StatementError
from loadstone.model.types import FLOATS, NATIVE, UNTYPED, Columns
from loadstone.sql.text import listed, named, no_rows


@dataclass(frozen=True)
class Refresh:
    """Outside `touched`, the query's result is what it was."""

    touched: Staged
    """Distinct values of the plan's `columns`, in which NULL equals NULL."""
    rows: str
    """A relation of exactly those rows of the fresh result whose `columns` are in `touched`."""


class Plan:
    def __init__(self, root: Node, outputs: Columns, key: Sequence[str], stored: str | None) -> None:
        self._root, self._outputs = root, outputs
        self._stored = stored and f"(SELECT {listed(outputs)} FROM {stored} AS _stored)"
        self._named = dict(zip(outputs, root.columns, strict=False))
        self.columns = self._choose_columns(key)
        """The outputs by which stored rows are replaced."""
        self.unique = bool(key) and root.unique(self._columns_called(key))
        """Whether the key is sure to be unique in the result."""

    @property
    def reason(self) -> str:
        parts = "groups" if isinstance(self._root, Partitioned) else "rows"
        return f"recomputes the {parts} of ({', '.join(self.columns)}) that a change reaches"

    @property
    def indexes(self) -> dict[str, set[tuple[str, ...]]]:
        """For each input, the plain columns by which its rows are looked for."""
        return indexes(self._root, self._looked_for)

    def refresh(self, engine: Engine, force: bool = False) -> Refresh | None:
        """What to replace. None if it takes a full computation or, unless forced, if that costs less."""
        used = self._root.used(self._root.own).union(*(node.used(columns) for node, columns in self._looked_for))
        now = Moment(engine, used, math.inf if force else cost.budget(self._root))
        try:
            if self._stored and cost.is_cheaper_in_full(now, self._root, self._stored, self._reread):
                return None
            refresh = self._refresh(now)
            # Where statements are dear, a type may stand for several, and the rows are cast to it instead.
            if not (force or engine.is_dear or engine.describe(refresh.rows) == self._outputs):
                return None
            rows = engine.stage(f"SELECT * FROM {engine.as_stored(refresh.rows, self._outputs)} AS _fresh")
            return Refresh(refresh.touched, str(rows))
        except TooMuch:
            return None
        except StatementError:
            # The user's own text may still run, and if not, its error is the one to show.
            if force:
                raise
            return None

    @property
    def _looked_for(self) -> list[tuple[Node, ColumnSet]]:
        """The nodes whose rows it asks for, each with the columns by which it does."""
        return [(self._root, self._columns_called(self.columns))]

    @property
    def _reread(self) -> list[Node]:
        """The nodes whose rows it computes once it knows what the change reaches, as often as it does."""
        return [self._root]

    def _refresh(self, now: Moment) -> Refresh:
        changes = now.changes(self._root, self._columns_called(self.columns))
        if not changes:
            return self._nothing(now)
        touched = now.keys(changes, self._terms).table
        return Refresh(touched, self._fresh(now, touched))

    def _nothing(self, now: Moment) -> Refresh:
        nulls = {name: _null(now.engine, type_) for name, type_ in self._outputs.items()}
        nothing = no_rows(nulls)
        return Refresh(self._values_in(now, nothing), nothing)

    def _fresh(self, now: Moment, touched: Staged) -> str:
        if self._is_most_of_result(now, touched):
            raise TooMuch
        rows = now.rows(self._root, self._root.own, Keys(touched, self._terms))
        return f"(SELECT {named({name: str(column) for name, column in self._named.items()})} FROM {rows} AS _fresh)"

    def _is_most_of_result(self, now: Moment, touched: Staged) -> bool:
        if not self._stored or now.budget == math.inf:
            return False
        enough = math.ceil(touched.rows / cost.WORTHWHILE_SHARE)
        return now.engine.count(f"(SELECT 1 FROM {self._stored} AS _stored LIMIT {enough})") < enough

    def _values_in(self, now: Moment, *relations: str) -> Staged:
        selects = (f"SELECT DISTINCT {listed(self.columns)} FROM {rows} AS _rows" for rows in relations)
        return now.stage(" UNION DISTINCT ".join(selects))

    def _within(self, now: Moment, rows: str, touched: Staged) -> str:
        return now.engine.restrict(rows, self.columns, touched, self.columns)

    def _without(self, now: Moment, rows: str, touched: Staged) -> str:
        is_touched = now.engine.among(self.columns, "_all", str(touched), self.columns)
        return f"(SELECT * FROM {rows} AS _all WHERE NOT {is_touched})"

    def _choose_columns(self, key: Sequence[str]) -> tuple[str, ...]:
        if self._root.changed or (isinstance(self._root, Partitioned) and not self._root.by):
            self._root.check()
        names = [name for name in key or self._named if self._root.traceable(self._named[name])]
        if not names:
            raise Unsupported(f"{'its key' if key else 'each of its columns'} depends on other rows than its own")
        if isinstance(self._root, Partitioned):
            names = [name for name in names if self._named[name] in self._root.steady] or names
        return self._fewest(names)

    def _fewest(self, names: list[str]) -> tuple[str, ...]:
        if enough := self._root.key_among([self._named[name] for name in names]):
            return tuple(name for name in names if self._named[name] in enough)
        return tuple([name for name in names if _is_simple(self._outputs[name])] or names)

    @property
    def _terms(self) -> dict[str, Formula]:
        return {name: Formula.of(self._named[name]) for name in self.columns}

    def _columns_called(self, names: Iterable[str]) -> ColumnSet:
        return frozenset(self._named[name] for name in names)


def _is_simple(type_: str) -> bool:
    return (
        type_ not in (*FLOATS, "JSON") and not type_.endswith("]") and not type_.startswith(("STRUCT", "MAP", NATIVE))
    )


def _null(engine: Engine, type_: str) -> str:
    return "NULL" if type_ == UNTYPED else engine.cast("NULL", type_)
