"""A load's rejected rows, each with the place that it came from."""

from dataclasses import dataclass

from loadstone.checks.scene import SAMPLE_ROWS
from loadstone.engines.base import Engine, Staged
from loadstone.intake.sift import BY_CHECK, DATA, REASON
from loadstone.model.hidden import DELIVERY, ROW
from loadstone.model.source import Delivery
from loadstone.model.types import BIGINT, BOOLEAN, TEXT
from loadstone.run.arrive import Arrival
from loadstone.sql.text import listed, named

_COLUMNS = {DELIVERY: BIGINT, ROW: BIGINT, REASON: TEXT, DATA: TEXT, BY_CHECK: BOOLEAN}
_KEPT = {"delivery": "_load_file", "line": "_load_line", "reason": REASON, "data": DATA}
_DATA_WIDTH = 160


@dataclass(frozen=True)
class Rejects:
    engine: Engine
    rows: str

    @classmethod
    def located(cls, engine: Engine, arrival: Arrival, rejects: Staged, at_edge: bool) -> "Rejects":
        rows = f"(SELECT {listed(_COLUMNS)} FROM {rejects})"
        if arrival.locate:
            return cls(engine, engine.from_edge(arrival.locate(rows if at_edge else engine.to_edge(rows, _COLUMNS))))
        names = engine.values({DELIVERY: BIGINT, "_load_file": TEXT}, [(d.id, d.name) for d in arrival.deliveries])
        line = engine.cast("NULL", BIGINT)
        rows = engine.from_edge(rows) if at_edge else rows
        return cls(engine, f"(SELECT *, {line} AS _load_line FROM {rows} AS r JOIN {names} AS d USING ({DELIVERY}))")

    @property
    def kept(self) -> str:
        return f"(SELECT {named(_KEPT)} FROM {self.rows} AS r)"

    def examples(self, delivery: Delivery) -> str:
        """A few of those that no check rejected, a line each."""
        found = self.engine.query(
            f"""SELECT {named(_KEPT)} FROM {self.rows} AS r
            WHERE {DELIVERY} = {delivery.id} AND NOT {BY_CHECK} ORDER BY 1, 2, 4 LIMIT {SAMPLE_ROWS}"""
        )
        return "\n".join(
            f"    {f'{file}:{line}: ' if line else ''}{reason}: {data[:_DATA_WIDTH]}{'...' * (len(data) > _DATA_WIDTH)}"
            for file, line, reason, data in found
        )

    def by_check(self, delivery: Delivery) -> dict[str, int]:
        """How many the checks rejected, by reason."""
        rows = f"{self.rows} AS r WHERE {DELIVERY} = {delivery.id} AND {BY_CHECK}"
        return dict(self.engine.query(f"SELECT {REASON}, count(*) FROM {rows} GROUP BY {REASON}"))
