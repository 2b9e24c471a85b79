"""Which column each header stands for."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from loadstone.engines.duckdb import DuckDB
from loadstone.intake.reading.limits import require_few_columns
from loadstone.intake.reading.scans import PART, Part, Scan
from loadstone.model import hidden
from loadstone.model.errors import nearest
from loadstone.model.table import Table
from loadstone.model.types import snake_case


class Names:
    """Learns the names of new columns in the order that they come."""

    def __init__(self, table: Table, expected: Collection[str]) -> None:
        self.of_header: dict[str, str | None] = {}
        """None for a header that is ignored, and the empty text for one that gives no name."""
        self._all = set(expected)
        self._other_columns = table.other_columns
        self._expected = {*expected, *table.columns, *table.exclude}
        self._aliases = {alias: name for name, pin in table.columns.items() for alias in pin.aliases}
        self._by_letters = {_letters(name): name for name in sorted(self._expected)}
        self._by_letters |= {_letters(alias): name for alias, name in self._aliases.items() if _letters(alias)}
        self._expected -= {snake_case(alias) for alias in self._aliases} - table.columns.keys()

    def of_part(self, part: Part, headers: Iterable[str]) -> list[str]:
        found: dict[str, str] = {}
        for header in headers:
            if header not in self.of_header:
                self.of_header[header] = self._name(header, part)
            if name := self.of_header[header]:
                if name in found:
                    cure = "Rename one in the file" + (f", or with {_alias(header)}" if header != found[name] else "")
                    raise part.unreadable(f"{found[name]!r} and {header!r} are both the column {name}. {cure}.")
                found[name] = header
        self._all.update(found)
        require_few_columns(part, len(self._all))
        return list(found)

    def _name(self, header: str, part: Part) -> str | None:
        name = snake_case(header)
        if header in self._aliases:
            return self._aliases[header]
        if name in self._expected:
            return name
        if _letters(header) in self._by_letters:
            return self._by_letters[_letters(header)]
        if self._other_columns == "ignore":
            return None
        if not name:
            return name
        if hidden.is_hidden(name):
            raise part.unreadable(
                f"the column {header!r} starts with {hidden.PREFIX}, as only Loadstone's own do. "
                f"Rename it with {_alias(header)}."
            )
        if self._other_columns == "hold":
            raise part.unreadable(
                f"the column {header!r} is new, and `other_columns` is hold. Add {name} to `columns`, "
                f"or list it in the `aliases` of the column that it was. {nearest(name, self._expected)}".strip()
            )
        return self._by_letters.setdefault(_letters(header), name)


def refuse_nameless_values(engine: DuckDB, scan: Scan, names: Names) -> None:
    """A column with no name and no values, as a delimiter at the end of each line makes, is passed over."""
    for place, field in enumerate(scan.fields, 1):
        if names.of_header[field.header] == "":
            value = f"CAST({field.column} AS VARCHAR)"
            found = f"SELECT {PART}, {value} FROM {scan.relation} WHERE {value} <> '' LIMIT 1"
            for number, example in engine.query(found):
                raise next(part for part in scan.headers if part.number == number).unreadable(
                    f"column {place} has values, such as {example!r}, but its header {field.header!r} gives it no "
                    f"name. Name it in the file, or with {_alias(field.header)}. "
                    "If a title stands above the header, give the header's line as `header_line` under `from`."
                )


def present_columns(scans: Sequence[Scan], names: Names) -> dict[int, tuple[str, ...]]:
    """By delivery, the columns that all of its files have; in JSON, those that any row has."""
    found: dict[int, dict[str, None]] = defaultdict(dict)
    required: dict[int, list[set[str]]] = defaultdict(list)
    owners = {part: scan for scan in scans for part in scan.headers}
    for part in sorted(owners, key=lambda part: part.number):
        columns = names.of_part(part, owners[part].headers[part])
        found[part.delivery.id] |= dict.fromkeys(columns)
        if not owners[part].is_json:
            required[part.delivery.id].append(set(columns))
    return {
        id_: tuple(n for n in columns if all(n in each for each in required[id_])) for id_, columns in found.items()
    }


def _alias(header: str) -> str:
    return f"`columns: {{NAME: {{aliases: [{header!r}]}}}}`"


def _letters(name: str) -> str:
    """A name without its separators, but for those that tell `_id` from `id` and `q1_2` from `q12`."""
    return re.sub(r"(?<=[^_\d])_+|(?<=\d)_+(?![_\d])", "", snake_case(name))
