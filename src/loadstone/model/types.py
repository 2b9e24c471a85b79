"""Column names and types. A type is spelled as DuckDB spells it, whatever the engine."""

import re
import unicodedata

TEXT = "VARCHAR"
BIGINT = "BIGINT"
BOOLEAN = "BOOLEAN"
DOUBLE = "DOUBLE"
INTEGER = "INTEGER"
DATE = "DATE"
TIME = "TIME"
TIMESTAMP = "TIMESTAMP"
INSTANT = "TIMESTAMP WITH TIME ZONE"
FLOATS = ("FLOAT", DOUBLE)
UNTYPED = '"NULL"'
"""The type of a column that has held only NULLs so far."""
NATIVE = "native "
"""Stands before an engine's own name for a type that a query gives, and DuckDB lacks."""

Columns = dict[str, str]
"""Column names, in order, with their types."""

MAX_DIGITS = 38
INTEGER_DIGITS = {
    "TINYINT": 3,
    "UTINYINT": 3,
    "SMALLINT": 5,
    "USMALLINT": 5,
    INTEGER: 10,
    "UINTEGER": 10,
    BIGINT: 19,
    "UBIGINT": 20,
    "HUGEINT": MAX_DIGITS,
}
_WIDER_LAST = (
    (DATE, "TIMESTAMP_S", "TIMESTAMP_MS", TIMESTAMP, "TIMESTAMP_NS"),
    (DATE, INSTANT, "TIMESTAMPTZ_NS"),
    (TIME, "TIME_NS"),
    FLOATS,
)


def snake_case(name: str) -> str:
    """`Phone Number`, `phoneNumber` and `PHONE-NUMBER` are all `phone_number`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", unicodedata.normalize("NFC", name.strip())).lower()
    spaced = "".join(c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in words)
    return "_".join(spaced.split())


def is_time(type_: str) -> bool:
    return type_ == DATE or (type_.startswith(TIMESTAMP) and not type_.endswith("]"))


def digits(type_: str) -> tuple[int, int] | None:
    """The digits that an exact number type holds before and after the point."""
    if decimal := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", type_):
        return int(decimal[1]) - int(decimal[2]), int(decimal[2])
    return (INTEGER_DIGITS[type_], 0) if type_ in INTEGER_DIGITS else None


def decimal(whole: int, fraction: int) -> str | None:
    """The decimal type for so many digits. Engines are much faster up to 18 digits, so there are two sizes."""
    size = 18 if whole + fraction <= 18 else MAX_DIGITS
    return f"DECIMAL({size},{fraction})" if whole + fraction <= size else None


def widen(old: str, new: str) -> str | None:
    """A type for the values of both types, or None where they conflict."""
    if old == new or UNTYPED in (old, new):
        return new if old == UNTYPED else old
    for ladder in _WIDER_LAST:
        if old in ladder and new in ladder:
            return max(old, new, key=ladder.index)
    first, second = digits(old), digits(new)
    if not first or not second:
        return None
    whole, fraction = max(first[0], second[0]), max(first[1], second[1])
    if old in INTEGER_DIGITS and new in INTEGER_DIGITS and whole <= INTEGER_DIGITS[BIGINT]:
        return BIGINT
    # At 38 digits, places after the point come out of those before it. A value that needs them fails its cast.
    return decimal(min(whole, MAX_DIGITS - fraction), fraction)
