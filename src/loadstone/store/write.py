"""The writes that turn a change into a published table: the journal first, then the aside, then the table."""

from collections.abc import Mapping, Sequence
from typing import Any

from loadstone.engines.base import Design
from loadstone.model.change import Change, Closing, Swap
from loadstone.model.hidden import DELIVERY, HASH, IS_CURRENT, MARK, REV, REV_TO
from loadstone.model.layout import Layout
from loadstone.model.table import Table
from loadstone.model.types import BIGINT, Columns
from loadstone.sql.text import listed, named, qualified, quote, union_all
from loadstone.store import schema
from loadstone.store.closing import assignments
from loadstone.store.commit import Commit
from loadstone.store.ledger import State
from loadstone.store.target import Target

_STALE_SHARE = 0.05


def stage_whole(target: Target, select: str, at_edge: bool = False) -> tuple[str, int]:
    """Stage a whole table beside the published one, ready to take its place. Gives its name and its size."""
    layout, name = target.layout, target.table.name
    physical = _physical(layout, f"({select})", list(layout.columns))
    design = _design(target.table.definition, layout)
    staged = target.engine.stage_table(
        f"SELECT * FROM {physical} AS t", name.partition(".")[0], layout.stored(), design, at_edge
    )
    return staged.name, staged.rows


def whole_rows(layout: Layout, staged: str) -> str:
    return f"(SELECT {named({name: quote(layout.physical(name)) for name in layout.columns})} FROM {qualified(staged)})"


def write(commit: Commit, target: Target, change: Change) -> None:
    name, layout, before = target.table.name, target.layout, target.before
    if target.table.keeps_observations:
        _write_aside(commit, target, change.aside)
    if change.closing:
        _close(commit, target, change.closing, change.rows.added)
    elif change.whole is None and before:
        _change(commit, target, name, schema.journal(name, before.since), list(layout.columns), change.rows)
    elif change.whole:
        retire(commit, name, before, target.load)
        commit.add("create", schema.journal(name, target.load), _journaled(layout.stored()))
        commit.add("replace", name, change.whole)
    is_much = change.whole is not None or change.added + change.removed > _STALE_SHARE * (before.rows if before else 0)
    table = target.table
    # The next snapshot is compared with these columns alone, which an index then gives without the wide rows.
    compared = [name for name in (HASH, MARK, IS_CURRENT) if name in layout.columns] if HASH in layout.columns else []
    wanted = [(*table.key, *compared), *table.indexes, (DELIVERY,) if table.kind == "append" else ()]
    commit.add("arrange", name, [list(map(layout.physical, names)) for names in wanted if names], is_much)
    commit.add("ease_searches", name, [list(map(layout.physical, lookup.by)) for lookup in table.lookups.values()])
    if target.table.keeps_observations:
        commit.add("arrange", schema.aside(name), [target.table.key], is_much)


def write_access(commit: Commit, table: Table, before: State | None, is_anew: bool = False) -> None:
    old = before.definition.get("grants", {}) if before else {}
    revoked = {
        right: [role for role in roles if role not in table.grants.get(right, ())] for right, roles in old.items()
    }
    if table.grants and table.definition["grants"] != old:
        commit.engine.require_roles(table.definition["grants"])
    if table.definition.get("grants", {}) != old or (table.grants and (is_anew or commit.engine.transactional)):
        commit.add("grant", table.name, table.grants, revoked)


def index_inputs(commit: Commit, searches: Mapping[str, Sequence[Sequence[str]]]) -> None:
    """Index other tables by what a reader finds their rows by, and by what finds their changes."""
    for name, columns in searches.items():
        commit.add("arrange", name, [[REV]])
        commit.add("arrange", schema.journal(name, commit.ledger.states[name].since), [[REV_TO]])
        commit.add("ease_searches", name, columns)


def write_view(commit: Commit, name: str, select: str, before: State | None, load: int) -> None:
    if before and before.definition["kind"] != "view":
        retire(commit, name, before, load)
    commit.add("create_view", name, select)


def retire(commit: Commit, name: str, before: State | None, load: int) -> None:
    """Move all of a table's rows to its journal, which then holds the whole past of that layout."""
    if before and before.definition["kind"] != "view":
        journal, columns = schema.journal(name, before.since), _journaled(before.layout.stored())
        commit.add("apply", journal, columns, _left(commit.engine.kept(name), load), own=f"{REV_TO} = {load}")


def _close(commit: Commit, target: Target, closing: Closing, opened: str | None) -> None:
    table, layout = target.table, target.layout
    current = f"(SELECT {listed(table.key)}, TRUE AS {IS_CURRENT} FROM {closing.keys} AS k)"
    arguments: list[Any] = [layout.stored(), opened and _physical(layout, opened, list(layout.columns)), current]
    arguments += [[*table.key, IS_CURRENT], table.nullable_key, assignments(target, closing)]
    commit.add("apply", table.name, *arguments, own=f"{REV} = {target.load}")


def _write_aside(commit: Commit, target: Target, swap: Swap) -> None:
    aside, journal = schema.aside(target.table.name), schema.aside_journal(target.table.name)
    layout, names = target.layout, [*target.layout.observed, REV]
    if not (target.is_new or target.forgets):
        return _change(commit, target, aside, journal, names, swap)
    for table in (aside, journal) if target.before else ():
        commit.add("remove", table)
    commit.add("create", aside, layout.stored(names), [layout.physical(name) for name in target.table.key])
    commit.add("create", journal, _journaled(layout.stored(names)))
    return _swap(commit, target, aside, journal, names, swap)


def _change(commit: Commit, target: Target, table: str, journal: str, names: list[str], swap: Swap) -> None:
    before, layout = target.before, target.layout
    if before and target.engine.transactional:
        _alter(commit, target, before.layout, table, journal, names)
    elif before and (before.layout, _design(before.definition, layout)) != (
        layout,
        _design(target.table.definition, layout),
    ):
        return _rewrite(commit, target, table, journal, names, swap)
    return _swap(commit, target, table, journal, names, swap)


def _alter(commit: Commit, target: Target, old: Layout, table: str, journal: str, names: list[str]) -> None:
    layout = target.layout
    if old == layout:
        return
    for name in (name for name in names if name in old.columns and old.physical(name) != layout.physical(name)):
        for each in (table, journal):
            commit.add("rename_column", each, old.physical(name), layout.physical(name))
    commit.add("alter", journal, layout.stored(names))
    commit.add("alter", table, layout.stored(names))
    if not layout.hashes_like(old):
        commit.add("update", table, f"{HASH} = {_new_hash(target)}")


def _new_hash(target: Target) -> str:
    layout, engine = target.layout, target.engine
    if target.hashes_here:
        return engine.row_hash({quote(layout.physical(name)): type_ for name, type_ in layout.hashed_types.items()})
    identity = [layout.physical(name) for name in target.observation_identity]
    hashes = engine.renamed(target.edge_hashes, [*identity, HASH])
    return f"h.{HASH} FROM {hashes} AS h WHERE {engine.equal(identity, 't', 'h', identity)}"


def _swap(commit: Commit, target: Target, table: str, journal: str, names: list[str], swap: Swap) -> None:
    layout, load = target.layout, target.load
    columns = layout.stored(names)
    removed, added = (rows and _physical(layout, rows, names) for rows in (swap.removed, swap.added))
    if removed:
        commit.add("apply", journal, _journaled(columns), _left(removed, load), own=f"{REV_TO} = {load}")
    if removed or added:
        identity, nullable = ([layout.physical(name) for name in some] for some in (swap.identity, swap.nullable))
        commit.add("apply", table, columns, added, removed, identity, nullable, own=f"{REV} = {load}")


def _rewrite(commit: Commit, target: Target, table: str, journal: str, names: list[str], swap: Swap) -> None:
    """With no transaction to alter a table and change its rows together, it is staged whole, and replaced."""
    engine, layout = target.engine, target.layout
    stays = f"NOT {engine.among(swap.identity, 't', swap.removed, swap.nullable)}" if swap.removed else "TRUE"
    rows = [f"SELECT {listed(names)} FROM {target.widened(table, names)} AS t WHERE {stays}"]
    rows += [f"SELECT {listed(names)} FROM {swap.added} AS a"] if swap.added else []
    past = [f"SELECT * FROM {target.converted(journal, names, also=[REV_TO])} AS j"]
    past += [f"SELECT {listed([*names, REV_TO])} FROM {_left(swap.removed, target.load)} AS r"] if swap.removed else []
    design = _design(target.table.definition if table == target.table.name else {"key": target.table.key}, layout)
    for name, selects, also, laid_out in ((journal, past, [REV_TO], Design()), (table, rows, [], design)):
        select = f"SELECT * FROM {_physical(layout, union_all(selects), [*names, *also])} AS t"
        columns = layout.stored(names)
        staged = engine.stage_table(
            select, name.partition(".")[0], _journaled(columns) if also else columns, laid_out, False
        )
        commit.add("replace", name, staged.name)


def _design(definition: Mapping[str, Any], layout: Layout) -> Design:
    key, spread, order = ([*map(layout.physical, definition.get(n, ()))] for n in ("key", "distribute_by", "order_by"))
    return Design(key, spread, definition.get("partition_by", []), order, definition.get("table_options", ""))


def _physical(layout: Layout, rows: str, names: list[str]) -> str:
    return f"(SELECT {named({layout.physical(name): quote(name) for name in names})} FROM {rows} AS _rows)"


def _left(rows: str, load: int) -> str:
    return f"(SELECT *, {load} AS {REV_TO} FROM {rows} AS _left)"


def _journaled(columns: Columns) -> Columns:
    return columns | {REV_TO: BIGINT}
