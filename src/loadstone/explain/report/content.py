"""All that the page shows, as data."""

import re
import shlex
from collections import Counter
from functools import partial
from typing import Any

from loadstone.explain.lineage import column_sources
from loadstone.explain.report import declared
from loadstone.explain.report.activity import REJECT_LENGTH, activity
from loadstone.explain.report.outcomes import check_outcome
from loadstone.explain.report.secrets import Secrets
from loadstone.explain.status import TableStatus, status
from loadstone.model.table import Table
from loadstone.project.graph import Project, closure
from loadstone.run.context import Run

Entry = dict[str, Any]

_STOPPED = ("held", "failed")
_INTERVALS = 366
# Well short of what is read, so that no secret is cut in two before it is masked.
_LONGEST_TEXT = REJECT_LENGTH // 2
_WAY = re.compile(r"^  (\S.*?) {3,}(\S.*)$", re.MULTILINE)
_WAYS_OUT = "\n  Fix the input and run again"


def content(run: Run) -> Entry:
    project, describer = run.project, _Describer(run)
    found = {each.table: each for each in status(run, project.order) if each.table in project.tables}
    tables = [describer.entry(found[name], _waits_for(project, name, found)) for name in project.order]
    outside = sorted({other for reads in project.reads.values() for other in reads} - found.keys())
    return {
        "project": project.root.resolve().name,
        "engine": project.dialect,
        "timezone": project.settings.timezone,
        "now": run.now,
        "tables": [*({"name": name, "state": "outside", "kind": "outside"} for name in outside), *tables],
    }


def _waits_for(project: Project, name: str, found: dict[str, TableStatus]) -> list[str]:
    """The held and failed tables upstream. A failed interval stops only the readers that have intervals too."""
    stopped = (found[other] for other in closure([name], project.parents)[1:] if found[other].status in _STOPPED)
    return sorted(each.table for each in stopped if project.tables[name].by_interval or not _failed_in_part(each))


def _failed_in_part(found: TableStatus) -> bool:
    return found.status == "failed" and any(outcome == "failed" for _, outcome in found.intervals)


class _Describer:
    def __init__(self, run: Run) -> None:
        self.run, self.secrets = run, Secrets(run.project)
        self.activity, self.lineage = activity(run), column_sources(run)

    def entry(self, found: TableStatus, waits_for: list[str]) -> Entry:
        name, project = found.table, self.run.project
        table, state, mask = project.tables[name], self.run.ledger.states.get(name), partial(self.secrets.mask, name)
        return {
            "name": name,
            "kind": table.kind,
            "state": "waiting" if waits_for and found.status not in _STOPPED else found.status,
            "waits_for": waits_for,
            "message": mask(self._message(found)),
            "commands": [(command, mask(effect)) for command, effect in _commands(found)],
            "description": mask(table.description),
            "owner": table.owner,
            "file": table.file,
            "authorship": state.authorship if state else "",
            "source": mask(declared.source(table)),
            "definition": mask(declared.definition(project.root, table)),
            "reads": list(project.reads[name]),
            "rows": found.rows,
            "deliveries": found.deliveries,
            "newest_delivery": mask(found.newest_delivery or ""),
            "fresh_until": found.fresh_until,
            "slot": found.slot and {"name": found.slot, "bytes": found.slot_bytes},
            "schedule": _schedule(table, found),
            "columns": self._columns(table),
            "checks": self._checks(table),
            **self._loads(name),
            **self._rejects(name),
        }

    def _message(self, found: TableStatus) -> str:
        if _failed_in_part(found) and not found.message:
            failures = (load for load, _ in reversed(self.activity[found.table].loads) if load.status == "failed")
            return next((load.message for load in failures), "Some of its intervals failed.")
        return found.message.rpartition(_WAYS_OUT)[0] or found.message

    def _columns(self, table: Table) -> list[Entry]:
        state, sources = self.run.ledger.states.get(table.name), self.lineage.get(table.name, {})
        types = state.layout.visible if state else dict.fromkeys(sources, "")
        return [
            {"name": name, "type": type_, "roles": declared.roles(table, name), "from": sorted(sources.get(name, ()))}
            for name, type_ in types.items()
        ]

    def _checks(self, table: Table) -> list[Entry]:
        entries = []
        for check in table.checks:
            outcome, load = check_outcome(self.run.ledger, table.name, check, self.activity[table.name])
            rule = self.secrets.mask(table.name, check.written)
            entries.append({"rule": rule, "else": check.otherwise, "outcome": outcome, "load": load})
        return entries

    def _loads(self, name: str) -> Entry:
        own, excerpt = self.activity[name], partial(self._excerpt, name)
        loads = [
            load.as_dict()
            | {"at": at, "message": excerpt(load.message), "warnings": [excerpt(text) for text in load.warnings[:5]]}
            for load, at in own.loads
        ]
        # The page takes a missing count for zero, which halves its size.
        brief = [{key: value for key, value in load.items() if value and key != "table"} for load in loads]
        return {"loads": brief, "load_count": own.load_count}

    def _rejects(self, name: str) -> Entry:
        own, excerpt = self.activity[name], partial(self._excerpt, name)
        return {
            "reject_count": own.reject_count,
            "rejects_command": f"loadstone rejects {shlex.quote(name)}",
            "reasons": [(excerpt(reason), count) for reason, count in own.reasons.items()],
            "rejects": [
                vars(reject) | {key: excerpt(getattr(reject, key) or "") for key in ("delivery", "reason", "data")}
                for reject in own.rejects
            ],
        }

    def _excerpt(self, table: str, text: str) -> str:
        masked = self.secrets.mask(table, text)
        return masked if len(masked) <= _LONGEST_TEXT else f"{masked[:_LONGEST_TEXT]}…"


def _commands(found: TableStatus) -> list[tuple[str, str]]:
    """The ways to free a table. A hold's own message knows which of them apply."""
    if found.status not in _STOPPED:
        return []
    name = shlex.quote(found.table)
    ways = {f"loadstone run --select {shlex.quote(f'{found.table}+')}": "try again, once the input is fixed"}
    if _failed_in_part(found):
        ways[f"loadstone run --discard {name}"] = "give up the failed intervals"
    if _WAYS_OUT in found.message:
        ways |= dict(_WAY.findall(found.message.rpartition(_WAYS_OUT)[2]))
    return list(ways.items())


def _schedule(table: Table, found: TableStatus) -> Entry | None:
    if not (table.by_interval and table.schedule):
        return None
    counts = Counter(outcome for _, outcome in found.intervals)
    return {"cron": table.schedule.cron, "counts": counts, "intervals": found.intervals[-_INTERVALS:]}
