"""What a changed declaration means for a table that has rows already."""

from dataclasses import dataclass
from typing import Any

from loadstone.model.errors import ProjectError
from loadstone.model.hidden import is_hidden
from loadstone.model.table import Table
from loadstone.model.types import snake_case
from loadstone.store.ledger import Ledger, State

_READING = (
    "columns",
    "other_columns",
    "where",
    "computed",
    "exclude",
    "deleted",
    "ties",
    "key",
    "nullable_key",
    "version",
)
_SHOWING = ("surrogate", "unknown_row", "type1", "first_valid_from", "open_end", "lookups")
_ORIGIN = ("kind", "query", "start", "end")


@dataclass(frozen=True)
class Redeclared:
    recomputes: bool = False
    """Its query, or what is done with the result, is another."""
    refolds: bool = False
    """The same observations are to be shown another way."""
    rereads: bool = False
    """Its newest snapshot is to be read another way, and earlier ones no longer matter."""
    retypes: bool = False
    """Its columns are pinned another way."""
    rearranges: bool = False
    """It has other grants or indexes."""
    moved: bool = False
    """Its files have another pattern."""
    rebuilds: bool = False
    """Someone dropped it, and its query can make it again."""


def redeclared(table: Table, ledger: Ledger, timezone: str) -> Redeclared:
    """Raises for a change that would discard what the table has accumulated, and for a table that is not its own."""
    state = ledger.states.get(table.name)
    if state is None:
        if table.name in ledger.present:
            raise ProjectError(
                f"{table.place()}: the warehouse already has a {table.name} that Loadstone did not create, "
                "and it never writes to such a table. Give this one another name."
            )
        return Redeclared()
    state = ledger.states[table.name] = _under_new_names(table, state)
    old, new = state.definition, table.definition
    has_moved_zone = state.timezone != timezone
    has_own_times = any(d.dated for d in ledger.published(table.name)) or (table.kind == "history" and table.version)
    if has_moved_zone and has_own_times:
        raise ProjectError(
            f"{table.place()}: {table.name} was loaded with `timezone: {state.timezone}`, and its dates would now be "
            "other instants. Change the zone back in loadstone.yml; or rename this file, to start a new table."
        )

    def differs(*keys: str) -> list[str]:
        return [key for key in keys if _material(old, key) != _material(new, key)]

    was_derived = state.is_derived
    rereads = not was_derived and old["kind"] == table.kind == "table" and bool(differs(*_READING, "options"))
    if not was_derived:
        for key in differs("kind", *(() if rereads else ("key", "version", "delivers"))):
            raise refusal(table, key, old.get(key))
        if not rereads and not set(old.get("nullable_key", ())) <= set(table.nullable_key):
            raise refusal(table, "nullable_key", old["nullable_key"])
        if table.is_derived:
            raise refusal(table, "from", old.get("source", {}).get("files"))
    late = {name: sql for name, sql in new.get("computed", {}).items() if name in table.after_lookups}
    was_late = {name: sql for name, sql in old.get("computed", {}).items() if name not in state.layout.values}
    return Redeclared(
        recomputes=(table.follows_query or table.is_derived)
        and (has_moved_zone or bool(differs(*_ORIGIN, *_READING, "rejecting"))),
        refolds=bool(differs(*_SHOWING)) or late != was_late or (has_moved_zone and bool(table.lookups)),
        retypes=not was_derived and bool(differs("columns")),
        rereads=rereads,
        rearranges=bool(differs("grants", "indexes")),
        moved=bool(differs("files")),
    )


def _under_new_names(table: Table, state: State) -> State:
    """A stored column that is now listed as an alias goes by the name that it is an alias of."""
    stored = state.layout.values
    aliases = ((snake_case(alias), name) for name, pin in table.columns.items() for alias in pin.aliases)
    names = {old: name for old, name in aliases if old in stored and name not in stored and old not in table.columns}
    return state.renamed(names) if names and table.query is None and len(set(names.values())) == len(names) else state


def refusal(table: Table, key: str, was: Any) -> ProjectError:
    was = [name for name in was if not is_hidden(name)] if isinstance(was, list) else was
    shown = f"[{', '.join(was)}]" if isinstance(was, list) else was or "not given"
    return ProjectError(
        f"{table.place(key)}: {table.name} was loaded with another {key} ({shown}), and its rows cannot be carried "
        f"over. Change `{key}` back; or rename this file, to start a new table and leave {table.name} as it is."
    )


def _material(definition: dict[str, Any], key: str) -> Any:
    source = dict(definition.get("source") or {})
    files = source.pop("files", None)
    if key in ("files", "options"):
        return files if key == "files" else source
    if key == "query":
        return definition.get(key, "") and definition[key].strip()
    if key == "rejecting":
        return [check["written"] for check in definition.get("checks", []) if check.get("otherwise") == "reject"]
    if key == "lookups":
        return {name: lookup | {"tolerate": None} for name, lookup in definition.get(key, {}).items()}
    value = definition.get(key)
    return None if value in ([], {}, False, "add", "reject") else value
