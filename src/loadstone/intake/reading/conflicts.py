"""Says why cells cannot join their column, and the way out."""

import re
from collections.abc import Collection

from loadstone.intake.reading.batch import Batch
from loadstone.intake.reading.cells import LOCAL_DATE, LOCAL_NUMBER, Written
from loadstone.intake.reading.scans import PART
from loadstone.intake.reading.sightings import Sighting, type_for
from loadstone.intake.reading.spelling import is_number
from loadstone.model.errors import Unreadable
from loadstone.model.types import UNTYPED, is_time
from loadstone.sql.text import literal


def conflict(batch: Batch, name: str, type_: str, sightings: Collection[Sighting]) -> Unreadable:
    culprit = min(sightings, key=lambda each: (type_for([each], type_) is not None, each.part, each.example))
    part = batch.parts[culprit.part]
    scan, cells = batch.scan_of(part)
    cell = cells[name]
    (index,) = batch.engine.one(
        f"""SELECT min(index)
        FROM (SELECT *, row_number() OVER () - 1 AS index FROM {scan.relation} WHERE {PART} = {part.number})
        WHERE CAST({cell.written} AS VARCHAR) = {literal(culprit.example)}"""
    )
    if culprit.kind == LOCAL_DATE and (type_ == UNTYPED or is_time(type_)):
        advice = _date_advice(name, culprit.example, cell.options.date_format)
    elif culprit.kind == LOCAL_NUMBER and (type_ == UNTYPED or is_number(type_)):
        advice = _number_advice(name, culprit.example.strip())
    else:
        advice = _type_advice(name, type_, culprit.example)
    its_type = "" if isinstance(cell, Written) else f" ({cell.type.lower()})"
    shown = culprit.example[:80] if scan.is_json else repr(culprit.example[:80])
    return part.unreadable(f"{name} has {shown}{its_type}, {advice}", batch.lines(part, [index])[0])


def _type_advice(name: str, type_: str, example: str) -> str:
    option = "If it stands for no value, set `null_text` under `from`."
    if example != example.strip():
        option = "To drop the spaces, set `trim: true` under `from`."
    return (
        f"but has been {type_.lower()} so far. Correct the value, or declare the column: `columns: {{{name}: text}}` "
        f"takes any value, and `columns: {{{name}: '{type_.lower()}'}}` rejects the rows that do not fit. {option}"
    )


def _number_advice(name: str, example: str) -> str:
    signs = [{"\u00a0": " ", "\u202f": " ", "\u2019": "'"}.get(sign, sign) for sign in re.findall(r"[^-\d]", example)]
    first, last = signs[0], signs[-1]
    if first != last:
        settings = [f"`decimal: {last!r}` and `thousands: {first!r}`"]
    else:
        settings = [f"`decimal: {last!r}`"] * (len(signs) == 1)
        settings += [f"`thousands: {last!r}`"] * bool(re.fullmatch(r"-?[1-9]\d{0,2}(\D\d{3})+", example))
    cause = "can be read two ways" if settings[1:] else "has other signs than expected"
    return _way_out(name, f"a number that {cause}", settings)


def _date_advice(name: str, example: str, declared: str | None) -> str:
    day, clock = re.findall(r"(\w+\W+\w+\W+\w+)(.*)", example)[0]
    twelve_hours = f" %I:%M{':%S' * (clock.count(':') - 1)} %p" if "m" in clock.lower() else ""
    formats = [re.sub(r"\w+", "{}", day).format(*order) + twelve_hours for order in _orders(*re.findall(r"\w+", day))]
    cause = "can be read two ways" if formats[1:] else "is not in ISO form"
    return _way_out(
        name,
        f"a date that {f'does not match {declared!r}' if declared else cause}",
        [f"`date_format: {each!r}`" for each in formats],
    )


def _orders(first: str, second: str, third: str) -> list[tuple[str, str, str]]:
    """What the three parts of a date may stand for."""
    year = "%Y" if third[2:] else "%y"
    if first.isalpha():
        return [("%B" if first[3:] else "%b", "%d", year)]
    if second.isalpha():
        return [("%d", "%B" if second[3:] else "%b", year)]
    if first[2:]:
        return [("%Y", "%m", "%d")]
    day_first, month_first = ("%d", "%m", year), ("%m", "%d", year)
    return [day_first] * (int(second) <= 12) + [month_first] * (int(first) <= 12) or [day_first]


def _way_out(name: str, cause: str, settings: list[str]) -> str:
    return (
        f"{cause}. Under `from`, set {' or '.join(settings)}; or keep it as written with `columns: {{{name}: text}}`."
    )
