"""Parquet, which is read where it lies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from loadstone.engines.base import Row
from loadstone.intake.reading.limits import require_few_columns
from loadstone.intake.reading.scans import (
    POSITION,
    Context,
    Part,
    Scan,
    file_arguments,
    file_list,
    first_line,
    numbered_fields,
    part_of_file,
)
from loadstone.intake.reading.text_files import uncompressed_path
from loadstone.model.errors import EngineError, Unreadable
from loadstone.model.types import MAX_DIGITS

_READ_THROUGH_UP_TO = 16 * 2**20
"""A larger file is not worth a pass of its own. Damage to its pages fails the load that reads them."""


def scan(parts: Sequence[Part], context: Context) -> Iterator[Scan]:
    paths = {part: uncompressed_path(part, context) for part in parts}
    alike = defaultdict(list)
    for part, schema in zip(parts, _schemas(paths, context), strict=True):
        alike[schema].append(part)
    for schema, group in alike.items():
        headers = _column_names(schema)
        require_few_columns(group[0], len(headers))
        _check(group, paths, schema, context)
        types = context.probe.describe(_reader(group[:1], paths)).values()
        fields = numbered_fields(headers, types)
        renamed = f"{_reader(group, paths)} AS _file ({', '.join(field.column for field in fields)})"
        yield Scan(
            f"(SELECT *, {part_of_file(group)}, file_row_number AS {POSITION} FROM {renamed})",
            fields,
            dict.fromkeys(group, headers),
            in_place=parts[0].delivery is parts[-1].delivery and all(paths[part] == part.path for part in group),
        )


def _check(parts: Sequence[Part], paths: dict[Part, Path], schema: Sequence[Row], context: Context) -> None:
    for name, _, precision, *_ in schema:
        if (precision or 0) > MAX_DIGITS:
            raise parts[0].unreadable(f"{name} has over {MAX_DIGITS} digits and would be rounded. Deliver it as text.")
    small = [part for part in parts if paths[part].stat().st_size <= _READ_THROUGH_UP_TO]
    if small:
        context.try_out(small, lambda some: f"SELECT max(hash(*COLUMNS(*))) FROM {_reader(some, paths)}", _broken)


def _reader(parts: Sequence[Part], paths: dict[Part, Path]) -> str:
    return f"read_parquet({file_arguments(paths[part] for part in parts)})"


def _broken(part: Part, error: EngineError) -> Unreadable:
    return part.unreadable(
        f"this is not a sound Parquet file ({first_line(error)}). Deliver it again, or set `format` under `from`."
    )


def _schemas(paths: dict[Part, Path], context: Context) -> list[tuple[Row, ...]]:
    """The elements of each file's schema, depth first."""
    elements = context.try_out(
        list(paths),
        lambda some: (
            f"""SELECT file_name, name, num_children, precision, scale, type, type_length, converted_type,
            logical_type, repetition_type = 'REPEATED' FROM parquet_schema({file_list({paths[p] for p in some})})"""
        ),
        _broken,
    )
    by_file = defaultdict(list)
    for file, *element in elements:
        by_file[Path(file)].append(tuple(element))
    return [tuple(by_file[path]) for path in paths.values()]


def _column_names(schema: Sequence[Row]) -> list[str]:
    """DuckDB would rename one of two columns that differ only in case, and so hide the clash."""
    names, nested = [], 0
    for name, children, *_ in schema[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children or 0
    return names
