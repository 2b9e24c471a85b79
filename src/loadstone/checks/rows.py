"""Checks of single rows. Each gives the condition that a row `t` fails it."""

from collections.abc import Sequence

from loadstone.checks.scene import Scene
from loadstone.model.checks import AcceptedValues, Assert, NotNull, References, Unique
from loadstone.model.hidden import IS_CURRENT
from loadstone.sql.text import all_of, any_of, column, is_true, listed, literal


def not_null(check: NotNull, scene: Scene) -> str:
    return any_of(f"{column(name, 't')} IS NULL" for name in check.not_null)


def accepted_values(check: AcceptedValues, scene: Scene) -> str:
    def is_accepted(name: str, values: Sequence[str]) -> str:
        # One that the column cannot hold is in no row, and must not be rounded to one that is.
        engine, type_ = scene.engine, scene.columns[name]
        options = ", ".join(engine.cast(literal(value), type_) for value in engine.edge.fitting(values, type_))
        return f"{column(name, 't')} IN ({options})" if options else "FALSE"

    return any_of(
        f"({column(name, 't')} IS NOT NULL AND NOT {is_accepted(name, values)})"
        for name, values in check.accepted_values.items()
    )


def assertion(check: Assert, scene: Scene) -> str:
    return f"NOT {is_true(scene.bind(check.condition))}"


def references(check: References, scene: Scene) -> str:
    (name,), engine = check.reads, scene.engine
    types = scene.columns_of(name, check.pairs.values())
    given = all_of(f"{column(ours, 't')} IS NOT NULL" for ours in check.pairs)
    match = all_of(
        " = ".join(engine.comparable(column(theirs, "o"), types[theirs], column(ours, "t"), scene.columns[ours]))
        for ours, theirs in check.pairs.items()
    )
    return f"{given} AND NOT EXISTS (SELECT 1 FROM {scene.other(name)} AS o WHERE {match})"


def unique(check: Unique, scene: Scene) -> str:
    names, among, key = listed(check.unique), scene.engine.among, scene.table.key
    is_current = IS_CURRENT if scene.table.kind == "history" and not scene.spans_dates else "TRUE"
    near = among(check.unique, "t", scene.touched) if scene.touched else "TRUE"
    holders = f"DISTINCT {listed(dict.fromkeys([*check.unique, *key]))}" if scene.spans_dates and key else names
    rows = f"(SELECT {holders} FROM {scene.within(check, scene.this)} AS t WHERE {is_current} AND {near})"
    doubled = f"(SELECT {names} FROM {rows} AS r GROUP BY {names} HAVING count(*) > 1)"
    return f"{is_current} AND {among(check.unique, 't', doubled)}"
