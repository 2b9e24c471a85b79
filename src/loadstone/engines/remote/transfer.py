"""Rows between the edge and the warehouse. They move as Parquet files, whose columns go by their places."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from loadstone.engines.base import Engine
from loadstone.engines.remote import types
from loadstone.engines.scratch import scratch_folder
from loadstone.model.errors import DataError, EngineError
from loadstone.model.types import Columns
from loadstone.sql.text import literal, named, quote


@contextmanager
def upload(engine: Engine, relation: str, send: Callable[[Path, Columns], str]) -> Iterator[str]:
    """`send` gives a relation of a file's rows. The file lasts as long as the block."""
    columns = engine.edge.describe(relation)
    places = _places(columns)
    packed = {places[name]: types.packed(name, quote(name), type_) for name, type_ in columns.items()}
    with scratch_folder() as folder:
        file = folder / "rows.parquet"
        try:
            engine.edge.query(f"COPY (SELECT {named(packed)} FROM {relation} AS _rows) TO {literal(str(file))}")
        except EngineError as error:
            raise DataError(str(error)) if types.BEYOND_RANGE in str(error) else error from None
        rows = send(file, {places[name]: types.carrier(type_) for name, type_ in columns.items()})
        typed = {name: engine.cast(quote(places[name]), type_) for name, type_ in columns.items()}
        yield f"(SELECT {named(typed)} FROM {rows} AS _uploaded)"


def download(engine: Engine, relation: str, columns: Columns, fetch: Callable[[str, Path], None]) -> str:
    places = _places(columns)
    packed = {places[name]: engine.cast(quote(name), types.carrier(type_)) for name, type_ in columns.items()}
    with scratch_folder() as folder:
        fetch(f"SELECT {named(packed)} FROM {relation} AS _rows", folder)
        if not (files := [literal(str(file)) for file in folder.iterdir() if file.stat().st_size]):
            return engine.edge.nothing(columns)
        typed = {name: types.unpacked(places[name], type_) for name, type_ in columns.items()}
        return str(engine.edge.stage(f"SELECT {named(typed)} FROM read_parquet([{', '.join(files)}])"))


def _places(columns: Columns) -> dict[str, str]:
    return {name: f"_load_c{place}" for place, name in enumerate(columns)}
