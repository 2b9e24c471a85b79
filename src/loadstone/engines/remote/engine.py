"""How these engines stage rows and write tables."""

import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import ClassVar, Self

from loadstone.engines.base import STAGE_PREFIX, Design, Staged, Write
from loadstone.engines.duckdb import DuckDB
from loadstone.engines.remote import commits, transfer
from loadstone.engines.remote.expressions import Expressions
from loadstone.engines.remote.lease import Lease, new_holder
from loadstone.engines.remote.session import Session, Shared
from loadstone.model.errors import StatementError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import Columns
from loadstone.sql.text import (
    assigned,
    listed,
    named,
    qualified,
    quote,
    union_all,
)

_SCRATCH_PREFIX = "_load_scratch_"
"""Of what a verb that only reads stages. It has no lock, so a run clears that away only once it is old."""
_SCRATCH_LIFE = 24 * 3600
_PART, _ADDS = "_load_part", "_load_adds"


class Remote(Session, Expressions):
    transactional = False
    keeps_types = False
    is_dear = True
    sessions = 4
    _schema_is: ClassVar[str] = "SCHEMA"

    def __init__(self, shared: Shared, edge: DuckDB) -> None:
        super().__init__(shared, edge, f"{_SCRATCH_PREFIX}{time.time():.0f}_" if shared.read_only else STAGE_PREFIX)
        self._shadows: commits.Shadows | None = None
        self._on_close = ExitStack()

    @abstractmethod
    def _upload(self, file: Path, columns: Columns) -> str:
        """Stage the rows of a Parquet file, and give a relation of them."""

    @abstractmethod
    def _download(self, select: str, folder: Path) -> None:
        """Put a query's rows in a folder, as Parquet files."""

    @abstractmethod
    def _clauses(self, design: Design, columns: Columns) -> str:
        """What follows the name and the columns in CREATE TABLE."""

    @abstractmethod
    def _copy(self, table: str, source: str) -> None:
        """In one step, create or replace a table as a copy of another, with its design."""

    @classmethod
    def open(cls, url: str, timezone: str, memory: str, read_only: bool, on_wait: Callable[[], None]) -> Self:
        with ExitStack() as held:
            edge, holder = held.enter_context(closing(DuckDB.open(None, timezone, memory))), new_holder()
            with cls._plain_errors():
                client = held.enter_context(cls._connected(url, timezone, memory, holder, read_only, on_wait))
            engine = cls(Shared(client, holder, read_only), edge)
            if not read_only:
                engine._lock(held, on_wait)
            held.enter_context(engine.staging())
            engine._on_close = held.pop_all()
        return engine

    def _lock(self, held: ExitStack, on_wait: Callable[[], None]) -> None:
        shared = self.shared
        lease = shared.lease = Lease(self, shared.holder)

        @held.callback
        def release() -> None:
            shared.is_interrupted = False
            lease.release(shared.is_in_doubt)

        lease.take(on_wait)

    def session(self) -> Self:
        other = type(self)(self.shared, self._edge.session())
        other._on_close.enter_context(closing(other._edge))
        other._on_close.enter_context(other.staging())
        return other

    def close(self) -> None:
        self._on_close.close()

    @property
    def _copies(self) -> Mapping[str, str]:
        return self._shadows.copies if self._shadows else {}

    def from_edge(self, relation: str) -> str:
        with transfer.upload(self, relation, self._upload) as rows:
            return rows

    def all_from_edge(self, *relations: str | None) -> list[str | None]:
        parts = {place: relation for place, relation in enumerate(relations) if relation}
        selects = (f"SELECT *, {place} AS {_PART} FROM {relation} AS _part" for place, relation in parts.items())
        rows = self.from_edge(f"({' UNION ALL BY NAME '.join(selects)})") if parts else ""
        return [
            each and f"(SELECT {listed(self._edge.describe(each))} FROM {rows} AS _parts WHERE {_PART} = {place})"
            for place, each in enumerate(relations)
        ]

    def to_edge(self, relation: str, columns: Columns) -> str:
        return transfer.download(self, relation, columns, self._download)

    @contextmanager
    def staging(self) -> Iterator[None]:
        with self._edge.staging(), super().staging():
            yield

    def new_name(self, schema: str = SCHEMA) -> str:
        """For a table that is dropped with the others that are staged."""
        self._staged.append(f"{schema}.{next(self._stage_names)}")
        return self._staged[-1]

    def stage(self, select: str, schema: str | None = None) -> Staged:
        return self.stage_as(self.new_name(), select)

    def stage_table(self, select: str, schema: str, columns: Columns, design: Design, at_edge: bool) -> Staged:
        with transfer.upload(self, f"({select})", self._at_hand) if at_edge else nullcontext(f"({select})") as rows:
            whole = f"SELECT * FROM {self.as_stored(rows, columns)} AS _whole"
            return self.stage_as(self._name_beside(schema), whole, design, columns)

    def _at_hand(self, file: Path, columns: Columns) -> str:
        """The same as `_upload`, but only for as long as the file is there."""
        return self._upload(file, columns)

    def _name_beside(self, schema: str) -> str:
        """Unless the engine needs it there, no unchecked table stands in a schema that others may read."""
        return self.new_name()

    def stage_as(self, name: str, select: str, design: Design | None = None, columns: Columns | None = None) -> Staged:
        self._ensure_schema(name)
        head = f"CREATE TABLE {qualified(name)} {self._clauses(design or Design(), columns or {})} AS"
        try:
            return self._filled(name, f"{head} {select}")
        except StatementError as refusal:
            # A query can have types that no table can, such as that of a bare NULL.
            rows = self.as_stored(f"({select})", dict(self.columns_of(select)))
            try:
                return self._filled(name, f"{head} SELECT * FROM {rows} AS _rows")
            except StatementError:
                raise refusal from None

    def _filled(self, name: str, statement: str, before: Staged | None = None) -> Staged:
        if self._rehearsed is not None:
            self._rehearsed.append(self._respelled(statement))
        told = self.query(statement)
        if told and isinstance(told[0][0], int) and not before:
            return Staged(name, told[0][0])
        return Staged(name, lambda: self.count(qualified(name)))

    def extend(self, staged: Staged, select: str) -> Staged:
        return self._filled(staged.name, f"INSERT INTO {staged} {select}", staged)

    def unstage(self, names: Sequence[str]) -> None:
        if self.shared.is_unfinished:
            return
        if self._shadows:
            # The copies, and what may become one, last as long as the transaction.
            self._staged += names
        else:
            self.drop(names)

    def drop(self, names: Sequence[str]) -> None:
        for name in names:
            self.query(f"DROP TABLE IF EXISTS {qualified(name)}")

    def create_schema(self, schema: str) -> None:
        self.query(f"CREATE {self._schema_is} IF NOT EXISTS {quote(schema)}")
        self.shared.schemas.add(schema)

    def _ensure_schema(self, table: str) -> None:
        """A verb that only reads may be the first to stage anything."""
        schema = table.partition(".")[0]
        if schema not in self.shared.schemas and not any(name.startswith(f"{schema}.") for name in [*self.present]):
            self.create_schema(schema)

    def create_own(self, table: str, columns: Columns) -> None:
        """Create one of Loadstone's own tables, without a statement spent on asking for their schema."""
        try:
            self.create(table, columns)
        except StatementError:
            # Another run may be creating it too.
            with suppress(StatementError):
                self.create_schema(SCHEMA)
            self.create(table, columns)

    def create(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        clauses = self._clauses(Design(key), columns)
        self.query(f"CREATE TABLE IF NOT EXISTS {qualified(table)} ({self.definitions(columns)}) {clauses}")

    def kept(self, table: str) -> str:
        return qualified(self.clone(table))

    def clone(self, table: str) -> str:
        self._copy(name := self.new_name(), self._copies.get(table, table))
        return name

    def replace(self, table: str, staged: str) -> None:
        self._make_way(table, "TABLE")
        self._copy(table, staged)

    def create_view(self, view: str, select: str) -> None:
        self._make_way(view, "VIEW")
        self.query(f"CREATE OR REPLACE VIEW {qualified(view)} {self._view_clauses} AS {select}")

    @property
    def _view_clauses(self) -> str:
        return ""

    def _make_way(self, name: str, kind: str) -> None:
        if (other := self.present.get(name, kind)) != kind:
            self.query(f"DROP {other} IF EXISTS {qualified(name)}")
        self.present[name] = kind

    @property
    def may_write(self) -> str:
        return self.shared.lease.is_held if self.shared.lease else "TRUE"

    def apply(
        self,
        table: str,
        columns: Columns,
        added: str | None,
        removed: str | None = None,
        identity: Sequence[str] = (),
        nullable: Sequence[str] = (),
        instead: Mapping[str, str] | None = None,
    ) -> None:
        if not removed:
            if added:
                self._insert(table, columns, added)
            return
        typed = self.typed(columns)
        gone = {name: typed[name] if name in identity else self.cast("NULL", columns[name]) for name in columns}
        parts = [
            f"SELECT {named(gone)}, FALSE AS {_ADDS} FROM (SELECT DISTINCT {listed(identity)} FROM {removed} AS r) AS r"
        ]
        parts += [f"SELECT {named(typed)}, TRUE FROM {added} AS a"] if added else []
        self.query(
            f"""MERGE INTO {qualified(table)} AS t
            USING (SELECT * FROM {union_all(parts)} AS s WHERE {self.may_write}) AS s
            ON NOT s.{_ADDS} AND {self.equal(identity, "t", "s", nullable)}
            WHEN MATCHED THEN {f"UPDATE SET {assigned(instead, columns, 't')}" if instead else "DELETE"}
            WHEN NOT MATCHED AND s.{_ADDS} THEN INSERT ({listed(columns)}) VALUES ({listed(columns, "s")})"""
        )

    def _insert(self, table: str, columns: Columns, rows: str) -> None:
        select = f"SELECT {named(self.typed(columns))} FROM {rows} AS a WHERE {self.may_write}"
        self.query(f"INSERT INTO {qualified(table)} ({listed(columns)}) {select}")

    def delete(self, table: str, condition: str) -> None:
        self.query(f"DELETE FROM {qualified(table)} WHERE {condition} AND {self.may_write}")

    def grant(self, table: str, grants: Mapping[str, Sequence[str]], revoked: Mapping[str, Sequence[str]]) -> None:
        for verb, towards, rights in (("REVOKE", "FROM", revoked), ("GRANT", "TO", grants)):
            for right, roles in rights.items():
                for role in roles:
                    self._privilege(verb, right.upper(), table, towards, role)

    def _privilege(self, verb: str, right: str, table: str, towards: str, role: str) -> None:
        self.query(f"{verb} {right} ON {qualified(table)} {towards} {quote(role)}")

    def require_roles(self, grants: Mapping[str, Sequence[str]]) -> None:
        trial = self.stage("SELECT 1 AS trial").name
        self.grant(trial, grants, {})
        self.grant(trial, {}, grants)

    def perform(self, write: Write) -> None:
        if self.shared.lease:
            self.shared.lease.confirm()
        super().perform(write)

    def carry_out(self, writes: Sequence[Write]) -> None:
        if self._shadows:
            for write in writes:
                self._shadows.perform(write)
        else:
            with self.shared.committing:
                commits.carry_out(self, writes)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._shadows:
            yield
            return
        with self.staging():
            shadows = self._shadows = commits.Shadows(self)
            try:
                yield
            finally:
                self._shadows = None
            if shadows.writes:
                self.carry_out(shadows.writes)

    def _elsewhere(self) -> Iterable[str]:
        """The staged tables that are not among its `tables`."""
        return ()

    def recover(self) -> dict[str, str]:
        # The lease has just listed the tables.
        present = dict(self.present)
        if pending := sorted(name for name in present if name.startswith(commits.PENDING)):
            for name in pending:
                commits.finish(self, name)
            present = self.tables()
        self.drop([name for name in [*present, *self._elsewhere()] if _is_left_over(name.rpartition(".")[2])])
        return present


def _is_left_over(name: str) -> bool:
    scratch = re.match(rf"{_SCRATCH_PREFIX}(\d+)", name)
    return name.startswith(STAGE_PREFIX) or bool(scratch and int(scratch[1]) < time.time() - _SCRATCH_LIFE)
