"""What a check looks at."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from loadstone.engines.base import Engine
from loadstone.model.checks import Check
from loadstone.model.errors import StatementError, nearest, plural
from loadstone.model.table import Table
from loadstone.model.types import TEXT, Columns
from loadstone.sql.text import is_true, named, quote

SAMPLE_ROWS = 5
_SAMPLE_COLUMNS, _SAMPLE_WIDTH = 8, 60


class Surroundings(Protocol):
    """The rest of the warehouse, as one table sees it."""

    @property
    def now(self) -> datetime: ...

    def members(self, table: str) -> str:
        """Another table's rows, but for its unknown row."""

    def current(self, table: str) -> str:
        """The same, but of a history only the current versions."""

    def bind(self, expression: str, columns: Columns) -> str: ...

    def bind_query(self, sql: str, this: str) -> str: ...

    def freshness(self, table: str) -> datetime | None:
        """The end of the table's newest published delivery."""


@dataclass(frozen=True)
class Scene:
    engine: Engine
    table: Table
    columns: Columns
    around: Surroundings
    this: str
    """The table as it would be."""
    written: str | None
    """The rows to judge, if there are any."""
    published: str | None = None
    touched: str | None = None
    """The rows added or removed, where the load does not write the whole table."""
    removed: str | None = None
    spans_dates: bool = False
    """Whether the load has several deliveries, so that a closed version may have been current after one of them."""

    def bind(self, expression: str) -> str:
        return self.around.bind(expression, self.columns)

    def applies(self, check: Check) -> str:
        return is_true(self.bind(check.where)) if check.where else "TRUE"

    def within(self, check: Check, rows: str) -> str:
        return f"(SELECT * FROM {rows} AS t WHERE {self.applies(check)})"

    def other(self, name: str) -> str:
        return self.this if name == self.table.name else self.around.members(name)

    def columns_of(self, name: str, needed: Iterable[str]) -> Columns:
        """The columns of a table that a check names, which must have some."""
        known = self.engine.describe(self.other(name))
        for missing in (column for column in needed if column not in known):
            raise StatementError(f"{name} has no column {missing}. {nearest(missing, known)}")
        return known

    def judge(
        self, check: Check, bad: str, shown: Iterable[str], of: str | None = None, noun: str = "row"
    ) -> str | None:
        """What is wrong, if `bad` has more rows than the check tolerates."""
        if not (count := self.engine.count(bad)):
            return None
        total = self.engine.count(of or self.within(check, self.written or self.this))
        if check.tolerate.allows(count, total):
            return None
        limit = f", and `tolerate` is {check.tolerate}" if "tolerate" in check.model_fields_set else ""
        return f"{plural(count, noun)} of {total:,}{limit}.\n{sample(self.engine, bad, shown)}"


def sample(engine: Engine, rows: str, columns: Iterable[str]) -> str:
    """A few rows, a line each."""
    names = list(dict.fromkeys(columns))[:_SAMPLE_COLUMNS] or ["row"]
    texts = {f"_text_{n}": engine.cast(quote(name), TEXT) if columns else "'(any)'" for n, name in enumerate(names)}
    found = engine.query(
        f"SELECT * FROM (SELECT {named(texts)} FROM {rows} AS s LIMIT 1000) AS s ORDER BY 1 LIMIT {SAMPLE_ROWS}"
    )
    return "\n".join(
        "    " + ", ".join(f"{name} = {_shown(v)}" for name, v in zip(names, row, strict=True)) for row in found
    )


def _shown(value: str | None) -> str:
    if value is None:
        return "NULL"
    text = value if len(value) <= _SAMPLE_WIDTH else value[:_SAMPLE_WIDTH] + "..."
    return text if text and text == text.strip() and text.isprintable() else repr(text)
