"""Whole queries: set operations, and the tables, views and CTEs that names stand for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from sqlglot import exp

from loadstone.derive.incremental.reading.constants import constant, is_recursive
from loadstone.derive.incremental.reading.expressions import Expressions
from loadstone.derive.incremental.reading.names import Result, Scope, only, passed_on
from loadstone.derive.incremental.reading.ordering import Ordering
from loadstone.derive.incremental.reading.select import SelectReader
from loadstone.derive.incremental.reading.sources import allow
from loadstone.derive.incremental.tree.formula import NO_TRAITS, Column, Formula, Trait
from loadstone.derive.incremental.tree.node import Node, Unsupported
from loadstone.derive.incremental.tree.selects import Partitioned
from loadstone.derive.incremental.tree.sets import SetOperation
from loadstone.derive.incremental.tree.sources import Input, Scan, Verbatim
from loadstone.sql.query import Query, table_name
from loadstone.sql.syntax import cte_named_by

MOST_COLUMNS = 20_000
"""A CTE is read anew for each use, so a chain of them can double the tree at every step."""


def read(query: Query, views: Mapping[str, Query], inputs: Mapping[str, Input]) -> Node:
    reader = Reader(query, views, inputs)
    root = reader.read(reader.tree, None).node
    if any(node is not query.tree for node in reader.unused_orders) and root.unsteady:
        raise Unsupported("it may rely on the order of a subquery")
    return root


@dataclass(frozen=True)
class Reader:
    """Reads one text. The readers of the views that it uses share all its other fields."""

    query: Query
    views: Mapping[str, Query]
    inputs: Mapping[str, Input]
    unused_orders: list[exp.Expr] = field(default_factory=list)
    """The queries whose ORDER BY was dropped, as no LIMIT depends on it."""
    _numbers: Iterator[int] = field(default_factory=count)
    _cte_uses: Counter[int] = field(default_factory=Counter)

    @property
    def tree(self) -> exp.Expr:
        if not self.query.tree or self.query.volatile:
            raise Unsupported(self.query.volatile or "its SQL cannot be parsed")
        return self.query.tree

    def read(self, node: exp.Expr, outer: Scope | None) -> Result:
        if isinstance(node, exp.Select):
            return SelectReader(self, node, outer).result()
        if isinstance(node, exp.SetOperation):
            allow(node, "this", "expression", "distinct", "by_name", "with_", "order", "limit", "offset")
            result = self._set_operation(node, outer)
        elif isinstance(node, exp.Subquery):
            allow(node, "this", "alias", "with_", "order", "limit", "offset")
            result = self.read(node.this, outer)
        else:
            raise Unsupported(f"it uses {node.key.upper()}")
        return Ordering(self, node, result.named).applied_to(result)

    def expressions(self, scope: Scope) -> Expressions:
        return Expressions(self.query, scope, self.read)

    def column(self, name: str, like: Formula) -> Column:
        """A new column that takes its values from a formula."""
        type_ = like.column.type if like.column else None
        return self._new_column(name, type_, like.traits & (Trait.FLOAT | Trait.UNSTEADY))

    def _new_column(self, name: str, type_: str | None, traits: Trait) -> Column:
        if (number := next(self._numbers)) > MOST_COLUMNS:
            raise Unsupported("it is too large once its CTEs and views are written out")
        # PostgreSQL would cut the number off a name of over 63 bytes.
        return Column(f"{name.encode()[:50].decode(errors='ignore')}__{number}", type_, traits)

    def outputs(self, names: Sequence[str], formulas: Sequence[Formula]) -> dict[Column, Formula]:
        return {self.column(name, formula): formula for name, formula in zip(names, formulas, strict=True)}

    def distinct(self, result: Result) -> Result:
        columns = passed_on(result.node.columns)
        clause = Formula.listing("GROUP BY ", columns)
        outputs = self.outputs(result.names, columns)
        return Result(Partitioned(result.node, outputs, columns, "", [clause], groups=columns), result.names)

    def table(self, table: exp.Table) -> Result:
        name = table_name(table)
        if cte := cte_named_by(table):
            return self._cte(cte)
        if name in self.views:
            view = replace(self, query=self.views[name])
            return view.derived(view.tree, None)
        if name not in self.inputs:
            raise Unsupported(f"it reads {name}, whose changes are not known")
        types = self.inputs[name].columns
        columns = [
            self._new_column(column, type_, Trait.FLOAT if "DOUBLE" in type_ or "FLOAT" in type_ else NO_TRAITS)
            for column, type_ in types.items()
        ]
        return Result(Scan(columns, name, self.inputs[name]), [column.lower() for column in types])

    def derived(self, node: exp.Expr, outer: Scope | None) -> Result:
        """A subquery in FROM, a CTE or a view. One that cannot be read may still be a constant."""
        try:
            return self.read(node, outer)
        except Unsupported:
            if result := constant(self, node):
                return result
            raise

    def verbatim(self, relation: Formula, names: Sequence[str]) -> Result:
        return Result(Verbatim([self.column(name, relation) for name in names], relation), names)

    def _cte(self, cte: exp.CTE) -> Result:
        if not (result := constant(self, cte.this) if is_recursive(cte) else self.derived(cte.this, None)):
            raise Unsupported("it is recursive")
        self._cte_uses[id(cte)] += 1
        # The engine computes a CTE once, so that its uses agree with each other. Its copies here might not.
        if self._cte_uses[id(cte)] > 1 and any(Trait.UNSTEADY in column.traits for column in result.node.columns):
            raise Unsupported(f"it reads {cte.alias} twice, whose values may depend on the order of rows")
        return result.renamed(cte.alias_column_names)

    def _set_operation(self, node: exp.SetOperation, outer: Scope | None) -> Result:
        results = [self.read(operand, outer) for operand in _operands(node)]
        if node.args.get("by_name"):
            names = list(dict.fromkeys(name for result in results for name in result.names))
            rows = [[only(result.named, name) or Formula.of("NULL") for name in names] for result in results]
        else:
            names, rows = list(results[0].names), [passed_on(result.node.columns) for result in results]
        if any(len(row) != len(names) for row in rows) or (node.args.get("by_name") and "" in names):
            raise Unsupported("its columns cannot be told from its text")
        columns = [self.column(name, Formula.of(*like, "")) for name, *like in zip(names, *rows, strict=True)]
        branches = [dict(zip(columns, row, strict=True)) for row in rows]
        is_union, distinct = isinstance(node, exp.Union), node.args.get("distinct")
        operator = node.key.upper() + (" ALL" if is_union or not distinct else " DISTINCT")
        result = Result(SetOperation(operator, (result.node for result in results), branches), names)
        return self.distinct(result) if is_union and distinct else result


def _operands(node: exp.SetOperation) -> list[exp.Expr]:
    """A run of like unions is one operation, as the engine settles their types together."""
    left, right = node.this, node.expression
    if not isinstance(left, exp.SetOperation):
        return [left, right]
    if isinstance(node, exp.Intersect) and not isinstance(left, exp.Intersect):
        raise Unsupported("it mixes INTERSECT with other set operations, without brackets")
    unions = isinstance(left, exp.Union) and isinstance(node, exp.Union)
    alike = all(left.args.get(key) == node.args.get(key) for key in ("distinct", "by_name"))
    return [*_operands(left), right] if unions and alike else [left, right]
