"""`for_each`: one file, and a table for each item."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from loadstone.model.errors import ProjectError, nearest
from loadstone.model.written import Key, Written
from loadstone.project.document import Allowance
from loadstone.project.layers import Keys

PLACEHOLDER = re.compile(r"(?<!\$)\{([^\W\d]\w*)\}")
_MOST_TABLES = 2_000
_OF_FILES = ("date", "time")
_COMMENT = re.compile(r"--.*|/\*(?s:.*?)(?:\*/|\Z)")
_FORM = "for_each is a list of names, such as [orders, users], or of mappings, such as [{name: orders, key: id}]."


@dataclass
class Item:
    """What the placeholders stand for in one table."""

    values: Keys = field(default_factory=dict)
    place: str = ""
    names: frozenset[str] = frozenset()
    """The placeholders that any item of the file gives."""
    used: set[str] = field(default_factory=set)
    allowance: Allowance = field(default_factory=lambda: Allowance("in one table's defaults. Shorten them."))

    def fill(self, keys: Keys) -> Keys:
        return self._mapping(keys, ())

    def text(self, text: str, place: str, is_strict: bool = True) -> str:
        """Braces mean other things in SQL, so only strict text may have no others."""

        def filling(found: re.Match[str]) -> str:
            value = self._value(found[1], place, is_strict)
            if not isinstance(value, str):
                raise ProjectError(f"{place}: {found[0]} stands within text here, and is no text at {self.place}.")
            return value

        return PLACEHOLDER.sub(filling, text) if "{" in text else text

    def _mapping(self, keys: Keys, path: tuple[str, ...]) -> Keys:
        filled: Keys = {}
        for key, value in keys.items():
            assert isinstance(key, Key)
            self.allowance.spend(key, 0, key.place)
            whole = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
            # A slip in a whole value is the item's.
            giver = next((name for name in self.values if whole and name == whole[1] and isinstance(name, Key)), key)
            name = giver.renamed(self.text(key, key.place, is_strict=False), key.is_blank)
            if name in filled:
                raise ProjectError(f"{key.place}: {name} is given twice, for the item at {self.place}. Keep one.")
            filled[name] = self._filled(value, (*path, key), key.place)
        return filled

    def _filled(self, value: Any, path: tuple[str, ...], place: str) -> Any:
        self.allowance.spend(value if isinstance(value, str) else None, 0, place)
        if isinstance(value, dict):
            return self._mapping(value, path)
        if isinstance(value, list):
            return [self._filled(each, path, place) for each in value]
        if value is None:
            return None
        is_strict = path[0] == "from" and path[1:2] not in (("query",), ("args",))
        if whole := PLACEHOLDER.fullmatch(value):
            return self._value(whole[1], place, is_strict)
        return self.text(value, place, is_strict)

    def _value(self, name: str, place: str, is_strict: bool) -> Any:
        if name in self.values:
            self.used.add(name)
            self.allowance.spend(self.values[name], 0, place)
            return self.values[name]
        if name in self.names:
            raise ProjectError(f"{self.place}: this item gives no {name}, which {place} uses.")
        if is_strict and name not in _OF_FILES:
            hint = nearest(name, [*self.names, *_OF_FILES]) if self.names else "Only a file with `for_each` does."
            raise ProjectError(f"{place}: nothing gives {{{name}}}. {hint}")
        return f"{{{name}}}"


def items(written: Written) -> list[Item]:
    listed, place = written.values.get("for_each"), written.place(["for_each"])
    if not listed or not isinstance(listed, list):
        raise ProjectError(f"{place}: {_FORM}")
    if len(listed) > _MOST_TABLES:
        raise ProjectError(f"{place}: {len(listed):,} tables, and a file can have {_MOST_TABLES:,}. Split the file.")
    given = [{"name": each} if isinstance(each, str) else each for each in listed]
    if not all(each and isinstance(each, dict) for each in given):
        raise ProjectError(f"{place}: {_FORM}")
    names, used = frozenset(name for each in given for name in each), set[str]()
    allowance = Allowance("in all the tables of this file. Split the file.", most_values=500_000)
    found = [Item(each, written.place(["for_each", n]), names, used, allowance) for n, each in enumerate(given)]
    for item in found:
        for name in item.values.keys() & _OF_FILES:
            raise ProjectError(f"{item.place}: {{{name}}} is that of a delivery's file. Choose another name.")
    return found


def unused(all_items: list[Item]) -> Iterator[str]:
    """An item's entry looks like a key of its table, and must not be taken for one while it does nothing."""
    for name in sorted(all_items[0].names - all_items[0].used):
        place = next(item.place for item in all_items if name in item.values)
        yield f'{place}: nothing uses {name}. Remove it, or write a line such as `{name}: "{{{name}}}"`.'


def require_plain(query: str, file: str, item: Item) -> None:
    code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), query)
    for found in (found for found in PLACEHOLDER.finditer(code) if found[1] in item.names):
        line = code.count("\n", 0, found.start()) + 1
        raise ProjectError(
            f"{file}:{line}: {found[0]} is filled in only in the header, as a query is plain SQL. "
            "Use `where` or `computed` there, or a file for each query."
        )
