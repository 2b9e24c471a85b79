"""Which rows a cursor reads, and where the next read has to start.

A row that a read did not see was written by a transaction that was open at the time, or began later. So a place has
the highest value that was seen, and for each open transaction the lowest value that it can have written.
"""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from loadstone.intake.databases.server import Column, Place, Server
from loadstone.intake.databases.spool import Operation
from loadstone.model.errors import ProjectError
from loadstone.model.types import INSTANT, UNTYPED, digits, is_time
from loadstone.sql.text import literal

_TIME_OVERLAP, _NUMBER_OVERLAP = timedelta(minutes=10), Decimal(10_000)
_DAWN = "'0001-01-02'"


@dataclass(frozen=True)
class Cursor:
    server: Server
    column: Column
    overlap: timedelta | Decimal | None
    place: Place
    """Empty before the first read."""

    def __post_init__(self) -> None:
        name, type_ = self.column.name, self.column.type
        if not (self._is_time or digits(type_) or type_ == UNTYPED):
            raise ProjectError(f"the cursor {name} is {type_.lower()}, and must be a number, date or time.")
        if self.overlap and isinstance(self.overlap, timedelta) != self._is_time:
            wanted = "a length of time, such as 10 minutes" if self._is_time else "a number, such as 10000"
            raise ProjectError(f"the cursor {name} is {type_.lower()}, so its overlap must be {wanted}.")

    def condition(self, until: Place | None = None) -> str:
        """Rows with no value, or one that stands for none, may be new at any time."""
        floor = self._floor()
        unset = f"{self._name} IS NULL" + (f" OR {self._name} < {_DAWN}" if self._is_time else "")
        within = "TRUE" if floor is None else f"{self._name} >= {self._literal(floor)}"
        if until and until["high"] is not None:
            within += f" AND {self._name} <= {self._literal(self._value(until['high']))}"
        return f"(({within}) OR {unset})"

    @property
    def note(self) -> str:
        if not self.place:
            return literal(Operation.READ)
        high = self._value(self.place["high"])
        is_new = f"{self._name} IS NOT NULL" if high is None else f"{self._name} > {self._literal(high)}"
        # Rows dated in the future never raise the place, and are read each time.
        is_new += f" AND {self._is_past()}"
        return f"CASE WHEN {is_new} THEN {literal(Operation.READ)} ELSE {literal(Operation.READ_AGAIN)} END"

    def next_place(self, rows: str, transactions: dict[str, timedelta | None]) -> Place:
        ((found,),) = self.server.query(
            f"SELECT max({self._name}) FROM {rows} WHERE {self.condition()} AND {self._is_past()}"
        )
        before = self._value(self.place.get("high"))
        high = _highest(before, self._value(found))

        def lowest(transaction: str, age: timedelta | None) -> Any:
            if age == timedelta.max:
                return self._lowest()
            since = self._value(self.place.get("open", {}).get(transaction, self.place.get("high")))
            return _highest(since, high - age) if self._is_time and high and age is not None else since

        return {"high": _text(high), "open": {id_: _text(lowest(id_, age)) for id_, age in transactions.items()}}

    def _is_past(self) -> str:
        """A value from the future must not become the place, as all rows until then would be passed over."""
        if not self._is_time:
            return "TRUE"
        universal, local = self.server.clock()
        now = universal if self.column.type == INSTANT else min(universal, local)
        return f"{self._name} BETWEEN {_DAWN} AND {self._literal(now)}"

    def _lowest(self) -> Any:
        values = [self._value(text) for text in (self.place.get("high"), *self.place.get("open", {}).values())]
        return None if None in values else min(values)

    def _floor(self) -> Any:
        if (lowest := self._lowest()) is None:
            return None
        usual = _TIME_OVERLAP if self._is_time else _NUMBER_OVERLAP
        overlap = usual if self.overlap is None else self.overlap
        try:
            floor = lowest - overlap if overlap else lowest
        except OverflowError:
            return None
        if not self._is_time:
            return floor
        # A column may keep only whole seconds, or days, of the time at which a row was written.
        return floor.date() if self.column.type == "DATE" else floor.replace(microsecond=0)

    def _value(self, found: Any) -> Any:
        if found is None:
            return None
        if not self._is_time:
            return Decimal(found)
        moment = datetime.fromisoformat(found) if isinstance(found, str) else found
        return moment.replace(tzinfo=None) if isinstance(moment, datetime) else datetime.combine(moment, time())

    def _literal(self, value: date | Decimal) -> str:
        return f"{value:f}" if isinstance(value, Decimal) else f"'{value}'"

    @property
    def _name(self) -> str:
        return self.server.quote(self.column.name)

    @property
    def _is_time(self) -> bool:
        return is_time(self.column.type)


def _highest(*values: Any) -> Any:
    return max((value for value in values if value is not None), default=None)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
