import json
import sys
from datetime import datetime, timedelta

import psycopg
import pytest

from loadstone import ProjectError

DAILY = 'schedule: {cron: "0 0 * * *", start: 2026-01-01}\n'
API = """
    from pathlib import Path

    def fetch(start, end):
        here = Path(__file__).parent
        with (here / "calls").open("a") as calls:
            calls.write(f"{start.day} ")
        if (here / f"down{start.day}").exists():
            raise ConnectionError("service is down")
        if (here / f"stop{start.day}").exists():
            raise KeyboardInterrupt
        return [{"day": start.date(), "level": int((here / "level").read_text())}]
    """
WEATHER = {"api.py": API, "level": "1", "tables/ods/w.yml": f"from: {{python: api.py:fetch}}\n{DAILY}"}
LEVELS = "select extract(day from day), level from ods.w"


def calls(project):
    made = (project.root / "calls").read_text().split() if (project.root / "calls").exists() else []
    project.write({"calls": ""})
    return list(map(int, made))


def calendar(project):
    return [status for _, status in project.warehouse.status("ods.w", at="2026-01-06")[0].intervals]


def test_a_run_fills_exactly_what_is_missing_in_one_load(project):
    assert len(project.run(WEATHER, at="2026-01-04T23:59").loads) == 1
    assert calls(project) == [1, 2, 3]
    project.run(at="2026-01-06")
    assert (calls(project), project.rows("select count(*) from ods.w")) == ([4, 5], [(5,)])


def test_a_failed_interval_stops_only_the_readers_that_could_never_make_up_for_it(project):
    daily_count = f"/*---\n{DAILY}---*/\nselect count(*) as n from ods.w where day >= :start and day < :end"
    project.write(
        {**WEATHER, "tables/dm/all.sql": "select count(*) as n from ods.w", "tables/dm/daily.sql": daily_count}
    )
    result = project.run({"down2": ""}, at="2026-01-04", exit_code=3)
    assert "2026-01-02: api.py:9: ConnectionError: service is down" in result["ods.w"].message
    assert (project.rows("select n from dm.all"), result["dm.daily"].status) == ([(2,)], "waiting")
    assert calendar(project) == ["published", "failed", "published", "missing", "missing"]
    project.run({"down2": None}, at="2026-01-04")
    assert project.rows("select n from dm.daily") == [(1,), (1,), (1,)]


def test_a_failed_interval_can_be_given_up(project):
    project.run({**WEATHER, "down2": ""}, at="2026-01-04", exit_code=3)
    project.run(at="2026-01-05", discard="ods.w")
    assert calendar(project) == ["published", "discarded", "published", "published", "missing"]


def test_a_held_interval_keeps_later_ones_waiting(project):
    declaration = WEATHER["tables/ods/w.yml"] + "checks: [assert: extract(day from day) <> 2]"
    project.run({**WEATHER, "tables/ods/w.yml": declaration}, at="2026-01-04", exit_code=1)
    assert calendar(project) == ["published", "held", "missing", "missing", "missing"]
    assert "#!" in project.command("status").output
    project.run(at="2026-01-04", accept="ods.w")
    assert project.rows(LEVELS) == [(1, 1), (2, 1), (3, 1)]


def test_a_backfill_that_is_stopped_goes_on_where_it_was(project, monkeypatch):
    monkeypatch.setattr("loadstone.run.fetch.BATCH_BYTES", 1)
    project.run({**WEATHER, "tables/dm/total.sql": "select sum(level) as n from ods.w"}, at="2026-01-06")
    project.write({"level": "2", "stop3": "", "calls": ""})
    with pytest.raises(KeyboardInterrupt):
        project.warehouse.backfill("2026-01-01", "2026-01-04")
    project.write({"stop3": None})
    assert project.warehouse.backfill("2026-01-01", "2026-01-04").exit_code == 0
    assert calls(project) == [1, 2, 3, 3, 4]
    assert project.rows("select n from dm.total") == [(9,)]
    project.warehouse.backfill("2026-01-01", "2026-01-04")
    assert (calls(project), project.rows("select count(*) from ods.w")) == ([1, 2, 3, 4], [(5,)])


def test_a_backfill_of_no_interval_is_refused(project):
    project.write(WEATHER)
    with pytest.raises(ProjectError, match="no finished interval"):
        project.warehouse.backfill("2025-01-01", "2025-01-04")


def test_another_cron_never_doubles_what_is_loaded(project):
    project.run(WEATHER, at="2026-01-03")
    twice_daily = WEATHER["tables/ods/w.yml"].replace("0 0 *", "0 0,12 *")
    assert "overlaps" in project.run({"tables/ods/w.yml": twice_daily}, at="2026-01-04", exit_code=1)["ods.w"].message
    project.run({"tables/ods/w.yml": twice_daily.replace("01-01", "01-03")}, at="2026-01-04")
    assert project.rows(LEVELS) == [(1, 1), (2, 1), (3, 1), (3, 1)]


@pytest.mark.parametrize(
    ("cron", "start", "at", "hours"),
    [
        ("0 0 * * *", "2026-10-24", "2026-10-27", [24, 25, 24]),
        ("30 2 * * *", "2026-03-28", "2026-03-31", [23.5, 23.5]),
        ("30 2 * * *", "2026-10-24", "2026-10-27", [24, 25]),
        ("@hourly", "2026-10-25 01:00", "2026-10-25 04:00", [1, 1, 1, 1]),
    ],
)
def test_intervals_meet_across_a_change_of_clocks(project, cron, start, at, hours):
    query = "select :start as s, :end as e, ':start' as text"
    settings = f"{{timezone: Europe/Berlin, schedule: {{cron: '{cron}', start: '{start}'}}}}"
    project.run({"loadstone.yml": settings, "tables/dm/i.sql": f"{query} -- :end"}, at=at)
    project.warehouse.backfill(start, at, at=at)
    rows = project.rows("select s, e, text from dm.i")
    lengths = [(text, datetime.fromisoformat(end) - datetime.fromisoformat(start)) for start, end, text in rows]
    assert lengths == [(":start", timedelta(hours=n)) for n in hours]
    assert [start for start, *_ in rows[1:]] == [end for _, end, *_ in rows[:-1]]


def test_a_query_that_fails_for_one_interval_publishes_the_others(project):
    query = "select cast(case extract(day from :start) when 2 then 'x' else '1' end as int) as n"
    project.run({"loadstone.yml": DAILY, "tables/dm/i.sql": query}, at="2026-01-04", exit_code=3)
    assert project.rows("select n from dm.i") == [(1,), (1,)]


def test_parameters_need_a_schedule(project):
    with pytest.raises(ProjectError, match="need a `schedule`"):
        project.run({"tables/dm/i.sql": "select :start as s"})


def test_history_sees_each_interval(project):
    api = "def fetch(start, end):\n    return [{'id': 1, 'v': start.day // 2}]"
    history = "from: {python: api.py:fetch}\nkind: history\ndelivers: snapshots\nkey: id\n" + DAILY
    project.run({"api.py": api, "tables/dds/h.yml": history}, at="2026-01-05")
    assert project.rows("select v, valid_from from dds.h") == [(0, "2026-01-01"), (1, "2026-01-02"), (2, "2026-01-04")]


@pytest.mark.parametrize(
    "body",
    [
        "return [{'n': 1}, {'n': Decimal('2.5')}]",
        "yield {'n': 1}; yield [{'n': 2.5}]",
        "return pandas.DataFrame({'n': [1, 2.5]}, index=[7, 9])",
        "yield polars.DataFrame({'n': [1.0]}); yield pyarrow.table({'n': [2.5]})",
        "return pyarrow.table({'n': [1, 2.5]}).to_reader(1)",
    ],
)
def test_a_function_may_give_rows_in_any_usual_form(project, body):
    api = f"from decimal import Decimal\nimport pandas, polars, pyarrow\ndef fetch(start, end):\n    {body}"
    project.run({"api.py": api, "tables/ods/t.yml": "from: {python: api.py:fetch}"})
    assert (project.columns("ods.t"), project.rows("select n from ods.t")) == (["n"], [(1,), (2.5,)])


def test_intervals_with_no_rows_are_published_too(project):
    api = "def fetch(start, end):\n    return [{'n': start.day}] * (start.day == 3)"
    project.run({**WEATHER, "api.py": api}, at="2026-01-03")
    project.run(at="2026-01-06")
    assert (calendar(project), project.rows("select n from ods.w")) == (["published"] * 5, [(3,)])


def test_arguments_are_typed_and_a_secret_is_never_shown(project, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cret")
    monkeypatch.setattr("time.sleep", lambda _: None)
    api = """
        tries = []
        def fetch(start, end, **args):
            print("noise")
            tries.append(1)
            raise ValueError(f"try {len(tries)} with {args}")
        """
    source = "{python: api.py:fetch, retries: 2, args: {n: 3, zip: 007, text: '4', on: true, key: '${API_KEY}'}}"
    project.write({"api.py": api, "tables/ods/t.yml": f"from: {source}"})
    result = project.command("run", "--json")
    (load,) = json.loads(result.stdout)["loads"]
    assert (
        "api.py:6: ValueError: try 3 with {'n': 3, 'zip': '007', 'text': '4', 'on': True, 'key': '***'}"
        in load["message"]
    )
    assert result.exit_code == 3


@pytest.mark.parametrize(
    ("api", "says"),
    [
        ("def fetch(:", "api.py:1: SyntaxError"),
        ("def fetsh(): pass", "t.yml:1: api.py has no function fetch"),
        (None, "no Python file"),
    ],
)
def test_a_function_that_cannot_be_called_is_a_fault_of_the_project(project, api, says):
    project.write({"tables/ods/t.yml": "from: {python: api.py:fetch}", **({"api.py": api} if api else {})})
    assert says in project.run(exit_code=2)["ods.t"].message


def test_on_failure_gets_the_runs_json_as_data(project):
    hook = f"{sys.executable} -c \"import sys; open('told', 'w').write(sys.stdin.read())\""
    project.run(
        {
            "loadstone.yml": json.dumps({"on_failure": hook}),
            "tables/ods/t.yml": "{from: t.csv, key: id}",
            "t.csv": "id,v\n1,a\n",
        }
    )
    assert not (project.root / "told").exists()
    result = project.run({"t.csv": "id,v\n,$(touch oops)\n"}, exit_code=1)
    assert json.loads((project.root / "told").read_text()) == result.as_dict()
    with pytest.raises(ProjectError):
        project.run({"tables/ods/t.yml": "kee: id"})
    assert "kee" in json.loads((project.root / "told").read_text())["error"]


def test_a_sources_query_takes_its_interval(project, postgres):
    with psycopg.connect(postgres) as source:
        seen = "timestamptz '2026-01-01 00:00+00' + n * interval '12 hours'"
        source.execute(f"create table e as select n, {seen} as seen from generate_series(0, 5) as n")
    query = "select n, n / 4.0 as share, seen from e where seen >= :start and seen < :end"
    project.write({"loadstone.yml": f"{DAILY}connections: {{shop: '{postgres}'}}"})
    project.run({"tables/ods/e.yml": f"from: {{connection: shop, query: '{query}'}}"}, at="2026-01-03")
    project.warehouse.backfill("2026-01-02", "2026-01-02")
    assert project.rows("select n, share from ods.e") == [(0, 0), (1, 0.25), (2, 0.5), (3, 0.75)]
