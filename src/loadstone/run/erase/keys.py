"""Which keys a condition names."""

from loadstone.model.errors import ProjectError, StatementError, nearest
from loadstone.model.hidden import MARK, Mark
from loadstone.run.erase.rejects import Rejected
from loadstone.run.inputs import Inputs
from loadstone.run.thaw import meeting
from loadstone.sql.query import columns_in
from loadstone.sql.syntax import Unparsable
from loadstone.sql.text import listed, literal, qualified
from loadstone.store.erase import Sign, Stores


def named_by(inputs: Inputs, stores: Stores, where: str) -> Sign:
    """A key that the table has is judged by its rows there. Any other is judged by its past and its rejects."""
    table, engine, visible = inputs.table, stores.engine, stores.layout.visible
    wrong = f"--where takes one condition on the rows of {table.name}"
    try:
        used = sorted(columns_in(where, engine.dialect))
        for name in (name for name in used if name not in visible):
            raise ProjectError(f"{wrong}, which has no column {name}. {nearest(name, visible)}")
        key, nullable = (list(table.key), table.nullable_key) if table.key else (used, tuple(used))
        if not used or not set(key) <= set(stores.layout.values):
            raise ProjectError(f"{wrong}. It must name a column and, where there is no `key`, none that is looked up.")
        names = list(dict.fromkeys([*key, *used]))
        past = stores.rows(names)
        if names != key and MARK in stores.types:
            # A mere mark of absence has NULL for every value.
            past = f"(SELECT * FROM {stores.rows([*names, MARK])} AS p WHERE {MARK} = {literal(Mark.ROW)})"
        is_gone = f"NOT {engine.among(key, 'p', qualified(table.name), nullable)}"
        others = (
            f"(SELECT * FROM {rows} AS p WHERE {is_gone})" for rows in (past, Rejected(stores).rows(names)) if rows
        )
        selects = (
            f"SELECT {listed(key)} FROM {meeting(inputs, rows, where)} AS t"
            for rows in (inputs.members(table.name), *others)
        )
        keys = engine.stage(" UNION DISTINCT ".join(selects))
    except (Unparsable, StatementError) as error:
        raise ProjectError(f"{wrong}: {error}") from error
    if not keys.rows:
        raise ProjectError(f"No row of {table.name}, of its past or of its rejects meets {where}.")
    return Sign({name: stores.types[name] for name in key}, str(keys), nullable)
