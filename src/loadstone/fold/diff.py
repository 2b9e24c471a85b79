"""From a draft to the smallest change that gives it. Rows that stay keep their surrogate and their load."""

from collections.abc import Sequence

from loadstone.engines.base import Staged
from loadstone.model.change import Change, Closing, Draft, Swap
from loadstone.model.hidden import (
    AT,
    DELIVERY,
    HASH,
    IS_CURRENT,
    LOAD_ID,
    LOAD_TS,
    MARK,
    PERIOD,
    REV,
    VALID_FROM,
    VALID_TO,
    Mark,
)
from loadstone.model.types import BIGINT
from loadstone.sql.text import carried, column, count_if, listed, literal, named, quote, same, union_all
from loadstone.store.target import UNKNOWN_SURROGATE, Target
from loadstone.store.write import stage_whole, whole_rows

IN_NEW, IN_OLD, WRITTEN, SHOWS = "_load_in_new", "_load_in_old", "_load_written", "_load_shows"
WAS_FROM, WAS_CURRENT, COPY = "_load_was_from", "_load_was_current", "_load_copy"
_FEW_ROWS = 10_000


def diff(target: Target, draft: Draft) -> Change:
    if target.is_new:
        return _first(target, draft)
    if draft.closing:
        return _closed_and_opened(target, draft, draft.closing)
    warehouse, target = target.engine, target.at_edge if draft.at_edge else target
    if draft.old == draft.new == target.nothing:
        return Change(last_surrogate=target.last_surrogate, aside=draft.aside)
    engine, table = target.engine, target.table
    old, new = _worth_comparing(target, draft)
    pairs = engine.stage(_keyed_pairs(target, old, new) if table.key else _keyless_pairs(target, old, new))
    added, removed, numbered, inserted, updated, deleted = _tally(target, pairs)

    columns = carried([*target.layout.columns, WRITTEN])
    if table.surrogate:
        own = quote(table.surrogate)
        columns[table.surrogate] = (
            f"coalesce({own}, {_numbered(target, f'PARTITION BY {own} IS NULL', target.identity)})"
        )
    rows = f"(SELECT {named(columns)} FROM {pairs} WHERE {IN_NEW})" if added or target.is_replaced else None
    swap, aside, whole = (
        _leaving(target, draft, old, pairs) if removed and not target.is_replaced else Swap(),
        draft.aside,
        None,
    )
    if draft.at_edge:
        gone, rows, *others = warehouse.all_from_edge(swap.removed, rows, aside.removed, aside.added)
        swap, aside = swap.of(gone, None), aside.of(*others)
    stored = rows and f"SELECT {listed(target.layout.columns)} FROM {rows} AS r"
    if target.is_replaced:
        whole, added = stage_whole(target, f"{stored}{_unknown_row(target)}")
    swap = swap.of(swap.removed, whole_rows(target.layout, whole) if whole else stored and f"({stored})")
    written = f"({stored} WHERE {WRITTEN})" if added else None
    last_surrogate = target.last_surrogate + numbered
    return Change(swap, written, whole, added, removed, inserted, updated, deleted, last_surrogate, aside)


def _closed_and_opened(target: Target, draft: Draft, closing: Closing) -> Change:
    table, columns = target.table, carried(target.layout.columns) | target.stamp
    if table.surrogate:
        columns[table.surrogate] = _numbered(target, order=table.key)
    opened = f"(SELECT {named(columns)} FROM {draft.new} AS n)" if closing.opened else None
    return Change(
        Swap(added=opened),
        written=opened,
        added=closing.opened + closing.closed,
        removed=closing.closed,
        inserted=closing.opened - closing.replaced,
        updated=closing.replaced,
        deleted=closing.closed - closing.replaced,
        last_surrogate=target.last_surrogate + (closing.opened if table.surrogate else 0),
        aside=draft.aside,
        closing=closing,
    )


def _leaving(target: Target, draft: Draft, old: str, pairs: Staged) -> Swap:
    engine, table = target.engine, target.table
    identity, nullable = _identity(target)
    was = carried(identity) | ({VALID_FROM: WAS_FROM} if table.kind == "history" else {})
    leaves = engine.among(identity, "t", f"(SELECT {named(was)} FROM {pairs} WHERE {IN_OLD})", nullable)
    if table.surrogate and table.has_unknown_row:
        identity += (table.surrogate,)
    gone = f"SELECT * FROM {old} AS t WHERE {'TRUE' if table.kind == 'append' else leaves}"
    return Swap(f"({gone})" if draft.is_staged else str(engine.stage(gone)), None, identity, nullable)


def _numbered(target: Target, partition: str = "", order: Sequence[str] = ()) -> str:
    return target.engine.cast(f"{target.last_surrogate} + {target.engine.row_number(partition, listed(order))}", BIGINT)


def _first(target: Target, draft: Draft) -> Change:
    table, layout = target.table, target.layout
    near = target.at_edge if draft.at_edge else target
    columns = carried(layout.columns) | near.stamp
    if table.surrogate and draft.numbered_to is None:
        columns[table.surrogate] = _numbered(near)
    whole, added = stage_whole(
        target, f"SELECT {named(columns)} FROM {draft.new} AS n{_unknown_row(near)}", draft.at_edge
    )
    aside = draft.aside.of(*target.engine.all_from_edge(None, draft.aside.added)) if draft.at_edge else draft.aside
    rows = whole_rows(layout, whole)
    written = f"(SELECT * FROM {rows} AS t WHERE {target.is_member('t')})"
    inserted = members = added - table.has_unknown_row
    if table.kind == "history" and not draft.one_per_key:
        inserted = target.engine.count(f"(SELECT DISTINCT {listed(table.key)} FROM {written} AS t)")
    last_surrogate = draft.numbered_to or target.last_surrogate + (members if table.surrogate else 0)
    return Change(
        Swap(added=rows), written, whole, added, inserted=inserted, last_surrogate=last_surrogate, aside=aside
    )


def _content(target: Target) -> list[str]:
    return [name for name in target.layout.columns if name not in (target.table.surrogate, *target.stamp)]


def _shown(target: Target) -> list[str]:
    """The content, but for where it came from."""
    return [name for name in _content(target) if name not in (DELIVERY, AT, MARK, HASH)]


def _identity(target: Target) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if target.table.key:
        return target.identity, target.table.nullable_key
    shown = tuple(_shown(target))
    return ((*shown, DELIVERY) if target.table.kind == "append" else shown), shown


def _worth_comparing(target: Target, draft: Draft) -> tuple[str, str]:
    """Pairing keyless rows sorts them whole, so first set aside those whose hashes cancel out."""
    if target.table.key or not draft.whole or target.is_replaced or (target.before and target.before.rows < _FEW_ROWS):
        return draft.old, draft.new
    engine = target.engine
    row_hash = engine.row_hash({quote(name): target.layout.columns[name] for name in _shown(target)})
    uneven = engine.stage(
        f"""SELECT {HASH} FROM (SELECT {row_hash} AS {HASH}, 1 AS _load_sign FROM {draft.new} AS n
            UNION ALL SELECT {row_hash}, -1 FROM {draft.old} AS o) AS h GROUP BY {HASH} HAVING sum(_load_sign) <> 0"""
    )
    differing = f"{row_hash} IN (SELECT {HASH} FROM {uneven})" if uneven.rows else "FALSE"
    old, new = (engine.stage(f"SELECT * FROM {rows} AS r WHERE {differing}") for rows in (draft.old, draft.new))
    return str(old), str(new)


def _pairs(target: Target, old: str, new: str, match: str, keeps_load: str, extra: dict[str, str]) -> str:
    """Old and new rows side by side: the row to be stored, and what it means for the old one."""
    table = target.table
    in_new, in_old = f"n.{IN_NEW} IS NOT NULL", f"o.{IN_OLD} IS NOT NULL"
    columns = carried(_content(target), "n") | target.stamp
    for name in table.key or _content(target):
        columns[name] = f"CASE WHEN {in_new} THEN {column(name, 'n')} ELSE {column(name, 'o')} END"
    for name in (LOAD_ID, LOAD_TS):
        columns[name] = f"CASE WHEN o.{REV} IS NOT NULL AND {keeps_load} THEN o.{name} ELSE {columns[name]} END"
    columns |= carried([table.surrogate] if table.surrogate else [], "o")
    columns |= {
        IN_NEW: in_new,
        IN_OLD: in_old,
        SHOWS: f"NOT ({in_new} AND {in_old} AND {same(_shown(target), 'n', 'o')})",
    }
    columns[WRITTEN] = columns[SHOWS]
    # No stored column tells that a row is there: one that was inserted by hand has no bookkeeping.
    new, old = (f"(SELECT *, TRUE AS {flag} FROM {rows} AS r)" for rows, flag in ((new, IN_NEW), (old, IN_OLD)))
    return f"SELECT {named(columns | extra)} FROM {new} AS n FULL JOIN {old} AS o ON {match}"


def _keyed_pairs(target: Target, old: str, new: str) -> str:
    match, keeps_load, extra = target.same_key("n", "o"), same(_shown(target), "n", "o"), {}
    if target.table.kind == "history":
        new, keeps_load = _with_forebears(target, old, new), "TRUE"
        match += f" AND n.{WAS_FROM} = o.{VALID_FROM}"
        values = [name for name in _shown(target) if name not in PERIOD]
        reopened = f"n.{IS_CURRENT} AND NOT o.{IS_CURRENT}"
        extra = {WAS_FROM: f"o.{VALID_FROM}", WAS_CURRENT: f"o.{IS_CURRENT}"}
        extra[WRITTEN] = f"o.{REV} IS NULL OR {reopened} OR NOT {same(values, 'n', 'o')}"
    stays = f"n.{IN_NEW} IS NOT NULL AND o.{REV} IS NOT NULL AND {same(_content(target), 'n', 'o')}"
    return _pairs(target, old, new, match, keeps_load, extra) + ("" if target.is_replaced else f" WHERE NOT ({stays})")


def _with_forebears(target: Target, old: str, new: str) -> str:
    """New versions, each with the start of the old one that it continues: same values, and periods that overlap."""
    key, taken_from = listed(target.table.key), listed([*target.table.key, *PERIOD])
    periods = union_all(
        f"SELECT {taken_from}, {target.digest()} AS _load_digest, {side} AS _load_side FROM {rows} AS r"
        for side, rows in enumerate((old, new))
    )

    def of_other(value: str) -> str:
        """Of two periods that overlap, one is the last of its side to start before the other. No join is needed."""
        window = f"PARTITION BY {key}, _load_digest ORDER BY {VALID_FROM}, _load_side ROWS UNBOUNDED PRECEDING"
        of_old, of_new = (f"max(CASE WHEN _load_side = {side} THEN {value} END) OVER ({window})" for side in (0, 1))
        return f"CASE WHEN _load_side = 1 THEN {of_old} ELSE {of_new} END"

    other = {"_load_from": VALID_FROM, "_load_to": VALID_TO, "_load_open": f"CASE WHEN {IS_CURRENT} THEN 1 END"}
    overlaps = f"""(SELECT {key}, CASE WHEN _load_side = 0 THEN {VALID_FROM} ELSE _load_from END AS {WAS_FROM},
            CASE WHEN _load_side = 1 THEN {VALID_FROM} ELSE _load_from END AS _load_heir
        FROM (SELECT *, {named({name: of_other(value) for name, value in other.items()})} FROM {periods} AS p) AS p
        WHERE _load_open = 1 OR _load_to > {VALID_FROM})"""
    # In a split, the old version goes on as the earliest new one; in a merge, the earliest old one goes on.
    heirs = (
        f"(SELECT {key}, {WAS_FROM}, min(_load_heir) AS {VALID_FROM} FROM {overlaps} AS o GROUP BY {key}, {WAS_FROM})"
    )
    forebears = target.engine.stage(
        f"SELECT {key}, {VALID_FROM}, min({WAS_FROM}) AS {WAS_FROM} FROM {heirs} AS n GROUP BY {key}, {VALID_FROM}"
    )
    return f"""(SELECT n.*, f.{WAS_FROM} FROM {new} AS n
        LEFT JOIN {forebears} AS f ON {target.same_key("n", "f")} AND n.{VALID_FROM} = f.{VALID_FROM})"""


def _keyless_pairs(target: Target, old: str, new: str) -> str:
    """Equal rows cannot be removed one by one, so where their number changes, all of them are written again."""
    shown = _shown(target)

    def numbered(rows: str, order: str) -> str:
        alike = target.engine.partition({name: target.layout.columns[name] for name in shown})
        return f"""(SELECT *, {target.engine.row_number(alike, order)} AS {COPY},
            count(*) OVER ({alike}) AS _load_copies FROM {rows} AS r)"""

    if old == target.nothing:
        flags = {IN_NEW: "TRUE", IN_OLD: "FALSE", SHOWS: "TRUE", WRITTEN: "TRUE"}
        return f"SELECT {named(carried(_content(target)) | target.stamp | flags)} FROM {new} AS n"
    match = f"{target.engine.equal(shown, 'n', 'o', shown)} AND n.{COPY} = o.{COPY}"
    pairs = _pairs(target, numbered(old, LOAD_ID), numbered(new, ""), match, "TRUE", {})
    if target.is_replaced or target.table.kind == "append":
        return pairs
    return f"{pairs} WHERE n._load_copies IS DISTINCT FROM o._load_copies"


def _tally(target: Target, pairs: Staged) -> tuple[int, ...]:
    """Rows added, removed and newly numbered; then inserted, updated and deleted, which in history count keys."""
    table = target.table
    rows = {"added": count_if(IN_NEW), "removed": count_if(IN_OLD)}
    rows["numbered"] = count_if(f"{IN_NEW} AND {quote(table.surrogate)} IS NULL") if table.surrogate else "0"
    units = f"(SELECT {IN_NEW} AND NOT {IN_OLD} AS came, {IN_OLD} AND NOT {IN_NEW} AS went FROM {pairs} WHERE {SHOWS})"
    if table.kind == "history":
        is_now, was = (f"{count_if(flag)} > 0" for flag in (IS_CURRENT, WAS_CURRENT))
        units = f"""(SELECT {count_if(IN_OLD)} = 0 OR ({is_now} AND NOT {was}) AS came,
                {count_if(IN_NEW)} = 0 OR ({was} AND NOT {is_now}) AS went
            FROM {pairs} WHERE {SHOWS} GROUP BY {listed(table.key)})"""
    keys = {"inserted": count_if("came"), "updated": count_if("NOT came AND NOT went"), "deleted": count_if("went")}
    return target.engine.one(
        f"""SELECT * FROM (SELECT {named(rows)} FROM {pairs}) AS r
        CROSS JOIN (SELECT {named(keys)} FROM {units} AS u) AS u"""
    )


def _unknown_row(target: Target) -> str:
    table, layout = target.table, target.layout
    if not table.surrogate or not table.has_unknown_row:
        return ""
    given = table.unknown_row if isinstance(table.unknown_row, dict) else {}
    for name, value in given.items():
        target.engine.edge.require_fit(value, layout.columns[name], table.place("unknown_row", name))
    columns = {name: target.engine.cast(literal(given.get(name)), type_) for name, type_ in layout.columns.items()}
    columns |= target.stamp | {table.surrogate: str(UNKNOWN_SURROGATE)}
    if MARK in columns:
        columns[MARK] = literal(Mark.BLEND)
    if table.kind == "history":
        bounds = {VALID_FROM: table.first_valid_from, VALID_TO: table.open_end}
        columns |= {name: target.engine.moment(bound) for name, bound in bounds.items() if bound}
        columns[IS_CURRENT] = "TRUE"
    return f" UNION ALL SELECT {named(columns)}"
