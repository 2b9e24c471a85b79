"""Filters and inner joins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from loadstone.derive.incremental.tree.formula import ColumnSet, Formula, Link, links_between
from loadstone.derive.incremental.tree.node import (
    Keys,
    Moment,
    Node,
    Unsupported,
    lateral,
    select,
    select_list,
    with_terms,
)
from loadstone.derive.incremental.tree.probe import Probe, Subquery, all_hold
from loadstone.model.types import INTEGER_DIGITS


class Product(Node):
    """The combinations of its children's rows that meet some conditions.

    A row also counts as gained when a change reaches it through a probe: that of a subquery in the conditions,
    or one that is `watched` on behalf of the operator above.
    """

    def __init__(
        self, children: Iterable[Node], conditions: Iterable[Formula] = (), watched: Iterable[Subquery | Probe] = ()
    ) -> None:
        children = tuple(children)
        super().__init__((column for child in children for column in child.columns), children)
        self.conditions = tuple(conditions)
        self.subqueries = [subquery for condition in self.conditions for subquery in condition.subqueries]
        self.watched = list(watched)
        self._standalone = [child for child in children if not child.free]

    def rows(self, at: Moment, wanted: ColumnSet, keys: Keys | None) -> str:
        given = with_terms(wanted, keys)
        shares = {child: share for child in self._standalone if keys and (share := keys.within(child.own))}
        few = {child: at.rows(child, self.needs(given), share) for child, share in shares.items()}
        joined = self._join(at, given, few)
        return joined if keys in shares.values() else at.restrict(joined, wanted & self.own, keys)

    def gains(self, at: Moment, wanted: ColumnSet) -> list[str]:
        gains = [
            self._join(at, wanted, {child: gained})
            for child in self.children
            for gained in at.gains(child, self.needs(wanted))
        ]
        subqueries = [subquery for subquery in self._all_subqueries if subquery.root.changed]
        probes = [*(each.probe for each in subqueries), *(each for each in self.watched if isinstance(each, Probe))]
        return gains + [reached for probe in probes if probe and (reached := self._reached(at, wanted, probe))]

    @property
    def linear(self) -> bool:
        changed = [node for node in self.below if node.changed]
        return len(changed) == 1 and changed[0] in self.children

    def formulas(self, wanted: ColumnSet) -> Sequence[Formula]:
        return [*self.conditions, *(Formula.of(each) for each in self.watched if isinstance(each, Subquery))]

    def unique(self, columns: ColumnSet) -> bool:
        known = columns
        while True:
            settled = [child for child in self.children if child.unique(known)]
            if len(settled) == len(self.children):
                return True
            more = known.union(implied(self.conditions, known, self.own), *(child.own for child in settled))
            if more == known:
                return False
            known = more

    def check(self) -> None:
        if any(child.changed and child.free for child in self.children):
            raise Unsupported("it joins laterally to an input that has changed")
        super().check()
        for subquery in self._all_subqueries:
            if subquery.root.changed:
                subquery.check()

    @property
    def _all_subqueries(self) -> list[Subquery]:
        return [subquery for formula in self.formulas(self.own) for subquery in formula.subqueries]

    def _reached(self, at: Moment, wanted: ColumnSet, probe: Probe) -> str | None:
        """The rows that depend on what a probe's source has gained or lost."""
        changes = at.changes(probe.source, probe.columns)
        if not changes or not (staged := at.stage(changes)).rows:
            return None
        few = {
            child: at.rows(child, self.needs(wanted | probe.columns), keys)
            for child in self._standalone
            if child.costly
            and (keys := at.partners(str(staged), links_between(probe.conditions, probe.source.own, child.own)))
        }
        return self._join(at, wanted, few, probe.meets(str(staged)))

    def _join(self, at: Moment, wanted: ColumnSet, few: Mapping[Node, str], *further: Formula) -> str:
        """The join, where some children are cut down to a few rows."""
        condition = all_hold([*self.conditions, *further])
        needs = self.needs(wanted) | condition.columns
        at = replace(at, pinned={**at.pinned, **self._narrowed(at, needs, few)})
        tables = ", ".join(
            f"{lateral(child)}{at.rows(child, needs)} AS _{number}" for number, child in enumerate(self.children)
        )
        return f"(SELECT {select_list(sorted(wanted & self.own))} FROM {tables} WHERE {condition.sql(at)})"

    def _narrowed(self, at: Moment, needs: ColumnSet, few: Mapping[Node, str]) -> dict[Node, str]:
        """Spread along the equalities: what joins only to a few rows need give only their partners."""
        targets = {child: Probe(child, self.conditions) for child in self._standalone}
        targets |= {each.probe.source: each.probe for each in self.subqueries if each.probe}
        narrowed = dict(few)
        staged = set()
        while step := self._next_step(narrowed, targets):
            origin, target, links = step
            local = all_hold([each for each in self.conditions if each.plain and each.columns <= origin.own])
            if origin not in staged:
                staged.add(origin)
                rows = select(needs & origin.own, narrowed[origin])
                narrowed[origin] = str(at.stage(f"{rows} WHERE {local.sql(at)}"))
            wanted = needs if target in self.children else at.used
            narrowed[target] = at.rows(target, wanted, at.partners(narrowed[origin], links))
        return narrowed

    def _next_step(
        self, narrowed: Mapping[Node, str], targets: Mapping[Node, Probe]
    ) -> tuple[Node, Node, list[Link]] | None:
        waiting = sorted((node for node in targets if node not in narrowed), key=lambda node: not node.costly)
        if waiting and waiting[0].costly:
            for target, origin in product(waiting, (node for node in narrowed if node in self.children)):
                if links := links_between(targets[target].conditions, origin.own, target.own):
                    return origin, target, links
        return None


def implied(conditions: Iterable[Formula], known: ColumnSet, among: ColumnSet) -> ColumnSet:
    """The columns that can have only one value, given the `known` ones. Across types, '1' and '01' both equal 1."""
    return frozenset(
        theirs
        for link in links_between(conditions, known, among)
        if (ours := link.left.column) and (theirs := link.right.column) and ours.type
        if ours.type == theirs.type or (ours.type in INTEGER_DIGITS and theirs.type in INTEGER_DIGITS)
    )
