"""The pieces of SQL that these engines need written otherwise than DuckDB and PostgreSQL do."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from json import dumps
from typing import ClassVar

from loadstone.engines.base import Engine, Staged
from loadstone.engines.remote import types
from loadstone.model.types import DOUBLE, NATIVE, TEXT, Columns, digits
from loadstone.sql.dialects import verbatim
from loadstone.sql.text import (
    Value,
    all_of,
    any_of,
    column,
    equal,
    literal,
    named,
    quote,
    union_all,
)

_FEW_ROWS, _SHORT_TEXT = 20, 200_000


class Expressions(Engine):
    _types: ClassVar[Mapping[str, str]]
    """The engine's name for each portable type but decimals."""
    _as_text: ClassVar[str | None] = None
    """Where a join needs a plain equality: any value as a text, which for NULL is one too."""
    _try_cast: ClassVar[str] = "TRY_CAST({} AS {})"

    @abstractmethod
    def _json(self, value: str) -> str:
        """The JSON text of one value."""

    def _own(self, text: str) -> str:
        return verbatim(text, self.dialect)

    def _terms(self, declared: Iterable[str], columns: Columns) -> list[str]:
        """Each is a column, or an expression in the warehouse's dialect."""
        return [quote(each) if each in columns else self._own(each) for each in declared]

    def type_name(self, type_: str) -> str:
        if type_.startswith(NATIVE):
            return self._own(type_.removeprefix(NATIVE))
        return self._types.get(type_) or self._types.get(types.portable(type_)) or types.portable(type_)

    def as_stored(self, relation: str, columns: Columns) -> str:
        return f"(SELECT {named(self.typed(columns))} FROM {relation} AS _typed)"

    def exactly(self, expression: str, type_: str, wanted: str) -> str:
        converted = self._tried(expression, wanted)
        if type_ != TEXT:
            is_kept = f"{self._tried(converted, type_)} = {expression}"
        else:
            is_kept = (
                f"{self.cast(converted, DOUBLE)} = {self._tried(expression, DOUBLE)}" if digits(wanted) else "TRUE"
            )
        return f"CASE WHEN {is_kept} THEN {converted} END"

    def _tried(self, expression: str, type_: str) -> str:
        return self._try_cast.format(expression, self.type_name(type_))

    def as_json(self, columns: Mapping[str, str]) -> str:
        pairs = (
            f"{literal(f'{dumps(name)}:')} || coalesce({self._json(sql)}, 'null')" for name, sql in columns.items()
        )
        return "(" + " || ".join(["'{'", *[" || ',' || ".join(pairs)] * bool(columns), "'}'"]) + ")"

    @property
    def hasher(self) -> str:
        return f"{self.dialect} in {self.edge.timezone}: {self.row_hash({'a': TEXT})}"

    def values(self, columns: Columns, rows: Sequence[Sequence[Value]]) -> str:
        if len(rows) > _FEW_ROWS or sum(len(str(value)) for row in rows for value in row) > _SHORT_TEXT:
            return self.from_edge(self.edge.values(columns, rows))
        typed = (zip(columns.items(), row, strict=True) for row in rows)
        return union_all(f"SELECT {named({n: self.cast(literal(v), t) for (n, t), v in row})}" for row in typed)

    def fenced(self, relation: str) -> str:
        return f"(SELECT * FROM {relation} AS _fenced LIMIT {2**62})"

    def equal(self, names: Iterable[str], left: str, right: str, nullable: Collection[str] = ()) -> str:
        names, text = list(names), self._as_text
        if not text or not set(names) <= set(nullable):
            return equal(names, left, right, nullable)
        texts = (f"{text.format(column(name, left))} = {text.format(column(name, right))}" for name in names)
        return all_of([equal(names, left, right, nullable), *texts])

    def restrict(self, relation: str, names: Sequence[str], keys: Staged | str, nullable: Sequence[str] = ()) -> str:
        """Only plain equality lets an engine skip files, so keys with a NULL in them are looked for on their own."""
        plain = super().restrict(relation, names, keys)
        if not nullable:
            return plain
        has_null = any_of(f"{quote(name)} IS NULL" for name in nullable)
        rows, wanted = (f"(SELECT * FROM {each} AS _all WHERE {has_null})" for each in (relation, keys))
        rest = f"SELECT * FROM {rows} AS _all WHERE {self.among(names, '_all', wanted, nullable)}"
        return union_all([f"SELECT * FROM {plain} AS _all", rest])
