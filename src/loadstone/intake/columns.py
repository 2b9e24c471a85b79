"""Which columns a table stores, and how their types follow what arrives."""

from collections.abc import Collection

from loadstone.engines.base import Engine
from loadstone.intake.shape import Rows
from loadstone.model import hidden
from loadstone.model.errors import ProjectError, Unreadable, nearest
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.model.types import DATE, INTEGER_DIGITS, TEXT, UNTYPED, Columns, is_time, widen
from loadstone.sql.text import qualified, quote, union_all
from loadstone.store import schema
from loadstone.store.ledger import State


def expected(table: Table) -> set[str]:
    """The columns that the declaration takes for granted in its source."""
    added = {*table.lookups, table.surrogate, *(hidden.PERIOD if table.kind == "history" else ())}
    added |= {name for name in table.computed if name not in table.uses[f"computed.{name}"]}
    return {name for names in table.uses.values() for name in names if name not in added and not hidden.is_hidden(name)}


def require(table: Table, columns: Collection[str], source: str) -> None:
    """Refuse a declaration that names a column which is not there, and a source that has one which Loadstone adds."""
    missing = expected(table) - set(columns)
    for path, names in table.uses.items():
        for name in sorted(names & missing):
            later = " If it comes only in later deliveries, declare its type under `columns`." * (table.query is None)
            raise ProjectError(f"{table.place(path)}: {source} has no column {name}. {nearest(name, columns)}{later}")
    added = {name: f"lookups.{name}" for name in table.lookups}
    added |= {table.surrogate: "surrogate"} if table.surrogate else {}
    added |= dict.fromkeys(hidden.PERIOD if table.kind == "history" else (), "kind")
    for name in added.keys() & set(columns):
        raise ProjectError(
            f"{table.place(added[name])}: Loadstone adds the column {name}, and {source} has one too. Rename that one, "
            + ("with AS." if table.query else f"as in `columns: {{source_{name}: {{aliases: [{name}]}}}}`.")
        )


def completed(engine: Engine, table: Table, rows: Rows, pinned: Columns, source: str) -> Rows:
    """Rows with every column that the declaration names."""
    # An empty file has no header to be held to, and a declared column may be yet to come.
    absent = sorted(expected(table) - rows.columns.keys())
    to_come = {name: pinned.get(name, UNTYPED) for name in absent if name in pinned or not rows.columns}
    require(table, [*rows.columns, *to_come], source)
    added = "".join(f", {engine.cast('NULL', t) if t != UNTYPED else 'NULL'} AS {quote(n)}" for n, t in to_come.items())
    return Rows(f"(SELECT *{added} FROM {rows.relation} AS _read)", rows.columns | to_come)


def values(table: Table, arriving: Columns, pinned: Columns, before: State | None, delivery: Delivery) -> Columns:
    """The stored columns that deliveries bring. Those that a table has accumulated stay, and their types only widen."""
    kept = {name: type_ for name, type_ in arriving.items() if _is_stored(table, name)}
    old = {name: before.layout.columns[name] for name in before.layout.values} if before else {}
    for name in old.keys() & kept.keys() - pinned.keys():
        wider = TEXT if old[name] == TEXT else widen(old[name], kept[name])
        if wider is None:
            raise Unreadable(
                delivery.id,
                f"{name} is {kept[name].lower()} in {delivery.name}, and {old[name].lower()} in the table. "
                f"Declare one type, as in `columns: {{{name}: text}}`.",
            )
        kept[name] = wider
    merged = old | kept
    if not merged and table.kind == "table":
        raise Unreadable(delivery.id, f"{delivery.name} gives the table no columns. Send it again with its header.")
    for position, name in enumerate(table.version):
        type_, must_be_time = merged[name], position == 0 and table.kind == "history"
        if (type_ == TEXT and name not in pinned) or (must_be_time and type_ != UNTYPED and not is_time(type_)):
            wanted = "a date or time" if must_be_time else "a number, date or time; text would put 10 before 9"
            raise Unreadable(
                delivery.id,
                f"the version {name} is {'text' if type_ == TEXT else type_.lower()} in {delivery.name}, and should be "
                f"{wanted}. Declare its type, as in `columns: {{{name}: timestamp}}`.",
            )
    return merged


def concealed(table: Table, columns: Collection[str], before: State | None) -> list[str]:
    """The excluded columns that are stored out of sight. One that readers already see stays as it is."""
    shown = before.layout.visible if before else {}
    return [name for name in columns if name in table.exclude and name not in shown]


def refuse_lossy_conversions(engine: Engine, table: Table, before: State, columns: Columns) -> None:
    """A newly declared type must hold every stored value exactly."""
    stores = [table.name, *([schema.aside(table.name)] if table.keeps_observations else [])]
    for name in before.layout.values:
        old, new, stored = before.layout.columns[name], columns[name], quote(before.layout.physical(name))
        is_matched = name in table.key or table.kind == "history"
        if new == TEXT and is_matched and old not in (TEXT, UNTYPED, DATE, *INTEGER_DIGITS):
            raise ProjectError(
                f"{table.place('columns', name)}: {table.name} has {name} as {old.lower()}, which does not keep "
                "how each value was written, so as text they would not match those to come. "
                f"Declare it as {old.lower()}, to have other values rejected; "
                "or rename this file, to start a new table."
            )
        if widen(old, new) != new:
            held = union_all(
                f"SELECT {stored} AS held FROM {qualified(store)} WHERE {stored} IS NOT NULL" for store in stores
            )
            misfits = (
                f"{engine.to_edge(held, {'held': old})} AS h WHERE {engine.edge.exactly('held', old, new)} IS NULL"
            )
            for (value,) in engine.edge.query(f"SELECT CAST(held AS {TEXT}) FROM {misfits} LIMIT 1"):
                raise ProjectError(
                    f"{table.place('columns', name)}: {table.name} has {value!r} in {name}, which {new.lower()} "
                    f"cannot hold exactly. Declare a type that can, such as {old.lower()}."
                )


def _is_stored(table: Table, name: str) -> bool:
    if name in table.exclude:
        return name in table.needed_later
    if table.other_columns != "ignore" or name in table.columns or name in table.computed:
        return True
    return name in table.used_by("key", "version", "type1", "mutable", "lookups", "checks") | table.needed_later
