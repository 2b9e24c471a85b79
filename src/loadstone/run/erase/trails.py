"""Where erased values have gone in each reader, and how its rows that have them can be told."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from loadstone.model.hidden import PERIOD, matches
from loadstone.model.table import Table
from loadstone.model.types import TEXT
from loadstone.run.arrive import outputs_of
from loadstone.run.context import Run
from loadstone.run.erase.flows import Flow, Unfollowable, flows, renamed
from loadstone.run.erase.reopened import every_state
from loadstone.run.inputs import Inputs
from loadstone.sql.text import any_of, carried, listed, literal, named, qualified, quote
from loadstone.store.erase import Sign, Stores


@dataclass(frozen=True)
class Trail:
    """The erased values that came into a table by one way. Columns go by their physical names."""

    columns: frozenset[str]
    signs: Sequence[Sign] = ()
    """Any of them marks a row. With none, the rows cannot be told."""
    takes_rows: bool = True
    """Whether such rows go whole. Otherwise they lose only `columns`."""
    rows: str | None = None
    """Once they are scrubbed: the rows as they were."""


@dataclass(frozen=True)
class Scrubbed:
    stores: Stores
    trails: list[Trail]


def trails_into(run: Run, table: Table, done: Mapping[str, Scrubbed]) -> list[Trail]:
    layout = run.ledger.states[table.name].layout
    found = []
    for flow in [*_of_query(run, table, done), *_of_lookups(run, table, done)]:
        for trail in done[flow.table].trails:
            followed = _followed(run, table, _as_stored(run, table, flow), trail, done[flow.table].stores)
            if followed:
                found.append(followed)
    key = set(map(layout.physical, table.key))
    return [replace(trail, takes_rows=True) if trail.columns & key else trail for trail in found]


def _into(run: Run, name: str, done: Mapping[str, Scrubbed]) -> list[Flow]:
    if run.project.is_view(name):
        return _of_query(run, run.project.tables[name], done)
    return [Flow.of(name, run.ledger.states[name].layout.visible)] if name in done else []


def _of_query(run: Run, table: Table, done: Mapping[str, Scrubbed]) -> list[Flow]:
    """Into the columns of its result."""
    project, states = run.project, run.ledger.states
    reached = [name for name in project.through_views(project.queried(table.name)) if name in done]
    if not reached:
        return []
    query, outputs = project.parse(table.query or ""), list(outputs_of(Inputs(run, table)) or ())
    known = {
        name: [*states[name].layout.visible, *query.hidden] if name in states else run.engine.describe(qualified(name))
        for name in query.tables
    }
    try:
        if set(project.queried(table.name)) - query.tables.keys():
            raise Unfollowable
        names, found = flows(query, known, lambda name: _into(run, name, done))
        if len(names) != len(outputs):
            raise Unfollowable
    except Unfollowable:
        return [Flow(name, {each: set(states[name].layout.visible) for each in outputs}) for name in reached]
    found = [renamed(flow, dict(zip(names, outputs, strict=True))) for flow in found]
    # A table that accumulates keeps the columns that its query once gave.
    stale = [name for name in states[table.name].layout.values if name not in (*outputs, *table.computed)]
    return [
        replace(f, tallies=f.tallies | {name: set(states[f.table].layout.visible) for name in stale}) for f in found
    ]


def _of_lookups(run: Run, table: Table, done: Mapping[str, Scrubbed]) -> Iterator[Flow]:
    for name, lookup in table.lookups.items():
        for flow in _into(run, lookup.table, done):
            take = lookup.take or run.project.tables[lookup.table].surrogate or ""
            taken = renamed(flow, {take: name})
            by = {ours: flow.copies[theirs] for ours, theirs in lookup.by.items() if theirs in flow.copies}
            yield replace(taken, copies=by | taken.copies, is_optional=True)


def _as_stored(run: Run, table: Table, flow: Flow) -> Flow:
    """With the columns that the declaration works out from others, and without those that are not stored."""
    layout, shows, tallies = run.ledger.states[table.name].layout, dict(flow.shows), dict(flow.tallies)
    is_of_query = not flow.shows.keys() & table.lookups.keys()
    for name in (*(table.before_lookups if is_of_query else ()), *table.after_lookups):
        if name not in flow.shows or name in table.computed:
            used = table.used_by(f"computed.{name}", f"lookups.{name}")
            for part in (shows, tallies):
                part[name] = set[str]().union(*(part.get(each, ()) for each in used))
    overwritten = table.computed if is_of_query else {}
    copies = {name: source for name, source in flow.copies.items() if name not in overwritten}
    tags = {name: text for name, text in flow.tags.items() if name not in overwritten}
    flow = replace(flow, shows=shows, tallies=tallies, copies=copies, tags=tags)
    return renamed(flow, {name: layout.physical(name) for name in layout.columns})


def _followed(run: Run, table: Table, flow: Flow, trail: Trail, source: Stores) -> Trail | None:
    shown, tallied = ({name for name, of in part.items() if of & trail.columns} for part in (flow.shows, flow.tallies))
    # Of two copies, one that comes from another table outlasts the scrubbing.
    names = {theirs: ours for ours, theirs in sorted(flow.copies.items(), key=lambda pair: pair[0] not in shown)}
    takes_rows = trail.takes_rows and not flow.is_optional

    def is_carried(sign: Sign) -> bool:
        return all(sign.columns.keys() <= set(some) for some in (names, *flow.partitions))

    if signs := [sign for sign in trail.signs if is_carried(sign)]:
        if flow.is_shared and trail.rows:
            # The same key may be another's in another branch of a UNION.
            signs = [_of_values(run, source, trail.rows, [n for n in names if n not in PERIOD], is_own=False)]
        columns = shown | tallied
    elif trail.rows and shown and shown <= flow.copies.keys() and not flow.partitions:
        signs = [_of_values(run, source, trail.rows, sorted({flow.copies[name] for name in shown}), is_own=True)]
        columns = shown
    else:
        return Trail(frozenset(shown)) if shown else None
    if not columns and not takes_rows:
        return None
    signs = [_tagged(sign.renamed(names), flow.tags if flow.is_shared else {}) for sign in signs]
    # With no count of its matches, a row is looked up again, though its lookup be frozen.
    counts = {matches(name) for name in table.lookups if name in columns}
    return Trail(frozenset(columns | counts), signs, takes_rows)


def _of_values(run: Run, source: Stores, rows: str, names: list[str], is_own: bool) -> Sign:
    """With `is_own`, only the values that no other row has had."""
    engine, rows = run.engine, every_state(run.ledger, source, names, rows)
    wanted = any_of(f"{quote(name)} IS NOT NULL" for name in names)
    if is_own:
        wanted += f" AND NOT {engine.among(names, 'r', every_state(run.ledger, source, names), names)}"
    values = engine.stage(f"SELECT DISTINCT {listed(names)} FROM {rows} AS r WHERE {wanted}")
    return Sign({name: source.types[name] for name in names}, str(values), names)


def _tagged(sign: Sign, tags: Mapping[str, str]) -> Sign:
    columns = carried(sign.columns) | {name: literal(text) for name, text in tags.items()}
    values = f"(SELECT {named(columns)} FROM {sign.values} AS v)"
    return replace(sign, columns=sign.columns | dict.fromkeys(tags, TEXT), values=values)
