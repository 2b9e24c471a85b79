"""A table's rejects, read as rows at the edge."""

from collections.abc import Sequence
from functools import cached_property

from loadstone.engines.base import Write
from loadstone.intake.erased import cells
from loadstone.model.types import BIGINT, TEXT
from loadstone.run.erase.trails import Trail
from loadstone.sql.text import all_of, any_of, listed, literal, named, qualified, quote, union_all
from loadstone.store import schema
from loadstone.store.erase import Stores

_IDENTITY = {"load_id": BIGINT, "data": TEXT}
_SHORTEST_MENTION = 3


class Rejected:
    def __init__(self, stores: Stores) -> None:
        self.stores, self.engine, self.edge = stores, stores.engine, stores.engine.edge
        self._stored = f"(SELECT * FROM {qualified(schema.REJECTS)} WHERE table_name = {literal(stores.table.name)})"

    @cached_property
    def _copy(self) -> str | None:
        return self.edge.stage(f"SELECT * FROM {self.engine.to_edge(self._stored, _IDENTITY)} AS r").if_any

    def rows(self, names: Sequence[str]) -> str | None:
        """Some columns of those in which all of them can be read, in the warehouse."""
        if not self._copy or not set(names) <= set(self.stores.layout.values):
            return None
        is_read = all_of(f"{quote(name)} IS NOT NULL" for name in names)
        found = self.engine.from_edge(f"(SELECT {listed(names)} FROM {self._read(names)} AS r WHERE {is_read})")
        return (
            f"(SELECT {named(self.engine.typed({name: self.stores.types[name] for name in names}))} FROM {found} AS r)"
        )

    def remove(self, trail: Trail) -> int:
        """Those that have one of a trail's signs or, where that cannot be read, one of its texts. Gives how many."""
        layout, edge = self.stores.layout, self.edge
        # A row is rejected before its lookups.
        if not (trail.takes_rows or trail.columns & set(layout.values)) or not self._copy:
            return 0
        signs = [sign.fitted(self.engine, self.stores.types) for sign in trail.signs]
        names = list(dict.fromkeys(name for sign in signs for name in sign.columns))
        is_marked = [
            edge.among(sign.columns, "r", self.engine.to_edge(sign.values, sign.columns), sign.nullable)
            for sign in signs
        ]
        is_in_doubt = any_of([*(f"{quote(name)} IS NULL" for name in names), """contains(_load_data, '"_surplus"')"""])
        wanted = any_of([*is_marked, f"({is_in_doubt} AND {self._mentions(trail)})"]) if signs else "TRUE"
        found = edge.stage(
            f"SELECT _load_id AS load_id, _load_data AS data FROM {self._read(names)} AS r WHERE {wanted}"
        )
        if found.rows:
            removal = [schema.TABLES[schema.REJECTS], None, self.engine.from_edge(str(found)), list(_IDENTITY)]
            self.engine.carry_out([Write("apply", schema.REJECTS, removal)])
        return found.rows

    def _read(self, names: Sequence[str]) -> str:
        columns = cells(self.stores.table, {name: self.stores.types[name] for name in names})
        identity = {"_load_id": "load_id", "_load_data": "data"}
        return f"(SELECT {named(columns | identity)} FROM {self._copy})"

    def _mentions(self, trail: Trail) -> str:
        """Whether a reject has a text that, of all the table's rows, only the erased ones had."""
        stores, engine = self.stores, self.engine
        names = [name for name in stores.layout.values if name in trail.columns and stores.types[name] == TEXT]
        if not names:
            return "FALSE"
        own = union_all(
            f"""SELECT DISTINCT {quote(name)} AS mention FROM {trail.rows} AS r
            WHERE NOT {engine.among([name], "r", qualified(stores.table.name))}"""
            for name in names
        )
        escaped = "lower(CAST(to_json(mention) AS VARCHAR)[2:-2])"
        return f"""EXISTS (SELECT 1 FROM {engine.to_edge(own, {"mention": TEXT})} AS m
            WHERE length(mention) >= {_SHORTEST_MENTION}
                AND (contains(lower(_load_data), lower(mention)) OR contains(lower(_load_data), {escaped})))"""
