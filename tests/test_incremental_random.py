"""Random queries under random changes, each refresh compared with the query run afresh."""

from collections import Counter
from random import Random

import pytest
from incremental_bench import Bench
from random_queries import COLUMNS, FLUENT, TABLES, changed_rows, random_query, random_rows

from loadstone.derive.incremental.tree import node


@pytest.fixture
def bench(project):
    with Bench(None if project.dialect == "duckdb" else project.url) as bench:
        yield bench


@pytest.mark.but("trino", "snowflake", "bigquery")
def test_a_refreshed_result_equals_the_query_run_afresh(project, bench, monkeypatch, pytestconfig):
    seeds, reasons = range((100 if project.dialect in FLUENT else 40) * pytestconfig.getoption("seeds")), Counter()
    for seed in seeds:
        rng = Random(seed)
        monkeypatch.setattr(node, "LARGE_TABLE", rng.choice([0, 100]))
        query = random_query(rng, project.dialect).spelled_for(project)
        for name, key in TABLES.items():
            before = random_rows(rng, name)
            between = changed_rows(rng, name, before)
            states = [between, changed_rows(rng, name, between)][: rng.choice([0, 1, 1, 2])]
            bench.table(name, COLUMNS, before, *states, key=key)
        if project.dialect not in FLUENT and not bench.runs(query.text, query.views):
            continue
        try:
            # A narrower dialect may refuse the statements of a refresh, which is then done in full.
            outcome = bench.refresh(query.text, query.key, query.views, force=project.dialect in FLUENT)
            assert not outcome.plan or outcome.plan.indexes.keys() <= TABLES.keys()
        except Exception as error:
            error.add_note(f"seed {seed}: {query}")
            raise
        reasons[
            outcome.reason or ("in full" if outcome.touched is None and project.dialect not in FLUENT else None)
        ] += 1
    assert reasons[None] > len(seeds) * (0.7 if project.dialect in FLUENT else 0.2), reasons
