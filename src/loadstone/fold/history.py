"""Every version of each key: kind `history`."""

from loadstone.fold.timeline import NEXT_TIME, ROW, TIME, Observations, Timeline, blended, own_time
from loadstone.model.hidden import IS_CURRENT, MARK, VALID_FROM, VALID_TO
from loadstone.sql.text import carried, listed, named, taken
from loadstone.store.target import Target


def timeline(observations: Observations) -> Timeline:
    return observations.in_time()


def show(observations: Observations, timeline: Timeline, old: str) -> str:
    target, table = observations.target, observations.target.table
    is_first = f"row_number() OVER (PARTITION BY {listed(table.key, 'o')} ORDER BY o.{TIME}) = 1"
    columns = blended(target, "o", carried(table.type1, "_newest"))
    columns |= _period(target, f"o.{TIME}", f"o.{NEXT_TIME}", is_first)
    versions = f"SELECT {named(columns)} FROM {observations.turns(timeline)} AS o"
    if not table.type1:
        return versions
    age = f"row_number() OVER (PARTITION BY {listed(table.key)} ORDER BY {TIME} DESC)"
    return f"""{versions} JOIN (
        SELECT {taken([*table.key, *table.type1], "o")} FROM {observations.rows} AS o
        JOIN (SELECT *, {age} AS _load_age FROM {timeline.steps} AS t WHERE {MARK} = {ROW}) AS t
        ON {observations.is_same("o", "t")} AND t._load_age = 1
    ) AS _newest ON {target.same_key("o", "_newest")}"""


def show_alone(target: Target, rows: str, is_first: str = "TRUE") -> str:
    return f"SELECT *, {named(_period(target, own_time(target), target.null(VALID_TO), is_first))} FROM {rows} AS o"


def _period(target: Target, start: str, end: str, is_first: str) -> dict[str, str]:
    table = target.table
    period = {VALID_FROM: start, VALID_TO: end, IS_CURRENT: f"({end} IS NULL)"}
    if table.first_valid_from:
        earliest = target.engine.moment(table.first_valid_from)
        period[VALID_FROM] = f"CASE WHEN {is_first} THEN least({start}, {earliest}) ELSE {start} END"
    if table.open_end:
        period[VALID_TO] = f"coalesce({end}, {target.engine.moment(table.open_end)})"
    return period
