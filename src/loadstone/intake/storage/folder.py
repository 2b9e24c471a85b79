"""Files of this machine, which are read where they lie."""

import glob
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from stat import S_ISREG

from xxhash import xxh3_128

from loadstone.model.errors import EngineError
from loadstone.model.source import File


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
    with path.open("rb") as content:
        return file_digest(content, xxh3_128).hexdigest()


def _cannot_read(name: str, error: OSError) -> EngineError:
    return EngineError(f"Cannot read {name}: {error.strerror}.")
