"""The loads that mend a table which remembers its inputs' past, once an undo or a late dump has changed that past."""

from datetime import datetime

from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.project.graph import closure
from loadstone.run.context import Run
from loadstone.run.inputs import Inputs
from loadstone.run.step import ALL_LOADS, Moment, Step, Undoing
from loadstone.store.past import Past


def replay(inputs: Inputs) -> list[Step]:
    """The steps that go before an ordinary one. There are none where the past stands."""
    table, ledger = inputs.table, inputs.run.ledger
    if table.name not in ledger.states or not table.keeps_observations:
        return []
    # Frozen values follow an undone repair just as they followed the repair.
    undone = None if table.mutable is not None and inputs.is_repaired else inputs.undone
    published = ledger.delivered(table.name)
    if not table.follows_query:
        has_frozen_lookups = table.mutable is not None and table.lookups.keys() - set(table.mutable)
        loads = {d.origin for d in published if undone and has_frozen_lookups and d.origin > undone}
        return [Step(moment=_moment_of(inputs, load)) for load in sorted(loads)]
    stale = [result for result in published if undone and result.origin > undone]
    dropped: list[Delivery] = []
    dates: set[datetime] = set()
    if (table.kind == "history" or is_dated_upsert(inputs.run, table)) and (undone or _is_late(inputs, published)):
        stale, dropped, dates = _by_date(inputs, published, stale)
    if not (stale or dropped or dates):
        return []
    retracted = dropped
    if not table.snapshots or table.mutable is not None:
        # What such a result stores depends on those before it, so all from the first on are made again, in order.
        start = min([*dates, *(result.time for result in (*stale, *dropped))])
        stale = [r for r in published if r not in dropped and (r in stale or r.time > start)]
        retracted = [*stale, *dropped]
    steps = [_again(inputs, result) for result in stale]
    for date in dates:
        next_load = next((result.origin for result in published if result.time > date), ALL_LOADS)
        steps.append(Step(moment=Moment(date, next_load, dated=True)))
    steps.sort(key=lambda step: (step.moment.time, step.moment.load) if step.moment else ())
    if retracted:
        statuses = [(result, "replaced") for result in retracted]
        undoing = Undoing(min(result.origin for result in retracted), retracted, statuses=statuses)
        steps.insert(0, Step(undoing=undoing, revisions=inputs.as_last_seen))
    return steps


def is_dated_upsert(run: Run, table: Table) -> bool:
    """Whether a query's `upsert` times its results by its inputs' dates, for the sake of a history below it."""
    accumulates = table.kind == "upsert" and table.follows_query and table.mutable is None and not table.snapshots
    is_below = accumulates and table.name in run.project.stepwise
    return is_below and all(result.dated for result in run.ledger.delivered(table.name))


def _again(inputs: Inputs, result: Delivery) -> Step:
    if result.dated:
        return Step(moment=Moment(result.time, result.origin, dated=True))
    return Step(moment=_moment_of(inputs, result.origin, result.time), repair=result.repair)


def _moment_of(inputs: Inputs, load: int, time: datetime | None = None) -> Moment:
    past = Past.at(inputs.run.engine, inputs.run.ledger, inputs.table.name, load)
    return Moment(time or inputs.now, load, revisions=past.state.inputs if past else {})


def _is_late(inputs: Inputs, published: list[Delivery]) -> bool:
    """Whether dumps came out of turn, through tables whose state on any date can be worked out."""
    newest, is_late = max((result.time for result in published if result.dated), default=None), False
    for name in inputs.stepped:
        reached = newest
        for first, last in (revision.dates for revision in inputs.unseen(name) if revision.dates):
            is_late = is_late or first != last or (reached is not None and first < reached)
            # A history replaces its newest result by itself.
            is_late = is_late or (first == reached and inputs.table.kind != "history")
            reached = last
    return is_late and all(_has_dated_past(inputs, name, published) for name in _upstream(inputs))


def _has_dated_past(inputs: Inputs, name: str, published: list[Delivery]) -> bool:
    ledger, table = inputs.run.ledger, inputs.run.project.tables.get(name)
    if table is None:
        return False
    if table.is_derived or table.kind in ("history", "append"):
        return True
    if table.follows_query:
        return is_dated_upsert(inputs.run, table)
    if not table.key:
        return len(ledger.published(name)) == 1
    # Beaten rows are kept only from when the history was declared.
    dates = (r.dates[0] for each in inputs.stepped for r in inputs.unseen(each) if r.dates)
    return not (ledger.horizon(name) and published and min(dates) < published[0].time)


def _upstream(inputs: Inputs) -> list[str]:
    return closure(inputs.stepped, inputs.run.project.stepped_inputs)


def _by_date(
    inputs: Inputs, published: list[Delivery], stale: list[Delivery]
) -> tuple[list[Delivery], list[Delivery], set[datetime]]:
    """The results to compute again, those to drop, and the dates that have none yet."""
    ledger, tables = inputs.run.ledger, inputs.run.project.tables
    revisions = [revision for name in inputs.stepped for revision in inputs.unseen(name)]
    spans = [revision.dates for revision in revisions if revision.dates]
    if not spans:
        return stale, [], set()
    start = min(first for first, _ in spans)
    arrived = min((r.dates[0] for r in revisions if r.dates and not r.undoes), default=None)
    sources = (name for name in _upstream(inputs) if name in tables and not tables[name].follows_query)
    dumps = {delivery.time for name in sources for delivery in ledger.published(name) if delivery.dated}

    def is_dropped(result: Delivery) -> bool:
        if result.dated:
            return result.time >= start and result.time not in dumps
        return arrived is not None and result.time >= arrived

    dropped = [result for result in published if is_dropped(result)]
    stale = [r for r in published if r not in dropped and (r in stale or (r.dated and r.time >= start))]
    # From the first date that is new, none may be left out, or its state would seem to have lasted through them.
    earliest = min((date for date in dumps if any(first <= date <= last for first, last in spans)), default=None)
    new = {date for date in dumps if earliest and date >= earliest}
    return stale, dropped, new - {result.time for result in stale}
