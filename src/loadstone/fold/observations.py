"""The one fold behind every keyed table of deliveries.

All that was ever observed of a key is kept, in the table or in its aside. A load gathers the observations of the
keys that it touches, drops the retracted ones, adds its own, and shows the result afresh. Order of arrival has no
part in that.
"""

from dataclasses import replace
from typing import Protocol

from loadstone.fold import snapshots
from loadstone.fold.timeline import Observations, Timeline
from loadstone.model.change import Accepted, Draft, Swap
from loadstone.model.hidden import AT, DELIVERY, MARK, REV, Mark
from loadstone.sql.text import any_of, equal, listed, literal, one_of, same, taken, union_all
from loadstone.store.target import Target

FEW_KEYS = 200_000
IN_ASIDE = "_load_in_aside"
IS_ROW = f"{MARK} = {literal(Mark.ROW)}"


class Kind(Protocol):
    def timeline(self, observations: Observations) -> Timeline: ...

    def show(self, observations: Observations, timeline: Timeline, old: str) -> str:
        """The SELECT of the table's rows for some keys. `old` has those that it shows so far."""

    def show_alone(self, target: Target, rows: str) -> str:
        """The same, much faster, where each key has one observation."""


def fold(target: Target, accepted: Accepted, kind: Kind) -> Draft:
    engine, table = target.engine, target.table
    impacts = snapshots.impacts_of_replacing(target, accepted)
    is_alone = len(accepted.deliveries) == 1 and accepted.one_per_key and not accepted.at_edge
    if is_alone and (target.is_new or (target.forgets and not accepted.rejected_keys)):
        return replace(_first(target, accepted, kind), impacts=impacts)
    observed, key = listed(target.layout.observed), listed(table.key)
    retracted = one_of(DELIVERY, [delivery.id for delivery in accepted.retracted])
    repeats, arrivals = 0, accepted.rows
    if table.snapshots and target.adopts:
        arrivals = snapshots.hashed(target, arrivals)
    elif table.snapshots:
        arrivals, repeats, snapshot_impacts = snapshots.differences(target, accepted)
        impacts += snapshot_impacts
    target, arrivals = _together(target, accepted, arrivals)
    at_edge, engine = target.engine is not engine, target.engine
    if accepted.resent and not table.snapshots:
        news = engine.stage(_news(target, replace(accepted, rows=arrivals)))
        arrivals, repeats = str(news), sum(delivery.rows for delivery in accepted.deliveries) - news.rows
    elif not table.snapshots:
        arrivals = str(engine.stage(f"SELECT * FROM {arrivals} AS r"))

    is_touched = "TRUE" if target.is_replaced else any_of(_also_touched(target, accepted))
    stored_keys = f"SELECT {key} FROM {target.observations} AS o WHERE {is_touched}"
    if target.thaw and target.thaw.keys:
        stored_keys += f" UNION DISTINCT SELECT {key} FROM {target.thaw.keys} AS t"
    # A new table has no rows to look for.
    touched = engine.stage(
        f"SELECT {key} FROM {target.nothing if target.is_new else arrivals} AS a UNION DISTINCT {stored_keys}"
    )
    if not touched.rows and not target.is_replaced:
        return Draft(target.nothing, target.nothing, repeats=repeats, impacts=impacts, at_edge=at_edge)
    old_rows, old_aside = (
        engine.stage(f"SELECT * FROM {engine.restrict(rows, table.key, touched, table.nullable_key)} AS t")
        for rows in (target.rows, target.aside)
    )
    old = str(old_rows)
    shown_before = IS_ROW
    if target.forgets:
        # A rejected row is no deletion, so its key keeps its row even when all else starts afresh.
        rejected = accepted.rejected_keys and (
            engine.from_edge(accepted.rejected_keys) if accepted.at_edge else accepted.rejected_keys
        )
        shown_before = target.has_key_in("o", rejected) if rejected else "FALSE"
    known = union_all(
        [
            f"SELECT {observed}, FALSE AS {IN_ASIDE} FROM {old} AS o WHERE {shown_before}",
            f"SELECT {observed}, TRUE FROM {old_aside}",
        ]
    )
    parts = [f"SELECT * FROM {known} AS k WHERE NOT {retracted}", f"SELECT {observed}, FALSE FROM {arrivals} AS a"]
    if table.snapshots and (implied := snapshots.implied_later(target, accepted, touched, known)):
        parts.append(f"SELECT {observed}, FALSE FROM {engine.stage(implied)} AS i")
    observations = Observations(target, union_all(parts), target.counting(accepted))

    timeline = kind.timeline(observations)
    new = f"({kind.show(observations, timeline, old)})"
    identity, nullable = tuple(observations.identity), observations.nullable
    shown = engine.stage(f"SELECT {listed(identity)} FROM {new} AS n WHERE {IS_ROW}")
    is_shown = engine.among(identity, "o", str(shown), nullable)
    has_unshown = old_aside.rows or shown.rows < engine.count(observations.rows)
    leaving = f"SELECT * FROM {old_aside} AS o WHERE {retracted} OR {is_shown}"
    coming = f"""SELECT {observed}, {target.stamp[REV]} AS {REV} FROM {observations.rows} AS o
        WHERE NOT {IN_ASIDE} AND NOT {is_shown}"""
    aside = Swap(
        engine.stage(leaving).if_any if old_aside.rows else None,
        f"({coming})" if has_unshown else None,
        identity,
        nullable,
    )
    may_repeat = old_rows.rows or old_aside.rows or accepted.deliveries[1:]
    if not table.snapshots and not accepted.resent and accepted.deliveries and may_repeat:
        repeats = _count_repeats(observations, timeline, min(delivery.id for delivery in accepted.deliveries))
    return Draft(
        target.rows if target.is_replaced else old,
        new,
        target.is_replaced,
        aside,
        repeats,
        impacts,
        not target.is_replaced,
        at_edge=at_edge,
    )


def _also_touched(target: Target, accepted: Accepted) -> list[str]:
    """The conditions on stored observations whose keys must be shown afresh, though nothing arrives for them."""
    retracted = [one_of(DELIVERY, [delivery.id for delivery in accepted.retracted])] if accepted.retracted else []
    return retracted + (snapshots.retimed(target, accepted) if target.table.snapshots and not target.adopts else [])


def _together(target: Target, accepted: Accepted, arrivals: str) -> tuple[Target, str]:
    """Where statements are dear, a few observations meet the stored ones at the edge. Else they do in the warehouse."""
    engine, layout, key = target.engine, target.layout, listed(target.table.key)
    if not target.may_be_excerpted or (accepted.at_edge and engine.edge.count(arrivals) > FEW_KEYS):
        return target, engine.from_edge(arrivals) if accepted.at_edge else arrivals
    keys = f"(SELECT DISTINCT {key} FROM {arrivals} AS a)"
    keys = engine.from_edge(keys) if accepted.at_edge else keys
    if (also_touched := _also_touched(target, accepted)) or not accepted.at_edge:
        others = f" UNION DISTINCT SELECT {key} FROM {target.observations} AS o WHERE {any_of(also_touched)}"
        staged = engine.stage(f"SELECT * FROM {keys} AS k{others if also_touched else ''}")
        if staged.rows > FEW_KEYS:
            return target, engine.from_edge(arrivals) if accepted.at_edge else arrivals
        keys = str(staged)
    near = target.excerpt(keys)
    if accepted.at_edge or not accepted.deliveries:
        return near, arrivals if accepted.deliveries else near.nothing
    return near, engine.to_edge(arrivals, {name: layout.columns[name] for name in layout.observed})


def _first(target: Target, accepted: Accepted, kind: Kind) -> Draft:
    table = target.table
    rows = snapshots.hashed(target, accepted.rows) if table.snapshots else accepted.rows
    observed = listed(target.layout.observed)
    unshown = [f"SELECT {observed} FROM {rows} AS r WHERE NOT {IS_ROW}"] if table.deleted else []
    if table.snapshots and accepted.rejected_keys:
        unshown.append(snapshots.unseen(target, accepted))
    added = f"SELECT *, {target.stamp[REV]} AS {REV} FROM {union_all(unshown)} AS u"
    aside = Swap(added=target.engine.stage(added).if_any if unshown else None)
    shown = kind.show_alone(target, f"(SELECT {observed} FROM {rows} AS r WHERE {IS_ROW})")
    return Draft(target.rows, f"({shown})", whole=True, aside=aside, one_per_key=True)


def _news(target: Target, accepted: Accepted) -> str:
    """Of rows that are sent again at every run, those that say nothing new are not kept."""
    table = target.table
    keys = target.engine.stage(f"SELECT DISTINCT {listed(table.key)} FROM {accepted.rows} AS r")
    known = target.engine.restrict(target.observations, table.key, keys, table.nullable_key)
    retracted = one_of(DELIVERY, [delivery.id for delivery in accepted.retracted])
    rivalry = dict.fromkeys([*table.key, *table.version])
    rivals = target.engine.equal(rivalry, "k", "later", table.nullable_key)
    is_later = f"later.{DELIVERY} > k.{DELIVERY}"
    if target.adopted_past:
        is_later = f"({is_later} OR (later.{DELIVERY} = k.{DELIVERY} AND later.{AT} > k.{AT}))"
    return f"""WITH _known AS (SELECT * FROM {known} AS k WHERE NOT {retracted})
        SELECT {taken([*target.layout.values, DELIVERY, AT, MARK], "r")} FROM {accepted.rows} AS r LEFT JOIN (
            SELECT * FROM _known AS k
            WHERE NOT EXISTS (SELECT 1 FROM _known AS later WHERE {rivals} AND {is_later})
        ) AS k ON {target.engine.equal(rivalry, "r", "k", table.nullable_key)}
        WHERE NOT {same([*target.compared, *table.version, *table.type1, MARK], "r", "k")}"""


def _count_repeats(observations: Observations, timeline: Timeline, first_new: int) -> int:
    """Rows equal to one already accepted for their key and version or, with no version, to the key's row before."""
    target, table, rows = observations.target, observations.target.table, observations.rows
    if table.version:
        rivals = f"{target.same_key('o', 'p')} AND {equal(table.version, 'o', 'p')} AND p.{DELIVERY} < o.{DELIVERY}"
        alike = same([*target.compared, *table.type1, MARK], "o", "p")
        pairs = f"{rows} AS o JOIN {rows} AS p ON {rivals} AND {alike}"
        repeats = f"SELECT DISTINCT {taken(observations.identity, 'o')} FROM {pairs}"
    else:
        # A history's timeline passes over rows that are overtaken at once, and over type-1 values.
        if table.kind == "history":
            every_value = replace(observations, target=replace(target, table=table.model_copy(update={"type1": ()})))
            timeline = every_value.in_order()
        if timeline.repeats is None:
            return 0
        repeats = f"SELECT * FROM {timeline.repeats} AS t"
    return target.engine.count(f"(SELECT 1 FROM ({repeats}) AS r WHERE {DELIVERY} >= {first_new})")
