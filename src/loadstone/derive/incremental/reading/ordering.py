"""ORDER BY, and the clauses that give it an effect: DISTINCT ON and LIMIT."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlglot import exp

from loadstone.derive.incremental.reading.expressions import span
from loadstone.derive.incremental.reading.names import Named, Result, passed_on
from loadstone.derive.incremental.tree.formula import Column, Formula
from loadstone.derive.incremental.tree.node import Node, Unsupported
from loadstone.derive.incremental.tree.selects import Firsts, Top

if TYPE_CHECKING:
    from loadstone.derive.incremental.reading.queries import Reader


class Ordering:
    """Refers to columns by position. What it needs beyond the select list is `extra`, to be selected after it."""

    def __init__(
        self, reader: Reader, node: exp.Expr, items: Named, formula: Callable[[exp.Expr], Formula] | None = None
    ) -> None:
        self._reader, self._items, self._formula = reader, items, formula
        self.extra: list[Formula] = []
        self._limit = _limit(node)
        on = node.args["distinct"].args.get("on") if isinstance(node.args.get("distinct"), exp.Distinct) else None
        self._firsts_of = [self._position(each) for each in _listed(on)] if on else []
        self._order: dict[int, str] = {}
        if (order := node.args.get("order")) and not self._limit and not on:
            reader.unused_orders.append(node)
        elif order:
            for term in order.expressions:
                is_all = isinstance(term.this, exp.Var) and term.this.name.upper() == "ALL"
                start, end = span(term)
                direction = reader.query.cut(start + len("ALL") if is_all else span(term.this)[1], end)
                for position in range(len(items)) if is_all else [self._position(term.this)]:
                    self._order.setdefault(position, direction)

    def applied_to(self, result: Result) -> Result:
        """The result's node has the columns of the select list, and then the extra ones."""
        node, names = result.node, [name for name, _ in self._items]
        if self._firsts_of:
            node = self._firsts(node, [*names, *("" for _ in self.extra)] if self._limit else names)
        if self._limit:
            node = Top(node, self._passed(node, names), self._sorting(node), self._limit)
        return Result(node, names)

    def _firsts(self, node: Node, names: list[str]) -> Node:
        on = [node.columns[position] for position in self._firsts_of]
        return Firsts(node, self._passed(node, names), on, self._sorting(node))

    def _passed(self, node: Node, names: list[str]) -> dict[Column, Formula]:
        return self._reader.outputs(names, passed_on(node.columns[: len(names)]))

    def _sorting(self, node: Node) -> dict[Column, str]:
        return {node.columns[position]: direction for position, direction in self._order.items()}

    def _position(self, node: exp.Expr) -> int:
        if (position := ordinal(node, self._items)) is not None:
            return position
        names = [name for name, _ in self._items]
        if isinstance(node, exp.Column) and not node.table and names.count(node.name.lower()) == 1:
            return names.index(node.name.lower())
        if not self._formula or isinstance(node, exp.Paren):
            raise Unsupported("it sorts by something that it does not select")
        formula, selected = self._formula(node), [formula for _, formula in self._items]
        if formula not in selected + self.extra:
            self.extra.append(formula)
        return (selected + self.extra).index(formula)


def ordinal(node: exp.Expr, items: Named) -> int | None:
    if isinstance(node, exp.Literal) and node.is_int and 0 < int(node.name) <= len(items):
        return int(node.name) - 1
    return None


def _listed(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]


def _limit(node: exp.Expr) -> str:
    """What follows the word LIMIT."""
    limit, offset = node.args.get("limit"), node.args.get("offset")
    for clause in filter(None, (limit, offset)):
        if (
            not limit
            or not isinstance(clause.expression, exp.Literal)
            or clause.args.get("limit_options")
            or clause.expressions
        ):
            raise Unsupported("it has a LIMIT")
    return " OFFSET ".join(clause.expression.sql() for clause in (limit, offset) if clause)
