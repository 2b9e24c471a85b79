"""Excel workbooks. A sheet is copied as text, and from there on read as a CSV file is."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from pathlib import Path

from loadstone.intake.reading import limits
from loadstone.intake.reading.formats.csv import regular_rows
from loadstone.intake.reading.scans import WRITTEN, Context, Part, Scan, numbered_fields
from loadstone.intake.reading.text_files import uncompressed_path
from loadstone.model.errors import EngineError, needing_extra


@dataclass(frozen=True)
class _Copy:
    path: Path
    headers: tuple[str, ...]
    runs: list[tuple[int, int]]
    """The numbers that its rows have in the sheet, as ranges."""


def scan(parts: Sequence[Part], context: Context) -> Iterator[Scan]:
    copies = {part: _copy(part, context) for part in parts}
    alike = defaultdict(list)
    for part, copy in copies.items():
        if copy.headers:
            alike[copy.headers].append(part)
    for headers, group in alike.items():
        fields = numbered_fields(headers, repeat(WRITTEN))
        rows = regular_rows([copies[part].path for part in group], ",", [field.column for field in fields], r"\r\n")
        yield Scan(rows, fields, dict.fromkeys(group, headers), partial(_lines, copies=copies), has_flaws=True)


def _lines(part: Part, copies: dict[Part, _Copy]) -> Iterator[int]:
    return (line for start, stop in copies[part].runs for line in range(start, stop))


def _copy(part: Part, context: Context) -> _Copy:
    """calamine holds a sheet in memory as a full rectangle, and aborts if it cannot. So it gets its own process."""
    with needing_extra("xlsx"):
        from loadstone.intake.reading.formats import xlsx_sheet

    path, options = context.scratch / f"regular-{part.number}", context.options
    task = xlsx_sheet.Task(
        workbook=str(uncompressed_path(part, context)),
        copy=str(path),
        part=part.number,
        sheet=options.sheet,
        header_line=options.header_line or 1,
        decimal=options.decimal,
        null_text=options.null_text,
        most_bytes=limits.WORKBOOK_BYTES,
        most_columns=limits.MOST_COLUMNS,
        longest_row=limits.LONGEST_ROW,
    )
    try:
        done = subprocess.run(
            [sys.executable, "-P", xlsx_sheet.__file__],
            input=json.dumps(task).encode(),
            capture_output=True,
            timeout=limits.WORKBOOK_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise part.unreadable(f"it takes over {limits.WORKBOOK_SECONDS} s to read. Save the sheet as CSV.") from None
    if b"memory allocation" in done.stderr or b"MemoryError" in done.stderr:
        raise part.unreadable(f"it takes over {limits.WORKBOOK_BYTES // 2**30} GB of memory. Save the sheet as CSV.")
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise EngineError(f"Cannot read {part.name}: {last_words or 'its reader was stopped'}.")
    answer = json.loads(done.stdout)
    if "refusal" in answer:
        raise part.unreadable(*answer["refusal"])
    limits.require_few_columns(part, len(answer["headers"]))
    return _Copy(path, tuple(answer["headers"]), answer["runs"])
