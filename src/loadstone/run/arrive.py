"""The rows that a load starts from: those of its deliveries, or of its query."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from loadstone.fold import calendar
from loadstone.intake import columns
from loadstone.intake.reading import read
from loadstone.intake.reading.settings import pinned_types
from loadstone.intake.shape import Rows, of_result, pin
from loadstone.model.errors import EngineError, ProjectError, StatementError
from loadstone.model.hidden import DELIVERY, ROW, is_hidden
from loadstone.model.outcome import Finding
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.model.types import BIGINT, Columns, snake_case
from loadstone.run import strategy
from loadstone.run.inputs import Inputs
from loadstone.run.step import Step
from loadstone.run.timing import RESULT, timed
from loadstone.sql.text import enclosed, listed, literal, named, quote


@dataclass(frozen=True)
class Arrival:
    deliveries: list[Delivery]
    rows: Rows | None = None
    """None where the load only looks up again, or shows the same observations another way."""
    pinned: Columns = field(default_factory=dict)
    retracted: list[Delivery] = field(default_factory=list)
    locate: Callable[[str], str] | None = None
    within: Callable[[str], str] | None = None
    unique: bool = False
    strategy: Literal["incremental", "full"] = "incremental"
    findings: list[Finding] = field(default_factory=list)
    at_edge: bool = False
    """Whether the rows are still outside the warehouse."""
    resent: bool = False
    """Whether the source sends old rows again as a matter of course."""
    indexes: dict[str, set[tuple[str, ...]]] = field(default_factory=dict)
    """By table, the columns that an incremental refresh finds rows by."""
    reconcile: Callable[[Rows], Rows] | None = None
    """Adds the deletions of a cursor or a stream to its shaped rows."""


class IntervalFailed(EngineError):
    def __init__(self, delivery: Delivery, error: EngineError) -> None:
        super().__init__(str(error))
        self.delivery = delivery


def arrive(inputs: Inputs, step: Step) -> Arrival:
    table = inputs.table
    if step.undoing:
        return Arrival([])
    if table.follows_query or table.kind == "calendar":
        return _of_query(inputs, step)
    if not step.deliveries:
        return Arrival([])
    return _of_deliveries(inputs, step) if table.query is None else _of_intervals(inputs, step.deliveries)


def _of_deliveries(inputs: Inputs, step: Step) -> Arrival:
    run, table, deliveries = inputs.run, inputs.table, step.deliveries
    edge, state = run.engine.edge, run.ledger.states.get(table.name)
    known = state.read_columns if state and not step.changes.rereads else {}
    expected, pinned = columns.expected(table), pinned_types(table, edge)
    reading = read(edge, table, deliveries, known, expected)
    for delivery in deliveries:
        is_sparse = delivery.id in reading.sparse and not table.snapshots
        delivery.columns = () if is_sparse else reading.present.get(delivery.id, ())
        if delivery.columns and table.kind != "table":
            delivery.columns += table.before_lookups
    rows = columns.completed(edge, table, Rows(reading.rows, reading.columns), pinned, deliveries[0].name)
    retracted = [delivery.replaces for delivery in deliveries if delivery.replaces]
    is_full = table.snapshots or state is None
    return Arrival(
        deliveries,
        rows,
        pinned,
        retracted,
        reading.locate,
        strategy="full" if is_full else "incremental",
        at_edge=edge is not run.engine,
    )


def _of_query(inputs: Inputs, step: Step) -> Arrival:
    engine = inputs.run.engine
    result, outputs = result_of(inputs)
    dated = timed(inputs, step)
    delivery, retracted, findings = dated.delivery, dated.retracted, dated.findings
    delivery.repair = step.repair
    if inputs.is_repaired and not step.repair:
        # An empty condition marks a result that follows the repair of an input.
        delivery.repair = ""
    is_mended = step.moment or step.repair
    choice = strategy.Choice() if is_mended else strategy.choose(inputs, step.changes, outputs, bool(retracted))
    plan = choice.plan
    refresh = plan.refresh(engine, inputs.run.force_incremental) if plan and not choice.in_full else None
    arrival = _of_result(
        inputs, refresh.rows if refresh else result, outputs, delivery, choice.is_cheap or bool(refresh)
    )
    arrival = replace(arrival, retracted=retracted, findings=findings, unique=choice.is_unique)
    if plan:
        arrival = replace(arrival, indexes=plan.indexes | {inputs.table.name: {plan.columns}})
    if not plan or not refresh:
        return arrival
    within = partial(engine.restrict, names=plan.columns, keys=refresh.touched, nullable=plan.columns)
    return replace(arrival, within=within, strategy="incremental")


def _of_intervals(inputs: Inputs, deliveries: list[Delivery]) -> Arrival:
    """The query's result for each interval, all in one staged table."""
    from loadstone.sql.parameters import Parameters

    table, engine = inputs.table, inputs.run.engine
    query = Parameters.of(table.query or "", engine.dialect)
    bound = (query.bound({"start": literal(each.time), "end": literal(each.until)}) for each in deliveries)
    selects = [inputs.select(sql, inputs.now) for sql in bound]
    outputs, named_result = _naming(inputs, selects[0])
    shown = _shown(table, outputs, deliveries)
    staged = None
    for delivery, select in zip(deliveries, selects, strict=True):
        numbers = f"{engine.cast(str(delivery.id), BIGINT)} AS {DELIVERY}, {engine.row_number()} AS {ROW}"
        rows = f"SELECT {listed(shown)}, {numbers} FROM {named_result(select)} AS _result"
        try:
            staged = engine.extend(staged, rows) if staged else engine.stage(rows)
        except EngineError as error:
            raise IntervalFailed(delivery, error) from error
    pinned = pinned_types(table, engine.edge)
    retracted = [delivery.replaces for delivery in deliveries if delivery.replaces]
    return Arrival(
        deliveries, pin(engine, of_result(engine, str(staged), shown, None, True), pinned), pinned, retracted
    )


def _shown(table: Table, outputs: Columns, deliveries: list[Delivery]) -> Columns:
    shown = {name: type_ for name, type_ in outputs.items() if not is_hidden(name)}
    columns.require(table, shown, "the query")
    for delivery in deliveries:
        delivery.columns = (*shown, *table.before_lookups)
    return shown


def afresh(inputs: Inputs) -> Arrival:
    """A query's whole result, as written."""
    return _of_result(inputs, *result_of(inputs), Delivery(0, RESULT, inputs.now), is_cheap=False)


def _of_result(inputs: Inputs, result: str, outputs: Columns, delivery: Delivery, is_cheap: bool) -> Arrival:
    table, engine = inputs.table, inputs.run.engine
    shown, numbered = _shown(table, outputs, [delivery]), table.ties == "last"
    if numbered or not is_cheap:
        number = f", {engine.row_number()} AS {ROW}" if numbered else ""
        result = str(engine.stage(f"SELECT {listed(shown)}{number} FROM {result} AS _result"))
    pinned = pinned_types(table, engine.edge)
    return Arrival(
        [delivery],
        pin(engine, of_result(engine, result, shown, delivery, numbered), pinned),
        pinned,
        strategy="full",
        resent=True,
    )


def result_of(inputs: Inputs) -> tuple[str, Columns]:
    """A table's query as a relation, and its columns under the names that they are stored with."""
    table, engine = inputs.table, inputs.run.engine
    if table.start and table.end:
        select = f"SELECT * FROM {engine.from_edge(f'({calendar.days(table.start, table.end)})')} AS _days"
    else:
        select = inputs.select(table.query or "", inputs.now)
    outputs, named_result = _naming(inputs, select)
    return named_result(select), outputs


def outputs_of(inputs: Inputs) -> Columns | None:
    """The columns of a table's query, if it has one."""
    from loadstone.sql.parameters import Parameters

    if inputs.table.query is None:
        return None
    bounds = dict.fromkeys(("start", "end"), literal(inputs.now))
    query = Parameters.of(inputs.table.query, inputs.run.engine.dialect).bound(bounds)
    return _naming(inputs, inputs.select(query, inputs.now))[0]


def output_names(found: list[tuple[str, str]]) -> list[str]:
    """What a query's columns are called, from the engine's names and types for them."""
    return [snake_case(name) or f"column_{place}" for place, (name, _) in enumerate(found, 1)]


def _naming(inputs: Inputs, select: str) -> tuple[Columns, Callable[[str], str]]:
    """A query's columns as they are stored, and what makes a relation with those of any query like it."""
    table, engine = inputs.table, inputs.run.engine
    try:
        found = engine.columns_of(select)
    except StatementError as error:
        quoted = (word.rpartition(".")[2] for word in re.split("[\"`']", str(error))[1::2])
        line = next(filter(None, map(inputs.query_of(table.name).line_of, quoted)), 1)
        raise ProjectError(f"{table.file}:{line}: {error}") from error
    names = [f"{name}_{place}" if is_hidden(name) else name for place, name in enumerate(output_names(found))]
    if twice := next((name for name in names if names.count(name) > 1), None):
        line = inputs.query_of(table.name).line_of(twice) or 1
        raise ProjectError(f"{table.file}:{line}: the query gives two columns called {twice}. Rename one with AS.")
    given = {name: type_ for name, (_, type_) in zip(names, found, strict=True)}
    outputs = {name: engine.storable(type_) for name, type_ in given.items()}
    stored = {n: quote(n) if type_ == given[n] else engine.cast(quote(n), type_) for n, type_ in outputs.items()}

    def named_result(sql: str) -> str:
        return engine.as_stored(
            f"(SELECT {named(stored)} FROM {engine.renamed(enclosed(sql), names)} AS _query)", outputs
        )

    return outputs, named_result
