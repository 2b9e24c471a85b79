"""The kinds: how accepted rows become the rows of a table."""

from dataclasses import replace

from loadstone.fold import history, observations, succession, unobserved, upsert
from loadstone.fold.diff import diff
from loadstone.fold.timeline import Observations
from loadstone.model.change import Accepted, Draft
from loadstone.model.hidden import AT, DELIVERY
from loadstone.model.source import Delivery
from loadstone.sql.text import literal, one_of
from loadstone.store.target import Target

__all__ = ["diff", "draft", "shown_by"]

_SMALL_TABLE = 20_000


def draft(target: Target, accepted: Accepted) -> Draft:
    """Outside rows are folded at the edge where they can be, so that only the change is uploaded."""
    table, engine = target.table, target.engine
    is_small = sum(delivery.rows for delivery in target.deliveries) < _SMALL_TABLE and target.may_be_excerpted
    if accepted.at_edge and (target.is_new or is_small):
        near = target.at_edge if target.is_new else target.excerpt()
        made = replace(_by_kind(near, replace(accepted, at_edge=False)), at_edge=True)
    elif accepted.at_edge and not table.keeps_observations:
        made = _by_kind(target, replace(accepted, rows=engine.from_edge(accepted.rows), at_edge=False))
    else:
        made = _by_kind(target, accepted)
    if not made.at_edge or not table.lookups:
        return made
    # Lookups read other tables, so the rest is done beside those.
    old, new = (None if rows == target.at_edge.nothing else rows for rows in (made.old, made.new))
    old, new, *aside = engine.all_from_edge(old, new, made.aside.removed, made.aside.added)
    old, new = old or target.nothing, new or target.nothing
    return replace(made, old=old, new=new, aside=made.aside.of(*aside), is_staged=True, at_edge=False)


def shown_by(target: Target, deliveries: list[Delivery]) -> str:
    """What a keyed table would show with only some of its deliveries. Frozen columns are as they are now."""
    counts = one_of(DELIVERY, [delivery.id for delivery in deliveries])
    if target.table.snapshots:
        # A snapshot's differences mean nothing without those of all the earlier ones.
        counts = f"{AT} <= {literal(deliveries[-1].speaks_at)}"
        deliveries = [each for each in target.deliveries if each.time <= deliveries[-1].time]
    seen = Observations(target, f"(SELECT * FROM {target.observations} AS o WHERE {counts})", deliveries)
    kind = _kind(target)
    return f"({kind.show(seen, kind.timeline(seen), target.rows)})"


def _kind(target: Target) -> observations.Kind:
    return history if target.table.kind == "history" else upsert


def _by_kind(target: Target, accepted: Accepted) -> Draft:
    table = target.table
    if succession.applies(target, accepted):
        return succession.fold(target, accepted)
    if table.keeps_observations:
        return observations.fold(target, accepted, _kind(target))
    return unobserved.append(target, accepted) if table.kind == "append" else unobserved.newest(target, accepted)
