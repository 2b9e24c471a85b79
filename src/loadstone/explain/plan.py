"""What a run would do, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from loadstone.model.errors import LoadstoneError
from loadstone.model.outcome import Outcome
from loadstone.model.table import Table
from loadstone.project import Project
from loadstone.run import load, strategy
from loadstone.run.agenda import agenda
from loadstone.run.arrive import result_of
from loadstone.run.context import Run
from loadstone.run.inputs import Inputs, require_known
from loadstone.run.redeclared import redeclared
from loadstone.run.step import Step


@dataclass
class TablePlan:
    table: str
    kind: str
    reads: list[str]
    action: str = "unknown"
    """`load`, `refresh` (if its inputs do change), `wait` or `nothing`; `unknown` when planned offline."""
    reasons: list[str] = field(default_factory=list)
    deliveries: list[str] = field(default_factory=list)
    strategy: str | None = None
    strategy_reason: str = ""
    warnings: list[str] = field(default_factory=list)
    sql: list[str] = field(default_factory=list)


def plan_offline(project: Project, names: Sequence[str]) -> list[TablePlan]:
    return [TablePlan(name, project.tables[name].kind, list(project.reads[name])) for name in names]


def plan(run: Run, names: Sequence[str], sql: bool) -> list[TablePlan]:
    require_known(run, names)
    plans = {each.table: each for each in plan_offline(run.project, names)}
    for name, planned in plans.items():
        table = run.project.tables[name]
        inputs = Inputs(run, table)
        followed = run.project.through_views(run.project.followed(name))
        due = [other for other in followed if other in plans and plans[other].action in ("load", "refresh")]
        absent = [other for other in inputs.revisions if other not in run.ledger.states]
        steps = []
        if table.source or not absent:
            todo = agenda(run, table)
            steps, planned.reasons, planned.warnings = todo.steps, todo.reasons, todo.arrivals.warnings
            planned.deliveries = [delivery.name for step in steps for delivery in step.deliveries]
        if waits_for := [other for other in absent if other not in due]:
            planned.action, planned.reasons = "wait", [f"{', '.join(waits_for)} is not loaded yet"]
        elif steps or (absent and not table.source):
            planned.action, planned.reasons = "load", planned.reasons or ["it is not loaded yet"]
        elif name not in run.ledger.states:
            planned.action, planned.reasons = "wait", ["it has had no delivery yet"]
        else:
            planned.action = "refresh" if due else "nothing"
            planned.reasons = [f"{', '.join(due)} may change"] if due else []
        if table.database and planned.action == "load":
            planned.reasons = [f"{table.database.label} is read at every run, and only a run connects to it"]
        if name in run.ledger.holds:
            planned.warnings.append("Its last load was held.")
        # With no change in sight, the strategy is that for a change in any input.
        inputs.expected = due if due or steps else inputs.names
        planned.strategy, planned.strategy_reason = _strategy(inputs, bool(absent))
        if sql and planned.action in ("load", "refresh"):
            planned.sql = _rehearse(run, table, steps[0] if steps else Step(), bool(absent), due)
    return list(plans.values())


def _strategy(inputs: Inputs, lacks_inputs: bool) -> tuple[str | None, str]:
    table, ledger = inputs.table, inputs.run.ledger
    if table.kind == "view":
        return None, "a view stores nothing"
    if table.source or table.by_interval:
        if table.name not in ledger.states:
            return "full", "it is not loaded yet"
        if table.snapshots:
            return "full", "each snapshot is read whole, and only its differences are written"
        return "incremental", "only the keys that arrive are touched" if table.key else "new rows are added"
    if lacks_inputs:
        return "full", "it is not loaded yet"
    changes = redeclared(table, ledger, inputs.run.project.settings.timezone)
    _, outputs = result_of(inputs)
    choice = strategy.choose(inputs, changes, outputs)
    if choice.in_full or not choice.plan:
        return "full", choice.in_full or ""
    return "incremental", f"{choice.plan.reason}, unless computing in full costs less"


def _rehearse(run: Run, table: Table, step: Step, lacks_inputs: bool, expected: list[str]) -> list[str]:
    """The statements that stage the table's next load, against its inputs as they are now."""
    if table.kind == "view" or table.is_fetched or lacks_inputs or table.database:
        return [table.query.strip()] if table.query else []
    engine = run.engine
    for delivery in step.deliveries:
        delivery.id = next(run.ledger.delivery_ids)
    with run.storage.at_hand(step.deliveries), engine.staging(), engine.rehearsal() as statements:
        try:
            inputs = Inputs(replace(run, force_incremental=not step.deliveries), table, step.revisions)
            inputs.expected = expected
            load.stage(inputs, step, Outcome(table.name, load=next(run.ledger.load_ids)))
        except LoadstoneError as error:
            statements.append("-- The load would stop here: " + " ".join(str(error).split()))
    return statements
