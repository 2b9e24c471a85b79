"""JSON Lines, an array of objects, or one object."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from pathlib import Path

from loadstone.intake.reading.formats.json_numbers import LONG, PADDED, restored, shielded
from loadstone.intake.reading.limits import DEEPEST_JSON, LONGEST_ROW, MOST_COLUMNS, require_few_columns
from loadstone.intake.reading.scans import (
    FLAW,
    PART,
    REMAINS,
    TOKEN,
    Context,
    Field,
    Part,
    Scan,
    file_arguments,
    first_line,
    numbered_fields,
    part_of_file,
)
from loadstone.intake.reading.text_files import (
    blocks,
    open_lines,
    open_text,
    plain_path,
    require_short_lines,
    row_limits,
)
from loadstone.model.errors import EngineError, Unreadable
from loadstone.model.source import Files
from loadstone.sql.text import carried, literal, named

_Reader = Callable[[Sequence[Path]], str]
_FLAT = r'[^][{}"]|"(?:[^"\\]|\\.)*"'
_NOT_TOO_DEEP = f"(?:{_FLAT}|[[{{]" * DEEPEST_JSON + f"(?:{_FLAT})*" + "[]}])*" * DEEPEST_JSON
_MAY_BE_DEEP = f"strlen(json) > {2 * DEEPEST_JSON} AND (contains(json, '[') OR json LIKE '%{{%{{%')"
_IS_SHALLOW = f"CASE WHEN {_MAY_BE_DEEP} THEN regexp_full_match(json, '{_NOT_TOO_DEEP}') ELSE TRUE END"
_KEYS = f"CASE WHEN regexp_matches(json, '^\\s*\\{{') AND {_IS_SHALLOW} THEN try(json_keys(json)) END"
_FLAW = f"""CASE WHEN json_valid({REMAINS}) AND regexp_matches({REMAINS}, '^\\s*\\{{')
    THEN 'the row is nested more than {DEEPEST_JSON} levels deep'
    WHEN {REMAINS} IS NOT NULL THEN 'the row is not a JSON object' END"""
_PARSED_FOR_A_LINE_NUMBER = 4 * LONGEST_ROW


def scan(parts: Sequence[Part], context: Context) -> Iterator[Scan]:
    alike: dict[_Reader, list[Part]] = defaultdict(list)
    for part in parts:
        alike[_reader(part, context.options)].append(part)
    return (_scan(group, reader, context) for reader, group in alike.items())


def scan_lines(parts: Sequence[Part], context: Context) -> list[Scan]:
    return [_scan(parts, _line_reader, context)]


def _reader(part: Part, options: Files) -> _Reader:
    """Files that are named .json often hold JSON Lines."""
    with open_text(part, options) as text:
        first = next((line for line in iter(partial(text.readline, 2**16), "") if line.strip()), "{}").strip()
    return _line_reader if first.startswith("{") and first.endswith("}") else _document_reader


def _line_reader(paths: Sequence[Path]) -> str:
    # The JSON reader would not give the text of a line that it cannot parse.
    return f"""read_csv({file_arguments(paths)}, columns = {{'json': 'VARCHAR'}}, header = false, delim = chr(1),
        quote = '', escape = '', strict_mode = false, auto_detect = false, compression = 'none', {row_limits()})
        WHERE regexp_matches(json, '[^ \\t]')"""


def _document_reader(paths: Sequence[Path]) -> str:
    return f"""read_json_objects({file_arguments(paths)}, format = 'auto', compression = 'uncompressed',
        maximum_object_size = {LONGEST_ROW})
        WHERE CASE WHEN strlen(json) > {LONGEST_ROW} THEN error('an object is too long') ELSE TRUE END"""


def _scan(parts: Sequence[Part], reader: _Reader, context: Context) -> Scan:
    paths = {part: plain_path(part, context, has_lines=reader is _line_reader) for part in parts}

    def texts(some: Sequence[Part]) -> str:
        rows = reader([paths[part] for part in some])
        return f"(SELECT {part_of_file(some)}, coalesce(CAST(json AS VARCHAR), 'null') AS json FROM {rows})"

    for part in parts if reader is _document_reader else ():
        _refuse_cut_array(part, paths[part])
    surveyed = context.try_out(
        parts, lambda some: _survey(texts(some)), partial(_broken, options=context.options, reader=reader)
    )
    headers: dict[int, list[str]] = defaultdict(list)
    has_flaws = has_padded = has_long = False
    for number, key, times, padded, long in surveyed:
        headers[number] += [key] * times
        has_flaws, has_padded, has_long = has_flaws or key is None, has_padded or padded, has_long or long
    for part in parts:
        require_few_columns(part, len(headers[part.number]))
    fields = numbered_fields(dict.fromkeys(key for keys in headers.values() for key in keys), repeat(TOKEN))
    is_plain = reader is _line_reader and not (has_flaws or has_padded or has_long) and _suits_duckdb(paths, fields)
    return Scan(
        _plain_tokens(paths, fields) if is_plain else _tokens(texts(parts), fields, has_flaws, has_padded, has_long),
        fields,
        {part: headers[part.number] for part in parts},
        partial(_lines, options=context.options) if reader is _line_reader else None,
        has_flaws,
        is_json=True,
    )


def _suits_duckdb(paths: dict[Part, Path], fields: Sequence[Field]) -> bool:
    """Its JSON reader needs keys that can name columns, and line feeds."""
    names = {field.header.lower() for field in fields if re.fullmatch(r"[\w -]+", field.header)}
    with_returns = (block for path in paths.values() for block in blocks(path) if b"\r" in block)
    return len(names) == len(fields) > 0 and all(block.count(b"\r") == block.count(b"\r\n") for block in with_returns)


def _plain_tokens(paths: dict[Part, Path], fields: Sequence[Field]) -> str:
    """Where no line needs mending, DuckDB's JSON reader gives the same as `_tokens`, in half the time."""
    columns = ", ".join(f"{literal(field.header)}: 'JSON'" for field in fields)
    cells = {field.column: f"CAST({field.column} AS VARCHAR)" for field in fields}
    return f"""(SELECT {named(cells)}, {part_of_file(paths)} FROM read_json({file_arguments(paths.values())},
        columns = {{{columns}}}, format = 'newline_delimited', records = true, compression = 'uncompressed',
        maximum_object_size = {LONGEST_ROW}) AS _file ({", ".join(cells)}))"""


def _tokens(texts: str, fields: Sequence[Field], has_flaws: bool, has_padded: bool, has_long: bool) -> str:
    needs_shield = has_padded or has_long
    text = shielded("json", has_long) if needs_shield else "json"
    row = carried([PART])
    for number, field in enumerate(fields, 1):
        token = f"CAST(tokens[{number}] AS VARCHAR)"
        row[field.column] = restored(token, has_long) if needs_shield else token
    cells = {field.column: f"nullif({field.column}, 'null')" for field in fields} | carried([PART])
    if has_flaws:
        texts = f"(SELECT *, CASE WHEN {_KEYS} IS NULL THEN json END AS {REMAINS} FROM {texts})"
        text = f"CASE WHEN {REMAINS} IS NULL THEN {text} END"
        row |= carried([REMAINS])
        cells |= {REMAINS: REMAINS, FLAW: _FLAW}
    pointers = ", ".join(literal("/" + field.header.replace("~", "~0").replace("/", "~1")) for field in fields)
    extracted = f"SELECT *, json_extract({text}, CAST([{pointers}] AS VARCHAR[])) AS tokens FROM {texts}"
    return f"(SELECT {named(cells)} FROM (SELECT {named(row)} FROM ({extracted})))"


def _survey(texts: str) -> str:
    """Each part's keys in order, with the most times that one object has the key. A flawed row has a NULL key."""
    return f"""
        WITH layouts AS (
            SELECT {PART}, coalesce({_KEYS}, [NULL])[:{MOST_COLUMNS + 1}] AS keys,
                bool_or(regexp_matches(json, '{PADDED}')) AS padded, bool_or(regexp_matches(json, '{LONG}')) AS long
            FROM {texts} GROUP BY ALL),
        keys AS (
            SELECT {PART}, layout, key, padded, long, count(key) AS times, max(place) AS place
            FROM (SELECT * EXCLUDE (keys), unnest(keys) AS key, generate_subscripts(keys, 1) AS place
                FROM (SELECT *, row_number() OVER () AS layout FROM layouts))
            GROUP BY ALL)
        SELECT {PART}, key, max(times), bool_or(padded), bool_or(long) FROM keys GROUP BY {PART}, key
        QUALIFY row_number() OVER (PARTITION BY {PART}) <= {MOST_COLUMNS + 2}
        ORDER BY {PART}, max(place), key"""


def _refuse_cut_array(part: Part, path: Path) -> None:
    """DuckDB takes an array that breaks off after a comma for a whole one."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        if file.read().rstrip().endswith(b","):
            raise part.unreadable("the JSON breaks off after a comma. Deliver it again, whole.")


def _broken(part: Part, error: EngineError, options: Files, reader: _Reader) -> Unreadable:
    """Python's parser tells the line, and `open_text` a wrong encoding."""
    if reader is _line_reader:
        require_short_lines(part, options)
    with open_text(part, options) as text, suppress(RecursionError):
        try:
            if len(whole := text.read(_PARSED_FOR_A_LINE_NUMBER)) < _PARSED_FOR_A_LINE_NUMBER:
                json.loads(whole, object_pairs_hook=len, parse_int=len)
        except json.JSONDecodeError as slip:
            if slip.msg != "Extra data":
                cause = f"this is not valid JSON ({slip.msg}, column {slip.colno}). Deliver it again, whole."
                return part.unreadable(cause, slip.lineno)
    return part.unreadable(
        f"it cannot be read as JSON ({first_line(error)}). "
        f"Deliver one array of objects, or an object a line, each of at most {LONGEST_ROW // 2**20} MB."
    )


def _lines(part: Part, options: Files) -> Iterator[int]:
    with open_lines(part, options) as lines:
        yield from (number for number, line in enumerate(lines, 1) if line.strip(" \t\r\n"))
