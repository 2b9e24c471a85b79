"""A column of a scan: its value as any type, and the type that its value suggests."""

from collections import defaultdict
from dataclasses import dataclass

from loadstone.intake.reading import spelling
from loadstone.intake.reading.names import Names
from loadstone.intake.reading.scans import TOKEN, WRITTEN, Scan
from loadstone.intake.reading.spelling import CLOCKS, JSON, TIME, is_number, matches, value_of
from loadstone.model.source import Files
from loadstone.model.types import BIGINT, BOOLEAN, DATE, INSTANT, TEXT, TIMESTAMP, UNTYPED, digits, is_time, widen
from loadstone.sql.text import literal, one_of

DECIMAL = "DECIMAL"
LOCAL_DATE = "local date"
LOCAL_NUMBER = "local number"


@dataclass(frozen=True)
class Cell:
    """A value that came with its type."""

    written: str
    type: str
    options: Files

    @property
    def content(self) -> str:
        """NULL where the cell has no value."""
        return self._cleaned(self.written) if self.type == TEXT else self.written

    @property
    def has_value(self) -> str:
        return f"{self.content if self.options.trim or self.options.null_text else self.written} IS NOT NULL"

    def cannot_fail(self, type_: str) -> bool:
        if type_ in (TEXT, self.type) or self.type == UNTYPED:
            return True
        ours, theirs = digits(self.type), digits(type_)
        if ours and theirs:
            return ours[0] < theirs[0] and ours[1] <= theirs[1] and not type_.startswith("U")
        return not type_.endswith("_NS") and widen(self.type, type_) == type_

    def value(self, type_: str, declared: bool) -> str:
        """NULL where the type cannot hold the cell exactly."""
        if UNTYPED in (type_, self.type):
            return nothing(type_)
        if self.cannot_fail(type_):
            return self.content if type_ == self.type else f"CAST({self.content} AS {type_})"
        ours, theirs = digits(self.type), digits(type_)
        if ours and theirs and ours[1] <= theirs[1]:
            return f"TRY_CAST({self.content} AS {type_})"
        if self.type in CLOCKS and type_ in CLOCKS and CLOCKS[self.type][0] == CLOCKS[type_][0]:
            narrowed = f"TRY_CAST({self.content} AS {type_})"
            return f"CASE WHEN TRY_CAST({narrowed} AS {self.type}) = {self.content} THEN {narrowed} END"
        if declared and (self.type == TEXT or is_time(type_)):
            return Written(f"CAST({self.written} AS VARCHAR)", WRITTEN, self.options).value(type_, declared)
        if declared and type_ == JSON:
            return f"to_json({self.content})"
        is_akin = (is_number(self.type) and is_number(type_)) or widen(self.type, type_) == type_
        if declared or is_akin or UNTYPED in self.type:
            return value_of(f"CAST({self.content} AS VARCHAR)", type_, strictly=False)
        return nothing(type_)

    @property
    def kind(self) -> str:
        """An expression for the name of the narrowest type that holds the cell."""
        if self.type in CLOCKS:
            usual = CLOCKS[self.type][0]
            return f"CASE WHEN {self.value(usual, declared=False)} IS NULL THEN '{self.type}' ELSE '{usual}' END"
        return literal(TEXT if self.type.startswith("ENUM") else self.type.replace(UNTYPED, TEXT))

    @property
    def number(self) -> str:
        """The text of the cell, if it is to be read as a number."""
        return "''"

    def _cleaned(self, text: str) -> str:
        if self.options.trim:
            text = f"CASE WHEN {text} = '' THEN '' ELSE nullif(trim({text}, ' \t\r\n\u00a0'), '') END"
        if self.options.null_text:
            text = f"CASE WHEN NOT {one_of(text, self.options.null_text)} THEN {text} END"
        return text


class Written(Cell):
    """Text that may spell a value of any type."""

    @property
    def content(self) -> str:
        return self._cleaned(self.written)

    def cannot_fail(self, type_: str) -> bool:
        return type_ == TEXT

    def value(self, type_: str, declared: bool) -> str:
        if type_ in (TEXT, UNTYPED):
            return self.content if type_ == TEXT else nothing(type_)
        text = self.content
        if is_number(type_):
            text = self.number
        elif is_time(type_):
            text = spelling.as_iso(text, self.options.date_format)
        return value_of(text, type_, strictly=not declared)

    @property
    def number(self) -> str:
        return spelling.as_number(self.content, self.options.decimal, self.options.thousands)

    @property
    def kind(self) -> str:
        is_whole = f"TRY_CAST({self.number} AS BIGINT) IS NOT NULL AND NOT regexp_matches({self.number}, '[.eE]')"
        others = " ".join(
            f"WHEN {self.value(type_, declared=False)} IS NOT NULL THEN '{type_}'"
            for type_ in (BOOLEAN, DATE, TIMESTAMP, INSTANT, TIME, "TIMESTAMP_NS", "TIMESTAMPTZ_NS")
        )
        return f"""CASE WHEN {matches(self.number, spelling.NUMBER)}
            THEN CASE WHEN {is_whole} THEN '{BIGINT}' ELSE '{DECIMAL}' END {others}
            WHEN {matches(self.content, spelling.LOCAL_DATE)} THEN '{LOCAL_DATE}'
            WHEN {matches(self.number, spelling.LOCAL_NUMBER)} THEN '{LOCAL_NUMBER}' ELSE '{TEXT}' END"""


class Token(Written):
    """JSON text. A string is no number or boolean, unless the column is declared to be one."""

    @property
    def content(self) -> str:
        string = self._cleaned(f"json_extract_string({self.written}, '$')")
        return f"CASE WHEN {self._is_string} THEN {string} ELSE {self.written} END"

    def value(self, type_: str, declared: bool) -> str:
        if type_ == JSON:
            fits = self.has_value if declared else self._is_nested
            return f"CASE WHEN {fits} THEN CAST({self.written} AS JSON) END"
        if not is_number(type_) and type_ != BOOLEAN:
            return super().value(type_, declared)
        text = self.written
        if declared:
            text = f"CASE WHEN {self._is_string} THEN {super().number} ELSE {text} END"
        return value_of(text, type_, strictly=not declared)

    @property
    def number(self) -> str:
        return self.written

    @property
    def kind(self) -> str:
        return f"CASE WHEN {self._is_nested} THEN '{JSON}' ELSE {super().kind} END"

    @property
    def _is_string(self) -> str:
        return f"""starts_with({self.written}, '"')"""

    @property
    def _is_nested(self) -> str:
        return f"{self.written}[1] IN ('{{', '[')"


def nothing(type_: str) -> str:
    return f"CAST(NULL AS {TEXT if type_ == UNTYPED else type_})"


def cells_of(scan: Scan, names: Names, options: Files) -> dict[str, Cell]:
    spellings = defaultdict(list)
    for field in scan.fields:
        if name := names.of_header[field.header]:
            spellings[name].append(field)
    return {
        name: {WRITTEN: Written, TOKEN: Token}.get(fields[0].type, Cell)(
            f"coalesce({', '.join(field.column for field in fields)})" if fields[1:] else fields[0].column,
            fields[0].type,
            options,
        )
        for name, fields in spellings.items()
    }
