"""A close look at the cells that do not fit their column's type, and the type that they ask for."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from loadstone.intake.reading.batch import Batch
from loadstone.intake.reading.cells import DECIMAL, LOCAL_DATE, LOCAL_NUMBER, Cell
from loadstone.intake.reading.scans import FLAW, PART
from loadstone.intake.reading.spelling import is_number, places, whole_digits
from loadstone.model.source import Delivery
from loadstone.model.types import BIGINT, DOUBLE, TEXT, UNTYPED, Columns, decimal, is_time, widen
from loadstone.sql.text import literal, one_of


@dataclass(frozen=True)
class Sighting:
    """The cells of one kind in a column, with one of them as written and the number of its part."""

    kind: str
    whole_digits: int
    places: int
    part: int
    example: str


def look(batch: Batch, delivery: Delivery, types: Columns, limit: int | None = None) -> dict[str, list[Sighting]]:
    """What a delivery has in some columns that their types cannot hold. The cells of flawed rows may be shifted."""
    found = defaultdict(list)
    for scan, cells in batch.scans:
        wanted = {name: cell for name, cell in cells.items() if name in types}
        if wanted and (numbers := [part.number for part in scan.headers if part.delivery is delivery]):
            sound = f"AND {FLAW} IS NULL" if scan.has_flaws else ""
            rows = f"(SELECT * FROM {scan.relation} WHERE {one_of(PART, numbers)} {sound} LIMIT {literal(limit)})"
            selects = " UNION ALL ".join(_selects(rows, wanted, types))
            for name, kind, whole, fraction, (part, example) in batch.engine.query(selects):
                found[name].append(Sighting(kind, whole or 0, fraction or 0, part, example))
    return found


def _selects(rows: str, cells: dict[str, Cell], types: Columns) -> Iterator[str]:
    """Columns of one type are stacked, so that each adds little to the statement."""
    alike = defaultdict(list)
    for name, cell in cells.items():
        misfit = f"CASE WHEN {cell.value(types[name], declared=False)} IS NULL THEN {cell.written} END"
        alike[replace(cell, written="cell")].append((literal(name), misfit))
    for cell, columns in alike.items():
        names, values = (", ".join(side) for side in zip(*columns, strict=True))
        stacked = f"SELECT {PART}, unnest([{names}]) AS name, unnest([{values}]) AS cell FROM {rows}"
        yield f"""SELECT name, kind,
                max(CASE WHEN kind IN ('{BIGINT}', '{DECIMAL}') THEN {whole_digits(cell.number)} END),
                max(CASE WHEN kind = '{DECIMAL}' THEN {places(cell.number)} END),
                min(({PART}, CAST(cell AS VARCHAR)))
            FROM (SELECT *, {cell.kind} AS kind FROM ({stacked}) WHERE {cell.has_value}) GROUP BY ALL"""


def type_for(sightings: Collection[Sighting], so_far: str) -> str | None:
    """A column's type once it has these cells too, or None if they conflict with it or need a setting."""
    kinds = _with_sized_decimals(sightings)
    if LOCAL_DATE in kinds and all(kind == LOCAL_DATE or is_time(kind) for kind in kinds):
        return None
    if LOCAL_NUMBER in kinds and all(kind == LOCAL_NUMBER or is_number(kind) for kind in kinds):
        return None
    wider: str | None = so_far
    for kind in sorted(kinds):
        wider = wider and widen(wider, kind)
    if wider is None and so_far == UNTYPED:
        return DOUBLE if all(map(is_number, kinds)) else TEXT
    return wider


def _with_sized_decimals(sightings: Collection[Sighting]) -> set[str]:
    """Integers among decimals need only the digits that they have."""
    kinds = {each.kind for each in sightings}
    if DECIMAL not in kinds:
        return kinds
    sized = decimal(max(each.whole_digits for each in sightings), max(each.places for each in sightings))
    return kinds - {BIGINT, DECIMAL} | {sized or TEXT}
