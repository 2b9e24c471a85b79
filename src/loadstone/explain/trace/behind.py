"""The input rows behind some rows that one load wrote."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from loadstone.derive.incremental.reading.queries import read
from loadstone.derive.incremental.tree.formula import Formula, Trait
from loadstone.derive.incremental.tree.node import Unsupported
from loadstone.derive.join import Dimension, Join
from loadstone.engines.base import Engine
from loadstone.explain.trace.descent import Descent
from loadstone.explain.trace.findings import Unmatched
from loadstone.explain.trace.scene import Scene, Version
from loadstone.explain.trace.selection import WEIGHT, Selection, unmatched
from loadstone.model.errors import DataError, StatementError
from loadstone.model.hidden import VALID_FROM, is_hidden, matches
from loadstone.model.source import Delivery
from loadstone.model.table import Lookup
from loadstone.model.types import INSTANT
from loadstone.project.graph import closure
from loadstone.sql.parameters import Parameters
from loadstone.sql.query import bind_scalar
from loadstone.sql.text import listed, literal, quote, taken
from loadstone.store.ledger import State


@dataclass
class Behind:
    found: list[Selection] = field(default_factory=list)
    unmatched: list[Unmatched] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Written:
    """Weighted rows of a version, with the state and the scene of the load that wrote them."""

    version: Version
    rows: str
    state: State
    scene: Scene
    interval: Delivery | None = None

    def through_query(self, wanted: frozenset[str]) -> Behind:
        try:
            return self._descend(wanted)
        except (Unsupported, DataError, StatementError, RecursionError) as error:
            reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).partition("\n")[0]
            whole = [Selection(self.scene.version(name), None) for name in queried(self.scene, self.state)]
            return Behind(whole, notes=[f"Its SQL cannot be followed row by row: {reason.rstrip('.')}."])

    def through_lookup(self, name: str) -> Behind:
        if not (declared := self.state.definition.get("lookups", {}).get(name)):
            return Behind()
        engine, lookup = self.scene.run.engine, Lookup(**declared | {"tolerate": None})
        other = self.scene.version(lookup.table)
        at = lookup.at and bind_scalar(lookup.at, engine.dialect, self.scene.now)
        if at and other.columns[VALID_FROM] == INSTANT:
            at = engine.instant(at, engine.columns_of(f"SELECT {at} FROM {self.rows} AS t")[0][1])
        take, dimension = lookup.take or str(other.table.surrogate), Dimension(other.rows, other.columns, other.table)
        join = Join(engine, name, lookup, self.version.columns, dimension, take, at)
        columns = listed(other.columns, "d")
        rows = engine.stage(
            f"""SELECT {taken(other.columns, "d")}, max(r.{WEIGHT}) AS {WEIGHT} FROM {join.timed(self.rows)} AS r
            JOIN {join.candidates(other.rows, other.columns)} AS d ON {join.on("r")} GROUP BY {columns}"""
        )
        return Behind([Selection(other, rows, frozenset([*lookup.by.values(), take]))])

    def _descend(self, wanted: frozenset[str]) -> Behind:
        scene, text = self.scene, self.state.definition["query"]
        if self.interval:
            bounds = {"start": literal(self.interval.time), "end": literal(self.interval.until)}
            text = Parameters.of(text, scene.run.engine.dialect).bound(bounds)
        query = scene.query(text)
        versions = [scene.version(name) for name in closure(query.tables, self._behind_view)]
        views = {v.name: scene.query(v.past.state.definition["query"]) for v in versions if v.scene and v.past}
        hidden = query.hidden.union(*(view.hidden for view in views.values()))
        root = read(query, views, {each.name: each.as_input(hidden) for each in versions if not each.scene})
        if len(names := scene.outputs(query)) != len(root.columns):
            raise Unsupported("its columns cannot be told from its text")
        outputs = dict(zip(names, root.columns, strict=True))
        kept = {outputs[name]: name for name in self._as_given(names) if Trait.UNSTEADY not in outputs[name].traits}
        declared = [*self.state.definition.get("key", ()), *self.state.definition.get("version", ())]
        if self.version.identity and all(outputs.get(name) in kept for name in self.version.table.key):
            telling = {outputs[name] for name in declared if outputs.get(name) in kept}
        else:
            telling = set(root.key_among(list(kept)) or kept)
        descent = Descent(scene, root)
        keys = descent.keys(self.rows, {Formula.of(column): quote(kept[column]) for column in sorted(telling)})
        descent.follow(root, frozenset(outputs[name] for name in wanted if name in outputs), keys)
        return Behind(descent.found, descent.unmatched)

    def _as_given(self, names: list[str]) -> Iterator[str]:
        """The columns of the query whose stored values are those that it gave."""
        definition = self.state.definition
        pinned = (name for name, pin in definition.get("columns", {}).items() if pin.get("type"))
        altered = {*definition.get("computed", ()), *definition.get("type1", ()), *pinned}
        if not self.version.scene:
            # A table has bookkeeping of its own, whatever its query selects of its inputs'.
            altered |= set(filter(is_hidden, names))
        return (name for name in names if name in self.version.columns and name not in altered)

    def _behind_view(self, name: str) -> list[str]:
        version = self.scene.version(name)
        return queried(self.scene, version.past.state) if version.scene and version.past else []


def queried(scene: Scene, state: State) -> list[str]:
    text = state.definition.get("query")
    named = scene.run.project.parse(text).tables if text else ()
    return list(dict.fromkeys([*named, *state.definition.get("depends_on", ())]))


def failed_lookups(engine: Engine, state: State, name: str, rows: object) -> list[Unmatched]:
    lookup = state.definition["lookups"][name]
    failed = f"(SELECT * FROM {rows} AS t WHERE {quote(matches(name))} <> 1)"
    return unmatched(engine, lookup["table"], f"lookup {name}", failed, list(lookup["by"]))
