"""All or nothing, without transactions.

All that some writes need is staged first. Then they are listed in a *pending* table: that is the commit point. They are
performed one by one, each table in one step, and the list is dropped. The next run repeats a list that it finds.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from time import time_ns
from typing import TYPE_CHECKING

from loadstone.engines.base import STAGE_PREFIX, Write
from loadstone.model.errors import EngineError
from loadstone.model.hidden import SCHEMA
from loadstone.model.types import TEXT
from loadstone.sql.text import qualified

if TYPE_CHECKING:
    from loadstone.engines.remote.engine import Remote

PENDING = f"{SCHEMA}.{STAGE_PREFIX}pending_"
_UNFINISHED = "A load stopped while it was being written. The next run finishes it"


def carry_out(engine: "Remote", writes: Sequence[Write]) -> None:
    if engine.shared.is_unfinished:
        raise EngineError(f"{_UNFINISHED}.")
    listed = engine.values({"writes": TEXT}, [[json.dumps([asdict(write) for write in writes])]])
    pending = f"{PENDING}{time_ns()}"
    try:
        engine.stage_as(pending, f"SELECT * FROM {listed} AS _listed WHERE {engine.may_write}")
        for write in writes:
            engine.perform(write)
        engine.drop([pending])
    except BaseException as error:
        # All that is staged stays now, and nothing more is committed.
        engine.shared.is_unfinished = True
        raise EngineError(f"{error}\n{_UNFINISHED}.") if isinstance(error, EngineError) else error from error.__cause__


def finish(engine: "Remote", pending: str) -> None:
    try:
        for (listed,) in engine.query(f"SELECT * FROM {qualified(pending)}"):
            for fields in json.loads(listed):
                _repeat(engine, Write(**fields))
    except EngineError as error:
        raise EngineError(f"{_UNFINISHED}, once this is mended: {error}") from error
    engine.drop([pending])


def _repeat(engine: "Remote", write: Write) -> None:
    if write.own and write.table.startswith(f"{SCHEMA}."):
        # Loadstone's own tables need not be written in one step, so a part of the rows may be there.
        engine.delete(write.table, write.own)
    elif write.own and engine.query(f"SELECT 1 FROM {qualified(write.table)} WHERE {write.own} LIMIT 1"):
        return
    # A staged table may have been renamed into its place.
    if write.method != "replace" or write.arguments[0] in engine.present:
        engine.perform(write)


class Shadows:
    """A transaction. Writes go to copies of their tables, which the session reads instead until it ends."""

    def __init__(self, engine: "Remote") -> None:
        self._engine = engine
        self.copies: dict[str, str] = {}
        self._removed: set[str] = set()
        self._later: list[Write] = []

    def perform(self, write: Write) -> None:
        engine, table = self._engine, write.table
        if write.method == "replace":
            self.copies[table] = write.arguments[0]
        elif write.method == "remove":
            self._removed.add(table)
            self.copies.pop(table, None)
        elif write.method in ("create", "apply", "delete"):
            if table not in self.copies:
                self.copies[table] = engine.new_name() if write.method == "create" else engine.clone(table)
            engine.perform(Write(write.method, self.copies[table], write.arguments))
        else:
            self._later.append(write)

    @property
    def writes(self) -> list[Write]:
        """Those that put the copies in place."""
        removals = [Write("remove", table) for table in self._removed - self.copies.keys()]
        return [*removals, *(Write("replace", table, [copy]) for table, copy in self.copies.items()), *self._later]
