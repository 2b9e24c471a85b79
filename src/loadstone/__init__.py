"""Loadstone builds a data warehouse from short declarations and plain SQL."""

from typing import TYPE_CHECKING, Any

from loadstone.model.errors import EngineError, LoadstoneError, NotPublished, ProjectError

if TYPE_CHECKING:
    from loadstone.api import Warehouse, demo, init, load, open, schema

__all__ = [
    "EngineError",
    "LoadstoneError",
    "NotPublished",
    "ProjectError",
    "Warehouse",
    "demo",
    "init",
    "load",
    "open",
    "schema",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `loadstone --help` does not wait for DuckDB.
    if name in __all__:
        from loadstone import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
