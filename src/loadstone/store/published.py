"""Reading a published table: now, as of an earlier load, or as the change between two loads."""

from collections.abc import Iterable
from dataclasses import dataclass

from loadstone.engines.base import Engine
from loadstone.model.hidden import REV, REV_TO, VALID_FROM, VALID_TO
from loadstone.model.types import UNTYPED, Columns, is_time
from loadstone.sql.text import named, qualified, quote, union_all
from loadstone.store import schema
from loadstone.store.closing import departed
from loadstone.store.ledger import Ledger, State


@dataclass(frozen=True)
class Published:
    engine: Engine
    ledger: Ledger
    name: str
    revision: int
    extra: Iterable[str] = ()
    """The bookkeeping columns to show."""

    @property
    def state(self) -> State:
        return self.ledger.states[self.name]

    @property
    def columns(self) -> Columns:
        layout = self.state.layout
        return layout.visible | {name: type_ for name, type_ in layout.columns.items() if name in self.extra}

    @property
    def rows(self) -> str:
        return self.added_since(0)

    def added_since(self, seen: int) -> str:
        newer = f"{REV} > {seen}" if seen else "TRUE"
        if self.revision == self.ledger.revision(self.name):
            return f"({self._select(qualified(self.name), newer)})"
        there = f"{newer} AND {REV} <= {self.revision}"
        return union_all(
            [self._select(qualified(self.name), there), self._removed(f"{there} AND {REV_TO} > {self.revision}")]
        )

    def removed_since(self, seen: int) -> str:
        return f"({self._removed(f'{REV} <= {seen} AND {REV_TO} > {seen} AND {REV_TO} <= {self.revision}')})"

    def changed_since(self, seen: int) -> bool:
        if seen < self.ledger.horizon(self.name):
            return True
        return any(each.changed or each.reshaped for each in self.ledger.between(self.name, seen, self.revision))

    def has_feed_since(self, seen: int) -> bool:
        return seen >= max(self.ledger.horizon(self.name), 1) and not any(
            each.reshaped for each in self.ledger.between(self.name, seen, self.revision)
        )

    def _removed(self, condition: str) -> str:
        names, journal = map(self.state.layout.physical, self.columns), schema.journal(self.name, self.state.since)
        return self._select(f"{departed(self.engine, self.state, names, self.name, journal)} AS j", condition)

    def _select(self, source: str, condition: str) -> str:
        physical = self.state.layout.physical
        # A bare NULL fits whatever a reader does with the column, as its stand-in type would not.
        shown = {name: "NULL" if type_ == UNTYPED else quote(physical(name)) for name, type_ in self.columns.items()}
        if shown.get(VALID_TO) == "NULL" and is_time(self.columns.get(VALID_FROM, UNTYPED)):
            shown[VALID_TO] = f"CASE WHEN FALSE THEN {shown[VALID_FROM]} END"
        return f"SELECT {named(shown)} FROM {source} WHERE {condition}"
