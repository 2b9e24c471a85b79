"""Checks that look beyond single rows. Each says what is wrong, if anything is."""

from datetime import timedelta

from loadstone.checks.scene import Scene
from loadstone.model.checks import BadRows, Count, Fresh, Periods, Reconcile, Spike
from loadstone.model.errors import plural
from loadstone.model.hidden import IS_CURRENT, PERIOD, VALID_FROM, VALID_TO, is_hidden
from loadstone.model.types import DOUBLE, UNTYPED
from loadstone.sql.text import carried, column, count_if, listed, named, same


def count(check: Count, scene: Scene) -> str | None:
    size, rows = check.count, scene.engine.count(scene.within(check, scene.this))
    if size.min is not None and rows < size.min:
        return f"it has {plural(rows, 'row')}, fewer than {size.min:,}."
    if size.max is not None and rows > size.max:
        return f"it has {plural(rows, 'row')}, more than {size.max:,}."
    if size.equals is None:
        return None
    wanted = scene.engine.count(scene.other(size.equals)) if check.reads else int(size.equals)
    if check.tolerate.allows(abs(rows - wanted), wanted):
        return None
    return f"it has {plural(rows, 'row')}, {f'and {size.equals} has' if check.reads else 'not'} {wanted:,}."


def fresh(check: Fresh, scene: Scene) -> str | None:
    now, stale = scene.around.now, []
    for name, allowed in check.fresh.items():
        if (until := scene.around.freshness(name)) is None:
            stale.append(f"{name} has no published delivery")
        elif (age := timedelta(seconds=now.timestamp() - until.timestamp())) > allowed:
            ends = until.astimezone(now.tzinfo).isoformat(" ", "minutes")
            stale.append(f"the newest published delivery of {name} ends at {ends}, {_roughly(age)} before this run")
    return "; ".join(stale) + "." if stale else None


def periods(check: Periods, scene: Scene) -> str | None:
    if scene.written is None and scene.touched is None:
        return None
    rows = scene.within(check, scene.this)
    if scene.touched:
        rows = (
            f"(SELECT * FROM {rows} AS t WHERE {scene.engine.among(check.periods, 't', scene.touched, check.periods)})"
        )
    earlier = f"""OVER (PARTITION BY {listed(check.periods)} ORDER BY {VALID_FROM} NULLS LAST, {VALID_TO} NULLS LAST
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"""
    judged = f"""(SELECT {listed([*check.periods, VALID_FROM, VALID_TO])}, CASE
            WHEN {VALID_FROM} IS NULL THEN 'no start'
            WHEN {VALID_TO} <= {VALID_FROM} THEN 'an empty period'
            WHEN {count_if(f"{VALID_TO} IS NULL")} {earlier} > 0 OR max({VALID_TO}) {earlier} > {VALID_FROM}
                THEN 'an overlap with the period before'
            WHEN max({VALID_TO}) {earlier} < {VALID_FROM} THEN 'a gap before it' END AS problem
        FROM {rows} AS t)"""
    bad = f"(SELECT * FROM {judged} AS j WHERE problem IS NOT NULL)"
    return scene.judge(check, bad, [*check.periods, VALID_FROM, VALID_TO, "problem"], of=rows)


def reconcile(check: Reconcile, scene: Scene) -> str | None:
    if scene.written is None:
        return None
    table, there = scene.table, check.reconcile
    ours = scene.within(check, scene.written)
    if table.kind == "history":
        ours = f"(SELECT * FROM {ours} AS t WHERE {IS_CURRENT})"
    scene.columns_of(there.table, [*table.key, *there.version, *there.columns])
    theirs = scene.around.current(there.table)
    shared = (name for name in scene.engine.describe(theirs) if name in scene.columns and not is_hidden(name))
    compared = there.columns or [name for name in shared if name not in (*table.key, *PERIOD, table.surrogate)]
    order = ", ".join(f"{column(name)} DESC NULLS LAST" for name in there.version)
    age = f"rank() OVER (PARTITION BY {listed(table.key)} ORDER BY {order})" if order else "1"
    newest = f"""(SELECT * FROM (SELECT *, {age} AS _load_age FROM {theirs} AS o
        WHERE {scene.engine.among(table.key, "o", ours, table.nullable_key)}) AS o WHERE _load_age = 1)"""
    shown = carried(table.key, "t")
    for name in compared:
        shown |= {name: column(name, "t"), f"{there.table}.{name}": column(name, "o")}
    bad = f"""(SELECT DISTINCT {named(shown)} FROM {ours} AS t
        LEFT JOIN {newest} AS o ON {scene.engine.equal(table.key, "t", "o", table.nullable_key)}
        WHERE o._load_age IS NULL OR NOT {same(compared, "t", "o")})"""
    return scene.judge(check, bad, shown, of=ours)


def spike(check: Spike, scene: Scene) -> str | None:
    if scene.written is None or scene.published is None:
        return None
    engine, bind, rule = scene.engine, scene.bind, check.spike
    per = {written: bind(written) for written in rule.per}

    def measured(rows: str) -> str:
        grouping = ", ".join(str(place) for place in range(1, len(per) + 1))
        return f"(SELECT {named(per | {rule.measure: bind(rule.measure)})} FROM {rows} AS t GROUP BY {grouping})"

    measure = engine.cast(column(rule.measure), DOUBLE)
    ranked = f"""SELECT abs({measure}) AS _size, row_number() OVER (ORDER BY abs({measure})) AS _place,
            count(*) OVER () AS _all
        FROM {measured(scene.within(check, scene.published))} AS m WHERE {measure} IS NOT NULL"""
    (median,) = engine.one(f"SELECT avg(_size) FROM ({ranked}) AS m WHERE 2 * _place BETWEEN _all AND _all + 2")
    if not median:
        return None
    touched = f"(SELECT {named(per)} FROM {scene.within(check, scene.written)} AS t)"
    would_be = measured(scene.within(check, scene.this))
    groups = f"(SELECT * FROM {would_be} AS m WHERE {engine.among(per, 'm', touched, per)})"
    bad = f"(SELECT * FROM {groups} AS m WHERE abs({measure}) > {rule.factor * median!r})"
    failure = scene.judge(check, bad, [*per, rule.measure], of=groups, noun="group")
    return failure and f"over {rule.factor:g} times the published median of {median:,.10g} in {failure}"


def query(check: BadRows, scene: Scene) -> str | None:
    shown = [name for name in scene.columns if name not in scene.table.exclude and not is_hidden(name)]
    columns = {name: "NULL" if scene.columns[name] == UNTYPED else column(name) for name in shown}
    this = f"(SELECT {named(columns)} FROM {scene.within(check, scene.this)} AS t)"
    bad = scene.around.bind_query(check.query, this)
    return scene.judge(check, bad, scene.engine.describe(bad), of=this)


def _roughly(age: timedelta) -> str:
    if age >= timedelta(days=2):
        return plural(age.days, "day")
    return (
        plural(age // timedelta(hours=1), "hour") if age >= timedelta(hours=2) else plural(age.seconds // 60, "minute")
    )
