"""What Loadstone needs from a warehouse."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, Self
from uuid import uuid4

from loadstone.model.errors import EngineError
from loadstone.model.types import INSTANT, TEXT, UNTYPED, Columns
from loadstone.sql.text import Value, assigned, equal, listed, literal, named, no_rows, qualified, quote

if TYPE_CHECKING:
    from loadstone.engines.duckdb import DuckDB

Row = tuple[Any, ...]

STAGE_PREFIX = "_load_stage_"


@dataclass(frozen=True)
class Staged:
    """A table that lasts until the end of its `Engine.staging` block. In SQL text it stands for its name."""

    name: str
    size: int | Callable[[], int] = field(compare=False)
    """Some engines do not tell it unless they are asked."""

    @cached_property
    def rows(self) -> int:
        return self.size() if callable(self.size) else self.size

    def __str__(self) -> str:
        return qualified(self.name)

    @property
    def if_any(self) -> str | None:
        return str(self) if self.rows else None


@dataclass(frozen=True)
class Design:
    """How a table is laid out, where the engine offers a choice."""

    key: Sequence[str] = ()
    distribute_by: Sequence[str] = ()
    partition_by: Sequence[str] = ()
    order_by: Sequence[str] = ()
    options: str = ""


@dataclass(frozen=True)
class Write:
    """A call of one of the engine's methods, which takes a table first."""

    method: str
    table: str
    arguments: Sequence[Any] = ()
    own: str | None = None
    """The condition that only the rows which it adds meet, by which a repeat knows them."""


class Engine(ABC):
    """One session with a warehouse.

    A *relation* is anything that can stand between FROM and an alias: a quoted name, or a SELECT in brackets.
    """

    dialect: ClassVar[str]
    _begin: ClassVar[str] = "BEGIN"
    transactional: ClassVar[bool] = True
    keeps_types: ClassVar[bool] = True
    """Whether a table is known to describe its columns by the very types that it was given."""
    is_dear: ClassVar[bool] = False
    """Whether a statement takes long however little it does, so that it pays to send few."""
    computes_under_nulls: ClassVar[bool] = False
    """Whether an expression can fail on the value that stands in for a NULL."""
    any_order: ClassVar[str] = ""
    """The ORDER BY of a window that numbers its rows in no particular order."""
    sessions: int = 1
    """How many tables it pays to load side by side."""

    def __init__(self, prefix: str = STAGE_PREFIX) -> None:
        self._rehearsed: list[str] | None = None
        self._in_transaction = False
        self._staged: list[str] = []
        self._stage_names = (f"{prefix}{token}_{number}" for token in [uuid4().hex[:8]] for number in count(1))

    @property
    @abstractmethod
    def edge(self) -> "DuckDB":
        """The embedded engine that reads outside rows for this session."""

    @abstractmethod
    def from_edge(self, relation: str) -> str:
        """A relation of the edge, made readable here."""

    def all_from_edge(self, *relations: str | None) -> list[str | None]:
        """Several at once. A column has one type in all that have it."""
        return [relation and self.from_edge(relation) for relation in relations]

    @abstractmethod
    def to_edge(self, relation: str, columns: Columns) -> str:
        """Some columns of a relation, made readable at the edge."""

    @abstractmethod
    def query(self, sql: str) -> list[Row]:
        """Run a statement, and return its rows."""

    @abstractmethod
    def browse(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        """Stream the result of a user's SELECT, with its column names. Any other statement is refused."""

    @abstractmethod
    def columns_of(self, select: str) -> list[tuple[str, str]]:
        """The names and types of a query's result, without running it."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop this session and all that came from it, from another thread."""

    @abstractmethod
    def tables(self) -> dict[str, str]:
        """Whether each `schema.name` is a TABLE or a VIEW."""

    @abstractmethod
    def session(self) -> Self:
        """Another session under the same lock, for another thread."""

    @abstractmethod
    def close(self) -> None:
        """End the session. The first one to be opened also gives up the lock."""

    @abstractmethod
    def as_json(self, columns: Mapping[str, str]) -> str:
        """An expression for the JSON text of an object, from its names and expressions."""

    @abstractmethod
    def row_hash(self, columns: Mapping[str, str]) -> str:
        """An expression for a BIGINT hash of some expressions, given with their types."""

    @property
    @abstractmethod
    def hasher(self) -> str:
        """Names the way that `row_hash` works. Hashes made another way are not comparable."""

    @abstractmethod
    def write(self, statement: str) -> int:
        """Run a statement, and return the number of rows that it wrote."""

    @abstractmethod
    def exactly(self, expression: str, type_: str, wanted: str) -> str:
        """A value as another type, or NULL where that type cannot hold it exactly."""

    def describe(self, relation: str) -> Columns:
        return dict(self.columns_of(f"SELECT * FROM {relation} AS _described"))

    def one(self, sql: str) -> Row:
        return self.query(sql)[0]

    def count(self, relation: str) -> int:
        return int(self.one(f"SELECT count(*) FROM {relation} AS _counted")[0])

    def equal(self, names: Iterable[str], left: str, right: str, nullable: Collection[str] = ()) -> str:
        """The condition to join two rows on. NULL equals NULL only in `nullable`."""
        return equal(names, left, right, nullable)

    def among(self, names: Iterable[str], row: str, relation: str, nullable: Collection[str] = ()) -> str:
        """Whether `relation` has a row that matches `row` on some columns."""
        return f"EXISTS (SELECT 1 FROM {relation} AS _among WHERE {self.equal(names, row, '_among', nullable)})"

    def values(self, columns: Columns, rows: Sequence[Sequence[Value]]) -> str:
        """A relation of literal rows. There must be at least one."""
        tuples = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        return f"(SELECT {named(self.typed(columns))} FROM (VALUES {tuples}) AS _values ({listed(columns)}))"

    def typed(self, columns: Columns) -> dict[str, str]:
        return {name: self.cast(quote(name), type_) for name, type_ in columns.items()}

    def nothing(self, columns: Columns) -> str:
        return no_rows({name: self.cast("NULL", type_) for name, type_ in columns.items()})

    def renamed(self, relation: str, names: Sequence[str]) -> str:
        """A relation whose columns get these names, by position."""
        return f"(SELECT * FROM {relation} AS _renamed ({listed(names)}))"

    def as_stored(self, relation: str, columns: Columns) -> str:
        """A query's result, where a type that `columns_of` gives stands for several of the engine's."""
        return relation

    def fenced(self, relation: str) -> str:
        """The same rows, but the planner moves no condition from outside into them."""
        return f"(SELECT * FROM {relation} AS _fenced OFFSET 0)"

    def partition(self, columns: Columns) -> str:
        """The PARTITION BY of a window over rows that are equal in some columns."""
        return f"PARTITION BY {listed(columns)}" if columns else ""

    def row_number(self, partition: str = "", order: str = "") -> str:
        return f"row_number() OVER ({partition} {f'ORDER BY {order}' if order else self.any_order})"

    def has_duplicates(self, relation: str, names: Sequence[str]) -> bool:
        return bool(
            self.query(f"SELECT 1 FROM {relation} AS _rows GROUP BY {listed(names)} HAVING count(*) > 1 LIMIT 1")
        )

    def stage(self, select: str, schema: str | None = None) -> Staged:
        """Store a query's result. It is private to the session, unless a `schema` is given to keep it in."""
        name = self._stage_name(schema)
        return Staged(
            name, self._stage_rows(f"CREATE {'' if '.' in name else 'TEMP '}TABLE {qualified(name)} AS {select}")
        )

    def stage_table(self, select: str, schema: str, columns: Columns, design: Design, at_edge: bool) -> Staged:
        """Store a query's result as a table that is fit to be published. The query may be one for the edge."""
        return self.stage(f"SELECT {named(self.typed(columns))} FROM ({select}) AS _whole", schema)

    def extend(self, staged: Staged, select: str) -> Staged:
        """Add a query's rows to a staged table."""
        return Staged(staged.name, staged.rows + self._stage_rows(f"INSERT INTO {staged} {select}"))

    def _stage_name(self, schema: str | None = None) -> str:
        name = next(self._stage_names)
        self._staged.append(f"{schema}.{name}" if schema and self._rehearsed is None else name)
        return self._staged[-1]

    def _stage_rows(self, statement: str) -> int:
        if self._rehearsed is not None:
            self._rehearsed.append(statement)
        return self.write(statement)

    @contextmanager
    def staging(self) -> Iterator[None]:
        """Drop what is staged inside the block when it ends."""
        outer, self._staged = self._staged, []
        try:
            yield
        finally:
            names, self._staged = self._staged, outer
            # What cannot be dropped now goes with the failed transaction or session, or else at the next run.
            with suppress(EngineError):
                self.unstage(names)

    def unstage(self, names: Sequence[str]) -> None:
        self.drop(names)

    @contextmanager
    def rehearsal(self) -> Iterator[list[str]]:
        """Collect the statements that stage rows, and keep all that they stage private to the session."""
        self._rehearsed = []
        try:
            yield self._rehearsed
        finally:
            self._rehearsed = None

    def streaming_left(self) -> AbstractContextManager[None]:
        """Within the block, joins keep their right side in memory, which the caller knows to be the smaller."""
        return nullcontext()

    def can_join_in_memory(self, rows: int, key_types: Sequence[str]) -> bool:
        """Whether the right side of a join would fit, with so many keys and a hash for each."""
        return True

    def kept(self, table: str) -> str:
        """A relation of the rows that a table has now, for the writes of a commit that goes on to change it."""
        return qualified(table)

    def remove(self, table: str) -> None:
        self.drop([table])

    def drop(self, names: Sequence[str]) -> None:
        if names:
            self.query("; ".join(f"DROP TABLE IF EXISTS {qualified(name)}" for name in names))

    def type_name(self, type_: str) -> str:
        return TEXT if type_ == UNTYPED else type_

    def cast(self, expression: str, type_: str) -> str:
        return f"CAST({expression} AS {self.type_name(type_)})"

    def comparable(self, left: str, left_type: str, right: str, right_type: str) -> tuple[str, str]:
        """Two values that are to be matched. Beside text, a number is its digits: 7 is '7', and never '007'."""
        if (self.type_name(left_type) == self.type_name(TEXT)) == (self.type_name(right_type) == self.type_name(TEXT)):
            return left, right
        return self.cast(left, TEXT), self.cast(right, TEXT)

    def instant(self, expression: str, type_: str) -> str:
        return expression if type_ == INSTANT else self.cast(expression, INSTANT)

    def moment(self, declared: datetime) -> str:
        """A declared time as an instant. The engine converts it, as Python cannot near the years 1 and 9999."""
        return self.cast(literal(declared.isoformat(" ")), INSTANT)

    def any_value(self, expression: str) -> str:
        return f"any_value({expression})"

    def create_schema(self, schema: str) -> None:
        self.query(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}")

    def definitions(self, columns: Columns) -> str:
        return ", ".join(f"{quote(name)} {self.type_name(type_)}" for name, type_ in columns.items())

    def create(self, table: str, columns: Columns, key: Sequence[str] = ()) -> None:
        self.query(f"CREATE TABLE IF NOT EXISTS {qualified(table)} ({self.definitions(columns)})")

    def alter(self, table: str, columns: Columns) -> None:
        """Add the columns that a table lacks, and convert those of another type."""
        present = self.describe(qualified(table))
        for name, type_ in columns.items():
            wanted, statement = self.type_name(type_), f"ALTER TABLE {qualified(table)}"
            if name not in present:
                self.query(f"{statement} ADD COLUMN {quote(name)} {wanted}")
            elif self.type_name(present[name]) != wanted:
                self.query(
                    f"{statement} ALTER COLUMN {quote(name)} TYPE {wanted} USING {self.cast(quote(name), type_)}"
                )

    def arrange(self, table: str, indexes: Sequence[Sequence[str]], analyse: bool = False) -> None:  # noqa: B027
        """Make sure of some indexes, and of fresh statistics, where the engine has a use for them."""

    def ease_searches(self, table: str, searches: Sequence[Sequence[str]]) -> None:  # noqa: B027
        """Index a table for finding rows by each list of columns, as far as that is safe and of any use."""

    def grant(self, table: str, grants: Mapping[str, Sequence[str]], revoked: Mapping[str, Sequence[str]]) -> None:  # noqa: B027
        """Give and take privileges, where the engine has roles."""

    def require_publishable(self, tables: Collection[str]) -> None:  # noqa: B027
        """Refuse a warehouse that is set up so that these tables could not be published safely."""

    def require_roles(self, grants: Mapping[str, Sequence[str]]) -> None:  # noqa: B027
        """Fail now if `grant` would, where a commit cannot be rolled back."""

    def tidy(self, table: str) -> None:  # noqa: B027
        """Merge a table's small files, and let go of those that it no longer needs, where that is left to its owner."""

    def purge(self, tables: Collection[str]) -> None:
        """Let go of the rows that were deleted from some tables, as far as a statement can."""
        for table in tables:
            self.tidy(table)

    def update(self, table: str, assignment: str) -> None:
        self.query(f"UPDATE {qualified(table)} AS t SET {assignment}")

    def storable(self, type_: str) -> str:
        """The type that a query's column is stored as. It must be one whose values can be compared."""
        return type_

    def rename_column(self, table: str, old: str, new: str) -> None:
        if old in self.describe(qualified(table)):
            self.query(f"ALTER TABLE {qualified(table)} RENAME COLUMN {quote(old)} TO {quote(new)}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is carried out in the block takes effect, or none of it. An inner block joins the outer one."""
        if self._in_transaction:
            yield
            return
        self.query(self._begin)
        self._in_transaction = True
        try:
            yield
            self.query("COMMIT")
        except BaseException:
            # A failed COMMIT has rolled back by itself.
            with suppress(EngineError):
                self.query("ROLLBACK")
            raise
        finally:
            self._in_transaction = False

    def carry_out(self, writes: Sequence[Write]) -> None:
        """All of them or none, whatever happens."""
        with self.transaction():
            for write in writes:
                self.perform(write)

    def perform(self, write: Write) -> None:
        getattr(self, write.method)(write.table, *write.arguments)

    def recover(self) -> dict[str, str]:
        """Finish and clear away what an earlier run left behind. Gives the tables that are there then."""
        present = self.tables()
        self.drop([name for name in present if name.partition(".")[2].startswith(STAGE_PREFIX)])
        return present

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
        """In one step, delete the rows that match one of `removed` on `identity`, and insert others.

        With `instead`, those rows stay and get its values: constants, or the old values of the columns that it names.
        """
        if removed and instead:
            self.update(
                table, f"{assigned(instead, columns, 't')} WHERE {self.among(identity, 't', removed, nullable)}"
            )
        elif removed:
            self.delete(table, self.among(identity, "t", removed, nullable))
        if added:
            self.query(f"INSERT INTO {qualified(table)} ({listed(columns)}) SELECT {listed(columns)} FROM {added} AS a")

    def delete(self, table: str, condition: str) -> None:
        self.query(f"DELETE FROM {qualified(table)} AS t WHERE {condition}")

    def replace(self, table: str, staged: str) -> None:
        """In one step, make a table that is staged in the same schema take the place of another."""
        present = self.tables()
        if staged in present:
            with self.transaction():
                self._remove(table, present)
                self.query(f"ALTER TABLE {qualified(staged)} RENAME TO {quote(table.rpartition('.')[2])}")

    def create_view(self, view: str, select: str) -> None:
        with self.transaction():
            self._remove(view, self.tables())
            self.query(f"CREATE VIEW {qualified(view)} AS {select}")

    def _remove(self, name: str, present: Mapping[str, str]) -> None:
        if name in present:
            self.query(f"DROP {present[name]} {qualified(name)}")

    def restrict(self, relation: str, names: Sequence[str], keys: Staged | str, nullable: Sequence[str] = ()) -> str:
        """The rows of a relation that match a row of `keys`, in the form that the engine finds fastest."""
        return f"(SELECT * FROM {relation} AS _all WHERE {self.among(names, '_all', str(keys), nullable)})"
