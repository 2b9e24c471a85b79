"""Rows that look into another relation: through a subquery, or an outer, semi or anti join."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from loadstone.derive.incremental.tree.formula import Column, ColumnSet, Formula, Link, Trait, columns_of
from loadstone.derive.incremental.tree.node import Moment, Node, Unsupported, select_list


@dataclass(frozen=True)
class Probe:
    """An outer row depends on only those rows of `source` that meet some conditions together with it."""

    source: Node
    conditions: Sequence[Formula]

    @property
    def columns(self) -> ColumnSet:
        return columns_of(self.conditions)

    def meets(self, rows: str) -> Formula:
        """The condition under which an outer row depends on any of these rows."""
        return Formula.of(f"EXISTS (SELECT 1 FROM {rows} AS _probed WHERE ", all_hold(self.conditions), ")")


@dataclass(frozen=True)
class DoubtfulProbe(Probe):
    """The probe of an IN whose NULL differs from FALSE, as in NOT IN. A NULL on either side meets everything."""

    operand: Formula
    values: Sequence[Column]

    @property
    def columns(self) -> ColumnSet:
        return self.operand.columns.union(self.values)

    def meets(self, rows: str) -> Formula:
        return Formula.of(
            "coalesce(", self.operand, f" IN (SELECT {select_list(self.values)} FROM {rows} AS _probed), TRUE)"
        )


@dataclass(frozen=True, eq=False)
class Subquery:
    root: Node
    columns: Sequence[Column]
    """The columns whose values count. For EXISTS there are none."""
    operand: Formula | None = None
    """What is looked for in it, by IN."""
    filters: bool = False
    """Whether that IN is a whole condition of a WHERE, so that NULL is as good as FALSE."""

    @property
    def traits(self) -> Trait:
        return Formula.of(*self.columns).traits

    def sql(self, at: Moment) -> str:
        return f"SELECT {select_list(self.columns)} FROM {at.rows(self.root, frozenset(self.columns))} AS _subquery"

    @cached_property
    def probe(self) -> Probe | None:
        """How it picks the rows that an outer row depends on. None if any row may matter to every outer row."""
        if self.root.free:
            return self._correlation()
        if not self.operand or not self.operand.plain:
            return None
        if not self.filters or len(self.columns) > 1:
            return DoubtfulProbe(self.root, (), self.operand, self.columns)
        return Probe(self.root, [equality(self.operand, Formula.of(*self.columns))])

    def check(self) -> None:
        if not self.probe:
            raise Unsupported("every row depends on a subquery whose input has changed")
        self.probe.source.check()

    def _correlation(self) -> Probe | None:
        """Whatever a subquery does above its correlated filter, it does to the rows that the filter lets through."""
        node = self.root
        while len(node.children) == 1 and not any(other.changed for other in node.below[1:]):
            (source,) = node.children
            if not source.free:
                conditions = [condition for condition in node.conditions if condition.plain]
                return Probe(source, conditions) if conditions else None
            node = source
        return None


def equality(left: Formula, right: Formula) -> Formula:
    return Formula((left, " = ", right), link=Link(left, right))


def all_hold(conditions: Sequence[Formula]) -> Formula:
    return Formula.listing("", conditions, " AND ") if conditions else Formula.of("TRUE")
