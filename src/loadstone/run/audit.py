"""Put a staged load before every guard and check."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from datetime import UTC, datetime
from operator import attrgetter

from loadstone import checks
from loadstone.checks import guards
from loadstone.model.outcome import Finding
from loadstone.model.source import Delivery
from loadstone.run.load import Load
from loadstone.sql.text import listed, union_all
from loadstone.store.closing import as_swap

_IN_ORDER = attrgetter("order")


def audit(load: Load, is_news: bool) -> Iterator[Finding]:
    """The guards on size and shape judge only news, and not the mending of what they let through."""
    table, before, scene = load.target.table, load.target.before, _scene(load)
    joins = load.intake.lookups.joins
    if is_news:
        yield from load.arrival.findings
        yield from _of_deliveries(load)
        yield from guards.deletions(table, load.draft.impacts)
        yield from guards.restatement(scene, load.change, counts_deletions=table.is_derived or not table.snapshots)
    yield from guards.emptied_inputs(table, before.outside if before else [], load.outside, load.inputs.outside)
    yield from guards.unmatched(
        scene, {join.name: join.has_unknown for join in joins}, any(j.dimension.changed for j in joins)
    )
    yield from checks.audit(scene)


def _of_deliveries(load: Load) -> Iterator[Finding]:
    target, table = load.target, load.target.table
    oldest_undoable = datetime.now(UTC) - load.inputs.run.project.settings.undo_window
    retracted = {delivery.id for delivery in load.arrival.retracted}
    earlier = [] if table.is_derived else [d for d in target.deliveries if d.columns and d.id not in retracted]
    adoption = next((delivery for delivery in target.deliveries if delivery.adopted), None)
    for delivery in load.arrival.deliveries:
        place = bisect_left(earlier, delivery.order, key=_IN_ORDER)
        yield from guards.arrival(table, delivery, earlier[place - 1] if place else None, oldest_undoable)
        yield from guards.adopted_already(table, delivery, adoption)
        if delivery.columns:
            insort(earlier, delivery, key=_IN_ORDER)
        yield from _of_rejects(load, delivery)


def _of_rejects(load: Load, delivery: Delivery) -> Iterator[Finding]:
    table, sifted, rejects = load.target.table, load.intake.sifted, load.intake.rejects
    faulty, read = sifted.faulty[delivery.id], sifted.read[delivery.id]
    if rejects and not table.max_rejects.allows(faulty, read):
        yield guards.rejects(table, delivery, faulty, read, rejects.examples(delivery))
    if rejects and delivery.rejected > faulty:
        yield from guards.rejected_by_checks(table, delivery, read, rejects.by_check(delivery))
    if delivery.blind:
        message = f"{delivery.name} has a row whose key cannot be read, so no key that it lacks was deleted."
        yield Finding("blind", message, holds=False)


def _scene(load: Load) -> checks.Scene:
    target, engine, swap = load.target, load.target.engine, as_swap(load.target, load.change)
    stored = listed(target.layout.columns)
    if load.change.whole:
        this, touched = f"(SELECT * FROM {swap.added} AS t WHERE {target.is_member('t')})", None
    else:
        stays = f"NOT {engine.among(swap.identity, 't', swap.removed, swap.nullable)}" if swap.removed else "TRUE"
        added, removed = ([f"SELECT {stored} FROM {rows} AS r"] if rows else [] for rows in (swap.added, swap.removed))
        this = union_all([f"SELECT {stored} FROM {target.rows} AS t WHERE {stays}", *added])
        touched = union_all([*added, *removed]) if added or removed else None
    published, written = None if target.is_new else target.rows, load.change.written
    spans_dates = len(load.arrival.deliveries) > 1 and target.table.kind == "history"
    return checks.Scene(
        engine,
        target.table,
        target.layout.columns,
        load.inputs,
        this,
        written,
        published,
        touched,
        swap.removed,
        spans_dates,
    )
