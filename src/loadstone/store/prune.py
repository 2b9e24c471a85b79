"""Forget the part of a table's past that is older than `undo_window`, and that nothing needs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import attrgetter

from loadstone.engines.base import Engine, Write
from loadstone.model.hidden import AT, DELIVERY, MARK, REV_TO, Mark
from loadstone.model.table import Table
from loadstone.sql.text import column, listed, literal, one_of, qualified, union_all
from loadstone.store import schema
from loadstone.store.commit import recording
from loadstone.store.ledger import Ledger, Revision, commit_row
from loadstone.store.past import Past

_PATIENCE, _TIDY_EVERY = 1.25, 100


def prune(
    engine: Engine, ledger: Ledger, table: Table, window: timedelta, needed: Collection[int], thins: bool
) -> None:
    """`needed` has the revisions that readers are at. `thins` allows beaten observations to go too."""
    revisions, now = ledger.revisions[table.name], datetime.now(UTC)
    ages = {r: now - r.committed_at for r in revisions if r.committed_at and all(r.load <= n for n in needed)}
    old = [revision for revision, age in ages.items() if age > window]
    # Where statements are dear, some days' worth go together.
    due = window * _PATIENCE if engine.is_dear else window
    if any(ages[revision] > due for revision in old if not revision.is_horizon):
        forget(engine, ledger, table, old, thins)


def forget(engine: Engine, ledger: Ledger, table: Table, old: Sequence[Revision], thins: bool = False) -> None:
    """Make the last of a table's first revisions its oldest."""
    name, revisions = table.name, ledger.revisions[table.name]
    horizon = replace(old[-1], is_horizon=True)
    state = Past(engine, ledger, name, horizon.load).state
    since, journals = state.since or horizon.load, schema.journals(name, engine.tables())
    kept = [journal for journal, start in journals.items() if start == since]
    kept += [schema.aside_journal(name)] if table.keeps_observations else []
    with engine.staging():
        # The ledger goes first, so that it never promises rows that are gone.
        writes = [
            recording(engine, schema.COMMITS, "load_id", [commit_row(name, horizon, state)], [r.load for r in old])
        ]
        writes += [Write("remove", journal) for journal, start in journals.items() if start < since]
        writes += [Write("delete", journal, [f"{REV_TO} <= {horizon.load}"]) for journal in kept]
        if thins and table.keeps_observations and table.kind != "history" and table.mutable is None:
            writes += _thinning(engine, ledger, table, horizon.load)
        engine.carry_out(writes)
    revisions[: len(old)] = [horizon]


def tidy(engine: Engine, ledger: Ledger, positions: Collection[int]) -> None:
    """Have the engine tidy the tables of some new commits, and the ledger's, each week and each hundred loads."""

    def is_due(revisions: list[Revision]) -> bool:
        weeks = [each.committed_at and each.committed_at.isocalendar()[:2] for each in revisions]
        new = (place for place, each in enumerate(revisions) if place and each.position in positions)
        return any(weeks[place] != weeks[place - 1] or revisions[place].position % _TIDY_EVERY == 0 for place in new)

    if engine.transactional or not positions:
        return
    stored = {name: state for name, state in ledger.states.items() if state.definition["kind"] != "view"}
    every = sorted(chain(*ledger.revisions.values()), key=attrgetter("position"))
    tables = [*schema.TABLES] if is_due(every) else []
    for name in (name for name in stored if is_due(ledger.revisions[name])):
        tables += [name, schema.journal(name, stored[name].since), schema.aside(name), schema.aside_journal(name)]
    for table in engine.tables().keys() & tables if tables else ():
        engine.tidy(table)


def _thinning(engine: Engine, ledger: Ledger, table: Table, horizon: int) -> list[Write]:
    """An observation can never show again once it is beaten by one that can no longer be undone."""
    layout, aside = ledger.states[table.name].layout, schema.aside(table.name)
    settled = (d.id for d in ledger.published(table.name) if max(d.load or 0, d.toggled_by or 0) <= horizon)
    is_settled = one_of(DELIVERY, list(settled))
    key, version, nullable = (
        [*map(layout.physical, names)] for names in (table.key, table.version, table.nullable_key)
    )
    order = [AT] if table.snapshots else [*version, AT]
    counts = f"{is_settled} AND {MARK} <> {literal(Mark.UNSEEN)}"
    rivals = union_all(
        f"SELECT {listed(dict.fromkeys([*key, *order]))} FROM {qualified(rows)} AS o WHERE {counts}"
        for rows in (table.name, aside)
    )
    beats = "FALSE"
    for name in reversed(order):
        theirs, ours = column(name, "p"), column(name, "t")
        beats = f"({theirs} > {ours} OR ({theirs} = {ours} AND {beats}))"
    is_beaten = f"EXISTS (SELECT 1 FROM {rivals} AS p WHERE {engine.equal(key, 'p', 't', nullable)} AND {beats})"
    identity = [*dict.fromkeys([*key, DELIVERY, *version])]
    beaten = engine.stage(f"SELECT {listed(identity)} FROM {qualified(aside)} AS t WHERE {is_settled} AND {is_beaten}")
    removal = [layout.stored(layout.observed), None, str(beaten), identity, [*nullable, *version]]
    return [Write("apply", aside, removal)] if beaten.rows else []
