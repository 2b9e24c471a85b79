"""What a table has to do, cut into loads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from loadstone.intake.discover import Arrivals, Landing
from loadstone.intake.patterns import list_files
from loadstone.model.errors import EngineError, ProjectError, plural
from loadstone.model.source import S3, Delivery, Python
from loadstone.model.table import Table
from loadstone.run import sources
from loadstone.run.context import Run
from loadstone.run.inputs import Inputs
from loadstone.run.intervals import Calendar
from loadstone.run.redeclared import Redeclared, redeclared, refusal
from loadstone.run.replay import replay
from loadstone.run.step import Step
from loadstone.store.intact import can_be_rebuilt, dropped

BATCH_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Agenda:
    steps: list[Step]
    reasons: list[str]
    arrivals: Arrivals
    changes: Redeclared


def agenda(run: Run, table: Table) -> Agenda:
    changes, is_loaded = redeclared(table, run.ledger, run.project.settings.timezone), table.name in run.ledger.states
    if is_loaded and table.name not in run.ledger.present:
        if not can_be_rebuilt(run.ledger.states[table.name]):
            raise dropped(table.name, run.ledger.states[table.name])
        changes = replace(changes, recomputes=True, rebuilds=True)
    arrivals = Arrivals([run.given]) if run.given else discover(run, table, changes)
    deliveries, changes = _to_take(run, table, arrivals, changes)
    inputs = Inputs(run, table)
    reasons = [f"{plural(len(deliveries), 'delivery')} to load"] if deliveries else []
    if not is_loaded:
        reasons += ["it is not loaded yet"] if table.follows_query or table.is_derived else []
    else:
        if changes.recomputes or changes.refolds or changes.rereads or changes.retypes:
            reasons.append("it was dropped" if changes.rebuilds else "its declaration has changed")
        if changed := inputs.changed(run.project.followed(table.name)):
            reasons.append(f"{', '.join(changed)} changed")
        elif table.name in run.project.stepwise and any(r.dates for n in inputs.stepped for r in inputs.unseen(n)):
            reasons.append("its inputs took dated deliveries")
        elif inputs.undone:
            reasons.append("a load upstream was undone")
        if table.follows_query and run.ledger.states[table.name].is_adoption:
            reasons.append("its query has not run since it was adopted")
        if table.kind != "view" and (unsteady := why_unsteady(inputs)):
            reasons.append(unsteady)
    steps = list(_steps(run, inputs, deliveries)) if reasons else []
    if steps and (replayed := replay(inputs)):
        steps = [*replayed, *([Step(ends_replay=True)] if table.follows_query else steps)]
    return Agenda([replace(steps[0], changes=changes), *steps[1:]] if steps else [], reasons, arrivals, changes)


def why_unsteady(inputs: Inputs) -> str | None:
    """Why a table has to be computed at every run, if it has."""
    table, project = inputs.table, inputs.run.project
    return project.volatile.get(table.name) or inputs.unsteady(project.followed(table.name))


def landing(run: Run, table: Table) -> Landing:
    return Landing(table, run.storage, run.now, run.project.settings.zone, run.ledger.deliveries[table.name])


def discover(run: Run, table: Table, changes: Redeclared) -> Arrivals:
    if run.is_mending:
        return Arrivals()
    if table.by_interval:
        return Arrivals(Calendar(run, table).due())
    if isinstance(table.source, Python):
        call = Delivery(0, table.source.python, run.now)
        return Arrivals([landing(run, table).placed(call, set())])
    if table.database:
        return sources.arrivals(run, table, table.database, changes.rereads)
    if table.files is None:
        return Arrivals()
    pattern = table.files.files
    is_required = not table.files.is_pattern and table.name not in run.ledger.states
    if is_required and not list_files(pattern, run.storage, run.project.settings.zone).matches:
        folder = "" if pattern.startswith(S3) else f" in {run.project.root}"
        raise EngineError(f"{table.place('from')}: there is no file {pattern}{folder}.")
    return landing(run, table).discover(pattern, changes.moved)


def _to_take(run: Run, table: Table, arrivals: Arrivals, changes: Redeclared) -> tuple[list[Delivery], Redeclared]:
    waiting, published = arrivals.waiting, run.ledger.published(table.name)
    for delivery in waiting:
        refuse_backdating(table, delivery, published)
    if not changes.rereads:
        return waiting, changes
    # Reading another way starts the table afresh, which only its newest snapshot can do.
    newer = (delivery for delivery in waiting if not published or delivery.time >= published[-1].time)
    if first := next(newer, arrivals.newest_again):
        return [first, *(delivery for delivery in waiting if delivery is not first)], changes
    arrivals.warnings.append(
        "The changed declaration applies from the next snapshot, as the newest one's files are gone."
    )
    old = run.ledger.states[table.name].definition
    for key in ("key", "version"):
        if old.get(key, []) != list(getattr(table, key)):
            raise refusal(table, key, old.get(key))
    return [], Redeclared()


def refuse_backdating(table: Table, delivery: Delivery, published: list[Delivery]) -> None:
    if not delivery.dated and published and delivery.time < (newest := published[-1].time):
        raise ProjectError(
            f"{delivery.name} has no date of its own, so it takes the run's time, "
            f"{delivery.time.isoformat(' ', 'seconds')}. "
            f"That is before the newest delivery of {table.name}, at "
            f"{newest.astimezone(delivery.time.tzinfo).isoformat(' ', 'seconds')}. Run with a later --at, or with none."
        )


def _steps(run: Run, inputs: Inputs, deliveries: list[Delivery]) -> Iterator[Step]:
    """Where a query's history lies downstream, each date is a load, with the inputs as they stood on that date."""
    table = inputs.table
    for date in _dates(run, inputs, deliveries)[:-1] if table.name in run.project.stepwise else []:
        revisions = {name: _revision_on(inputs, name, date) for name in inputs.stepped}
        due = [delivery for delivery in deliveries if delivery.time <= date or not delivery.dated]
        has_rows = due or table.follows_query or table.name in run.ledger.states
        if has_rows and all(load >= run.ledger.states[name].since for name, load in revisions.items()):
            judged_by = ((name, _revision_on(inputs, name, date)) for name in run.project.checked_against(table.name))
            revisions = {name: load for name, load in judged_by if load >= run.ledger.states[name].since} | revisions
            yield from (Step(batch, revisions) for batch in _batches(run, table, due))
            deliveries = [delivery for delivery in deliveries if delivery.time > date and delivery.dated]
    yield from (Step(batch) for batch in _batches(run, table, deliveries))


def _dates(run: Run, inputs: Inputs, deliveries: list[Delivery]) -> list[datetime]:
    dates = {delivery.time for delivery in deliveries if delivery.dated}
    out_of_turn = []
    for name in inputs.stepped:
        taken: list[datetime] = []
        for first, last in (revision.dates for revision in inputs.unseen(name) if revision.dates):
            if first != last or (taken and last < max(taken)):
                out_of_turn.append(max([last, *taken]))
            taken.append(last)
        dates.update(taken)
    # A new table starts where its inputs last took dates out of turn, as their states before that were never stored.
    if out_of_turn and inputs.table.name not in run.ledger.states:
        return sorted(date for date in dates if date >= max(out_of_turn))
    return sorted(dates)


def _revision_on(inputs: Inputs, name: str, date: datetime) -> int:
    load = inputs.seen.get(name, 0) if name in inputs.stepped else 0
    for revision in inputs.run.ledger.between(name, load, inputs.run.ledger.revision(name)):
        if revision.dates and revision.dates[1] > date:
            break
        load = revision.load
    return load


def _batches(run: Run, table: Table, deliveries: list[Delivery]) -> Iterator[list[Delivery]]:
    """Small deliveries share a load, unless a limit has to judge each on its own."""
    published = run.ledger.published(table.name)
    judged_alone = table.max_updates or (table.max_deletes and not table.snapshots)
    judged_alone = judged_alone or any(c.otherwise == "reject" and c.keyword == "unique" for c in table.checks)

    # A later delivery must not carry one that was held past its check.
    held = {other.name for other in run.ledger.deliveries[table.name] if other.status == "held"}

    def goes_alone(delivery: Delivery) -> bool:
        is_late = table.snapshots and published and delivery.time <= published[-1].time
        return bool(judged_alone or is_late or delivery.name in held)

    batch: list[Delivery] = []
    size = 0
    for delivery in deliveries:
        own = sum(file.size for file in delivery.files)
        if batch and (size + own > BATCH_BYTES or goes_alone(delivery) or goes_alone(batch[-1])):
            yield batch
            batch, size = [], 0
        batch.append(delivery)
        size += own
    yield batch
