"""Which keys a condition names."""

from loadstone.model.errors import ProjectError
from loadstone.model.hidden import MARK, Mark
from loadstone.run.erase.rejects import Rejected
from loadstone.run.inputs import Inputs
from loadstone.run.thaw import meeting
from loadstone.run.where import checked, no_column
from loadstone.sql.text import listed, literal, qualified
from loadstone.store.erase import Sign, Stores


def named_by(inputs: Inputs, stores: Stores, where: str) -> Sign:
    """A key that the table has is judged by its rows there. Any other is judged by its past and its rejects."""
    table, engine, visible = inputs.table, stores.engine, stores.layout.visible
    with checked(where, table.name, visible, engine.dialect) as named:
        used = sorted(named)
        if unknown := [name for name in used if name not in visible]:
            raise no_column(table.name, unknown[0], visible)
        key, nullable = (list(table.key), table.nullable_key) if table.key else (used, tuple(used))
        if not used or not set(key) <= set(stores.layout.values):
            raise ProjectError(
                f"--where must name a column of {table.name} and, where there is no `key`, none that is looked up."
            )
        is_gone = f"NOT {engine.among(key, 'p', qualified(table.name), nullable)}"
        gone = (f"(SELECT * FROM {rows} AS p WHERE {is_gone})" for rows in _past_and_rejects(stores, key, used))
        selects = (
            f"SELECT {listed(key)} FROM {meeting(inputs, rows, where)} AS t"
            for rows in (inputs.members(table.name), *gone)
        )
        keys = engine.stage(" UNION DISTINCT ".join(selects))
    if not keys.rows:
        raise ProjectError(f"No row of {table.name}, of its past or of its rejects meets {where}.")
    return Sign({name: stores.types[name] for name in key}, str(keys), nullable)


def _past_and_rejects(stores: Stores, key: list[str], used: list[str]) -> list[str]:
    names = list(dict.fromkeys([*key, *used]))
    past = stores.rows(names)
    if names != key and MARK in stores.types:
        # A mere mark of absence has NULL for every value.
        past = f"(SELECT * FROM {stores.rows([*names, MARK])} AS p WHERE {MARK} = {literal(Mark.ROW)})"
    rejects = Rejected(stores).rows(names)
    return [past, rejects] if rejects else [past]
