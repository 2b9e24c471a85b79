"""Tables with a past and a present, on which a refresh is compared with the query run afresh."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from loadstone.derive.incremental import Input, Plan, plan
from loadstone.engines import connect
from loadstone.engines.duckdb import DuckDB
from loadstone.model.errors import EngineError
from loadstone.model.types import UNTYPED
from loadstone.sql.query import Query
from loadstone.sql.text import enclosed, listed, literal


@dataclass
class Outcome:
    reason: str | None = None
    """Why there is no plan."""
    plan: Plan | None = None
    touched: set[tuple] | None = None
    """None if the plan left it to a full computation."""


class Bench:
    def __init__(self, url=None):
        self.engine = connect(url, Path(), "UTC", "1GiB", False, lambda: None) if url else DuckDB.open(None)
        self.engine.edge.query("SET threads = 1")
        for schema in ("src", "_loadstone"):
            self.engine.create_schema(schema)
        self.inputs = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.close()

    def table(self, name, columns, *states, key=()):
        """A table that has gone through these lists of rows since the query last ran."""
        steps = [(Counter(old), Counter(new)) for old, new in pairwise(states)]
        added = [row for old, new in steps for row in (new - old).elements()]
        removed = [row for old, new in steps for row in (old - new).elements()]
        parts = {"": states[-1], **({"_added": added, "_removed": removed, "_before": states[0]} if steps else {})}
        for suffix, rows in parts.items():
            self._fill(name + suffix, columns, rows)
        now, *change = (name + suffix for suffix in parts)
        self.inputs[name] = Input(columns, now, key, len(states[-1]), *change)

    def _fill(self, table, columns, rows):
        engine = self.engine
        engine.drop([table])
        if UNTYPED in columns.values():
            engine.query(f"CREATE TABLE {table} ({', '.join(map(' '.join, columns.items()))})")
        engine.create(table, columns)
        if rows:
            tuples = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
            engine.query(f"INSERT INTO {table} VALUES {tuples}")

    def runs(self, text, views):
        """Whether the engine takes a query as it is written."""
        try:
            with self._having(views):
                self.engine.query(Query(text, self.engine.dialect).bind({}, None))
        except EngineError:
            return False
        return True

    @contextmanager
    def _having(self, views):
        with ExitStack() as made:
            for name, text in views.items():
                self.engine.create_view(name, Query(text, self.engine.dialect).bind({}, None))
                made.callback(self.engine.query, f"DROP VIEW {name}")
            yield

    def refresh(self, text, key=(), views=None, force=True):
        """Refresh the query's old result, and fail unless that gives the new one."""
        engine, query = self.engine, Query(text, self.engine.dialect)
        past = {name: table.before or table.rows for name, table in self.inputs.items()}
        parsed = {name: Query(view, engine.dialect) for name, view in (views or {}).items()}
        for name, view in parsed.items():
            past[name] = enclosed(view.bind(past, None))
        with self._having(views or {}), engine.staging():
            outputs = dict(engine.columns_of(query.bind({}, None)))

            def result(tables):
                rows = engine.renamed(enclosed(query.bind(tables, None)), list(outputs))
                return engine.stage(f"SELECT * FROM {engine.as_stored(rows, outputs)} AS _result")

            stored = result(past)
            chosen = plan(query, parsed, self.inputs, outputs, key, str(stored))
            if isinstance(chosen, str):
                return Outcome(reason=chosen)
            if not (refresh := chosen.refresh(engine, force)):
                return Outcome(plan=chosen)

            fresh = result({})
            is_touched = engine.among(chosen.columns, "_row", str(refresh.touched), chosen.columns)
            refreshed = engine.as_stored(refresh.rows, outputs)
            assert engine.describe(refreshed) == outputs
            assert self._rows(refreshed) == self._rows(fresh, is_touched)
            assert self._rows(stored, f"NOT {is_touched}") == self._rows(fresh, f"NOT {is_touched}")
            assert not key or set(chosen.columns) <= set(key)
            if chosen.unique:
                assert engine.count(f"(SELECT DISTINCT {listed(key)} FROM {fresh})") == fresh.rows
            touched = engine.query(f"SELECT * FROM {refresh.touched}")
            assert len(set(map(repr, touched))) == len(touched)
            return Outcome(plan=chosen, touched=set(touched))

    def _rows(self, relation, condition="TRUE"):
        return Counter(map(repr, self.engine.query(f"SELECT * FROM {relation} AS _row WHERE {condition}")))
