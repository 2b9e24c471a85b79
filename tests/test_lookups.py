import pytest

SEGMENTS = {
    "tables/dds/customers.yml": """
        {from: 'customers/{date}.csv', delivers: changes, kind: history, key: customer,
         surrogate: sk, unknown_row: true}
        """,
    "customers/2026-01-01.csv": "customer,segment\n1,retail\n2,retail\n",
}
ORDERS = "id,customer,day\n1,1,2026-01-02\n2,1,2026-01-06\n3,2,2026-01-06\n3,2,2026-01-06\n"
SEGMENT = "{table: dds.customers, by: customer, at: day, take: segment}"


@pytest.mark.parametrize("kind", ["kind: append", "kind: upsert\nkey: id", "delivers: snapshots"])
def test_rows_of_any_kind_are_looked_up_again_by_columns_that_are_excluded(project, kind):
    declaration = f"from: orders.csv\n{kind}\nexclude: [customer, day]\nlookups:\n  segment: {SEGMENT}"
    project.run({**SEGMENTS, "tables/dds/orders.yml": declaration, "orders.csv": ORDERS})
    (before,) = project.rows("select count(*) from dds.orders")
    project.run(
        {
            "customers/2026-01-05.csv": "customer,segment\n1,gold\n2,gold\n",
            "tables/dm/all.sql": "select * from dds.orders",
        }
    )
    assert project.rows("select distinct id, segment from dm.all") == [
        (1, "retail"),
        (2, "gold"),
        (3, "gold"),
    ]
    assert project.rows("select count(*) from dds.orders") == [before]
    assert project.columns("dm.all") == ["id", "segment"]


@pytest.mark.core
def test_a_chain_follows_a_change_at_any_link(project):
    project.write(
        {
            **SEGMENTS,
            "tables/ods/discounts.yml": "{from: discounts.csv, key: name}",
            "tables/dds/orders.yml": f"""
                from: orders.csv
                key: id
                lookups:
                  segment: {SEGMENT}
                  discount: {{table: ods.discounts, by: {{segment: name}}, take: percent}}
                computed: {{price: 100 - discount}}
                exclude: [segment, discount]
                """,
            "orders.csv": ORDERS,
        }
    )
    project.run({"discounts.csv": "name,percent\nretail,0\ngold,10\n"})
    project.run({"customers/2026-01-05.csv": "customer,segment\n1,gold\n"})
    assert project.rows("select id, price from dds.orders") == [(1, 100), (2, 90), (3, 100)]
    project.run({"discounts.csv": "name,percent\nretail,0.5\ngold,10\n"})
    assert project.rows("select id, price from dds.orders") == [(1, 99.5), (2, 90), (3, 99.5)]


def test_a_frozen_key_moves_only_when_it_was_unknown_or_its_version_is_gone(project):
    lookups = "{sk: {table: dds.customers, by: customer, at: day}}"
    fact = f"{{from: orders.csv, kind: upsert, key: id, mutable: [], lookups: {lookups}}}"
    joined = "select o.id, c.segment from dds.orders o join dds.customers c using (sk)"
    project.write({"customers/2026-01-03.csv": "customer,segment\n1,typo\n"})
    project.run({**SEGMENTS, "tables/dds/orders.yml": fact, "orders.csv": ORDERS + "4,9,2026-01-06\n"})
    assert project.rows(joined) == [(1, "retail"), (2, "typo"), (3, "retail"), (4, None)]
    project.run({"customers/2026-01-03.csv": "customer,segment\n1,gold\n2,gold\n9,new\n"})
    assert project.rows(joined) == [(1, "retail"), (2, "gold"), (3, "retail"), (4, "new")]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ("", None),
        (", unknown: null", [None]),
        (", unknown: '?', tolerate: 33%", None),
        (", unknown: '?', tolerate: 1", ["?"]),
    ],
)
def test_a_row_with_no_match_holds_unless_it_has_a_value(project, options, found):
    lookup = f"{{table: dds.customers, by: customer, take: segment{options}}}"
    project.write({**SEGMENTS, "orders.csv": "id,customer\n1,1\n2,2\n3,9\n"})
    project.run(
        {"tables/dds/orders.yml": f"{{from: orders.csv, lookups: {{segment: {lookup}}}}}"}, exit_code=int(not found)
    )
    if found:
        assert project.rows("select segment from dds.orders where id = 3") == [tuple(found)]


def test_a_check_can_reject_by_a_looked_up_column(project):
    check = "{assert: segment <> 'gold', else: reject}"
    declaration = f"from: orders.csv\nkey: id\nlookups:\n  segment: {SEGMENT}\nchecks:\n  - {check}"
    project.write({**SEGMENTS, "customers/2026-01-05.csv": "customer,segment\n1,gold\n"})
    project.run({"tables/dds/orders.yml": declaration, "orders.csv": ORDERS})
    assert project.rows("select id from dds.orders") == [(1,), (3,)]


def test_a_lookup_can_be_added_to_loaded_rows_and_taken_away(project):
    feed = "from: orders.csv\nkind: upsert\nkey: id\n"
    project.run({**SEGMENTS, "tables/dds/orders.yml": feed, "orders.csv": ORDERS})
    project.run({"tables/dds/orders.yml": f"{feed}lookups:\n  segment: {SEGMENT}", "orders.csv": None})
    assert project.rows("select distinct segment from dds.orders") == [("retail",)]
    project.run({"tables/dds/orders.yml": feed})
    assert "segment" not in project.warehouse.query("select * from dds.orders")[0]


def test_a_surrogate_finds_its_version_though_that_is_closed(project):
    lookups = (
        "{sk: {table: dds.customers, by: customer, at: day}, segment: {table: dds.customers, by: sk, take: segment}}"
    )
    project.write({**SEGMENTS, "customers/2026-01-05.csv": "customer,segment\n1,gold\n", "orders.csv": ORDERS})
    project.run({"tables/dds/orders.yml": f"{{from: orders.csv, key: id, lookups: {lookups}}}"})
    assert project.rows("select id, segment from dds.orders") == [(1, "retail"), (2, "gold"), (3, "retail")]


def test_a_tolerated_unknown_is_not_judged_again_when_its_row_changes(project):
    lookup = "{table: dds.customers, by: customer, tolerate: 50%}"
    project.write({**SEGMENTS, "tables/dds/orders.yml": f"{{from: orders.csv, key: id, lookups: {{sk: {lookup}}}}}"})
    project.run({"orders.csv": "id,customer,price\n1,1,5\n2,9,5\n"})
    project.run({"orders.csv": "id,customer,price\n1,1,5\n2,9,6\n"})
    project.run({"orders.csv": "id,customer,price\n1,8,5\n2,9,6\n"}, exit_code=1)


def test_a_number_matches_only_its_own_digits_in_a_key_of_text(project):
    keys = "lookups: {v: {table: ods.d, by: code, take: v}}, checks: [references: {code: ods.d.code}]"
    project.write({"tables/ods/d.yml": "{from: d.csv, key: code}", "d.csv": "code,v\n7,x\n007,y\nA1,z\n"})
    project.run({"tables/ods/f.yml": f"{{from: f.csv, key: id, {keys}}}", "f.csv": "id,code\n1,7\n"})
    assert project.rows("select id, v from ods.f") == [(1, "x")]


def test_an_unknown_value_must_fit_its_column(project):
    lookup = "{table: dds.customers, by: customer, unknown: 0.5}"
    project.write({**SEGMENTS, "orders.csv": ORDERS, "tables/dds/o.yml": f"from: orders.csv\nlookups:\n  sk: {lookup}"})
    assert "o.yml:3: '0.5' does not fit" in project.run(exit_code=2)["dds.o"].message


def test_a_frozen_value_survives_another_type_in_its_dimension(project):
    fact = "{from: f.csv, kind: upsert, key: id, mutable: [], lookups: {v: {table: ods.d, by: id, take: v}}}"
    project.run({"tables/ods/d.sql": "select 1 as id, 5 as v", "tables/ods/f.yml": fact, "f.csv": "id\n1\n"})
    project.run({"tables/ods/d.sql": project.spelled("select 1 as id, cast(6.5 as float8) as v")})
    assert project.rows("select v from ods.f") == [(5,)]


def test_a_division_by_an_unknown_value_is_null(project):
    keys = "lookups: {scale: {table: ods.d, by: code, take: scale, unknown: null}}"
    keys += ", computed: {units: 'cast(amount / scale as decimal)'}"
    project.write({"tables/ods/d.yml": "{from: d.csv, key: code}", "d.csv": "code,scale\na,100\n"})
    project.run({"tables/ods/f.yml": f"{{from: f.csv, {keys}}}", "f.csv": "code,amount\na,200\nb,300\n"})
    assert project.rows("select code, units from ods.f") == [("a", 2), ("b", None)]
