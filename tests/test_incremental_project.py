"""A project of random queries over files that change at random: every table always equals its query run afresh."""

from collections import Counter
from datetime import date, timedelta
from random import Random

from random_queries import COLUMNS, FLUENT, TABLES, RandomQuery, changed_rows, random_query, random_rows

from loadstone.derive.incremental.tree import node
from loadstone.model.errors import LoadstoneError
from loadstone.sql.query import Query

QUERIES, ROUNDS = 16, 4
SOURCES = {
    "src.a": "kind: upsert, key: id, deleted: gone = 1, exclude: [gone]",
    "src.b": "delivers: snapshots, key: id, max_deletes: 100%",
    "src.c": "delivers: snapshots, max_deletes: 100%",
}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(2 * metafunc.config.getoption("seeds")))


def test_every_table_equals_its_query_run_afresh(project, monkeypatch, seed):
    rng = Random(seed)
    monkeypatch.setattr(node, "LARGE_TABLE", 0 if seed % 2 else 100)
    landing = Landing(project, rng)
    project.run()
    queries = declare_queries(project, rng)
    project.run()

    strategies = Counter()
    for _ in range(ROUNDS):
        for _ in range(rng.randrange(3)):
            landing.change()
            project.run(
                select=[*TABLES, *(f"+{name}" for name in rng.sample(list(queries), 2))], force_incremental=True
            )
        landing.change()
        loads = project.run(force_incremental=True).loads
        strategies.update(load.strategy for load in loads if load.table in queries and load.status == "published")
        stored = {name: f"select {', '.join(query.columns)} from {name}" for name, query in queries.items()}
        fresh = {name: query.text for name, query in queries.items()}
        assert rows_of(project, queries, stored) == rows_of(project, queries, fresh)
    assert {each.status for each in project.warehouse.verify()} == {"equal"}
    assert strategies["incremental"] > (strategies["full"] if project.dialect in FLUENT else 0), strategies


class Landing:
    """The files of the source tables: changes for the first, and snapshots for the others."""

    def __init__(self, project, rng):
        self.project, self.rng, self.day = project, rng, date(2026, 1, 1)
        self.rows = {name: [] for name in TABLES}
        types = ", ".join(f"{name}: {type_}" for name, type_ in (COLUMNS | {"gone": "INTEGER"}).items())
        for name, keys in SOURCES.items():
            project.write({path_of(name, "yml"): f"{{from: '{name}/{{date}}.csv', {keys}, columns: {{{types}}}}}"})
            self.deliver(name, changed_rows(rng, name, random_rows(rng, name), additions=4))

    def change(self):
        self.day += timedelta(days=1)
        for name in self.rng.sample(list(TABLES), self.rng.randint(1, 3)):
            self.deliver(name, changed_rows(self.rng, name, self.rows[name]))

    def deliver(self, name, rows):
        old, self.rows[name] = self.rows[name], rows
        lines = [(*row, 0) for row in rows]
        if "upsert" in SOURCES[name]:
            gone = [(*row, 1) for row in old if row[0] not in {kept[0] for kept in rows}]
            lines = [line for line in lines if line[:-1] not in old] + gone
        text = "".join(",".join(map(cell, line)) + "\n" for line in [(*COLUMNS, "gone"), *lines])
        self.project.write({f"{name}/{self.day}.csv": text})


def declare_queries(project, rng):
    """The first half may be read by those that follow. Gives the ones that are stored."""
    readable, stored, is_fluent = {}, {}, project.dialect in FLUENT
    for number in range(QUERIES if is_fluent else QUERIES // 4):
        name, header = f"dm.q{number}", "{}"
        query = random_query(rng, project.dialect, readable, (0, 0, 1), f"{name}_view").spelled_for(project)
        while not (is_fluent or runs_alone(project, query)):
            query = random_query(rng, project.dialect, None, (0,)).spelled_for(project)
        if rng.random() < 0.15:
            header = "kind: view"
        elif query.key:
            query = with_unique_key(rng, query)
            header = f"{{key: [{', '.join(query.key)}], nullable_key: [{', '.join(query.key)}]}}"
        files = {view: ("kind: view", text) for view, text in query.views.items()} | {name: (header, query.text)}
        project.write({path_of(each, "sql"): "/*---\n{}\n---*/\n{}".format(*parts) for each, parts in files.items()})
        if number < QUERIES // 2:
            readable[name] = query.columns
        if header != "kind: view":
            stored[name] = query
    return stored


def runs_alone(project, query):
    try:
        project.rows(query.text)
    except LoadstoneError:
        return False
    return not (query.views or Query(query.text, project.dialect).error)


def with_unique_key(rng, query):
    key = ", ".join(query.key)
    measure = f"{rng.choice(['sum', 'sum', 'count', 'max'])}({rng.choice(query.columns)})"
    text = f"select {key}, {measure} as measure from ({query.text}) keyed group by {key}"
    return RandomQuery(text, [*query.key, "measure"], query.key, query.views)


def rows_of(project, queries, selects):
    """The rows of many tables as text, in one statement."""

    def as_text(name):
        return " || ' ' || ".join(
            project.spelled(f"coalesce(cast({column} as varchar), '-')") for column in queries[name].columns
        )

    return project.rows(" union all ".join(f"select '{n}', {as_text(n)} from ({sql}) t" for n, sql in selects.items()))


def path_of(table, suffix):
    return f"tables/{table.replace('.', '/')}.{suffix}"


def cell(value):
    return "" if value is None else f'"{value}"' if isinstance(value, str) else str(value)
