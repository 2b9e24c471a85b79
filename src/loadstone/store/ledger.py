"""What the warehouse remembers, read once for each run."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from itertools import count
from operator import itemgetter
from threading import RLock
from typing import Any

from loadstone.engines.base import Engine, Row
from loadstone.model.errors import ProjectError, StatementError
from loadstone.model.layout import Layout
from loadstone.model.outcome import Outcome
from loadstone.model.source import TAKEN, Delivery, File, Position
from loadstone.model.table import is_derived
from loadstone.model.types import Columns
from loadstone.sql.text import Value, carried, named, qualified, union_all
from loadstone.store import schema

_REVISED = ("changed", "reshaped", "undoes", "repairs", "position", "committed_at", "is_horizon")


@dataclass(frozen=True)
class Revision:
    """One commit to a table, as its readers see it."""

    load: int
    changed: int = 0
    """How many rows it added or removed."""
    reshaped: bool = False
    """Whether it changed the columns or built the table whole, so that readers must start afresh."""
    dates: tuple[datetime, datetime] | None = None
    """The first and the last of the dated deliveries that caused it."""
    undoes: int | None = None
    """If an undo caused it: the earliest load whose effects are taken back."""
    repairs: bool = False
    """Whether a repair caused it."""
    position: int = 0
    """Its place in the order of all commits."""
    committed_at: datetime | None = None
    is_horizon: bool = False
    """Whether the revisions before it are pruned."""


@dataclass(frozen=True)
class State:
    """A table after a commit."""

    definition: dict[str, Any]
    layout: Layout
    since: int
    """The load that last built it whole."""
    at: datetime
    """The time of the run."""
    timezone: str = "UTC"
    rows: int = 0
    last_surrogate: int = 0
    read_columns: Columns = field(default_factory=dict)
    inputs: dict[str, int] = field(default_factory=dict)
    """The revision of each input that it reflects."""
    outside: list[str] = field(default_factory=list)
    """The outside tables that had rows."""
    dropped_rows: bool = False
    """Whether rows of its query's result may be missing from it, as rejects or repeats."""
    authorship: str = ""
    """The git commit that last changed its file when this definition was first used, with the author and date."""
    stale: bool = False
    """Whether its last result was discarded or is one of a replay, so that the next must be computed in full."""
    newest: int = 0
    """The last of its deliveries, in their order."""
    is_adoption: bool = False
    """Whether its rows are those of an adopted table, so that its query has yet to run."""
    erased: dict[str, list[str]] = field(default_factory=dict)
    """The columns that keys were erased by, under the salt of their digests."""

    @classmethod
    def parse(cls, text: str) -> "State":
        fields = json.loads(text)
        return cls(**fields | {"layout": Layout(**fields["layout"]), "at": datetime.fromisoformat(fields["at"])})

    def renamed(self, names: dict[str, str]) -> "State":
        """The same, with some columns going by new names. They are stored under the old ones until its next load."""

        def anew(old: Iterable[str]) -> list[str]:
            return [names.get(name, name) for name in old]

        def retitled(columns: Columns) -> Columns:
            return dict(zip(anew(columns), columns.values(), strict=True))

        old, listing = self.layout, ("key", "version", "nullable_key", "type1")
        layout = Layout(retitled(old.columns), anew(old.values), anew(old.concealed), anew(old.hashed), old.hasher)
        layout.stored_as.update({new: old.physical(name) for name, new in names.items()})
        definition = self.definition | {key: anew(self.definition[key]) for key in listing if key in self.definition}
        erased = {salt: anew(key) for salt, key in self.erased.items()}
        return replace(
            self, definition=definition, layout=layout, read_columns=retitled(self.read_columns), erased=erased
        )

    @property
    def is_derived(self) -> bool:
        definition = self.definition
        return is_derived(definition["kind"], bool(definition.get("query")) and not definition.get("by_interval"))


@dataclass(frozen=True)
class Hold:
    """What kept a table's last load from being published."""

    subject: str
    """Tells the held delivery from others, and from its own corrections."""
    rules: list[str]


class Ledger:
    def __init__(self, engine: Engine, present: dict[str, str] | None = None) -> None:
        self.present = engine.tables() if present is None else present
        self.states: dict[str, State] = {}
        self.revisions: dict[str, list[Revision]] = defaultdict(list)
        self.deliveries: dict[str, list[Delivery]] = defaultdict(list)
        self.last_loads: dict[str, tuple[Outcome, datetime]] = {}
        self.holds: dict[str, Hold] = {}
        self.run_id: str | None = None
        """What the scheduler calls this run."""
        self.lock = RLock()
        """Lets sessions take turns at committing."""
        if self.exists:
            rows = _read(engine)
            self._take_commits(rows[schema.COMMITS])
            self._take_deliveries(rows[schema.DELIVERIES])
            self._take_loads(rows[schema.LOADS])
        revisions = [revision for revisions in self.revisions.values() for revision in revisions]
        loads = [outcome.load or 0 for outcome, _ in self.last_loads.values()]
        deliveries = [delivery.id for deliveries in self.deliveries.values() for delivery in deliveries]
        self.positions = count(max((revision.position for revision in revisions), default=0) + 1)
        self.load_ids = count(max([0, *(revision.load for revision in revisions), *loads]) + 1)
        self.delivery_ids = count(max([0, *deliveries]) + 1)

    @property
    def exists(self) -> bool:
        return schema.FORMATS in self.present

    def revision(self, table: str) -> int:
        return self.revisions[table][-1].load if table in self.states else 0

    def horizon(self, table: str) -> int:
        """The table's oldest revision, if earlier ones are pruned."""
        return next((revision.load for revision in self.revisions[table][:1] if revision.is_horizon), 0)

    def position(self, load: int) -> int:
        """That of a load's commit or, for a load that has none, of the last before it."""
        revisions = [revision for revisions in self.revisions.values() for revision in revisions]
        own = (revision.position for revision in revisions if revision.load == load)
        return next(own, 0) or max((revision.position for revision in revisions if revision.load < load), default=0)

    def require_load(self, load: int) -> None:
        last = max((outcome.load or 0 for outcome, _ in self.last_loads.values()), default=0)
        if not 0 < load <= last:
            raise ProjectError(
                f"There is no load {load}. " + (f"The last is {last}." if last else "Nothing is loaded.")
            )

    def between(self, table: str, after: int, until: int) -> list[Revision]:
        return [revision for revision in self.revisions[table] if after < revision.load <= until]

    def published(self, table: str) -> list[Delivery]:
        """The deliveries that count, in order of time, name and loading."""
        published = (delivery for delivery in self.deliveries[table] if delivery.status == "published")
        return sorted(published, key=lambda delivery: delivery.order)

    def delivered(self, table: str) -> list[Delivery]:
        """The same, but for an adoption, which nothing supersedes or makes again."""
        return [delivery for delivery in self.published(table) if not delivery.adopted]

    def last_taken(self, table: str) -> Delivery | None:
        """The delivery that was taken last, though it be discarded or undone."""
        return next((d for d in reversed(self.deliveries[table]) if d.status in TAKEN), None)

    def _take_commits(self, rows: list[dict[str, Any]]) -> None:
        for row in sorted(rows, key=itemgetter("position")):
            table, first, last = row["table_name"], row["first_date"], row["last_date"]
            dates = (first.astimezone(UTC), last.astimezone(UTC)) if first else None
            self.revisions[table].append(
                Revision(row["load_id"], dates=dates, **{name: row[name] for name in _REVISED})
            )
            if row["state"]:
                self.states[table] = State.parse(row["state"])

    def _take_deliveries(self, rows: list[dict[str, Any]]) -> None:
        for row in sorted(rows, key=itemgetter("delivery_id")):
            number, table, name, time, status, load, published_at, text = row.values()
            detail = json.loads(text)
            detail["files"] = tuple(File(**file) for file in detail["files"])
            detail["columns"] = tuple(detail["columns"])
            detail["until"] = detail["until"] and datetime.fromisoformat(detail["until"]).astimezone(UTC)
            detail["position"] = detail.get("position") and Position(**detail["position"])
            delivery = Delivery(number, name, time, status=status, load=load, published_at=published_at, **detail)
            self.deliveries[table].append(delivery)

    def _take_loads(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            outcome = Outcome(*(row[name] for name in schema.OUTCOME))
            outcome.warnings = json.loads(row["warnings"])
            self.last_loads[outcome.table] = outcome, row["started_at"]
            if row["hold"]:
                self.holds[outcome.table] = Hold(**json.loads(row["hold"]))


def _read(engine: Engine) -> dict[str, list[dict[str, Any]]]:
    """By table, the rows that matter to a run. One statement reads them all."""
    tables = [name for name in schema.TABLES if name != schema.REJECTS]
    columns = {name: type_ for table in tables for name, type_ in schema.TABLES[table].items()}
    nulls = {name: engine.cast("NULL", type_) for name, type_ in columns.items()}
    selects = []
    for place, table in enumerate(tables):
        items = nulls | carried(schema.TABLES[table])
        is_last = f"load_id IN (SELECT max(load_id) FROM {qualified(table)} GROUP BY table_name)"
        if table == schema.COMMITS:
            items["state"] = f"CASE WHEN {is_last} THEN state END"
        wanted = is_last if table == schema.LOADS else "TRUE"
        selects.append(f"SELECT {place} AS part, {named(items)} FROM {qualified(table)} WHERE {wanted}")
    try:
        found = engine.query(f"SELECT * FROM {union_all(selects)} AS _ledger")
    except StatementError:
        _check_format(engine.query(f"SELECT format FROM {qualified(schema.FORMATS)}"))
        raise
    rows: dict[str, list[dict[str, Any]]] = {table: [] for table in tables}
    places = {table: {name: list(columns).index(name) + 1 for name in schema.TABLES[table]} for table in tables}
    for row in found:
        table = tables[row[0]]
        rows[table].append({name: row[place] for name, place in places[table].items()})
    _check_format([(row["format"],) for row in rows[schema.FORMATS]])
    return rows


def _check_format(formats: list[Row]) -> None:
    for (found,) in formats:
        if found > schema.FORMAT:
            raise ProjectError(f"The warehouse has storage format {found}, from a newer Loadstone. Upgrade to open it.")


def as_json(value: Any) -> str:
    return json.dumps(value, default=lambda v: v.isoformat() if isinstance(v, datetime) else asdict(v))


def commit_row(table: str, revision: Revision, state: State) -> list[Value]:
    first, last = revision.dates or (None, None)
    fields: dict[str, Value] = {"load_id": revision.load, "table_name": table, "first_date": first, "last_date": last}
    fields |= {"state": as_json(state)} | {name: getattr(revision, name) for name in _REVISED}
    return [fields[name] for name in schema.TABLES[schema.COMMITS]]


def delivery_row(table: str, delivery: Delivery) -> list[Value]:
    fields = ("dated", "until", "fingerprint", "files", "columns", "rows", "rejected", "blind", "position")
    mending = ("stands_for", "ended_by", "toggled_by", "repair", "adopted")
    detail = as_json({name: getattr(delivery, name) for name in (*fields, *mending)})
    return [
        *(delivery.id, table, delivery.name, delivery.time, delivery.status),
        *(delivery.load, delivery.published_at, detail),
    ]


def load_row(outcome: Outcome, started_at: datetime, hold: Hold | None, run_id: str | None) -> list[Value]:
    return [
        *(outcome.load, outcome.table, outcome.status, *(getattr(outcome, name) for name in schema.COUNTS)),
        *(outcome.strategy, outcome.seconds, outcome.message, as_json(outcome.warnings)),
        *(started_at, run_id, as_json(hold) if hold else None),
    ]
