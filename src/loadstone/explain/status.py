"""What is published, how fresh it is, and what is held."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from loadstone.model.errors import LoadstoneError
from loadstone.run import sources
from loadstone.run.context import Run
from loadstone.run.inputs import Inputs, freshness
from loadstone.run.intervals import Calendar


@dataclass
class TableStatus:
    table: str
    kind: str
    status: str
    """`published`, `behind` its inputs, `held`, `failed`, `new` before its first load, or `undeclared`."""
    rows: int | None = None
    deliveries: int = 0
    newest_delivery: str | None = None
    fresh_until: datetime | None = None
    load: int | None = None
    loaded_at: datetime | None = None
    message: str = ""
    intervals: list[tuple[str, str]] = field(default_factory=list)
    """Each finished interval's name, and whether it is `published`, `held`, `failed`, `missing`, and so on."""
    slot: str | None = None
    """Its replication slot, if the source has that."""
    slot_bytes: int | None = None
    """How much log the slot keeps the source from removing."""


def status(run: Run, names: Sequence[str]) -> list[TableStatus]:
    found = [_status(run, name) for name in names]
    # A slot outlasts the declaration of its table.
    undeclared = sorted(run.ledger.deliveries.keys() - run.project.tables.keys())
    left = [TableStatus(name, "", "undeclared") for name in undeclared if len(names) == len(run.project.tables)]
    _add_slots(run, [*found, *left])
    return [*found, *(each for each in left if each.slot)]


def _add_slots(run: Run, found: list[TableStatus]) -> None:
    slots = [(each, *pair) for each in found if (pair := sources.slot_of(run, each.table))]
    for connection in {connection for _, connection, _ in slots}:
        ours = [(each, slot) for each, other, slot in slots if other == connection]
        try:
            with sources.connect(run, connection) as server:
                for each, slot in ours:
                    each.slot_bytes = server.held_back(slot)
                    each.slot = None if each.slot_bytes is None else slot
        except LoadstoneError as error:
            for each, _ in ours:
                each.message = (
                    f"{each.message}\nWhat {each.table} holds back of its source's log is unknown. {error}".strip()
                )


def _status(run: Run, name: str) -> TableStatus:
    ledger, table = run.ledger, run.project.tables[name]
    found = TableStatus(name, table.kind, "new")
    if state := ledger.states.get(name):
        inputs, published = Inputs(run, table), ledger.published(name)
        behind = [] if 0 in inputs.revisions.values() else inputs.changed(run.project.followed(name))
        found.status = "behind" if behind else "published"
        found.message = f"{', '.join(behind)} changed since {name} was loaded." if behind else ""
        found.rows = None if table.kind == "view" else state.rows
        found.deliveries = len(published)
        found.newest_delivery = published[-1].name if published and not table.follows_query else None
        until = freshness(run, name)
        found.fresh_until = until and until.astimezone(run.now.tzinfo)
    if name in ledger.last_loads:
        last, started_at = ledger.last_loads[name]
        found.load, found.loaded_at = last.load, started_at.astimezone(run.now.tzinfo)
        if last.status in ("held", "failed"):
            found.status, found.message = last.status, last.message
    if table.by_interval:
        calendar = Calendar(run, table)
        found.intervals = [(each.name(calendar.zone), calendar.status(each)) for each in calendar.intervals]
        if found.status != "held" and any(outcome == "failed" for _, outcome in found.intervals):
            found.status = "failed"
    return found
