"""From the files under `tables/` to tables."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loadstone.model.checks import Assert, Spike
from loadstone.model.errors import ProjectError
from loadstone.model.hidden import SINCE
from loadstone.model.schedule import Schedule
from loadstone.model.source import Python
from loadstone.model.table import Declaration, Table
from loadstone.project import rules
from loadstone.project.document import Document, read_text
from loadstone.project.settings import Settings

_HEADER = re.compile(r"/\* ?---[ \t]*(.*?)--- ?\*/", re.DOTALL)
EDGE_DIALECT = "duckdb"
_SUFFIXES = (".yml", ".yaml", ".sql")


def read_tables(root: Path, settings: Settings) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    problems = []
    for path in sorted((root / "tables").rglob("*")):
        file = path.relative_to(root)
        if path.suffix.lower() not in _SUFFIXES or any(part.startswith(".") for part in file.parts):
            continue
        try:
            table = _read_table(root, file, settings)
            if table.name in tables:
                raise ProjectError(f"{table.file}:1: {tables[table.name].file} declares {table.name} too. Keep one.")
            tables[table.name] = table
        except ProjectError as error:
            problems.append(str(error))
    if problems:
        raise ProjectError("\n".join(problems))
    return tables


def declare(name: str, keys: dict[str, Any], dialect: str) -> Table:
    """A table whose declaration is given in Python, and whose rows are handed over directly."""
    return _table(name, Document(name, keys), None, dialect)


def _read_table(root: Path, path: Path, settings: Settings) -> Table:
    file = path.as_posix()
    if len(path.parts) != 3:
        raise ProjectError(f"{file}:1: a table's file is tables/SCHEMA/NAME{path.suffix}. Move it there.")
    name, text = f"{path.parent.name}.{path.stem}", read_text(root, file)
    if path.suffix.lower() == ".sql":
        # Blank lines in the header's place keep the query's line numbers.
        query = _HEADER.sub(lambda header: "\n" * header[0].count("\n"), text, count=1)
        return _table(name, _header(text, file), query, settings.dialect, settings.schedule)
    table = _table(name, Document.parse(text, file), None, settings.dialect, settings.schedule)
    if not table.source and table.kind != "calendar":
        raise ProjectError(f"{table.place()}: say where the rows come from, as in `from: landing/{{date}}.csv`.")
    return table


def _header(sql: str, file: str) -> Document:
    if header := _HEADER.search(sql):
        return Document.parse("\n" * sql.count("\n", 0, header.start(1)) + header[1], file)
    if opening := re.search(r"^\s*/\* ?---[ \t]*$", sql, re.MULTILINE):
        line = sql.count("\n", 0, opening.end()) + 1
        raise ProjectError(f"{file}:{line}: the header that starts here must end with ---*/")
    return Document(file)


def _table(name: str, document: Document, query: str | None, dialect: str, schedule: Schedule | None = None) -> Table:
    declared = document.validate(Declaration)
    keys = {key: getattr(declared, key) for key in declared.model_fields_set}
    table = Table.model_construct(**keys, name=name.lower(), query=query, file=document.file, lines=document.lines)
    table = _scheduled(table, table.schedule or schedule, dialect)
    if (table.follows_changes or table.by_interval) and "kind" not in keys:
        table = table.model_copy(update={"kind": "append" if table.by_interval else "upsert"})
    table = table.model_copy(update={"uses": _uses(table, dialect)})
    rules.enforce(table)
    return _ordered_by_source(table)


def _scheduled(table: Table, schedule: Schedule | None, dialect: str) -> Table:
    sql, has_parameters = table.query or (table.database and table.database.query) or "", False
    if re.search(":(start|end)", sql, re.IGNORECASE):
        from loadstone.sql.parameters import Parameters

        has_parameters = bool(Parameters.of(sql, dialect).places)
    if has_parameters and not schedule:
        raise ProjectError(f"{table.place('from')}: :start and :end need a `schedule`, here or in loadstone.yml.")
    if schedule and (has_parameters or isinstance(table.source, Python)):
        return table.model_copy(update={"schedule": schedule, "by_interval": True})
    return table


def _ordered_by_source(table: Table) -> Table:
    """A stream's rows count in their order, from their commit. A cursor's `version` counts since a key's return."""
    is_stream = table.database is not None and table.database.cdc
    if is_stream:
        table = table.model_copy(update={"ties": "last"})
    if (is_stream and table.kind == "history") or (table.follows_changes and table.version):
        version = (SINCE, *table.version)
        table = table.model_copy(update={"version": version, "uses": table.uses | {"version": frozenset(version)}})
    return table


def _uses(table: Table, dialect: str) -> dict[str, frozenset[str]]:
    uses = {
        key: frozenset(getattr(table, key) or ())
        for key in ("key", "version", "type1", "mutable", "exclude", "distribute_by", "order_by")
    }
    uses["indexes"] = frozenset(name for index in table.indexes for name in index)
    if isinstance(table.unknown_row, dict):
        uses["unknown_row"] = frozenset(table.unknown_row)
    uses |= {f"lookups.{name}.by": frozenset(lookup.by) for name, lookup in table.lookups.items()}
    uses |= {f"checks.{index}": frozenset(check.columns) for index, check in enumerate(table.checks)}
    for path, expression in _expressions(table):
        # sqlglot takes a fifth of a second to import, and a project of plain files does without it.
        from loadstone.sql.query import columns_in

        try:
            uses[path] = uses.get(path, frozenset()) | columns_in(
                expression, EDGE_DIALECT if _runs_at_edge(table, path) else dialect
            )
        except ValueError as error:
            raise ProjectError(f"{table.place(path)}: cannot read `{expression}` as SQL: {error}") from None
    return uses


def _runs_at_edge(table: Table, path: str) -> bool:
    return table.query is None and path.startswith(("where", "deleted", "computed"))


def _expressions(table: Table) -> Iterator[tuple[str, str]]:
    found = [("where", table.where), ("deleted", table.deleted)]
    found += [(f"computed.{name}", sql) for name, sql in table.computed.items()]
    found += [(f"lookups.{name}.at", lookup.at) for name, lookup in table.lookups.items()]
    for index, check in enumerate(table.checks):
        found.append((f"checks.{index}.where", check.where if check.keyword != "query" else None))
        if isinstance(check, Assert):
            found.append((f"checks.{index}.assert", check.condition))
        if isinstance(check, Spike):
            found += [(f"checks.{index}.spike", sql) for sql in (check.spike.measure, *check.spike.per)]
    return ((path, sql) for path, sql in found if sql is not None)
