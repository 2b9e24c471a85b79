"""Delimited text. DuckDB reads regular files as they are, and the others from a regular copy."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

from loadstone.intake.reading.formats.csv_records import dialect, quoted, unclosed_quote, unquoted
from loadstone.intake.reading.limits import LONGEST_ROW, require_few_columns, require_short_row
from loadstone.intake.reading.scans import (
    FLAW,
    PART,
    REMAINS,
    WRITTEN,
    Context,
    Part,
    Scan,
    file_arguments,
    numbered_fields,
    part_of_file,
)
from loadstone.intake.reading.text_files import blocks, open_lines, plain_path, row_limits
from loadstone.model.errors import EngineError, plural
from loadstone.model.source import Files
from loadstone.sql.text import literal

_DELIMITERS = ",;\t|"
_LINES_TO_TELL_DELIMITER = 20


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    headers: tuple[str, ...]
    has_one_header_line: bool


def scan(parts: Sequence[Part], context: Context, delimiter: str | None = None) -> Iterator[Scan]:
    declared = context.options.delimiter
    delimiter = "\t" if declared in ("\\t", "tab") else declared or delimiter
    alike = defaultdict(list)
    for part in parts:
        if layout := _layout(part, context.options, delimiter):
            alike[layout].append(part)
    for layout, group in alike.items():
        fields = numbered_fields(layout.headers, repeat(WRITTEN))
        columns = [field.column for field in fields]
        regular = _as_they_are(group, layout, columns, context)
        yield Scan(
            regular or _copied(group, layout, columns, context),
            fields,
            dict.fromkeys(group, layout.headers),
            partial(_lines, layout=layout, options=context.options),
            has_flaws=not regular,
        )


scan_tabs = partial(scan, delimiter="\t")


def _layout(part: Part, options: Files, delimiter: str | None) -> _Layout | None:
    first = options.header_line or 1
    with open_lines(part, options) as lines:
        top = list(islice(lines, first - 1, first - 1 + _LINES_TO_TELL_DELIMITER))
        rules = dialect(delimiter or _likeliest_delimiter([line.rstrip("\r\n") for line in top if line.strip()]))
        records = (each for each in rules.records(chain(top, lines), part, first) if each[1].strip())
        line, header = next(records, (0, ""))
        below = dict(islice(records, _LINES_TO_TELL_DELIMITER))
    if not header:
        if first > 1:
            raise part.unreadable(f"the file ends before line {first}, which is its `header_line`.")
        return None
    if "\0" in header:
        raise part.unreadable("this is not UTF-8 text. Under `from`, set its `format`, or `encoding: utf-16-le`.", line)
    cells = rules.cells(header)
    require_few_columns(part, len(cells))
    if below and options.header_line is None and len(rules.cells(below[max(below)])) != len(cells):
        _refuse_title(part, len(cells), below, [delimiter] if delimiter else _DELIMITERS)
    if below and options.trim is None and _is_spaced(cells) and _is_spaced(rules.cells(below[min(below)])):
        raise part.unreadable(
            "a space follows each delimiter. Under `from`, set `trim: true` to drop such spaces, or `trim: false`.",
            line,
        )
    return _Layout(rules.delimiter, tuple(map(unquoted, cells)), line == 1 and not _spans_lines(header))


def _refuse_title(part: Part, width: int, below: dict[int, str], delimiters: Iterable[str]) -> None:
    """Otherwise each row of the table under a title would be a reject, and nothing would say why."""
    for rules in map(dialect, delimiters):
        widths = {number: len(rules.cells(line)) for number, line in below.items()}
        start, *rows = [number for number, own in widths.items() if own > width] or [max(below)]
        is_table = rows and all(own == widths[start] for number, own in widths.items() if number > start)
        if is_table and all(re.match(r"\W*[^\W\d]", cell) for cell in rules.cells(below[start])):
            raise part.unreadable(
                f"the header has {plural(width, 'cell')}, and the lines from {start} on have {widths[start]}. "
                f"If a title stands above the real header, set `header_line: {start}` under `from`; "
                "if not, `header_line: 1` rejects the rows that do not fit."
            )


def _is_spaced(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]) and not cells[0].startswith(" ")


def _likeliest_delimiter(lines: Sequence[str]) -> str:
    """The one in the header that gives most rows the header's width."""

    def merit(delimiter: str) -> tuple[int, int]:
        widths = [len(dialect(delimiter).cells(line)) for line in lines]
        return widths.count(widths[0]), widths[0]

    def splitting(some: Sequence[str]) -> list[str]:
        return [d for d in _DELIMITERS if some and all(d in line and dialect(d).cells(line)[1:] for line in some)]

    # A title above the header must not pass for the header of a single column.
    candidates = splitting(lines[:1]) or splitting(lines[1:]) or [","]
    return max(candidates, key=merit) if candidates[1:] else candidates[0]


def _as_they_are(parts: Sequence[Part], layout: _Layout, columns: Sequence[str], context: Context) -> str | None:
    """The files' rows, unless any is irregular."""
    if not layout.has_one_header_line:
        return None
    paths = [plain_path(part, context) for part in parts]
    reader = partial(_reader, paths, layout.delimiter, columns)
    # DuckDB overlooks surplus cells that spell NULL, so here nothing does. It checks only the columns that it reads.
    counts = f"SELECT file_index, count(COLUMNS(*)) FROM {reader('header = true, nullstr = chr(10)')} GROUP BY ALL"
    try:
        rows = {index: count for index, count, *_ in context.probe.query(counts)}
    except EngineError:
        return None
    for index, (part, path) in enumerate(zip(parts, paths, strict=True)):
        if not _is_every_row(rows.get(index, 0), part, path, layout, context.options):
            return None
    not_blank = f"WHERE coalesce({', '.join(columns)}) IS NOT NULL"
    return f"(SELECT *, {part_of_file(parts)} FROM {reader('header = true')} {not_blank})"


def _is_every_row(rows: int, part: Part, path: Path, layout: _Layout, options: Files) -> bool:
    """Among several files, DuckDB drops whatever follows an unclosed quote without a word."""
    if not any(b'"' in block for block in blocks(path)):
        return True
    lines = sum(len(block.splitlines()) for block in blocks(path))
    return rows == lines - 1 or rows == sum(1 for _ in _records(part, layout, options))


def _copied(parts: Sequence[Part], layout: _Layout, columns: Sequence[str], context: Context) -> str:
    path = context.scratch / f"regular-{parts[0].number}"
    with path.open("w", encoding="utf-8", newline="") as copy:
        for part in parts:
            copy.writelines(_regular_rows(part, layout, context.options))
    return regular_rows([path], layout.delimiter, columns, r"\n")


def regular_rows(paths: Sequence[Path], delimiter: str, columns: Sequence[str], line_end: str) -> str:
    """The rows of copies that have no header, and start with PART, FLAW and REMAINS."""
    settings = f"header = false, new_line = '{line_end}'"
    rows = _reader(paths, delimiter, [PART, FLAW, REMAINS, *columns], settings, longest=3 * LONGEST_ROW)
    return f"(SELECT * REPLACE (CAST({PART} AS BIGINT) AS {PART}) FROM {rows})"


def _regular_rows(part: Part, layout: _Layout, options: Files) -> Iterator[str]:
    """Each row with its part, flaw and remains, then exactly the header's number of cells."""
    delimiter, width, rules = layout.delimiter, len(layout.headers), dialect(layout.delimiter)
    number = quoted(str(part.number))
    for line, record in _records(part, layout, options):
        require_short_row(part, line, record)
        cells = rules.cells(record)
        if len(cells) == width and rules.is_well_quoted(record):
            yield f"{number}{delimiter * 3}{record}\n"
            continue
        if _spans_lines(record):
            raise unclosed_quote(part, line, record)
        flaw = f"the row has {plural(len(cells), 'cell')} and the header has {width}"
        if not rules.is_well_quoted(record):
            flaw = 'a cell goes on after its closing quote; write a quote inside a cell as ""'
        kept = [cell and quoted(unquoted(cell)) for cell in cells[:width]] + [""] * (width - len(cells))
        remains = quoted(delimiter.join(cells[width:])) if cells[width:] else ""
        yield delimiter.join([number, quoted(flaw), remains, *kept]) + "\n"


def _records(part: Part, layout: _Layout, options: Files) -> Iterator[tuple[int, str]]:
    first = options.header_line or 1
    with open_lines(part, options) as lines:
        records = dialect(layout.delimiter).records(islice(lines, first - 1, None), part, first)
        next(record for _, record in records if record.strip())
        # Among rows of one cell, spaces are a value.
        can_be_spaces = len(layout.headers) == 1 or layout.delimiter == " "
        yield from (numbered for numbered in records if can_be_spaces or numbered[1].strip(" "))


def _lines(part: Part, layout: _Layout, options: Files) -> Iterator[int]:
    return (line for line, _ in _records(part, layout, options))


def _spans_lines(record: str) -> bool:
    return "\n" in record or "\r" in record


def _reader(
    paths: Sequence[Path], delimiter: str, columns: Sequence[str], settings: str, longest: int = LONGEST_ROW
) -> str:
    return f"""read_csv({file_arguments(paths)}, columns = {dict.fromkeys(columns, "VARCHAR")}, {settings},
        delim = {literal(delimiter)}, quote = '"', escape = '"', allow_quoted_nulls = false, auto_detect = false,
        compression = 'none', {row_limits(longest)})"""
