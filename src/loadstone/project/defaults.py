"""`defaults`: the keys that tables take from `loadstone.yml`."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from loadstone.model.errors import nearest
from loadstone.model.table import Declaration, source_model
from loadstone.model.written import Key
from loadstone.project.layers import Keys, laid_over

_KNOWN = Declaration.written_keys()


@dataclass
class _Default:
    pattern: Key
    keys: Keys
    suited: set[str] = field(default_factory=set)
    """The keys that have suited some table."""

    def matches(self, name: str) -> bool:
        return fnmatchcase(name, self.pattern.lower())


class Defaults:
    def __init__(self, patterns: Iterable[tuple[Key, Keys]]) -> None:
        """The later of two patterns wins."""
        self._defaults = [_Default(pattern, keys) for pattern, keys in patterns]

    def for_table(self, name: str) -> "Inheritance":
        return Inheritance([each for each in self._defaults if each.matches(name)])

    def idle(self, tables: Collection[str]) -> Iterator[str]:
        """What is wrong with the patterns and keys that have done nothing for all these tables."""
        for each in self._defaults:
            pattern = each.pattern
            if not any(map(each.matches, tables)):
                hint = nearest(pattern, {*tables, *(f"{name.partition('.')[0]}.*" for name in tables)})
                yield f"{pattern.place}: no table matches {pattern}. {hint or 'Remove it.'}"
                continue
            for key in (key for key in each.keys if key not in each.suited and isinstance(key, Key)):
                yield f"{key.place}: this {key} suits none of the tables that {pattern} matches. Remove it."


@dataclass
class Inheritance:
    """The defaults of one table."""

    defaults: list[_Default]
    _offered: list[Keys] = field(default_factory=list)

    def under(self, own: Keys, has_query: bool, has_intervals: bool, fill: Callable[[Keys], Keys]) -> Keys:
        """A table's own keys over its defaults, but for a `kind` or `from` that is for another sort of table."""
        if has_query:
            unsuited = ["calendar", "view" if has_intervals else "append"]
        else:
            unsuited = ["view", *["calendar"] * bool(own.get("from"))]
        layers = [
            {key: value for key, value in each.keys.items() if key != "kind" or value not in unsuited}
            for each in self.defaults
        ]

        def topmost(key: str) -> Any:
            return next((keys[key] for keys in [own, *reversed(layers)] if keys.get(key)), None)

        source = None if has_query or topmost("kind") == "calendar" else source_model(topmost("from"))
        self._offered = [
            {key: value for key, value in keys.items() if key != "from" or not value or source_model(value) is source}
            for keys in layers
        ]
        merged: Keys = {}
        for keys in [*map(fill, self._offered), own]:
            merged = laid_over(merged, _spelled_out(keys), _KNOWN)
        return merged

    def settle(self, unsuited: Collection[str]) -> None:
        """Note that the table has taken, or overridden, all that it was offered but these keys."""
        for default, keys in zip(self.defaults, self._offered, strict=True):
            default.suited.update(key for key in keys if key not in unsuited)


def _spelled_out(keys: Keys) -> Keys:
    """With the long form of `from`, which can be merged."""
    return {
        key: {key.renamed("files"): value}
        if isinstance(key, Key) and key == "from" and isinstance(value, str)
        else value
        for key, value in keys.items()
    }
