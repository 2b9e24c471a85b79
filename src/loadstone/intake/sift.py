"""Sorts shaped rows into those accepted, repeated, rejected and filtered. Every row is one of the four."""

from collections import Counter
from dataclasses import dataclass, field

from loadstone.engines.base import Staged
from loadstone.intake.shape import HAS_KEY, Rows
from loadstone.model.hidden import AT, DELIVERY, FAILED, FILTERED, MARK, PROBLEM, RAW, ROW
from loadstone.model.source import Delivery
from loadstone.model.types import TEXT, UNTYPED
from loadstone.sql.text import carried, count_if, listed, literal, named, quote, union_all
from loadstone.store.target import Target

REASON, DATA, BY_CHECK = "_load_reason", "_load_data", "_load_by_check"
_IS_BAD = f"coalesce({PROBLEM}, {FAILED}) IS NOT NULL"


@dataclass
class Sifted:
    rows: str
    """At most one row for each delivery, key and version."""
    one_per_key: bool = True
    rejects: Staged | None = None
    """DELIVERY, ROW, the key, HAS_KEY, REASON, DATA and BY_CHECK."""
    read: Counter[int] = field(default_factory=Counter)
    """By delivery."""
    faulty: Counter[int] = field(default_factory=Counter)
    """By delivery, the rejects other than those of checks."""
    filtered: int = 0
    repeats: int = 0


def sift(target: Target, rows: Rows, deliveries: list[Delivery], unique: bool = False) -> Sifted:
    """Also notes on each delivery how many rows it has. `unique` vouches that no key comes twice."""
    engine, table = target.engine, target.table
    counts = engine.query(
        f"""SELECT {DELIVERY}, count(*), {count_if(FILTERED)}, {count_if(f"NOT {FILTERED} AND {_IS_BAD}")}
        FROM {rows.relation} AS r GROUP BY {DELIVERY}"""
    )
    sifted = Sifted("", read=Counter({id_: read for id_, read, _, _ in counts}))
    sifted.filtered = sum(filtered for _, _, filtered, _ in counts)
    taken = Counter({id_: read - filtered - bad for id_, read, filtered, bad in counts})
    good, rejected = rows.relation, []
    if taken.total() < sifted.read.total():
        good = f"(SELECT * FROM {rows.relation} AS r WHERE NOT {FILTERED} AND NOT {_IS_BAD})"
    if any(bad for *_, bad in counts):
        bad_rows = f"{rows.relation} AS r WHERE NOT {FILTERED} AND {_IS_BAD}"
        rejected.append(_rejects(target, rows, bad_rows, f"coalesce({PROBLEM}, {FAILED})", f"{PROBLEM} IS NULL"))

    batch = [DELIVERY] if len(deliveries) > 1 else []
    sifted.one_per_key = unique or not table.key or not engine.has_duplicates(good, [*batch, *table.key])
    if not sifted.one_per_key and (twins := _twins(target, rows, good)):
        good, conflicts, dropped, sifted.repeats = _settle_ties(target, rows, good, twins)
        taken.subtract(dropped)
        rejected += conflicts
        sifted.one_per_key = not (table.version or target.adopted_past)

    by_id = {delivery.id: delivery for delivery in deliveries}
    for delivery in deliveries:
        delivery.rows, delivery.rejected, delivery.blind = taken[delivery.id], 0, False
    if rejected:
        sifted.rejects = engine.stage(" UNION ALL ".join(rejected))
        for id_, count, faulty, keyless in engine.query(
            f"""SELECT {DELIVERY}, count(*), {count_if(f"NOT {BY_CHECK}")}, {count_if(f"NOT {HAS_KEY}")}
            FROM {sifted.rejects} GROUP BY {DELIVERY}"""
        ):
            sifted.faulty[id_], by_id[id_].rejected = faulty, count
            by_id[id_].blind = bool(keyless) and table.snapshots and table.keeps_observations
    sifted.rows = f"(SELECT {named(_stored(target, rows) | carried([DELIVERY, AT, MARK]))} FROM {good} AS r)"
    return sifted


def rejected_keys(target: Target, rows: Rows, rejects: Staged) -> str:
    key = {name: sql for name, sql in _stored(target, rows).items() if name in target.table.key}
    return f"(SELECT {named(key | carried([DELIVERY]))} FROM {rejects} WHERE {HAS_KEY})"


def _stored(target: Target, rows: Rows) -> dict[str, str]:
    def stored(name: str, type_: str) -> str:
        if rows.columns.get(name, UNTYPED) == UNTYPED or (
            name in target.table.exclude and name not in target.table.needed_later
        ):
            return target.null(name)
        return quote(name) if rows.columns[name] == type_ else target.engine.cast(quote(name), type_)

    return {name: stored(name, target.layout.columns[name]) for name in target.layout.values}


def _twins(target: Target, rows: Rows, good: str) -> Staged | None:
    identity = listed(target.observation_identity)
    twins = target.engine.stage(f"SELECT {identity} FROM {good} AS r GROUP BY {identity} HAVING count(*) > 1")
    return twins if twins.rows else None


def _settle_ties(target: Target, rows: Rows, good: str, twins: Staged) -> tuple[str, list[str], dict[int, int], int]:
    """The rows that remain, the rejects, how many rows each delivery loses, and how many of those are repeats."""
    engine, table = target.engine, target.table
    names = target.observation_identity
    identity, is_twin = listed(names), engine.among(names, "r", str(twins), table.nullable_key)
    compared = (name for name in (*target.compared, *table.type1) if name in rows.columns)
    alike = engine.partition({name: rows.columns.get(name, TEXT) for name in (*names, MARK, *compared)})
    ranked = engine.stage(
        f"""SELECT *, {count_if("NOT _load_is_copy")} OVER (PARTITION BY {identity}) > 1 AS _load_conflicts,
            row_number() OVER (PARTITION BY {identity} ORDER BY {ROW} DESC) = 1 AS _load_is_last
        FROM (SELECT *, {engine.row_number(alike)} > 1 AS _load_is_copy
            FROM {good} AS r WHERE {is_twin}) AS r"""
    )
    is_rejected = "_load_conflicts" if table.ties == "reject" else "FALSE"
    wins = f"_load_is_last AND NOT {is_rejected}"
    tallies = engine.query(
        f"""SELECT {DELIVERY}, {count_if(f"NOT ({wins})")}, {count_if(f"_load_is_copy AND NOT {is_rejected}")},
            {count_if(is_rejected)} FROM {ranked} GROUP BY {DELIVERY}"""
    )
    reason = f"another row has the same key{' and version' if table.version else ''} but other values; " + (
        "`ties: last` lets the later row win" if table.query is None else "ties need a wider key, or a version"
    )
    if target.adopts:
        reason = f"another row has the same key{' and start' if target.adopted_past else ''} but other values"
    conflicts = _rejects(target, rows, f"{ranked} AS r WHERE {is_rejected}", literal(reason), "FALSE")
    columns = listed([*rows.columns, DELIVERY, AT, MARK])
    remaining = union_all(
        [f"SELECT {columns} FROM {good} AS r WHERE NOT {is_twin}", f"SELECT {columns} FROM {ranked} WHERE {wins}"]
    )
    dropped = {id_: lost for id_, lost, _, _ in tallies}
    return remaining, [conflicts] if any(t[3] for t in tallies) else [], dropped, sum(t[2] for t in tallies)


def _rejects(target: Target, rows: Rows, source: str, reason: str, by_check: str) -> str:
    data = target.engine.as_json(carried(name for name in rows.columns if name not in target.table.exclude))
    columns = carried([DELIVERY, ROW, *target.table.key, HAS_KEY])
    columns |= {REASON: reason, DATA: f"coalesce({RAW}, {data})", BY_CHECK: by_check}
    return f"SELECT {named(columns)} FROM {source}"
