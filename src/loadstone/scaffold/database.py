"""Draft a connection, and a declaration for each of a database's tables."""

import json
import re
from collections import Counter
from contextlib import closing, suppress

from loadstone.intake import databases
from loadstone.intake.databases.server import Relation, Server
from loadstone.model.errors import EngineError, ProjectError
from loadstone.model.types import is_time, snake_case
from loadstone.project.document import parse
from loadstone.project.settings import FILE
from loadstone.scaffold.scalars import scalar

_PASSWORD = re.compile(r"(?<=://)([^:/@]*):[^/]*(?=@)|(?<=[?&])\w*password=[^&]*&?")
_CHANGE_TIMES = re.compile(r"(last_)?(updated?|modified|changed)(_at|_on|_date|_time)?")


def draft(url: str, settings: str) -> dict[str, str]:
    """The files, with `settings` as it is to be."""
    with closing(databases.connect(url)) as server:
        is_mysql = server.dialect == "mysql"
        name = snake_case(re.sub(r"\?.*", "", url).partition("://")[2].partition("/")[2]) or "source"
        relations = [
            relation
            for relation in server.relations()
            if not relation.is_view and relation.schema != "_loadstone"
            if not is_mysql or server.default_schema in (None, relation.schema)
        ]
        if not relations:
            raise ProjectError("This user sees no table in that database.")
        uses = Counter(snake_case(relation.name) for relation in relations)
        files = {FILE: _with_connection(settings, name, url)}
        for relation in relations:
            stem = snake_case(relation.name if uses[snake_case(relation.name)] == 1 else str(relation)) or "data"
            while f"tables/ods/{stem}.yml" in files:
                stem += "_"
            files[f"tables/ods/{stem}.yml"] = _declaration(server, name, relation)
    return files


def _declaration(server: Server, connection: str, relation: Relation) -> str:
    lines = ["from:", f"  connection: {scalar(connection)}", f"  table: {scalar(str(relation))}"]
    keys = server.unique_keys(relation)
    if not keys:
        return "\n".join([*lines, "# It has no primary key, so each run keeps its newest snapshot.", ""])
    lines.append("  # Each run reads it whole. To read only its changes, add:")
    with suppress(EngineError):
        for column in server.columns(f"{server.qualified(relation)} AS _source"):
            if is_time(column.type) and _CHANGE_TIMES.fullmatch(snake_case(column.name)):
                lines.append(f"  # cursor: {scalar(column.name)}  # or:")
    key = ", ".join(scalar(snake_case(name)) for name in keys[0])
    return "\n".join([*lines, "  # cdc: true", f"key: {f'[{key}]' if len(keys[0]) > 1 else key}", ""])


def _with_connection(settings: str, name: str, url: str) -> str:
    """The password is left to the environment."""
    if name in (parse(settings, FILE).values.get("connections") or ()):
        return settings
    bare = _PASSWORD.sub(lambda found: found[1] or "", url).rstrip("?&")
    entry = [f"{scalar(name)}:", f"  url: {json.dumps(bare)}"]
    if bare != url:
        entry.append(f"  password: ${{{name.upper()}_PASSWORD}}")
    if not re.search(r"^connections *:", settings, re.MULTILINE):
        if settings and not settings.endswith("\n"):
            settings += "\n"
        settings += "connections:\n"
    if not (block := re.search(r"^connections *: *(?:#.*)?\n(?=( *))", settings, re.MULTILINE)):
        raise ProjectError(f"Add the connection {name} under `connections` in {FILE}, and draft again.")
    lines = "".join(f"{block[1] or '  '}{line}\n" for line in entry)
    return settings[: block.end()] + lines + settings[block.end() :]
