"""The frozen values that a repair or an undo lets go of, and those that take their place."""

from loadstone.model.change import Accepted, Thaw
from loadstone.model.hidden import AT, DELIVERY, MARK, REV, REV_TO, Mark, matches
from loadstone.model.source import Delivery
from loadstone.model.types import BIGINT
from loadstone.run.inputs import Inputs
from loadstone.run.revive import as_now
from loadstone.run.step import Step
from loadstone.sql.text import carried, descending, listed, literal, named, qualified, quote, union_all
from loadstone.store import schema
from loadstone.store.past import Past
from loadstone.store.target import Target

_ORIGIN = "_load_origin"


def thaw(inputs: Inputs, step: Step, target: Target, accepted: Accepted) -> Thaw | None:
    table, engine = target.table, target.engine
    if not table.keeps_observations or target.is_new:
        return None
    if step.repair:
        chosen = meeting(inputs, target.rows, step.repair)
        return Thaw(str(engine.stage(f"SELECT DISTINCT {listed(table.key)} FROM {chosen} AS t")))
    if table.mutable is None:
        return None
    if step.undoing:
        return _restored(inputs, target, step.undoing.load) if step.undoing.restores else _refounded(target, accepted)
    if step.moment and step.repair is not None:
        return Thaw(_changed_by(target, step.moment.load))
    if step.moment:
        return None if table.follows_query else _looked_up_again(target, step.moment.load)
    return Thaw() if inputs.is_repaired else None


def meeting(inputs: Inputs, rows: str, condition: str) -> str:
    alias = quote(inputs.table.name.partition(".")[2])
    return f"(SELECT * FROM {rows} AS {alias} WHERE {inputs.bind(condition, {})})"


def _changed_by(target: Target, load: int) -> str:
    journal = qualified(schema.journal(target.table.name, target.before.since if target.before else 0))
    return str(target.engine.stage(f"SELECT {listed(target.table.key)} FROM {journal} AS j WHERE {REV_TO} = {load}"))


def _restored(inputs: Inputs, target: Target, repair: int) -> Thaw | None:
    engine, ledger, name = target.engine, inputs.run.ledger, target.table.name
    if (past := Past.at(engine, ledger, name, repair - 1)) is None:
        return None
    keys = _changed_by(target, repair)
    rows = as_now(target, past, past.rows(past.state.layout.columns), list(target.layout.columns))
    return Thaw(keys, str(engine.stage(f"SELECT * FROM {rows} AS t WHERE {target.has_key_in('t', keys)}")))


def _refounded(target: Target, accepted: Accepted) -> Thaw:
    """Where the delivery that first brought a key is undone, the values freeze as the next one brought them."""
    engine, table, names = target.engine, target.table, [*target.layout.values, DELIVERY, AT, MARK]
    revived = engine.from_edge(accepted.rows) if accepted.at_edge else accepted.rows
    observed = union_all(f"SELECT {listed(names)} FROM {rows} AS o" for rows in (target.observations, revived))
    before = _founders(target, target.observations, target.deliveries)
    after = _founders(target, observed, target.counting(accepted))
    is_same = engine.among([*table.key, DELIVERY], "a", before, table.nullable_key)
    columns = {name: target.null(name) for name in target.layout.columns} | carried(names) | {REV: target.stamp[REV]}
    rows = engine.stage(f"SELECT {named(columns)} FROM {after} AS a WHERE NOT {is_same}")
    return Thaw(str(rows), str(rows))


def _looked_up_again(target: Target, load: int) -> Thaw:
    """The rows that a load first wrote keep their values, but count as having found nothing yet."""
    engine, table = target.engine, target.table
    founders = _founders(target, target.observations, target.deliveries)
    keys = engine.stage(f"SELECT {listed(table.key)} FROM {founders} AS f WHERE {_ORIGIN} = {load}")
    columns = carried(target.layout.columns) | {matches(name): target.null(matches(name)) for name in table.lookups}
    rows = f"SELECT {named(columns)} FROM {target.rows} AS t WHERE {target.has_key_in('t', str(keys))}"
    return Thaw(str(keys), str(engine.stage(rows)))


def _founders(target: Target, observations: str, deliveries: list[Delivery]) -> str:
    """For each key, what the first load to bring it, since it was last deleted, showed."""
    key, row = listed(target.table.key), literal(Mark.ROW)
    pairs = [(0, 0), *((each.id, each.origin) for each in deliveries)]
    origins = target.engine.values({DELIVERY: BIGINT, _ORIGIN: BIGINT}, pairs)
    newest_first = descending([*target.table.version, AT, DELIVERY])
    deleted = f"max(CASE WHEN {MARK} <> {row} THEN {_ORIGIN} ELSE 0 END) OVER (PARTITION BY {key})"
    return f"""(SELECT * FROM (
        SELECT *, row_number() OVER (PARTITION BY {key} ORDER BY {_ORIGIN}, {newest_first}) AS _load_age FROM (
            SELECT *, {deleted} AS _load_deleted FROM {observations} AS o JOIN {origins} AS d USING ({DELIVERY})
            WHERE {MARK} <> {literal(Mark.UNSEEN)}
        ) AS o WHERE {MARK} = {row} AND {_ORIGIN} >= _load_deleted
    ) AS o WHERE _load_age = 1)"""
