"""The usual load of a history: one delivery that is later than all the others, and has no `version`.

All that is stored then comes before all that it observes. So an observation can only close its key's current version
and open another, and no timeline is needed.
"""

import re
from dataclasses import replace

from loadstone.fold import history, snapshots
from loadstone.fold.snapshots import ROW, UNSEEN, WAS
from loadstone.model.change import Accepted, Closing, Draft, Swap
from loadstone.model.hidden import HASH, IS_CURRENT, MARK, REV, VALID_TO
from loadstone.sql.text import count_if, is_true, listed, same, taken
from loadstone.store.target import Target

_REPEATS = "_load_repeats"
_OPENS, _SPEAKS = f"{MARK} = {ROW} AND NOT {_REPEATS}", f"{MARK} <> {UNSEEN} AND NOT {_REPEATS}"


def applies(target: Target, accepted: Accepted) -> bool:
    table, before = target.table, target.before
    if table.kind != "history" or table.version or table.type1 or table.lookups or target.is_replaced:
        return False
    # Some engines cannot update a column that a table is laid out by.
    design = " ".join([*table.partition_by, *table.order_by, *table.distribute_by, table.table_options])
    return (
        len(accepted.deliveries) == 1
        and all(earlier.speaks_at < accepted.deliveries[0].time for earlier in target.deliveries)
        and not (accepted.retracted or target.thaw or target.excerpted)
        and before is not None
        and (before.layout, before.definition) == (target.layout, table.definition)
        and (target.digest() == HASH if table.snapshots else not (table.deleted or accepted.resent))
        and not (table.has_unknown_row and table.nullable_key)
        and not re.search(f"{VALID_TO}|{IS_CURRENT}|{REV}", design, re.IGNORECASE)
    )


def fold(target: Target, accepted: Accepted) -> Draft:
    engine, table, observed = target.engine, target.table, listed(target.layout.observed)
    if table.snapshots:
        differences, repeats, impacts = snapshots.differences(target, accepted)
        arrivals, at_edge = f"(SELECT {observed}, {WAS}, FALSE AS {_REPEATS} FROM {differences} AS d)", accepted.at_edge
    else:
        arrivals, repeats, impacts, at_edge = _beside_current(target, accepted), 0, [], False
    closes = f"{_SPEAKS} AND {is_true(f'{WAS} = {ROW}')}"
    tallies = ", ".join(map(count_if, (_OPENS, f"{_OPENS} AND {closes}", closes, _REPEATS)))
    seen, opened, replaced, closed, repeated = (engine.edge if at_edge else engine).one(
        f"SELECT count(*), {tallies} FROM {arrivals} AS a"
    )
    draft = Draft(target.nothing, target.nothing, repeats=repeats + repeated, impacts=impacts)
    if not seen:
        return draft

    arrivals = engine.from_edge(arrivals) if at_edge else arrivals
    unshown = f"(SELECT {observed}, {target.stamp[REV]} AS {REV} FROM {arrivals} AS a WHERE NOT ({_OPENS}))"
    draft = replace(draft, aside=Swap(added=unshown if seen > opened else None))
    if not (opened or closed):
        return draft
    is_first = f"NOT {target.has_key_in('o', target.rows)}"
    new = history.show_alone(target, f"(SELECT {observed} FROM {arrivals} AS a WHERE {_OPENS})", is_first)
    keys = f"(SELECT {listed(table.key)} FROM {arrivals} AS a WHERE {_SPEAKS})"
    return replace(
        draft,
        # `first_valid_from` has it read the table, which a write must not.
        new=str(engine.stage(new)) if table.first_valid_from else f"({new})",
        closing=Closing(keys, accepted.deliveries[0].time, opened, replaced, closed),
    )


def _beside_current(target: Target, accepted: Accepted) -> str:
    """Changes, each with the mark of its key's current version, and whether it repeats that."""
    engine, table = target.engine, target.table
    rows = (
        engine.from_edge(accepted.rows)
        if accepted.at_edge
        else str(engine.stage(f"SELECT * FROM {accepted.rows} AS r"))
    )
    stored = engine.restrict(target.rows, table.key, rows, table.nullable_key)
    with engine.streaming_left():
        current = engine.stage(
            f"""SELECT {taken(table.key, "t")}, {same(target.compared, "t", "r")} AS _load_same
            FROM {stored} AS t JOIN {rows} AS r ON {target.same_key("t", "r")} WHERE t.{IS_CURRENT}"""
        )
    return f"""(SELECT {taken(target.layout.observed, "r")}, {is_true("c._load_same")} AS {_REPEATS},
            CASE WHEN c._load_same IS NOT NULL THEN {ROW} END AS {WAS}
        FROM {rows} AS r LEFT JOIN {current} AS c ON {target.same_key("r", "c")})"""
