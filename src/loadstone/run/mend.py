"""Undo and repair: some loads of one table, then of all that reads it, in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from loadstone.model.errors import ProjectError
from loadstone.model.outcome import Outcome, RunResult
from loadstone.model.table import Table
from loadstone.run.context import Run
from loadstone.run.execute import RolledBack
from loadstone.run.inputs import Inputs, require_known
from loadstone.run.refresh import refresh
from loadstone.run.step import Step
from loadstone.run.thaw import meeting
from loadstone.run.undo import table_of, undo_steps
from loadstone.run.where import checked
from loadstone.sql.text import listed, surplus
from loadstone.store.published import Published

ROWS_SHOWN = 10


@dataclass(frozen=True)
class Preview:
    """Some of the rows that would leave a table, and of those that would come."""

    table: str
    columns: list[str]
    removed: list[Any]
    added: list[Any]


@dataclass(frozen=True)
class Mended(RunResult):
    previews: list[Preview] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"previews": [vars(preview) for preview in self.previews]}


def undo(run: Run, load: int, dry_run: bool) -> Mended:
    table = table_of(run, load)

    def loads(run: Run, readers: list[Table]) -> Iterator[list[Outcome]]:
        yield refresh(run, table, undo_steps(run, table, load))
        yield from (refresh(run, reader) for reader in readers)

    return _mend(run, table, loads, dry_run)


def repair(run: Run, table: Table, where: str, dry_run: bool) -> Mended:
    if table.kind == "view" or table.name not in run.ledger.states:
        raise ProjectError(f"{table.name} has no stored rows to repair.")
    _require_rows(Inputs(run, table), where)

    def loads(run: Run, readers: list[Table]) -> Iterator[list[Outcome]]:
        # Changes that were on their way must not pass for a part of the repair, and thaw other rows.
        for each in (table, *readers):
            yield [outcome for outcome in refresh(run, each) if outcome.status != "unchanged"]
        yield refresh(run, table, [Step(repair=where)])
        yield from (refresh(run, reader) for reader in readers)

    return _mend(run, table, loads, dry_run)


def _require_rows(inputs: Inputs, where: str) -> None:
    engine, name = inputs.run.engine, inputs.table.name
    with checked(where, name, inputs.published(name).columns, engine.dialect) as used:
        found = engine.query(f"SELECT 1 FROM {meeting(inputs, inputs.rows(name, used), where)} AS t LIMIT 1")
    if not found:
        raise ProjectError(f"No row of {name} meets {where}.")


def _mend(
    run: Run, table: Table, loads: Callable[[Run, list[Table]], Iterator[list[Outcome]]], dry_run: bool
) -> Mended:
    tables = with_readers(run, table, queries_may_differ=True)
    before = {each.name: run.ledger.revision(each.name) for each in tables if each.kind != "view"}
    return all_or_none(run, loads(replace(run, is_mending=True), tables[1:]), before, dry_run)


def with_readers(run: Run, table: Table, queries_may_differ: bool) -> list[Table]:
    """A table and all the loaded ones that read it, in order. They must be declared as they were loaded."""
    project, states = run.project, run.ledger.states
    names = [name for name in project.select([f"{table.name}+"]) if name in states]
    require_known(run, names)
    for each in (project.tables[name] for name in names):
        if not (queries_may_differ and each.follows_query) and each.definition != states[each.name].definition:
            raise ProjectError(f"The declaration of {each.name} has changed. Apply it first, with `loadstone run`.")
    return [project.tables[name] for name in names]


def all_or_none(run: Run, loads: Iterator[list[Outcome]], before: dict[str, int], dry_run: bool) -> Mended:
    """`before` has the revisions of the tables whose changes a dry run shows."""
    outcomes: list[Outcome] = []
    previews: list[Preview] = []
    with suppress(RolledBack), run.engine.transaction():
        for some in loads:
            outcomes += some
            if some and some[-1].exit_code:
                outcomes = some[-1:]
                raise RolledBack
        if not dry_run:
            return Mended(outcomes)
        previews = [found for name, revision in before.items() if (found := _preview(run, name, revision))]
        raise RolledBack
    return Mended([replace(outcome, load=None) for outcome in outcomes], previews)


def _preview(run: Run, name: str, seen: int) -> Preview | None:
    now = Published(run.engine, run.ledger, name, run.ledger.revision(name))
    if not now.changed_since(seen) or not now.has_feed_since(seen):
        return None
    rows = f"SELECT {listed(now.columns)} FROM {surplus(now.columns, now.removed_since(seen), now.added_since(seen))}"

    def some(condition: str) -> list[Any]:
        return run.engine.query(f"{rows} AS d WHERE {condition} ORDER BY 1 LIMIT {ROWS_SHOWN}")

    removed, added = some("_load_more > 0"), some("_load_more < 0")
    return Preview(name, list(now.columns), removed, added) if removed or added else None
