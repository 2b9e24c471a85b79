"""Write daily dumps of a wide table to landing/customers/. Each day 1% of the rows change, 0.1% go and 0.2% are new."""

import argparse
from datetime import date, timedelta
from pathlib import Path

import duckdb

LANDING = Path(__file__).parent / "landing" / "customers"
FIRST_DAY = date(2026, 3, 1)
VALUES = [
    "'text ' || {}",
    "cast({} as integer)",
    "cast({} * 0.01 as decimal(10, 2))",
    "date '2000-01-01' + cast({} % 9000 as integer)",
]


def dump(rows, columns, day):
    """A day's table. Customers change in turn, each every hundredth day, and the oldest ones go."""
    first, last = 1 + day * (rows // 1000), rows + day * (rows // 500)
    revision = f"(customer_id + {day}) // 100"
    attributes = (
        VALUES[number % len(VALUES)].format(f"(hash(customer_id, {number}, revision) % 1000000)")
        + f" as attribute_{number}"
        for number in range(2, columns)
    )
    return f"""select customer_id, 'Customer ' || customer_id || '/' || revision as name, {", ".join(attributes)}
        from (select customer_id, {revision} as revision from range({first}, {last + 1}) as ids (customer_id))"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000, help="rows of the first dump")
    parser.add_argument("--columns", type=int, default=50, help="columns, with the key")
    parser.add_argument("--days", type=int, default=3, help="dumps to write")
    size = parser.parse_args()
    if min(size.rows, size.days) < 1 or size.columns < 3:
        parser.error("give at least 1 row, 3 columns and 1 day")
    LANDING.mkdir(parents=True, exist_ok=True)
    for day in range(size.days):
        file = LANDING / f"{FIRST_DAY + timedelta(days=day)}.parquet"
        duckdb.sql(dump(size.rows, size.columns, day)).write_parquet(str(file))
