"""ClickHouse inside this process, with its data in a folder."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import chdb  # noqa: F401  A missing extra is told before anything is opened.
import clickhouse_connect
from filelock import BaseFileLock, FileLock, Timeout

from loadstone.engines.clickhouse.engine import ClickHouse, is_whole
from loadstone.engines.clickhouse.settings import NEEDED, WISHED
from loadstone.engines.turns import turn_at
from loadstone.model.errors import EngineError
from loadstone.model.fields import in_bytes
from loadstone.model.types import Columns
from loadstone.sql.text import literal


class Embedded(ClickHouse):
    sessions = 1
    _longest_statement = 0

    @classmethod
    @contextmanager
    def _connected(
        cls, url: str, timezone: str, memory: str, holder: str, read_only: bool, on_wait: Callable[[], None]
    ) -> Iterator[Any]:
        folder = Path(url).resolve()
        with ExitStack() as held:
            if is_stored := folder.exists() or not read_only:
                held.enter_context(turn_at(folder))
                # Only one process at a time can open the folder, even to read.
                lock = FileLock(folder / "loadstone.lock")
                while not _is_acquired(lock):
                    on_wait()
                held.callback(lock.release)
            limit = in_bytes(memory)
            spills = {f"max_bytes_before_external_{work}": limit for work in ("group_by", "sort", "join")}
            client = clickhouse_connect.get_client(
                interface="chdb",
                path=str(folder) if is_stored else None,
                settings=NEEDED | WISHED | spills | {"session_timezone": timezone},
                tz_mode="aware",
            )
            yield held.enter_context(closing(client))

    def _lock(self, held: ExitStack, on_wait: Callable[[], None]) -> None:
        """The lock on the folder is all that it takes."""

    def _upload(self, file: Path, columns: Columns) -> str:
        """The client would copy the file to one of its own, which a killed run would leave behind."""
        return str(self.stage(f"SELECT * FROM {self._at_hand(file, columns)}"))

    def _at_hand(self, file: Path, columns: Columns) -> str:
        structure = ", ".join(f"{name} {self.type_name(type_)}" for name, type_ in columns.items())
        return f"file({literal(str(file))}, Parquet, {literal(structure)})"

    def _download(self, select: str, folder: Path) -> None:
        path = folder / "rows.parquet"
        # The client would hold all of the file in memory.
        self.query(f"INSERT INTO FUNCTION file({literal(str(path))}, Parquet) {select}")
        # It tells of no error when the disk fills.
        if not is_whole(path):
            raise EngineError(f"Cannot write in {folder.parent}, which may be full. Make room, or set TMPDIR.")

    @property
    def _view_clauses(self) -> str:
        return ""

    def grant(self, *_: Any) -> None:
        """There are no users."""

    def stop(self, holder: str) -> None:
        """Its statements end with their process."""


def _is_acquired(lock: BaseFileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(timeout=0.1)
    return lock.is_locked
