"""The input columns behind each column of one query."""

from collections.abc import Collection, Iterator, Mapping

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import Node, lineage
from sqlglot.optimizer.qualify import qualify

from loadstone.model.hidden import is_hidden
from loadstone.sql.query import Query

Source = tuple[str, str]
REST = "any other column"
"""Stands for the columns that a table may turn out to have once it is loaded."""
_IGNORING_CASE = "duckdb"


def query_sources(query: Query, known: Mapping[str, Collection[str]]) -> list[tuple[str, set[Source]]] | None:
    """Each column's name, or '' if the engine picks one, and its sources. None if the text does not tell."""
    tree, flat = query.flattened()
    if tree is None or tree.find(exp.Columns):
        return None
    schema = {alias: dict.fromkeys(known[name], "unknown") for alias, name in flat.items()}
    for alias, column in _presumed(tree, schema):
        schema[alias][column] = "unknown"
    try:
        options = {"validate_qualify_columns": False, "allow_partial_qualification": True}
        tree = qualify(tree, dialect=_IGNORING_CASE, schema=dict(schema), **options)  # type: ignore[arg-type]
        _line_up_unions(tree)
        found = lineage(None, tree, schema, dialect=_IGNORING_CASE, trim_selects=False, copy=False, **options)
    except (SqlglotError, ValueError, RecursionError):
        return None
    if "*" in found:
        return None
    return [("" if name.startswith("_col_") else name, _leaves(node, flat)) for name, node in found.items()]


def _presumed(tree: exp.Expr, schema: Mapping[str, Collection[str]]) -> Iterator[tuple[str, str]]:
    """The columns that a query names, and that can only be those of an input which is not loaded yet."""
    if not any(REST in columns for columns in schema.values()):
        return
    everywhere = [table for table in tree.find_all(exp.Table) if table.name in schema]
    aliases = {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    for column in tree.find_all(exp.Column):
        name, qualifier = column.name.lower(), column.table.lower()
        near = [table for table in everywhere if table.parent_select is column.parent_select]
        tables = [table for table in near if qualifier in ("", table.alias.lower())]
        inside = column.find_ancestor(exp.Alias)
        is_alias = name in aliases and not (tables and (qualifier or (inside and inside.alias.lower() == name)))
        if column.is_star or is_alias or any(name in schema[table.name] for table in tables or everywhere):
            continue
        unloaded = {table.name for table in tables or everywhere if REST in schema[table.name]}
        if len(unloaded) == 1:
            yield unloaded.pop(), name


def _line_up_unions(tree: exp.Expr) -> None:
    """sqlglot pairs the columns of UNION BY NAME by their position."""
    for union in reversed([each for each in tree.find_all(exp.Union) if each.args.get("by_name")]):
        sides = union.this, union.expression
        names = dict.fromkeys(name for side in sides for name in side.named_selects)
        for key, side in zip(("this", "expression"), sides, strict=True):
            items = (exp.column(n, quoted=True) if n in side.named_selects else exp.Null() for n in names)
            aliased = (exp.alias_(item, name, quoted=True) for item, name in zip(items, names, strict=True))
            union.set(key, exp.select(*aliased).from_(side.subquery("_side")))


def _leaves(node: Node, tables: Mapping[str, str]) -> set[Source]:
    leaves = ((each.source, each.name) for each in node.walk() if isinstance(each.source, exp.Table))
    found = ((tables.get(table.name), name.rpartition(".")[2].strip('"')) for table, name in leaves)
    return {(table, column) for table, column in found if table and not is_hidden(column)}
