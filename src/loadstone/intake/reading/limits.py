"""How large an input may be. Each limit is far above real use, and keeps memory and time in bounds."""

from loadstone.intake.reading.scans import Part
from loadstone.model.errors import Unreadable

MOST_COLUMNS = 2000
LONGEST_ROW = 8 * 2**20
DEEPEST_JSON = 100
WORKBOOK_BYTES = 4 * 2**30
"""Of a workbook once it is unpacked, and of the memory for reading it."""
WORKBOOK_SECONDS = 600


def require_few_columns(part: Part, count: int) -> None:
    if count > MOST_COLUMNS:
        raise part.unreadable(
            f"it would give the table more than {MOST_COLUMNS:,} columns. "
            "Deliver fewer, or put those whose names vary into one JSON value."
        )


def require_short_row(part: Part, line: int, row: str) -> None:
    if len(row) > LONGEST_ROW // 4 and len(row.encode()) > LONGEST_ROW:
        raise too_long(part, line)


def too_long(part: Part, line: int) -> Unreadable:
    return part.unreadable(
        f"the row is longer than {LONGEST_ROW // 2**20} MB. "
        "Look for a quote that does not close, or deliver it as Parquet.",
        line,
    )
