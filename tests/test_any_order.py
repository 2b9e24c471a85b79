"""A table is a function of the set of its deliveries, whatever their order, batching, repeats and corrections."""

import json
import random
from collections import Counter
from datetime import datetime, timedelta

import oracle
import pytest
from oracle import Arrival, Row, Rules

from loadstone import fold
from loadstone.engines.duckdb import DuckDB

START = datetime.fromisoformat("2026-01-10")
SHAPES = [
    ("history", True, False),
    ("history", True, True),
    ("history", False, False),
    ("history", False, True),
    ("upsert", False, False),
    ("upsert", False, True),
    ("upsert", True, True),
    ("table", True, False),
]


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(4 * metafunc.config.getoption("seeds")))


def random_rows(rng, rules, time, earlier):
    rows = [row for row in earlier if rng.random() < 0.6 and not row.is_bad and row.key] if rules.snapshots else []
    for key in range(1, 6):
        if any(row.key == key for row in rows) or rng.random() < 0.3:
            continue
        for _ in range(rng.choice([1, 1, 1, 1, 2, 3])):
            version = time + timedelta(hours=12 * rng.randint(-5, 4)) if rules.versioned else None
            values = rng.choice(["a", "a", "b", "", None]), rng.choice(["x", "x", "y"])
            rows.append(Row(key, *values, version, deleted=rng.random() < 0.12, is_bad=rng.random() < 0.08))
    if rng.random() < 0.15:
        rows.append(Row(None, "a", "x", time if rules.versioned else None))
    rng.shuffle(rows)
    return tuple(rows)


def as_csv(rows):
    def line(row):
        value = {None: "", "": '""'}.get(row.value, row.value)
        cells = [row.key or "", value, row.note, row.version or "", "D" if row.deleted else "U"]
        return ",".join(map(str, [*cells, "oops" if row.is_bad else 1]))

    return "\n".join(["id,v,note,changed,op,n", *map(line, rows)]) + "\n"


def declaration(rules):
    keys = {
        "from": "in/{date}*.csv",
        "kind": rules.kind,
        "delivers": "snapshots" if rules.snapshots else "changes",
        "key": "id",
        "surrogate": "sk",
        "deleted": "op = 'D'",
        "exclude": ["op"],
        "columns": {"id": "int", "v": "text", "op": "text", "n": "int", "changed": "timestamp"},
        "ties": "last" if rules.last_wins else "reject",
        "max_rejects": "100%",
        "max_deletes": "100%",
    }
    keys |= {"version": "changed"} if rules.versioned else {}
    keys |= {"type1": ["note"]} if rules.note_is_type1 else {}
    return json.dumps(keys)


def fold_somewhere(monkeypatch, seed):
    """The sizes of a table and of a change decide where they meet, and how."""
    if seed % 3:
        monkeypatch.setattr(fold, "_SMALL_TABLE", 0)
    if seed % 3 == 2:
        monkeypatch.setattr(DuckDB, "can_join_in_memory", lambda *_: False)
        monkeypatch.setattr(fold.observations, "FEW_KEYS", 0)


def shown(row):
    return tuple(f"{v:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if isinstance(v, datetime) else v for v in row)


@pytest.mark.parametrize(("kind", "snapshots", "versioned"), SHAPES)
def test_table_equals_the_oracle_after_every_run(project, monkeypatch, kind, snapshots, versioned, seed):
    fold_somewhere(monkeypatch, seed)
    rng = random.Random(f"{kind} {snapshots} {versioned} {seed}")
    rules = Rules(kind, snapshots, versioned, rng.random() < 0.5, kind == "history" and rng.random() < 0.4)
    project.write({"tables/dds/t.yml": declaration(rules)})
    # An upsert would hold the correction of a pruned delivery.
    if seed % 4 > 1 and kind != "upsert":
        project.write({"loadstone.yml": "undo_window: 0 days"})

    planned, rows = [], ()
    for day in range(6):
        time = START + timedelta(days=day)
        for suffix in [""] if snapshots else rng.choice([[""], ["-a", "-b"]]):
            rows = random_rows(rng, rules, time, rows)
            planned.append(Arrival(time, f"in/{time:%Y-%m-%d}{suffix}.csv", rows))
    corrections = [Arrival(a.time, a.name, random_rows(rng, rules, a.time, a.rows)) for a in rng.sample(planned, 3)]
    planned += [*corrections, rng.choice(planned)]
    if seed % 4 and rng.random() < 0.9:
        rng.shuffle(planned)

    delivered, numbers, past = {}, {}, {}
    while planned:
        batch = [planned.pop(0) for _ in range(min(rng.choice([1, 1, 2, 4]), len(planned)))]
        delivered |= {arrival.name: arrival for arrival in batch}
        result = project.run({arrival.name: as_csv(arrival.rows) for arrival in batch})

        period = ", valid_from, valid_to" if kind == "history" else ""
        expected = (oracle.history if kind == "history" else oracle.newest)(delivered.values(), rules)
        stored = project.rows(f"select sk, id, v, note, changed{period} from dds.t")
        assert Counter(row[1:] for row in stored) == Counter(map(shown, expected))
        assert len({row[0] for row in stored}) == len(stored)
        assert all(numbers.setdefault(sk, key) == key for sk, key, *_ in stored)
        past[result.loads[-1].load] = project.warehouse.query("select * from dds.t order by sk")
        for load in result.loads:
            assert load.read == load.accepted + load.repeats + load.rejected + load.filtered
            assert min(load.accepted, load.repeats) >= 0
    for load in filter(None, past if seed % 4 < 2 else ()):
        assert project.warehouse.query("select * from dds.t order by sk", as_of=load) == past[load]
    kept = "select (select count(*) from _loadstone.rejects), (select sum(rejected) from _loadstone.loads)"
    ((rejects, counted),) = project.rows(kept)
    assert rejects == counted


@pytest.mark.parametrize("kind", ["table", "append"])
def test_keyless_table_equals_its_deliveries(project, monkeypatch, kind, seed):
    fold_somewhere(monkeypatch, seed)
    rng = random.Random(f"{kind} {seed}")
    delivers = "snapshots" if kind == "table" else "changes"
    project.write(
        {"tables/ods/t.yml": f"{{from: 'in/{{date}}.csv', kind: {kind}, delivers: {delivers}, max_deletes: 100%}}"}
    )
    delivered = {}
    for _ in range(6):
        batch = {
            f"in/2026-01-0{rng.randint(1, 5)}.csv": [
                (rng.randint(1, 2), rng.choice(["a", None])) for _ in range(rng.randint(0, 5))
            ]
            for _ in range(rng.randint(1, 2))
        }
        delivered |= batch
        project.run({name: "n,v\n" + "".join(f"{n},{v or ''}\n" for n, v in rows) for name, rows in batch.items()})
        expected = delivered[max(delivered)] if kind == "table" else [r for rows in delivered.values() for r in rows]
        assert Counter(project.rows("select n, v from ods.t")) == Counter(expected)
