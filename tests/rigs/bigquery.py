"""Warehouses on the emulator that `scripts/emulator bigquery` starts."""

from urllib.parse import urlsplit
from uuid import uuid4


def new_warehouse(url):
    """The URL of a new project. The emulator takes any project to exist."""
    return urlsplit(url)._replace(netloc=f"test-{uuid4().hex[:24]}").geturl()
