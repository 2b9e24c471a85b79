"""Warehouses on the emulator that `scripts/emulator snowflake` starts, or in a real account."""

from contextlib import closing, contextmanager
from urllib.parse import urlsplit
from uuid import uuid4

from loadstone.engines.snowflake import Snowflake


@contextmanager
def warehouse(url):
    name = f"TEST_{uuid4().hex.upper()}"
    with closing(Snowflake.open(url, "UTC", "256MiB", True, lambda: None)) as session:
        session.query(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            session.query(f"DROP DATABASE {name}")
