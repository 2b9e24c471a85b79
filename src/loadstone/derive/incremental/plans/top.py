"""ORDER BY with LIMIT."""

from collections.abc import Sequence

from loadstone.derive.incremental.plans.recompute import Plan, Refresh
from loadstone.derive.incremental.tree.node import Moment, TooMuch, Unsupported
from loadstone.derive.incremental.tree.selects import Top
from loadstone.engines.base import Staged
from loadstone.model.types import Columns
from loadstone.sql.text import listed, quote


class TopPlan(Plan):
    """The new best are among the old best and the rows that a change reaches.

    That fails when too many of the old best fall behind the last of them, since what comes after it is unknown.
    """

    _stored: str

    def __init__(self, top: Top, outputs: Columns, key: Sequence[str], stored: str | None) -> None:
        super().__init__(top.child, outputs, key, stored)
        names = {column: name for name, column in self._named.items()}
        if not stored or not top.order or not top.order.keys() <= names.keys() or not top.limit.isdigit():
            raise Unsupported(top.whole)
        self._order = ", ".join(quote(names[column]) + direction for column, direction in top.order.items())
        self._limit = int(top.limit)

    @property
    def reason(self) -> str:
        return f"{super().reason}, and ranks them among its first {self._limit}"

    def _refresh(self, now: Moment) -> Refresh:
        reached = super()._refresh(now)
        if not reached.touched.rows:
            return reached
        ranked = f"(SELECT *, row_number() OVER (ORDER BY {self._order}) AS _load_place FROM {self._stored} AS _all)"
        last = f"(SELECT {listed(self._outputs)} FROM {ranked} AS _all WHERE _load_place = {max(self._limit, 1)})"
        best = now.engine.stage(
            f"""SELECT * FROM (
                SELECT *, FALSE AS _load_edge FROM {self._without(now, self._stored, reached.touched)} AS _kept
                UNION ALL SELECT *, FALSE FROM {reached.rows} AS _reached
                UNION ALL SELECT *, TRUE FROM {last} AS _last
            ) AS _candidates ORDER BY {self._order}, _load_edge LIMIT {self._limit}"""
        )
        if now.engine.count(f"(SELECT 1 FROM {best} WHERE _load_edge)"):
            raise TooMuch
        return Refresh(self._values_in(now, self._stored, str(best)), f"(SELECT {listed(self._outputs)} FROM {best})")

    def _is_most_of_result(self, now: Moment, touched: Staged) -> bool:
        return False
