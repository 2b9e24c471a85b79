"""Bring one table up to date, load by load, until something holds it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from loadstone.model.errors import EngineError, LoadstoneError, ProjectError, StatementError, plural
from loadstone.model.outcome import Outcome
from loadstone.model.table import Table
from loadstone.run.agenda import Agenda, agenda
from loadstone.run.arrive import IntervalFailed
from loadstone.run.attempt import Attempt
from loadstone.run.context import Run
from loadstone.run.fetch import Failures, fetcher
from loadstone.run.holds import Verdict, subject_of
from loadstone.run.inputs import Inputs
from loadstone.run.intervals import Calendar
from loadstone.run.step import Split, Step
from loadstone.store.commit import Commit, restamp
from loadstone.store.intact import require_intact

_FAILURES_TOLD = 5


def refresh(run: Run, table: Table, steps: list[Step] | None = None) -> list[Outcome]:
    """`steps` are taken after those that the table has to take anyway."""
    outcomes: list[Outcome] = []
    try:
        if table.by_interval and run.span and run.span.again:
            Calendar(run, table).ask_again(run.span)
        if table.by_interval and table.name in run.discard - run.ledger.holds.keys():
            Calendar(run, table).discard_failed()
        todo, verdict = agenda(run, table), Verdict.asked(run, table)
        restamp(run.engine, table.name, todo.arrivals.restamped)
        outcomes.extend(_take(run, table, [*todo.steps, *(steps or ())], verdict))
        # The last entry speaks for the table.
        outcomes.sort(key=lambda outcome: (outcome.status == "held", outcome.status == "failed"))
        is_own_judge = any(table.name in check.reads for check in table.checks if check.keyword == "fresh")
        if not outcomes or outcomes[-1].status == "unchanged" or (is_own_judge and outcomes[-1].status == "published"):
            outcomes += _conclude(run, table, todo, verdict, has_outcome=bool(outcomes))
        outcomes[-1].warnings += todo.arrivals.warnings
    except LoadstoneError as error:
        names_its_place = table.file and str(error).startswith(table.file)
        message = str(error) if names_its_place else f"{table.name} failed: {error}"
        outcomes.append(Outcome(table.name, "failed", message=message, exit_code=error.exit_code))
    finally:
        run.progress(table.name, None)
    return outcomes


def _take(run: Run, table: Table, steps: list[Step], verdict: Verdict) -> Iterator[Outcome]:
    queue, deliveries = deque(steps), [delivery for step in steps for delivery in step.deliveries]
    for delivery in deliveries:
        delivery.id = next(run.ledger.delivery_ids)
    with fetcher(run, table, len(deliveries)) as source:
        while queue:
            step = queue.popleft()
            if source and step.deliveries and step.deliveries[0].spool is None:
                fetched, failures = source.fetch(step)
                queue.extendleft(reversed(fetched))
                yield from [_failed(run, table, failures)] if failures else []
                continue
            done = deliveries.index(step.deliveries[0]) if step.deliveries else 0
            run.progress(table.name, f"loading {subject_of(step.deliveries)}", done, len(deliveries))
            try:
                outcome = _attempt(run, table, step, verdict)
            except Split as split:
                queue.extendleft(reversed(step.parts(split.culprit)))
                continue
            yield outcome
            if outcome.status == "held":
                return
            # A changed declaration has yet to take effect if its load was not published.
            if step.deliveries and outcome.status != "published" and queue:
                queue[0] = replace(queue[0], changes=step.changes)


def _attempt(run: Run, table: Table, step: Step, verdict: Verdict) -> Outcome:
    try:
        with run.engine.staging():
            return Attempt(run, table, step, verdict).carry_out()
    except IntervalFailed as failure:
        if len(step.deliveries) > 1:
            raise Split(failure.delivery.id) from None
        return _failed(run, table, [(failure.delivery, failure)])
    except (ProjectError, StatementError):
        # The query is not to blame if someone has changed what it reads.
        for name in Inputs(run, table).revisions:
            require_intact(run.engine, run.ledger, name)
        raise


def _failed(run: Run, table: Table, failures: Failures) -> Outcome:
    """Intervals that fail are recorded, and stop nothing else."""
    if not table.by_interval:
        raise failures[0][1]
    lines = [f"  {delivery.name}: {error}" for delivery, error in failures[:_FAILURES_TOLD]]
    message = f"{table.name} failed for {plural(len(failures), 'interval')}, which the next run takes again:"
    outcome = Outcome(table.name, "failed", next(run.ledger.load_ids), message="\n".join([message, *lines]))
    outcome.exit_code, outcome.is_partial = EngineError.exit_code, True
    commit = Commit(run.engine, run.ledger, outcome, datetime.now(UTC))
    commit.record((delivery for delivery, _ in failures), "failed")
    commit.note(run.ledger.holds.get(table.name))
    return outcome


def _conclude(run: Run, table: Table, todo: Agenda, verdict: Verdict, has_outcome: bool) -> list[Outcome]:
    if table.name not in run.ledger.states:
        why = f"no new file matches {table.files.files}" if table.files else "the only one so far was discarded"
        if todo.arrivals.early or table.by_interval:
            why = f"{todo.arrivals.early[0]} is dated after this run" if table.files else "no interval is due"
        return [Outcome(table.name, "waiting", message=f"{table.name} waits for its first delivery: {why}.")]
    if has_outcome and table.follows_query:
        return []
    outcome = Attempt(run, table, Step(changes=todo.changes), verdict).confirm()
    return [outcome] if outcome.status == "held" or not has_outcome else []
