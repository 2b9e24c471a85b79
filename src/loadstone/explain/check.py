"""Every check, on all that is published."""

from collections.abc import Sequence
from dataclasses import dataclass

from loadstone import checks
from loadstone.run.context import Run
from loadstone.run.inputs import Inputs, not_loaded, require_known


@dataclass(frozen=True)
class CheckResult:
    table: str
    check: str
    status: str
    """`passed`, `failed`, `warned`, or `skipped` while a table that it needs is not loaded."""
    message: str = ""


def check(run: Run, names: Sequence[str]) -> list[CheckResult]:
    require_known(run, names)
    results = []
    for table in (run.project.tables[name] for name in names if run.project.tables[name].checks):
        if absent := not_loaded(run, table.name):
            message = f"{absent[0]} is not loaded yet."
            results += [CheckResult(table.name, each.written, "skipped", message) for each in table.checks]
            continue
        inputs = Inputs(run, table)
        stored = run.ledger.states[table.name].layout.columns
        rows = inputs.members(table.name, stored)
        columns = stored if table.kind == "view" else inputs.published(table.name, stored).columns
        scene = checks.Scene(run.engine, table, columns, inputs, rows, rows, rows)
        for each in table.checks:
            if finding := next(checks.audit(scene, [each]), None):
                status = "failed" if finding.holds else "warned"
                results.append(CheckResult(table.name, each.written, status, finding.message))
            else:
                results.append(CheckResult(table.name, each.written, "passed"))
    return results
