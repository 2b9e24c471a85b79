"""From written keys to a table."""

import re
from collections.abc import Iterator
from typing import Any

from loadstone.model.checks import Assert, Spike
from loadstone.model.errors import ProjectError
from loadstone.model.hidden import SINCE
from loadstone.model.schedule import Schedule
from loadstone.model.source import Python
from loadstone.model.table import Declaration, Table
from loadstone.model.written import Written
from loadstone.project import rules
from loadstone.project.outlines import Outlines
from loadstone.project.validation import validate

EDGE_DIALECT = "duckdb"


def declare(name: str, keys: dict[str, Any], dialect: str) -> Table:
    """A table whose declaration is given in Python, and whose rows are handed over directly."""
    table = drafted(name.lower(), Written(name, keys), None, dialect, None)
    return completed(table, dialect, Outlines())


def drafted(name: str, written: Written, query: str | None, dialect: str, schedule: Schedule | None) -> Table:
    """A table with its kind settled, whose keys may not yet go together."""
    declared = validate(written, Declaration, name)
    keys = {key: getattr(declared, key) for key in declared.model_fields_set}
    table = Table.model_construct(**keys, name=name, query=query, written=written)
    table = _scheduled(table, table.schedule or schedule, dialect)
    if (table.follows_changes or table.by_interval) and "kind" not in keys:
        table = table.model_copy(update={"kind": "append" if table.by_interval else "upsert"})
    return table


def completed(table: Table, dialect: str, outlines: Outlines) -> Table:
    table = table.model_copy(update={"uses": _uses(table, dialect, outlines)})
    rules.enforce(table)
    return _ordered_by_source(table)


def has_parameters(sql: str, dialect: str) -> bool:
    if not re.search(":(start|end)", sql, re.IGNORECASE):
        return False
    from loadstone.sql.parameters import Parameters

    return bool(Parameters.of(sql, dialect).places)


def _scheduled(table: Table, schedule: Schedule | None, dialect: str) -> Table:
    is_cut = has_parameters(table.query or (table.database and table.database.query) or "", dialect)
    if is_cut and not schedule:
        raise ProjectError(f"{table.place('from')}: :start and :end need a `schedule`, here or in loadstone.yml.")
    if schedule and (is_cut or isinstance(table.source, Python)):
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


def _uses(table: Table, dialect: str, outlines: Outlines) -> dict[str, frozenset[str]]:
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
        try:
            uses[path] = uses.get(path, frozenset()) | outlines.columns_in(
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
