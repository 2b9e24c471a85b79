"""A year of small daily intervals into an upsert with a mart below it, beside one interval's run."""

from harness import answer, command, heading, report, run, scratch, write

PROJECT = {
    "loadstone.yml": 'schedule: {cron: "0 0 * * *", start: 2025-01-01, end: 2025-12-31}',
    "api.py": """from datetime import timedelta

def fetch(start, end):
    days = [start.date() + timedelta(days=ahead) for ahead in range(5)]
    return [{"city": n, "day": day, "made": start.date(), "mm": n * day.day} for n in range(20) for day in days]
""",
    "tables/ods/rain.yml": "{from: {python: api.py:fetch}, kind: upsert, key: [city, day]}",
    "tables/dm/months.sql": "select city, date_trunc('month', day) as month, sum(mm) as mm from ods.rain group by 1, 2",
}


def main() -> None:
    heading("One interval")
    with scratch() as folder:
        project = write(folder, PROJECT)
        one = [run(project, "--at", f"2025-01-0{day}") for day in (2, 3, 4)]
        for label in ("not yet loaded", "all loaded before"):
            year = command("backfill", project, "--start", "2025-01-01", "--end", "2025-12-31")
            stale = "count(*) FILTER (made <> least(day, DATE '2025-12-31'))"
            assert answer(project / "warehouse.duckdb", f"SELECT count(*), {stale} FROM ods.rain") == [(369 * 20, 0)]
            report(f"backfill of 365 intervals, {label}", [year], one)


if __name__ == "__main__":
    main()
