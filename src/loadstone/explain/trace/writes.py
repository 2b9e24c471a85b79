"""Which load gave each selected row the values that count."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from loadstone.explain.trace.selection import WEIGHT, Selection
from loadstone.model.hidden import DELIVERY, LOAD_ID, PERIOD, REV, REV_TO, matches
from loadstone.model.types import UNTYPED
from loadstone.project.graph import closure
from loadstone.sql.query import columns_in
from loadstone.sql.text import carried, column, count_if, listed, named, qualified, same, taken
from loadstone.store import schema
from loadstone.store.past import Past


@dataclass(frozen=True)
class Writes:
    """Selected rows whose `_load_id` and `_load_delivery` are those that decided some of their columns."""

    rows: str
    columns: frozenset[str]
    lookup: str | None = None


def writes(selection: Selection, past: Past) -> Iterator[Writes]:
    """First for what a query or a delivery gave, the frozen values ahead of the others, and then for each lookup."""
    definition, version, rows = past.state.definition, selection.version, str(selection.rows)
    lookups, mutable = definition.get("lookups", {}), definition.get("mutable")
    wanted = _with_ingredients(selection.wanted, past)
    added = {*lookups, *PERIOD} if definition["kind"] == "history" else set(lookups)
    given = wanted - added
    free = {*mutable, *version.identity} if mutable is not None else set(version.columns)
    touched = f"(SELECT {named(carried([*version.columns, WEIGHT]) | {LOAD_ID: REV})} FROM {rows} AS t)"

    # An excluded column is not stored, so it counts as frozen only along with one that is.
    frozen = given - free if given & (version.columns.keys() - free) else frozenset()
    overwritten = given & set(definition.get("type1", ()))
    if frozen:
        values = [name for name in past.state.layout.values if name not in free]
        yield Writes(_first_with(past, selection, values), frozen | (given & set(version.identity)))
    if not frozen or given & set(mutable or ()):
        yield Writes(rows, given - frozen - overwritten)
    if overwritten and definition.get("query"):
        yield Writes(touched, overwritten)
    for name in (name for name in lookups if name in wanted):
        decided = touched if name in free else _first_with(past, selection, [name, matches(name)])
        yield Writes(decided, frozenset(), name)


def _with_ingredients(wanted: frozenset[str], past: Past) -> frozenset[str]:
    """With the columns that computed and looked-up ones among them are made from."""
    definition, dialect = past.state.definition, past.engine.dialect
    recipes = {name: columns_in(sql, dialect) for name, sql in definition.get("computed", {}).items()}
    for name, lookup in definition.get("lookups", {}).items():
        recipes[name] = {*lookup["by"], *(columns_in(lookup["at"], dialect) if lookup.get("at") else ())}
    return frozenset(closure(wanted, lambda name: recipes.get(name, ())))


def _first_with(past: Past, selection: Selection, frozen: Collection[str]) -> str:
    """The rows, stamped as they were at the start of their unbroken run of states with these values."""
    engine = past.engine
    version, rows, physical = selection.version, selection.rows, past.state.layout.physical
    key, nullable = version.identity, version.table.nullable_key
    stamps = [name for name in (LOAD_ID, DELIVERY) if name in version.columns]
    typed = {name: engine.cast(column(physical(name)), version.columns[name]) for name in (*key, *frozen, *stamps)}
    journal = f"(SELECT {named(typed)}, {REV}, {REV_TO} FROM {qualified(schema.journal(past.name, past.state.since))})"
    known = [name for name in frozen if version.columns[name] != UNTYPED]
    row = [*key, "_load_traced"]
    newest_first = f"OVER (PARTITION BY {listed(row)} ORDER BY {REV} DESC)"
    # Going back from the row, each state must end where the one after it began.
    states = f"""(SELECT *, coalesce(lag({REV}) {newest_first}, _load_traced) AS _next
        FROM (SELECT {taken([*key, *stamps, REV, REV_TO], "j")}, t.{REV} AS _load_traced FROM {journal} AS j
            JOIN {rows} AS t ON {engine.equal(key, "j", "t", nullable)}
            WHERE j.{REV_TO} <= t.{REV} AND {same(known, "j", "t")}) AS s)"""
    runs = f"(SELECT *, {count_if(f'{REV_TO} <> _next')} {newest_first} AS _breaks FROM {states} AS s)"
    firsts = f"""(SELECT *, row_number() OVER (PARTITION BY {listed(row)} ORDER BY {REV}) AS _place
        FROM {runs} AS s WHERE _breaks = 0)"""
    stamped = {name: f"coalesce(f.{name}, t.{name})" for name in stamps}
    return str(
        engine.stage(
            f"""SELECT {named(carried([*version.columns, WEIGHT], "t") | stamped)} FROM {rows} AS t
            LEFT JOIN {firsts} AS f ON {engine.equal(key, "f", "t", nullable)}
                AND f._load_traced = t.{REV} AND f._place = 1"""
        )
    )
