"""The changes of other tables that foreign keys carry on to a table. InnoDB does that without logging it."""

import re
from collections.abc import Iterator

from loadstone.intake.databases.server import Relation, Server
from loadstone.model.errors import EngineError

_NAME = r'`(?:[^`]|``)+`|"(?:[^"]|"")+"|[\w$]+'
_REFERENCE = re.compile(rf" FOREIGN KEY \(.*\) REFERENCES (?:({_NAME})\.)?({_NAME}) \((.*)")


def cascades(server: Server, relation: Relation) -> set[tuple[Relation, str]]:
    """Each such table with DELETE, UPDATE or both."""
    found: set[tuple[Relation, str]] = set()
    children = [relation]
    for child in children:
        for parent, change in _references(server, child):
            found.add((parent, change))
            if parent not in children:
                children.append(parent)
    return found


def _references(server: Server, child: Relation) -> Iterator[tuple[Relation, str]]:
    # MariaDB's information_schema hides foreign keys from a user who may only select.
    try:
        definition = server.query(f"SHOW CREATE TABLE {server.qualified(child)}")[0][1]
    except EngineError as error:
        raise EngineError(f"{error} `cdc` has to see the foreign keys of {child}. Grant SELECT on it.") from None
    for schema, name, rules in _REFERENCE.findall(definition):
        for change in re.findall(r"ON (DELETE|UPDATE) (?:CASCADE|SET)", rules):
            yield Relation(_unquoted(schema) if schema else child.schema, _unquoted(name)), change


def _unquoted(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '`"' else name
