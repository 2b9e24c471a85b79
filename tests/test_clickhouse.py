"""What is particular to a ClickHouse server, and to the databases on it."""

import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
import servers
from test_remote import FIRST

from loadstone import EngineError, ProjectError, engines
from loadstone.engines.clickhouse import ClickHouse, server, topology

on_a_server = pytest.mark.only("clickhouse_server")
on_both = pytest.mark.only("clickhouse", "clickhouse_server")

SECOND = {"in/2026-01-04.csv": "id,v\n1,b\n"}
VIEW = "/*---\nkind: view\n%s---*/\nselect id, v from dds.t"
PRIVILEGES = "SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW, OPTIMIZE"


def opened(project, read_only=True):
    return closing(engines.connect(project.url, project.root, "UTC", "1GiB", read_only, lambda: None))


def as_owner(project, *statements):
    with opened(project) as engine:
        return [engine._send(sql) for sql in statements][-1]


@pytest.fixture
def new_user(project):
    """Creates a user, and gives its name and the warehouse's URL for it."""
    names = []

    def create(profile=""):
        names.append(name := f"test_{uuid4().hex}")
        as_owner(project, f"CREATE USER {name} IDENTIFIED BY 'test' {profile}")
        parts = urlsplit(project.url)
        return name, parts._replace(netloc=f"{name}:test@{parts.netloc.rpartition('@')[2]}").geturl()

    yield create
    as_owner(project, f"DROP USER {', '.join(names)}")


@contextmanager
def relayed(project, spoiled=lambda sql, answer: (len(answer), answer), tls=None):
    """The warehouse's URL through a proxy, for which `spoiled` gives the length that it announces and what it sends."""
    parts = urlsplit(project.url)
    if parts.query or parts.hostname != "127.0.0.1":
        pytest.skip("needs a server on loopback, with no TLS")

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while "Transfer-Encoding" in self.headers and not sent.endswith(b"\r\n0\r\n\r\n"):
                sent += self.rfile.readline()
            with closing(HTTPConnection(parts.hostname, parts.port)) as onward:
                onward.request("POST", self.path, sent, {**self.headers, "Accept-Encoding": "identity"})
                reply = onward.getresponse()
                if told := spoiled(sent, reply.read()):
                    self.send_response_only(reply.status)
                    self.send_header("Content-Length", told[0])
                    self.send_header("Connection", "close")
                    self.end_headers()
                    self.wfile.write(told[1])

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.socket = tls.wrap_socket(relay.socket, server_side=True) if tls else relay.socket
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield project.url.replace(f":{parts.port}", f":{relay.server_port}")
        relay.shutdown()


@pytest.mark.parametrize(
    ("rest", "told"),
    [
        ("u:hush/hush@127.0.0.1:{}", "percent-encoded"),
        ("127.0.0.1:{}#hush@127.0.0.1", "percent-encoded"),
        ("u:hush@127.0.0.1:{}/dm", "names none"),
        ("u:hush@127.0.0.1:{}?query_limit=1", "only the options secure, verify"),
        ("u:hush@127.0.0.1:{}?verify=ture", "verify in the warehouse's URL"),
        ("u:hush@127.0.0.1:{}?ca_cert=none.pem", "ca_cert in the warehouse's URL"),
        ("u:hush@127.0.0.1:{}", "Connection refused"),
    ],
)
def test_a_wrong_url_is_told_without_its_password(tmp_path, rest, told):
    url = f"clickhouse://{rest.format(servers.free_port())}"
    with pytest.raises((ProjectError, EngineError), match=told) as raised:
        engines.connect(url, tmp_path, "UTC", "1GiB", True, lambda: None)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("entry", "told"),
    [
        (("dm", "", "Replicated"), "dm has the engine Replicated. Loadstone changes a table in a clone"),
        (("_loadstone", "", "Shared"), "_loadstone has the engine Shared. Loadstone changes a table in a clone"),
        (("dm", "a", "Distributed"), "replicas or shards would keep their old rows"),
        (("_loadstone", "loads", "ReplicatedMergeTree"), "replicas or shards would keep their old rows"),
    ],
)
def test_replicas_and_shards_are_refused_unless_only_read(entry, told):
    fit = [("dm", "", "Atomic"), ("dm", "outside", "Distributed"), ("raw", "", "Replicated")]
    with pytest.raises(ProjectError, match=told):
        topology.require_publishable([topology.Entry(*each, 0) for each in [*fit, entry]], ["dm.a"])


@on_both
def test_a_database_that_cannot_exchange_tables_is_refused_before_any_load(project):
    with opened(project, read_only=False) as engine:
        engine.query("CREATE DATABASE dm ENGINE = Memory")
    project.write({**FIRST, "tables/dm/v.sql": VIEW % ""})
    result = project.command("run")
    assert (result.exit_code, "dm has the engine Memory. It cannot exchange" in result.output) == (2, True)
    with opened(project) as engine:
        assert engine.tables() == {}


@on_both
def test_a_table_that_a_crash_left_half_made_is_dropped(project, monkeypatch):
    project.run(FIRST)
    names = ["_loadstone._tmp_replace_1", "dds._tmp_replace_2"]
    with opened(project, read_only=False) as engine:
        for name in names:
            engine.stage_as(name, "SELECT 1 AS n")
    monkeypatch.setattr(ClickHouse, "_longest_statement", 0)
    project.run()
    with opened(project) as engine:
        assert [name in engine.tables() for name in names] == [False, True]


@on_a_server
class TestServer:
    def test_the_privileges_in_the_manual_are_enough_and_a_reader_gets_only_a_view(
        self, project, new_user, monkeypatch
    ):
        (loader, url), (reader, readers_url) = new_user(), new_user()
        grants = (
            f"GRANT {PRIVILEGES} ON {name}.* TO {loader} WITH GRANT OPTION" for name in ("_loadstone", "dds", "dm")
        )
        as_owner(project, *grants, f"GRANT SELECT ON system.processes TO {loader}")
        monkeypatch.setenv("LOADSTONE_WAREHOUSE", url)
        project.run({**FIRST, "tables/dm/v.sql": VIEW % f"grants: {{select: [{reader}]}}\n"})
        project.run({**SECOND, "tables/dm/v.sql": VIEW % f"grants: {{select: [{reader}]}}\n" + " where is_current"})
        with closing(engines.connect(url, project.root, "UTC", "1GiB", True, lambda: None)) as engine:
            engine.stop("nobody")
        with closing(server.client_of(readers_url)) as client:
            assert client.query("select * from dm.v").result_rows == [(1, "b")]
            with pytest.raises(Exception, match="ACCESS_DENIED"):
                client.query("select * from dds.t")
            project.run({"tables/dm/v.sql": VIEW % ""})
            with pytest.raises(Exception, match="ACCESS_DENIED"):
                client.query("select * from dm.v")

    @pytest.mark.parametrize(
        ("profile", "told"),
        [
            ("max_query_size = 100000 CONST, join_use_nulls = 1 CONST", "1,a\n2,a\n"),
            ("limit = 1", "1,a\n2,a\n"),
            ("readonly = 2", "1,a\n2,a\n"),
            ("max_rows_to_group_by = 1, group_by_overflow_mode = 'break' CONST", "may not change group_by_overflow"),
            ("join_use_nulls = 0 CONST", "may not change join_use_nulls, which"),
        ],
    )
    def test_a_users_profile_changes_no_result(self, project, new_user, profile, told):
        _, url = new_user(f"SETTINGS {profile}")
        sql = "select number + 1 as n, 'a' as t from numbers(2)"
        result = project.command("query", sql, "--format", "csv", "--warehouse", url)
        assert told in result.stdout + result.stderr

    def test_a_wrong_password_is_told_and_not_shown(self, project):
        parts = urlsplit(project.url)
        url = parts._replace(netloc=f"default:hush@{parts.netloc.rpartition('@')[2]}").geturl()
        result = project.command("status", "--warehouse", url)
        assert (result.exit_code, "Authentication failed" in result.output, "hush" in result.output) == (3, True, False)

    def test_only_a_holders_own_statements_are_stopped(self, project):
        def sleep(engine):
            with suppress(EngineError):
                engine.query("SELECT sleepEachRow(0.1) FROM numbers(600) SETTINGS max_block_size = 1")

        def running():
            sql = "SELECT Settings['log_comment'] FROM system.processes WHERE query LIKE 'SELECT sleep%'"
            return [holder for (holder,) in as_owner(project, sql)]

        with opened(project) as one, opened(project) as other:
            for engine in (one, other):
                threading.Thread(target=sleep, args=[engine]).start()
            while len(running()) < 2:
                time.sleep(0.1)
            other.stop(one.shared.holder)
            assert running() == [other.shared.holder]
            other.stop(other.shared.holder)
            assert running() == []

    @pytest.mark.parametrize("cut", [lambda file: (0, b""), lambda file: (9, file[:9]), lambda file: (len(file), b"P")])
    def test_a_download_that_is_cut_fails_its_load(self, project, cut):
        project.run(FIRST)
        project.write(SECOND)
        with relayed(project, lambda _, body: cut(body) if body.startswith(b"PAR1") else (len(body), body)) as url:
            result = project.command("run", "--warehouse", url)
        assert (result.exit_code, "The connection to ClickHouse failed" in result.output) == (3, True)
        assert project.rows("select v from dds.t") == [("a",), ("a",)]

    def test_an_exchange_whose_answer_is_lost_is_not_sent_again(self, project):
        project.run(FIRST)
        project.write(SECOND)
        with relayed(project, lambda sql, body: None if sql.startswith(b"EXCHANGE") else (len(body), body)) as url:
            assert project.command("run", "--warehouse", url).exit_code == 3
        published = project.rows("select v from dds.t")
        project.run()
        assert published == project.rows("select v from dds.t") == [("a",), ("a",), ("b",)]

    @pytest.mark.filterwarnings("ignore:Unverified HTTPS")
    def test_https_checks_the_certificate(self, project):
        pem, key = project.root / "server.pem", project.root / "server.key"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(pem, key)
        with relayed(project, tls=tls) as url:
            assert "certificate verify failed" in project.command("status", "--warehouse", f"{url}?secure=1").output
            for options in (f"ca_cert={pem}", "secure=true&verify=false"):
                assert "42" in project.command("query", "select 6 * 7 as n", "--warehouse", f"{url}?{options}").output

    def test_a_statement_may_be_longer_than_the_servers_default_limit(self, project):
        query = f"select id from dds.t where id = 1 and v <> '{'x' * 300_000}'"
        project.run({**FIRST, "tables/dm/a.sql": query})
        assert project.rows("select id from dm.a") == [(1,)]
