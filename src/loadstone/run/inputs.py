"""The rest of the warehouse as one table sees it: each input at a revision, and what has changed in it."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from loadstone.derive.join import Dimension
from loadstone.derive.lookups import Lookups
from loadstone.model.errors import ProjectError, StatementError, nearest
from loadstone.model.hidden import IS_CURRENT
from loadstone.model.table import Table
from loadstone.model.types import UNTYPED, Columns
from loadstone.project.graph import THIS, closure
from loadstone.run.context import Run
from loadstone.sql.text import enclosed, qualified, quote
from loadstone.store.ledger import Revision
from loadstone.store.published import Published
from loadstone.store.target import UNKNOWN_SURROGATE

if TYPE_CHECKING:
    from loadstone.sql.query import Query


class Inputs:
    def __init__(self, run: Run, table: Table, revisions: Mapping[str, int] | None = None) -> None:
        self.run = run
        self.table = table
        self.now = run.now
        project, state = run.project, run.ledger.states.get(table.name)
        self.names = project.through_views(project.inputs(table.name))
        self.outside = [name for name in self.names if name not in project.tables]
        self.revisions = {name: run.ledger.revision(name) for name in self.names if name in project.tables}
        self.revisions |= revisions or {}
        stepped = project.through_views(project.stepped_inputs(table.name))
        self.stepped = [name for name in stepped if name in project.tables]
        self.seen = state.inputs if state else {}
        self.is_stale = bool(state and state.stale)
        self.is_loading = False
        self.expected: Collection[str] = ()
        """For a plan: the inputs to count as changed, though they have not changed yet."""

    def published(self, name: str, extra: Collection[str] = ()) -> Published:
        engine, ledger = self.run.engine, self.run.ledger
        return Published(engine, ledger, name, self.revisions.get(name) or ledger.revision(name), extra)

    def unseen(self, name: str) -> list[Revision]:
        return self.run.ledger.between(name, self.seen.get(name, 0), self.revisions[name])

    @property
    def as_last_seen(self) -> dict[str, int]:
        return {name: self.seen.get(name, revision) for name, revision in self.revisions.items()}

    @property
    def undone(self) -> int | None:
        """The earliest load upstream that was undone since the table last read its inputs."""
        return min(
            (r.undoes for name in self.seen.keys() & self.revisions for r in self.unseen(name) if r.undoes),
            default=None,
        )

    @property
    def is_repaired(self) -> bool:
        return any(revision.repairs for name in self.seen.keys() & self.revisions for revision in self.unseen(name))

    def changed(self, names: Collection[str]) -> list[str]:
        """Those of some tables, and of the tables behind the views among them, that differ from when last seen."""
        declared = (name for name in self.run.project.through_views(names) if name in self.revisions)
        return [name for name in declared if self.published(name).changed_since(self.seen.get(name, 0))]

    def unsteady(self, names: Collection[str]) -> str | None:
        """Why what these tables hold can change without a load, if it can."""
        for name in self.run.project.through_views(names):
            if name in self.outside:
                return f"it reads the outside table {name}"
            if self.run.project.is_view(name) and (reason := self.run.project.volatile[name]):
                return f"in the view {name}, {reason}"
        return None

    def query_of(self, name: str) -> "Query":
        return self.run.project.parse(self.run.project.tables[name].query or "")

    def rows(self, name: str, extra: Collection[str] = ()) -> str:
        project = self.run.project
        if project.is_view(name):
            return enclosed(self.select(project.tables[name].query or "", self.now))
        return self.published(name, extra).rows if name in project.tables else qualified(name)

    def select(self, sql: str, now: datetime | None, given: Mapping[str, str] | None = None) -> str:
        """A user's query, reading each of the project's tables at its revision."""
        project, query, given = self.run.project, self.run.project.parse(sql), given or {}
        declared = (name for name in query.tables if name in project.tables and name not in given)
        # A stored view has to go on reading other views by name, with the clock running.
        relations = {name: self.rows(name, query.hidden) for name in declared if now or not project.is_view(name)}
        return query.bind({**relations, **given}, now)

    def members(self, name: str, extra: Collection[str] = ()) -> str:
        other, rows = self.run.project.tables.get(name), self.rows(name, extra)
        if other and other.surrogate and other.has_unknown_row:
            return f"(SELECT * FROM {rows} AS m WHERE {quote(other.surrogate)} <> {UNKNOWN_SURROGATE})"
        return rows

    def current(self, name: str) -> str:
        other = self.run.project.tables.get(name)
        is_current = IS_CURRENT if other and other.kind == "history" else "TRUE"
        return f"(SELECT * FROM {self.members(name)} AS c WHERE {is_current})"

    def bind(self, expression: str, columns: Columns, dialect: str | None = None) -> str:
        """A user's expression over a row of `columns`, ready to stand in a statement."""
        from loadstone.sql.query import bind_scalar

        untyped = [name for name, type_ in columns.items() if type_ == UNTYPED]
        return bind_scalar(expression, dialect or self.run.project.dialect, self.now, untyped)

    def bind_query(self, sql: str, this: str) -> str:
        return enclosed(self.select(sql, self.now, {THIS: this, self.table.name: this}))

    def freshness(self, table: str) -> datetime | None:
        # A table that is catching up is judged once it has taken all that waits.
        return self.now if self.is_loading and table == self.table.name else freshness(self.run, table)

    def lookups(self, values: Columns) -> Lookups:
        dimensions = {lookup.table: self._dimension(lookup.table) for lookup in self.table.lookups.values()}
        return Lookups(self.run.engine, self.table, values, dimensions, self.bind)

    def _dimension(self, name: str) -> Dimension:
        rows, changed = self.rows(name), bool(self.is_stale or self.changed([name]) or self.unsteady([name]))
        if name in self.outside or self.run.project.is_view(name):
            return Dimension(rows, self.run.engine.describe(rows), changed=changed)
        published, seen = self.published(name), self.seen.get(name, 0)
        has_feed = published.has_feed_since(seen) and not self.is_stale
        feed = (published.added_since(seen), published.removed_since(seen)) if has_feed else None
        return Dimension(rows, published.columns, self.run.project.tables[name], changed, feed)


def freshness(run: Run, name: str) -> datetime | None:
    """The end of a table's newest published delivery. A query is as fresh as the freshest table that it comes from."""
    project = run.project

    def queried(other: str) -> list[str]:
        return project.queried(other) if other in project.tables and project.tables[other].follows_query else []

    upstream = [other for other in closure([name], queried) if other in project.tables]
    sources = [
        other for other in upstream if not (project.tables[other].follows_query or project.tables[other].is_derived)
    ]
    deliveries = [delivery for source in sources for delivery in run.ledger.published(source)]
    if sources or name not in run.ledger.states:
        return max((delivery.until or delivery.time for delivery in deliveries), default=None)
    return run.ledger.states[name].at


def require_known(run: Run, names: Collection[str]) -> None:
    """Refuse a table that is neither declared nor in the warehouse."""
    project = run.project
    for name in names:
        for other, place in project.reads[name].items():
            if other not in project.tables and other not in run.ledger.present and not _is_readable(run, other):
                hint = nearest_table(other, [*project.tables, *run.ledger.present])
                raise ProjectError(f"{place}: no table {other} is declared or in the warehouse. {hint}")


def nearest_table(name: str, tables: Collection[str]) -> str:
    """A name that only lacks its schema is the nearest."""
    known = [each for each in tables if not each.startswith("_")]
    return nearest(next((each for each in known if each.endswith(f".{name}")), name), known)


def not_loaded(run: Run, name: str) -> list[str]:
    """Of a table and the project's tables that it needs, those that have had no load."""
    return [each for each in (name, *run.project.parents(name)) if each not in run.ledger.states]


def _is_readable(run: Run, name: str) -> bool:
    """The engine may find a table in its default schema, among its own, or in another catalog."""
    try:
        return bool(run.engine.describe(qualified(name)))
    except StatementError:
        return False
