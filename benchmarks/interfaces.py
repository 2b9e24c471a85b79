"""Day 2 of the wide dimension through the command, the Python API and an Airflow task, beside an idle run of each."""

import json
import os

import wide
from harness import deliver, heading, report, run, scratch, timed, write

DAG = "from pathlib import Path\nfrom loadstone.airflow import dag\nbuilt = dag(Path(__file__).parent, 'wide')"


def main() -> None:
    heading("With nothing to load")
    with scratch() as home:
        settings = {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "False", "SCARF_ANALYTICS": "False"}
        os.environ.update(settings, AIRFLOW__USAGE_DATA_COLLECTION__ENABLED="False")
        timed("-m", "airflow", "db", "migrate")
        ways = {
            "the command": run,
            "the Python API": lambda project: timed("-c", f"import loadstone; loadstone.open('{project}').run()"),
            "`airflow dags test`": lambda project: timed(
                *("-m", "airflow", "dags", "test", "wide"),
                env=os.environ | {"AIRFLOW__CORE__DAGS_FOLDER": str(project)},
            ),
        }
        for rows in (10_000, 1_000_000):
            for name, way in ways.items():
                with scratch() as project:
                    write(project, {"tables/dds/t.yml": json.dumps(wide.HISTORY), "dag.py": DAG})
                    for day, load in enumerate((run, way), 1):
                        deliver(wide.dumps(rows)[day - 1], project / f"in/2026-01-0{day}.parquet")
                        timing = load(project)
                    report(f"{rows:,} rows, through {name}", [timing], [way(project)])


if __name__ == "__main__":
    main()
