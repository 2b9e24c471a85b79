"""Start a project, and draft a table's declaration from a file."""

import os
import re
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from loadstone.engines.duckdb import DuckDB
from loadstone.intake.patterns import list_files
from loadstone.intake.reading import read
from loadstone.intake.storage import Storage
from loadstone.model.errors import ProjectError, Unreadable
from loadstone.model.hidden import PROBLEM
from loadstone.model.printable import printable
from loadstone.model.source import S3, Delivery
from loadstone.model.types import INSTANT, INTEGER_DIGITS, TEXT, UNTYPED, Columns, snake_case
from loadstone.project import declare
from loadstone.project.document import read_text
from loadstone.project.settings import FILE
from loadstone.scaffold import database
from loadstone.scaffold.scalars import scalar
from loadstone.sql.text import quote

_SETTINGS = """\
warehouse: duckdb:///warehouse.duckdb
timezone: UTC  # for dates in file names, --at, and times without an offset
"""
_DATE = re.compile(r"(?<!\d)(19|20)\d\d(-?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?!\d)")


def init(root: Path, source: str | None) -> list[str]:
    files = {FILE: _SETTINGS, ".gitignore": "*.duckdb\n*.duckdb.wal\n*.duckdb.tmp/\n"}
    files = {name: text for name, text in files.items() if not (root / name).exists()}
    if source and "://" in source and not source.startswith(S3):
        settings = files.get(FILE) or read_text(root, FILE)
        drafts = database.draft(source, settings)
        files |= {name: text for name, text in drafts.items() if name == FILE or not (root / name).exists()}
    elif source:
        name, text = _draft(root, source)
        if (root / name).exists():
            raise ProjectError(f"{root / name} exists already, and was left as it is. Rename it to draft another.")
        files[name] = text
    (root / "tables").mkdir(parents=True, exist_ok=True)
    return write_files(root, files)


def write_files(root: Path, files: dict[str, str]) -> list[str]:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return [str(root / name) for name in files]


def _draft(root: Path, given: str) -> tuple[str, str]:
    source = Path(given)
    pattern = given if given.startswith(S3) else Path(os.path.relpath(source.absolute(), root.absolute())).as_posix()
    # The last date in the path is the delivery's own.
    if dates := list(_DATE.finditer(pattern)):
        pattern = pattern.replace(dates[-1][0], "{date}")
    words = (
        snake_case(_DATE.sub("", part).replace("{date}", "")).strip("_")
        for part in (source.name.split(".")[0], source.absolute().parent.name)
    )
    name = next(filter(None, words), "data")
    lines = [f"from: {scalar(pattern)}"]
    try:
        columns, key = _survey(f"ods.{name}", given)
    except Unreadable as error:
        # The way out is a setting under `from`, so there has to be one to put it in.
        columns, key = {}, None
        lines = [*(f"# {line}" for line in printable(str(error)).splitlines()), "from:", f"  files: {scalar(pattern)}"]
    lines += ["delivers: snapshots  # each delivery is the whole table; else say changes"]
    if key:
        lines += ["kind: table  # or history, to keep every version; or upsert, for changes"]
        lines += [f"key: {scalar(key)}  # unique in this file"]
    else:
        lines += ["kind: table  # with a key: history, to keep every version, or upsert; for changes: append"]
    lines += ["", "# Types are inferred. Declare one to have the rows that do not fit it rejected.", "# columns:"]
    lines += [f"#   {scalar(column)}: {_type_name(type_)}" for column, type_ in columns.items()]
    return f"tables/ods/{name}.yml", "\n".join(lines) + "\n"


def _survey(name: str, source: str) -> tuple[Columns, str | None]:
    """A file's columns, and the likeliest key among those that are unique in it."""
    table = declare(name, {"from": source, "delivers": "snapshots"}, DuckDB.dialect)
    with ExitStack() as held:
        storage = held.enter_context(closing(Storage(Path.cwd())))
        files = [file for file in storage.place_of(source).as_they_are([source]) if file.name == source]
        if not (files := files or [match.file for match in list_files(source, storage, ZoneInfo("UTC")).matches[-1:]]):
            raise ProjectError(
                f"There is no file {source}. --from takes a CSV, JSON, JSON Lines, Parquet or xlsx file."
            )
        delivery = Delivery(1, source, datetime.now(UTC), files=tuple(files))
        held.enter_context(storage.at_hand([delivery]))
        engine = held.enter_context(closing(DuckDB.open(None)))
        reading = read(engine, table, [delivery], {}, ())
        rows = f"(SELECT * FROM {reading.rows} AS r WHERE {PROBLEM} IS NULL)"
        first = next(iter(reading.columns), None)
        for column, type_ in reading.columns.items():
            looks_like_key = column == first or re.search(r"(^|_)(id|key|code|no|number)$", column)
            if looks_like_key and type_ in (TEXT, "UUID", *INTEGER_DIGITS):
                total, distinct = engine.one(f"SELECT count(*), count(DISTINCT {quote(column)}) FROM {rows}")
                if total == distinct > 0:
                    return reading.columns, column
    return reading.columns, None


def _type_name(type_: str) -> str:
    return {TEXT: "text", UNTYPED: "text", INSTANT: "timestamptz"}.get(type_, type_.lower())
