"""Rows from a user's function. They are spooled to files as they come, and then read like any others."""

import importlib.util
import json
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from itertools import count, groupby
from pathlib import Path
from typing import Any
from uuid import UUID

from loadstone.model.errors import EngineError, ProjectError, nearest
from loadstone.model.fields import with_variables
from loadstone.model.secrets import without_secrets_of
from loadstone.model.source import Python
from loadstone.model.table import Table

_LONGEST_PAUSE = 30


class Function:
    def __init__(self, table: Table, source: Python, root: Path, spool: Path) -> None:
        self.source, self.root = source, root
        self._paths = (spool / str(number) for number in count())
        self._arguments = _resolved(source.args, table.place("from", "args"))
        self._call = self._imported(table.place("from", "python"))

    def fetch(self, start: datetime | None, end: datetime | None) -> tuple[Path, ...]:
        for failures in range(self.source.retries):
            with suppress(EngineError):
                return self._try(start, end)
            time.sleep(min(2**failures, _LONGEST_PAUSE))
        return self._try(start, end)

    def _try(self, start: datetime | None, end: datetime | None) -> tuple[Path, ...]:
        try:
            return tuple(self._spool(self._call(start, end, **self._arguments)))
        except (Exception, SystemExit) as error:
            raise EngineError(self._told(error)) from None

    def _imported(self, place: str) -> Callable[..., Any]:
        file, _, name = self.source.python.rpartition(":")
        path = self.root / file
        spec = importlib.util.spec_from_file_location(f"_loadstone_source_{path.stem}", path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise ProjectError(f"{place}: there is no Python file {file} in {self.root}.")
        # As for a script, the modules beside it can be imported.
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        try:
            # Compiled here, as cached bytecode would miss an edit within the same second.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise ProjectError(self._told(error)) from error
        functions: dict[str, Callable[..., Any]] = {
            key: value for key, value in vars(module).items() if callable(value)
        }
        if name not in functions:
            raise ProjectError(f"{place}: {file} has no function {name}. {nearest(name, functions)}")
        return functions[name]

    def _told(self, error: BaseException) -> str:
        """The error, at the innermost line of the user's own code."""
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        places += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
        own = [
            f"{Path(file).relative_to(self.root)}:{line}"
            for file, line in places
            if Path(file).is_relative_to(self.root) and "site-packages" not in file and file != __file__
        ]
        # An error may well quote a request, and with it a key.
        said = without_secrets_of(self.source.args, str(error))
        return f"{own[-1] if own else self.source.python}: {type(error).__name__}: {said}"

    def _spool(self, result: Any) -> Iterator[Path]:
        for is_frame, items in groupby(_flattened(result), key=_is_frame):
            if is_frame:
                yield from (_write_frame(frame, next(self._paths).with_suffix(".parquet")) for frame in items)
                continue
            path = next(self._paths).with_suffix(".jsonl")
            with path.open("w", encoding="utf-8") as file:
                file.writelines(f"{_json(row)}\n" for row in items)
            yield path


def _resolved(value: Any, place: str) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(item, place) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, place) for item in value]
    return with_variables(value, place) if isinstance(value, str) else value


def _is_frame(item: Any) -> bool:
    return hasattr(item, "__arrow_c_stream__")


def _flattened(result: Any) -> Iterator[Any]:
    """Rows and frames, out of any nesting of lists and generators."""
    if isinstance(result, Mapping) or _is_frame(result):
        yield result
    elif isinstance(result, Iterable) and not isinstance(result, str | bytes):
        for item in result:
            yield from _flattened(item)
    else:
        raise TypeError(f"it gave a {type(result).__name__}, where dicts or data frames are wanted; [] is no rows")


def _write_frame(frame: Any, path: Path) -> Path:
    import pyarrow.parquet

    batches = pyarrow.RecordBatchReader.from_stream(frame)
    names = [name for name in batches.schema.names if not name.startswith("__index_level_")]
    with pyarrow.parquet.ParquetWriter(path, pyarrow.schema(map(batches.schema.field, names))) as writer:
        for batch in batches:
            writer.write_batch(batch.select(names))
    return path


def _json(value: Any) -> str:
    """The `json` module could write a decimal only as a float or a string."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{json.dumps(str(key))}:{_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_json, value))}]"
    if isinstance(value, float | Decimal):
        return "null" if math.isnan(value) else f'"{value}"' if math.isinf(value) else format(Decimal(str(value)), "f")
    if isinstance(value, date | time_of_day | UUID):
        return f'"{value}"'
    return json.dumps(value.item() if hasattr(value, "item") else value)
