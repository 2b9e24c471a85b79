"""Ask a table's source for the deliveries of a load, one call for each."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from time import monotonic

from loadstone.engines.scratch import scratch_folder
from loadstone.intake.python import Function
from loadstone.model.errors import EngineError
from loadstone.model.source import Delivery, Python
from loadstone.model.table import Table
from loadstone.run import sources
from loadstone.run.agenda import BATCH_BYTES
from loadstone.run.context import Run
from loadstone.run.step import Step

Fetch = Callable[[datetime | None, datetime | None], tuple[Path, ...]]
"""Writes the rows from a start up to an end to some files."""
Failures = list[tuple[Delivery, EngineError]]

_BATCH_SECONDS = 10
"""What is fetched is published at least so often, so that a run which is stopped loses little."""


@dataclass
class Fetcher:
    run: Run
    table: Table
    call: Fetch
    total: int
    done: int = 0

    def fetch(self, step: Step) -> tuple[list[Step], Failures]:
        """The step, cut into what is fetched now and what is left for later, and the deliveries that failed."""
        zone, started, size = self.run.project.settings.zone, monotonic(), 0
        fetched: list[Delivery] = []
        failures: Failures = []
        rest = list(step.deliveries)
        while rest and size < BATCH_BYTES and monotonic() - started < _BATCH_SECONDS:
            delivery = rest.pop(0)
            self.run.progress(self.table.name, f"fetching {delivery.name}", self.done, self.total)
            start, end = (
                (delivery.time.astimezone(zone), delivery.until.astimezone(zone)) if delivery.until else (None, None)
            )
            try:
                delivery.spool = self.call(start, end)
                fetched.append(delivery)
                size += sum(path.stat().st_size for path in delivery.spool)
            except EngineError as error:
                failures.append((delivery, error))
            self.done += 1
        parts = [part for part in (fetched, rest) if part]
        return [
            replace(step, deliveries=part) if part is parts[0] else Step(part, step.revisions) for part in parts
        ], failures


@contextmanager
def fetcher(run: Run, table: Table, total: int) -> Iterator[Fetcher | None]:
    if not total or not table.is_fetched:
        yield None
        return
    with scratch_folder() as folder:
        if isinstance(table.source, Python):
            yield Fetcher(run, table, Function(table, table.source, run.project.root, folder).fetch, total)
        elif table.database:
            yield Fetcher(run, table, partial(sources.fetch_interval, run, table, table.database, folder), total)
