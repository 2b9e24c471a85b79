"""Load rows that are handed over from Python, rather than found by a project."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from loadstone.intake.patterns import list_files
from loadstone.model.errors import EngineError, ProjectError
from loadstone.model.outcome import Outcome
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.project import Project
from loadstone.run.agenda import landing
from loadstone.run.context import Run
from loadstone.run.execute import execute


def hand_over(run: Run, table: Table, frame: Any, at: datetime | None, name: str | None, accept: bool) -> Outcome:
    """With no `frame`, the table's source names the files."""
    if table.database:
        raise ProjectError("A database source is declared in a project, which has its connection.")
    if table.files is None and not hasattr(frame, "__arrow_c_stream__"):
        raise ProjectError(f"Cannot load a {type(frame).__name__}. Give a pandas, Polars or Arrow table, or a path.")
    # pandas leaves a named index out of its Arrow form if that is a plain range.
    if any(getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index()
    # The tables that it looks up or checks against are known only by what the ledger says of them.
    tables = {
        other: Table.recalled(other, state.definition)
        for other, state in run.ledger.states.items()
        if state.definition["kind"] != "view"
    }
    project = Project(run.project.root, run.project.settings, tables | {table.name: table})
    run = replace(run, project=project, accept={table.name} if accept else set())
    files, delivery = landing(run, table), None
    if table.files is None:
        delivery = Delivery(0, name or "the data frame", at or run.now, bool(at), frame=frame)
        # Keyed changes cannot double rows, so one frame of them takes another's place only if it has its name.
        if name or table.snapshots or not table.key:
            delivery = files.placed(delivery, set())
    elif not (matches := list_files(table.files.files, run.storage, project.settings.zone).matches):
        raise EngineError(f"There is no file {table.files.files}.")
    elif at:
        delivery = files.delivery([replace(match, time=at) for match in matches])
        delivery.name = name or delivery.name
        delivery = files.placed(delivery, {file.name for other in files.past for file in other.files})
        if delivery.replaces and delivery.replaces.fingerprint == delivery.fingerprint:
            return Outcome(table.name)
    return execute(replace(run, given=delivery), [table.name]).loads[-1]
