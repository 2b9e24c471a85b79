"""Whatever befalls a run, no row is lost or doubled, readers see whole loads, and the next run goes on or says how."""

import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing, suppress
from datetime import date, timedelta
from pathlib import Path
from random import Random

import pytest
import servers

from loadstone import engines
from loadstone.__main__ import main
from loadstone.engines.duckdb import DuckDB
from loadstone.engines.scratch import scratch_folder, sign_of_life

ENGINES = ("duckdb", "postgres", "clickhouse")
pytestmark = [pytest.mark.servers, pytest.mark.also_clickhouse, pytest.mark.only(*ENGINES)]

KILLS = {"duckdb": 110, "postgres": 60, "clickhouse": 30}
CUSTOMERS, ORDERS = range(3), range(12)
TABLES = {
    "tables/dds/customers.yml": "{from: 'in/customers/{date}.csv', delivers: snapshots, kind: history, key: id}",
    "tables/ods/orders.yml": "{from: 'in/orders/*.csv', kind: append}",
    "tables/dds/sales.sql": """\
        /*---
        key: [day, id]
        lookups:
          dump: {table: dds.customers, by: {customer: id}, at: day, take: dump, unknown: 0}
        ---*/
        select day, id, customer, amount from ods.orders""",
    "tables/dm/totals.sql": "select customer, count(*) as sold, sum(amount) as paid from dds.sales group by 1",
}

# Runs are forked from a process that has imported all this and opened nothing, which spares each a second of work.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        *("pytest", "filelock", "sqlglot.dialects.clickhouse", "sqlglot.dialects.duckdb", "sqlglot.dialects.postgres"),
        *(f"loadstone.{name}" for name in ("api", "cli", "run.execute", "derive.incremental", "sql.query")),
        *("loadstone.engines.postgres", "loadstone.engines.clickhouse"),
    ]
)


def _be_the_command(root, environment, output, largest_file):
    os.environ.update(environment)
    # Python would pass over a folder that is full from the start.
    tempfile.tempdir = environment["TMPDIR"]
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.argv[1:] = ["run", "--project", str(root)]
    try:
        os.write(1, b"\n")
        main()
    except SystemExit as end:
        os._exit(end.code)


class Run:
    """`loadstone run` in a process of its own."""

    def __init__(self, project, largest_file=None):
        self._output, writer = FORKS.Pipe(duplex=False)
        environment = {name: os.environ[name] for name in ("LOADSTONE_WAREHOUSE", "LOADSTONE_DEBUG", "TMPDIR")}
        self.process = FORKS.Process(target=_be_the_command, args=(project.root, environment, writer, largest_file))
        with writer:
            self.process.start()
        os.read(self._output.fileno(), 1)

    def outlasts(self, seconds):
        self.process.join(seconds)
        return self.process.exitcode is None

    def end(self):
        """Its exit code, and all that it printed."""
        if self.outlasts(300):
            self.process.kill()
            pytest.fail("The run hangs.")
        with self._output, open(self._output.fileno(), closefd=False) as output:
            said = output.read()
        assert "Traceback" not in said, said
        return self.process.exitcode, said


class Shop:
    """Each delivery changes every customer and brings as many orders, so that half a load would show."""

    def __init__(self, project, temporary):
        self.project, self.temporary = project, temporary
        self.days, self.dumps, self._seen = 0, [], {}
        project.write(TABLES)

    def deliver(self):
        """The orders of a day, and a dump. Every other dump comes late."""
        self.days += 1
        self.dumps.append(dump := self.days + (1 if self.days % 2 else -1))
        orders = "".join(f"{_day(self.days)},{n},{n % len(CUSTOMERS)},5\n" for n in ORDERS)
        self.project.write(
            {
                f"in/orders/{self.days}.csv": f"day,id,customer,amount\n{orders}",
                f"in/customers/{_day(dump)}.csv": "id,dump\n" + "".join(f"{n},{dump}\n" for n in CUSTOMERS),
            }
        )

    def read(self):
        """As a reader sees them: by table, the rows, and the number of deliveries that they are of."""
        queries = {
            "dds.customers": "id, dump, valid_from, valid_to",
            "ods.orders": "day, id",
            "dds.sales": "day, id, dump",
            "dm.totals": "customer, sold, paid",
        }
        with closing(engines.connect(self.project.url, self.project.root, "UTC", "1GiB", True, lambda: None)) as engine:
            present = engine.tables()
            found = {t: sorted(engine.query(f"SELECT {queries[t]} FROM {t}")) for t in queries if t in present}
        return found, present

    def assert_whole(self):
        found, present = self.read()
        versions, sales = found.get("dds.customers", []), found.get("dds.sales", [])
        dumps = sorted({dump for _, dump, *_ in versions})
        periods = list(zip(dumps, map(_day, dumps), [*map(_day, dumps[1:]), None], strict=False))
        assert [(n, dump, start.date(), end and end.date()) for n, dump, start, end in versions] == [
            (n, *period) for n in CUSTOMERS for period in periods
        ]
        for table in ("ods.orders", "dds.sales"):
            rows = [row[:2] for row in found.get(table, [])]
            assert rows == [(day, n) for day in sorted({day for day, _ in rows}) for n in ORDERS]
        assert set(Counter((day, dump) for day, _, dump in sales).values()) <= {len(ORDERS)}
        sizes = {table: len(rows) for table, rows in found.items()}
        if totals := found.get("dm.totals"):
            sizes["dm.totals"] = each = totals[0][1]
            assert totals == [(n, each, 5 * each) for n in CUSTOMERS]
        assert all(sizes[table] >= size for table, size in self._seen.items())
        self._seen = sizes
        return found, present

    def assert_next_run_mends_all(self):
        code, said = Run(self.project).end()
        assert code == 0, said
        found, present = self.assert_whole()
        days = range(1, self.days + 1)
        assert {dump for _, dump, *_ in found["dds.customers"]} == set(self.dumps)
        assert found["dds.sales"] == [
            (_day(day), n, max([0, *(dump for dump in self.dumps if dump <= day)])) for day in days for n in ORDERS
        ]
        assert found["dm.totals"][0][1] == len(days) * len(ORDERS) // len(CUSTOMERS)
        ledger = """select count(*), count(distinct delivery) from _loadstone.deliveries where status = 'published'
            and table_name in ('ods.orders', 'dds.customers')"""
        assert self.project.rows(ledger) == [(2 * self.days, 2 * self.days)]
        assert [name for name in present if "._load_" in name] == []
        assert list(self.temporary.iterdir()) == []

    def disturb(self, times, disturbance, codes):
        """So many runs, each at a random moment. Gives what they said."""
        random, span, told, hits = Random(times), 0.5, [], 0
        self.deliver()
        while hits < times:
            run = Run(self.project)
            if is_hit := run.outlasts(random.uniform(0, span)):
                disturbance(run.process.pid)
                hits += 1
            code, said = run.end()
            assert code in (0, *(codes if is_hit else ())), said
            told += [said] if code else []
            self.assert_whole()
            # About one run in six gets through, whatever the machine's speed, so that the moments cover whole runs.
            span *= 1.1 if is_hit else 0.6
            if not code or random.random() < 0.1:
                self.deliver()
        self.assert_next_run_mends_all()
        return told


def _day(number):
    return date(2020, 1, 1) + timedelta(days=number)


@pytest.fixture
def shop(project, tmp_path_factory, monkeypatch):
    # The helper that forks keeps its own socket in the temporary folder, so it is started first.
    multiprocessing.util.get_temp_dir()
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    return Shop(project, temporary)


@pytest.fixture
def loaded(shop):
    shop.deliver()
    shop.project.run()
    return shop


def send(number):
    def to(process):
        with suppress(ProcessLookupError):
            os.kill(process, number)

    return to


def test_runs_that_are_killed(shop, request):
    times = KILLS[shop.project.dialect] * request.config.getoption("seeds")
    shop.disturb(times, send(signal.SIGKILL), [-signal.SIGKILL])


def test_ctrl_c(shop, request):
    told = shop.disturb(8 * request.config.getoption("seeds"), send(signal.SIGINT), [130])
    assert any("Interrupted. What was published is whole" in said for said in told)


@pytest.mark.only("postgres")
def test_connections_that_drop(shop, request):
    random = Random(0)
    with closing(servers.Session(shop.project.url)) as session:

        def drop_one(_):
            ours = "datname = current_database() and application_name = 'loadstone'"
            if backends := session(f"select pid from pg_stat_activity where {ours} order by backend_start"):
                session(f"select pg_terminate_backend({random.choice(backends)[0]})")

        told = shop.disturb(10 * request.config.getoption("seeds"), drop_one, [3])
    assert {"PostgreSQL" in said for said in told} == {True}, told


@pytest.mark.but("postgres")
def test_a_full_disk(loaded):
    """No file may grow past a limit, which is raised until the run gets through."""
    loaded.deliver()
    for largest_file in (8**power for power in range(1, 12)):
        code, said = Run(loaded.project, largest_file).end()
        loaded.assert_whole()
        if code == 0:
            break
        assert (code, "File too large" in said or "Make room" in said) == (3, True), said
    assert largest_file > 8
    loaded.assert_next_run_mends_all()


@pytest.fixture
def small_disk():
    # Not among pytest's folders, which PostgreSQL's own user cannot reach.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], capture_output=True).returncode:
            pytest.skip("needs the right to mount a tmpfs")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


def run_while_full(disk, shop):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(2**23))
    shop.deliver()
    code, said = Run(shop.project).end()
    (disk / "filler").unlink()
    assert code == 3, said
    shop.assert_whole()
    shop.assert_next_run_mends_all()
    return said


@pytest.mark.only("postgres")
def test_a_full_disk_under_the_server(shop, small_disk):
    if os.geteuid() == 0:
        shutil.chown(small_disk, "postgres")
    with closing(servers.Session(shop.project.url)) as owner:
        owner(f"create tablespace small location '{small_disk}'")
        try:
            owner(f"alter database {shop.project.url.rpartition('/')[2]} set default_tablespace = small")
            shop.deliver()
            shop.project.run()
            assert "No space left on device" in run_while_full(small_disk, shop)
        finally:
            owner("drop schema if exists _loadstone, ods, dds, dm cascade", "drop tablespace small")


@pytest.mark.only("postgres", "clickhouse")
def test_a_download_into_a_full_temporary_folder_does_not_pass_for_no_rows(loaded, small_disk, monkeypatch):
    loaded.deliver()
    loaded.project.run()
    monkeypatch.setenv("TMPDIR", str(small_disk))
    loaded.temporary = small_disk
    assert f"dds.customers failed: Cannot write in {small_disk}" in run_while_full(small_disk, loaded)


def test_three_runs_at_once_wait_for_each_other(shop):
    shop.deliver()
    ends = [run.end() for run in [Run(shop.project) for _ in range(3)]]
    assert [code for code, _ in ends] == [0, 0, 0], ends
    shop.assert_next_run_mends_all()


@pytest.mark.only("duckdb")
def test_a_run_clears_away_only_what_the_dead_have_left(loaded):
    dead, recent, old = "scratch-" + "0" * 32, "1" * 16, "2" * 16
    for name in (dead, recent, old):
        with sign_of_life(name):
            pass
    os.utime(loaded.temporary / f"loadstone-{old}.lock", (0, 0))
    for name in (dead, "demo"):
        (loaded.temporary / f"loadstone-{name}" / "rows").mkdir(parents=True)
    with scratch_folder() as alive:
        assert Run(loaded.project).end()[0] == 0
        left = {path.name for path in loaded.temporary.iterdir()}
        assert left == {alive.name, f"{alive.name}.lock", "loadstone-demo", f"loadstone-{recent}.lock"}


def test_a_file_that_changes_while_it_is_read_is_not_published(project, monkeypatch):
    project.write({"tables/ods/t.yml": "from: t.csv", "t.csv": "n\n1\n"})
    stage = DuckDB.stage

    def meddling(engine, *arguments):
        project.write({"t.csv": "n\n1\n22\n"})
        return stage(engine, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(DuckDB, "stage", meddling)
        assert "changed while" in project.run(exit_code=3)["ods.t"].message
    project.run()
    assert project.rows("select n from ods.t") == [(1,), (22,)]


class TestByHand:
    def test_dropped_tables_and_views_of_queries_are_built_anew(self, loaded):
        project = loaded.project
        project.run({"tables/dm/shown.sql": "/*---\nkind: view\n---*/\nselect count(*) as n from dds.sales"})
        project.by_hand("drop view dm.shown", "drop table dds.sales")
        assert (
            "run --select dds.sales"
            in project.run({"tables/dm/more.sql": "select id from dds.sales"}, select="dm.more", exit_code=3)[
                "dm.more"
            ].message
        )
        loaded.deliver()
        loaded.assert_next_run_mends_all()
        assert project.rows("select n from dm.shown") == [(2 * len(ORDERS),)]

    def test_a_dropped_table_of_deliveries_waits_to_be_restored(self, loaded):
        project = loaded.project
        project.by_hand("create table ods.saved as select * from ods.orders", "drop table ods.orders")
        loaded.deliver()
        result = project.run(exit_code=3)
        assert "ods.orders was dropped from the warehouse. Restore it" in result["ods.orders"].message
        assert (result["dds.customers"].status, result["dds.sales"].status) == ("published", "waiting")
        project.by_hand("create table ods.orders as select * from ods.saved")
        loaded.assert_next_run_mends_all()

    def test_a_table_with_other_columns_takes_no_load_until_they_are_put_back(self, loaded):
        project, alter = loaded.project, "alter table ods.orders"
        retype = f"{alter} alter column amount type"
        project.by_hand(f"{alter} rename column customer to client", f"{retype} int")
        loaded.deliver()
        message = project.run(exit_code=3)["ods.orders"].message
        assert "it has a new column client; its column customer is gone; its column amount was bigint" in message
        project.by_hand(f"{alter} rename column client to customer", f"{retype} bigint")
        loaded.assert_next_run_mends_all()

    def test_edited_rows_of_a_query_are_found_by_verify_and_mended_by_repair(self, loaded):
        project = loaded.project
        project.by_hand("update dds.sales set amount = 500 where id = 1", "delete from dds.sales where id = 2")
        loaded.deliver()
        project.run(force_incremental=True)
        assert [(each.table, each.different) for each in project.warehouse.verify("dds.sales")] == [("dds.sales", 2)]
        assert project.warehouse.repair("dds.sales", "true").exit_code == 0
        assert {each.status for each in project.warehouse.verify()} == {"equal"}
        loaded.assert_next_run_mends_all()

    @pytest.mark.parametrize("kind", ["upsert", "table", "history, delivers: snapshots"])
    def test_a_delivery_takes_the_place_of_rows_that_were_edited(self, project, kind):
        project.run(
            {
                "tables/ods/t.yml": f"{{from: 'in/{{date}}.csv', key: id, kind: {kind}}}",
                "in/2026-01-01.csv": "id,v\n1,a\n2,a\n",
            }
        )
        project.by_hand(
            "update ods.t set v = 'edited' where id = 1",
            "delete from ods.t where id = 2",
            "insert into ods.t (id, v, valid_from, is_current) values (3, 'typed', '2026-01-01', true)"
            if "history" in kind
            else "insert into ods.t (id, v) values (3, 'typed')",
        )
        project.run({"in/2026-01-02.csv": "id,v\n1,b\n2,b\n3,b\n"})
        current = "select id, v from ods.t" + (" where is_current" if "history" in kind else "")
        assert project.rows(current) == [(1, "b"), (2, "b"), (3, "b")]
