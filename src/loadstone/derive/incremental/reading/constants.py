"""A part of a query that cannot be read is no obstacle as long as its inputs stand still."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp

from loadstone.derive.incremental.reading.expressions import may_depend_on_order, span
from loadstone.derive.incremental.reading.functions import is_built_in
from loadstone.derive.incremental.reading.names import Result
from loadstone.derive.incremental.tree.formula import Formula, Trait
from loadstone.sql import syntax
from loadstone.sql.dialects import native
from loadstone.sql.query import Query
from loadstone.sql.syntax import ancestors, cte_named_by
from loadstone.sql.text import enclosed

if TYPE_CHECKING:
    from loadstone.derive.incremental.reading.queries import Reader


def constant(reader: Reader, node: exp.Expr) -> Result | None:
    """A query as it is written, if nothing that it reads has changed and its text names its columns."""
    if not isinstance(node, exp.Query) or node.is_star or node.find(exp.Columns):
        return None
    dialect, text = reader.query.dialect, _standing_alone(reader.query.text, node)
    relation = text and _unchanged(reader, Query(text, dialect))
    tree = Query(native(relation, dialect), dialect).tree if relation else None
    if not relation or not tree:
        return None
    if not all(is_built_in(call.name.lower(), dialect) for call in tree.find_all(*syntax.CALLS)):
        return None
    traits = Trait.FLOAT | Trait.UNSTEADY if any(map(may_depend_on_order, tree.walk())) else Trait.FLOAT
    names = [item.output_name.lower() if isinstance(item, exp.Alias | exp.Column) else "" for item in node.selects]
    return reader.verbatim(Formula((relation,), traits), names)


def is_recursive(cte: exp.CTE) -> bool:
    return any(cte_named_by(table) is cte for table in cte.find_all(exp.Table))


def _standing_alone(text: str, node: exp.Expr) -> str | None:
    """A part of a query, with the CTEs that it needs."""
    ctes = sorted(_ctes_outside(node), key=span)
    own = text[slice(*span(node))]
    if not ctes:
        return own
    if len({id(cte.parent) for cte in ctes}) > 1:
        return None
    recursive = "RECURSIVE" if any(map(is_recursive, ctes)) else ""
    body = next((text[slice(*syntax.span(cte.args["alias"].this))] for cte in ctes if cte is node.parent), f"({own})")
    return f"WITH {recursive} {', '.join(text[slice(*span(cte))] for cte in ctes)} SELECT * FROM {body} AS _body"


def _ctes_outside(node: exp.Expr) -> list[exp.CTE]:
    needed: dict[int, exp.CTE] = {}
    waiting = [node]
    while waiting:
        user = waiting.pop()
        for table in user.find_all(exp.Table):
            cte = cte_named_by(table)
            if cte and id(cte) not in needed and not any(outer is user for outer in ancestors(cte)):
                needed[id(cte)] = cte
                waiting.append(cte)
    return list(needed.values())


def _unchanged(reader: Reader, query: Query) -> str | None:
    relations = {}
    for name in query.tables:
        if name in reader.views and (view := _unchanged(reader, reader.views[name])):
            relations[name] = view
        elif name in reader.inputs and not reader.inputs[name].changed:
            relations[name] = reader.inputs[name].rows
        else:
            return None
    return None if query.error or query.volatile else enclosed(query.bind(relations, None))
