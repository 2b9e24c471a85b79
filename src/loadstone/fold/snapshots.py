"""Snapshots as changes.

Only a snapshot's differences from the one before it are stored. So where a key has no observation at a snapshot, that
snapshot saw what was last observed before it. Two cases are otherwise: a key that it rejected has an UNSEEN mark, and
a blind snapshot did not see the absence of a key that was absent already.
"""

from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

from loadstone.engines.base import Engine, Staged
from loadstone.fold.timeline import own_time, snapshot_order
from loadstone.model.change import Accepted, Impact
from loadstone.model.hidden import AT, DELIVERY, HASH, MARK, Mark
from loadstone.model.source import Delivery
from loadstone.model.types import BIGINT, BOOLEAN, INSTANT
from loadstone.sql.text import (
    carried,
    column,
    count_if,
    descending,
    is_true,
    listed,
    literal,
    named,
    union_all,
)
from loadstone.store.target import Target

WAS, IS_NEWEST, HAS_OLDER = "_load_was", "_load_is_newest", "_load_has_older"
ROW, DELETED, ABSENT, UNSEEN = map(literal, (Mark.ROW, Mark.DELETED, Mark.ABSENT, Mark.UNSEEN))


def hashed(target: Target, rows: str) -> str:
    return f"(SELECT *, {target.hash()} AS {HASH} FROM {rows} AS _unhashed)"


def differences(target: Target, accepted: Accepted) -> tuple[str, int, list[Impact]]:
    """What consecutive snapshots newly observe, how many of their rows are repeats, and the impact of each.

    Only the last of them may be blind. The observations are where the accepted rows are.
    """
    table, deliveries = target.table, accepted.deliveries
    if not deliveries:
        return target.nothing, 0, []
    target, state = _beside(target, accepted, _state(target, deliveries[0].time), [*table.key, HASH, MARK])
    engine, rows = target.engine, hashed(target, _ranked(target, accepted))
    if deliveries[1:]:
        rows = str(engine.stage(f"SELECT * FROM {rows} AS r"))
    place = [*table.key, DELIVERY]
    differing = _differing(target, accepted, target.layout.observed, rows, state)
    key_types = [target.layout.columns[name] for name in table.key]
    if not engine.can_join_in_memory(deliveries[0].rows if target.deliveries else 0, key_types):
        # A join that spills would write out whole rows. So the keys are found first, and their rows read again.
        narrow = engine.stage(f"SELECT {listed([*place, HASH, MARK, IS_NEWEST, HAS_OLDER])} FROM {rows} AS r")
        changed = _differing(target, accepted, place, str(narrow), state)
        keys = engine.stage(f"SELECT DISTINCT {listed(table.key)} FROM {changed} AS d")
        few = (engine.restrict(each, table.key, keys, table.nullable_key) for each in (rows, state))
        differing = _differing(target, accepted, target.layout.observed, *few)
    missing = f"CASE WHEN d._load_blind THEN {UNSEEN} ELSE {ABSENT} END"
    observed = carried([*target.layout.observed, WAS, IS_NEWEST], "o") | carried([AT], "d")
    select = f"""SELECT {named(observed | {MARK: f"coalesce(o.{MARK}, {missing})"})}
        FROM {differing} AS o JOIN {_listed(engine, deliveries)} AS d ON d.{DELIVERY} = o.{DELIVERY}"""
    if accepted.rejected_keys:
        is_rejected = engine.among(place, "o", accepted.rejected_keys, table.nullable_key)
        select += f""" WHERE o.{MARK} IS NOT NULL OR NOT {is_rejected}
            UNION ALL SELECT *, NULL, TRUE FROM ({unseen(target, accepted)}) AS u"""
    with engine.streaming_left():
        found = engine.stage(select)

    was_there = f"{WAS} IN ({ROW}, {UNSEEN})"
    tallies = engine.query(
        f"""SELECT {DELIVERY}, {count_if(f"{MARK} IN ({ROW}, {DELETED})")},
            {count_if(f"{IS_NEWEST} AND {MARK} = {ROW} AND NOT {is_true(was_there)}")},
            {count_if(f"{IS_NEWEST} AND {MARK} IN ({DELETED}, {ABSENT}) AND {was_there}")}
        FROM {found} GROUP BY {DELIVERY}"""
    )
    repeats = sum(delivery.rows for delivery in deliveries) - sum(news for _, news, _, _ in tallies)
    live = f"(SELECT 1 FROM {state} AS s WHERE {MARK} = {ROW})"
    if not accepted.at_edge and target.is_after_all(deliveries[0].time):
        live = f"(SELECT 1 FROM {target.rows} AS t WHERE {target.is_current('t')})"
    impacts = _impacts(engine, deliveries, live, {id_: counts for id_, _, *counts in tallies})
    return str(found), repeats, impacts


def _differing(target: Target, accepted: Accepted, names: list[str], rows: str, state: str) -> str:
    """The rows that differ from what their snapshot is compared with, and with no MARK, the keys that it lacks."""
    table, place = target.table, [*target.table.key, DELIVERY]
    columns = carried(names, "r") | {WAS: f"s.{MARK}", IS_NEWEST: f"coalesce(r.{IS_NEWEST}, TRUE)"}
    columns |= {name: f"coalesce({column(name, 'r')}, {column(name, 's')})" for name in place}
    return f"""(SELECT {named(columns)}
        FROM {rows} AS r FULL JOIN {_before_each(target, accepted, rows, state)} AS s
            ON {target.engine.equal(place if accepted.deliveries[1:] else table.key, "r", "s", table.nullable_key)}
        WHERE CASE WHEN r.{MARK} IS NULL THEN s.{MARK} <> {ABSENT}
            ELSE r.{HAS_OLDER} OR r.{HASH} IS DISTINCT FROM s.{HASH} OR r.{MARK} <> s.{MARK} END)"""


def unseen(target: Target, accepted: Accepted) -> str:
    """The marks of the keys that snapshots have only in rejected rows."""
    keys = f"{_only_rejected(target, accepted)} AS k JOIN {_listed(target.engine, accepted.deliveries)} AS d"
    return f"SELECT {named(_bare(target, 'k', UNSEEN))} FROM {keys} ON k.{DELIVERY} = d.{DELIVERY}"


def implied_later(target: Target, accepted: Accepted, touched: Staged, known: str) -> str | None:
    """What the snapshots after a late or undone one saw of the touched keys, which silence no longer implies."""
    changed = [delivery.time for delivery in (*accepted.deliveries, *accepted.retracted)]
    new = {delivery.id for delivery in accepted.deliveries}
    staying, reached = [d for d in target.counting(accepted) if d.id not in new], {}
    for time in changed:
        for delivery in (each for each in staying if each.time > time):
            reached[delivery.id] = delivery
            # A snapshot with no rejects speaks for every key, so those after it still imply what they did.
            if not delivery.rejected:
                break
    if not reached:
        return None
    table = target.table
    snapshots = _listed(target.engine, list(reached.values()))
    was_absent = f"coalesce(k.{MARK}, {ABSENT}) = {ABSENT}"
    columns = carried(target.layout.observed, "k") | carried([*table.key, DELIVERY, AT], "t")
    columns[MARK] = f"CASE WHEN NOT {was_absent} THEN k.{MARK} WHEN t._load_blind THEN {UNSEEN} ELSE {ABSENT} END"
    return f"""SELECT * FROM (
        SELECT {named(columns)}, {age(target, "k", listed([*table.key, DELIVERY], "t"))} AS _load_age
        FROM (SELECT * FROM {touched} AS t CROSS JOIN {snapshots} AS s) AS t
        LEFT JOIN {known} AS k ON {target.same_key("t", "k")} AND {_precedes(target, "k", f"t.{AT}")}
            AND k.{MARK} <> {UNSEEN}
        WHERE NOT {target.engine.among([*table.key, DELIVERY, AT], "t", known, table.nullable_key)}
    ) AS i WHERE _load_age = 1"""


def retimed(target: Target, accepted: Accepted) -> list[str]:
    """The conditions on stored observations whose time may move, because their snapshot gets another neighbour."""
    if target.table.kind != "history" or not target.table.version:
        return []
    moved = []
    for delivery in (*accepted.deliveries[:1], *accepted.retracted):
        time = literal(delivery.time)
        moved.append(f"({AT} < {time} AND {own_time(target)} >= {time})")
        if following := next((d for d in target.deliveries if d.time > delivery.time), None):
            moved.append(f"{DELIVERY} = {following.id}")
    return moved


def impacts_of_replacing(target: Target, accepted: Accepted) -> list[Impact]:
    """How many of its keys each delivery that is replaced would lose."""
    table, key = target.table, listed(target.table.key)
    replacing = [delivery for delivery in accepted.deliveries if delivery.replaces or target.forgets]
    if not replacing:
        return []
    if target.forgets:
        had = f"(SELECT {key}, {replacing[0].id} AS {DELIVERY} FROM {target.rows} AS t)"
    elif table.snapshots:
        (delivery,) = replacing
        state = _state(target, delivery.time + timedelta(microseconds=1))
        had = f"(SELECT {key}, {delivery.id} AS {DELIVERY} FROM {state} AS s WHERE {MARK} = {ROW})"
    else:
        pairs = [(d.replaces.id, d.id) for d in replacing if d.replaces]
        successors = target.engine.values({DELIVERY: BIGINT, "_load_by": BIGINT}, pairs)
        had = f"""(SELECT DISTINCT {key}, _load_by AS {DELIVERY}
            FROM {target.observations} AS o JOIN {successors} AS s USING ({DELIVERY}))"""
    place = [*table.key, DELIVERY]
    near, had = _beside(target, accepted, had, place)
    sent = (
        near.engine.among(place, "h", rows, table.nullable_key)
        for rows in (accepted.rows, accepted.rejected_keys)
        if rows
    )
    tallies = near.engine.query(
        f"""SELECT {DELIVERY}, count(*), 0 FROM {had} AS h GROUP BY {DELIVERY} UNION ALL
        SELECT {DELIVERY}, 0, count(*) FROM {had} AS h WHERE {" AND NOT ".join(["TRUE", *sent])} GROUP BY {DELIVERY}"""
    )
    before, lost = Counter[int](), Counter[int]()
    for id_, rows, deleted in tallies:
        before[id_] += rows
        lost[id_] += deleted
    return [Impact(d, before[d.id], 0 if d.blind else lost[d.id], d.rows + d.rejected) for d in replacing]


def _beside(target: Target, accepted: Accepted, stored: str, names: list[str]) -> tuple[Target, str]:
    """Narrow stored rows, brought to where the accepted ones are: that moves far less than the other way round."""
    if not accepted.at_edge:
        return target, stored
    return target.at_edge, target.engine.to_edge(stored, {name: target.layout.columns[name] for name in names})


def _state(target: Target, time: datetime) -> str:
    """The key, hash and mark of each key's last observation before a time."""
    key, before = listed(target.table.key), _precedes(target, "", literal(time))
    columns = listed([*target.table.key, HASH, MARK])
    # Most keys have their last observation in their current row, and need no window.
    later = [] if target.is_after_all(time) else [f"SELECT {key} FROM {target.rows} AS t WHERE NOT {before}"]
    unsettled = union_all([f"SELECT {key} FROM {target.aside} AS a", *later])
    current = f"SELECT {columns} FROM {target.rows} AS t WHERE {'FALSE' if target.forgets else target.is_current('t')}"
    if not target.engine.is_dear and not target.engine.query(f"SELECT 1 FROM {unsettled} AS u LIMIT 1"):
        return f"({current})"
    return f"""({current} AND NOT {target.has_key_in("t", unsettled)}
        UNION ALL SELECT {columns} FROM (
            SELECT {columns}, {age(target, "o", key)} AS _load_age FROM {target.observations} AS o
            WHERE {before} AND {MARK} <> {UNSEEN} AND {target.has_key_in("o", unsettled)}
        ) AS o WHERE _load_age = 1)"""


def _precedes(target: Target, row: str, time: str) -> str:
    """Whether an observation comes before a snapshot. An adopted one comes before that of its own instant."""
    at, delivery = column(AT, row), column(DELIVERY, row)
    is_adopted_then = f" OR ({at} = {time} AND {delivery} = {target.adopted_past})" if target.adopted_past else ""
    return f"({at} < {time}{is_adopted_then})"


def _before_each(target: Target, accepted: Accepted, rows: str, state: str) -> str:
    """What each snapshot is compared with: the first with the stored state, and each other with the one before it."""
    deliveries, key = accepted.deliveries, listed(target.table.key)
    first = (
        f"SELECT *, {deliveries[0].id} AS {DELIVERY} FROM {accepted.within(state) if accepted.within else state} AS s"
    )
    if not deliveries[1:]:
        return f"({first})"
    seen = [f"SELECT {key}, {HASH}, {MARK}, {DELIVERY} FROM {rows} AS r WHERE {IS_NEWEST}"]
    if accepted.rejected_keys:
        seen.append(f"SELECT {key}, NULL, {UNSEEN}, {DELIVERY} FROM {_only_rejected(target, accepted)} AS k")
    pairs = target.engine.values({DELIVERY: BIGINT, "_load_next": BIGINT}, [*pairwise(d.id for d in deliveries)])
    others = (
        f"SELECT {key}, {HASH}, {MARK}, _load_next FROM {union_all(seen)} AS s JOIN {pairs} AS p USING ({DELIVERY})"
    )
    return union_all([first, others])


def _impacts(engine: Engine, deliveries: list[Delivery], before: str, moves: dict[int, list[int]]) -> list[Impact]:
    """`moves` has, by delivery, how many keys appear and how many are deleted."""
    if not any(deleted for _, deleted in moves.values()):
        return []
    live, impacts = engine.count(before), []
    for delivery in deliveries:
        appeared, deleted = moves.get(delivery.id, (0, 0))
        impacts.append(Impact(delivery, live, min(deleted, live), max(live + appeared - deleted, 0)))
        live = impacts[-1].after
    return impacts


def _ranked(target: Target, accepted: Accepted) -> str:
    """The snapshots' rows. Of several versions of a key, the older matter only to history, and only as news."""
    if accepted.one_per_key:
        return f"(SELECT *, TRUE AS {IS_NEWEST}, FALSE AS {HAS_OLDER} FROM {accepted.rows} AS r)"
    place, is_news = listed([*target.table.key, DELIVERY]), "FALSE"
    if target.table.kind == "history":
        earlier = [d.time for d in target.counting(accepted) if d.time < accepted.deliveries[0].time]
        is_news = f"{own_time(target)} > {literal(max(earlier))}" if earlier else "TRUE"
    return f"""(SELECT *, count(*) OVER (PARTITION BY {place}) > 1 AS {HAS_OLDER}
        FROM (SELECT *, {age(target, "r", place)} = 1 AS {IS_NEWEST} FROM {accepted.rows} AS r) AS r
        WHERE {IS_NEWEST} OR {is_news})"""


def _only_rejected(target: Target, accepted: Accepted) -> str:
    is_accepted = target.engine.among([*target.table.key, DELIVERY], "k", accepted.rows, target.table.nullable_key)
    return f"(SELECT DISTINCT * FROM {accepted.rejected_keys} AS k WHERE NOT {is_accepted})"


def _listed(engine: Engine, deliveries: list[Delivery]) -> str:
    return engine.values(
        {DELIVERY: BIGINT, AT: INSTANT, "_load_blind": BOOLEAN}, [(d.id, d.speaks_at, d.blind) for d in deliveries]
    )


def _bare(target: Target, row: str, mark: str) -> dict[str, str]:
    """An observation that has a key and no values, made by the delivery `d`."""
    nulls = {name: target.null(name) for name in target.layout.observed}
    return nulls | carried(target.table.key, row) | carried([DELIVERY, AT], "d") | {MARK: mark}


def age(target: Target, row: str, partition: str) -> str:
    order = descending([*snapshot_order(target), *target.table.version], row)
    return f"row_number() OVER (PARTITION BY {partition} ORDER BY {order})"
