"""Statements sent through a maker's client, in its warehouse's spelling, with errors in plain words."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from threading import Lock
from typing import TYPE_CHECKING, Any

from loadstone.engines.base import Engine, Row
from loadstone.engines.duckdb import DuckDB
from loadstone.model.errors import DataError, EngineError, ProjectError, StatementError
from loadstone.sql.dialects import SPELLINGS
from loadstone.sql.text import (
    enclosed,
    qualified,
)

if TYPE_CHECKING:
    from loadstone.engines.remote.lease import Lease


@dataclass
class Shared:
    """What all the sessions of one opening have in common."""

    client: Any
    holder: str
    """Tags its statements, and names its lease."""
    read_only: bool
    lease: "Lease | None" = None
    present: dict[str, str] | None = None
    """The tables that were last listed, and those made since."""
    schemas: set[str] = field(default_factory=set)
    """Those that it has created."""
    spelled: dict[str, str] = field(default_factory=dict)
    """The tables whose names are in another letter case than Loadstone would write."""
    committing: Lock = field(default_factory=Lock)
    """Two writes to one table of the ledger would conflict."""
    is_unfinished: bool = False
    is_in_doubt: bool = False
    """Whether a statement that it gave up on may still be running."""
    is_interrupted: bool = False


class Session(Engine):
    """Methods that start with `_send` take text that is `_ready`. All others take Loadstone's standard SQL."""

    def __init__(self, shared: Shared, edge: DuckDB, prefix: str) -> None:
        super().__init__(prefix)
        self.shared, self._edge, self._spelling = shared, edge, SPELLINGS[self.dialect]

    @classmethod
    @abstractmethod
    def _connected(
        cls, url: str, timezone: str, memory: str, holder: str, read_only: bool, on_wait: Callable[[], None]
    ) -> AbstractContextManager[Any]:
        """The maker's client, which all sessions use."""

    @classmethod
    @abstractmethod
    def _plain(cls, error: Exception) -> EngineError | None:
        """One of the client's errors as one of ours."""

    @abstractmethod
    def _send(self, sql: str) -> list[Row]: ...

    @abstractmethod
    def _send_for_stream(self, sql: str) -> tuple[list[str], Iterator[Row]]: ...

    @abstractmethod
    def _send_for_columns(self, select: str) -> list[tuple[str, str]]:
        """With our names for the types."""

    @abstractmethod
    def _listing(self) -> Iterable[tuple[str, str, bool]]:
        """Each table's schema, its name, and whether it is a view."""

    @abstractmethod
    def stop(self, holder: str) -> None:
        """End the statements that carry a holder's tag, and wait until they have ended."""

    def interrupt(self) -> None:
        self._edge.interrupt()
        with suppress(EngineError):
            self.stop(self.shared.holder)
        self.shared.is_interrupted = self.shared.is_in_doubt = True

    @property
    def edge(self) -> DuckDB:
        return self._edge

    @classmethod
    @contextmanager
    def _plain_errors(cls) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if plain := cls._plain(error):
                raise plain from error
            raise

    @contextmanager
    def _ready(self, sql: str) -> Iterator[str]:
        """Around the sending of each statement. Gives it as the warehouse spells it."""
        if self.shared.is_interrupted:
            raise KeyboardInterrupt
        try:
            with self._plain_errors():
                yield self._respelled(sql)
        except BaseException as error:
            self.shared.is_in_doubt |= not isinstance(error, DataError | StatementError)
            raise

    def _respelled(self, sql: str) -> str:
        instead = {table: self._spelling.respelled(qualified(copy), {}) for table, copy in self._copies.items()}
        return self._spelling.respelled(sql, self.shared.spelled | instead)

    @property
    def _copies(self) -> Mapping[str, str]:
        """The tables to be read in the place of others."""
        return {}

    def query(self, sql: str) -> list[Row]:
        with self._ready(sql) as text:
            return self._send(text)

    def write(self, statement: str) -> int:
        return int(self.one(statement)[0])

    def browse(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        from loadstone.sql.query import Query

        with self._ready(sql) as text:
            query = Query(text, self.dialect)
            try:
                # Nothing but a query can stand in brackets after FROM.
                names, rows = self._send_for_stream(
                    f"SELECT * FROM {enclosed(query.body)}" if query.error else query.body
                )
            except Exception as error:
                if query.error and isinstance(plain := self._plain(error), StatementError):
                    raise ProjectError(f"`query` only reads: give it one SELECT. {plain}") from error
                raise

        def plainly() -> Iterator[Row]:
            with self._plain_errors():
                yield from rows

        return [*map(self._spelling.read_name, names)], plainly()

    def columns_of(self, select: str) -> list[tuple[str, str]]:
        with self._ready(select) as text:
            return [(self._spelling.read_name(name), type_) for name, type_ in self._send_for_columns(text)]

    def tables(self) -> dict[str, str]:
        present: dict[str, str] = {}
        spellings, spelling = defaultdict(set), self._spelling
        for schema, name, is_view in self._listing():
            table = f"{schema}.{name}".lower()
            present[table] = "VIEW" if is_view else "TABLE"
            spellings[table].add(f"{spelling.name(schema)}.{spelling.name(name)}")
        others = (table for table in present if spelling.respelled(qualified(table), {}) not in spellings[table])
        self.shared.present, self.shared.spelled = present, {table: min(spellings[table]) for table in others}
        return dict(present)

    @property
    def present(self) -> dict[str, str]:
        return self.tables() if self.shared.present is None else self.shared.present
