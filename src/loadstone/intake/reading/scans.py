"""What a format is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from loadstone.engines.base import Row
from loadstone.engines.duckdb import DuckDB
from loadstone.model.errors import EngineError, Unreadable
from loadstone.model.source import Delivery, Files
from loadstone.sql.text import literal

PART = "_load_part"
POSITION = "_load_position"
FLAW = "_load_flaw"
"""Why a row cannot be taken, whatever its cells hold."""
REMAINS = "_load_remains"
"""What a flawed row has that is in none of its cells."""

WRITTEN = "written"
"""In place of a type: text that may spell a value of any type."""
TOKEN = "token"
"""In place of a type: the JSON text of a value."""

# Inside a transaction, DuckDB numbers a new table's rows from this, until the commit.
STAGED_POSITION = "rowid % 36028797018960000"


@dataclass(frozen=True, eq=False)
class Part:
    """One file of a delivery, or its frame."""

    number: int
    delivery: Delivery
    name: str
    path: Path

    def unreadable(self, cause: str, line: int | None = None) -> Unreadable:
        return Unreadable(self.delivery.id, f"{self.name}{f':{line}' if line else ''}: {cause}")


@dataclass(frozen=True)
class Context:
    engine: DuckDB
    probe: DuckDB
    """A session for statements that may fail, as a failure would end the transaction of `engine`."""
    options: Files
    scratch: Path

    def try_out(
        self,
        parts: Sequence[Part],
        statement: Callable[[Sequence[Part]], str],
        explain: Callable[[Part, EngineError], Unreadable],
    ) -> list[Row]:
        """Run a statement over some parts. If it fails, blame the first part that fails alone."""
        try:
            return self.probe.query(statement(parts))
        except EngineError as error:
            if len(parts) == 1:
                # The path may be that of a temporary copy, which is gone when the message is read.
                named = str(error).replace(str(parts[0].path), parts[0].name)
                raise explain(parts[0], EngineError(named)) from error
            for half in parts[: len(parts) // 2], parts[len(parts) // 2 :]:
                self.try_out(half, statement, explain)
            raise


@dataclass(frozen=True)
class Field:
    header: str
    column: str
    type: str


@dataclass(frozen=True)
class Scan:
    """The rows of parts that are laid out alike, in their order."""

    relation: str
    """Has the column of each field, and PART."""
    fields: Sequence[Field]
    headers: dict[Part, Sequence[str]]
    """The parts, each with the headers that it has."""
    lines: Callable[[Part], Iterator[int]] | None = None
    """The line where each row starts. Without it, rows go by their number."""
    has_flaws: bool = False
    """Whether the relation has FLAW and REMAINS."""
    in_place: bool = False
    """Whether the relation has POSITION and is cheap to scan, so that it needs no staging."""
    is_json: bool = False
    """Whether a row may omit fields, and a flawed one has no cells."""


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].partition("Error: ")[2][:200] or str(error)[:200]


def numbered_fields(headers: Iterable[str], types: Iterable[str]) -> list[Field]:
    return [Field(header, f"c{n}", type_) for n, (header, type_) in enumerate(zip(headers, types, strict=False))]


def pick(numbers: Sequence[int], index: str) -> str:
    """An expression for one of some numbers, by its index from 0."""
    if len(set(numbers)) == 1:
        return f"CAST({numbers[0]} AS BIGINT)"
    # One text is much quicker to parse than a list of a thousand literals.
    return f"CAST('{list(numbers)}' AS BIGINT[])[CAST({index} AS BIGINT) + 1]"


def part_of_file(parts: Iterable[Part]) -> str:
    return f"{pick([part.number for part in parts], 'file_index')} AS {PART}"


def file_arguments(paths: Iterable[Path]) -> str:
    """The first arguments of a DuckDB reader, which would see patterns and partitions in plain names."""
    return f"{file_list(paths)}, hive_partitioning = false"


def file_list(paths: Iterable[Path]) -> str:
    plain = str.maketrans({sign: f"[{sign}]" for sign in "*?["})
    return f"[{', '.join(literal(str(path).translate(plain)) for path in paths)}]"
