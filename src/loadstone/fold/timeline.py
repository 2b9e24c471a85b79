"""The order of a key's observations.

A *timeline* is a narrow relation with a row for each observation that counts: what identifies it, its mark, a digest
of its values, and the TIME at which it holds. Windows run over timelines only, never over whole rows.
"""

from dataclasses import dataclass
from itertools import groupby

from loadstone.engines.base import Staged
from loadstone.model.hidden import AT, DELIVERY, MARK, Mark
from loadstone.model.source import Delivery
from loadstone.model.types import BIGINT, INSTANT
from loadstone.sql.text import all_of, carried, column, count_if, equal, listed, literal, named, neighbour, same, taken
from loadstone.store.target import Target

TIME, NEXT_TIME, DIGEST = "_load_time", "_load_next_time", "_load_digest"
ROW, UNSEEN = literal(Mark.ROW), literal(Mark.UNSEEN)
_ALIKE = "_load_alike"


@dataclass(frozen=True)
class Timeline:
    steps: str
    turns: str
    """The steps that differ from the one before, each with the NEXT_TIME of such a step."""
    repeats: str | None = None
    """The identities of the others."""


@dataclass(frozen=True)
class Observations:
    """All that is known of some keys."""

    target: Target
    rows: str
    deliveries: list[Delivery]
    """Those that count, in order."""

    @property
    def identity(self) -> list[str]:
        return self.target.observation_identity

    def is_same(self, left: str, right: str) -> str:
        return self.target.engine.equal(self.identity, left, right, self.nullable)

    def in_order(self) -> Timeline:
        """The timeline in which every observation counts, and times are just places in the order."""
        return self._timeline(self._narrow, self._precedence)

    def in_time(self) -> Timeline:
        """The timeline of a history, in which only the last observation at each instant counts."""
        table = self.target.table
        timed = f"(SELECT *, {own_time(self.target)} AS {TIME} FROM {self._narrow} AS o)"
        if table.snapshots and table.version:
            timed = self._timed_within_snapshots()
        return self._timeline(timed, f"{TIME}, {self._precedence}", is_timed=True)

    def turns(self, timeline: Timeline) -> str:
        """The rows that differ from what was observed before them, each with its TIME and the NEXT_TIME."""
        ends = f"(SELECT * FROM {timeline.turns} AS t WHERE {MARK} = {ROW})"
        return (
            f"(SELECT o.*, t.{TIME}, t.{NEXT_TIME} FROM {self.rows} AS o JOIN {ends} AS t ON {self.is_same('o', 't')})"
        )

    def _timeline(self, rows: str, order: str, is_timed: bool = False) -> Timeline:
        """Most loads have no ties and no repeats, and then sort their observations only once."""
        engine, window = self.target.engine, f"OVER ({self._by_key(order)})"
        time = TIME if is_timed else f"row_number() {window}"
        following = f"{neighbour('lead', TIME)} {window}"
        if not is_timed:
            following = f"CASE WHEN {neighbour('lead', MARK)} {window} IS NOT NULL THEN {time} + 1 END"
        columns = carried([*self.identity, MARK, DIGEST]) | {TIME: time, NEXT_TIME: following}
        columns[_ALIKE] = all_of(f"{name} = {neighbour('lag', name)} {window}" for name in (MARK, DIGEST))
        steps = engine.stage(f"SELECT {named(columns)} FROM {rows} AS o")
        ties, alike = engine.one(f"SELECT {count_if(f'{NEXT_TIME} = {TIME}')}, {count_if(_ALIKE)} FROM {steps}")
        if ties:
            last = f"(SELECT * FROM {steps} WHERE {NEXT_TIME} IS DISTINCT FROM {TIME})"
            return self._timeline(last, TIME, is_timed=True)
        if not alike:
            return Timeline(str(steps), str(steps))
        repeats = self._repeats(str(steps))
        turns = f"""SELECT {listed([*self.identity, MARK, TIME])},
                {neighbour("lead", TIME)} OVER ({self._by_key(TIME)}) AS {NEXT_TIME}
            FROM {steps} AS t WHERE NOT {engine.among(self.identity, "t", str(repeats), self.nullable)}"""
        return Timeline(str(steps), str(engine.stage(turns) if repeats.rows else steps), repeats.if_any)

    def _repeats(self, steps: str) -> Staged:
        """Digests that differ settle it. Where they agree, the values have the last word."""
        target, engine, identity = self.target, self.target.engine, self.identity
        before = {
            f"_load_before_{n}": f"{neighbour('lag', column(name))} OVER ({self._by_key(TIME)})"
            for n, name in enumerate(self._within_key)
        }
        lagged = f"(SELECT * FROM (SELECT *, {named(before)} FROM {steps}) AS t WHERE {_ALIKE})"
        # Under the names that the step has for the one before it, that one can be joined as any other.
        names = dict(zip(before, self._within_key, strict=True))
        earlier = f"(SELECT *, {named({was: column(name) for was, name in names.items()})} FROM {self.rows} AS p)"
        nullable = [*self.nullable, *(was for was, name in names.items() if name in self.nullable)]
        return engine.stage(
            f"""SELECT {taken(identity, "t")} FROM {lagged} AS t JOIN {self.rows} AS o ON {self.is_same("t", "o")}
            JOIN {earlier} AS p ON {engine.equal([*target.table.key, *before], "t", "p", nullable)}
            WHERE {same(target.compared, "o", "p")}"""
        )

    @property
    def nullable(self) -> tuple[str, ...]:
        """The columns of `identity` that may be NULL."""
        return (*self.target.table.nullable_key, *self.target.table.version)

    @property
    def _within_key(self) -> list[str]:
        """The delivery, then the version."""
        return self.identity[len(self.target.table.key) :]

    @property
    def _narrow(self) -> str:
        columns = carried([*self.identity, AT, MARK]) | {DIGEST: self.target.digest()}
        return f"(SELECT {named(columns)} FROM {self.rows} AS o WHERE {MARK} <> {UNSEEN})"

    def _by_key(self, order: str) -> str:
        return f"PARTITION BY {listed(self.target.table.key)} ORDER BY {order}"

    @property
    def _precedence(self) -> str:
        """What to order a key's observations by, so that the one which wins comes last."""
        table = self.target.table
        if table.snapshots:
            return listed([*snapshot_order(self.target), *table.version])
        # Ids are in order of loading, and of two deliveries with one time the name comes before that.
        moved = []
        for _, group in groupby(self.deliveries, key=lambda delivery: delivery.time):
            ids = [delivery.id for delivery in group]
            moved += [f"WHEN {id_} THEN {place}" for id_, place in zip(ids, sorted(ids), strict=True) if id_ != place]
        tie = f"CASE {DELIVERY} {' '.join(moved)} ELSE {DELIVERY} END" if moved else DELIVERY
        return f"{listed([*table.version, AT])}, {tie}"

    def _timed_within_snapshots(self) -> str:
        """A row holds from its version only if that lies after all that came before, and before the next snapshot."""
        target, key = self.target, listed(self.target.table.key)
        by_time = f"OVER ({self._by_key(listed(snapshot_order(target)))})"
        times = [None, *(delivery.time for delivery in self.deliveries), None]
        around = [(delivery.id, times[n], times[n + 2]) for n, delivery in enumerate(self.deliveries)]
        earlier, later = "_load_earlier", "_load_later"
        neighbours = target.engine.values({DELIVERY: BIGINT, earlier: INSTANT, later: INSTANT}, around)
        newest = f"""(SELECT {key}, {AT}, {DELIVERY}, max({MARK}) AS {MARK}, max({own_time(target)}) AS _load_version
            FROM {self.rows} AS o GROUP BY {key}, {AT}, {DELIVERY})"""
        seen = f"""(SELECT *, {neighbour("lag", "_load_version")} {by_time} AS _load_before FROM (
                SELECT *, lag(CASE WHEN {MARK} = {UNSEEN} THEN {AT} END) {by_time} AS _load_unseen_at FROM {newest} AS o
            ) AS o WHERE {MARK} <> {UNSEEN})"""
        # The snapshot before can have observed the key later than its own time only by a version from the future.
        came_later = f"_load_before > {earlier} AND _load_before < {AT} AND _load_unseen_at IS DISTINCT FROM {earlier}"
        # Before the first snapshot, only an adopted past can have observed it.
        came_later += f" OR {earlier} IS NULL"
        bounded = f"""(SELECT *, CASE WHEN {came_later} THEN _load_before ELSE {earlier} END AS _load_after
            FROM {seen} AS o JOIN {neighbours} AS n USING ({DELIVERY}))"""
        misfits = f"_load_version IS NULL OR _load_version <= _load_after OR _load_version >= {later}"
        timed = f"(SELECT *, CASE WHEN {misfits} THEN {AT} ELSE _load_version END AS {TIME} FROM {bounded} AS o)"
        # A snapshot may also bring older versions of a key. They count where they fit before its newest.
        own = own_time(target, "o")
        is_newest = f"{own} IS NOT DISTINCT FROM n._load_version"
        return f"""(SELECT o.*, CASE WHEN {is_newest} THEN n.{TIME} ELSE {own} END AS {TIME}
            FROM {self._narrow} AS o JOIN {timed} AS n
                ON {target.same_key("o", "n")} AND {equal([DELIVERY, AT], "o", "n")}
            WHERE {is_newest} OR ({own} < n.{TIME} AND (n._load_after IS NULL OR {own} > n._load_after)))"""


def own_time(target: Target, row: str = "") -> str:
    version, at = target.table.version, column(AT, row)
    if not version:
        return at
    own = target.engine.instant(column(version[0], row), target.layout.columns[version[0]])
    is_adopted = f"{column(DELIVERY, row)} = {target.adopted_past}"
    return f"CASE WHEN {is_adopted} THEN {at} ELSE {own} END" if target.adopted_past else own


def snapshot_order(target: Target) -> list[str]:
    """Only an adopted observation can share its instant with another snapshot's, and its delivery is the first."""
    return [AT, DELIVERY] if target.adopted_past else [AT]


def blended(target: Target, row: str, overlay: dict[str, str]) -> dict[str, str]:
    """An observation's columns with some values from elsewhere, marked as a blend where those differ."""
    columns = carried(target.layout.observed, row)
    if not overlay:
        return columns
    intact = all_of(f"{sql} IS NOT DISTINCT FROM {columns[name]}" for name, sql in overlay.items())
    return columns | overlay | {MARK: f"CASE WHEN {intact} THEN {columns[MARK]} ELSE {literal(Mark.BLEND)} END"}
