"""Whether a published table still has the shape that Loadstone gave it."""

from collections.abc import Iterator

from loadstone.engines.base import Engine
from loadstone.model.errors import EngineError, StatementError
from loadstone.model.types import Columns
from loadstone.sql.text import qualified
from loadstone.store.ledger import Ledger, State


def can_be_rebuilt(state: State) -> bool:
    """Surrogates cannot be: others may have kept them."""
    return state.is_derived and not state.last_surrogate


def dropped(name: str, state: State) -> EngineError:
    way_out = (
        f"`loadstone run --select {name}` builds it anew."
        if can_be_rebuilt(state)
        else "Restore it from a backup; or rename its file, to start a new table from what its source still has."
    )
    return EngineError(f"{name} was dropped from the warehouse. {way_out}")


def require_intact(engine: Engine, ledger: Ledger, name: str) -> None:
    """A load into other columns would lose values or, with no transactions, stop after its commit point."""
    state = ledger.states.get(name)
    if state is None or state.definition["kind"] == "view":
        return
    try:
        found = engine.describe(qualified(name))
    except StatementError as error:
        raise dropped(name, state) from error
    if differences := "; ".join(_differences(engine, state.layout.stored(), found)):
        or_drop = "; or drop the table, and the next run builds it anew" if can_be_rebuilt(state) else ""
        raise EngineError(f"{name} was altered outside Loadstone: {differences}. Put its columns back{or_drop}.")


def _differences(engine: Engine, stored: Columns, found: Columns) -> Iterator[str]:
    yield from (f"it has a new column {name}" for name in found if name not in stored)
    for name, type_ in stored.items():
        if name not in found:
            yield f"its column {name} is gone"
        elif engine.keeps_types and engine.type_name(found[name]) != engine.type_name(type_):
            # An engine may describe a type by another of its names.
            was = engine.describe(engine.nothing({name: type_}))[name]
            if engine.type_name(found[name]) != engine.type_name(was):
                yield f"its column {name} was {was.lower()}, and is {found[name].lower()}"
