"""A commit: the writes of one load, to its table and to the ledger, which the engine carries out together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from loadstone.engines.base import Engine, Write
from loadstone.engines.scratch import clear_left_overs
from loadstone.model.hidden import SCHEMA
from loadstone.model.outcome import Outcome
from loadstone.model.source import Delivery
from loadstone.sql.text import Value, literal, one_of
from loadstone.store import schema
from loadstone.store.ledger import Hold, Ledger, Revision, State, commit_row, delivery_row, load_row


def open_ledger(engine: Engine) -> Ledger:
    """Read the ledger in order to write: finish what an earlier run left half done, and create it if need be."""
    clear_left_overs()
    ledger = Ledger(engine, engine.recover())
    if not ledger.exists:
        engine.create_schema(SCHEMA)
        creations = [Write("create", name, [columns]) for name, columns in schema.TABLES.items()]
        engine.carry_out([*creations, recording(engine, schema.FORMATS, "format", [[schema.FORMAT]])])
    return ledger


def recording(
    engine: Engine, table: str, by: str, rows: Sequence[Sequence[Value]], outdated: Iterable[Value] = ()
) -> Write:
    """Add rows to a table of the ledger, in the place of those that have an `outdated` value in the column `by`."""
    columns, old = schema.TABLES[table], [[value] for value in outdated]
    added = engine.values(columns, rows) if rows else None
    removed = engine.values({by: columns[by]}, old) if old else None
    own = one_of(by, [row[list(columns).index(by)] for row in rows])
    return Write("apply", table, [columns, added, removed, [by]], own)


class Commit:
    def __init__(self, engine: Engine, ledger: Ledger, outcome: Outcome, started_at: datetime) -> None:
        self.engine = engine
        self.ledger = ledger
        self.outcome = outcome
        self.started_at = started_at
        self._writes: list[Write] = []
        self._deliveries: list[Delivery] = []

    def add(self, method: str, table: str, *arguments: Any, own: str | None = None) -> None:
        """Add a write. What it reads must be staged, so that it stays as it is should the write be repeated."""
        self._writes.append(Write(method, table, arguments, own))

    def record(self, deliveries: Iterable[Delivery], status: Any) -> None:
        """Give deliveries a status. One that is replaced stays with the load that took it."""
        for delivery in deliveries:
            taken = replace(delivery, status=status, frame=None, spool=None, replaces=None)
            if delivery.replaces and not delivery.stands_for:
                taken.stands_for = delivery.replaces.origin
            if status == "replaced":
                taken.ended_by = self.outcome.load
            else:
                taken.load = self.outcome.load
                taken.published_at = datetime.now(UTC) if status == "published" else None
            self._deliveries.append(taken)

    def restate(self, statuses: Iterable[tuple[Delivery, Any]]) -> None:
        """Give deliveries the status that an undo leaves them with. They stay with the load that took them."""
        for delivery, status in statuses:
            ended_by = self.outcome.load if delivery.status == "published" else delivery.ended_by
            toggled_by = self.outcome.load if "undone" in (status, delivery.status) else delivery.toggled_by
            self._deliveries.append(replace(delivery, status=status, ended_by=ended_by, toggled_by=toggled_by))

    def start_afresh(self) -> None:
        """Forget the table's earlier deliveries, none of which counts, so that they can be taken again."""
        if earlier := self.ledger.deliveries.pop(self.outcome.table, None):
            self.add("delete", schema.DELIVERIES, one_of("delivery_id", [delivery.id for delivery in earlier]))

    def keep_rejects(self, rejects: str | None) -> None:
        """Keep this load's rejects, which take the place of those of a held load just before it."""
        table, load, columns = self.outcome.table, self.outcome.load, schema.TABLES[schema.REJECTS]
        last, _ = self.ledger.last_loads.get(table, (None, None))
        if last and last.status == "held" and last.rejected:
            self.add("delete", schema.REJECTS, f"load_id = {last.load}")
        if rejects:
            added = f"(SELECT {literal(table)} AS table_name, {load} AS load_id, r.* FROM {rejects} AS r)"
            self.add("apply", schema.REJECTS, columns, added, own=f"load_id = {load}")

    def note(self, hold: Hold | None = None) -> None:
        """Record a load that changes no table."""
        with self.ledger.lock:
            self.engine.carry_out([*self._writes, *self._records(hold)])
            self._remember(hold)

    def publish(self, revision: Revision, state: State) -> None:
        engine, table = self.engine, self.outcome.table
        with self.ledger.lock:
            revision = replace(revision, position=next(self.ledger.positions), committed_at=datetime.now(UTC))
            own = recording(engine, schema.COMMITS, "load_id", [commit_row(table, revision, state)])
            engine.carry_out([*self._writes, *self._records(None), own])
            self.ledger.revisions[table].append(revision)
            self.ledger.states[table] = state
            self._remember(None)

    def _records(self, hold: Hold | None) -> list[Write]:
        engine, table = self.engine, self.outcome.table
        rows, outdated = [delivery_row(table, each) for each in self._deliveries], sorted(self._outdated_deliveries())
        deliveries = [recording(engine, schema.DELIVERIES, "delivery_id", rows, outdated)] if rows or outdated else []
        row = load_row(self.outcome, self.started_at, hold, self.ledger.run_id)
        return [*deliveries, recording(engine, schema.LOADS, "load_id", [row])]

    def _outdated_deliveries(self) -> set[int]:
        """The records that this load's take the place of. An interval stops waiting only once it is dealt with."""
        ours, tried = {d.id for d in self._deliveries}, {(d.time, d.until) for d in self._deliveries}
        settled = {(d.time, d.until) for d in self._deliveries if d.status not in ("held", "failed", "replaced")}
        superseded = {"failed": tried, "waiting": settled}
        return {
            old.id
            for old in self.ledger.deliveries[self.outcome.table]
            if old.id in ours or old.status == "held" or (old.time, old.until) in superseded.get(old.status, ())
        }

    def _remember(self, hold: Hold | None) -> None:
        ledger, table, outdated = self.ledger, self.outcome.table, self._outdated_deliveries()
        kept = [delivery for delivery in ledger.deliveries[table] if delivery.id not in outdated]
        ledger.deliveries[table] = sorted([*kept, *self._deliveries], key=lambda delivery: delivery.id)
        ledger.last_loads[table] = self.outcome, self.started_at
        ledger.holds.pop(table, None)
        if hold:
            ledger.holds[table] = hold


def restamp(engine: Engine, table: str, deliveries: Sequence[Delivery]) -> None:
    """Save new sizes and times of files whose content is the same, so that they are not read again."""
    if deliveries:
        rows, ids = [delivery_row(table, each) for each in deliveries], [each.id for each in deliveries]
        with engine.staging():
            engine.carry_out([recording(engine, schema.DELIVERIES, "delivery_id", rows, ids)])
