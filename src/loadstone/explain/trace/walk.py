"""From some rows of a table to all that lies behind them, a table at a time."""

from loadstone.explain.trace.findings import Hop
from loadstone.explain.trace.hop import Visit
from loadstone.explain.trace.scene import Scene, Version
from loadstone.explain.trace.selection import WEIGHT, Selection, is_number, magnitude, merged, weightless
from loadstone.model.errors import ProjectError, nearest
from loadstone.run.context import Run
from loadstone.run.where import checked
from loadstone.sql.query import bind_scalar
from loadstone.sql.text import quote


def trace(run: Run, table: str, where: str, column: str | None) -> list[Hop]:
    """Each table comes after all that read it."""
    name, present = run.project.table(table).name, Scene.present(run)
    if name not in run.ledger.states:
        raise ProjectError(f"{name} is not loaded yet, so it has no rows to trace.")
    depth = {other: place for place, other in enumerate(run.project.order)}
    hops: list[Hop] = []
    with run.engine.staging():
        waiting = [_selected(run, present.version(name), where, column and column.lower())]
        while waiting:
            shape = max(waiting, key=lambda each: depth.get(each.version.name, -1)).shape
            visit = Visit(present, merged(run.engine, [each for each in waiting if each.shape == shape]))
            if visit.pruned and not hops and not visit.found and run.project.inputs(name):
                raise visit.pruned
            hops.append(visit.hop)
            waiting = [each for each in waiting if each.shape != shape] + visit.found
    return hops


def _selected(run: Run, version: Version, where: str, column: str | None) -> Selection:
    engine = run.engine
    if column and column not in version.visible:
        raise ProjectError(f"{version.name} has no column {column}. {nearest(column, version.visible)}")
    weight = magnitude(engine, quote(column)) if column and is_number(version.columns[column]) else weightless(engine)
    source = f"{version.rows} AS {quote(version.name.rpartition('.')[2])}"
    with checked(where, version.name, version.visible, engine.dialect):
        condition = bind_scalar(where, engine.dialect, run.now)
        rows = engine.stage(f"SELECT *, {weight} AS {WEIGHT} FROM {source} WHERE {condition}")
    return Selection(version, rows, frozenset([column] if column else version.visible))
