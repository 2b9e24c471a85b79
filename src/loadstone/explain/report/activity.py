"""Each table's newest loads and rejects, in three statements whose results do not grow with the ledger."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from loadstone.explain.rejects import Reject
from loadstone.model.outcome import Outcome
from loadstone.run.context import Run
from loadstone.sql.text import listed, qualified
from loadstone.store import schema

LOADS, REJECTS, REASONS, REJECT_LENGTH = 40, 20, 20, 4000


@dataclass
class Activity:
    loads: list[tuple[Outcome, datetime]] = field(default_factory=list)
    """The newest, oldest first."""
    load_count: int = 0
    last_published: Outcome | None = None
    rejects: list[Reject] = field(default_factory=list)
    reject_count: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    """How many rows the newest load that rejected any did so for each of its commonest reasons."""


def activity(run: Run) -> dict[str, Activity]:
    found: dict[str, Activity] = defaultdict(Activity)
    if run.ledger.exists:
        _add_loads(run, found)
        _add_rejects(run, found)
    return found


def _add_loads(run: Run, found: dict[str, Activity]) -> None:
    fields = listed(schema.OUTCOME)
    for *values, warnings, started_at, age, total in run.engine.query(
        f"""SELECT {fields}, warnings, started_at, age, total FROM (
            SELECT *, row_number() OVER (PARTITION BY table_name ORDER BY load_id DESC) AS age,
                count(*) OVER (PARTITION BY table_name) AS total,
                max(CASE WHEN status = 'published' THEN load_id END) OVER (PARTITION BY table_name) AS published
            FROM {qualified(schema.LOADS)}
        ) AS l WHERE age <= {LOADS} OR load_id = published ORDER BY load_id"""
    ):
        outcome = Outcome(*values)
        outcome.warnings = json.loads(warnings)
        own = found[outcome.table]
        own.load_count = total
        if age <= LOADS:
            own.loads.append((outcome, started_at.astimezone(run.now.tzinfo)))
        if outcome.status == "published":
            own.last_published = outcome


def _add_rejects(run: Run, found: dict[str, Activity]) -> None:
    rejects = qualified(schema.REJECTS)
    newest = f"""(SELECT r.*, total FROM {rejects} AS r JOIN (
        SELECT table_name, max(load_id) AS load_id, count(*) AS total FROM {rejects} GROUP BY table_name
    ) AS n ON r.table_name = n.table_name AND r.load_id = n.load_id)"""
    for *values, total in run.engine.query(
        f"""SELECT table_name, load_id, delivery, line, reason, substring(data, 1, {REJECT_LENGTH}), total FROM (
            SELECT *, row_number() OVER (PARTITION BY table_name ORDER BY delivery, line) AS place FROM {newest} AS r
        ) AS r WHERE place <= {REJECTS} ORDER BY place"""
    ):
        reject = Reject(*values)
        found[reject.table].rejects.append(reject)
        found[reject.table].reject_count = total
    for table, reason, count in run.engine.query(
        f"""SELECT table_name, reason, amount FROM (
            SELECT table_name, reason, count(*) AS amount,
                row_number() OVER (PARTITION BY table_name ORDER BY count(*) DESC, reason) AS place
            FROM {newest} AS r GROUP BY table_name, reason
        ) AS r WHERE place <= {REASONS} ORDER BY place"""
    ):
        found[table].reasons[reason] = count
