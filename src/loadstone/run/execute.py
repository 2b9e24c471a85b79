"""Run tables in order of dependency, side by side where that pays."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from graphlib import TopologicalSorter
from queue import SimpleQueue

from loadstone.model.errors import EngineError, ProjectError
from loadstone.model.outcome import Outcome, RunResult
from loadstone.project.graph import closure
from loadstone.run import sources
from loadstone.run.context import Run
from loadstone.run.inputs import require_known
from loadstone.run.redeclared import redeclared
from loadstone.run.refresh import refresh
from loadstone.store.commit import Commit
from loadstone.store.ledger import Ledger
from loadstone.store.prune import prune, tidy

_STOPS_READERS = ("held", "waiting", "failed")


class RolledBack(Exception):
    pass


def execute(run: Run, names: Sequence[str], atomic: bool = False) -> RunResult:
    if atomic and not run.engine.transactional:
        raise ProjectError(
            "--atomic needs a transaction over several tables, which this warehouse does not have. "
            "Without it, each table is still published in one step."
        )
    require_known(run, names)
    for name in names:
        redeclared(run.project.tables[name], run.ledger, run.project.settings.timezone)
    # Sessions that create one schema side by side would collide.
    schemas = {name.partition(".")[0] for name in names} - {name.partition(".")[0] for name in run.ledger.states}
    known = _positions(run.ledger)
    for schema in schemas:
        run.engine.create_schema(schema)
    with sources.extracted(run, names) as reading:
        result = _atomically(reading, names) if atomic else _one_by_one(reading, names)
    sources.acknowledge(run, names, result)
    stopped = {outcome.table for outcome in result.loads if outcome.exit_code}
    # An atomic run that was rolled back knows of commits that the warehouse does not have.
    if not (atomic and stopped):
        _keep_house(run, [name for name in names if name in run.ledger.states and name not in stopped], known, result)
    return result


def _keep_house(run: Run, names: Sequence[str], known: set[int], result: RunResult) -> None:
    """The loads stand even if this fails, and a later run tries again."""
    try:
        _prune(run, names)
        tidy(run.engine, run.ledger, _positions(run.ledger) - known)
    except EngineError as error:
        result.loads[-1].warnings.append(f"Old bookkeeping could not be cleared away: {error}")


def _positions(ledger: Ledger) -> set[int]:
    return {revision.position for revisions in ledger.revisions.values() for revision in revisions}


def _prune(run: Run, names: Sequence[str]) -> None:
    project, states = run.project, run.ledger.states
    seen: dict[str, list[int]] = defaultdict(list)
    for reader in project.tables.keys() & states:
        for name, revision in () if project.is_view(reader) else states[reader].inputs.items():
            seen[name].append(revision)
    for table in (project.tables[name] for name in names):
        if table.definition == states[table.name].definition:
            prune(
                run.engine,
                run.ledger,
                table,
                project.settings.undo_window,
                seen[table.name],
                thins=table.name not in project.stepwise,
            )


def _one_by_one(run: Run, names: Sequence[str]) -> RunResult:
    done = _side_by_side(run, names) if run.engine.sessions > 1 and len(names) > 1 else _in_turn(run, names)
    return conclude(run, [outcome for name in names for outcome in done[name]])


def conclude(run: Run, outcomes: list[Outcome]) -> RunResult:
    """Record the failures, as far as the warehouse can still be written."""
    for outcome in outcomes:
        if outcome.status == "failed" and outcome.load is None:
            outcome.load = next(run.ledger.load_ids)
            try:
                Commit(run.engine, run.ledger, outcome, datetime.now(UTC)).note(run.ledger.holds.get(outcome.table))
            except EngineError:
                # A later run may give the number to another load.
                outcome.load = None
    return RunResult(outcomes)


def _in_turn(run: Run, names: Sequence[str], stops: bool = False) -> dict[str, list[Outcome]]:
    done: dict[str, list[Outcome]] = {}
    for name in names:
        failed = next((other for other, outcomes in done.items() if stops and outcomes[-1].exit_code), None)
        done[name] = _waiting(run, name, done, failed) or refresh(run, run.project.tables[name])
    return done


def _side_by_side(run: Run, names: Sequence[str]) -> dict[str, list[Outcome]]:
    done: dict[str, list[Outcome]] = {}
    chosen = set(names)
    graph = TopologicalSorter({name: chosen.intersection(closure([name], run.project.parents)[1:]) for name in names})
    graph.prepare()
    running: dict[Future[list[Outcome]], str] = {}
    finished: SimpleQueue[Future[list[Outcome]]] = SimpleQueue()

    def in_own_session(name: str) -> list[Outcome]:
        with closing(run.engine.session()) as engine:
            return refresh(replace(run, engine=engine), run.project.tables[name])

    pool = ThreadPoolExecutor(run.engine.sessions)
    try:
        while graph.is_active():
            for name in graph.get_ready():
                if waiting := _waiting(run, name, done):
                    done[name] = waiting
                    graph.done(name)
                else:
                    running[future := pool.submit(in_own_session, name)] = name
                    future.add_done_callback(finished.put)
            if running:
                name = running.pop(future := finished.get())
                done[name] = future.result()
                graph.done(name)
    except BaseException:
        run.engine.interrupt()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return done


def _waiting(run: Run, name: str, done: dict[str, list[Outcome]], failed: str | None = None) -> list[Outcome]:
    project, reasons = run.project, {failed: "did not load"} if failed else {}
    for parent in project.through_views(project.parents(name)):
        if parent in done and done[parent][-1].status in _STOPS_READERS and not done[parent][-1].is_partial:
            status = done[parent][-1].status
            reasons[parent] = {"held": "is held", "waiting": "waits too"}.get(status, status)
        elif parent in project.tables and parent not in run.ledger.states:
            reasons[parent] = "is not loaded yet"
    # Other readers make up for an interval that comes later, but an interval of their own would stay without it.
    for source in closure([name], project.parents)[1:] if project.tables[name].by_interval else ():
        reasons |= {source: "has an interval that failed"} if source in done and done[source][-1].is_partial else {}
    messages = [f"{name} waits for {parent}, which {reason}." for parent, reason in reasons.items()]
    return [Outcome(name, "waiting", message=messages[-1])] if messages else []


def _atomically(run: Run, names: Sequence[str]) -> RunResult:
    with suppress(RolledBack), run.engine.transaction():
        outcomes = [outcome for each in _in_turn(run, names, stops=True).values() for outcome in each]
        if not any(outcome.exit_code for outcome in outcomes):
            return RunResult(outcomes)
        raise RolledBack
    culprit = next(outcome for outcome in outcomes if outcome.exit_code)
    ledger = Ledger(run.engine)
    if culprit.status == "held":
        commit = Commit(run.engine, ledger, culprit, datetime.now(UTC))
        commit.record((d for d in run.ledger.deliveries[culprit.table] if d.status == "held"), "held")
        commit.note(run.ledger.holds[culprit.table])
    message = f"was not published, since the run is atomic and {culprit.table} did not load."
    outcomes = [
        Outcome(each.table, "waiting", message=f"{each.table} {message}") if each.status == "published" else each
        for each in outcomes
    ]
    return conclude(replace(run, ledger=ledger), outcomes)
