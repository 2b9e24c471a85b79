"""Turning wanted days or months into ranges of a time column, by which an engine can skip most of a table."""

from datetime import date, timedelta
from itertools import pairwise

from loadstone.derive.incremental.tree.node import Keys, Moment
from loadstone.model.types import DATE
from loadstone.sql.text import any_of, literal, quote

MOST_RANGES = 48
_SLACK = timedelta(days=1)
"""Where clocks change at midnight, a day may not start or end where one would think."""


def time_ranges(at: Moment, keys: Keys) -> str | None:
    """A condition that every row which matches `keys` meets, if one of their terms cuts a time down to a period."""
    for name, term in keys.terms.items():
        if term.period and term.rounds_a_time:
            (column,) = term.columns
            query = f"SELECT DISTINCT {at.engine.cast(quote(name), DATE)} FROM {keys.table} ORDER BY 1"
            days = [day for (day,) in at.engine.query(query)]
            if days and all(isinstance(day, date) and 1000 < day.year < 9000 for day in days):
                return any_of(
                    f"({column} >= {literal(start)} AND {column} < {literal(end)})"
                    for start, end in _covering(days, term.period)
                )
    return None


def _covering(days: list[date], period: timedelta) -> list[tuple[date, date]]:
    """A few ranges that cover the periods which start on these days, leaving out the widest gaps."""
    gaps = [(first + period + _SLACK, second - _SLACK) for first, second in pairwise(days)]
    widest = sorted((gap for gap in gaps if gap[0] < gap[1]), key=lambda gap: gap[0] - gap[1])[: MOST_RANGES - 1]
    edges = [days[0] - _SLACK, *(edge for gap in sorted(widest) for edge in gap), days[-1] + period + _SLACK]
    return list(zip(edges[::2], edges[1::2], strict=True))
