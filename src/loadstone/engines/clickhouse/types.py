"""Types between DuckDB's spelling and ClickHouse's."""

import re

from loadstone.engines.remote.types import decimal_of
from loadstone.model.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    INTEGER,
    NATIVE,
    TEXT,
    TIME,
    TIMESTAMP,
    UNTYPED,
)
from loadstone.sql.dialects import NAIVE_ZONE

NAMES = {
    TEXT: "String",
    BOOLEAN: "Bool",
    "TINYINT": "Int8",
    "SMALLINT": "Int16",
    INTEGER: "Int32",
    BIGINT: "Int64",
    "UTINYINT": "UInt8",
    "USMALLINT": "UInt16",
    "UINTEGER": "UInt32",
    "UBIGINT": "UInt64",
    "FLOAT": "Float32",
    DOUBLE: "Float64",
    DATE: "Date32",
    TIME: "Time64(6)",
    TIMESTAMP: f"DateTime64(6, '{NAIVE_ZONE}')",
}
_OURS = {theirs: ours for ours, theirs in NAMES.items()} | {"Date": DATE, "Time": TIME, "Nothing": UNTYPED}
_NEVER_NULL = ("Array", "Map", "Tuple", "AggregateFunction", "SimpleAggregateFunction", "Variant", "Dynamic", "JSON")


def ours(name: str) -> str:
    while wrapped := re.fullmatch(r"(?:Nullable|LowCardinality)\((.*)\)", name):
        name = wrapped[1]
    if re.match(r"DateTime(64\([0-6]|\(|$)", name):
        return TIMESTAMP if NAIVE_ZONE in name else INSTANT
    if name.startswith("Enum"):
        return TEXT
    return (
        _OURS.get(name) or decimal_of(name) or NATIVE + (name if name.startswith(_NEVER_NULL) else f"Nullable({name})")
    )
