"""Pieces of SQL. Users' names and values enter statements only through `quote` and `literal`."""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, date, datetime

Value = str | int | float | bool | date | datetime | None


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def qualified(table: str) -> str:
    """`ods.order` as `"ods"."order"`."""
    return ".".join(map(quote, table.split(".")))


def literal(value: Value) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, datetime):
        if value.tzinfo:
            return f"TIMESTAMP WITH TIME ZONE '{value.astimezone(UTC).isoformat(' ')}'"
        return f"TIMESTAMP '{value.isoformat(' ')}'"
    if isinstance(value, date):
        return f"DATE '{value}'"
    return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def enclosed(sql: str) -> str:
    """A user's expression or query in brackets. The line break ends a trailing comment."""
    return f"({sql}\n)"


def column(name: str, of: str = "") -> str:
    return f"{of}.{quote(name)}" if of else quote(name)


def listed(names: Iterable[str], of: str = "") -> str:
    return ", ".join(column(name, of) for name in names)


def taken(names: Iterable[str], of: str) -> str:
    """A select list of one table's columns in a join. Unless they are named, ClickHouse keeps the table's alias."""
    return named(carried(names, of))


def descending(names: Iterable[str], of: str = "") -> str:
    return ", ".join(f"{column(name, of)} DESC" for name in names)


def named(expressions: Mapping[str, str]) -> str:
    """A select list."""
    return ", ".join(sql if sql == quote(name) else f"{sql} AS {quote(name)}" for name, sql in expressions.items())


def carried(names: Iterable[str], of: str = "") -> dict[str, str]:
    """Columns that pass through as they are, ready to be overlaid and given to `named`."""
    return {name: column(name, of) for name in names}


def assigned(values: Mapping[str, str], columns: Collection[str], of: str = "") -> str:
    """What follows SET. A value that is the name of a column stands for that column."""
    return ", ".join(f"{quote(name)} = {column(sql, of) if sql in columns else sql}" for name, sql in values.items())


def all_of(conditions: Iterable[str]) -> str:
    return "(" + (" AND ".join(conditions) or "TRUE") + ")"


def any_of(conditions: Iterable[str]) -> str:
    return "(" + (" OR ".join(conditions) or "FALSE") + ")"


def one_of(expression: str, values: Iterable[Value]) -> str:
    options = ", ".join(map(literal, values))
    return f"{expression} IN ({options})" if options else "FALSE"


def equal(names: Iterable[str], left: str, right: str, nullable: Collection[str] = ()) -> str:
    """Whether two rows match on some columns. NULL equals NULL only in `nullable`, as plain `=` joins faster."""
    return all_of(
        f"{column(name, left)} {'IS NOT DISTINCT FROM' if name in nullable else '='} {column(name, right)}"
        for name in names
    )


def same(names: Collection[str], left: str, right: str) -> str:
    """Whether two rows hold the same values, NULL equal to NULL."""
    return equal(names, left, right, nullable=names)


def is_true(condition: str) -> str:
    """Never NULL. Not every engine has IS TRUE."""
    return f"(CASE WHEN {condition} THEN TRUE ELSE FALSE END)"


def neighbour(function: str, expression: str) -> str:
    """`lag` or `lead`. Where there is no such row, ClickHouse gives NULL only if the expression may be NULL."""
    return f"{function}(CASE WHEN TRUE THEN {expression} END)"


def no_rows(columns: Mapping[str, str]) -> str:
    return f"(SELECT {named(columns)} FROM (SELECT 1 AS _one) AS _none WHERE FALSE)"


def count_if(condition: str) -> str:
    return f"count(CASE WHEN {condition} THEN 1 END)"


def union_all(selects: Iterable[str]) -> str:
    return "(" + " UNION ALL ".join(selects) + ")"


def surplus(names: Collection[str], first: str, second: str) -> str:
    """The distinct rows that two relations have unequal numbers of, with how many more the first has: `_load_more`."""
    signed = union_all(
        f"SELECT {listed(names)}, {sign} AS _load_sign FROM {rows} AS _side"
        for rows, sign in ((first, 1), (second, -1))
    )
    return f"""(SELECT {listed(names)}, sum(_load_sign) AS _load_more FROM {signed} AS _signed
        GROUP BY {listed(names)} HAVING sum(_load_sign) <> 0)"""
