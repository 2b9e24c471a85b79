"""Where a key was written. A key carries its place with it, through defaults, environments and `for_each`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from loadstone.model.types import snake_case


class Key(str):
    """A key of a mapping that was read from a file."""

    file: str
    line: int
    is_blank: bool
    """Whether nothing at all follows it, not even `null`."""

    @classmethod
    def at(cls, text: str, file: str, line: int, is_blank: bool = False) -> "Key":
        key = cls(text)
        key.file, key.line, key.is_blank = file, line, is_blank
        return key

    def renamed(self, text: str, is_blank: bool = False) -> "Key":
        return Key.at(text, self.file, self.line, is_blank)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Written:
    """Keys as they were written. Those from files have only text or None for scalars, so `007` stays as it is."""

    file: str = ""
    values: dict[str, Any] = field(default_factory=dict, repr=False)
    start: int | None = None
    """The line of the first key, where they come from a file."""

    def key(self, path: Iterable[object]) -> Key | None:
        """The key at the end of a path of keys and indexes, or the nearest above it. An item goes by its first key."""
        found: object = None
        within: Any = self.values
        for part in map(str, path):
            if isinstance(within, list) and part.isdigit() and int(part) < len(within):
                within = within[int(part)]
                found = next(iter(within), found) if isinstance(within, dict) else found
            elif isinstance(within, dict) and (key := _spelling(part, within)) is not None:
                found, within = key, within[key]
            else:
                break
        return found if isinstance(found, Key) else None

    def place(self, path: Iterable[object] = (), table: str = "") -> str:
        """`FILE:LINE`, with the table's name where the file does not tell it."""
        key = self.key(path)
        file, line = (key.file, key.line) if key else (self.file, self.start)
        is_shared = table and line and (file != self.file or "{" in file)
        return (f"{file}:{line}" if line else file) + (f", for {table}" if is_shared else "")


def _spelling(name: str, keys: dict[str, Any]) -> str | None:
    """The names of columns are known in snake_case, however they were written."""
    is_exact = name in keys
    return next((key for key in keys if name == (key if is_exact else snake_case(str(key)))), None)
