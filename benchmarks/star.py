"""Orders, a history of customers, a point-in-time fact and a daily mart, beside hand-written SQL.

Day 2 has the same size whatever the number of orders: 20,000 new orders, 10,020 later versions, and 1,000 changed
customers. Twenty of the versions and twenty of the customers' changes lie far in the past.
"""

import argparse
from functools import partial
from pathlib import Path

from harness import answer, by_hand, command, deliver, heading, in_turn, report, run, saved, scratch, write

MART = """SELECT cast(created_at AS date) AS day, segment, status, count(*) AS orders, sum(amount) AS revenue
FROM {} AS fact GROUP BY 1, 2, 3"""
PROJECT = {
    "tables/ods/orders.yml": "{from: 'orders/*.parquet', kind: upsert, key: order_id, version: updated_at}",
    "tables/dds/customers.yml": """
{from: 'customers/*.parquet', delivers: changes, kind: history, key: customer_id, version: changed}""",
    "tables/dds/fact.sql": """/*---
key: order_id
lookups:
  segment: {table: dds.customers, by: customer_id, at: created_at, take: segment, unknown: unknown}
---*/
SELECT order_id, customer_id, created_at, status, amount FROM ods.orders""",
    "tables/dm/daily.sql": MART.format("dds.fact"),
}
FACT = """SELECT o.order_id, o.customer_id, o.created_at, o.status, o.amount, coalesce(c.segment, 'unknown') AS segment
FROM {} AS o LEFT JOIN customers AS c ON c.customer_id = o.customer_id
    AND c.valid_from <= o.created_at AND o.created_at < coalesce(c.valid_to, 'infinity')"""
PERIODS = """SELECT customer_id, segment, changed AS valid_from,
    lead(changed) OVER (PARTITION BY customer_id ORDER BY changed) AS valid_to FROM {}"""
FIGURE = "day = '2024-06-03' AND segment = 's1' AND status = 'new'"
REBUILD = (
    f"CREATE OR REPLACE TABLE fact AS {FACT.format('orders')}",
    f"CREATE OR REPLACE TABLE daily AS {MART.format('fact')}",
)


def make(size: int) -> dict[str, Path]:
    buyers, three_years = size // 20, 3 * 365 * 86400

    def orders(ids: str, status: str, days_later: int) -> str:
        return f"""SELECT id AS order_id, (hash(id) % {buyers})::BIGINT AS customer_id,
            TIMESTAMP '2023-01-01' + to_seconds(least(id, {size}) * {three_years} // {size} + greatest(id - {size}, 0))
                AS created_at,
            '{status}' AS status, ((hash(id, 1) % 100000)::BIGINT * 0.01)::DECIMAL(18, 2) AS amount,
            created_at + to_days({days_later}) AS updated_at FROM ({ids}) AS t(id)"""

    touched = f"""FROM range({size}, {size} + 20000) UNION SELECT {size} - 1 - 7 * range FROM range(10000)
        UNION SELECT (hash(range, 2) % {size})::BIGINT FROM range(20)"""
    selects = {
        "orders/1": orders(f"FROM range({size})", "new", 0),
        "orders/2": orders(touched, "paid", 1),
        "customers/1": f"""SELECT id AS customer_id, 's' || (hash(id) % 7 + n) % 7 AS segment,
            TIMESTAMP '2022-01-01' + to_days((n * (400 + hash(id, 3) % 900))::INT) AS changed
            FROM range({buyers}) AS ids(id), range(2) AS versions(n)""",
        "customers/2": f"""SELECT range * {buyers // 1000} AS customer_id, 'moved' AS segment,
            if(range < 20, TIMESTAMP '2025-10-01', TIMESTAMP '2026-01-01') AS changed FROM range(1000)""",
    }
    return {name: saved(select) for name, select in selects.items()}


def day_two(files: dict[str, Path]) -> list[str]:
    orders, customers = f"'{files['orders/2']}'", f"'{files['customers/2']}'"
    known = (
        f"SELECT customer_id, segment, valid_from AS changed FROM customers SEMI JOIN {customers} USING (customer_id)"
    )
    return [
        f"DELETE FROM orders WHERE order_id IN (SELECT order_id FROM {orders}); INSERT INTO orders FROM {orders}",
        f"CREATE TEMP TABLE periods AS {PERIODS.format(f'({known} UNION ALL FROM {customers})')}",
        "DELETE FROM customers WHERE customer_id IN (SELECT customer_id FROM periods)",
        "INSERT INTO customers FROM periods",
        f"CREATE TEMP TABLE reached AS FROM {orders} UNION FROM orders SEMI JOIN {customers} USING (customer_id)",
        f"CREATE TEMP TABLE fresh AS {FACT.format('reached')} EXCEPT FROM fact SEMI JOIN reached USING (order_id)",
        "DELETE FROM fact WHERE order_id IN (SELECT order_id FROM fresh); INSERT INTO fact FROM fresh",
        "CREATE TEMP TABLE days AS SELECT DISTINCT created_at::DATE FROM fresh",
        "DELETE FROM daily WHERE day IN (FROM days)",
        f"INSERT INTO daily {MART.format('(FROM fact WHERE created_at::DATE IN (FROM days))')}",
    ]


def measure(project: Path, size: int, repeats: int, goals: dict[int, float]) -> None:
    files, own, hand = make(size), write(project, PROJECT) / "warehouse.duckdb", project / "hand.duckdb"
    first = (
        f"CREATE TABLE orders AS FROM '{files['orders/1']}'",
        "CREATE TABLE customers AS " + PERIODS.format(f"'{files['customers/1']}'"),
    )
    for day, statements in ((1, [*first, *REBUILD]), (2, day_two(files))):
        for table in ("orders", "customers"):
            deliver(files[f"{table}/{day}"], project / table / f"{day}.parquet")
        ours, theirs = in_turn(repeats * day, {own: partial(run, project), hand: partial(by_hand, hand, *statements)})
        columns = "SELECT day, segment, status, orders, revenue FROM {} ORDER BY ALL"
        assert answer(own, columns.format("dm.daily")) == answer(hand, columns.format("daily"))
        report(f"{size:,} orders, day {day}", ours, theirs, goals.get(day))
    if goals:
        report("day 2, against rebuilding the fact and the mart by hand", ours, [by_hand(hand, *REBUILD)])
        traced = command("trace", project, "dm.daily", "--where", FIGURE, "--column", "revenue")
        report("`trace` of a mart's row, against day 2", [traced], ours)
        ((load,),) = answer(own, "SELECT max(load_id) FROM _loadstone.loads WHERE table_name = 'ods.orders'")
        report("`undo` of day 2's orders, against day 2", [command("undo", project, load)], ours)
        assert answer(own, "SELECT status, sum(orders) FROM dm.daily GROUP BY 1") == [("new", size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    heading("Yardstick")
    for size, goals in ((options.orders // 10, {}), (options.orders, {1: 1.4, 2: 2})):
        with scratch() as folder:
            measure(folder, size, options.repeats, goals)


if __name__ == "__main__":
    main()
