"""Whether a query is refreshed in proportion to the change of its inputs, or computed in full."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from loadstone.model.checks import References, Unique
from loadstone.model.hidden import is_hidden
from loadstone.model.types import Columns
from loadstone.run.agenda import why_unsteady
from loadstone.run.inputs import Inputs
from loadstone.run.redeclared import Redeclared

if TYPE_CHECKING:
    from loadstone.derive.incremental import Input, Plan
    from loadstone.sql.query import Query


@dataclass(frozen=True)
class Choice:
    plan: "Plan | None" = None
    in_full: str | None = None
    """The reason to compute it in full, if there is one."""
    is_unique: bool = False
    """Whether no key can come twice in its result."""
    is_cheap: bool = False
    """Whether reading its result twice costs less than staging it."""


def choose(inputs: Inputs, changes: Redeclared, outputs: Columns, supersedes: bool = False) -> Choice:
    from loadstone.derive import incremental

    table, project = inputs.table, inputs.run.project
    if table.query is None:
        return Choice(in_full="it is a calendar")
    if reason := why_unsteady(inputs):
        return Choice(in_full=reason)
    query, read = project.parse(table.query), project.through_views(project.queried(table.name))
    views = {name: inputs.query_of(name) for name in read if project.is_view(name)}
    extra = query.hidden.union(*(view.hidden for view in views.values()))
    stored = {name: _input(inputs, name, extra) for name in read if name not in views}
    # Stored rows are found by these columns, which must therefore be stored just as the query gives them.
    altered = {*table.computed, *table.exclude, *(name for name, pin in table.columns.items() if pin.type)}
    key = [name for name in table.key if name in outputs and name not in altered]
    if table.key and not key:
        return Choice(in_full="its key is computed or converted after the query")
    plan = incremental.plan(
        query, views, stored, outputs, key, _last_result(inputs, outputs), inputs.run.engine.is_dear
    )
    if isinstance(plan, str):
        return Choice(in_full=plan)
    reason = _reason_to_start_afresh(inputs, changes, read, supersedes)
    if any(name in altered or is_hidden(name) for name in plan.columns) or table.other_columns == "ignore":
        reason = reason or "the columns that tell its rows apart are not stored as the query gives them"
    return Choice(plan, reason, plan.unique and bool(key), is_cheap=not views and _is_plain(query))


def _last_result(inputs: Inputs, outputs: Columns) -> str | None:
    """The stored table, where that is just what the query last gave."""
    table, state = inputs.table, inputs.run.ledger.states.get(inputs.table.name)
    if state is None or not table.is_derived or table.where or table.deleted or table.version or state.dropped_rows:
        return None
    is_as_given = outputs.items() <= state.layout.visible.items() and not outputs.keys() & table.computed.keys()
    return inputs.members(table.name) if is_as_given else None


def _reason_to_start_afresh(inputs: Inputs, changes: Redeclared, read: list[str], supersedes: bool) -> str | None:
    table, ledger = inputs.table, inputs.run.ledger
    state = ledger.states.get(table.name)
    if state is None:
        return "it is not loaded yet"
    if changes.recomputes or changes.refolds:
        return "its declaration has changed"
    if inputs.is_repaired and table.is_derived:
        # The rows that a repair took out may have been edited by hand, and so be other than this table saw them.
        return "an input was repaired"
    if state.stale or supersedes or any(delivery.blind for delivery in ledger.published(table.name)[-1:]):
        return "its last result does not stand"
    for name in (*read, *(name for name in inputs.revisions if table.lookups)):
        if not inputs.published(name).has_feed_since(inputs.seen.get(name, 0)):
            return f"{name} was built anew, or has other columns"
    for check in table.checks:
        looks_up = table.lookups and inputs.changed([lookup.table for lookup in table.lookups.values()])
        if check.otherwise == "reject" and (isinstance(check, Unique | References) or looks_up):
            return f"whether `{check.written}` rejects a row depends on other rows"
    return None


def _input(inputs: Inputs, name: str, extra: frozenset[str]) -> "Input":
    from loadstone.derive.incremental import Input

    other, now, seen = inputs.run.project.tables[name], inputs.published(name, extra), inputs.seen.get(name, 0)
    has_key = other.kind != "history" and not other.nullable_key and not other.has_unknown_row
    key = tuple(now.state.definition.get("key", ())) if has_key else ()
    if not (now.changed_since(seen) or name in inputs.expected) or not now.has_feed_since(seen):
        return Input(now.columns, now.rows, key, now.state.rows)
    before = replace(now, revision=seen).rows
    return Input(now.columns, now.rows, key, now.state.rows, now.added_since(seen), now.removed_since(seen), before)


def _is_plain(query: "Query") -> bool:
    from sqlglot import exp

    return query.tree is not None and not query.tree.find(
        exp.Join, exp.Group, exp.AggFunc, exp.Window, exp.Distinct, exp.Order, exp.Subquery, exp.SetOperation, exp.Limit
    )
