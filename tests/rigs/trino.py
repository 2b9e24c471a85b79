"""Warehouses on the cluster that scripts/trino starts.

Trino loads and compiles a connector's classes afresh for each catalog, which takes many seconds. So Iceberg catalogs
are lent from a pool that grows on demand, and all of them share one Hive catalog for staging.
"""

import fcntl
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import requests
from trino.dbapi import connect

STAGING = "staging"


def execute(url, *statements):
    """The rows of the last statement."""
    parts = urlsplit(url)
    with connect(host=parts.hostname, port=parts.port, user=parts.username, catalog=parts.path[1:] or None) as session:
        return [session.cursor().execute(statement).fetchall() for statement in statements][-1]


@contextmanager
def warehouse(trino_url):
    """The URL of a catalog with no schemas. Afterwards another test may have it, warm."""
    parts = urlsplit(trino_url)
    root = Path(unquote(urlsplit(parse_qs(parts.query)["location"][0]).path))
    catalog, lease = lease_catalog(root)
    folder = root / catalog
    if folder.exists():
        shutil.rmtree(folder)
    (folder / "files").mkdir(parents=True)
    with (root / "catalogs.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        execute(trino_url, hive_catalog(root / STAGING), iceberg_catalog(catalog, folder / "tables"))
    url = f"trino://{parts.netloc}/{catalog}?staging={STAGING}&location={(folder / 'files').as_uri()}"
    # The file metastore remembers its lists of tables for ten seconds, unless a table or a view is made or dropped.
    execute(url, "CREATE SCHEMA s", "CREATE VIEW s.v AS SELECT 1 AS n", "DROP VIEW s.v", "DROP SCHEMA s")
    with lease:
        yield url


def splits_by_node(url):
    """How many splits each node has run since it started."""
    counts = {}
    for node, address in execute(url, "SELECT node_id, http_uri FROM system.runtime.nodes"):
        measure = f"{address}/v1/jmx/mbean/trino.execution.executor:name=TaskExecutor/SplitWallTime.AllTime.Count"
        counts[node] = int(requests.get(measure, headers={"X-Trino-User": "test"}).json())
    return counts


def lease_catalog(root, number=0):
    lease = (root / f"warehouse_{number}.lock").open("w")
    try:
        fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lease.close()
        return lease_catalog(root, number + 1)
    return f"warehouse_{number}", lease


def iceberg_catalog(name, folder):
    properties = {
        "iceberg.catalog.type": "TESTING_FILE_METASTORE",
        "hive.metastore.catalog.dir": folder.as_uri(),
        "iceberg.extended-statistics.collect-on-write": "false",
    }
    return create_catalog(name, "iceberg", properties)


def hive_catalog(folder):
    properties = {
        "hive.metastore": "file",
        "hive.metastore.catalog.dir": folder.as_uri(),
        "hive.security": "allow-all",
        "hive.non-managed-table-writes-enabled": "true",
        "hive.collect-column-statistics-on-write": "false",
    }
    return create_catalog(STAGING, "hive", properties)


def create_catalog(name, connector, properties):
    listed = ", ".join(f"\"{key}\" = '{value}'" for key, value in properties.items())
    return f"CREATE CATALOG IF NOT EXISTS {name} USING {connector} WITH ({listed})"
