"""A project as a DAG of Airflow 3. Building it reads the declarations, and touches no warehouse."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

import loadstone
from loadstone.api import Folder, Warehouse
from loadstone.model.errors import EngineError, LoadstoneError
from loadstone.model.fields import instant
from loadstone.model.printable import printable
from loadstone.model.schedule import Span
from loadstone.project import Project, Settings

_SCHEME = "airflow://"


def dag(
    path: Folder, dag_id: str | None = None, *, env: str | None = None, warehouse: str | None = None, **options: Any
) -> DAG:
    """A task for each table, and a summary. `options` go to `DAG`, and override what the project says."""
    root = Path(path).absolute()
    settings = Settings.read(root, env, warehouse)
    project, name = Project(root, settings), dag_id or _identifier(f"{root.name}_{env}" if env else root.name)
    opened = partial(loadstone.open, root, env=env, warehouse=warehouse)
    # Runs take turns at the warehouse anyway, and intervals should go in order.
    defaults = {"max_active_runs": 1, "default_args": {"retries": 2}, "tags": ["loadstone"], **_timing(project)}
    with DAG(name, **defaults | options) as built:
        tasks: dict[str, Any] = {}
        for table in (project.tables[each] for each in project.order):
            details: dict[str, Any] = {"owner": table.owner} if table.owner else {}
            asset = Asset(name=f"{name}.{table.name}", uri=f"loadstone://{name}/{quote(table.name)}")
            as_task = task(task_id=_identifier(table.name), outlets=[asset], doc_md=table.description, **details)
            tasks[table.name] = as_task(_loader(opened, table.name))()
            for parent in project.parents(table.name):
                tasks[parent] >> tasks[table.name]
        summary = task(task_id="summary", trigger_rule="all_done", retries=0)(_summarise)(list(map(_identifier, tasks)))
        for each in tasks.values():
            each >> summary
    return built


def _timing(project: Project) -> dict[str, Any]:
    zone, own = project.settings.zone, [table.schedule for table in project.tables.values() if table.schedule]
    schedule = project.settings.schedule or next(iter(own), None)
    if schedule is None:
        return {"schedule": None}
    return {
        "schedule": CronDataIntervalTimetable(schedule.cron, timezone=project.settings.timezone),
        "start_date": instant(schedule.start, zone),
        "end_date": schedule.end and instant(schedule.end, zone),
        "catchup": schedule.catchup,
    }


def _loader(opened: Callable[[], Warehouse], table: str) -> Callable[[], None]:
    """A task with no arguments, since Airflow would render them as templates, and show them, passwords too."""

    def load() -> None:
        _load(opened, table)

    return load


def _load(opened: Callable[[], Warehouse], table: str) -> None:
    context = get_current_context()
    dag_run, start, end = context["dag_run"], context.get("data_interval_start"), context.get("data_interval_end")
    span = None
    if start and end and start < end:
        is_rerun = dag_run.run_type == "backfill" or bool(dag_run.clear_number)
        span = Span(start + timedelta(microseconds=1), end, again=is_rerun, by_end=True)
    try:
        warehouse = _connected(opened())
        result = replace(warehouse, run_id=context["run_id"]).run(table, span=span)
    except LoadstoneError as error:
        raise _failure(error.exit_code, str(error)) from None
    context["ti"].xcom_push("loads", result.as_dict()["loads"])
    for load in result.loads:
        print(*map(printable, [*load.warnings, load.message or f"{load.table}: {load.status}"]), sep="\n")
    if result.exit_code:
        raise _failure(result.exit_code, "\n".join(load.message for load in result.loads if load.exit_code))
    if result.loads[-1].status == "waiting":
        raise AirflowSkipException(printable(result.loads[-1].message))


def _failure(exit_code: int, message: str) -> Exception:
    """Only a fault of an engine or a source can pass by itself, and so only that is tried again."""
    return (EngineError if exit_code == EngineError.exit_code else AirflowFailException)(printable(message))


def _summarise(task_ids: list[str]) -> dict[str, Any]:
    instance = get_current_context()["ti"]
    loads = {task_id: instance.xcom_pull(task_ids=task_id, key="loads") or [] for task_id in task_ids}
    statuses = {task_id: own[-1]["status"] if own else "not run" for task_id, own in loads.items()}
    totals = {
        name: sum(load[name] for own in loads.values() for load in own)
        for name in ("inserted", "updated", "deleted", "rejected")
    }
    print(*(f"{task_id}: {status}" for task_id, status in statuses.items()), totals, sep="\n")
    # As the last task, it decides the state of the whole run.
    states = instance.get_task_states(dag_id=instance.dag_id, task_ids=task_ids, run_ids=[instance.run_id])
    if failed := [task_id for task_id, state in states[instance.run_id].items() if state == "failed"]:
        raise AirflowFailException(f"Not loaded: {', '.join(sorted(failed))}.")
    return {"tables": dict(Counter(statuses.values())), **totals}


def _connected(warehouse: Warehouse) -> Warehouse:
    """With `airflow://ID` resolved to the URL of that Airflow connection."""
    from airflow.sdk import Connection

    def resolved(url: str) -> str:
        return str(Connection.get(url.removeprefix(_SCHEME)).get_uri()) if url.startswith(_SCHEME) else url

    return replace(warehouse, settings=warehouse.settings.with_urls(resolved))


def _identifier(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)
