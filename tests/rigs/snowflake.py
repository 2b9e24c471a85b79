"""Warehouses on the emulator that `scripts/emulator snowflake` starts."""

import os
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4


def connect(url):
    os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
    import snowflake.connector

    parts = urlsplit(url)
    return snowflake.connector.connect(
        user=parts.username,
        password=parts.password,
        account=parts.hostname,
        database=parts.path[1:],
        enable_server_session_keep_alive_auto_detection=False,
        session_parameters={"CLIENT_TELEMETRY_ENABLED": False},
        **dict(parse_qsl(parts.query)),
    )


def new_warehouse(url):
    """The URL of a new database."""
    name = f"TEST_{uuid4().hex.upper()}"
    with connect(url) as session:
        session.cursor().execute(f"CREATE DATABASE {name}")
    return urlsplit(url)._replace(path=f"/{name}").geturl()
