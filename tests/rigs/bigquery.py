"""Warehouses on the emulator that `scripts/emulator bigquery` starts, or in a real project."""

from contextlib import closing, contextmanager
from urllib.parse import urlsplit
from uuid import uuid4


@contextmanager
def warehouse(url):
    """The emulator takes any project to exist. A real one must have no datasets, and serves one test at a time."""
    if "endpoint=" in url:
        yield urlsplit(url)._replace(netloc=f"test-{uuid4().hex[:24]}").geturl()
        return
    from google.cloud import bigquery

    with closing(bigquery.Client(urlsplit(url).netloc)) as client:
        assert not list(client.list_datasets()), "The tests need a project of their own."
        try:
            yield url
        finally:
            for name in ["_loadstone", *(each.dataset_id for each in client.list_datasets())]:
                client.delete_dataset(name, delete_contents=True, not_found_ok=True)
