"""From the files under `tables/` to tables."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from loadstone.model.errors import ProjectError
from loadstone.model.table import Table
from loadstone.model.written import Written
from loadstone.project import for_each, rules
from loadstone.project.declarations import completed, drafted, has_parameters
from loadstone.project.defaults import Defaults
from loadstone.project.document import parse, read_text
from loadstone.project.outlines import Outlines
from loadstone.project.settings import Settings

_OPENING, _CLOSING = re.compile(r"/\* ?---[ \t]*"), re.compile(r"--- ?\*/")
_SUFFIXES = (".yml", ".yaml", ".sql")
_MOST_TOLD = 20


@dataclass(frozen=True)
class _File:
    name: str
    """That of its table, which may have placeholders."""
    written: Written
    query: str | None = None


def read_tables(root: Path, settings: Settings, outlines: Outlines) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    defaults, problems = Defaults(settings.patterns), []
    for path in _table_files(root):
        try:
            for table, place in _tables(_read(root, path), settings, defaults, outlines):
                if other := tables.get(table.name):
                    raise ProjectError(f"{place}: {other.file} declares {table.name} too. Keep one.")
                tables[table.name] = table
        except ProjectError as error:
            problems.append(str(error))
    if problems := problems or list(defaults.idle(tables)):
        more = [f"And {len(problems) - _MOST_TOLD:,} more."] * (len(problems) > _MOST_TOLD)
        raise ProjectError("\n".join([*dict.fromkeys(problems[:_MOST_TOLD]), *more]))
    return tables


def table_names(root: Path) -> Iterator[str]:
    """As many as can be told, with no more reading than that takes."""
    for path in _table_files(root):
        with suppress(ProjectError):
            name = _name(path)
            items = for_each.items(_read(root, path).written) if "{" in name else [for_each.Item()]
            yield from (item.text(name, "").lower() for item in items)


def _name(path: Path) -> str:
    if len(path.parts) != 3:
        raise ProjectError(f"{path.as_posix()}:1: a table's file is tables/SCHEMA/NAME{path.suffix}. Move it there.")
    return f"{path.parent.name}.{path.stem}"


def _table_files(root: Path) -> Iterator[Path]:
    for path in sorted(path.relative_to(root) for path in (root / "tables").rglob("*")):
        if path.suffix.lower() in _SUFFIXES and not any(part.startswith(".") for part in path.parts):
            yield path


def _read(root: Path, path: Path) -> _File:
    file = path.as_posix()
    name, text = _name(path), read_text(root, file)
    if path.suffix.lower() != ".sql":
        return _File(name, parse(text, file))
    if (opening := _OPENING.search(text)) and (closing := _CLOSING.search(text, opening.end())):
        before, header, after = text[: opening.start()], text[opening.end() : closing.start()], text[closing.end() :]
        # Blank lines in the header's place keep the query's line numbers.
        query = before + "\n" * header.count("\n") + after
        return _File(name, parse("\n" * before.count("\n") + header, file), query)
    if opening := re.search(r"^[ \t]*/\* ?---[ \t]*$", text, re.MULTILINE):
        line = text.count("\n", 0, opening.end()) + 1
        raise ProjectError(f"{file}:{line}: the header that starts here must end with ---*/")
    return _File(name, Written(file, {}, 1), text)


def _tables(file: _File, settings: Settings, defaults: Defaults, outlines: Outlines) -> Iterator[tuple[Table, str]]:
    """Each table of a file, with the place that brings it about."""
    written, top = file.written, f"{file.written.file}:1"
    placeholder = for_each.PLACEHOLDER.search(file.name)
    if "for_each" not in written.values:
        if placeholder:
            raise ProjectError(f"{top}: the file's name has {placeholder[0]}, so it needs a `for_each`.")
        yield _table(file, for_each.Item(), settings, defaults, outlines), top
        return
    items = for_each.items(written)
    if not placeholder:
        place = written.place(["for_each"])
        raise ProjectError(f"{place}: each table needs its own name. Put {{name}} in the file's name.")
    for_each.require_plain(file.query or "", written.file, items[0])
    shared = {key: value for key, value in written.values.items() if key != "for_each"}
    for item in items:
        own = replace(file, name=item.text(file.name, top), written=replace(written, values=item.fill(shared)))
        yield _table(own, item, settings, defaults, outlines), item.place
    for problem in for_each.unused(items):
        raise ProjectError(problem)


def _table(file: _File, item: for_each.Item, settings: Settings, defaults: Defaults, outlines: Outlines) -> Table:
    name, own, dialect = file.name.lower(), file.written.values, settings.dialect

    def draft(keys: dict[str, object]) -> Table:
        return drafted(name, replace(file.written, values=keys), file.query, dialect, settings.schedule)

    inheritance = defaults.for_table(name)
    keys = inheritance.under(own, file.query is not None, has_parameters(file.query or "", dialect), item.fill)
    table = draft(keys)
    unsuited = rules.inapplicable(table)
    inheritance.settle(unsuited)
    if left_out := {key for key in keys if key in unsuited and own.get(key) is None}:
        table = draft({key: value for key, value in keys.items() if key not in left_out})
    table = completed(table, dialect, outlines)
    if file.query is None and not table.source and table.kind != "calendar":
        raise ProjectError(f"{table.place()}: say where the rows come from, as in `from: landing/{{date}}.csv`.")
    return table
