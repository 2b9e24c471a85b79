"""Arrow data, and whatever can pass for it."""

from collections.abc import Iterator, Sequence
from uuid import uuid4

import duckdb

from loadstone.intake.reading.limits import require_few_columns
from loadstone.intake.reading.scans import (
    PART,
    POSITION,
    Context,
    Part,
    Scan,
    first_line,
    numbered_fields,
)

_UNNAMED_PANDAS_INDEX = "__index_level_"


def scan(parts: Sequence[Part], context: Context) -> Iterator[Scan]:
    return (_scan(part, context) for part in parts)


def _scan(part: Part, context: Context) -> Scan:
    import pyarrow

    engine, view = context.engine, f"_load_frame_{uuid4().hex}"
    try:
        # A stream can be read only once, and a delivery may be read again.
        table = part.delivery.frame = pyarrow.RecordBatchReader.from_stream(part.delivery.frame).read_all()
    except (pyarrow.ArrowException, ValueError, TypeError) as error:
        raise part.unreadable(f"it cannot be read as Arrow data ({error}). Give each column one type.") from error
    kept = {n: name for n, name in enumerate(table.column_names) if not name.startswith(_UNNAMED_PANDAS_INDEX)}
    require_few_columns(part, len(kept))
    if not kept:
        return Scan(f"(SELECT 0 AS {PART} LIMIT 0)", [], {part: []})
    columns = [f"c{number}" for number in range(len(kept))]
    table = table.select(list(kept)).rename_columns(columns)
    try:
        context.probe.connection.from_arrow(table)
    except duckdb.Error as error:
        raise part.unreadable(
            f"a column has a type that cannot be stored ({first_line(error)}). Convert it."
        ) from error
    # It is scanned where it lies, for as long as the session lasts.
    engine.connection.register(view, table.append_column(POSITION, pyarrow.arange(0, table.num_rows)))
    return Scan(
        f"(SELECT *, CAST({part.number} AS BIGINT) AS {PART} FROM {view})",
        numbered_fields(kept.values(), list(engine.describe(view).values())[:-1]),
        {part: list(kept.values())},
        in_place=True,
    )
