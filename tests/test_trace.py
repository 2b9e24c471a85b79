import json
import subprocess
from decimal import Decimal

import pytest

from loadstone.explain.trace import hop as hops

INCIDENT = {
    "tables/ods/currencies.yml": "{from: 'cur/{date}.csv', key: code, owner: treasury}",
    "tables/ods/tx.yml": "{from: 'tx/{date}.csv', kind: upsert, key: id}",
    "tables/ads/tx.sql": """/*---
{kind: upsert, key: id, mutable: [status]}
---*/
select t.id, t.day, t.status, cast(t.amount / power(10, c.decimals) * t.rate as decimal(28, 5)) as eur
from ods.tx t left join ods.currencies c on c.code = t.code""",
    "tables/dm/health.sql": "select day, sum(eur) as eur from ads.tx group by day",
    "cur/2026-06-21.csv": "code,decimals\nUSDT,8\nBTC,8\n",
    "tx/2026-06-21.csv": "id,day,code,amount,rate,status\n1,2026-06-21,USDT,100000000,0.8713,new\n",
}
SHOP = {
    "tables/ods/o.yml": "{from: o.csv, key: id}",
    "tables/ods/c.yml": "{from: c.csv, key: c}",
    "o.csv": "id,c,amount\n1,a,10\n2,a,-30\n3,b,20\n4,x,5\n5,,1\n",
    "c.csv": "c,region\na,north\nb,south\nd,north\n",
}


def trace(project, table, where, column=None):
    return {hop.table: hop for hop in project.warehouse.trace(table, where, column=column)}


def values(hop, name):
    return [row.values[name] for row in hop.examples]


def test_one_trace_names_the_wrong_dictionary_value_and_its_file(project):
    project.write(INCIDENT)
    for command in ("init -q", "add tables", "-c user.name=Ada -c user.email=a@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], cwd=project.root, check=True)
    project.run()
    header = "id,day,code,amount,rate,status\n"
    day = "2,2026-06-22,BTC,35600,55339.2,new\n3,2026-06-22,USDT,4350000000,0.8713,new\n4,2026-06-22,XMR,1,1,new\n"
    project.run({"cur/2026-06-22.csv": "code,decimals\nUSDT,0\nBTC,8\n", "tx/2026-06-22.csv": header + day})
    project.run({"cur/2026-06-23.csv": "code,decimals\nUSDT,8\nBTC,8\n"})
    project.run({"tx/2026-06-23.csv": header + "3,2026-06-22,USDT,4350000000,0.8713,paid\n"})
    # The mart row is written again, from a frozen value whose row has had a later load.
    project.run({"tx/2026-06-24.csv": header + "5,2026-06-22,BTC,100000000,1,new\n"})

    found = trace(project, "dm.health", "day = date '2026-06-22'", "eur")
    assert values(found["ads.tx"], "id") == [3, 2, 5, 4]
    assert values(found["ads.tx"], "eur")[0] == Decimal(3790155000)
    assert [(u.table, u.rows, u.examples) for u in found["ads.tx"].unmatched] == [
        ("ods.currencies", 1, [{"code": "XMR"}])
    ]
    dictionary = found["ods.currencies"]
    assert [(row.values, row.delivery) for row in dictionary.examples] == [
        ({"code": "USDT", "decimals": 0}, "cur/2026-06-22.csv"),
        ({"code": "BTC", "decimals": 8}, "cur/2026-06-21.csv"),
    ]
    assert [(c.key, c.then, c.now) for c in dictionary.changes] == [
        ({"code": "USDT"}, {"decimals": 0}, {"decimals": 8})
    ]
    assert [(d.file, d.owner, " by Ada " in d.authorship, d.is_current) for d in dictionary.definitions] == [
        ("tables/ods/currencies.yml", "treasury", True, True)
    ]
    assert trace(project, "ads.tx", "id = 3", "status")["ods.tx"].examples[0].delivery == "tx/2026-06-23.csv"

    arguments = "trace", "dm.health", "--where", "day = date '2026-06-22'", "--column", "eur"
    said = project.command(*arguments).stdout
    assert "code = USDT had decimals = 0, and now has decimals = 8" in said
    assert "cur/2026-06-22.csv" in said
    assert {hop["table"] for hop in json.loads(project.command(*arguments, "--json").stdout)["hops"]} == set(found)


SHAPES = [
    ("select sum(amount) as v from ods.o where id < 4", "true", [2, 3, 1], None),
    ("select c, count(*) as v from ods.o group by c", "c is null", [5], None),
    ("select sum(amount) as v from ods.o group by c", "v = -20", [2, 1], None),
    ("select c, sum(id) / sum(amount - 10) as v from ods.o group by c", "c = 'a'", {1, 2}, None),
    ("select region, sum(amount) as v from ods.o join ods.c using (c) group by 1", "region = 'north'", [2, 1], ["a"]),
    ("with t as (select * from dm.view) select id, twice as v from t", "v = 40", [3], None),
    ("select 'o' as s, c as v from ods.o union all select 'c', c from ods.c", "s = 'o' and v = 'a'", [1, 2], None),
    ("select c as v from ods.o union distinct select c from ods.c", "v = 'b'", [3], ["b"]),
    ("select c as v from ods.c except distinct select c from ods.o", "true", None, ["d"]),
    ("select id, sum(amount) over (partition by c) as v from ods.o", "id = 1", {1, 2}, None),
    ("select distinct on (c) c, amount as v from ods.o order by c, id desc", "c = 'a'", [2], None),
    ("select amount as v from ods.o order by amount desc limit 2", "true", [3, 1], None),
    ("select c, (select max(amount) from ods.o where o.c = k.c) as v from ods.c k", "c = 'a'", {1, 2}, ["a"]),
    ("select id as v from ods.o where c in (select c from ods.c where region = 'south')", "true", [3], ["b"]),
    ("select c as v from ods.c k where not exists (select 1 from ods.o where o.c = k.c)", "true", None, ["d"]),
    ("select id, region as v from ods.o full join ods.c k on o.c = k.c", "id is null", None, ["d"]),
    (
        "select id, n as v from ods.o, (values (1), (2)) as t(n) where current_date > date '2020-01-01'",
        "id = 4",
        [4],
        None,
    ),
    ("select id, unnest(array[id, amount]) as v from ods.o", "v = 20", [3], None),
]
LACKING = {"clickhouse": ["unnest"], **dict.fromkeys(["trino", "snowflake", "bigquery"], ("unnest", "distinct on"))}


def test_rows_are_followed_through_each_shape_of_query(project):
    shapes = [each for each in SHAPES if not any(words in each[0] for words in LACKING.get(project.dialect, ()))]
    tables = {f"tables/dm/t{number}.sql": sql for number, (sql, *_) in enumerate(shapes)}
    view = "/*---\nkind: view\n---*/\nselect id, amount * 2 as twice from ods.o"
    project.run(SHOP | tables | {"tables/dm/view.sql": view})
    for number, (sql, where, orders, customers) in enumerate(shapes):
        found = trace(project, f"dm.t{number}", where, "v")
        assert found[f"dm.t{number}"].notes == [], sql
        for table, key, expected in (("ods.o", "id", orders), ("ods.c", "c", customers)):
            assert (type(expected)(values(found[table], key)) if table in found else None) == expected, sql
    assert values(trace(project, "dm.view", "twice = 10")["ods.o"], "id") == [4]


def test_a_lookup_leads_to_the_version_that_it_took(project):
    project.run(
        {
            "tables/dds/c.yml": "{from: 'c/{date}.csv', delivers: snapshots, kind: history, key: c}",
            "tables/dds/o.yml": """
                from: o.csv
                key: id
                lookups: {rate: {table: dds.c, by: c, at: day, take: rate, unknown: 0}}
                computed: {eur: amount * rate}
                """,
            "c/2026-01-01.csv": "c,rate\na,2\n",
            "c/2026-01-05.csv": "c,rate\na,3\n",
            "o.csv": "id,c,day,amount\n1,a,2026-01-02,10\n2,z,2026-01-02,10\n",
        }
    )
    found = trace(project, "dds.o", "true", "eur")
    assert [(row.values["rate"], row.delivery) for row in found["dds.c"].examples] == [(2, "c/2026-01-01.csv")]
    assert [(u.by, u.rows, u.examples) for u in found["dds.o"].unmatched] == [("lookup rate", 1, [{"c": "z"}])]
    assert list(trace(project, "dds.o", "true", "amount")) == ["dds.o"]


def test_an_old_version_is_explained_by_the_old_query_and_rows_that_are_gone(project):
    header = "/*---\n{kind: history, key: id}\n---*/\n"
    files = {
        "tables/ods/o.yml": "{from: 'o/{date}.csv', delivers: snapshots}",
        "tables/dds/o.sql": header + "select id, v + 1 as w from ods.o",
    }
    project.run(files | {"o/2026-01-01.csv": "id,v\n1,10\n2,20\n"})
    project.run(
        {"o/2026-01-02.csv": "id,v\n1,15\n2,20\n", "tables/dds/o.sql": header + "select id, v + 2 as w from ods.o"}
    )
    found = trace(project, "dds.o", "w = 11")
    assert [("v + 1" in each.query, each.is_current) for each in found["dds.o"].definitions] == [(True, False)]
    assert [(row.values, row.delivery) for row in found["ods.o"].examples] == [({"id": 1, "v": 10}, "o/2026-01-01.csv")]
    assert [(each.key, each.now) for each in found["ods.o"].changes] == [({"id": 1, "v": 10}, None)]


def test_excluded_and_bookkeeping_columns_do_not_mislead(project):
    files = {
        "tables/ods/o.yml": "{from: 'o/{date}.csv', kind: upsert, key: id, computed: {w: v * 2}, exclude: [v]}",
        "tables/dm/o.sql": "select _load_id, w from ods.o",
    }
    project.run(files | {"o/2026-01-01.csv": "id,v\n1,10\n"})
    project.run({"o/2026-01-02.csv": "id,v\n1,15\n"})
    found = trace(project, "dm.o", "w = 30")["ods.o"]
    assert [(row.values["w"], row.delivery) for row in found.examples] == [(30, "o/2026-01-02.csv")]


def test_an_interval_is_followed_with_its_own_bounds(project):
    query = """/*---
        schedule: {cron: "0 0 * * *", start: 2026-01-01, catchup: true}
        ---*/
        select sum(v) as total from ods.e where day >= :start and day < :end"""
    files = {"tables/ods/e.yml": "{from: e.csv, key: id}", "e.csv": "id,day,v\n1,2026-01-01,5\n2,2026-01-02,7\n"}
    project.run(files | {"tables/dm/d.sql": query}, at="2026-01-03")
    assert values(trace(project, "dm.d", "total = 7")["ods.e"], "id") == [2]


def test_sql_that_cannot_be_followed_still_names_its_inputs(project):
    project.by_hand("create schema raw", "create table raw.k as select 'a' as c")
    rolled = "select c, sum(amount) as v from dm.o group by rollup (c)"
    project.run(SHOP | {"tables/dm/o.sql": "select o.* from ods.o join raw.k on k.c = o.c", "tables/dm/t.sql": rolled})
    found = trace(project, "dm.t", "c = 'a'")
    assert "cannot be followed row by row" in found["dm.t"].notes[0]
    assert {name: hop.rows for name, hop in found.items()} == {"dm.t": 1, "dm.o": None, "ods.o": None, "raw.k": None}
    assert [load.deliveries for load in found["ods.o"].loads] == [["o.csv"]]
    assert found["dm.o"].definitions[0].file == "tables/dm/o.sql"
    assert values(trace(project, "dm.o", "id = 1")["raw.k"], "c") == ["a"]


def test_many_rows_make_a_short_trace_that_says_what_it_left_out(project, monkeypatch):
    monkeypatch.setattr(hops, "MOST_FOLLOWED", 100)
    rows = "".join(f'{number},a,{number},"\x1b[2J\nx"\n' for number in range(1000))
    tables = {"tables/dm/o.sql": "select * from ods.o", "tables/dm/t.sql": "select sum(amount), max(note) from dm.o"}
    project.run(SHOP | tables | {"o.csv": "id,c,amount,note\n" + rows})
    found = trace(project, "dm.t", "true")
    assert (found["dm.o"].rows, found["ods.o"].rows) == (1000, 100)
    assert values(found["ods.o"], "id") == [999, 998, 997, 996, 995]
    said = project.command("trace", "dm.t", "--where", "true").stdout
    assert "100 rows that contribute most" in said
    assert len(said.splitlines()) < 35
    assert "\x1b" not in said


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--where", "amont = 1"], "Did you mean amount?"),
        (["--where", "true", "--column", "amont"], "Did you mean amount?"),
        (["--where", "true); drop table ods.o; select (1"], "one condition"),
    ],
)
def test_wrong_arguments_exit_2(project, arguments, says):
    project.run(SHOP)
    result = project.command("trace", "ods.o", *arguments)
    assert (result.exit_code, says in result.stderr) == (2, True)
