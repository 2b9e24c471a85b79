"""Some rows of a table, each with a weight by which the largest contributors come first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from loadstone.engines.base import Engine, Staged
from loadstone.explain.trace.findings import Unmatched, Values
from loadstone.explain.trace.scene import Version
from loadstone.model.types import DOUBLE
from loadstone.sql.text import listed, quote

WEIGHT = "_load_weight"
MOST_SHOWN = 5


@dataclass(frozen=True)
class Selection:
    version: Version
    rows: Staged | None
    """They have the version's columns and a weight. None if they cannot be told from the table's other rows."""
    wanted: frozenset[str] = frozenset()
    """The columns that count."""
    readers: tuple[str, ...] = ()

    @property
    def shape(self) -> object:
        """Selections of one shape can be merged, whichever revisions they come from."""
        version = self.version
        revision = version.past and (version.past.state.since if self.rows else version.past.revision)
        return version.name, revision, tuple(version.columns.items()), id(version.scene), self.rows is None

    @property
    def shown(self) -> list[str]:
        identity = self.version.identity
        return [*identity, *(name for name in self.version.columns if name in self.wanted and name not in identity)]


def merged(engine: Engine, selections: Sequence[Selection]) -> Selection:
    """A row that several have counts once, and equal rows of a keyless table as often as any one has them."""
    first, rows = selections[0], selections[0].rows
    if rows and len(selections) > 1:
        columns = listed(first.version.columns)
        copy = "1" if first.version.identity else engine.row_number(engine.partition(first.version.columns))
        parts = " UNION ALL ".join(f"SELECT {columns}, {WEIGHT}, {copy} AS _copy FROM {s.rows}" for s in selections)
        rows = engine.stage(
            f"SELECT {columns}, max({WEIGHT}) AS {WEIGHT} FROM ({parts}) AS t GROUP BY {columns}, _copy"
        )
    earliest = min(selections, key=lambda each: each.version.past.revision if each.version.past else 0)
    wanted = frozenset(name for each in selections for name in each.wanted)
    readers = tuple(dict.fromkeys(name for each in selections for name in each.readers))
    return replace(earliest, rows=rows, wanted=wanted, readers=readers)


def is_number(type_: str) -> bool:
    return bool(
        re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE|FLOAT|(DECIMAL|NUMERIC)(\(.*\))?", type_.upper())
    )


def weightless(engine: Engine) -> str:
    return engine.cast("0", DOUBLE)


def magnitude(engine: Engine, number: str) -> str:
    return f"coalesce(abs({engine.cast(number, DOUBLE)}), 0)"


def heaviest(engine: Engine, rows: object, names: Sequence[str], ties: Sequence[str] = ()) -> list[Values]:
    order = ", ".join([f"{WEIGHT} DESC", *map(quote, ties or names)])
    found = engine.query(f"SELECT {listed([*names, WEIGHT])} FROM {rows} AS t ORDER BY {order} LIMIT {MOST_SHOWN}")
    return [dict(zip(names, row, strict=False)) for row in found]


def unmatched(engine: Engine, table: str, by: str, rows: str, sought: Sequence[str]) -> list[Unmatched]:
    if not (count := engine.count(rows)):
        return []
    values = f"(SELECT {listed(sought)}, max({WEIGHT}) AS {WEIGHT} FROM {rows} AS t GROUP BY {listed(sought)})"
    return [Unmatched(table, by, count, heaviest(engine, values, sought) if sought else [])]
