"""How the values of a stored table get into the result of a query."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, build_scope

from loadstone.sql.query import Query

_TALLIES = (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Sum, exp.Avg, exp.Stddev, exp.Variance)
_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.Ntile, exp.PercentRank, exp.CumeDist)
_Place = tuple[str, str]
"""A source's alias, and one of its columns."""


@dataclass(frozen=True)
class Flow:
    """One mention of a table. Each mapping goes from the result's columns to the table's."""

    table: str
    shows: dict[str, set[str]]
    """What a column is made of, so that it may give those values away."""
    tallies: dict[str, set[str]] = field(default_factory=dict)
    """What a column only counts or adds up."""
    copies: dict[str, str] = field(default_factory=dict)
    """What a column equals, in every row that has anything of the table's."""
    tags: dict[str, str] = field(default_factory=dict)
    """The texts that columns always have in those rows."""
    is_optional: bool = False
    """Whether a row would be there without the table's."""
    is_shared: bool = False
    """Whether the same columns hold rows of other tables too."""
    partitions: tuple[frozenset[str], ...] = ()
    """Values pass between rows that agree on the columns of one of these."""

    @classmethod
    def of(cls, table: str, columns: Collection[str]) -> "Flow":
        return cls(table, {name: {name} for name in columns}, copies={name: name for name in columns})


class Unfollowable(Exception):
    pass


def flows(
    query: Query, known: Mapping[str, Collection[str]], of: Callable[[str], list[Flow]]
) -> tuple[list[str], list[Flow]]:
    """The names of the result's columns, and the flows into them. `of` gives those into each table that it reads."""
    tree, flat = query.flattened()
    if tree is None or tree.find(exp.Columns, exp.Pivot, exp.TableColumn):
        raise Unfollowable
    schema: dict[str, object] = {alias: dict.fromkeys(known[name], "unknown") for alias, name in flat.items()}
    try:
        # Names are matched as DuckDB does it, without regard to case.
        scope = build_scope(qualify(tree, dialect="duckdb", schema=schema, validate_qualify_columns=False))
        if scope is None or any(each.recursive for each in scope.expression.find_all(exp.With)):
            raise Unfollowable
        return _names(scope), _of_scope(scope, lambda alias: of(flat[alias]) if alias in flat else [])
    except (SqlglotError, ValueError, RecursionError):
        raise Unfollowable from None


def renamed(flow: Flow, names: Mapping[str, str]) -> Flow:
    def anew(columns: dict[str, Any]) -> dict[str, Any]:
        return {names[name]: value for name, value in columns.items() if name in names}

    return replace(
        flow, shows=anew(flow.shows), tallies=anew(flow.tallies), copies=anew(flow.copies), tags=anew(flow.tags)
    )


def _names(scope: Scope) -> list[str]:
    query = scope.expression
    if not isinstance(query, exp.Query) or query.is_star or len(set(query.named_selects)) < len(query.selects):
        raise Unfollowable
    return query.named_selects


def _of_scope(scope: Scope, of: Callable[[str], list[Flow]]) -> list[Flow]:
    query = scope.expression
    if not any(of(table.name) for inner in _within(scope) for table in inner.tables):
        return []
    if isinstance(query, exp.SetOperation):
        names, found = _names(scope), []
        for side in scope.set_operation_scopes:
            theirs = _names(side)
            paired = dict(zip(theirs, theirs if query.args.get("by_name") else names, strict=True))
            found += [replace(renamed(flow, paired), is_shared=True) for flow in _of_scope(side, of)]
        return found
    if not isinstance(query, exp.Select):
        raise Unfollowable
    _names(scope)
    found = []
    for alias, (_, source) in scope.selected_sources.items():
        inner = _of_scope(source, of) if isinstance(source, Scope) else of(source.name)
        found += [_through(query, alias, flow) for flow in inner]
    for subquery in scope.subquery_scopes:
        for item in query.selects:
            if any(each is subquery.expression for each in item.walk()):
                for flow in _of_scope(subquery, of):
                    shows, tallies = (
                        {item.alias_or_name: set[str]().union(*part.values())} for part in (flow.shows, flow.tallies)
                    )
                    found.append(Flow(flow.table, shows, tallies, is_optional=True))
    return found


def _within(scope: Scope) -> Iterator[Scope]:
    yield scope
    sources = [source for _, source in scope.selected_sources.values() if isinstance(source, Scope)]
    for inner in (*sources, *scope.subquery_scopes, *scope.set_operation_scopes):
        yield from _within(inner)


def _through(select: exp.Select, alias: str, flow: Flow) -> Flow:
    """A flow into one of a SELECT's sources, followed to its result."""
    joins = select.args.get("joins") or []
    sources = [select.args["from_"].this, *(join.this for join in joins), *(select.args.get("laterals") or [])]
    place = next(n for n, source in enumerate(sources) if source.alias_or_name == alias)
    # A source such as UNNEST(c.tags) has what its arguments have.
    spread = {each.alias_or_name: each for each in sources if each.alias_or_name != alias}
    copies = _copies(select, alias, place, flow)

    def made_of(node: exp.Expr, part: Mapping[str, set[str]]) -> Iterator[tuple[exp.Expr, set[str]]]:
        for column in node.find_all(exp.Column):
            if column.table == alias and not column.is_star:
                yield column, part.get(column.name, set())
            elif column.table in ("", alias):
                yield column, set[str]().union(*part.values())
            elif (source := spread.get(column.table)) and source is not node:
                arguments = (each for each in source.find_all(exp.Column) if each.table == alias)
                yield column, set[str]().union(*(part.get(each.name, ()) for each in arguments))

    def copied(node: exp.Expr) -> str | None:
        node = node.unalias().unnest()
        if isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEXT_TYPES) and not node.to.expressions:
            return copied(node.this)
        if isinstance(node, exp.Coalesce) and _is_a_joins_column(node, joins):
            return next(filter(None, map(copied, [node.this, *node.expressions])), None)
        return copies.get((node.table, node.name)) if isinstance(node, exp.Column) else None

    result = replace(flow, shows={}, tallies={}, copies={}, tags={})
    partitions, group = list(flow.partitions), select.args.get("group")
    has_totals = group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets)
    for item in select.selects:
        name, value = item.alias_or_name, item.unalias()
        result.shows[name] = set()
        result.tallies[name] = set[str]().union(*(names for _, names in made_of(item, flow.tallies)))
        for column, names in made_of(item, flow.shows):
            window = column.find_ancestor(exp.Window)
            is_tallied = column.find_ancestor(*_TALLIES) or (window and isinstance(window.this, _TALLIES + _RANKS))
            (result.tallies if is_tallied else result.shows)[name].update(names)
            if names and not is_tallied and (window or (has_totals and column.find_ancestor(exp.AggFunc))):
                shared = window.args.get("partition_by") or () if window else ()
                partitions.append(frozenset(filter(None, map(copied, shared))))
        if source_name := copied(item):
            result.copies[name] = source_name
        elif isinstance(value, exp.Literal) and value.is_string:
            result.tags[name] = value.this
        elif isinstance(value, exp.Column) and value.table == alias and value.name in flow.tags:
            result.tags[name] = flow.tags[value.name]
    is_optional = flow.is_optional or any(_may_leave_out(join, n, place) for n, join in enumerate(joins, 1))
    return replace(result, is_optional=is_optional, partitions=tuple(partitions))


def _may_leave_out(join: exp.Join, join_place: int, source_place: int) -> bool:
    """Whether a join can give rows that have nothing of one source."""
    if join_place == source_place:
        return join.side in ("LEFT", "FULL")
    return join_place > source_place and join.side in ("RIGHT", "FULL")


def _copies(select: exp.Select, alias: str, place: int, flow: Flow) -> dict[_Place, str]:
    """The source's copies, and the columns of others that are joined to them."""
    copies = {(alias, name): source for name, source in flow.copies.items()}
    conditions = [where.this] if (where := select.args.get("where")) else []
    for n, join in enumerate(select.args.get("joins") or [], 1):
        # An outer join's condition holds only where its optional side is there.
        is_sure = not join.side or (join.side == "LEFT" and n == place) or (join.side == "RIGHT" and n > place)
        if is_sure and join.args.get("on"):
            conditions.append(join.args["on"])
    pairs = [pair for condition in conditions for pair in _equalities(condition)]
    for _ in pairs:
        copies = {theirs: copies[ours] for ours, theirs in pairs if ours in copies} | copies
    return copies


def _equalities(condition: exp.Expr) -> Iterator[tuple[_Place, _Place]]:
    """Each in both directions."""
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        yield from (pair for side in (condition.left, condition.right) for pair in _equalities(side))
    elif isinstance(condition, exp.EQ | exp.NullSafeEQ):
        left, right = condition.left.unnest(), condition.right.unnest()
        if isinstance(left, exp.Column) and isinstance(right, exp.Column):
            yield (left.table, left.name), (right.table, right.name)
            yield (right.table, right.name), (left.table, left.name)


def _is_a_joins_column(node: exp.Coalesce, joins: list[exp.Join]) -> bool:
    """Whether it is the column of a USING, spelled out."""
    places = tuple((each.table, each.name) for each in (node.this, *node.expressions) if isinstance(each, exp.Column))
    joined = {pair for join in joins if join.args.get("on") for pair in _equalities(join.args["on"])}
    return len(places) > max(len(node.expressions), 1) and (places[0], places[1]) in joined
