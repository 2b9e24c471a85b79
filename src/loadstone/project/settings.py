"""`loadstone.yml`."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, ValidationInfo, field_validator, model_validator

from loadstone.model.errors import ProjectError, nearest
from loadstone.model.fields import Declared, Duration, with_variables
from loadstone.model.schedule import Schedule
from loadstone.model.secrets import without_secrets_of
from loadstone.model.table import Declaration
from loadstone.model.written import Key, Written
from loadstone.project.document import parse, read_text
from loadstone.project.layers import Keys, laid_over
from loadstone.project.validation import require_known_keys, validate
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
    on_failure: str | None = Field(None, repr=False)
    defaults: dict[str, Keys | None] | None = Field(None, repr=False)
    environments: dict[str, Keys | None] | None = Field(None, repr=False)

    _written: Written = Written(FILE)
    _patterns: list[tuple[Key, Keys]] = []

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

    @field_validator("defaults", "environments")
    @classmethod
    def _not_too_many(cls, entries: Keys | None, field: ValidationInfo) -> Keys | None:
        if len(entries or ()) > (most := 1_000 if field.field_name == "defaults" else 100):
            raise ValueError(f"over {most:,} entries. Let some share one, by a wider pattern or a ${{VARIABLE}}")
        return entries

    @field_validator("on_failure")
    @classmethod
    def _command(cls, command: str | None) -> str | None:
        shlex.split(command or "")
        return command

    @classmethod
    def read(cls, root: Path, env: str | None = None, warehouse: str | None = None) -> "Settings":
        """What is asked for by an argument outranks what a variable asks for, which outranks the file."""
        if not (root / FILE).is_file():
            if above := next((folder for folder in root.resolve().parents if (folder / FILE).is_file()), None):
                raise ProjectError(f"{root} has no {FILE}, but {above} has. Go there, or give it as --project.")
            raise ProjectError(f"{root} has no {FILE}. Give --project DIR, or start a project with `loadstone init`.")
        base = parse(read_text(root, FILE), FILE)
        known = validate(base, cls).environments or {}
        overlays: dict[str, Keys] = {"": {}} | {name: base.values["environments"][name] or {} for name in known}
        # All are validated, so that a slip does not wait for production.
        for overlay in overlays.values():
            cls._under(base, overlay)
        name = os.environ.get("LOADSTONE_ENV", "") if env is None else env
        if name not in overlays:
            hint = nearest(name, known) or "Add it under `environments`."
            asker = ", which LOADSTONE_ENV names" * (env is None)
            raise ProjectError(f"{base.place(['environments'])}: there is no environment {name}{asker}. {hint}")
        settings = cls._under(base, overlays[name])
        if env and not warehouse and overlays[env].get("warehouse"):
            warehouse = settings._own_warehouse()
        return settings.at_warehouse(warehouse)

    @classmethod
    def _under(cls, base: Written, overlay: Keys) -> "Settings":
        for key in overlay.keys() & {"environments"}:
            raise ProjectError(f"{Written(FILE, overlay).place([key])}: an environment has no environments of its own.")
        validate(Written(FILE, {key: overlay[key] for key in overlay if key == "defaults"}), cls)
        written = replace(base, values=laid_over(base.values, overlay, cls.written_keys()))
        settings = validate(written, cls)
        settings._written = written
        inherited = {} if "defaults" in overlay and "defaults" not in written.values else base.values
        settings._patterns = [
            (pattern, keys or {})
            for each in (inherited, overlay)
            for pattern, keys in (each.get("defaults") or {}).items()
        ]
        for keys in ((overlay or base.values).get("defaults") or {}).values():
            require_known_keys(Written(FILE, keys or {}), Declaration)
        return settings

    @classmethod
    def of(cls, **keys: str) -> "Settings":
        return validate(Written("loadstone.load", dict(keys)), cls)

    @property
    def patterns(self) -> list[tuple[Key, Keys]]:
        """The patterns of `defaults` as they are written, and then those of the environment."""
        return self._patterns

    def at_warehouse(self, override: str | None) -> "Settings":
        """These settings with the warehouse that an argument or a variable names instead, if one does."""
        url = override or os.environ.get("LOADSTONE_WAREHOUSE") or self._own_warehouse()
        return self.model_copy(update={"warehouse": url})

    def place(self, *path: str) -> str:
        return self._written.place(path)

    def _own_warehouse(self) -> str:
        return with_variables(self.warehouse, self.place("warehouse"))

    def with_urls(self, convert: Callable[[str], str]) -> "Settings":
        connections = {
            name: each.model_copy(update={"url": convert(each.url)}) for name, each in self.connections.items()
        }
        return self.model_copy(update={"warehouse": convert(self.warehouse), "connections": connections})

    def credentials(self, name: str) -> tuple[str, str | None]:
        """A connection's URL and password. Its variables need to be set only now."""
        if name not in self.connections:
            raise ProjectError(f"{FILE} has no connection {name}. {nearest(name, self.connections)}".strip())
        connection, place = self.connections[name], self.place("connections", name)
        return with_variables(connection.url, place), connection.password and with_variables(connection.password, place)

    def masked(self, error: Exception) -> str:
        """What went wrong in connecting, with no password, and no value of a variable."""
        connections = [each.model_dump() for each in self.connections.values()]
        return without_secrets_of([self.warehouse, self._written.values.get("warehouse"), *connections], str(error))

    @property
    def dialect(self) -> str:
        return dialect_of(self.warehouse)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)


def environment_names(root: Path) -> list[str]:
    """None, if they cannot be told."""
    try:
        return list(validate(parse(read_text(root, FILE), FILE), Settings).environments or ())
    except ProjectError:
        return []
