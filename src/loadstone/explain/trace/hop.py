"""One table of a trace: what to say of its rows, and which rows lie behind them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from loadstone.engines.base import Staged
from loadstone.explain.trace.behind import Behind, Written, failed_lookups, queried
from loadstone.explain.trace.changes import changes
from loadstone.explain.trace.findings import Definition, Hop, TracedLoad, TracedRow
from loadstone.explain.trace.scene import Scene
from loadstone.explain.trace.selection import MOST_SHOWN, WEIGHT, Selection, heaviest
from loadstone.explain.trace.writes import Writes, writes
from loadstone.model.errors import ProjectError, plural
from loadstone.model.hidden import DELIVERY, LOAD_ID
from loadstone.model.types import BIGINT
from loadstone.sql.text import literal, union_all
from loadstone.store.ledger import State
from loadstone.store.past import Past

MOST_LOADS = 10
MOST_FOLLOWED = 100_000
"""Of more loads or rows than these in one table, only the largest contributors are followed further."""

_REPLAYED = (
    "Some rows were computed again after an undo or a late dump, from inputs as they would have stood. "
    "Those were never stored, so the inputs are shown as they were once that was done."
)


class Visit:
    def __init__(self, present: Scene, selection: Selection) -> None:
        self.present, self.selection, self.version = present, selection, selection.version
        self.run, self.engine, self.name = present.run, present.run.engine, selection.version.name
        self.deliveries = {delivery.id: delivery for delivery in self.run.ledger.deliveries[self.name]}
        self.hop = Hop(self.name, list(selection.readers), selection.rows.rows if selection.rows else None)
        self.found: list[Selection] = []
        self.pruned: ProjectError | None = None

        rows, past = selection.rows, self.version.past
        if past is None:
            self.hop.notes.append("It is an outside table, whose past is not kept: this is how it is now.")
            self._show(rows)
        elif rows is None:
            self._whole(past)
        elif self.version.scene:
            self._show(rows)
            self._define(past.state)
            self._add(Written(self.version, str(rows), past.state, self.version.scene).through_query(selection.wanted))
        else:
            self._stored(past, rows)

    def _whole(self, past: Past) -> None:
        self.hop.loads = [self._load(past.revision, None, [])]
        self._define(past.state)
        scene = self.version.scene or Scene.of(self.run, past.state)
        looked_up = (lookup["table"] for lookup in past.state.definition.get("lookups", {}).values())
        with self._as_far_as_kept():
            self._add(Behind([Selection(scene.version(n), None) for n in (*queried(scene, past.state), *looked_up)]))

    def _stored(self, past: Past, rows: Staged) -> None:
        if past.revision != self.run.ledger.revision(self.name):
            now = self.present.version(self.name)
            self.hop.changed, self.hop.changes = changes(self.engine, self.selection, rows, now)
        every = list(writes(self.selection, past))
        given = [each for each in every if not each.lookup]
        self._show(given[0].rows)
        self.hop.loads = self._loads(given)
        followed = [each for each in every if each.lookup or past.state.definition.get("query")]
        if followed and rows.rows > MOST_FOLLOWED:
            self.hop.notes.append(f"The {plural(MOST_FOLLOWED, 'row')} that contribute most are followed further.")
        for load in self.hop.loads[:MOST_LOADS]:
            with self._as_far_as_kept():
                self._define(self._state(load.load))
        for each in followed:
            if each.lookup:
                self.hop.unmatched += failed_lookups(self.engine, past.state, each.lookup, rows)
            self._follow(each, rows.rows > MOST_FOLLOWED, bool(past.state.definition.get("by_interval")))

    def _follow(self, some: Writes, is_large: bool, by_interval: bool) -> None:
        rows, unit = some.rows, DELIVERY if by_interval and not some.lookup else LOAD_ID
        if is_large:
            rows = str(self.engine.stage(f"SELECT * FROM {rows} AS t ORDER BY {WEIGHT} DESC LIMIT {MOST_FOLLOWED}"))
        groups = self.engine.query(
            f"""SELECT {unit}, max({LOAD_ID}) FROM {rows} AS t WHERE {unit} IS NOT NULL
            GROUP BY 1 ORDER BY max({WEIGHT}) DESC, 1 DESC"""
        )
        if len(groups) > MOST_LOADS:
            units = plural(len(groups), "load" if unit == LOAD_ID else "interval")
            self._add(Behind(notes=[f"Of {units}, the {MOST_LOADS} that contribute most are followed further."]))
        for number, load in groups[:MOST_LOADS]:
            with self._as_far_as_kept():
                state, interval = self._state(load), self.deliveries[number] if unit == DELIVERY else None
                own = f"(SELECT * FROM {rows} AS t WHERE {unit} = {literal(number)})"
                written = Written(self.version, own, state, Scene.of(self.run, state), interval)
                self._add(written.through_lookup(some.lookup) if some.lookup else written.through_query(some.columns))

    def _state(self, load: int) -> State:
        ledger = self.run.ledger
        # A table that equals its query is explained as well by the inputs of any later load.
        load = max(load, ledger.horizon(self.name)) if ledger.states[self.name].is_derived else load
        state = (Past.at(self.engine, ledger, self.name, load) or Past(self.engine, ledger, self.name, load)).state
        if not state.stale:
            return state
        later = ledger.between(self.name, load, ledger.revision(self.name))
        states = (Past(self.engine, ledger, self.name, revision.load).state for revision in later)
        self._add(Behind(notes=[_REPLAYED]))
        return next((each for each in states if not each.stale), state)

    @contextmanager
    def _as_far_as_kept(self) -> Iterator[None]:
        try:
            yield
        except ProjectError as error:
            self.pruned = error
            self._add(Behind(notes=[str(error)]))

    def _add(self, behind: Behind) -> None:
        kept = (each for each in behind.found if each.rows is None or each.rows.rows)
        self.found += [replace(each, readers=(self.name,)) for each in kept]
        self.hop.notes += [note for note in behind.notes if note not in self.hop.notes]
        for new in behind.unmatched:
            old = next((each for each in self.hop.unmatched if (each.table, each.by) == (new.table, new.by)), None)
            if old:
                self.hop.unmatched.remove(old)
                examples = old.examples + [example for example in new.examples if example not in old.examples]
                new = replace(old, rows=old.rows + new.rows, examples=examples[:MOST_SHOWN])
            self.hop.unmatched.append(new)

    def _show(self, rows: object) -> None:
        shown = self.selection.shown or self.version.visible
        stamps = [name for name in (LOAD_ID, DELIVERY) if name in self.version.columns and self.version.past]
        for row in heaviest(self.engine, rows, [*dict.fromkeys([*shown, *stamps])], shown) if rows else ():
            load = row.get(LOAD_ID)
            delivered = self._delivered(load, [row[DELIVERY]] if row.get(DELIVERY) else [])
            self.hop.examples.append(TracedRow({name: row[name] for name in shown}, load, ", ".join(delivered) or None))

    def _loads(self, given: list[Writes]) -> list[TracedLoad]:
        delivery = DELIVERY if DELIVERY in self.version.columns else self.engine.cast("NULL", BIGINT)
        parts = union_all(
            f"SELECT {place} AS part, {LOAD_ID}, {delivery} AS delivery, {WEIGHT} FROM {each.rows} AS t"
            for place, each in enumerate(given)
        )
        counts, deliveries = defaultdict[int, Counter[int]](Counter), defaultdict[int, list[int]](list)
        for load, part, number, count in self.engine.query(
            f"""SELECT {LOAD_ID}, part, delivery, count(*) FROM {parts} AS t
            GROUP BY 1, 2, 3 ORDER BY max({WEIGHT}) DESC, 1 DESC, 3"""
        ):
            counts[load][part] += count
            deliveries[load] += [number] if number else []
        return [self._load(load, max(counts[load].values()), deliveries[load]) for load in counts]

    def _load(self, load: int, rows: int | None, deliveries: list[int]) -> TracedLoad:
        at = next((each.committed_at for each in self.run.ledger.revisions[self.name] if each.load == load), None)
        return TracedLoad(load, at and at.astimezone(self.run.now.tzinfo), rows, self._delivered(load, deliveries))

    def _delivered(self, load: int | None, numbers: list[int]) -> list[str]:
        """The names of some deliveries or, where rows do not tell theirs, of the load's. A query's result is none."""
        definition = self.version.past.state.definition if self.version.past else {}
        if definition.get("query") and not definition.get("by_interval"):
            return []
        known = [self.deliveries[number] for number in numbers if number in self.deliveries]
        if not known:
            known = sorted((d for d in self.deliveries.values() if load and d.load == load), key=lambda d: d.order)
            known = known[-1:] if definition.get("kind") == "table" else known
        return list(dict.fromkeys(each.name for each in known))

    def _define(self, state: State) -> None:
        table, declared = self.run.project.tables.get(self.name), state.definition
        is_current = table is not None and table.definition == declared
        owner = table.owner if table else declared.get("owner", "")
        definition = Definition(table.file if table else "", state.authorship, owner, declared.get("query"), is_current)
        if definition not in self.hop.definitions:
            self.hop.definitions.append(definition)
