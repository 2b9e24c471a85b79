"""The tables that a load read, as it saw them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from loadstone.derive.incremental import Input
from loadstone.model.hidden import VALID_FROM, is_hidden
from loadstone.model.table import Table
from loadstone.model.types import UNTYPED, Columns
from loadstone.run.arrive import output_names
from loadstone.run.context import Run
from loadstone.sql.query import Query
from loadstone.sql.text import carried, enclosed, listed, named, qualified
from loadstone.store.ledger import State
from loadstone.store.past import Past


@dataclass(frozen=True)
class Version:
    """A table at one moment, with its bookkeeping columns."""

    name: str
    columns: Columns
    rows: str
    past: Past | None = None
    """An outside table has none."""
    scene: "Scene | None" = None
    """What it shows, if it is a view."""

    @classmethod
    def stored(cls, past: Past) -> "Version":
        columns = past.state.layout.columns
        # As for any reader, a bare NULL stands for a column that has no type yet.
        shown = carried(columns) | {name: "NULL" for name, type_ in columns.items() if type_ == UNTYPED}
        return cls(past.name, columns, f"(SELECT {named(shown)} FROM {past.rows(columns)} AS t)", past)

    @property
    def table(self) -> Table:
        return Table.recalled(self.name, self.past.state.definition if self.past else {})

    @property
    def visible(self) -> list[str]:
        concealed = self.past.state.layout.concealed if self.past else ()
        return [name for name in self.columns if not is_hidden(name) and name not in concealed]

    @property
    def identity(self) -> list[str]:
        table = self.table
        return [] if table.kind == "append" else [*table.key, *([VALID_FROM] if table.kind == "history" else [])]

    def as_input(self, hidden: Collection[str]) -> Input:
        names, table = [*self.visible, *(name for name in self.columns if name in hidden)], self.table
        rows = f"(SELECT {listed(names)} FROM {self.rows} AS t)"
        key = () if table.nullable_key or table.has_unknown_row else tuple(self.identity)
        size = self.past.state.rows if self.past else 0
        # It counts as changed, or a part of the query that cannot be read would be taken for a constant.
        return Input({name: self.columns[name] for name in names}, rows, key, size, before=rows)


@dataclass(frozen=True)
class Scene:
    run: Run
    revisions: Mapping[str, int]
    now: datetime
    _versions: dict[str, Version] = field(default_factory=dict)

    @classmethod
    def present(cls, run: Run) -> "Scene":
        return cls(run, {name: run.ledger.revision(name) for name in run.ledger.states}, run.now)

    @classmethod
    def of(cls, run: Run, state: State) -> "Scene":
        return cls(run, state.inputs, state.at.astimezone(run.now.tzinfo))

    def version(self, name: str) -> Version:
        if name not in self._versions:
            self._versions[name] = self._version(name)
        return self._versions[name]

    def query(self, text: str) -> Query:
        """With its clock stopped."""
        query = self.run.project.parse(text)
        return self.run.project.parse(query.rewritten({}, self.now))

    def outputs(self, query: Query) -> list[str]:
        return output_names(self.run.engine.columns_of(self._bound(query)))

    def _bound(self, query: Query) -> str:
        return query.bind({name: self.version(name).as_input(query.hidden).rows for name in query.tables}, None)

    def _version(self, name: str) -> Version:
        engine = self.run.engine
        past = Past.at(engine, self.run.ledger, name, self.revisions[name]) if name in self.revisions else None
        if past is None:
            return Version(name, engine.describe(qualified(name)), qualified(name))
        if past.state.definition["kind"] != "view":
            return Version.stored(past)
        query = self.query(past.state.definition["query"])
        rows = engine.renamed(enclosed(self._bound(query)), self.outputs(query))
        return Version(name, engine.describe(rows), rows, past, self)
