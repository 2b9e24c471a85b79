"""A project: its tables, and what each one reads."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

from loadstone.model.checks import BadRows
from loadstone.model.errors import ProjectError, nearest
from loadstone.model.table import Table
from loadstone.project.files import read_tables
from loadstone.project.outlines import Outline, Outlines
from loadstone.project.settings import Settings

if TYPE_CHECKING:
    from loadstone.sql.query import Query

THIS = "this"


class Project:
    def __init__(self, root: Path, settings: Settings, tables: dict[str, Table] | None = None) -> None:
        self.root = root
        self.settings = settings
        self.dialect = settings.dialect
        self._outlines = Outlines(root if tables is None else None)
        self.tables = read_tables(root, settings, self._outlines) if tables is None else tables
        for table in self.tables.values():
            if table.database and (name := table.database.connection) not in settings.connections:
                hint = nearest(name, settings.connections) or "Add it under `connections`."
                raise ProjectError(
                    f"{table.place('from', 'connection')}: loadstone.yml has no connection {name}. {hint}"
                )
        self.reads = {name: self._reads(table) for name, table in self.tables.items()}
        """For each table, all the others that it names, each with the `FILE:LINE` that names it."""
        self.order = self._order()
        self.volatile = {name: self._why_volatile(table) for name, table in self.tables.items() if table.follows_query}
        """For each query, why its result can change though no input does."""
        self._outlines.keep()

    def parse(self, sql: str) -> "Query":
        return self._outlines.parse(sql, self.dialect)

    def outline(self, sql: str) -> Outline:
        return self._outlines.of_query(sql, self.dialect)

    def table(self, name: str) -> Table:
        if name.lower() not in self.tables:
            raise ProjectError(f"The project has no table {name}. {nearest(name, self.tables)}")
        return self.tables[name.lower()]

    def parents(self, name: str) -> list[str]:
        """The project's tables that must load before this one."""
        return [other for other in self.reads[name] if other in self.tables]

    def children(self, name: str) -> list[str]:
        return [other for other in self.tables if name in self.reads[other]]

    def queried(self, name: str) -> list[str]:
        """The tables, declared or not, that a table's query names."""
        table = self.tables.get(name)
        if table is None or table.query is None:
            return []
        return list(dict.fromkeys([*self.outline(table.query).tables, *table.depends_on]))

    def through_views(self, names: Iterable[str]) -> list[str]:
        """These tables, and those that the views among them read."""
        return closure(names, lambda name: self.queried(name) if self.is_view(name) else [])

    def is_view(self, name: str) -> bool:
        return name in self.tables and self.tables[name].kind == "view"

    def inputs(self, name: str) -> list[str]:
        """The tables that decide a table's rows: those of its query, its lookups, and a query's rejecting checks."""
        if (table := self.tables.get(name)) is None:
            return []
        rejecting = (check for check in table.checks if check.otherwise == "reject" and table.follows_query)
        judges = (other for check in rejecting for other in check.reads if other != name)
        return [*self.queried(name), *(lookup.table for lookup in table.lookups.values()), *judges]

    def followed(self, name: str) -> list[str]:
        """The inputs whose changes reach a table. A published interval stays as it is, but for its lookups."""
        table = self.tables.get(name)
        return [lookup.table for lookup in table.lookups.values()] if table and table.by_interval else self.inputs(name)

    def checked_against(self, name: str) -> list[str]:
        """The stored tables whose rows a table's checks read."""
        checks = self.tables[name].checks if name in self.tables else ()
        named = self.through_views(other for check in checks if check.keyword != "fresh" for other in check.reads)
        return [other for other in named if other in self.tables and other != name and not self.is_view(other)]

    def stepped_inputs(self, name: str) -> list[str]:
        """The inputs whose every dated state a table has to see. Looked-up columns have no history of their own."""
        table = self.tables.get(name)
        if table and table.kind == "history":
            return self.queried(name) if table.follows_query else []
        return self.followed(name)

    @cached_property
    def stepwise(self) -> set[str]:
        """The tables that load one date at a time: each history of a query, and all that it is made from."""
        histories = (t.name for t in self.tables.values() if t.kind == "history" and t.follows_query)
        return set(closure(histories, lambda name: [*self.stepped_inputs(name), *self.checked_against(name)]))

    def select(self, selectors: Sequence[str]) -> list[str]:
        """The tables that `T`, `T+` (with its readers), `+T` (with its inputs) or `dm.*` name, in order."""
        chosen: set[str] = set()
        for selector in (part for text in selectors for part in text.split(",") if part.strip()):
            selector = selector.strip()
            pattern = selector.strip("+").lower()
            names = [name for name in self.tables if fnmatchcase(name, pattern)] or [self.table(pattern).name]
            chosen.update(closure(names, self.parents) if selector.startswith("+") else names)
            chosen.update(closure(names, self.children) if selector.endswith("+") else names)
        return [name for name in self.order if name in chosen or not selectors]

    def _reads(self, table: Table) -> dict[str, str]:
        reads = dict.fromkeys(table.depends_on, table.place("depends_on"))
        if table.query is not None:
            query = self.outline(table.query)
            if query.error and "depends_on" not in table.model_fields_set:
                line, cause = query.error
                way_out = (
                    "There is no templating: name each table as schema.table, and leave out incremental filters."
                    if "{{" in table.query or "{%" in table.query
                    else "Mend it or, if the warehouse can run it, list the tables that it reads under `depends_on`."
                )
                raise ProjectError(f"{table.file}:{line}: cannot read this SQL: {cause.rstrip('.')}. {way_out}")
            reads |= {name: f"{table.file}:{line}" for name, line in query.tables.items()}
        reads |= {lookup.table: table.place("lookups", name, "table") for name, lookup in table.lookups.items()}
        for index, check in enumerate(table.checks):
            named = self.outline(check.query).tables if isinstance(check, BadRows) else check.reads
            others = (name for name in named if name not in (THIS, table.name))
            reads = dict.fromkeys(others, table.place("checks", index)) | reads
        return reads

    def _why_volatile(self, table: Table) -> str | None:
        expressions = filter(None, [table.where, table.deleted, *table.computed.values()])
        texts = [*filter(None, [table.query]), *(f"SELECT {expression}" for expression in expressions)]
        return next(filter(None, (self.outline(text).volatile for text in texts)), None)

    def _order(self) -> list[str]:
        try:
            return list(TopologicalSorter({name: self.parents(name) for name in self.tables}).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise ProjectError(
                f"{self.reads[cycle[0]][cycle[1]]}: a cycle: {', which reads '.join(cycle)}. Remove one of these links."
            ) from None


def closure(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    reached = list(dict.fromkeys(start))
    seen = set(reached)
    for name in reached:
        found = [other for other in dict.fromkeys(neighbours(name)) if other not in seen]
        reached += found
        seen.update(found)
    return reached
