"""The tables that Loadstone keeps for itself."""

from collections.abc import Iterable
from zlib import crc32

from loadstone.model.hidden import SCHEMA
from loadstone.model.types import BIGINT, BOOLEAN, DOUBLE, INSTANT, TEXT, Columns

FORMAT = 1
FORMATS, LOADS, DELIVERIES, REJECTS, COMMITS = (
    f"{SCHEMA}.{name}" for name in ("format", "loads", "deliveries", "rejects", "commits")
)
ERASED, ERASED_COLUMNS = f"{SCHEMA}.erased", {"table_name": TEXT, "load_id": BIGINT, "digest": TEXT}
"""The first erasure creates it."""
COUNTS = ("read", "accepted", "repeats", "rejected", "filtered", "inserted", "updated", "deleted")

OUTCOME = ("table_name", "status", "load_id", *COUNTS, "strategy", "seconds", "message")
"""The columns of LOADS that are the first fields of an `Outcome`."""
TABLES: dict[str, Columns] = {
    LOADS: {
        "load_id": BIGINT,
        "table_name": TEXT,
        "status": TEXT,
        **dict.fromkeys(COUNTS, BIGINT),
        "strategy": TEXT,
        "seconds": DOUBLE,
        "message": TEXT,
        "warnings": TEXT,
        "started_at": INSTANT,
        "run_id": TEXT,
        "hold": TEXT,
    },
    DELIVERIES: {
        "delivery_id": BIGINT,
        "table_name": TEXT,
        "delivery": TEXT,
        "time": INSTANT,
        "status": TEXT,
        "load_id": BIGINT,
        "published_at": INSTANT,
        "detail": TEXT,
    },
    REJECTS: {"table_name": TEXT, "load_id": BIGINT, "delivery": TEXT, "line": BIGINT, "reason": TEXT, "data": TEXT},
    COMMITS: {
        "position": BIGINT,
        "load_id": BIGINT,
        "table_name": TEXT,
        "changed": BIGINT,
        "reshaped": BOOLEAN,
        "first_date": INSTANT,
        "last_date": INSTANT,
        "undoes": BIGINT,
        "repairs": BOOLEAN,
        "committed_at": INSTANT,
        "is_horizon": BOOLEAN,
        "state": TEXT,
    },
    # Last, so that a ledger which has its format number is whole.
    FORMATS: {"format": BIGINT},
}


def journal(table: str, since: int) -> str:
    """Rows that left the table since the load that last built it whole."""
    return _beside(table, "journal", f"_{since}")


def journals(table: str, present: Iterable[str]) -> dict[str, int]:
    """All of a table's journals, each with the load that started it."""
    stem = journal(table, 0).removesuffix("0")
    return {each: int(each.removeprefix(stem)) for each in present if each.startswith(stem)}


def aside(table: str) -> str:
    """Observations that the table does not show as they came."""
    return _beside(table, "aside")


def aside_journal(table: str) -> str:
    return _beside(table, "aside_journal")


def _beside(table: str, role: str, suffix: str = "") -> str:
    # Short enough for every engine, and the checksum keeps a_b.c apart from a.b_c.
    return f"{SCHEMA}.{role}_{table.replace('.', '_')[:30]}_{crc32(table.encode()):08x}{suffix}"
