"""A table's lookups, and the computed columns that depend on them. A lookup never adds or drops a row."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from loadstone.derive.join import Dimension, Join
from loadstone.engines.base import Engine
from loadstone.model.change import Draft
from loadstone.model.errors import blamed_on
from loadstone.model.hidden import PERIOD_TYPES, REV, VALID_FROM, matches
from loadstone.model.table import Table
from loadstone.model.types import INSTANT, UNTYPED, Columns
from loadstone.sql.text import all_of, any_of, carried, column, is_true, listed, named, quote, surplus, union_all
from loadstone.store.target import Target

_VALUE = "_load_value"


class Lookups:
    def __init__(
        self,
        engine: Engine,
        table: Table,
        values: Columns,
        dimensions: Mapping[str, Dimension],
        bind: Callable[[str, Columns], str],
    ) -> None:
        self.engine = engine
        self.joins: list[Join] = []
        self.computed: dict[str, str] = {}
        known = values | (PERIOD_TYPES if table.kind == "history" else {})

        def type_of(expression: str, *path: str) -> str:
            row = named({name: engine.cast("NULL", type_) for name, type_ in known.items()})
            with blamed_on(table.place(*path)):
                return engine.columns_of(f"SELECT {expression} FROM (SELECT {row}) AS _row")[0][1]

        for name, lookup in table.lookups.items():
            dimension, at = dimensions[lookup.table], lookup.at and bind(lookup.at, known)
            if at and dimension.columns.get(VALID_FROM) == INSTANT:
                at = engine.instant(at, type_of(at, "lookups", name, "at"))
            self.joins.append(Join.of(engine, table, name, dict(known), dimension, at))
            known[name] = self.joins[-1].type
        for name in (name for name in table.after_lookups if name in table.computed):
            self.computed[name] = bind(table.computed[name], known)
            known[name] = type_of(self.computed[name], "computed", name)
            if engine.computes_under_nulls:
                # A row with no match must come to the guard that names its lookup, and not fail here.
                cases = (
                    f"WHEN {quote(other)} IS NULL THEN {bind(table.computed[name], known | {other: UNTYPED})}"
                    for other in sorted(table.used_by(f"computed.{name}") & {*table.after_lookups})
                )
                self.computed[name] = f"CASE {' '.join(cases)} ELSE {self.computed[name]} END"
        self.columns = {name: known[name] for name in table.after_lookups}

    def added_to(self, rows: str, names: list[str], stored: tuple[Target, str] | None = None) -> str:
        """`rows`, cut to `names`, with all the columns that come after. `stored` has the values that are frozen."""
        steps, columns = [f"_step0 AS (SELECT {listed(names)} FROM {rows} AS _row)"], list(names)

        def step(name: str, source: str, added: dict[str, str], stays: str) -> None:
            if stored and stored[0].is_frozen(name):
                source += f" LEFT JOIN {stored[1]} AS _was ON {stored[0].same_key('r', '_was')}"
                keeps = f"_was.{REV} IS NOT NULL AND {stays}"
                added = {n: f"CASE WHEN {keeps} THEN {column(n, '_was')} ELSE {sql} END" for n, sql in added.items()}
            steps.append(f"_step{len(steps)} AS (SELECT {named(carried(columns, 'r') | added)} FROM {source})")
            columns.extend(each for each in added if each not in columns)

        for join in self.joins:
            source, value, found = join.matched(f"_step{len(steps) - 1}")
            step(join.name, source, {join.name: value, matches(join.name): found}, _still_holds(join))
        # A frozen value that was computed from an unknown member is computed again once that is known.
        settled = all_of(f"r.{quote(matches(j.name))} = _was.{quote(matches(j.name))}" for j in self.joins)
        for name, sql in self.computed.items():
            source = f"(SELECT *, {sql} AS {_VALUE} FROM _step{len(steps) - 1} AS _row) AS r"
            step(name, source, {name: f"r.{_VALUE}"}, settled)
        return f"(WITH {', '.join(steps)} SELECT * FROM _step{len(steps) - 1})"

    def applied(self, target: Target, draft: Draft) -> Draft:
        """The draft with its looked-up columns, and with the stored rows that a change of a dimension reaches."""
        if not self.joins:
            return draft
        old, new, names = draft.old, draft.new, target.before_lookups
        if not draft.whole and (reached := self._reached(target)):
            identity = target.identity or tuple(names)
            drafted = self.engine.among(identity, "t", old, target.table.nullable_key if target.identity else names)
            others = self.engine.stage(f"SELECT * FROM {reached} AS t WHERE NOT {drafted}")
            if others.rows:
                old = union_all(f"SELECT {listed(target.layout.columns)} FROM {rows} AS o" for rows in (old, others))
                new = union_all(f"SELECT {listed(names)} FROM {rows} AS n" for rows in (new, others))
        if new == target.nothing:
            return draft
        return replace(draft, old=old, new=self.added_to(new, names, (target, target.frozen_in(old))))

    def _reached(self, target: Target) -> str | None:
        """The stored rows for which a lookup may now find something else."""
        changes = []
        for join in (join for join in self.joins if join.dimension.changed):
            if join.dimension.feed is None:
                return target.rows
            net = self.engine.stage(
                f"SELECT * FROM {surplus(join.used, *map(join.candidates, join.dimension.feed))} AS d"
            )
            changes += [(join, net)] if net.rows else []
        if not changes:
            return None
        by_keys, in_period = [], []
        for join, net in changes:
            by_keys.append(f"EXISTS (SELECT 1 FROM {net} AS d WHERE {join.on_keys('t')})")
            in_period.append(f"EXISTS (SELECT 1 FROM {net} AS d WHERE {join.on('t')})")
            if target.is_frozen(join.name) and join.takes_surrogate:
                for conditions in (by_keys, in_period):
                    conditions.append(f"{column(join.name, 't')} IN (SELECT {quote(join.take)} FROM {net})")
        # Equality alone is a narrow scan of a large table. Periods are compared only among the few rows that it finds.
        found = (
            f"SELECT * FROM {target.rows} AS t WHERE {condition} AND NOT {is_true(any_of(by_keys[:place]))}"
            for place, condition in enumerate(by_keys)
        )
        rows = str(self.engine.stage(" UNION ALL ".join(found)))
        for join, _ in changes:
            rows = join.timed(rows)
        return f"(SELECT {listed(target.layout.columns)} FROM {rows} AS t WHERE {any_of(in_period)})"


def _still_holds(join: Join) -> str:
    """A frozen lookup changes only if it was unknown, or if its surrogate is gone."""
    was_known = f"_was.{quote(matches(join.name))} = 1"
    if not join.takes_surrogate:
        return was_known
    return f"{was_known} AND {column(join.name, '_was')} IN (SELECT {quote(join.take)} FROM {join.dimension.rows} AS d)"
