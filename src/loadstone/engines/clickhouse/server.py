"""A client of a server, from the warehouse's URL."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client
from pydantic import BaseModel, FilePath, PositiveInt, ValidationError

from loadstone.engines.clickhouse import settings, topology
from loadstone.model.errors import EngineError, ProjectError

OLDEST = "26.12"
_FORM = "The warehouse must be clickhouse://USER:PASSWORD@HOST:PORT, with any / ? or # in the password percent-encoded."
_HTTPS_PORTS = (443, 8443)

# It would print tracebacks of the errors that it also raises.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())


class _Options(BaseModel, extra="forbid"):
    """The client has more, but some, such as `query_limit`, would change results."""

    secure: bool | None = None
    verify: bool | None = None
    ca_cert: FilePath | None = None
    client_cert: FilePath | None = None
    client_cert_key: FilePath | None = None
    server_host_name: str | None = None
    connect_timeout: PositiveInt = 10


def client_of(url: str) -> Client:
    return clickhouse_connect.get_client(
        **_arguments(url),
        # A session would take one statement at a time.
        autogenerate_session_id=False,
        send_receive_timeout=24 * 3600,
        tz_mode="aware",
        client_name="loadstone",
    )


def _arguments(url: str) -> dict[str, Any]:
    # No part of a URL that is wrong is echoed, as it may be a part of the password.
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise ProjectError(_FORM) from None
    if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
        raise ProjectError(_FORM)
    if parts.path.strip("/"):
        raise ProjectError("On ClickHouse each schema is a database, so the warehouse's URL names none.")
    try:
        given = _Options.model_validate(dict(parse_qsl(parts.query, keep_blank_values=True)))
    except ValidationError as error:
        first = error.errors()[0]
        if (name := first["loc"][0]) in _Options.model_fields:
            raise ProjectError(f"{name} in the warehouse's URL: {first['msg']}.") from None
        raise ProjectError(f"A ClickHouse URL takes only the options {', '.join(_Options.model_fields)}.") from None
    options = {name: str(value) if isinstance(value, Path) else value for name, value in given if value is not None}
    is_secure = options.pop("secure", port in _HTTPS_PORTS or bool(options.keys() - {"connect_timeout"}))
    return options | {
        "interface": "https" if is_secure else "http",
        "host": parts.hostname,
        "port": port,
        "username": unquote(parts.username or "default"),
        "password": unquote(parts.password or ""),
    }


def prepare(client: Client, of_session: Mapping[str, str]) -> None:
    """Sends nothing: the client asked for the version and the user's settings when it connected."""
    profile = client.server_settings
    if "cloud_mode" in profile and profile["cloud_mode"].value == "1":
        raise ProjectError(topology.CLOUD)
    if not client.min_version(OLDEST):
        raise EngineError(f"This ClickHouse is {client.server_version}, and Loadstone needs {OLDEST} or later.")
    forbidden = []
    for name, value in {**settings.DEFAULTS, **settings.NEEDED, **settings.WISHED, **of_session}.items():
        if name not in profile or not profile[name].readonly:
            client.set_client_setting(name, value)
        elif profile[name].value != str(value) and name not in settings.WISHED:
            forbidden.append(name)
    if forbidden:
        raise EngineError(
            f"This ClickHouse user may not change {', '.join(forbidden)}, which Loadstone must set to get right "
            "results. Lift the constraint from the user's profile. For a user who only reads, set readonly = 2."
        )
