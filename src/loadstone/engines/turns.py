"""The lock on an embedded database's files keeps out other processes, but not other threads of this one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadstone.model.errors import EngineError

_THREAD_LOCKS: dict[Path, threading.Lock] = {}
_HOLDERS: dict[Path, int] = {}


@contextmanager
def turn_at(path: Path) -> Iterator[None]:
    if _HOLDERS.get(path) == threading.get_ident():
        raise EngineError(f"{path.name} is in use by an outer call, such as `browse`. Let that end first.")
    with _THREAD_LOCKS.setdefault(path, threading.Lock()):
        _HOLDERS[path] = threading.get_ident()
        try:
            yield
        finally:
            del _HOLDERS[path]
