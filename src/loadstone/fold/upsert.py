"""The newest row of each key: kind `upsert`, and a keyed `table`."""

from loadstone.fold.timeline import NEXT_TIME, Observations, Timeline, blended
from loadstone.model.hidden import REV
from loadstone.sql.text import column, named
from loadstone.store.target import Target


def timeline(observations: Observations) -> Timeline:
    return observations.in_order()


def show(observations: Observations, timeline: Timeline, old: str) -> str:
    target = observations.target
    frozen = {
        name: f"CASE WHEN _was.{REV} IS NULL THEN {column(name, 'o')} ELSE {column(name, '_was')} END"
        for name in target.layout.values
        if target.is_frozen(name)
    }
    stored = f"LEFT JOIN {target.frozen_in(old)} AS _was ON {target.same_key('o', '_was')}" if frozen else ""
    # Of equal observations this shows the first, so that a repeat leaves the stored row alone.
    return f"""SELECT {named(blended(target, "o", frozen))} FROM {observations.turns(timeline)} AS o {stored}
        WHERE o.{NEXT_TIME} IS NULL"""


def show_alone(target: Target, rows: str) -> str:
    return f"SELECT * FROM {rows} AS o"
