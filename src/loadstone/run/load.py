"""One load: take the rows, and work out the change. Nothing here is visible until it is published."""

from dataclasses import dataclass, replace
from functools import partial

from loadstone import fold
from loadstone.derive.lookups import Lookups
from loadstone.intake import columns, erased
from loadstone.intake.reading.settings import pinned_types
from loadstone.intake.shape import Rows, shape
from loadstone.intake.sift import Sifted, rejected_keys, sift
from loadstone.model.change import Accepted, Change, Draft
from loadstone.model.layout import Layout
from loadstone.model.outcome import Outcome
from loadstone.run.arrive import Arrival, arrive
from loadstone.run.inputs import Inputs
from loadstone.run.rejects import Rejects
from loadstone.run.revive import revived
from loadstone.run.screen import screened
from loadstone.run.step import Split, Step
from loadstone.run.thaw import thaw
from loadstone.sql.text import qualified
from loadstone.store.target import Target


@dataclass(frozen=True)
class Intake:
    """What became of the rows that arrived."""

    target: Target
    lookups: Lookups
    sifted: Sifted
    accepted: Accepted
    rejects: Rejects | None = None

    def drafted(self) -> Draft:
        return self.lookups.applied(self.target, fold.draft(self.target, self.accepted))


@dataclass(frozen=True)
class Load:
    inputs: Inputs
    arrival: Arrival
    intake: Intake
    draft: Draft
    change: Change
    outside: list[str]
    """The outside tables that have rows."""

    @property
    def target(self) -> Target:
        return self.intake.target


def stage(inputs: Inputs, step: Step, outcome: Outcome) -> Load:
    """Fills in the counts of `outcome`."""
    if inputs.table.database and step.deliveries and not inputs.table.by_interval:
        from loadstone.run.live import of_source

        arrival = of_source(inputs.run, inputs.table, step)
    else:
        arrival = arrive(inputs, step)
    intake = take_in(inputs, step, arrival, outcome.load or 0)
    intake = replace(intake, target=replace(intake.target, thaw=thaw(inputs, step, intake.target, intake.accepted)))
    return compared(inputs, step, arrival, intake, intake.drafted(), outcome)


def compared(inputs: Inputs, step: Step, arrival: Arrival, intake: Intake, draft: Draft, outcome: Outcome) -> Load:
    target, sifted = intake.target, intake.sifted
    change = fold.diff(target, draft)

    outcome.strategy = "full" if target.is_replaced else arrival.strategy
    outcome.read, outcome.filtered = sifted.read.total(), sifted.filtered
    outcome.repeats = 0 if step.undoing else sifted.repeats + draft.repeats
    outcome.rejected = sifted.rejects.rows if sifted.rejects else 0
    outcome.accepted = outcome.read - outcome.filtered - outcome.repeats - outcome.rejected
    outcome.inserted, outcome.updated, outcome.deleted = change.inserted, change.updated, change.deleted
    outside = [name for name in inputs.outside if target.engine.query(f"SELECT 1 FROM {qualified(name)} LIMIT 1")]
    return Load(inputs, arrival, intake, draft, change, outside)


def take_in(inputs: Inputs, step: Step, arrival: Arrival, load: int) -> Intake:
    table, engine, deliveries = inputs.table, inputs.run.engine, arrival.deliveries
    near = engine.edge if arrival.at_edge else engine
    bind = partial(inputs.bind, dialect=near.dialect)
    rows = arrival.rows and shape(near, table, arrival.rows, deliveries, arrival.pinned, bind)
    rows = arrival.reconcile(rows) if rows and arrival.reconcile else rows
    rows = rows and erased.filtered(engine, near, table, inputs.run.ledger.states.get(table.name), rows)
    # Checks speak the warehouse's dialect and may read its tables, so those that reject need the rows there.
    is_screened = any(check.otherwise == "reject" for check in table.checks)
    at_edge = arrival.at_edge and not is_screened
    target, lookups = _target(inputs, step, arrival, rows, (engine.edge if at_edge else engine).hasher, load)
    if rows is None:
        accepted = revived(target, inputs.run.ledger, step.undoing) if step.undoing else Accepted(target.nothing, [])
        return Intake(target, lookups, Sifted(target.nothing), accepted)
    if is_screened:
        rows = replace(rows, relation=engine.from_edge(rows.relation)) if arrival.at_edge else rows
        rows = screened(inputs, target, lookups, rows)

    beside = target.at_edge if at_edge else target
    sifted = sift(beside, rows, deliveries, arrival.unique)
    for blind in (delivery for delivery in deliveries[:-1] if delivery.blind):
        raise Split(blind.id)
    keys = rejected_keys(beside, rows, sifted.rejects) if sifted.rejects and table.key else None
    accepted = Accepted(
        sifted.rows, deliveries, arrival.retracted, keys, sifted.one_per_key, arrival.within, at_edge, arrival.resent
    )
    rejects = Rejects.located(engine, arrival, sifted.rejects, at_edge) if sifted.rejects else None
    return Intake(target, lookups, sifted, accepted, rejects)


def _target(
    inputs: Inputs, step: Step, arrival: Arrival, rows: Rows | None, hasher: str, load: int
) -> tuple[Target, Lookups]:
    run, table, changes = inputs.run, inputs.table, step.changes
    before = None if changes.rebuilds else run.ledger.states.get(table.name)
    # A table that accumulates keeps its columns; one that is made afresh has just those that arrive.
    past = before if before and not (table.is_derived or changes.rereads or before.is_derived) else None
    values = {name: past.layout.columns[name] for name in past.layout.values} if past else {}
    if rows:
        values = columns.values(table, rows.columns, arrival.pinned, past, arrival.deliveries[0])
    else:
        values |= {name: type_ for name, type_ in pinned_types(table, run.engine.edge).items() if name in values}
    if past:
        columns.refuse_lossy_conversions(run.engine, table, past, values)
    lookups = inputs.lookups(values)
    concealed = columns.concealed(table, [*values, *lookups.columns], past)
    layout = Layout.of(table, values, lookups.columns, concealed, past.layout.hasher if past and not rows else hasher)
    published = run.ledger.published(table.name)
    target = Target(run.engine, table, layout, before, published, load, run.now, changes.refolds, changes.rereads)
    return replace(target, adopts=next((d.id for d in arrival.deliveries if d.adopted), 0)), lookups
