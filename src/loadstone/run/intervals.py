"""Which of a schedule's intervals a table takes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice, takewhile

from loadstone.model.errors import ProjectError
from loadstone.model.outcome import Outcome
from loadstone.model.schedule import Interval, Span
from loadstone.model.source import TAKEN, Delivery
from loadstone.model.table import Table
from loadstone.run.context import Run
from loadstone.run.holds import subject_of
from loadstone.store.commit import Commit

MOST_INTERVALS = 100_000
_UNFINISHED = ("held", "failed", "waiting")
_WAYS_OUT = "Give the schedule a later `start` or `catchup: false`, or load them in parts with `loadstone backfill`."


class Calendar:
    """A table's finished intervals, beside what the ledger says of each."""

    def __init__(self, run: Run, table: Table) -> None:
        assert table.schedule
        self.run, self.table, self.zone, self._schedule = run, table, run.project.settings.zone, table.schedule
        self._published = run.ledger.published(table.name)
        self._records: dict[Interval, list[Delivery]] = defaultdict(list)
        for delivery in run.ledger.deliveries[table.name]:
            self._records[Interval(delivery.time, delivery.until or delivery.time)].append(delivery)

    @cached_property
    def intervals(self) -> list[Interval]:
        """The newest, if there are more than a run could take."""
        return self._schedule.newest(self.zone, self.run.now, MOST_INTERVALS)

    def within(self, span: Span) -> Iterator[Interval]:
        since: datetime | None = span.first
        if span.by_end:
            since = next((each.start for each in self._schedule.newest(self.zone, span.first, 1)), None)
        started = takewhile(lambda each: each.start <= span.last, self._finished(since))
        return (each for each in started if each in span)

    def status(self, interval: Interval) -> str:
        found = {delivery.status for delivery in self._records.get(interval, ())}
        return next((status for status in (*_UNFINISHED, *TAKEN) if status in found), "missing")

    def due(self) -> list[Delivery]:
        candidates: Iterable[Interval]
        if self.run.span:
            candidates = self.within(self.run.span)
        elif self._schedule.catchup:
            candidates = self._finished()
        else:
            newest = self._schedule.newest(self.zone, self.run.now, 1)
            candidates = sorted({*self._recorded(*_UNFINISHED), *newest}, key=lambda each: each.start)
        return [self._delivery(each) for each in self._limited(c for c in candidates if self.status(c) not in TAKEN)]

    def ask_again(self, span: Span) -> None:
        """Note a span's intervals as waiting, unless some still are from when the same was last asked."""
        within = self._limited(self.within(span))
        asked = f"{span.first.isoformat()} {span.last.isoformat()}"
        if not any(d.status == "waiting" and d.fingerprint == asked for each in within for d in self._records[each]):
            self._record(within, "waiting", "Asked for {} again.", asked)

    def discard_failed(self) -> None:
        self._record(self._recorded("failed"), "discarded", "Discarded {}.")

    def _finished(self, since: datetime | None = None) -> Iterator[Interval]:
        return self._schedule.finished(self.zone, self.run.now, since)

    def _recorded(self, *statuses: str) -> list[Interval]:
        """Those with these statuses that the schedule still has."""
        wanted = {each for each in self._records if self.status(each) in statuses}
        if not wanted:
            return []
        first, last = min(each.start for each in wanted), max(each.start for each in wanted)
        return [each for each in self.within(Span(first, last)) if each in wanted]

    def _limited(self, intervals: Iterable[Interval]) -> list[Interval]:
        taken = list(islice(intervals, MOST_INTERVALS + 1))
        if len(taken) > MOST_INTERVALS:
            ways = "Backfill a shorter time." if self.run.span else _WAYS_OUT
            declarer = self.table if "schedule" in self.table.written.values else self.run.project.settings
            raise ProjectError(
                f"{declarer.place('schedule')}: over {MOST_INTERVALS:,} intervals of {self.table.name} are due from "
                f"{taken[0].name(self.zone)} on, which is more than one run takes. {ways}"
            )
        return taken

    def _record(self, intervals: Sequence[Interval], status: str, message: str, fingerprint: str = "") -> None:
        if not intervals:
            return
        ledger, name, deliveries = self.run.ledger, self.table.name, [self._delivery(each) for each in intervals]
        for delivery in deliveries:
            delivery.id, delivery.fingerprint = next(ledger.delivery_ids), fingerprint
        outcome = Outcome(name, load=next(ledger.load_ids), message=message.format(subject_of(deliveries)))
        commit = Commit(self.run.engine, ledger, outcome, datetime.now(UTC))
        commit.record(deliveries, status)
        commit.note(ledger.holds.get(name))

    def _delivery(self, interval: Interval) -> Delivery:
        delivery = Delivery(0, interval.name(self.zone), interval.start, dated=True, until=interval.end)
        place = bisect_left(self._published, interval.end, key=lambda other: other.time)
        for other in self._published[max(place - 1, 0) : place]:
            if (other.time, other.until) == (interval.start, interval.end):
                delivery.replaces = other
            elif other.until and other.until > interval.start:
                delivery.doubt = (
                    f"the interval {delivery.name} overlaps {other.name}, which was loaded by another schedule, "
                    "and could double its rows. Move the schedule's `start` past what is loaded"
                )
        return delivery
