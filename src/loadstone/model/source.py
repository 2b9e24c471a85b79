"""Where a table's rows come from, and their arrivals."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from loadstone.model.fields import Arguments, Declared, Overlap, Texts

S3 = "s3://"


class Files(Declared):
    """A pattern of files, with whatever cannot be inferred about them."""

    files: str = Field(min_length=1)
    format: Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx"] | None = None
    sheet: str | None = None
    header_line: int | None = Field(None, ge=1)
    delimiter: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] = "."
    thousands: Literal[",", ".", " ", "'"] | None = None
    date_format: str | None = None
    null_text: Texts = ()
    trim: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"files": value} if isinstance(value, str) else value

    @field_validator("files")
    @classmethod
    def _is_a_path_or_in_a_bucket(cls, written: str) -> str:
        # The URL is not echoed, as it may hold a key.
        if re.match(r"\w\w+://", written) and not re.match(rf"{S3}[A-Za-z0-9._-]+/(?!.*\?[\w-]+=).", written):
            raise ValueError(
                "files are named by a path, or like s3://bucket/landing/{date}.csv, with no wildcard in the bucket. "
                "Credentials come from the AWS configuration"
            )
        return written

    @model_validator(mode="after")
    def _has_two_signs(self) -> "Files":
        if self.thousands == self.decimal:
            raise ValueError(f"`thousands` and `decimal` are both {self.decimal!r}. Set `decimal` to the other sign")
        return self

    @property
    def dated(self) -> bool:
        return "{date}" in self.files or "{time}" in self.files

    @property
    def is_pattern(self) -> bool:
        return self.dated or "*" in self.files or "?" in self.files


class Database(Declared):
    """A table or a query of a source database."""

    connection: str
    table: str | None = None
    query: str | None = None
    cursor: str | None = None
    overlap: Overlap | None = None
    cdc: bool = False

    @property
    def label(self) -> str:
        """How messages and the ledger name its deliveries."""
        return f"{self.connection}: {self.table}" if self.table else f"the query of {self.connection}"

    @property
    def origin(self) -> list[str]:
        """What a position is a position in."""
        return [
            self.connection,
            self.table or self.query or "",
            f"cursor {self.cursor}" if self.cursor else "cdc" * self.cdc,
        ]


class Python(Declared):
    """A function that gives rows."""

    python: str
    args: Arguments = {}
    retries: int = Field(0, ge=0)

    @field_validator("python")
    @classmethod
    def _names_a_function(cls, written: str) -> str:
        if not re.fullmatch(r".+\.py:\w+", written):
            raise ValueError(f"{written!r} is not a file and a function, such as weather.py:fetch")
        return written


@dataclass(frozen=True)
class Position:
    """How far a delivery read its source database."""

    origin: list[str]
    place: dict[str, Any] = field(default_factory=dict)
    """A cursor's or a stream's own account of that."""
    is_reread: bool = False
    """Whether the source was read whole without regard to what had been read before."""


class Pin(Declared):
    """An entry of `columns`: a declared type, and the other names that the column has gone by."""

    type: str | None = None
    aliases: Texts = ()

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"type": value} if value is None or isinstance(value, str) else value


TAKEN = ("published", "discarded", "undone")
"""The statuses of a delivery that is not taken again unless it changes."""


@dataclass(frozen=True)
class File:
    name: str
    """Its path as the pattern spells it, which is how messages and the ledger name it."""
    size: int
    modified: int
    digest: str = ""
    etag: str = ""
    """In S3, whose times have no fractions of a second, this tells two versions apart."""

    @property
    def stamp(self) -> "File":
        """What is known of it without reading it."""
        return File(self.name, self.size, self.modified, etag=self.etag)


@dataclass
class Delivery:
    """One arrival of rows."""

    id: int
    name: str
    time: datetime
    dated: bool = False
    """Whether its time is its own, rather than that of the run that took it."""
    until: datetime | None = None
    """The end of the day that it stands for, if it stands for one."""
    fingerprint: str = ""
    files: tuple[File, ...] = ()
    paths: tuple[Path, ...] = field(default=(), compare=False)
    """While it is being loaded: where each of its files can be opened."""
    frame: Any = field(default=None, compare=False, repr=False)
    """Arrow data that stands in for files."""
    spool: tuple[Path, ...] | None = field(default=None, compare=False)
    """Once it is fetched: temporary files with its rows."""
    replaces: "Delivery | None" = None
    columns: tuple[str, ...] = ()
    rows: int = 0
    rejected: int = 0
    blind: bool = False
    """A snapshot with an unreadable key, which therefore observes no absences."""
    status: Literal["waiting", "published", "held", "failed", "replaced", "discarded", "undone"] = "waiting"
    load: int | None = None
    published_at: datetime | None = None
    doubt: str = ""
    """Why taking it might drop or double rows, if it might."""
    position: Position | None = None
    """Only a delivery from a database has one."""
    stands_for: int | None = None
    """The load of the first delivery whose place it takes."""
    ended_by: int | None = None
    """The load that last replaced or undid it."""
    toggled_by: int | None = None
    """The undo that last took it back, or brought it back."""
    repair: str | None = None
    """For a query's result: the condition of the repair that asked for it, or "" if a repair upstream did."""
    adopted: bool = False
    """Whether it is the table that this one was started from. Each row of a history then has a time of its own."""

    def __post_init__(self) -> None:
        self.time = self.time.astimezone(UTC)

    @property
    def speaks_at(self) -> datetime:
        """An adoption is timed just before its last instant, so that no delivery of that instant replaces it."""
        return self.time + timedelta(microseconds=self.adopted)

    @property
    def origin(self) -> int:
        return self.stands_for or self.load or 0

    @property
    def order(self) -> tuple[datetime, str, int]:
        """Of two deliveries, the later in this order wins."""
        return self.time, self.name, self.id
