"""What names mean at some place in a query."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from loadstone.derive.incremental.tree.formula import Column, Formula
from loadstone.derive.incremental.tree.node import Node, Unsupported

_WITH_FIELDS = ("STRUCT", "UNION", "MAP", "JSON")

Named = list[tuple[str, Formula]]
"""Columns in order, under lower-case names that may repeat."""


@dataclass(frozen=True)
class Result:
    """A query's tree, and what the query calls the root's columns. One that has no alias may be called ''."""

    node: Node
    names: Sequence[str]

    @property
    def named(self) -> Named:
        return [(name, Formula.of(column)) for name, column in zip(self.names, self.node.columns, strict=True)]

    def renamed(self, names: Sequence[str]) -> Result:
        if len(names) > len(self.names):
            raise Unsupported("it has more aliases than columns")
        return Result(self.node, [*(name.lower() for name in names), *self.names[len(names) :]])


@dataclass(frozen=True)
class Scope:
    outer: Scope | None = None
    columns: Named = field(default_factory=list)
    """What `*` stands for."""
    tables: Sequence[tuple[tuple[str, ...], Named]] = ()
    """The columns of each source, under each qualifier that it answers to."""
    aliases: Mapping[str, Formula | None] = field(default_factory=dict)
    """The aliases of the select list. One that cannot be used here has no formula."""

    def beside(self, other: Scope) -> Scope:
        return Scope(self.outer, self.columns + other.columns, [*self.tables, *other.tables])

    def resolve(self, path: Sequence[str]) -> tuple[Formula, int]:
        """What a dotted name starts with, and how many parts that takes. The rest are fields of a struct."""
        name = path[0]
        if found := self._from_sources(path):
            formula, length = found
            has_fields = length == 1 and len(path) > 1
            if not (has_fields and self.outer and self.outer._has_table(name)):
                return found
            # The name is both a column's here and a table's outside. Only some types have fields.
            if (column := formula.column) and column.type and not any(kind in column.type for kind in _WITH_FIELDS):
                return self.outer._resolve_for_subquery(path)
            raise Unsupported(f"{name} is both a column and a table")
        if name in self.aliases:
            alias = self.aliases[name]
            if alias and len(path) == 1 and not (self.outer and self.outer._knows(name)):
                return alias, 1
        elif self.outer and not self.table((name,)):
            return self.outer._resolve_for_subquery(path)
        raise Unsupported(f"it is not certain what {'.'.join(path)} refers to")

    def table(self, qualifier: Sequence[str]) -> Named:
        return [column for name, columns in self.tables if name == tuple(qualifier) for column in columns]

    def _resolve_for_subquery(self, path: Sequence[str]) -> tuple[Formula, int]:
        formula, length = self.resolve(path)
        if len(path) == 1 and path[0] in self.aliases and not self.is_plainly_a_column(path[0]):
            raise Unsupported(f"a subquery uses {path[0]}, which is an alias outside it")
        return formula, length

    def is_plainly_a_column(self, name: str) -> bool:
        column = only(self.columns, name)
        return column is not None and self.aliases.get(name) in (None, column)

    def _from_sources(self, path: Sequence[str]) -> tuple[Formula, int] | None:
        for length in range(min(len(path), 3), 0, -1):
            qualifier, name = path[: length - 1], path[length - 1]
            if formula := only(self.table(qualifier) if qualifier else self.columns, name):
                return formula, length
        return None

    def _has_table(self, name: str) -> bool:
        return bool(self.table((name,)) or (self.outer and self.outer._has_table(name)))

    def _knows(self, name: str) -> bool:
        return any(name == known for known, _ in self.columns) or bool(self.outer and self.outer._knows(name))


def only(columns: Named, name: str) -> Formula | None:
    found = [formula for known, formula in columns if known == name]
    if len(found) > 1:
        raise Unsupported(f"more than one column is called {name}")
    return found[0] if found else None


def passed_on(columns: Sequence[Column]) -> list[Formula]:
    return [Formula.of(column) for column in columns]
