import csv
import re
import shutil
import subprocess
import sys
from collections import Counter
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def copy_example(name, project):
    made = shutil.ignore_patterns("landing", "bookings", "warehouse.duckdb*")
    shutil.copytree(EXAMPLES / name, project.root, ignore=made, dirs_exist_ok=True)
    return project


@pytest.fixture
def orders(project):
    return copy_example("orders", project)


@pytest.fixture
def airline(project):
    return copy_example("airline", project)


def make_data(project, deliveries):
    subprocess.run([sys.executable, project.root / "make_data.py", str(deliveries)], check=True)


def read(project, pattern):
    files = sorted(project.root.glob(pattern))
    return [row for file in files for row in csv.DictReader(file.read_text().splitlines())]


def edit(project, name, old, new):
    text = (project.root / name).read_text()
    assert old in text
    project.write({name: text.replace(old, new)})


REPORT = "select day, segment, status, orders, amount from dm.daily_orders"


def report_from_files(project):
    sound = (row for row in read(project, "landing/orders/*") if row["order_id"] not in ("", "4", "5", "6", "7"))
    newest = {row["order_id"]: row for row in sorted(sound, key=lambda row: row["updated_at"])}
    groups = {}
    for order in newest.values():
        day = order["created_at"][:10]
        segments = {row["customer_id"]: row["segment"] for row in read(project, f"landing/customers/{day}.csv")}
        group = day, segments.get(order["customer_id"], "unknown"), order["status"]
        groups.setdefault(group, []).append(Decimal(order["amount"]))
    return sorted((*group, len(amounts), sum(amounts)) for group, amounts in groups.items())


def test_orders_set_bad_rows_aside_and_the_counts_reconcile(orders):
    make_data(orders, 3)
    load = orders.run(at="2026-03-04T09:00")["stg.orders"]
    assert load.read == len(read(orders, "landing/orders/*"))
    assert (load.read, load.accepted, load.repeats, load.rejected) == (183, 173, 5, 5)
    rejects = orders.warehouse.rejects("stg.orders")
    for reject, cause in zip(rejects, ["'n/a'", "order_id", "accepted_values", "amount >= 0", "3 cells"], strict=True):
        assert cause in reject.reason


def test_orders_late_version_corrects_its_day(orders):
    first_orders = "select order_id, segment, status from dds.orders where order_id < 100"
    make_data(orders, 3)
    orders.run(at="2026-03-04T09:00")
    assert orders.rows(first_orders) == [(1, "retail", "new"), (2, "retail", "shipped"), (3, "unknown", "new")]
    assert orders.rows(REPORT) == report_from_files(orders)

    make_data(orders, 4)
    result = orders.run(at="2026-03-05T09:00")
    assert orders.rows(first_orders) == [(1, "retail", "cancelled"), (2, "retail", "shipped"), (3, "unknown", "new")]
    assert orders.rows(REPORT) == report_from_files(orders)
    assert result["dds.orders"].strategy == result["dm.daily_orders"].strategy == "incremental"


def test_orders_corrected_dump_empties_the_unknown_group(orders):
    make_data(orders, 2)
    orders.run(at="2026-03-03T09:00")
    edit(orders, "landing/customers/2026-03-02.csv", "segment\n", "segment\n21,Customer 21,business\n")
    orders.run(at="2026-03-03T10:00")
    assert orders.rows("select segment from dds.orders where order_id = 3") == [("business",)]
    assert orders.rows(REPORT) == report_from_files(orders)


def test_orders_without_an_unknown_group_hold_the_report(orders):
    edit(orders, "tables/dds/orders.sql", ", unknown: unknown", "")
    make_data(orders, 2)
    result = orders.run(at="2026-03-03T09:00", exit_code=1)
    assert (result["dds.orders"].status, result["dm.daily_orders"].status) == ("held", "waiting")


def test_orders_are_fresh_by_published_deliveries_only(orders):
    make_data(orders, 1)
    orders.run(at="2026-03-02T09:00")
    before = orders.rows(REPORT)
    assert "fresh" in orders.run(at="2026-03-03T09:00", exit_code=1)["dm.daily_orders"].message

    make_data(orders, 2)
    edit(orders, "landing/orders/2026-03-02.csv", ",new,", ",new,,")
    assert orders.run(at="2026-03-03T09:10", exit_code=1)["stg.orders"].status == "held"
    assert "fresh" in orders.run(at="2026-03-03T09:20", discard="stg.orders", exit_code=1)["dm.daily_orders"].message
    assert orders.rows(REPORT) == before

    make_data(orders, 2)
    orders.run(at="2026-03-03T09:30")
    assert orders.rows(REPORT) == report_from_files(orders)


def test_orders_with_an_outdated_status_are_held(orders):
    edit(orders, "tables/dds/orders.sql", "updated_at desc", "updated_at")
    make_data(orders, 1)
    assert "reconcile" in orders.run(at="2026-03-02T09:00", exit_code=1)["dds.orders"].message


FACTS = """select ticket_no, flight_id, passenger_name, t.fare_conditions, p.airplane_code, d.airport_code,
        a.airport_code, date_key, price, seat_no, boarded
    from dds.fact_flight_sales as f
    join dds.dim_passengers using (passenger_sk)
    join dds.dim_tariffs as t using (tariff_sk)
    join dds.dim_airplanes as p using (airplane_sk)
    join dds.dim_airports as d on d.airport_sk = f.departure_airport_sk
    join dds.dim_airports as a on a.airport_sk = f.arrival_airport_sk"""


def facts_from_files(project, date):
    def table(name, key):
        return {key(row): row for row in read(project, f"bookings/{name}/{date}.csv")}

    flights, tickets = table("flights", lambda row: row["flight_id"]), table("tickets", lambda row: row["ticket_no"])
    passes = table("boarding_passes", lambda row: row["ticket_no"])
    routes = table("routes", lambda row: (row["route_no"], row["validity"][2:9]))
    for ticket, segment in sorted(table("segments", lambda row: row["ticket_no"]).items()):
        flight = flights[segment["flight_id"]]
        day = flight["scheduled_departure"][:10]
        route = routes[flight["route_no"], day[:7]]
        yield (
            *(ticket, int(flight["flight_id"]), tickets[ticket]["passenger_name"], segment["fare_conditions"]),
            *(route["airplane_code"], route["departure_airport"], route["arrival_airport"], int(day.replace("-", ""))),
            *(Decimal(segment["price"]), passes.get(ticket, {}).get("seat_no"), ticket in passes),
        )


def test_airline_is_under_300_lines():
    files = [EXAMPLES / "airline" / "loadstone.yml", *(EXAMPLES / "airline" / "tables").glob("*/*")]
    assert sum(len(file.read_text().splitlines()) for file in files) < 300


@pytest.mark.parametrize("dates", [["2025-11-05"], ["2025-10-05", "2025-10-06", "2025-11-05"]], ids=["once", "each"])
@pytest.mark.only("duckdb", "postgres")
def test_airline_star_agrees_with_the_dumps(airline, dates):
    make_data(airline, 3)
    for day in dates:
        result = airline.run(at=f"{day}T12:00", force_incremental=True)
        facts = list(facts_from_files(airline, day))
        assert airline.rows(FACTS) == facts
        assert not any(load.warnings for load in result.loads)

    versions = "select route_no, valid_from, valid_to, departure_city, arrival_city, model from dds.dim_routes"
    assert airline.rows(f"{versions} where route_sk <> -1") == [
        ("PG0001", "1900-01-01", "2026-01-01", "New City A", "City B", "Regional jet"),
        ("PG0002", "1900-01-01", "2025-11-01", "City B", "New City A", "Regional jet"),
        ("PG0002", "2025-11-01", "2026-01-01", "City B", "New City A", "Small jet"),
        ("PG0003", "1900-01-01", "2025-11-01", "New City A", "City C", "Widebody"),
        ("PG0004", "1900-01-01", "2025-11-01", "City C", "City D", "Small jet"),
        ("PG0004", "2025-12-01", "2026-01-01", "City C", "City D", "Small jet"),
        ("PG0005", "1900-01-01", "2025-11-01", "City D", "New City A", "Regional jet"),
        ("PG0005", "2025-11-01", "2026-01-01", "City D", "City B", "Widebody"),
    ]
    seats = airline.rows("select airplane_code, seats from dds.dim_airplanes where airplane_sk <> -1")
    assert seats == [("789", 12), ("CR7", 6), ("E70", 8)]

    revenue, departed = Counter(), Counter()
    for _, _, passenger, tariff, _, airport, _, date_key, price, _, boarded in facts:
        revenue.update(dict.fromkeys([passenger, tariff, date_key // 100 % 100, "all"], price))
        departed[airport] += boarded
    by_mart = [
        *airline.rows("select passenger_name, spent from dm.passenger_loyalty"),
        *airline.rows("select fare_conditions, sum(revenue) from dm.sales group by 1"),
        *airline.rows("select month, revenue from dm.monthly_overview"),
        *airline.rows("select 'all', sum(revenue) from dm.route_performance"),
    ]
    assert dict(by_mart) == revenue
    assert dict(airline.rows("select airport_code, sum(departed) from dm.airport_traffic group by 1")) == departed
    assert {each.status for each in airline.warehouse.verify()} == {"equal"}


@pytest.mark.only("duckdb", "postgres")
def test_airline_fact_holds_tolerates_warns_and_freezes(airline):
    fact, sale = "dds.fact_flight_sales", "0005439999999"
    make_data(airline, 3)
    segments, flights = (f"bookings/{table}/2025-11-05.csv" for table in ("segments", "flights"))
    stored = f"select fare_conditions, price, passenger_sk, route_sk, departure_airport_sk, date_key from {fact}"

    def run(**options):
        return airline.run(select=f"+{fact}", at="2025-11-05T12:00", **options)[fact]

    # One sale that has no ticket, on a flight that has no route and lies outside the calendar.
    edit(airline, flights, "actual_arrival\n", "actual_arrival\n999,PG9999,Scheduled,2040-01-01 09:00:00+00,,,\n")
    edit(airline, segments, "price\n", f"price\n{sale},999,First,1.00\n")
    assert "tariff_sk" in run(exit_code=1).message

    edit(airline, segments, "999,First,1.00", "999,Economy,1.00")
    assert len(run().warnings) >= 3
    assert airline.rows(f"{stored} where flight_id = 999") == [("Economy", 1, -1, -1, -1, -1)]

    frozen = f"select ticket_no, fare_conditions, tariff_sk from {fact}"
    before = airline.rows(frozen)
    edit(airline, segments, "Comfort,7000.00", "Business,7500.00")
    run()
    assert airline.rows(frozen) == before
    assert airline.rows(f"select distinct price from {fact} where fare_conditions = 'Comfort'") == [(7500,)]

    edit(airline, segments, "price\n", "price\n" + "".join(f"{sale}{n},999,Economy,1.00\n" for n in range(20)))
    message = run(exit_code=1).message
    assert all(lookup in message for lookup in ("departure_airport_sk", "arrival_airport_sk", "date_key"))


def test_the_newest_forecast_wins_whatever_is_fetched_again(project, forecast_api):
    copy_example("forecast", project)
    project.run(at="2026-01-05")
    project.run()
    assert project.warehouse.backfill("2026-01-02", "2026-01-03").exit_code == 0
    made = (row for day in range(1, 15) for city in ("Oslo", "Lima") for row in forecast_api(city, date(2026, 1, day)))
    newest = {(row["city"], row["day"]): (row["made"], Decimal(str(row["celsius"]))) for row in made}
    stored = project.rows("select city, day, made, celsius from ods.forecast")
    assert stored == sorted((*key, *values) for key, values in newest.items())
    assert project.rows("select sum(days) from dm.weeks") == [(32,)]


@pytest.mark.only("duckdb", "postgres")
def test_wide_dimension_counts_new_changed_and_closed_keys(project):
    copy_example("wide-dimension", project)
    subprocess.run([sys.executable, project.root / "make_data.py"], check=True)
    for day in ("2026-03-01", "2026-03-02", "2026-03-03"):
        project.run(at=day)
    versions, counts = re.findall(r'loadstone query "([^"]+)"', (project.root / "README.md").read_text())
    assert project.rows(counts) == [(1, 10000, 0, 0), (2, 20, 100, 10), (3, 20, 100, 10)]
    assert project.rows(versions) == [
        ("Customer 99/0", "2026-03-01", "2026-03-02"),
        ("Customer 99/1", "2026-03-02", None),
    ]
    assert len(project.columns("dds.customers")) == 50 + len(["valid_from", "valid_to", "is_current"])
