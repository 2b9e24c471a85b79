"""Rejected rows."""

from dataclasses import dataclass

from loadstone.engines.base import Engine
from loadstone.sql.text import literal, qualified
from loadstone.store import schema


@dataclass(frozen=True)
class Reject:
    table: str
    load: int
    delivery: str
    line: int | None
    reason: str
    data: str


def rejects(engine: Engine, table: str | None, limit: int | None) -> list[Reject]:
    """Those of the newest loads first."""
    if schema.REJECTS not in engine.tables():
        return []
    wanted = f"table_name = {literal(table)}" if table else "TRUE"
    at_most = "" if limit is None else f"LIMIT {limit}"
    rows = engine.query(
        f"""SELECT * FROM {qualified(schema.REJECTS)} WHERE {wanted}
        ORDER BY load_id DESC, delivery, line, data {at_most}"""
    )
    return [Reject(*row) for row in rows]
