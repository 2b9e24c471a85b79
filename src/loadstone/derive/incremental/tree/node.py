"""What every operator can do, and the moment at which it is asked to."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from loadstone.derive.incremental.tree.formula import Column, ColumnSet, Formula, Link, Trait, columns_of
from loadstone.engines.base import Engine, Staged
from loadstone.sql.text import named, quote, union_all

LARGE_TABLE = 100_000
"""From this many rows on, it pays to spend a statement on reading fewer of them."""


class Unsupported(Exception):
    """The query has to be computed in full. The message says why."""


class TooMuch(Exception):
    """This change takes a full computation, or is so large that one is cheaper."""


class Node(ABC):
    """An operator.

    Callers name the columns that they want, and may name other nodes' too. The relations that they get back hold
    at least those that are this node's.
    """

    conditions: Sequence[Formula] = ()
    """What rows of its children must meet."""

    def __init__(self, columns: Iterable[Column], children: Iterable[Node] = ()) -> None:
        self.columns = tuple(columns)
        self.own: ColumnSet = frozenset(self.columns)
        self.children = tuple(children)

    @abstractmethod
    def rows(self, at: Moment, wanted: ColumnSet, keys: Keys | None) -> str:
        """A relation of exactly those rows at a moment that match `keys`, or of all."""

    @abstractmethod
    def gains(self, at: Moment, wanted: ColumnSet) -> list[str]:
        """Relations that between them hold every row which is more frequent at this moment than at the other.

        They may hold further rows, and any row any number of times.
        """

    @property
    def linear(self) -> bool:
        """Whether its gains at the two moments differ by exactly its change, given that its children's do."""
        return False

    def formulas(self, wanted: ColumnSet) -> Sequence[Formula]:
        """What it evaluates in order to give these columns."""
        return ()

    def traceable(self, column: Column) -> bool:
        """Whether rows with given values in this column can be found without computing all the others."""
        return all(child.traceable(column) for child in self.children if column in child.own)

    def unique(self, columns: ColumnSet) -> bool:
        """Whether it is certain that no two rows agree in these columns."""
        return False

    def key_among(self, columns: Sequence[Column]) -> ColumnSet:
        """As few of these columns as are sure to be unique, the first by preference. None, if even all are not."""
        key = frozenset(columns)
        if not self.unique(key):
            return frozenset()
        for column in reversed(columns):
            if len(key) > 1 and self.unique(key - {column}):
                key -= {column}
        return key

    def check(self) -> None:
        """Raise `Unsupported` unless the changes below it can be followed through it."""
        for child in self.children:
            if child.changed:
                child.check()

    def needs(self, wanted: ColumnSet) -> ColumnSet:
        """What to want of the children, in order to give these columns."""
        return wanted.union(columns_of(self.formulas(wanted)), *(child.free for child in self.children))

    def used(self, wanted: ColumnSet) -> ColumnSet:
        """Every column, here or below, on which these columns or the number of rows depend."""
        needs = self.needs(wanted)
        subqueries = [subquery for formula in self.formulas(wanted) for subquery in formula.subqueries]
        return needs.union(
            *(child.used(needs) for child in self.children),
            *(subquery.root.used(frozenset(subquery.columns)) for subquery in subqueries),
        )

    @cached_property
    def free(self) -> ColumnSet:
        """The columns that it takes from an enclosing query."""
        return self.needs(self.own).difference(self.own, *(child.own for child in self.children))

    @cached_property
    def below(self) -> tuple[Node, ...]:
        """Its children, and the roots of its subqueries."""
        return *self.children, *(each.root for formula in self.formulas(self.own) for each in formula.subqueries)

    @cached_property
    def changed(self) -> bool:
        return any(node.changed for node in self.below)

    @cached_property
    def costly(self) -> bool:
        """Whether a join should tell it which rows it will use."""
        return any(node.costly for node in self.below)

    @property
    def unsteady(self) -> bool:
        """Whether anything in it may depend on the order in which rows are met."""
        return any(Trait.UNSTEADY in each.traits for node in self.walk() for each in node.formulas(node.own))

    def walk(self) -> Iterator[Node]:
        yield self
        for node in self.below:
            yield from node.walk()


@dataclass(frozen=True)
class Keys:
    """A restriction to the rows for which some expressions have the values of a row of a table."""

    table: Staged
    terms: Mapping[str, Formula]
    """The expression for each column of the table that counts."""
    null_safe: bool = True

    def where(self, names: Iterable[str]) -> Keys | None:
        """The weaker restriction that some terms make, if they make any."""
        terms = {name: self.terms[name] for name in names}
        return replace(self, terms=terms) if columns_of(terms.values()) else None

    def within(self, columns: ColumnSet) -> Keys | None:
        return self.where(name for name, term in self.terms.items() if term.columns <= columns)

    def through(self, definitions: Mapping[Column, Formula]) -> Keys:
        return replace(self, terms={name: term.substitute(definitions) for name, term in self.terms.items()})


def with_terms(wanted: ColumnSet, keys: Keys | None) -> ColumnSet:
    return wanted | columns_of(keys.terms.values()) if keys else wanted


@dataclass(frozen=True)
class Moment:
    """The inputs as they are now, or as they were before their change."""

    engine: Engine
    used: ColumnSet
    """The columns in which a change matters."""
    budget: float
    """The most rows that are worth staging."""
    past: bool = False
    pinned: Mapping[Node, str] = field(default_factory=dict)
    """Relations that stand in for the rows of some nodes."""
    exact: Mapping[Node, list[str]] | None = None
    """Where gains have to be exact: relations that stand in for those of the nodes that are not linear."""
    _staged: dict[str, Staged] = field(default_factory=dict)

    def both(self) -> tuple[Moment, Moment]:
        return replace(self, past=True), replace(self, past=False)

    def rows(self, node: Node, wanted: ColumnSet, keys: Keys | None = None) -> str:
        if node in self.pinned:
            return self.pinned[node]
        safe = keys and keys.where(name for name, term in keys.terms.items() if self._is_safe(term))
        if self._can_try or safe == keys or not node.children:
            return node.rows(self, wanted, keys)
        fenced = self.engine.fenced(node.rows(self, with_terms(wanted, keys), safe))
        return self.restrict(fenced, wanted & node.own, keys)

    def gains(self, node: Node, wanted: ColumnSet) -> list[str]:
        if self.exact and node in self.exact:
            return self.exact[node]
        return node.gains(self, wanted) if node.changed else []

    def changes(self, node: Node, wanted: ColumnSet) -> str | None:
        """A relation that holds every row which a node has gained or lost. None if there is plainly no such row."""
        gains = [relation for at in self.both() for relation in at.gains(node, wanted)]
        return union_all(select(wanted & node.own, rows) for rows in dict.fromkeys(gains)) if gains else None

    def stage(self, query: str) -> Staged:
        if query not in self._staged:
            self._staged[query] = self.engine.stage(query)
        if self.budget < math.inf and self._staged[query].rows > self.budget:
            raise TooMuch
        return self._staged[query]

    def keys(self, relation: str, terms: Mapping[str, Formula]) -> Keys:
        """The values that some expressions take in a relation."""
        return Keys(self.stage(f"SELECT DISTINCT {self._evaluated(terms)} FROM {relation} AS _keyed"), terms)

    def partners(self, relation: str, links: Sequence[Link]) -> Keys | None:
        """What the right sides of some links must be, to match their left sides in a relation."""
        links = [link for link in links if self._is_safe(link.left) and self._is_safe(link.right)]
        if not links:
            return None
        table = self.keys(relation, numbered(link.left for link in links)).table
        return Keys(table, numbered(link.right for link in links), any(link.null_safe for link in links))

    def restrict(self, relation: str, columns: ColumnSet, keys: Keys | None, applied: Keys | None = None) -> str:
        """Some columns of the rows that match `keys`, of a relation whose rows are known to match `applied`."""
        if keys is None or keys == applied:
            return relation
        keyed = f"(SELECT *, {self._evaluated(keys.terms)} FROM {relation} AS _keyed)"
        names = list(keys.terms)
        return f"({select(columns, self.engine.restrict(keyed, names, keys.table, names if keys.null_safe else ()))})"

    def has_no_nulls(self, keys: Keys, name: str) -> bool:
        return not keys.null_safe or not self.engine.count(f"(SELECT 1 FROM {keys.table} WHERE {quote(name)} IS NULL)")

    def _is_safe(self, term: Formula) -> bool:
        """Whether it can go ahead of the user's filters, which may be there to keep out rows on which it fails."""
        return self._can_try or bool(term.column) or term.rounds_a_time

    @property
    def _can_try(self) -> bool:
        return self.engine.dialect == "duckdb"

    def _evaluated(self, terms: Mapping[str, Formula]) -> str:
        tried = {name: f"TRY({term.sql(self)})" for name, term in terms.items() if self._can_try and not term.column}
        return named({name: term.sql(self) for name, term in terms.items()} | tried)


def numbered(terms: Iterable[Formula]) -> dict[str, Formula]:
    return {f"_key_{number}": term for number, term in enumerate(terms, 1)}


def lateral(node: Node) -> str:
    return "LATERAL " if node.free else ""


def select_list(items: Iterable[object]) -> str:
    return ", ".join(map(str, items)) or "1 AS _row"


def select(columns: ColumnSet, relation: str) -> str:
    return f"SELECT {select_list(sorted(columns))} FROM {relation} AS _rows"
