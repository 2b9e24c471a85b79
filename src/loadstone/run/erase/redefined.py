"""The past that was made by earlier definitions. Today's say nothing of where values went then."""

from collections import defaultdict
from collections.abc import Collection

from loadstone.project.graph import closure
from loadstone.run.context import Run
from loadstone.sql.text import qualified, quote
from loadstone.store import schema
from loadstone.store.ledger import State

_DECIDING = ("query", "lookups", "computed")


def horizons(run: Run, root: str, mended: Collection[str]) -> dict[str, int | None]:
    """For each table that a table's rows have reached under other definitions, its first load under today's.

    One that has had no such load gets None, unless it is among those that are to be `mended`.
    """
    ledger, past = run.ledger, defaultdict[str, list[tuple[int, State]]](list)
    commits = run.engine.query(f"SELECT table_name, {quote('position')}, state FROM {qualified(schema.COMMITS)}")
    for name, position, text in commits:
        past[name].append((position, State.parse(text)))
    has_read = {name: {other for _, state in states for other in state.inputs} for name, states in past.items()}
    reached = closure([root], lambda name: (reader for reader in past if name in has_read[reader]))[1:]

    def settled_at(name: str) -> int:
        """The position of its first commit after the last that has another definition."""
        now = ledger.states[name].definition
        others = [at for at, state in past[name] if any(state.definition.get(k) != now.get(k) for k in _DECIDING)]
        return min(at for at, _ in past[name] if at > max(others)) if others else 0

    found: dict[str, int | None] = {}
    settled = {name: settled_at(name) for name in reached}
    for name in (name for name in reached if any(state.definition["kind"] != "view" for _, state in past[name])):
        since = max(settled[each] for each in closure([name], lambda each: has_read[each] & settled.keys()))
        first = next((each.load for each in ledger.revisions[name] if each.position >= since), None)
        if name in mended:
            if since:
                found[name] = first or ledger.revision(name)
        else:
            is_clear = name in run.project.tables and ledger.states[name].inputs.keys().isdisjoint(mended)
            found[name] = first if is_clear and since else None
    return found
