"""Loadstone from Python. Each verb of the command is a method of `Warehouse`.

A verb imports its own code, so that a short command does not wait for that of the others.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec
from zoneinfo import ZoneInfo

from loadstone import engines
from loadstone.engines.base import Engine, Row
from loadstone.intake.storage import Storage
from loadstone.model.errors import LoadstoneError, NotPublished, ProjectError
from loadstone.model.fields import instant
from loadstone.model.outcome import Outcome, RunResult
from loadstone.model.schedule import Span
from loadstone.project import Project, Settings, declare
from loadstone.run.context import Progress, Run, unwatched
from loadstone.run.notify import notify
from loadstone.sql.dialects import verbatim
from loadstone.store.commit import open_ledger
from loadstone.store.ledger import Ledger

if TYPE_CHECKING:
    from loadstone.explain.check import CheckResult
    from loadstone.explain.lineage import Lineage
    from loadstone.explain.plan import TablePlan
    from loadstone.explain.rejects import Reject
    from loadstone.explain.report import Report
    from loadstone.explain.status import TableStatus
    from loadstone.explain.trace.findings import Hop
    from loadstone.explain.verify import Verification
    from loadstone.run.mend import Mended
    from loadstone.scaffold import Act

Time = str | date | datetime | None
Names = str | Sequence[str]
P = ParamSpec("P")
Folder = str | os.PathLike[str]


def _notifying(
    verb: Callable[Concatenate[Warehouse, P], RunResult],
) -> Callable[Concatenate[Warehouse, P], RunResult]:
    """Tell `on_failure` of a run that fails, or cannot start."""

    @wraps(verb)
    def notifying(warehouse: Warehouse, /, *arguments: P.args, **options: P.kwargs) -> RunResult:
        try:
            result = verb(warehouse, *arguments, **options)
        except LoadstoneError as error:
            notify(warehouse.root, warehouse.settings.on_failure, {"error": str(error)})
            raise
        if result.exit_code:
            notify(warehouse.root, warehouse.settings.on_failure, result.as_dict())
        return result

    return notifying


@dataclass(frozen=True)
class Warehouse:
    """A project and the warehouse that it builds. It holds no connection: each call reads both afresh."""

    root: Path
    settings: Settings
    progress: Progress = unwatched
    run_id: str | None = None
    """What a scheduler calls the run, for the ledger."""

    @_notifying
    def run(
        self,
        select: Names = (),
        *,
        at: Time = None,
        atomic: bool = False,
        accept: Names = (),
        discard: Names = (),
        reread: Names = (),
        force_incremental: bool = False,
        span: Span | None = None,
    ) -> RunResult:
        """Bring tables up to date. A held or failed table is reported in the result, and raises nothing."""
        from loadstone.run.execute import execute

        project = self._project()
        names = project.select(_many(select))
        accepted, discarded, whole = (
            {project.table(n).name for n in _many(some)} for some in (accept, discard, reread)
        )
        for name in whole:
            if name not in names or not project.tables[name].database:
                raise ProjectError(f"--reread takes a selected table that comes from a database, and {name} is none.")
        for name in accepted & discarded:
            raise ProjectError(f"Give either --accept or --discard for {name}.")
        with self._session(project, at, writes=True) as run:
            run = replace(
                run, accept=accepted, discard=discarded, reread=whole, force_incremental=force_incremental, span=span
            )
            return execute(run, names, atomic)

    @_notifying
    def backfill(self, start: Time, end: Time, select: Names = (), *, at: Time = None) -> RunResult:
        """Run the intervals that start from `start` to `end` again, then their readers. A date is its whole day."""
        from loadstone.run.execute import execute
        from loadstone.run.intervals import Calendar

        project, zone = self._project(), self.settings.zone
        first, last = _time(start, zone), _time(end, zone)
        if first is None or last is None:
            raise ProjectError("A backfill needs a start and an end.")
        if len(str(end)) <= len("2026-01-31"):
            last += timedelta(days=1, microseconds=-1)
        span = Span(instant(first, zone), instant(last, zone), again=True)
        scheduled = [table for table in project.tables.values() if table.by_interval]
        names = project.select(_many(select) or [f"{table.name}+" for table in scheduled])
        with self._session(project, at, writes=True) as run:
            if not any(any(Calendar(run, t).within(span)) for t in scheduled if t.name in names):
                raise ProjectError(f"There is no finished interval from {start} to {end} in any table's schedule.")
            return execute(replace(run, span=span), names)

    def undo(self, load: int, *, dry_run: bool = False, accept: Names = (), at: Time = None) -> Mended:
        """Make the warehouse as if a load's deliveries had never come. All tables change, or none."""
        from loadstone.run import mend

        with self._mending(accept, at) as run:
            return mend.undo(run, load, dry_run)

    def repair(self, table: str, where: str, *, dry_run: bool = False, accept: Names = (), at: Time = None) -> Mended:
        """Compute some rows afresh, frozen columns too, and then what reads them. All tables change, or none."""
        from loadstone.run import mend

        with self._mending(accept, at) as run:
            return mend.repair(run, run.project.table(table), where, dry_run)

    def adopt(
        self,
        table: str,
        old: str,
        *,
        map: Mapping[str, str] | None = None,
        cursor: str | int | date | None = None,
        dry_run: bool = False,
        accept: Names = (),
        at: Time = None,
    ) -> Mended:
        """Start a table from an existing one. `map` gives the old column, or an expression, for a new name."""
        from loadstone.run.adopt import adopt

        with self._mending(accept, at) as run:
            return adopt(
                run, run.project.table(table), old, map or {}, None if cursor is None else str(cursor), dry_run
            )

    def erase(self, table: str, where: str, *, dry_run: bool = False, accept: Names = (), at: Time = None) -> Mended:
        """Remove the keys of some rows for good: from the table, its past, its rejects and all that reads it."""
        from loadstone.run.erase import erase

        with self._mending(accept, at) as run:
            return erase(run, run.project.table(table), where, dry_run)

    def release(self, table: str) -> str | None:
        """Drop a table's replication slot, so that its source keeps no more log for it. Gives the slot's name."""
        from loadstone.run import sources

        with self._session(self._project(), None, writes=True) as run:
            return sources.release(run, table.lower())

    def plan(self, select: Names = (), *, at: Time = None, sql: bool = False, offline: bool = False) -> list[TablePlan]:
        """Say what `run` would do, and why. Nothing is written."""
        from loadstone.explain.plan import plan, plan_offline

        if offline:
            project = self._project()
            return plan_offline(project, project.select(_many(select)))
        return self._read(lambda run, names: plan(run, names, sql), select, at)

    def check(self, select: Names = (), *, at: Time = None) -> list[CheckResult]:
        """Run every check on all that is published."""
        from loadstone.explain.check import check

        return self._read(check, select, at)

    def status(self, select: Names = (), *, at: Time = None) -> list[TableStatus]:
        """Freshness, holds and the last load of each table."""
        from loadstone.explain.status import status

        return self._read(status, select, at)

    def verify(self, select: Names = ()) -> list[Verification]:
        """Run each query afresh, and compare its result with the stored table."""
        from loadstone.explain.verify import verify

        return self._read(verify, select)

    def report(self, out: Folder = "report.html", *, at: Time = None) -> Report:
        """Write one HTML page that shows the graph, and each table's loads, checks and rejects."""
        from loadstone.explain.report import report

        with self._session(self._project(), at) as run:
            return report(run, Path(out))

    def lineage(self, subject: str) -> Lineage:
        """Where a table, or a `table.column`, comes from and what it feeds."""
        from loadstone.explain.lineage import lineage

        with self._session(self._project(), None) as run:
            return lineage(run, subject)

    def trace(self, table: str, where: str, *, column: str | None = None) -> list[Hop]:
        """Follow the rows that meet a condition back to the rows, loads, deliveries and definitions behind them."""
        from loadstone.explain.trace.walk import trace

        with self._session(self._project(), None) as run:
            return trace(run, table, where, column)

    def rejects(self, table: str | None = None, *, limit: int | None = None) -> list[Reject]:
        """Rejected rows, those of the newest loads first."""
        from loadstone.explain.rejects import rejects

        name = table and self._project().table(table).name
        with self._engine() as engine:
            return rejects(engine, name, limit)

    def query(self, sql: str, *, as_of: int | None = None) -> list[dict[str, Any]]:
        """The rows of one SELECT: now, or as they were right after a load."""
        with self.browse(sql, as_of=as_of) as (names, rows):
            return [dict(zip(names, row, strict=True)) for row in rows]

    @contextmanager
    def browse(self, sql: str, *, as_of: int | None = None) -> Iterator[tuple[list[str], Iterator[Row]]]:
        """The column names of one SELECT, and its rows as a stream, for results too large to hold."""
        with self._engine() as engine:
            if as_of is not None:
                from loadstone.explain import as_of as past

                yield engine.browse(past.as_of(engine, sql, as_of))
            else:
                yield engine.browse(verbatim(sql, engine.dialect))

    @contextmanager
    def _mending(self, accept: Names, at: Time) -> Iterator[Run]:
        project = self._project()
        accepted = {project.table(name).name for name in _many(accept)}
        with self._session(project, at, writes=True) as run:
            yield replace(run, accept=accepted)

    def _project(self) -> Project:
        return Project(self.root, self.settings)

    def _read(self, verb: Callable[[Run, list[str]], list[Any]], select: Names, at: Time = None) -> list[Any]:
        project = self._project()
        names = project.select(_many(select))
        with self._session(project, at) as run:
            return verb(run, names)

    @contextmanager
    def _session(self, project: Project, at: Time, writes: bool = False) -> Iterator[Run]:
        given = _time(at, self.settings.zone)
        with self._engine(writes) as engine, closing(Storage(self.root)) as storage:
            # Read once the lock is ours, or a run that waited would be timed before the one that it waited for.
            now = given or datetime.now(self.settings.zone)
            if writes:
                engine.require_publishable(project.tables)
            ledger = open_ledger(engine) if writes else Ledger(engine)
            ledger.run_id = self.run_id
            yield Run(project, engine, ledger, now, storage, progress=self.progress)

    def _engine(self, writes: bool = False) -> closing[Engine]:
        settings = self.settings

        def on_wait() -> None:
            self.progress("the warehouse", "waiting for another process to let go of it")

        try:
            engine = engines.connect(
                settings.warehouse, self.root, settings.timezone, settings.memory, not writes, on_wait
            )
        except LoadstoneError as error:
            raise type(error)(settings.masked(error)) from None
        self.progress("the warehouse", None)
        return closing(engine)


def open(path: Folder = ".", *, env: str | None = None, warehouse: str | None = None) -> Warehouse:
    """Open the project in a folder. `env` is one of its `environments`, and `warehouse` overrides its URL."""
    root = Path(path).absolute()
    return Warehouse(root, Settings.read(root, env, warehouse))


def load(
    data: Any,
    table: str,
    *,
    at: Time = None,
    name: str | None = None,
    warehouse: str | None = None,
    timezone: str = "UTC",
    memory: str = "2GiB",
    accept: bool = False,
    **keys: Any,
) -> Outcome:
    """Load a data frame, an Arrow table or a file, with no project. `keys` are those of a table's declaration.

    `at` dates the delivery, so that another with the same `at` and `name` replaces it. Raises `NotPublished`
    if the load is held or fails.
    """
    from loadstone.run.handover import hand_over

    settings = Settings.of(timezone=timezone, memory=memory).at_warehouse(warehouse)
    is_file = isinstance(data, str | os.PathLike)
    if is_file:
        keys["from"] = {"files": os.fspath(data), **keys.pop("options", {})}
    declared, root = declare(table, keys, settings.dialect), Path.cwd()
    with Warehouse(root, settings)._session(Project(root, settings, {}), None, writes=True) as run:
        outcome = hand_over(run, declared, None if is_file else data, _time(at, settings.zone), name, accept)
    if outcome.exit_code:
        raise NotPublished(outcome)
    return outcome


def init(path: Folder = ".", *, source: Folder | None = None) -> list[str]:
    """Start a project, and draft declarations from `source`: a file, or a database's URL. Gives the files written."""
    from loadstone import scaffold

    drafts = scaffold.init(Path(path), None if source is None else os.fspath(source))
    return drafts + scaffold.set_up_editors(Path(path))


def schema(name: str = "table") -> dict[str, Any]:
    """The JSON Schema of a `table`'s declaration, or of the `settings` in loadstone.yml."""
    from loadstone.project.schema import json_schema

    return json_schema(name)


def demo(path: Folder = "loadstone-demo") -> Iterator[tuple[Act, RunResult, Warehouse]]:
    """Build a small shop in a new folder, and run it as each day's deliveries arrive."""
    from loadstone import scaffold

    for act in scaffold.demo(Path(path)):
        # Never the warehouse that a variable names, which may be a real one.
        warehouse = open(path, env="", warehouse=Settings().warehouse)
        yield act, warehouse.run(at=act.at), warehouse


def _many(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _time(at: Time, zone: ZoneInfo) -> datetime | None:
    if at is None:
        return None
    try:
        return instant(datetime.fromisoformat(at) if isinstance(at, str) else at, zone).astimezone(zone)
    except (ValueError, OverflowError):
        raise ProjectError(f"{at!r} is not a time. Write it like 2026-01-31, or 2026-01-31T09:00:00+01:00.") from None
