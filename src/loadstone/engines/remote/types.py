"""The types that all these engines have. A value of any other is kept whole, as text."""

import re

from loadstone.model.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    INTEGER,
    INTEGER_DIGITS,
    MAX_DIGITS,
    NATIVE,
    TEXT,
    TIME,
    TIMESTAMP,
    UNTYPED,
)
from loadstone.sql.text import literal

BEYOND_RANGE = "lies outside the years 1 to 9999, which the warehouse cannot hold"

_SAME = (TEXT, BOOLEAN, INTEGER, BIGINT, "FLOAT", DOUBLE, DATE, TIME, TIMESTAMP, INSTANT)


def portable(type_: str) -> str:
    if type_ in _SAME or re.fullmatch(r"DECIMAL\([^)]*\)", type_):
        return type_
    if size := INTEGER_DIGITS.get(type_):
        return INTEGER if size < 10 else BIGINT if size < 19 else f"DECIMAL({size},0)"
    return TIMESTAMP if type_ in ("TIMESTAMP_S", "TIMESTAMP_MS") else TEXT


def carrier(type_: str) -> str:
    """The type in which a value travels, in Parquet."""
    return TEXT if portable(type_) == TIME else portable(type_)


def decimal_of(native: str) -> str | None:
    """Our name for one such as `decimal(18, 2)`, unless it is too wide."""
    found = re.fullmatch(r"(?:decimal|number)\((\d+), ?(\d+)\)", native, re.IGNORECASE)
    return f"DECIMAL({found[1]},{found[2]})" if found and int(found[1]) <= MAX_DIGITS else None


def packed(name: str, value: str, type_: str) -> str:
    """A DuckDB expression for a value as it travels."""
    if _is_nested(type_):
        return f"CAST(to_json({value}) AS {TEXT})"
    if type_ == "BLOB":
        return f"hex({value})"
    value = f"CAST({value} AS {carrier(type_)})"
    if carrier(type_) not in (DATE, TIMESTAMP, INSTANT):
        return value
    zone = "+00" * (type_ == INSTANT)
    return f"""CASE WHEN {value} < '0001-01-01 00:00:00{zone}' OR {value} >= '10000-01-01 00:00:00{zone}'
        THEN error(concat({literal(f"{name}: ")}, {value}, {literal(f" {BEYOND_RANGE}")})) ELSE {value} END"""


def unpacked(value: str, type_: str) -> str:
    """A DuckDB expression for a value that has travelled."""
    if type_ == UNTYPED or type_.startswith(NATIVE):
        return f"CAST({value} AS {TEXT})"
    if _is_nested(type_):
        return f"CAST(CAST({value} AS JSON) AS {type_})"
    if type_ == "BLOB":
        return f"unhex({value})"
    # Engines disagree on whether a file should say that its times are in UTC.
    if carrier(type_) in (TIMESTAMP, INSTANT):
        value = f"make_timestamp{'tz' * (type_ == INSTANT)}(epoch_us({value}))"
    return f"CAST({value} AS {type_})"


def _is_nested(type_: str) -> bool:
    return type_.endswith("]") or type_.startswith(("STRUCT", "MAP", "UNION"))
