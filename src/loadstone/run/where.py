"""The condition that `--where` gives."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from loadstone.model.errors import DataError, ProjectError, StatementError, nearest
from loadstone.model.hidden import is_hidden


@contextmanager
def checked(where: str, table: str, columns: Collection[str], dialect: str) -> Iterator[set[str]]:
    """Gives the names that a condition uses. A statement that fails within the block is blamed on the condition."""
    from loadstone.sql.query import columns_in
    from loadstone.sql.syntax import Unparsable

    try:
        used = columns_in(where, dialect)
    except Unparsable as error:
        raise ProjectError(f"--where takes one condition, such as \"day = '2026-01-31'\", but {error}.") from None
    try:
        yield used
    except (DataError, StatementError) as error:
        alias = table.rpartition(".")[2]
        if unknown := sorted(name for name in used if name not in (*columns, alias) and not is_hidden(name)):
            raise no_column(table, unknown[0], columns) from error
        raise ProjectError(f"--where: {error}") from error


def no_column(table: str, name: str, columns: Collection[str]) -> ProjectError:
    return ProjectError(f"--where: {table} has no column {name}. {nearest(name, columns)}")
