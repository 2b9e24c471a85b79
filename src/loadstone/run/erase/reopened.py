"""A version that was closed in place has no copy of how it stood while open. Its readers' pasts may have one."""

from collections.abc import Sequence

from loadstone.model.hidden import IS_CURRENT, REV, REV_OPEN, REV_TO, VALID_TO
from loadstone.sql.text import listed, union_all
from loadstone.store.closing import departed
from loadstone.store.erase import Stores
from loadstone.store.ledger import Ledger, State
from loadstone.store.past import Past


def every_state(ledger: Ledger, stores: Stores, names: Sequence[str], rows: str | None = None) -> str:
    """Some columns of some stored rows, or of all, both as they are and as they were before they were closed."""
    engine, stored = stores.engine, rows or stores.rows(names)
    if {VALID_TO, IS_CURRENT}.isdisjoint(names) or REV_OPEN not in stores.types:
        return stored
    needed = list(dict.fromkeys([*names, REV, REV_OPEN]))
    closed = engine.stage(
        f"SELECT {listed(needed)}, {REV} AS {REV_TO} FROM {rows or stores.rows(needed)} AS r "
        f"WHERE {REV_OPEN} IS NOT NULL"
    )
    opened = (departed(engine, state, names, None, closed.name) for state in _one_of_each_open_end(ledger, stores))
    return union_all(f"SELECT {listed(names)} FROM {part} AS r" for part in (stored, *opened))


def _one_of_each_open_end(ledger: Ledger, stores: Stores) -> list[State]:
    name = stores.table.name
    first, *later = ledger.revisions[name]
    builds = [first, *(revision for revision in later if revision.reshaped)]
    states = [*(Past(stores.engine, ledger, name, build.load).state for build in builds), ledger.states[name]]
    closing = (state for state in states if REV_OPEN in state.layout.columns)
    return list({state.definition.get("open_end"): state for state in closing}.values())
