"""The project's names, for the shell to complete. A project with a slip in it still gives those that can be read."""

import re
from collections.abc import Iterable
from pathlib import Path

import click


def tables(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from loadstone.project.files import table_names

    # A selector may start with `+`, and follow a comma.
    start = max(typed.rfind("+"), typed.rfind(",")) + 1
    return [typed[:start] + name for name in _starting(table_names(_root(context)), typed[start:].lower())]


def environments(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from loadstone.project.settings import environment_names

    return _starting(environment_names(_root(context)), typed)


def _root(context: click.Context) -> Path:
    return context.params.get("project") or Path()


def _starting(names: Iterable[str], typed: str) -> list[str]:
    # Bash puts a completion on the command line as it is, so one that would need quotes is not offered.
    return sorted(name for name in names if name.startswith(typed) and re.fullmatch(r"[\w.-]+", name))
