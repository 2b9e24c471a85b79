"""Counts and exact sums, which take the difference that a change makes, however large their groups."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from loadstone.derive.incremental.plans.recompute import Plan, Refresh
from loadstone.derive.incremental.tree.formula import ColumnSet, Formula, Tally
from loadstone.derive.incremental.tree.node import Moment, Node, TooMuch, Unsupported, numbered, select
from loadstone.derive.incremental.tree.selects import Partitioned
from loadstone.model.types import MAX_DIGITS, Columns, digits
from loadstone.sql.text import all_of, any_of, carried, count_if, listed, named, quote, union_all

_SIDE, _DOUBTFUL = "_load_side", "_load_doubtful"
_LOST, _STORED, _GAINED = -1, 0, 1


class AdditivePlan(Plan):
    """Aggregates the rows that the child has lost and those that it has gained, and adds them to the stored groups."""

    _root: Partitioned
    _stored: str

    def __init__(self, root: Partitioned, outputs: Columns, key: Sequence[str], stored: str) -> None:
        formulas = dict(zip(outputs, root.outputs.values(), strict=True))
        self._tallies = {name: each.tally for name, each in formulas.items() if each.tally and _is_exact(outputs[name])}
        self._labels = [name for name, each in formulas.items() if each.plain]
        tells_groups_apart = set(root.groups) <= set(formulas.values())
        only_groups = root.by == root.groups and len(root.clauses) == (1 if root.groups else 0)
        only_tallies = self._tallies and len(self._tallies) + len(self._labels) == len(outputs)
        if not (tells_groups_apart and only_groups and only_tallies) or root.unsteady:
            raise Unsupported
        if root.changed:
            root.child.check()
        used = root.used(root.own)
        self._nonlinear = list(_nonlinear(root.child))
        self._handles = {node: _handles(node, used) for node in self._nonlinear if not isinstance(node, Partitioned)}
        if not all(self._handles.values()):
            raise Unsupported
        super().__init__(root, outputs, key, stored)

    @property
    def reason(self) -> str:
        groups = f"the groups of ({', '.join(self.columns)})" if self._root.groups else "its one row"
        return f"adds the difference that a change makes to {groups}"

    @property
    def _looked_for(self) -> list[tuple[Node, ColumnSet]]:
        return [*super()._looked_for, *self._handles.items()]

    @property
    def _reread(self) -> list[Node]:
        return 2 * self._nonlinear

    def _choose_columns(self, key: Sequence[str]) -> tuple[str, ...]:
        names = [name for name in key or self._outputs if name in self._labels or not self._root.groups]
        if not names:
            raise Unsupported
        return self._fewest(names)

    def _refresh(self, now: Moment) -> Refresh:
        sides = [side for at in now.both() if (side := self._side(at))]
        if not sides:
            return self._nothing(now)
        difference = str(now.stage(" UNION ALL ".join(sides)))
        if not self._root.groups:
            rows, doubtful = self._totals(now, self._stored, difference)
            if now.engine.count(doubtful):
                raise TooMuch
            return Refresh(self._values_in(now, self._stored, rows), rows)
        touched = self._values_in(now, difference)
        rows, doubtful = self._totals(now, self._within(now, self._stored, touched), difference)
        if not now.engine.count(doubtful):
            return Refresh(touched, rows)
        if not all(map(self._root.traceable, self._columns_called(self.columns))):
            raise TooMuch
        again = self._values_in(now, doubtful)
        parts = self._without(now, rows, again), self._fresh(now, again)
        return Refresh(touched, union_all(f"SELECT * FROM {part} AS _part" for part in parts))

    def _side(self, at: Moment) -> str | None:
        """The query over just the rows that its child has gained or, in the past and with the opposite sign, lost."""
        child, needs = self._root.child, self._root.needs(self._root.own)
        exact = {node: self._reached(at, node) for node in self._nonlinear}
        gains = replace(at, exact=exact).gains(child, needs)
        if not gains:
            return None
        source = union_all(select(needs & child.own, rows) for rows in gains)
        rows = replace(at, pinned={child: source}).rows(self._root, self._root.own)
        signed = {name: str(column) for name, column in self._named.items()}
        sign = "-" if at.past else ""
        signed |= {name: f"{sign}{self._signed(at, name, signed[name])}" for name in self._tallies}
        return f"SELECT {named(signed)}, {_LOST if at.past else _GAINED} AS {_SIDE} FROM {rows} AS _side"

    def _signed(self, at: Moment, name: str, tally: str) -> str:
        """ClickHouse counts in numbers that cannot be negative."""
        return at.engine.cast(tally, f"DECIMAL({MAX_DIGITS},0)") if self._outputs[name].startswith("U") else tally

    def _reached(self, at: Moment, node: Node) -> list[str]:
        """A node's rows at this moment, but for some that it has at both."""
        if isinstance(node, Partitioned):
            return node.rows_of_changed_parts(at, at.used)
        changes = at.changes(node, self._handles[node])
        keys = at.keys(changes, numbered(map(Formula.of, sorted(self._handles[node])))) if changes else None
        return [at.rows(node, at.used, keys)] if keys and keys.table.rows else []

    def _totals(self, now: Moment, stored: str, difference: str) -> tuple[str, str]:
        """The new groups, and those among them that may have emptied, or whose sum may have become NULL."""
        sums = {name: f"sum({quote(name)})" for name in self._tallies}
        # A total that does not cancel itself is PostgreSQL's NaN, from which nothing can be taken away.
        doubts = [
            f"({sums[name]} = 0 AND {_only_lost(f'{quote(name)} IS NOT NULL')}) OR {sums[name]} - {sums[name]} <> 0"
            for name, tally in self._tallies.items()
            if tally is Tally.SUM
        ]
        sizes = [f"{sums[name]} > 0" for name, tally in self._tallies.items() if tally is Tally.ROWS]
        if self._root.groups and not sizes:
            doubts.append(all_of([_only_lost("TRUE"), *(f"coalesce({total}, 0) = 0" for total in sums.values())]))
        casts = {name: now.engine.cast(total, self._outputs[name]) for name, total in sums.items()}
        old = carried(self._outputs) | {name: self._signed(now, name, quote(name)) for name in self._tallies}
        sides = f"SELECT {named(old)}, {_STORED} AS {_SIDE} FROM {stored} AS _old UNION ALL SELECT * FROM {difference}"
        groups = f"GROUP BY {listed(self._labels)}" if self._labels else ""
        totals = now.stage(
            f"""SELECT {named(carried(self._outputs) | casts)}, {any_of(doubts)} AS {_DOUBTFUL}
            FROM ({sides}) AS _sides {groups} HAVING {all_of(sizes if self._root.groups else ())}"""
        )
        rows = f"SELECT {listed(self._outputs)} FROM {totals}"
        return f"({rows})", f"({rows} WHERE {_DOUBTFUL})"


def _is_exact(type_: str) -> bool:
    return bool(digits(type_)) or type_ == "numeric"


def _only_lost(condition: str) -> str:
    """Whether a group has lost rows of some sort, and gained none."""
    lost, gained = (count_if(f"{_SIDE} = {side} AND {condition}") for side in (_LOST, _GAINED))
    return f"{lost} > 0 AND {gained} = 0"


def _nonlinear(node: Node) -> Iterator[Node]:
    """The uppermost nodes whose gains are not exact."""
    if node.changed and not node.linear:
        yield node
    elif node.changed:
        for child in node.children:
            yield from _nonlinear(child)


def _handles(node: Node, used: ColumnSet) -> ColumnSet:
    """Columns that pick out few of a node's rows. Any would be right, as rows that have not changed cancel out."""
    if joined := [child for child in node.children if child.own <= node.own]:
        return frozenset().union(*(_handles(child, used) for child in joined))
    traceable = [column for column in node.columns if node.traceable(column)]
    return node.key_among(traceable) or used.intersection(traceable)
