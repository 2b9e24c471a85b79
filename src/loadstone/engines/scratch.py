"""What Loadstone keeps in the temporary folder. Each thing has a lock, which tells whether it is left over."""

import errno
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING
from uuid import uuid4

from loadstone.model.errors import EngineError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PREFIX, _OF_FOLDER = "loadstone-", "scratch-"
_LEASE_LIFE = 24 * 3600


def sign_of_life(name: str) -> "BaseFileLock":
    """The system frees it when its process dies, which another process on the same machine sees at once."""
    from filelock import FileLock

    return FileLock(Path(gettempdir()) / f"{_PREFIX}{name}.lock", thread_local=False, preserve_lock_file=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder that goes when the block ends or, if the process is killed, at the next run."""
    with sign_of_life(_OF_FOLDER + uuid4().hex) as sign:
        lock = Path(sign.lock_file)
        try:
            (folder := lock.with_suffix("")).mkdir(mode=0o700)
            yield folder
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise EngineError(f"Cannot write in {lock.parent}: {error.strerror}. Make room, or set TMPDIR.") from error
        finally:
            _remove(lock)


def clear_left_overs() -> None:
    """Those of any project, as far as this user may. What a living process holds is never touched."""
    for lock in Path(gettempdir()).glob(f"{_PREFIX}*{'[0-9a-f]' * 16}.lock"):
        name = lock.stem.removeprefix(_PREFIX)
        # A lock that is held raises a TimeoutError, which is an OSError.
        with suppress(OSError):
            # That of a lease spares the next run on its own warehouse a long wait, and that run removes it.
            if name.startswith(_OF_FOLDER) or lock.stat().st_mtime < time.time() - _LEASE_LIFE:
                with sign_of_life(name).acquire(blocking=False):
                    _remove(lock)


def _remove(lock: Path) -> None:
    """The lock goes last, so that a later run finds what could not be removed now."""
    with suppress(OSError):
        with suppress(FileNotFoundError):
            shutil.rmtree(lock.with_suffix(""))
        lock.unlink()
