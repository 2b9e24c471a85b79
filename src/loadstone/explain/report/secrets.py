"""Keep passwords and functions' arguments out of a page that gets passed around."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from loadstone.model.errors import ProjectError
from loadstone.model.fields import with_variables
from loadstone.model.secrets import MASK, UNMISTAKABLE, VARIABLE, in_urls, pattern_of, with_urls_masked
from loadstone.model.source import Python
from loadstone.model.table import Table
from loadstone.project import Project

# An argument such as `EUR` or `2026` is no key, and masking it everywhere would garble other tables' text.
_SHORTEST_OWN = 4


class Secrets:
    def __init__(self, project: Project) -> None:
        self._root = f"{project.root}{os.sep}"
        arguments = (value for table in project.tables.values() for value in _arguments(table))
        self._everywhere = {*_passwords(project), *(value for value in arguments if len(value) >= UNMISTAKABLE)}
        self._patterns = {
            name: pattern_of(self._everywhere | {value for value in _arguments(table) if len(value) >= _SHORTEST_OWN})
            for name, table in project.tables.items()
        }

    def mask(self, table: str, text: str) -> str:
        """Some text of a table's, without secrets and without the path of the project's folder."""
        return with_urls_masked(self._patterns[table].sub(MASK, text.replace(self._root, "")))


def _passwords(project: Project) -> Iterator[str]:
    connections = project.settings.connections.values()
    for url in _values([project.settings.warehouse, *(each.url for each in connections)]):
        yield from in_urls(url)
    yield from _values([each.password for each in connections])


def _arguments(table: Table) -> Iterator[str]:
    if isinstance(table.source, Python):
        yield from _values(table.source.args)
        yield from (os.environ.get(name, "") for name in VARIABLE.findall(str(table.source.args)))


def _values(declared: Any) -> Iterator[str]:
    """Each value within, with its variables filled in. One that names an unset variable cannot be known."""
    if isinstance(declared, dict | list):
        for item in declared.values() if isinstance(declared, dict) else declared:
            yield from _values(item)
    elif declared is not None and not isinstance(declared, bool):
        with suppress(ProjectError):
            yield with_variables(str(declared), "")
