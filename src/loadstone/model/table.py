"""A table, as declared."""

import json
import re
from datetime import date
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import Field, InstanceOf, PlainValidator, SerializeAsAny

from loadstone.model.checks import CHECKS, Check
from loadstone.model.errors import nearest
from loadstone.model.fields import Bound, Declared, Limit, Moment, Name, Names, Pairs, TableName, TableNames, Texts
from loadstone.model.schedule import Schedule
from loadstone.model.source import Database, Files, Pin, Python
from loadstone.model.written import Written

Kind = Literal["table", "upsert", "history", "append", "view", "calendar"]


def is_derived(kind: Kind, follows_query: bool) -> bool:
    """Whether a table can be made again from its definition and its inputs alone."""
    return kind in ("view", "calendar") or (kind == "table" and follows_query)


class Lookup(Declared):
    table: TableName
    by: Pairs = Field(min_length=1)
    at: str | None = None
    take: Name | None = None
    unknown: str | bool | None = None
    tolerate: Bound | None = None

    @property
    def allows_unknown(self) -> bool:
        """`unknown: null` gives a value too."""
        return "unknown" in self.model_fields_set


def as_check(value: Any) -> Check:
    if not isinstance(value, dict) or not value:
        raise ValueError("a check is a mapping, such as `not_null: [id]`")
    keywords = [key for key in value if key in CHECKS]
    if not keywords:
        name = next((key for key in value if key not in ("where", "tolerate", "else")), "")
        raise ValueError(f"unknown check {name!r}. {nearest(name, CHECKS)}")
    if len(keywords) > 1:
        raise ValueError(f"{' and '.join(keywords)} are separate checks: start each with its own dash")
    written = ", ".join(f"{key}: {_flow(value[key])}" for key in (keywords[0], "where") if key in value)
    return CHECKS[keywords[0]].model_validate({**value, "written": written})


def source_model(value: Any) -> type[Files | Database | Python]:
    """Which sort of source a `from`, or a part of one, is written for."""
    keys = value.keys() if isinstance(value, dict) else set()
    if "python" in keys or "files" in keys:
        return Python if "python" in keys else Files
    return Database if keys & Database.model_fields.keys() else Python if keys & Python.model_fields.keys() else Files


def as_source(value: Any) -> Files | Database | Python | None:
    return None if value is None else source_model(value).model_validate(value)


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_flow, value))}]" if isinstance(value, list | tuple) else " ".join(str(value).split())


def _without_gaps(query: str) -> str:
    """Without the blank lines that stand in for its header, whose length is no part of a definition."""
    end = next(re.finditer(r"(?:\s+|--.*|/\*(?s:.*?)\*/)*", query)).end()
    return "\n".join([*filter(str.strip, query[:end].splitlines()), query[end:].rstrip()])


class Declaration(Declared):
    """The keys of a `.yml` file, or of a `.sql` file's header."""

    description: str = ""
    owner: str = ""
    source: Annotated[SerializeAsAny[Files | Database | Python | None], PlainValidator(as_source)] = Field(
        None, alias="from"
    )
    depends_on: TableNames = ()
    schedule: Schedule | None = None
    kind: Kind = "table"
    delivers: Literal["snapshots", "changes"] | None = None

    columns: dict[Name, Pin] = {}
    other_columns: Literal["add", "ignore", "hold"] = "add"
    where: str | None = None
    computed: dict[Name, str] = {}
    exclude: Names = ()
    lookups: dict[Name, Lookup] = {}

    key: Names = ()
    nullable_key: Names = ()
    version: Names = ()
    deleted: str | None = None
    ties: Literal["reject", "last"] = "reject"
    surrogate: Name | None = None
    unknown_row: bool | dict[Name, str | None] = False
    mutable: Names | None = None
    type1: Names = ()
    first_valid_from: Moment | None = None
    open_end: Moment | None = None
    start: date | None = None
    end: date | None = None

    indexes: tuple[Names, ...] = ()
    distribute_by: Names = ()
    partition_by: Texts = ()
    order_by: Names = ()
    table_options: str = ""
    grants: dict[Literal["select", "insert", "update", "delete", "references", "all"], Texts] = {}

    max_rejects: Bound = Limit()
    max_deletes: Bound | None = None
    max_updates: Bound | None = None
    checks: tuple[Annotated[SerializeAsAny[Check], PlainValidator(as_check)], ...] = ()


class Table(Declaration):
    """A declaration with its name, its query, and its place in the project."""

    name: str
    query: str | None = None
    by_interval: bool = False
    """Whether its source runs once for each interval of its schedule."""
    written: InstanceOf[Written] = Written()
    """Its keys with their places, once defaults and `for_each` are applied."""
    uses: dict[str, frozenset[str]] = {}
    """The columns that each key names, by its dotted path, whether as a list or inside SQL."""

    @classmethod
    def recalled(cls, name: str, definition: dict[str, Any]) -> "Table":
        """As much of a stored definition as its readers need."""
        keys = {
            key: definition[key]
            for key in ("kind", "key", "nullable_key", "surrogate", "unknown_row")
            if key in definition
        }
        return cls(name=name, **keys)

    def place(self, *path: object) -> str:
        """`FILE:LINE` of a key, given by its path, dotted or not, or of the nearest key above it."""
        return self.written.place(".".join(map(str, path)).split("."), self.name) or self.name

    @property
    def file(self) -> str:
        return self.written.file

    @property
    def files(self) -> Files | None:
        return self.source if isinstance(self.source, Files) else None

    @property
    def database(self) -> Database | None:
        return self.source if isinstance(self.source, Database) else None

    @property
    def follows_changes(self) -> bool:
        """Whether it has a cursor or a stream."""
        return self.database is not None and bool(self.database.cursor or self.database.cdc)

    @property
    def follows_query(self) -> bool:
        """Whether its query runs whenever its inputs change."""
        return self.query is not None and not self.by_interval

    @property
    def is_fetched(self) -> bool:
        """Whether its source is called for each delivery."""
        return isinstance(self.source, Python) or (self.database is not None and self.by_interval)

    @property
    def snapshots(self) -> bool:
        if self.delivers:
            return self.delivers == "snapshots"
        return self.kind not in ("upsert", "append") and not self.follows_changes

    @property
    def is_derived(self) -> bool:
        return is_derived(self.kind, self.follows_query)

    @property
    def has_unknown_row(self) -> bool:
        return self.unknown_row is not False

    @property
    def keeps_observations(self) -> bool:
        """Whether its rows are folded from all that was ever observed of each key."""
        return bool(self.key) and self.kind != "append" and not self.is_derived

    @property
    def after_lookups(self) -> tuple[str, ...]:
        """The looked-up columns, then the computed ones that depend on them."""
        names = list(self.lookups)
        for name in self.computed:
            if self.uses[f"computed.{name}"] & set(names):
                names.append(name)
        return tuple(names)

    @property
    def before_lookups(self) -> tuple[str, ...]:
        """The computed columns that depend on no lookup."""
        return tuple(name for name in self.computed if name not in self.after_lookups)

    @property
    def needed_later(self) -> set[str]:
        """The columns without which stored rows could not be put in order, or looked up again."""
        return self.used_by("version", "lookups", *(f"computed.{name}" for name in self.after_lookups))

    def used_by(self, *keys: str) -> set[str]:
        """The columns that some keys name: `used_by("where", "computed.total")`."""
        starts = tuple(f"{key}." for key in keys)
        return {column for path, used in self.uses.items() if used and f"{path}.".startswith(starts) for column in used}

    def needed_by(self, *keys: str) -> set[str]:
        """The columns that some keys use, directly or through computed ones."""
        needed = self.used_by(*keys)
        for name in reversed(self.computed):
            if name in needed:
                needed |= self.used_by(f"computed.{name}")
        return needed

    @property
    def definition(self) -> dict[str, Any]:
        """What is declared, as JSON, apart from where and in which order it is written."""
        declared = self.model_dump(mode="json", exclude_unset=True, exclude={"name", "written", "uses"})
        for key in declared.keys() & {"columns", "computed", "lookups", "grants", "unknown_row"}:
            declared[key] = dict(sorted(declared[key].items())) if isinstance(declared[key], dict) else declared[key]
        if isinstance(self.source, Python) and self.source.args:
            # They may hold a key, and the ledger needs to tell only whether they have changed.
            declared["source"]["args"] = sha256(json.dumps(self.source.args, sort_keys=True).encode()).hexdigest()
        if self.checks:
            declared["checks"].sort(key=lambda check: (check["written"], str(check)))
        delivers = "snapshots" if self.snapshots else "changes"
        return declared | {"query": self.query and _without_gaps(self.query), "kind": self.kind, "delivers": delivers}
