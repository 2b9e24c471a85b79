"""Connections to PostgreSQL, and its errors in plain words with no secret in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from loadstone.model.errors import Blocked, DataError, EngineError, ProjectError, StatementError
from loadstone.sql.text import literal

Connection = psycopg.Connection[tuple[Any, ...]]

# Text must mean the same whatever the server's or the role's defaults are.
_SETTINGS = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    "client_min_messages": "warning",
}


def connect(url: str, timezone: str, password: str | None = None, settings: dict[str, str] | None = None) -> Connection:
    """A connection in which each statement commits by itself."""
    try:
        given: dict[str, Any] = conninfo_to_dict(url)
    except psycopg.Error:
        # The parser's own message quotes the URL.
        raise ProjectError("The URL is not like postgresql://USER:PASSWORD@HOST:PORT/DATABASE.") from None
    options = {"connect_timeout": 15, "application_name": "loadstone", **given, "client_encoding": "UTF8"}
    options |= {"password": password} if password else {}
    try:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    except psycopg.Error as error:
        # With an unescaped @ or / in a password, parts of it are taken for the host or the database.
        reason = " ".join(str(error).split()).removeprefix("connection failed: ")
        if url.count("@") > 1 or "@" in str(given.get("dbname", "")):
            reason = "its URL has an @ or / in the password. Write them as %40 and %2F"
        raise EngineError(f"Cannot connect to PostgreSQL: {reason}") from None
    settings = _SETTINGS | {"TimeZone": timezone} | (settings or {})
    with plain_errors():
        connection.execute("; ".join(f"SET {name} = {literal(value)}" for name, value in settings.items()))
    return connection


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.errors.DependentObjectsStillExist as error:
        raise Blocked(_blocked(error)) from error
    except psycopg.Error as error:
        said = error.diag.message_primary or " ".join(str(error).split())
        if isinstance(error, psycopg.errors.FeatureNotSupported) and "used by a view" in said:
            raise Blocked(_blocked(error)) from error
        if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08")[:2] in ("08", "57"):
            raise EngineError(f"The work with PostgreSQL was cut short: {said}") from error
        is_refusal = (error.sqlstate or "").startswith("42") and error.sqlstate != "42501"
        message = " ".join(filter(None, [f"{said}.", error.diag.message_hint]))
        raise (StatementError if is_refusal else DataError if isinstance(error, psycopg.DataError) else EngineError)(
            message
        ) from error


def _blocked(error: psycopg.Error) -> str:
    detail = "; ".join((error.diag.message_detail or "").replace("rule _RETURN on ", "").splitlines())
    return f"its columns have to change, and {detail}. Drop that, run again, and create it anew."
