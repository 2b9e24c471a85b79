"""The rows of deliveries that are to count again, read back from the journal, since their files may be gone."""

from loadstone.fold.snapshots import DELETED, ROW, UNSEEN, age
from loadstone.model.change import Accepted
from loadstone.model.errors import ProjectError
from loadstone.model.hidden import AT, DELIVERY, MARK
from loadstone.model.source import Delivery
from loadstone.model.types import UNTYPED
from loadstone.run.step import Undoing
from loadstone.sql.text import carried, listed, literal, named, quote
from loadstone.store.ledger import Ledger
from loadstone.store.past import Past
from loadstone.store.target import Target


def revived(target: Target, ledger: Ledger, undoing: Undoing) -> Accepted:
    table, engine = target.table, target.engine
    accepted = Accepted(target.nothing, undoing.revived, undoing.retracted)
    if not table.keeps_observations and table.kind != "append":
        counting = target.counting(accepted)
        if not counting or counting[-1:] == target.deliveries[-1:]:
            return Accepted(target.nothing, [], undoing.retracted)
        rows = f"(SELECT *, {counting[-1].id} AS {DELIVERY} FROM {shown_rows(target, ledger, counting[-1])} AS t)"
        return Accepted(rows, counting[-1:], [*undoing.retracted, counting[-1]])
    if not undoing.revived:
        return accepted
    if not table.snapshots:
        parts = (
            f"SELECT * FROM {_observed(target, ledger, d)} AS o WHERE {DELIVERY} = {d.id}" for d in undoing.revived
        )
        return Accepted(str(engine.stage(" UNION ALL ".join(parts))), undoing.revived, undoing.retracted, None, False)
    (snapshot,) = undoing.revived
    observed, key, time = _observed(target, ledger, snapshot), listed(table.key), literal(snapshot.time)
    unseen = engine.stage(
        f"SELECT {key}, {DELIVERY} FROM {observed} AS o WHERE {DELIVERY} = {snapshot.id} AND {MARK} = {UNSEEN}"
    )
    # A snapshot stored only its differences, and saw of every other key what was last observed before it.
    aged = f"""(SELECT *, {age(target, "o", key)} AS _load_age
        FROM {observed} AS o WHERE {AT} <= {time} AND {MARK} <> {UNSEEN})"""
    own = {DELIVERY: engine.cast(str(snapshot.id), target.layout.columns[DELIVERY]), AT: time}
    columns = carried(target.layout.values) | own | carried([MARK])
    rows = str(
        engine.stage(
            f"""SELECT {named(columns)} FROM {aged} AS o WHERE (_load_age = 1 OR {DELIVERY} = {snapshot.id})
            AND {MARK} IN ({ROW}, {DELETED}) AND NOT {target.has_key_in("o", str(unseen))}"""
        )
    )
    rejected, at_edge = unseen.if_any, not target.hashes_here
    if at_edge:
        types = target.layout.columns
        rows = engine.to_edge(rows, {name: types[name] for name in columns})
        rejected = rejected and engine.to_edge(rejected, {name: types[name] for name in (*table.key, DELIVERY)})
    return Accepted(rows, [snapshot], undoing.retracted, rejected, not table.version, at_edge=at_edge)


def shown_rows(target: Target, ledger: Ledger, snapshot: Delivery) -> str:
    """The rows of a table with no key, from when a snapshot was its newest."""
    name = target.table.name
    for revision in reversed(ledger.revisions[name]):
        past = Past(target.engine, ledger, name, revision.load)
        if past.state.newest == snapshot.id:
            return as_now(target, past, past.rows(past.state.layout.columns), target.layout.values)
    raise ProjectError(
        f"{name} has no key, and does not have the rows of {snapshot.name}: they were never its newest, "
        "or are older than `undo_window`. Deliver a corrected snapshot instead."
    )


def as_now(target: Target, past: Past, rows: str, names: list[str]) -> str:
    """Earlier rows, with the columns that the table has today."""
    then, now = past.state.layout.columns, target.layout.columns
    columns = {
        name: target.null(name) if then.get(name, UNTYPED) == UNTYPED else target.engine.cast(quote(name), now[name])
        for name in names
    }
    return f"(SELECT {named(columns)} FROM {rows} AS p)"


def _observed(target: Target, ledger: Ledger, delivery: Delivery) -> str:
    past = Past.at(target.engine, ledger, target.table.name, (delivery.ended_by or 0) - 1)
    if past is None:
        raise ProjectError(f"The rows of {delivery.name} were never stored.")
    return as_now(target, past, past.observations, [*target.layout.values, DELIVERY, AT, MARK])
