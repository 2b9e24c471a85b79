"""An extract's rows, ready for a load."""

from dataclasses import dataclass, replace
from functools import cached_property

from loadstone.engines.base import Engine
from loadstone.intake.databases.naming import is_needed, is_stored_as_read, numbered_names, welcoming
from loadstone.intake.databases.omitted import filled
from loadstone.intake.databases.readers import Extract
from loadstone.intake.databases.server import Column
from loadstone.intake.databases.spool import NOTES, OPERATION, Operation
from loadstone.intake.databases.stored import Stored
from loadstone.intake.databases.typed import typed
from loadstone.intake.shape import Rows, of_result
from loadstone.intake.sift import DATA
from loadstone.model.hidden import ROW, SINCE
from loadstone.model.table import Table
from loadstone.model.types import BIGINT, INSTANT, TEXT, Columns
from loadstone.sql.text import literal, named, one_of, qualified
from loadstone.store import schema


@dataclass(frozen=True)
class SourceRows:
    engine: Engine
    table: Table
    extract: Extract
    known: Columns
    set_aside: list[int]
    """The loads whose rejects a cursor must not bring again."""

    @cached_property
    def numbers(self) -> dict[str, int]:
        return numbered_names(self.table, self.extract.delivery, self.extract.spool.columns, self.known)

    def in_warehouse(self, staged: str) -> Rows:
        columns = named({name: f"c{n}" for name, n in self.numbers.items()})
        numbered = self.table.ties == "last"
        number = f", row_number() OVER () AS {ROW}" if numbered else ""
        result = f"(SELECT {columns}{number} FROM {staged} AS _staged)"
        found = self.engine.describe(result)
        return of_result(
            self.engine, result, {name: found[name] for name in self.numbers}, self.extract.delivery, numbered
        )

    def at_edge(self, pinned: Columns, stored: Stored | None) -> Rows:
        """Those of a cursor or a stream have the spool's notes among their columns."""
        edge, table, extract = self.engine.edge, self.table, self.extract
        columns = {name: (f"c{number}", extract.spool.columns[number]) for name, number in self.numbers.items()}
        if table.follows_changes:
            position = extract.delivery.position
            read_at = (position and position.place.get("clock")) or extract.delivery.time.isoformat()
            columns |= {name: (name, Column(name, TEXT)) for name in NOTES}
            columns[SINCE] = f"coalesce({SINCE}, {literal(read_at)})", Column(SINCE, INSTANT)
        rows = typed(edge, table, extract.delivery, self._texts, columns, self.known, pinned)
        omitted = {
            name: number
            for name, number in self.numbers.items()
            if extract.spool.columns[number].name in extract.omitted and is_needed(table, name)
        }
        if not omitted:
            return rows
        at_hand = [name for name in omitted if stored and name in stored.types and is_stored_as_read(table, name)]
        return filled(edge, table, rows, omitted, stored, at_hand)

    def located(self, rejects: str) -> str:
        """Rejects, told by their ROW, with their delivery's name and the source's own text for their data."""
        texts = f"(SELECT *, row_number() OVER () - 1 AS {ROW} FROM {self._texts})"
        name = literal(self.extract.delivery.name)
        return str(
            self.engine.edge.stage(
                f"""SELECT r.* REPLACE ({self._as_json()} AS {DATA}), {name} AS _load_file,
                CAST(NULL AS {BIGINT}) AS _load_line FROM {rejects} AS r JOIN {texts} AS t USING ({ROW})"""
            )
        )

    def all_rejected(self) -> str:
        """Every row as a reject, whether or not it can be read."""
        reason = f"""CASE {OPERATION} WHEN {literal(Operation.DELETE)} THEN 'its deletion was discarded'
            WHEN {literal(Operation.SWEEP)} THEN 'a truncation was discarded' ELSE 'its delivery was discarded' END"""
        is_change = f"{OPERATION} <> {literal(Operation.SWEEP)} OR {SINCE} IS NOT NULL"
        return f"""(SELECT {literal(self.extract.delivery.name)} AS delivery, CAST(NULL AS {BIGINT}) AS line,
            {reason} AS reason, {self._as_json()} AS data FROM {self._texts} WHERE {is_change})"""

    @cached_property
    def _texts(self) -> str:
        engine, spooled = self.engine, self.extract.spool.relation
        if not self.set_aside:
            return spooled
        is_old = f"{OPERATION} = {literal(Operation.READ_AGAIN)}"
        old = engine.from_edge(f"(SELECT {self._as_json()} AS data FROM {spooled} WHERE {is_old})")
        rejected = f"SELECT data FROM {qualified(schema.REJECTS)} WHERE {one_of('load_id', self.set_aside)}"
        seen = engine.to_edge(f"(SELECT data FROM {old} AS o WHERE data IN ({rejected}))", {"data": TEXT})
        is_set_aside = f"{is_old} AND {self._as_json()} IN (SELECT data FROM {seen} AS s)"
        return str(engine.edge.stage(f"FROM {spooled} WHERE NOT ({is_set_aside})"))

    def _as_json(self) -> str:
        table = self.table
        numbers = replace(self, table=welcoming(table)).numbers
        return self.engine.edge.as_json({name: f"c{n}" for name, n in numbers.items() if name not in table.exclude})
