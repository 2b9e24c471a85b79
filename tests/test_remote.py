"""The engines that have no transactions: what they cost, what stops them, and what they store."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from itertools import count
from urllib.parse import urlsplit
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import trino
from rigs.trino import splits_by_node

import loadstone
from loadstone import EngineError, engines, fold
from loadstone.engines.remote import lease
from loadstone.engines.remote.engine import Remote
from loadstone.sql.text import qualified

pytestmark = pytest.mark.only("clickhouse", "clickhouse_server", "trino", "snowflake", "bigquery")
on_servers = pytest.mark.but("clickhouse")

HISTORY = "{from: 'in/{date}.csv', delivers: snapshots, kind: history, key: id, max_rejects: 1%s}"
VERSIONS = "select id, v, valid_from, valid_to from dds.t"
FIRST = {"tables/dds/t.yml": HISTORY % "", "in/2026-01-01.csv": "id,v\n1,a\n2,a\n", "in/2026-01-03.csv": "id,v\n1,a\n"}
MART = {"tables/dm/a.sql": "select v, count(*) as n from dds.t group by v"}


class Crash(BaseException):
    pass


@contextmanager
def statements(monkeypatch, last=None):
    """Lists all that is sent. After the `last`, the process is as good as dead: nothing more gets through."""
    sent, ready = [], Remote._ready

    def watched(engine, sql):
        if len(sent) == last:
            raise Crash
        sent.append(sql)
        return ready(engine, sql)

    with monkeypatch.context() as patch:
        patch.setattr(Remote, "_ready", watched)
        yield sent


def everything(project):
    """How many rows each table has, bookkeeping and leftovers too."""
    with closing(engines.connect(project.url, project.root, "UTC", "1GiB", True, lambda: None)) as engine:
        counts = (f"SELECT '{name}', count(*) FROM {qualified(name)}" for name in engine.tables())
        return dict(engine.query(" UNION ALL ".join(counts)))


def restoring(project, prepare):
    """Gives a function that takes the project back to where `prepare` leaves it."""
    if not project.url.startswith("chdb"):
        return lambda: (project.empty(), prepare())
    prepare()
    folder, saved = project.root / "warehouse", project.root / "saved"
    folder.mkdir(exist_ok=True)
    shutil.copytree(folder, saved, symlinks=True)
    return lambda: (shutil.rmtree(folder), shutil.copytree(saved, folder, symlinks=True))


def undo_the_last_dump(project):
    project.warehouse.undo(project.rows("select max(load_id) from _loadstone.deliveries")[0][0])


STORIES = {
    "a first load": ({}, FIRST),
    "a late dump": (FIRST, {"in/2026-01-02.csv": "id,v\n1,b\n2,a\n3\n"}),
    "a dump in turn": (FIRST, {"in/2026-01-04.csv": "id,v\n1,b\n2,a\n3\n"}),
    "a new column": (FIRST, {"in/2026-01-04.csv": "id,v,more\n1,b,x\n"}),
    "a rebuilding": (FIRST, {"tables/dds/t.yml": HISTORY % ", open_end: 9999-12-31"}),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_load_that_stops_after_any_statement_is_whole_after_the_next_run(project, monkeypatch, story):
    before, change = STORIES[story]
    monkeypatch.setattr(fold, "_SMALL_TABLE", 0 if story == "a dump in turn" else 100)

    def published():
        return project.rows(VERSIONS) if "dds.t" in everything(project) else None

    start = restoring(project, lambda: (before and project.run(before), project.write(change)))
    start()
    old = published()
    project.run()
    new, sizes = project.rows(VERSIONS), everything(project)
    for last in count(1):
        start()
        try:
            with statements(monkeypatch, last):
                project.run()
            break
        except Crash:
            assert published() in (old, new)
        project.run()
        assert (project.rows(VERSIONS), everything(project)) == (new, sizes), last
    assert last > 10


def test_an_undo_that_stops_after_any_statement_is_whole_or_never_was(project, monkeypatch):
    def state():
        return project.rows(VERSIONS), project.rows("select v, n from dm.a")

    start = restoring(project, lambda: (project.run(FIRST | MART), project.run({"in/2026-01-04.csv": "id,v\n1,b\n"})))
    start()
    old = state()
    with statements(monkeypatch) as sent:
        undo_the_last_dump(project)
    new, commit = state(), next(place for place, sql in enumerate(sent) if "pending" in sql) + 1
    assert new != old
    for last in range(commit - 1, len(sent), 2):
        start()
        with statements(monkeypatch, last), pytest.raises(Crash):
            undo_the_last_dump(project)
        assert all(table in either for table, *either in zip(state(), old, new, strict=True))
        project.run()
        assert state() == (new if last >= commit else old), last


@pytest.mark.core
@pytest.mark.parametrize("is_large", [False, True])
def test_a_small_load_takes_25_statements_and_an_idle_run_5(project, monkeypatch, is_large):
    monkeypatch.setattr(fold, "_SMALL_TABLE", 0 if is_large else 100)
    kinds = {
        "history": "delivers: snapshots, kind: history, key: id, surrogate: sk",
        "feed": "delivers: changes, kind: history, key: id",
        "upsert": "kind: upsert, key: id",
        "keyed": "key: id",
        "keyless": "delivers: snapshots",
        "append": "kind: append",
    }
    project.write({f"tables/ods/{name}.yml": f"{{from: 'in/{{date}}.csv', {keys}}}" for name, keys in kinds.items()})
    project.write({"tables/dm/rows.sql": "/*---\nkey: id\n---*/\nselect id, v from ods.upsert"})
    project.write({"tables/dm/sums.sql": "select v, count(*) as n from ods.upsert group by v"})
    project.run({"in/2026-01-01.csv": "id,v\n1,a\n2,a\n3,a\n"})
    project.write({"in/2026-01-02.csv": "id,v\n1,a\n2,b\n4,a\n"})
    spent = {}
    for name in [*(f"ods.{name}" for name in kinds), "dm.rows", "dm.sums", ()]:
        with statements(monkeypatch) as sent:
            assert {load.status for load in project.run(select=name).loads} == {"published" if name else "unchanged"}
        spent[name] = len(sent)
    assert spent.pop(()) <= 5
    assert max(spent.values()) <= 25, spent


@pytest.mark.core
@pytest.mark.parametrize("is_large", [False, True])
def test_values_come_back_as_they_went(project, monkeypatch, is_large):
    monkeypatch.setattr(fold, "_SMALL_TABLE", 0 if is_large else 100)
    row = {
        "id": "it's \\ \"§' `x` {y} $z %s\n/* é 😀",
        "t": "",
        "exact": Decimal("12345678901234567890.123456789"),
        "whole": -(2**63),
        "float": 0.1,
        "flag": False,
        "day": date(1, 1, 1),
        "naive": datetime(2026, 3, 29, 2, 30, 0, 1),  # noqa: DTZ001
        "instant": datetime(9999, 12, 30, microsecond=999_999, tzinfo=UTC),
        "clock": time_of_day(23, 59, 59, 500_000),
    }
    as_text = {"list": [1, None], "struct": {"a": "b"}, "bytes": b"\0\xff", "uuid": UUID(int=7), "span": timedelta(1)}
    rows = [row | as_text, dict.fromkeys(row | as_text) | {"id": "empty"}]

    def load(day, some):
        keys = {"kind": "history", "delivers": "changes", "key": "id", "timezone": "Europe/Berlin"}
        return loadstone.load(pa.Table.from_pylist(some), "ods.t", at=f"2026-01-0{day}", **keys)

    load(1, rows)
    again = load(2, [rows[0], rows[1] | {"t": "new"}])
    assert (again.repeats, again.updated) == (1, 1)
    (stored,) = project.warehouse.query("select * from ods.t where whole < 0")
    assert {name: stored[name] for name in row} == row
    assert (stored["list"], stored["struct"], stored["bytes"]) == ("[1,null]", '{"a":"b"}', "00FF")


@pytest.mark.core
def test_a_name_or_a_message_with_quotes_stays_text(project):
    odd = "o'b\\r\"i`en §"
    declaration = {"tables/ods/t.yml": "{from: 'in/*.csv', kind: append, max_rejects: 1}"}
    project.run({**declaration, f"in/{odd}.csv": f"n,t\n1,a\n{odd.replace(chr(34), '')}\n"})
    assert project.rows("select delivery from _loadstone.deliveries") == [(f"in/{odd}.csv",)]
    assert [each.delivery for each in project.warehouse.rejects()] == [f"in/{odd}.csv"]
    assert project.run()["ods.t"].status == "unchanged"


def test_a_time_that_the_warehouse_cannot_hold_holds_the_load(project):
    project.write({"tables/ods/t.yml": "{from: t.csv, computed: {until: \"cast('infinity' as date)\"}}"})
    assert "outside the years 1 to 9999" in project.run({"t.csv": "n\n1\n"}, exit_code=1)["ods.t"].message


def test_equal_deliveries_are_all_kept(project):
    for day in (1, 2, 3):
        project.run(
            {"tables/ods/t.yml": "{from: 'in/{date}.csv', kind: append}", f"in/2026-01-0{day}.csv": "n\n1\n1\n"}
        )
    assert project.rows("select count(*) from ods.t") == [(6,)]


def test_atomic_is_refused_with_the_reason(project):
    project.write(FIRST)
    result = project.command("run", "--atomic")
    assert (result.exit_code, "transaction over several tables" in result.output) == (2, True)


@pytest.mark.parametrize("sql", ["drop table dds.t", "insert into dds.t (id) values (7)", "select 1; drop table dds.t"])
def test_query_cannot_write(project, sql):
    project.run(FIRST)
    assert project.command("query", sql).exit_code == 2
    assert project.rows("select count(*) from dds.t") == [(2,)]


@pytest.mark.only("clickhouse", "clickhouse_server")
class TestClickHouse:
    def test_a_row_with_no_partner_has_null_whatever_a_readers_settings(self, project):
        query = "select t.id, r.rate from dds.t t left join (select 1 as id, 5 as rate) r on r.id = t.id"
        project.run({**FIRST, "tables/dm/a.sql": query, "tables/dm/v.sql": f"/*---\nkind: view\n---*/\n{query}"})
        for name in ("dm.a", "dm.v"):
            assert project.rows(f"select id, rate from {name} settings join_use_nulls = 0") == [(1, 5), (2, None)]

    def test_an_alias_means_what_it_does_in_an_editor(self, project):
        query = "select id + 1 as id, id as same from ods.t where id > 2"
        project.run({"tables/ods/t.yml": "{from: t.csv, key: id}", "t.csv": "id\n1\n2\n", "tables/dm/a.sql": query})
        project.run({"t.csv": "id\n0\n2\n3\n"}, force_incremental=True)
        assert project.rows("select id, same from dm.a") == project.rows(query) == [(3, 3), (4, 4)]

    def test_types_of_its_own_are_kept(self, project):
        query = "select id, groupArray(v) as vs, toDecimal256(id, 50) as wide from ods.t group by id"
        project.run({"tables/ods/t.yml": "from: t.csv", "t.csv": "id,v\n1,a\n2,b\n", "tables/dm/a.sql": query})
        project.run({"t.csv": "id,v\n1,a\n2,c\n"})
        assert project.rows("select id, vs, wide from dm.a") == [(1, ["a"], 1), (2, ["c"], 2)]

    def test_the_layout_is_as_declared_after_each_load_and_follows_a_change(self, project):
        def layout():
            found = "partition_key, sorting_key, engine_full like '%index_granularity = 512%'"
            return project.rows(f"select {found} from system.tables where database = 'dds' and name = 't'")

        keys = ", partition_by: toYYYYMM(valid_from), table_options: SETTINGS index_granularity = 512"
        project.run({**FIRST, "tables/dds/t.yml": HISTORY % keys})
        project.run({"in/2026-02-01.csv": "id,v\n1,b\n"})
        assert layout() == [("toYYYYMM(valid_from)", "id", 1)]
        project.run({"tables/dds/t.yml": HISTORY % ", order_by: [v, id]", "in/2026-02-02.csv": "id,v\n1,c\n"})
        assert layout() == [("", "v, id", 0)]
        assert project.rows("select v from dds.t where id = 1") == [("a",), ("b",), ("c",)]


@pytest.mark.only("trino")
class TestTrino:
    @pytest.mark.core
    def test_both_nodes_do_work(self, project):
        before = splits_by_node(project.url)
        project.run(FIRST | MART)
        assert [splits > before[node] for node, splits in splits_by_node(project.url).items()] == [True, True]

    def test_rows_that_are_joined_on_null_are_found_once_a_dynamic_filter_is_ready(self, project, monkeypatch):
        connect, catalog = trino.dbapi.Connection.__init__, urlsplit(project.url).path[1:]

        def patient(connection, session_properties, **options):
            waits = {f"{catalog}.dynamic_filtering_wait_timeout": "5s"}
            connect(connection, session_properties=session_properties | waits, **options)

        monkeypatch.setattr(trino.dbapi.Connection, "__init__", patient)
        query = "select a.id from ods.t a join ods.t b on a.v is not distinct from b.v where b.id = 1"
        files = {"tables/ods/t.yml": "{from: t.csv, columns: {v: text}}", "t.csv": "id,v\n1,\n2,\n"}
        project.run(files | {"tables/dm/a.sql": query})
        assert project.rows("select id from dm.a") == [(1,), (2,)]

    def test_several_at_once_may_be_the_first_to_stage_a_file(self, project, monkeypatch):
        pq.write_table(pa.table({"id": [7]}), file := project.root / "rows.parquet")

        def stage(_):
            with closing(engines.connect(project.url, project.root, "UTC", "1GiB", True, lambda: None)) as engine:
                together.wait(timeout=30)
                return engine.query(f"SELECT id FROM {engine._upload(file, {'id': 'BIGINT'})} AS t")

        together = threading.Barrier(4)
        with ThreadPoolExecutor(4) as pool:
            for _ in range(5):
                monkeypatch.setattr("loadstone.engines.trino.SCHEMA", f"unseen_{time.time_ns()}")
                assert list(pool.map(stage, range(4))) == [[(7,)]] * 4

    def test_partitions_outlast_a_rebuilding_and_an_undo(self, project):
        project.run({**FIRST, "tables/dds/t.yml": HISTORY % ", partition_by: [v, year(valid_from)]"})
        project.run({"in/2026-01-04.csv": "id,v,more\n1,b,x\n"})
        project.run({"in/2026-01-05.csv": "id,v,more\n1,c,x\n"})
        undo_the_last_dump(project)
        assert project.rows('select partition.v, record_count from dds."t$partitions"') == [("a", 2), ("b", 1)]

    @pytest.mark.core
    def test_old_snapshots_are_expired(self, project, monkeypatch):
        monkeypatch.setenv("LOADSTONE_WAREHOUSE", f"{project.url}&retention=0s")
        monkeypatch.setattr("loadstone.store.prune._TIDY_EVERY", 3)
        for day, snapshots in ((1, 1), (2, 2), (3, 1)):
            project.run({"tables/dds/t.yml": HISTORY % "", f"in/2026-01-0{day}.csv": f"id,v\n1,{day}\n"})
            assert project.rows('select count(*) from dds."t$snapshots"') == [(snapshots,)]
        assert project.warehouse.query("select v from dds.t", as_of=1) == [{"v": 1}]


@on_servers
class TestLease:
    def holder(self, project):
        return engines.connect(project.url, project.root, "UTC", "1GiB", False, lambda: None)

    @pytest.mark.core
    def test_a_run_waits_for_one_that_is_alive_however_long_it_takes(self, project, monkeypatch):
        monkeypatch.setattr(lease, "PATIENCE", 3)
        project.write(FIRST)
        waiting = threading.Thread(target=project.run)
        with closing(self.holder(project)):
            waiting.start()
            time.sleep(2 * lease.PATIENCE)
            assert "dds.t" not in everything(project)
        waiting.join()
        assert project.rows("select count(*) from dds.t") == [(2,)]

    def test_a_holder_that_falls_silent_is_replaced_and_can_write_no_more(self, project, monkeypatch):
        monkeypatch.setattr(lease, "PATIENCE", 2)
        project.run(FIRST)
        with closing(self.holder(project)) as asleep:
            asleep.shared.lease._ended.set()
            project.run({"in/2026-01-04.csv": "id,v\n1,b\n"})
            with pytest.raises(EngineError):
                asleep.delete("dds.t", "TRUE")
        assert project.rows("select count(*) from dds.t") == [(3,)]
