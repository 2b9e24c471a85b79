"""A schedule, which cuts time into intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import field_validator

from loadstone.model.fields import Declared, Moment, instant

_PRESETS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_CLOCK_CHANGE = timedelta(hours=3)
"""Cron is followed from this much earlier, as it could miss or double a tick if it began where the clocks change."""


@dataclass(frozen=True)
class Interval:
    """From `start` up to, but not including, `end`. Both are in UTC, where no hour comes twice."""

    start: datetime
    end: datetime

    def name(self, zone: ZoneInfo) -> str:
        start = self.start.astimezone(zone)
        is_in_days = start.time() == time() and self.end - self.start > timedelta(hours=22)
        return str(start.date()) if is_in_days else start.isoformat(" ", "minutes")


@dataclass(frozen=True)
class Span:
    """Narrows a run to the intervals that start, or else end, from `first` to `last`."""

    first: datetime
    last: datetime
    again: bool = False
    """Whether those that are published are run again."""
    by_end: bool = False

    def __contains__(self, interval: Interval) -> bool:
        return self.first <= (interval.end if self.by_end else interval.start) <= self.last


class Schedule(Declared):
    cron: str
    start: Moment
    end: Moment | None = None
    """The start of the last interval."""
    catchup: bool = True

    @field_validator("cron")
    @classmethod
    def _readable(cls, written: str) -> str:
        cron = _PRESETS.get(written, written)
        try:
            CronSim(cron, datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(f"{written!r} is not a cron expression, such as '0 0 * * *': {error}") from None
        return cron

    @field_validator("start", "end")
    @classmethod
    def _on_any_clock(cls, moment: datetime | None) -> datetime | None:
        if moment and not 1900 <= moment.year < 9999:
            raise ValueError("give a year from 1900 to 9998; a schedule that goes on for ever needs no `end`")
        return moment

    def finished(self, zone: ZoneInfo, now: datetime, since: datetime | None = None) -> Iterator[Interval]:
        """The intervals that are over, in order. With `since`, those that start no earlier."""
        first, last = instant(self.start, zone), self.end and instant(self.end, zone)
        since = max(first, since or first)
        just_before = max(first, since - _CLOCK_CHANGE) - timedelta(seconds=1)
        ticks = (moment.astimezone(UTC) for moment in CronSim(self.cron, just_before.astimezone(zone)))
        for start, end in pairwise(ticks):
            if end > now or (last and start > last):
                return
            if start >= since:
                yield Interval(start, end)

    def newest(self, zone: ZoneInfo, now: datetime, count: int) -> list[Interval]:
        """The last intervals that are over, found without going through all the earlier ones."""
        first = instant(self.start, zone)
        until = min(now, instant(self.end, zone)) if self.end else now
        if until < first:
            return []
        ticks = (moment.astimezone(UTC) for moment in CronSim(self.cron, until.astimezone(zone), reverse=True))
        since = next(islice(takewhile(lambda tick: tick >= first, ticks), count + 1, None), first)
        return list(self.finished(zone, now, since))[-count:]
