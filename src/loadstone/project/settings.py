"""`loadstone.yml`."""

import os
import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator, model_validator

from loadstone.model.errors import ProjectError, nearest
from loadstone.model.fields import Declared, Duration, with_variables
from loadstone.model.schedule import Schedule
from loadstone.project.document import Document, read_text
from loadstone.sql.dialects import dialect_of

FILE = "loadstone.yml"


class Connection(Declared):
    url: str = Field(repr=False)
    password: str | None = Field(None, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class Settings(Declared):
    warehouse: str = Field("duckdb:///warehouse.duckdb", repr=False)
    timezone: str = "UTC"
    undo_window: Duration = timedelta(days=30)
    memory: str = "2GiB"
    connections: dict[str, Connection] = {}
    schedule: Schedule | None = None
    on_failure: str | None = None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {name}. {nearest(name, available_timezones())}") from None
        return name

    @field_validator("memory")
    @classmethod
    def _size(cls, size: str) -> str:
        if not re.fullmatch(r"\d+(\.\d+)? ?[MGT]i?B", size, re.IGNORECASE):
            raise ValueError(f"{size} is not a size, such as 512MiB or 8GiB")
        return size

    @classmethod
    def read(cls, root: Path) -> "Settings":
        if not (root / FILE).is_file():
            raise ProjectError(f"{root} has no {FILE}. Give --project DIR, or start a project with `loadstone init`.")
        return Document.parse(read_text(root, FILE), FILE).validate(cls)

    @classmethod
    def of(cls, **keys: str) -> "Settings":
        return Document("loadstone.load", dict(keys)).validate(cls)

    def at_warehouse(self, override: str | None) -> "Settings":
        """These settings with the warehouse that an argument or the environment names instead, if one does."""
        url = override or os.environ.get("LOADSTONE_WAREHOUSE") or with_variables(self.warehouse, FILE)
        return self.model_copy(update={"warehouse": url})

    def with_urls(self, convert: Callable[[str], str]) -> "Settings":
        connections = {
            name: each.model_copy(update={"url": convert(each.url)}) for name, each in self.connections.items()
        }
        return self.model_copy(update={"warehouse": convert(self.warehouse), "connections": connections})

    def credentials(self, name: str) -> tuple[str, str | None]:
        """A connection's URL and password. Its variables need to be set only now."""
        if name not in self.connections:
            raise ProjectError(f"{FILE} has no connection {name}. {nearest(name, self.connections)}".strip())
        connection = self.connections[name]
        return with_variables(connection.url, FILE), connection.password and with_variables(connection.password, FILE)

    @property
    def dialect(self) -> str:
        return dialect_of(self.warehouse)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)
