"""The warehouse on the server that `scripts/emulator clickhouse` starts, or on a real one.

A warehouse takes a whole server, which must be empty, and serves one test at a time.
"""

from contextlib import closing, contextmanager

from loadstone.engines.clickhouse.server import client_of
from loadstone.sql.text import quote

OTHERS = "SELECT name FROM system.databases WHERE lower(name) NOT IN ('system', 'information_schema', 'default')"


@contextmanager
def warehouse(url):
    with closing(client_of(url)) as client:
        found = client.query(f"{OTHERS} UNION ALL SELECT name FROM system.tables WHERE database = 'default'")
        assert not found.result_rows, "The tests need an empty server of their own."
        try:
            yield url
        finally:
            for (name,) in client.query(OTHERS).result_rows:
                client.command(f"DROP DATABASE {quote(name)} SYNC")
