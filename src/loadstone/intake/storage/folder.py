"""Files of this machine, which are read where they lie."""

import glob
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from xxhash import xxh3_128

from loadstone.model.errors import EngineError
from loadstone.model.source import File

_BLOCK, _PART = 2**16, 2**26


@dataclass(frozen=True)
class Folder:
    root: Path

    def find(self, wildcards: str) -> list[File]:
        names = glob.glob(wildcards, root_dir=self.root, recursive=True)  # noqa: PTH207
        return self.as_they_are([Path(name).as_posix() for name in names])

    def as_they_are(self, names: Sequence[str]) -> list[File]:
        files = []
        for name in names:
            try:
                with suppress(FileNotFoundError):
                    if S_ISREG((status := (self.root / name).stat()).st_mode):
                        files.append(File(name, status.st_size, status.st_mtime_ns))
            except OSError as error:
                raise _cannot_read(name, error) from None
        return files

    def digest(self, file: File) -> str:
        try:
            return digest_of(self.root / file.name)
        except OSError as error:
            raise _cannot_read(file.name, error) from None

    def on_disk(self, file: File) -> AbstractContextManager[Path]:
        return nullcontext((self.root / file.name).absolute())


def digest_of(path: Path) -> str:
    """A large file is digested in parts, side by side. Stored digests depend on their size."""

    def of_part(start: int) -> str:
        digest = xxh3_128()
        with path.open("rb") as content:
            content.seek(start)
            for _ in range(_PART // _BLOCK):
                if not (block := content.read(_BLOCK)):
                    break
                digest.update(block)
        return digest.hexdigest()

    starts = range(0, path.stat().st_size, _PART)
    if len(starts) <= 1:
        return of_part(0)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return xxh3_128(" ".join(pool.map(of_part, starts)).encode()).hexdigest()


def _cannot_read(name: str, error: OSError) -> EngineError:
    return EngineError(f"Cannot read {name}: {error.strerror}.")
