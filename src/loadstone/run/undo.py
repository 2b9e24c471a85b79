"""What undoing a load means for the deliveries of its table."""

from collections import defaultdict
from dataclasses import replace

from loadstone.model.errors import ProjectError
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.run.context import Run
from loadstone.run.step import Step, Undoing
from loadstone.sql.text import qualified
from loadstone.store import schema
from loadstone.store.commit import restamp
from loadstone.store.past import Past, pruned


def table_of(run: Run, load: int) -> Table:
    run.ledger.require_load(load)
    found = run.engine.query(f"SELECT table_name, status FROM {qualified(schema.LOADS)} WHERE load_id = {load}")
    if not found or found[0][1] in ("held", "failed"):
        raise ProjectError(f"Load {load} published nothing, so there is nothing to undo.")
    name = found[0][0]
    erasure = f"SELECT 1 FROM {qualified(schema.ERASED)} WHERE load_id = {load} LIMIT 1"
    if schema.ERASED in run.ledger.present and run.engine.query(erasure):
        raise ProjectError(f"Load {load} erased keys of {name} for good, and cannot be undone.")
    if load <= (horizon := run.ledger.horizon(name)):
        raise pruned(name, horizon)
    return run.project.table(name)


def undo_steps(run: Run, table: Table, load: int) -> list[Step]:
    ledger = run.ledger
    deliveries = ledger.deliveries[table.name]
    if adoption := next((d for d in deliveries if d.adopted and max(d.load or 0, d.toggled_by or 0) >= load), None):
        return [Step(undoing=_of_adoption(run, table, adoption, load))]
    if any(revision.load == load and revision.repairs for revision in ledger.revisions[table.name]):
        # A replay must not do the repair again.
        restamp(run.engine, table.name, [replace(d, repair=None) for d in deliveries if d.repair and d.origin == load])
        if table.mutable is not None:
            return [Step(undoing=Undoing(load, restores=True))]
    if table.follows_query or table.is_derived:
        raise ProjectError(
            f"Load {load} took no delivery: it followed the inputs of {table.name}. {_causes(run, table, load)}"
        )
    own = [d for d in deliveries if d.toggled_by == load or (d.load == load and d.status in ("published", "replaced"))]
    if not own:
        is_undone = any(delivery.load == load and delivery.status == "undone" for delivery in deliveries)
        raise ProjectError(
            f"Load {load} " + ("is undone already." if is_undone else f"took no delivery. {_causes(run, table, load)}")
        )
    since = ledger.states[table.name].since
    if table.kind == "table" and table.key and load <= since and any(d.origin < since for d in deliveries):
        raise ProjectError(
            f"{table.name} was read afresh by load {since}, under a changed declaration. Undo stops there."
        )

    statuses = _statuses(table, deliveries, {delivery.id for delivery in own})
    retracted = [d for d, status in statuses if d.status == "published"]
    revived = sorted((d for d, status in statuses if status == "published"), key=lambda delivery: delivery.order)
    undoing = Undoing(min(d.load or load for d in own), retracted, revived, statuses)
    if not (table.keeps_observations and table.snapshots and revived[1:]):
        return [Step(undoing=undoing)]
    # Each snapshot is compared with the stored one before it, and so comes back in a load of its own.
    later = {delivery.id for delivery in revived[1:]}
    first = replace(undoing, revived=revived[:1], statuses=[each for each in statuses if each[0].id not in later])
    others = (Undoing(undoing.load, [], [delivery], [(delivery, "published")]) for delivery in revived[1:])
    return [Step(undoing=each) for each in (first, *others)]


def _of_adoption(run: Run, table: Table, adoption: Delivery, load: int) -> Undoing:
    if adoption.status == "undone":
        raise ProjectError(f"The adoption of {adoption.name} is undone. To have it back, adopt it again.")
    if load != adoption.load:
        raise ProjectError(
            f"{table.name} started afresh from {adoption.name} at load {adoption.load}. Undo stops there."
        )
    if later := run.ledger.delivered(table.name):
        raise ProjectError(
            f"Load {later[-1].load} and any others since build on the adopted rows. Undo those first; "
            "or rename the table's file, to start a new table."
        )
    return Undoing(load, [adoption], statuses=[(adoption, "undone")])


def _statuses(table: Table, deliveries: list[Delivery], toggled: set[int]) -> list[tuple[Delivery, str]]:
    """The deliveries whose status changes. Of those with one identity, the last that is not undone counts."""
    statuses: dict[int, str] = {}
    rivals: dict[object, list[int]] = defaultdict(list)
    for delivery in (each for each in deliveries if each.status in ("published", "replaced", "undone")):
        if (delivery.status == "undone") != (delivery.id in toggled):
            statuses[delivery.id] = "undone"
        elif table.snapshots:
            rivals[delivery.time].append(delivery.id)
        else:
            rivals[(delivery.time, delivery.name) if delivery.dated else delivery.id].append(delivery.id)
    published = {delivery.id for delivery in deliveries if delivery.status == "published"}
    for ids in rivals.values():
        if toggled.intersection(ids) or published.isdisjoint(ids):
            statuses |= dict.fromkeys(ids[:-1], "replaced") | {ids[-1]: "published"}
    return [(each, statuses[each.id]) for each in deliveries if statuses.get(each.id, each.status) != each.status]


def _causes(run: Run, table: Table, load: int) -> str:
    then, before = (Past.at(run.engine, run.ledger, table.name, each) for each in (load, load - 1))
    seen = before.state.inputs if before else {}
    inputs = then.state.inputs if then else {}
    causes = [f"load {revision} of {name}" for name, revision in inputs.items() if revision != seen.get(name)]
    return f"It came of {', '.join(causes)}." if causes else ""
