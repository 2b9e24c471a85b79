import runpy
import shutil
import textwrap
import threading
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
import rigs
import servers
import sqlglot
from click.testing import CliRunner

import loadstone
from loadstone import engines
from loadstone.cli import main
from loadstone.sql.dialects import dialect_of, verbatim

EMBEDDED = {"duckdb": "duckdb:///{}/warehouse.duckdb", "clickhouse": "chdb:///{}/warehouse"}


class Scratch:
    """A project in a temporary folder."""

    def __init__(self, root, url):
        self.root, self.url = root, url
        self.write({"loadstone.yml": ""})

    @property
    def dialect(self):
        return dialect_of(self.url)

    def spelled(self, sql):
        """A test's PostgreSQL, where the engines have no spelling in common."""
        return sql if self.dialect in ("duckdb", "postgres") else sqlglot.transpile(sql, "postgres", self.dialect)[0]

    def empty(self):
        """Start again, with no files and no tables."""
        for folder in ("tables", "in"):
            shutil.rmtree(self.root / folder, ignore_errors=True)
        with closing(engines.connect(self.url, self.root, "UTC", "1GiB", True, lambda: None)) as engine:
            engine.drop(list(engine.tables()))

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())

    @property
    def warehouse(self):
        return loadstone.open(self.root)

    def run(self, files=None, *, exit_code=0, **options):
        self.write(files or {})
        result = self.warehouse.run(**options)
        assert result.exit_code == exit_code, "\n".join(load.message for load in result.loads if load.message)
        return result

    def rows(self, sql):
        """Sorted tuples, with dates and times as short text in UTC."""
        with self.warehouse.browse(sql) as (_, rows):
            found = [tuple(map(_plain, row)) for row in rows]
        return sorted(found, key=lambda row: [(value is None, value) for value in row])

    def by_hand(self, *statements):
        """Run statements in the warehouse, as its owner might. Gives the rows of the last."""
        with closing(engines.connect(self.url, self.root, "UTC", "1GiB", False, lambda: None)) as engine:
            return [engine.query(verbatim(self.spelled(sql), self.dialect)) for sql in statements][-1]

    def columns(self, table):
        """The names of a table's columns, but for bookkeeping."""
        with self.warehouse.browse(f"select * from {table}") as (names, _):
            return [name for name in names if not name.startswith("_load_")]

    def command(self, *arguments):
        return CliRunner().invoke(main, [*arguments, "--project", str(self.root)], catch_exceptions=False)


def _plain(value):
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return str(value) if isinstance(value, date) else value


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.delenv("LOADSTONE_WAREHOUSE", raising=False)
    monkeypatch.setenv("LOADSTONE_DEBUG", "1")


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres() as url:
        yield url


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new, empty PostgreSQL database."""
    return servers.new_database(postgres_server)


@pytest.fixture(scope="session")
def mysql_server():
    with servers.mysql() as url:
        yield url


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.servers) for name in ("from_postgres", "from_mysql")])
def source(request, project):
    """A session with a new database, which is the project's connection `shop`, once on each kind of server."""
    server = request.getfixturevalue(f"{request.param.removeprefix('from_')}_server")
    with closing(servers.Session(servers.new_database(server))) as session:
        project.write({"loadstone.yml": f"connections:\n  shop: {session.url}\n"})
        yield session
    if session.is_postgres:
        with closing(servers.Session(server)) as admin:
            admin("select pg_drop_replication_slot(slot_name) from pg_replication_slots where not active")


@pytest.fixture
def project(request, tmp_path, monkeypatch):
    """An empty project, once on each engine. The mark `only("duckdb")` keeps a test to some."""
    with ExitStack() as held:
        if request.param in EMBEDDED:
            url = EMBEDDED[request.param].format(tmp_path)
        elif request.param == "postgres":
            url = request.getfixturevalue("postgres")
        else:
            url = held.enter_context(rigs.warehouse(request.param))
        monkeypatch.setenv("LOADSTONE_WAREHOUSE", url)
        yield Scratch(tmp_path, url)


def pytest_generate_tests(metafunc):
    if "project" in metafunc.fixturenames:
        usual = ["duckdb", pytest.param("postgres", marks=pytest.mark.servers)]
        usual += ["clickhouse"] if metafunc.definition.get_closest_marker("also_clickhouse") else []
        metafunc.parametrize("project", metafunc.config.getoption("engine") or usual, indirect=True)


@pytest.fixture
def forecast_api(monkeypatch):
    """The forecast example's stand-in for its API. Gives the function that says what it answers."""
    stand_in = runpy.run_path(str(Path(__file__).parents[1] / "examples/forecast/stand_in.py"))
    with stand_in["server"]() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("FORECAST_URL", f"http://127.0.0.1:{server.server_port}/")
        yield stand_in["forecasts"]
        server.shutdown()


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="Multiply the number of cases in property tests.")
    engines = [*EMBEDDED, "postgres", *rigs.NAMES]
    parser.addoption("--engine", action="append", choices=engines, help="Run only the tests of a project, on this.")
    parser.addoption("--servers", action="store_true", help="Also run the tests that start database servers.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if config.getoption("engine") and "project" not in item.fixturenames:
            return False
        if any(item.callspec.params["project"] in but.args for but in item.iter_markers("but")):
            return False
        only = item.get_closest_marker("only")
        named = set(only.args if only else ())
        wanted = {"source": {name for name in named if name.startswith("from_")}}
        wanted["project"] = named - wanted["source"]
        used = (fixture for fixture, names in wanted.items() if names and fixture in item.fixturenames)
        return all(item.callspec.params[fixture] in wanted[fixture] for fixture in used)

    items[:] = filter(is_wanted, items)
    for item in items:
        if any(name.endswith("_server") for name in item.fixturenames):
            item.add_marker(pytest.mark.servers)
        if item.get_closest_marker("servers") and not config.getoption("servers"):
            item.add_marker(
                pytest.mark.skip(reason="starts PostgreSQL, MariaDB, Airflow or Chromium: run with --servers")
            )


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        for reason, count in Counter(report.longrepr[2] for report in skipped).items():
            terminalreporter.write_line(f"{count} x {reason}")
