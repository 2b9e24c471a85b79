"""From some rows of a query's result, down its tree of operators, to the rows of its inputs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf

from loadstone.derive.incremental import Input
from loadstone.derive.incremental.tree.formula import Column, ColumnSet, Formula, Trait, columns_of, links_between
from loadstone.derive.incremental.tree.joins import Join
from loadstone.derive.incremental.tree.node import Keys, Moment, Node, Unsupported, numbered, with_terms
from loadstone.derive.incremental.tree.probe import Subquery, all_hold
from loadstone.derive.incremental.tree.product import Product
from loadstone.derive.incremental.tree.selects import Firsts, Partitioned, Projection
from loadstone.derive.incremental.tree.sets import SetOperation
from loadstone.derive.incremental.tree.sources import Scan
from loadstone.explain.trace.findings import Unmatched
from loadstone.explain.trace.scene import Scene
from loadstone.explain.trace.selection import WEIGHT, Selection, is_number, magnitude, unmatched, weightless
from loadstone.model.errors import DataError, StatementError
from loadstone.sql.text import all_of, any_of, listed, named, quote


class Descent:
    """Each step has `keys` that pick some rows of a node, with their weights, or None for all its rows."""

    def __init__(self, scene: Scene, root: Node) -> None:
        self.scene, self.engine = scene, scene.run.engine
        self.at = Moment(self.engine, root.used(root.own), inf)
        self.found: list[Selection] = []
        self.unmatched: list[Unmatched] = []

    def follow(self, node: Node, wanted: ColumnSet, keys: Keys | None) -> None:
        if (keys and not keys.table.rows) or not _tables(node):
            return
        if isinstance(node, Scan):
            self._scan(node, wanted, keys)
        elif isinstance(node, SetOperation):
            branches = [*node.typed_branches(self.at).items()]
            for child, branch in branches[:1] if node.operator.startswith("EXCEPT") else branches:
                self.follow(child, node.needs(wanted & node.own), keys and keys.through(branch))
        elif isinstance(node, Projection):
            self._projection(node, wanted & node.own, keys)
        elif isinstance(node, Product | Join):
            self._join(node, wanted, keys)

    def keys(self, rows: str, values: Mapping[Formula, str]) -> Keys | None:
        """What picks the rows in which each formula has the value of some column of a weighted relation."""
        if not values:
            return None
        terms = numbered(values)
        items = named({name: values[term] for name, term in terms.items()})
        table = self.engine.stage(
            f"SELECT {items}, max({WEIGHT}) AS {WEIGHT} FROM {rows} AS _rows GROUP BY {', '.join(values.values())}"
        )
        # Plain equality lets an engine skip most of a table.
        has_null = any_of(f"{quote(name)} IS NULL" for name in terms)
        return Keys(table, terms, bool(self.engine.query(f"SELECT 1 FROM {table} WHERE {has_null} LIMIT 1")))

    def _like(self, rows: str, columns: Iterable[Column]) -> Keys | None:
        return self.keys(rows, {Formula.of(column): str(column) for column in sorted(columns)})

    def _weighted(self, node: Node, columns: ColumnSet, keys: Keys | None) -> str:
        items = "".join(f"_rows.{column} AS {column}, " for column in sorted(columns))
        rows = self.at.rows(node, with_terms(columns, keys), keys)
        if keys is None:
            return f"(SELECT {items}{weightless(self.engine)} AS {WEIGHT} FROM {rows} AS _rows)"
        terms = named({name: term.sql(self.at) for name, term in keys.terms.items()})
        same = self.engine.equal(keys.terms, "_rows", "_keys", keys.terms if keys.null_safe else ())
        return f"""(SELECT {items}_keys.{WEIGHT} FROM (SELECT *, {terms} FROM {rows} AS _rows) AS _rows
            JOIN {keys.table} AS _keys ON {same})"""

    def _scan(self, scan: Scan, wanted: ColumnSet, keys: Keys | None) -> None:
        version = self.scene.version(scan.name)
        known = {name: column for column, name in scan.names.items()}
        columns = {name: known.get(name, Column(name)) for name in version.columns}
        whole = Scan(columns.values(), scan.name, Input(version.columns, version.rows, size=scan.table.size))
        items = named({name: str(column) for name, column in columns.items()})
        rows = self.engine.stage(f"SELECT {items}, {WEIGHT} FROM {self._weighted(whole, whole.own, keys)} AS _rows")
        self.found.append(Selection(version, rows, frozenset(scan.names[column] for column in wanted & scan.own)))

    def _projection(self, node: Projection, wanted: ColumnSet, keys: Keys | None) -> None:
        formulas = [formula for column, formula in node.outputs.items() if column in wanted]
        needs, shared = node.needs(wanted), _shared(node, formulas)
        is_plain = keys is None or columns_of(keys.terms.values()) <= node.plain
        below = keys.through(node.outputs) if keys and is_plain else None
        if shared is None and (isinstance(node, Partitioned) or not is_plain):
            shared = [Formula.of(column) for column in sorted(_telling(node.child, node.needs(node.own)))]
        if shared is not None and not (below and set(below.terms.values()) == set(shared)):
            extra = {Column(f"_shared_{number}"): formula for number, formula in enumerate(shared)}
            rows = self._weighted(node.also_giving(extra), frozenset(extra), keys) if extra else ""
            below = self.keys(rows, {formula: str(column) for column, formula in extra.items()})
        self.follow(node.child, needs, self._by_contribution(node.child, formulas, below) or below)

    def _by_contribution(self, child: Node, formulas: Sequence[Formula], keys: Keys | None) -> Keys | None:
        """The same rows, each weighing what the first numeric aggregate makes of it alone."""
        for formula in formulas:
            if Trait.AGGREGATE not in formula.traits or formula.subqueries or not formula.columns:
                continue
            columns = with_terms(formula.columns, keys)
            names, rows = listed(column.name for column in sorted(columns)), self.at.rows(child, columns, keys)
            alone = f"""(SELECT {names}, {formula.sql(self.at)} AS _alone
                FROM (SELECT DISTINCT {names} FROM {rows} AS _rows) AS _rows GROUP BY {names})"""
            # A ratio may be undefined for a single row.
            with suppress(DataError, StatementError):
                if is_number(self.engine.describe(alone)["_alone"]):
                    weight = magnitude(self.engine, "_alone")
                    return self._like(f"(SELECT *, {weight} AS {WEIGHT} FROM {alone} AS _rows)", columns)
        return None

    def _join(self, node: Product | Join, wanted: ColumnSet, keys: Keys | None) -> None:
        needs = node.needs(wanted)
        deciding = node.needs(with_terms(wanted, keys))
        telling = {child: _telling(child, deciding) for child in node.children if child.own <= node.own}
        rows = str(self.engine.stage(self._weighted(node, deciding & node.own, keys)))
        for child in node.children:
            if child.free and _tables(child):
                self._subquery(Subquery(child, sorted(needs & child.own)), rows)
            elif isinstance(node, Join) and child not in telling:
                if node.kind == "SEMI":
                    self._partners(child, node.on, needs, rows)
            elif isinstance(node, Join) and (node.kind == "FULL" or (child is node.right and "LEFT" in node.kind)):
                if wanted & child.own or node.kind == "FULL":
                    self.follow(child, needs, self._like(self._matched(node, child, deciding, rows), telling[child]))
            else:
                self.follow(child, needs, self._like(rows, telling[child]))
        asked = [subquery for formula in node.formulas(wanted) for subquery in formula.subqueries]
        for subquery in asked:
            self._subquery(subquery, rows)

    def _matched(self, join: Join, side: Node, columns: ColumnSet, rows: str) -> str:
        """The joined rows that have one side, which an outer join may have left empty. The others are noted."""
        its_own = sorted(columns & side.own)
        is_empty = all_of(f"{column} IS NULL" for column in its_own) if its_own else "FALSE"
        sought = [column.name for column in sorted(columns_of(join.on) & join.own - side.own)]
        empty = f"(SELECT * FROM {rows} AS _rows WHERE {is_empty})"
        for each in unmatched(self.engine, ", ".join(_tables(side)), "join", empty, sought):
            examples = [{name.rpartition("__")[0]: value for name, value in row.items()} for row in each.examples]
            self.unmatched.append(replace(each, examples=examples))
        return f"(SELECT * FROM {rows} AS _rows WHERE NOT {is_empty})"

    def _subquery(self, subquery: Subquery, outer: str) -> None:
        root, probe, wanted = subquery.root, subquery.probe, frozenset(subquery.columns)
        if probe and probe.conditions:
            self._partners(probe.source, probe.conditions, root.used(wanted), outer)
        elif root.free:
            raise Unsupported("a subquery depends on the row around it in too many places")
        else:
            self.follow(root, wanted, None)

    def _partners(self, source: Node, conditions: Sequence[Formula], wanted: ColumnSet, outer: str) -> None:
        """Follow the rows of a source that meet some conditions together with any outer row."""
        compared = columns_of(conditions)
        near = self.at.partners(outer, links_between(conditions, compared - source.own, source.own))
        rows = f"""(SELECT * FROM {outer} AS _outer, {self.at.rows(source, compared, near)} AS _source
            WHERE {all_hold(conditions).sql(self.at)})"""
        self.follow(source, wanted | compared, self._like(rows, compared & source.own))


def _shared(node: Projection, wanted: Sequence[Formula]) -> Sequence[Formula] | None:
    """What all the rows behind one of its rows agree in, or None if there is only one behind each."""
    if not isinstance(node, Partitioned) or isinstance(node, Firsts):
        return None
    if Trait.WINDOW in Formula.of(*wanted).traits:
        return node.by
    return node.groups if node.groups or Trait.AGGREGATE in Formula.of(*node.formulas(node.own)).traits else None


def _telling(node: Node, columns: ColumnSet) -> ColumnSet:
    """Enough of these columns to tell a node's rows apart as well as all of them do."""
    steady = [column for column in node.columns if column in columns and Trait.UNSTEADY not in column.traits]
    return node.key_among(steady) or frozenset(steady)


def _tables(node: Node) -> list[str]:
    return list(dict.fromkeys(each.name for each in node.walk() if isinstance(each, Scan)))
