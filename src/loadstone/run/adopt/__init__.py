"""Start a table from an existing one. That is a load like any other, of one delivery which nothing replaces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

from loadstone.intake import columns
from loadstone.intake.reading.settings import pinned_types
from loadstone.intake.shape import Rows, of_result, pin
from loadstone.model.errors import ProjectError
from loadstone.model.hidden import is_hidden
from loadstone.model.outcome import Finding, Outcome
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.model.types import TEXT, Columns, widen
from loadstone.run.adopt import cursor, old, rows
from loadstone.run.arrive import Arrival, outputs_of
from loadstone.run.attempt import Attempt
from loadstone.run.audit import audit
from loadstone.run.context import Run
from loadstone.run.holds import Verdict
from loadstone.run.inputs import Inputs, nearest_table, require_known
from loadstone.run.load import Load, compared, take_in
from loadstone.run.mend import Mended, all_or_none
from loadstone.run.redeclared import Redeclared, redeclared
from loadstone.run.step import Step
from loadstone.store.commit import Commit
from loadstone.store.ledger import State


def adopt(run: Run, table: Table, name: str, mapped: Mapping[str, str], until: str | None, dry_run: bool) -> Mended:
    name = _require_ready(run, table, name)
    run.engine.create_schema(table.name.partition(".")[0])

    def loads() -> Iterator[list[Outcome]]:
        with run.engine.staging():
            yield [_Adoption(run, table, name, mapped, until).carry_out()]

    return all_or_none(run, loads(), {}, dry_run)


def _require_ready(run: Run, table: Table, written: str) -> str:
    """Gives the old table's name as the warehouse lists it."""
    ledger, name = run.ledger, written.lower()
    if table.kind in ("view", "calendar"):
        raise ProjectError(f"{table.name} is a {table.kind}, and has no rows of its own to start from.")
    if name == table.name:
        raise ProjectError(f"The old table is never written. Declare the new one under another name than {name}.")
    if name not in ledger.present:
        raise ProjectError(f"The warehouse has no table {written}. {nearest_table(name, ledger.present)}")
    if (state := ledger.states.get(table.name)) is None:
        redeclared(table, ledger, run.project.settings.timezone)
    elif state.is_derived or ledger.published(table.name):
        undo = "" if table.follows_query else "undo its loads, the newest first; or "
        raise ProjectError(
            f"{table.name} has rows already, and only a new table can adopt others. To start again, {undo}"
            f"rename {table.file} and adopt under the new name."
        )
    require_known(run, [table.name])
    if missing := [each for each in run.project.parents(table.name) if each not in ledger.states]:
        raise ProjectError(
            f"{table.name} reads {missing[0]}, which is not loaded yet. "
            f"Load it first: loadstone run --select {','.join(f'+{each}' for each in missing)}"
        )
    return name


class _Adoption(Attempt):
    def __init__(self, run: Run, table: Table, name: str, mapped: Mapping[str, str], until: str | None) -> None:
        inputs, source = Inputs(run, table), table.database
        self._pinned, self._wanted = pinned_types(table, run.engine.edge), outputs_of(inputs)
        self._old = old.read(inputs, name, mapped, self._wanted)
        self._delivery = Delivery(next(run.ledger.delivery_ids), name, old.DAWN, adopted=True)
        if source and source.cursor and until is not None:
            self._delivery.position = cursor.position(run, source, self._old.values | self._pinned, until)
            until = None
        # Deliveries that were undone count for nothing any more, and wait again.
        earlier = run.ledger.deliveries.pop(table.name, [])
        reached, self._covered = cursor.covered(run, table, until)
        run.ledger.deliveries[table.name] = earlier
        if times := [time for time in (self._old.newest, reached) if time]:
            self._delivery.time = max(times).astimezone(old.DAWN.tzinfo) - timedelta(microseconds=1)

        run = replace(run, is_mending=True)
        step = Step([self._delivery], changes=Redeclared(rereads=table.name in run.ledger.states))
        super().__init__(run, table, step, Verdict.asked(run, table))
        self.inputs = Inputs(run, old.as_stored(table, self._old))
        self.outcome.warnings += self._old.notes

    def _stage(self) -> Load:
        inputs, table, delivery, engine = self.inputs, self.inputs.table, self._delivery, self.run.engine
        # Rows from outside are shaped and hashed at the edge, and so are those that they will be compared with.
        at_edge = table.query is None and engine.edge is not engine
        judged: list[str] = []

        def reconcile(shaped: Rows) -> Rows:
            judged.append(rows.judged(engine.edge if at_edge else engine, table, self._old, shaped))
            return Rows(judged[0], {name: type_ for name, type_ in shaped.columns.items() if name not in self._old.own})

        read = self._read(at_edge)
        arrival = Arrival([delivery], read, self._pinned, strategy="full", at_edge=at_edge, reconcile=reconcile)
        intake = take_in(inputs, self.step, arrival, self.number)
        # A row with no key may be anyone's, but the old table says when each key was gone.
        delivery.blind = False
        brought = (name for name in intake.target.layout.values if name in self._old.values)
        delivery.columns = tuple(name for name in brought if not is_hidden(name))
        accepted = replace(intake.accepted, rejected_keys=None)
        if not table.key:
            return compared(inputs, self.step, arrival, intake, intake.drafted(), self.outcome)
        said = engine.from_edge(judged[0]) if at_edge and not accepted.at_edge else judged[0]
        versions = rows.Versions(self._old, intake, said)
        if table.kind == "history":
            accepted = replace(accepted, rows=versions.observations, one_per_key=False)
        intake = replace(intake, accepted=accepted)
        draft, findings = versions.carried_into(intake.drafted())
        return compared(inputs, self.step, replace(arrival, findings=findings), intake, draft, self.outcome)

    def _read(self, at_edge: bool) -> Rows:
        engine, table, found = self.run.engine, self.inputs.table, self._old
        near, relation, types = engine, found.rows, found.values | found.own
        if at_edge:
            near, relation = engine.edge, engine.to_edge(relation, types)
            types = self._at_edge(types)
        # Where the query's type and the old one conflict, the query's decides.
        wanted = {n: t for n, t in (self._wanted or {}).items() if n in found.values and not widen(found.values[n], t)}
        read = pin(near, of_result(near, relation, types, self._delivery, numbered=False), wanted | self._pinned)
        completed = columns.completed(
            near, table, replace(read, columns={n: read.columns[n] for n in found.values}), self._pinned, found.name
        )
        return replace(completed, columns=completed.columns | {name: types[name] for name in found.own})

    def _at_edge(self, types: Columns) -> Columns:
        """A type that only the warehouse has, and which is spelled in lower case, arrives as text."""
        foreign = [name for name, type_ in types.items() if type_[0].islower()]
        for name in foreign:
            if name in self._old.values and name not in self._pinned:
                raise ProjectError(
                    f"{self.table.place('columns')}: {self._old.name} has {name} as {types[name]}, which no delivery "
                    f"can bring. Declare its type, as in `columns: {{{name}: text}}`."
                )
        return types | dict.fromkeys(foreign, TEXT)

    def _audit(self, load: Load) -> Iterable[Finding]:
        return audit(load, is_news=True)

    def _commit(self) -> Commit:
        commit = super()._commit()
        commit.start_afresh()
        for delivery in self._covered:
            delivery.id = next(self.run.ledger.delivery_ids)
        commit.record(self._covered, "discarded")
        return commit

    def _state(self, load: Load) -> State:
        state = super()._state(load)
        given = (name for name in self._old.values if name not in self.table.before_lookups and not is_hidden(name))
        read = {name: state.layout.columns[name] for name in given if name in state.layout.values}
        inputs = dict(state.inputs)
        if self.table.kind == "history":
            inputs |= {name: self._had(name) for name in self.inputs.stepped}
        return replace(state, read_columns=read, inputs=inputs, stale=self.table.follows_query, is_adoption=True)

    def _had(self, name: str) -> int:
        """The last revision of an input that the old history can have seen. It has yet to see those of later dates."""
        had = 0
        for revision in self.run.ledger.revisions[name]:
            if revision.dates and revision.dates[0] > self._delivery.speaks_at:
                break
            had = revision.load
        return had
