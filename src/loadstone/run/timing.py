"""A query's result as a delivery: its time, and the earlier results that it supersedes."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from loadstone.model.outcome import Finding
from loadstone.model.source import Delivery
from loadstone.run.agenda import refuse_backdating
from loadstone.run.inputs import Inputs
from loadstone.run.replay import is_dated_upsert
from loadstone.run.step import ALL_LOADS, Step

RESULT = "the query's result"


@dataclass(frozen=True)
class Timed:
    delivery: Delivery
    retracted: list[Delivery] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def timed(inputs: Inputs, step: Step) -> Timed:
    run, table = inputs.run, inputs.table
    published = run.ledger.delivered(table.name)
    delivery = Delivery(next(run.ledger.delivery_ids), RESULT, run.now)
    if not step.moment and is_dated_upsert(run, table):
        return _as_newest_dump(inputs, step, delivery, published)
    is_mending = step.moment or step.ends_replay or step.repair or inputs.undone
    if is_mending or table.kind != "history":
        return _as_run_or_replay(inputs, step, delivery, published)
    return _as_step_of_history(inputs, delivery, published)


def causes(inputs: Inputs, deliveries: list[Delivery]) -> tuple[datetime, datetime] | None:
    """The first and the last date of the dated deliveries behind a load."""
    dates = [date for name in inputs.stepped for revision in inputs.unseen(name) for date in revision.dates or ()]
    # A first load sees all that its inputs took before as one state.
    if dates and inputs.table.name not in inputs.run.ledger.states:
        dates = [max(dates)]
    dates += [delivery.time for delivery in deliveries if delivery.dated]
    return (min(dates), max(dates)) if dates else None


def _as_newest_dump(inputs: Inputs, step: Step, delivery: Delivery, published: list[Delivery]) -> Timed:
    """It has the date of the newest dump behind it, and never comes before the last result."""
    times = [published[-1].time] if published else []
    if not (step.ends_replay or inputs.undone):
        times += causes(inputs, []) or ()
    if times:
        delivery.time, delivery.dated = max(times), True
    return Timed(delivery)


def _as_run_or_replay(inputs: Inputs, step: Step, delivery: Delivery, published: list[Delivery]) -> Timed:
    """It has the time of the moment that is replayed, or else of the run. A snapshot replaces one of that time."""
    if moment := step.moment:
        delivery.time, delivery.dated = moment.time, moment.dated
        delivery.stands_for = moment.load if moment.load < ALL_LOADS else None
    else:
        delivery.time = (max(delivery.time, published[-1].time) if published else delivery.time).astimezone(UTC)
    if not inputs.table.snapshots or not (replaced := _of_time(published, delivery.time)):
        return Timed(delivery)
    delivery.replaces, delivery.dated = replaced, delivery.dated or replaced.dated
    return Timed(delivery, [replaced])


def _as_step_of_history(inputs: Inputs, delivery: Delivery, published: list[Delivery]) -> Timed:
    """It has the date of the one dump behind it, unless that comes too late, and supersedes all later results."""
    run, table, findings = inputs.run, inputs.table, []
    if table.name in run.project.stepwise and (dates := causes(inputs, [])):
        first, last = dates
        if first != last or any(earlier.dated and first < earlier.time for earlier in published):
            findings.append(_too_late(first.astimezone(run.now.tzinfo)))
        else:
            delivery.time, delivery.dated = last, True
    refuse_backdating(table, delivery, published)
    superseded = [earlier for earlier in published if earlier.time > delivery.time]
    if (table.snapshots or delivery.dated) and (replaced := _of_time(published, delivery.time)):
        delivery.replaces = replaced
        superseded.append(replaced)
    return Timed(delivery, superseded, findings)


def _of_time(deliveries: list[Delivery], time: datetime) -> Delivery | None:
    return next((delivery for delivery in deliveries if delivery.time == time), None)


def _too_late(date: datetime) -> Finding:
    return Finding(
        "late",
        f"a delivery dated {date:%Y-%m-%d} reached its inputs after a later one, "
        "and the query's results from that date on cannot be computed again. "
        "Accepted, the history goes on from the inputs as they are now, and its past stays as it is.",
    )
