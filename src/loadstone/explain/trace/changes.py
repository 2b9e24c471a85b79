"""How selected rows differ from what their table holds now."""

from loadstone.engines.base import Engine, Staged
from loadstone.explain.trace.findings import ChangedRow
from loadstone.explain.trace.scene import Version
from loadstone.explain.trace.selection import WEIGHT, Selection, heaviest
from loadstone.model.types import UNTYPED
from loadstone.sql.text import all_of, carried, column, listed, named

_IS_THERE = "_load_is_there"


def changes(engine: Engine, selection: Selection, rows: Staged, now: Version) -> tuple[int, list[ChangedRow]]:
    """How many have changed in a column that counts, or are gone, and the first few."""
    then = selection.version
    typed = (name for name in selection.shown or then.visible if then.columns[name] != UNTYPED)
    common = [name for name in typed if now.columns.get(name, UNTYPED) != UNTYPED]
    key = then.identity or common
    if not key or not set(key) <= set(common):
        return 0, []
    compared = [name for name in common if name not in key]
    nullable = then.table.nullable_key if then.identity else key

    def is_same(name: str) -> str:
        sides = engine.comparable(column(name, "t"), then.columns[name], column(name, "n"), now.columns[name])
        return " IS NOT DISTINCT FROM ".join(sides)

    present = f"(SELECT DISTINCT {listed(common)} FROM {engine.restrict(now.rows, key, rows, nullable)} AS n)"
    newer = {name: f"_load_now_{place}" for place, name in enumerate(compared)}
    items = carried([*common, WEIGHT], "t") | {alias: column(name, "n") for name, alias in newer.items()}
    changed = engine.stage(
        f"""SELECT {named(items)}, n.{_IS_THERE} FROM {rows} AS t
        LEFT JOIN (SELECT *, TRUE AS {_IS_THERE} FROM {present} AS n) AS n ON {engine.equal(key, "t", "n", nullable)}
        WHERE n.{_IS_THERE} IS NULL OR NOT {all_of(map(is_same, compared))}"""
    )
    found = []
    for row in heaviest(engine, changed, [*common, *newer.values(), _IS_THERE], common):
        differing = [name for name in compared if not row[_IS_THERE] or row[name] != row[newer[name]]]
        values = {name: row[newer[name]] for name in differing} if row[_IS_THERE] else None
        found.append(ChangedRow({name: row[name] for name in key}, {name: row[name] for name in differing}, values))
    return changed.rows, found
