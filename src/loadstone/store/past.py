"""The warehouse as it was after an earlier load."""

from dataclasses import dataclass
from functools import cached_property

from loadstone.engines.base import Engine
from loadstone.model.errors import ProjectError
from loadstone.model.hidden import MARK, REV, REV_TO, Mark
from loadstone.model.types import Columns
from loadstone.sql.text import literal, named, qualified, quote, union_all
from loadstone.store import schema
from loadstone.store.closing import departed
from loadstone.store.ledger import Ledger, State


@dataclass(frozen=True)
class Past:
    """One table at one of its revisions."""

    engine: Engine
    ledger: Ledger
    name: str
    revision: int

    @classmethod
    def after(cls, engine: Engine, ledger: Ledger, name: str, load: int) -> "Past | None":
        """The table as it stood once a load of any table was published, or None if it was not there yet."""
        position = ledger.position(load)
        return cls._last(engine, ledger, name, [r.load for r in ledger.revisions[name] if r.position <= position])

    @classmethod
    def at(cls, engine: Engine, ledger: Ledger, name: str, revision: int) -> "Past | None":
        """The table after the last of its own loads up to that number."""
        return cls._last(engine, ledger, name, [r.load for r in ledger.revisions[name] if r.load <= revision])

    @classmethod
    def _last(cls, engine: Engine, ledger: Ledger, name: str, loads: list[int]) -> "Past | None":
        if not loads and (horizon := ledger.horizon(name)):
            raise pruned(name, horizon)
        return cls(engine, ledger, name, loads[-1]) if loads else None

    @cached_property
    def state(self) -> State:
        """Its definition, columns and inputs' revisions then."""
        if self.revision == self.ledger.revision(self.name):
            return self.ledger.states[self.name]
        (text,) = self.engine.one(f"SELECT state FROM {qualified(schema.COMMITS)} WHERE load_id = {self.revision}")
        return State.parse(text)

    def rows(self, columns: Columns | None = None) -> str:
        """Some of `state.layout.columns`; by default those that a reader sees. A view has none."""
        now, since = self.ledger.states[self.name], self.state.since
        table, wanted = (
            self.name if now.since == since else None,
            self.state.layout.visible if columns is None else columns,
        )
        names = map(self.state.layout.physical, wanted)
        return self._as_of(
            table, departed(self.engine, self.state, names, table, schema.journal(self.name, since)), wanted
        )

    @property
    def observations(self) -> str:
        """All that had been observed. For `append`, that is its rows."""
        layout = self.state.layout
        columns = {name: layout.columns[name] for name in layout.observed}
        shown = f"SELECT * FROM {self.rows(columns)} AS t WHERE {MARK} = {literal(Mark.ROW)}"
        if self.state.definition["kind"] == "append":
            return f"({shown})"
        # The aside outlives a rebuilding of its table, and so has the newest names.
        aside = self._as_of(
            schema.aside(self.name), qualified(schema.aside_journal(self.name)), columns, self.ledger.states[self.name]
        )
        return union_all([shown, f"SELECT * FROM {aside} AS a"])

    def _as_of(self, table: str | None, journal: str, wanted: Columns, naming: State | None = None) -> str:
        layout = (naming or self.state).layout
        # Columns may have been widened since.
        typed = named({name: self.engine.cast(quote(layout.physical(name)), type_) for name, type_ in wanted.items()})
        written = f"{REV} <= {self.revision}"
        parts = [f"SELECT {typed} FROM {qualified(table)} WHERE {written}"] if table else []
        return union_all([*parts, f"SELECT {typed} FROM {journal} AS j WHERE {written} AND {REV_TO} > {self.revision}"])


def pruned(name: str, horizon: int) -> ProjectError:
    return ProjectError(
        f"The past of {name} reaches back to load {horizon}. What came before is older than `undo_window`, and is gone."
    )
