"""Where the records of a CSV file start and end. DuckDB tells neither this, nor the cells of a ragged row."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from loadstone.intake.reading.limits import LONGEST_ROW, too_long
from loadstone.intake.reading.scans import Part
from loadstone.model.errors import Unreadable

_INSIDE_QUOTES = r'[^"]*+(?:""[^"]*+)*'
_QUOTED = re.compile(rf' ?"({_INSIDE_QUOTES})" *')


class Dialect:
    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        mark = re.escape(delimiter)
        bare = f"[^{mark}]*+" if len(delimiter) == 1 else f"(?:(?!{mark}).)*"
        # As in DuckDB, quotes may have a space before them and any number after.
        opening, closing = ('"', '"') if delimiter == " " else (' ?"', '" *+')
        quoted = opening + _INSIDE_QUOTES + closing
        cell = f"(?:{quoted}|(?!{opening}){bare})"
        self._cell = re.compile(rf"{mark}({quoted}(?={mark}|\Z)|{bare})", re.DOTALL)
        self._well_quoted = re.compile(f"{cell}(?:{mark}{cell})*", re.DOTALL)
        self._left_open = re.compile(f"(?:{cell}{mark})*{opening}{_INSIDE_QUOTES}", re.DOTALL)

    def cells(self, record: str) -> list[str]:
        """The cells as written, quotes and all."""
        if '"' not in record:
            return record.split(self.delimiter)
        return self._cell.findall(self.delimiter + record)

    def is_well_quoted(self, record: str) -> bool:
        return '"' not in record or self._well_quoted.fullmatch(record) is not None

    def records(self, lines: Iterable[str], part: Part, first: int = 1) -> Iterator[tuple[int, str]]:
        """Each record that is more than delimiters, with the number of its first line."""
        numbered = enumerate(lines, first)
        for start, line in numbered:
            if '"' in line and self._left_open.fullmatch(line):
                pieces, length = [line], len(line)
                for _, following in numbered:
                    pieces.append(following)
                    if (length := length + len(following)) > LONGEST_ROW:
                        raise too_long(part, start)
                    if not self._left_open.fullmatch('"' + following):
                        break
                line = "".join(pieces)
                if not self.is_well_quoted(line.rstrip("\r\n")):
                    raise unclosed_quote(part, start, line)
            if (record := line.rstrip("\r\n")).replace(self.delimiter, ""):
                yield start, record


dialect = cache(Dialect)


def unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def unclosed_quote(part: Part, line: int, record: str) -> Unreadable:
    return part.unreadable(
        f"a quote opens in {record.splitlines()[0][:80]!r} and does not close where its cell ends, "
        'so the rows from here on cannot be told apart. Close it, and write a quote inside a cell as "".',
        line,
    )
