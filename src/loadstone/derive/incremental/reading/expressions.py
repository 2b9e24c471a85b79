"""From an expression's text to a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from sqlglot import exp

from loadstone.derive.incremental.reading import functions
from loadstone.derive.incremental.reading.names import Result, Scope
from loadstone.derive.incremental.tree.formula import NO_TRAITS, Formula, Link, Part, Tally, Trait
from loadstone.derive.incremental.tree.node import Unsupported
from loadstone.derive.incremental.tree.probe import Subquery
from loadstone.sql import syntax
from loadstone.sql.query import Query
from loadstone.sql.syntax import Span, function_name, path

Hole = tuple[Span, Part]

_WRAPPERS = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_DAYS_IN = {"minute": 1, "hour": 1, "day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_PERIODS = {unit: timedelta(days) for unit, days in _DAYS_IN.items()}


@dataclass(frozen=True)
class Expressions:
    """Reads the expressions at one place in a query."""

    query: Query
    scope: Scope
    read_subquery: Callable[[exp.Expr, Scope], Result]
    prefer: Callable[[str], Formula] | None = None
    """Decides what a name means outside aggregates, where it is both a column and an alias."""

    def formula(self, node: exp.Expr) -> Formula:
        node = unbracketed(node)
        holes = sorted(self._holes(node), key=lambda hole: hole[0])
        position, end = span(node)
        parts: list[Part] = []
        for (start, stop), filling in holes:
            parts += [self.query.cut(position, start), filling]
            position = stop
        parts = [part for part in (*parts, self.query.cut(position, end)) if part != ""]
        if len(parts) == 1 and isinstance(parts[0], Formula):
            return parts[0]
        formula = Formula(tuple(parts), self._traits(node))
        if not formula.plain:
            return replace(formula, tally=_tally(node))
        choices = map(self.formula, node.expressions) if function_name(node) == "coalesce" else ()
        return replace(formula, link=self._link(node), choices=frozenset(choices), period=self._period(node))

    def conjuncts(self, node: exp.Expr | None) -> list[Formula]:
        if node is None:
            return []
        node = unbracketed(node)
        if isinstance(node, exp.And):
            return self.conjuncts(node.this) + self.conjuncts(node.expression)
        return [self.formula(node)]

    def _holes(self, node: exp.Expr) -> Iterator[Hole]:
        _vet(node, self.query.dialect)
        if isinstance(node, exp.Column):
            if not syntax.is_parameter(node):
                yield self._column(node)
        elif isinstance(node, exp.Query) and not isinstance(node, exp.Subquery):
            yield span(node), self._subquery(node)
        elif not isinstance(node, exp.DataType):
            for child in node.iter_expressions():
                yield from self._holes(child)

    def _column(self, node: exp.Column) -> Hole:
        name = path(node)
        formula, length = self.scope.resolve(name)
        is_also_alias = len(name) == 1 and name[0] in self.scope.aliases and self.scope.aliases[name[0]] != formula
        if self.query.dialect == "clickhouse" and is_also_alias and not _defines(node, name[0]):
            raise Unsupported(f"{name[0]} is both a column and an alias")
        if self.prefer and is_also_alias and not _is_aggregated(node):
            formula = self.prefer(name[0])
        return (span(node.parts[0])[0], span(node.parts[length - 1])[1]), formula.column or formula

    def _subquery(self, query: exp.Expr) -> Subquery:
        root = self.read_subquery(query, self.scope).node
        node = query
        while isinstance(node.parent, exp.Subquery):
            node = node.parent
        user = node.parent
        if isinstance(user, exp.Array) or (user and function_name(user) == "array"):
            raise Unsupported("it makes a list of a subquery")
        if isinstance(user, exp.In) and node.arg_key == "query":
            return Subquery(root, root.columns, self.formula(user.this), _is_conjunct_of_where(user))
        return Subquery(root, () if isinstance(user, exp.Exists) else root.columns)

    def _link(self, node: exp.Expr) -> Link | None:
        if not isinstance(node, exp.EQ | exp.NullSafeEQ):
            return None
        sides = node.this, node.expression
        if any(isinstance(side, exp.Predicate | exp.Not | exp.Any | exp.All | exp.Tuple) for side in sides):
            return None
        return Link(self.formula(node.this), self.formula(node.expression), isinstance(node, exp.NullSafeEQ))

    def _period(self, node: exp.Expr) -> timedelta | None:
        if isinstance(node, exp.Cast) and node.to.is_type("date"):
            unit, time = "day", node.this
        elif function_name(node) == "date" and len(node.expressions) == 1:
            unit, time = "day", node.expressions[0]
        elif function_name(node) == "date_trunc" and len(node.expressions) == 2 and node.expressions[0].is_string:
            unit, time = node.expressions[0].name.lower(), node.expressions[1]
        else:
            return None
        return _PERIODS.get(unit) if isinstance(time, exp.Column) and self.formula(time).column else None

    def _traits(self, expression: exp.Expr) -> Trait:
        traits = NO_TRAITS
        for node in own_nodes(expression):
            name = function_name(node)
            if _is_aggregate(node):
                traits |= Trait.AGGREGATE
            if isinstance(node, exp.Window) and not isinstance(node.this, exp.Identifier):
                traits |= Trait.WINDOW
            if may_depend_on_order(node) and not (name in functions.SUMS and self._is_exact(node)):
                traits |= Trait.UNSTEADY
            if name in functions.UNNESTING:
                traits |= Trait.UNNEST
            if _may_give_float(node):
                traits |= Trait.FLOAT
        return traits

    def _is_exact(self, call: exp.Expr) -> bool:
        for node in (node for argument in call.iter_expressions() for node in argument.walk()):
            if _may_give_float(node) or isinstance(node, exp.Query):
                return False
            if isinstance(node, exp.Column) and Trait.FLOAT in self.scope.resolve(path(node))[0].traits:
                return False
        return True


def span(node: exp.Expr) -> Span:
    try:
        return syntax.span(node)
    except KeyError:
        raise Unsupported(f"it writes {node.key.upper()} in an unusual way") from None


def unbracketed(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def own_nodes(expression: exp.Expr) -> Iterator[exp.Expr]:
    """The parts of an expression, but for those of its subqueries."""
    return expression.walk(prune=lambda node: isinstance(node, exp.Query))


def may_depend_on_order(node: exp.Expr) -> bool:
    if isinstance(node, exp.WindowSpec):
        return node.text("kind").upper() == "ROWS"
    name = function_name(node)
    return name is not None and name not in functions.ORDER_FREE and (_is_aggregate(node) or _is_windowed(node))


def _vet(node: exp.Expr, dialect: str) -> None:
    name = function_name(node)
    is_in_expression = isinstance(node, syntax.CALLS) and not isinstance(node.parent, exp.Table)
    if is_in_expression and name and not functions.is_built_in(name, dialect):
        raise Unsupported(f"it uses {name}(), which is not built in")
    if name in functions.READ_NAMES and not all(
        isinstance(each, exp.PropertyEQ) for each in node.expressions or [node]
    ):
        raise Unsupported(f"it uses {name}()")
    if name == "unnest" and len(node.expressions) > 1:
        raise Unsupported("it unnests recursively")
    if isinstance(node, exp.Star) and not (node.parent and function_name(node.parent) == "count"):
        raise Unsupported("it uses * inside an expression")
    if isinstance(node, exp.Alias) and dialect == "clickhouse":
        raise Unsupported("it gives an alias inside an expression")
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func | exp.Window | exp.Filter):
        raise Unsupported("it calls a function with a dot")
    if isinstance(node, exp.Aliases | exp.Collate | exp.Placeholder | exp.PositionalColumn | exp.Table):
        raise Unsupported(f"it uses {node.sql(dialect)}")


def _tally(node: exp.Expr) -> Tally | None:
    call = node.this if isinstance(node, exp.Filter) else node
    name = function_name(call)
    if name not in ("count", "sum") or node.find(exp.Distinct, exp.Order, exp.Query):
        return None
    if name == "sum":
        return Tally.SUM
    return Tally.ROWS if call is node and all(isinstance(each, exp.Star) for each in call.expressions) else Tally.COUNT


def _is_aggregate(node: exp.Expr) -> bool:
    return function_name(node) in functions.AGGREGATES and not _is_windowed(node)


def _is_windowed(call: exp.Expr) -> bool:
    while isinstance(call.parent, _WRAPPERS) and call.arg_key == "this":
        call = call.parent
    return isinstance(call.parent, exp.Window) and call.arg_key == "this"


def _is_aggregated(node: exp.Expr) -> bool:
    for ancestor in syntax.ancestors(node):
        if isinstance(ancestor, exp.Query):
            break
        call = ancestor
        while isinstance(call, _WRAPPERS):
            call = call.this
        if _is_aggregate(call):
            return True
    return False


def _defines(node: exp.Expr, alias: str) -> bool:
    """Anywhere else, ClickHouse takes the name for the alias."""
    return any(isinstance(up, exp.Alias) and up.alias.lower() == alias for up in syntax.ancestors(node))


def _is_conjunct_of_where(node: exp.Expr) -> bool:
    return isinstance(next(up for up in syntax.ancestors(node) if not isinstance(up, exp.And | exp.Paren)), exp.Where)


def _may_give_float(node: exp.Expr) -> bool:
    if isinstance(node, exp.DataType):
        return node.is_type("double", "float")
    if isinstance(node, exp.Literal):
        return node.is_number and "e" in node.name.lower()
    inexact_call = isinstance(node, syntax.CALLS) and function_name(node) not in functions.EXACT
    return inexact_call or isinstance(node, exp.Div | exp.Pow)
