"""YAML as it was written, with the place of every key."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from loadstone.model.errors import ProjectError
from loadstone.model.fields import Unquoted
from loadstone.model.written import Key, Written

_MOST_BYTES = 10_000_000
_MOST_LEVELS = 50
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass
class Allowance:
    """How large YAML may get once it is written out in full. A few aliases can stand for billions of values."""

    way_out: str
    most_values: int = 100_000
    values: int = 0
    characters: int = 0

    def spend(self, value: Any, level: int, place: str) -> None:
        self.values += 1
        self.characters += len(value) if isinstance(value, str) else 0
        if level > _MOST_LEVELS:
            raise ProjectError(f"{place}: nested over {_MOST_LEVELS} levels deep. Close the brackets, or nest less.")
        if self.values > self.most_values or self.characters > _MOST_BYTES:
            limit = f"{self.most_values:,} values" if self.values > self.most_values else f"{_MOST_BYTES // 10**6} MB"
            raise ProjectError(f"{place}: over {limit}, {self.way_out}")
        if isinstance(value, dict | list):
            for inner in [*value, *value.values()] if isinstance(value, dict) else value:
                self.spend(inner, level + 1, place)


def read_text(root: Path, file: str) -> str:
    try:
        if (root / file).stat().st_size > _MOST_BYTES:
            raise ProjectError(f"{file}:1: over {_MOST_BYTES // 10**6} MB. Keep data in a file that `from` names.")
        return (root / file).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ProjectError(f"{file}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise ProjectError(f"{file}: {error.strerror}.") from None


def parse(text: str, file: str) -> Written:
    try:
        return _Builder(yaml.parse(text, yaml.CBaseLoader), file).document()
    except yaml.MarkedYAMLError as error:
        raise ProjectError(
            f"{file}:{error.problem_mark.line + 1}: not valid YAML: {error.problem}. Indent with spaces, and put "
            "quotes around a value that "
            "has a colon, starts with a bracket or *, or has a bracket or comma inside {...}."
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise ProjectError(f"{file}:{line}: not valid YAML: {error.reason}. Remove {chr(error.character)!a}.") from None


class _Builder:
    """Builds values from the parser's events, as a loader would type `NO` and `007`, and heed no limit."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self._events, self._file = events, file
        self._anchors: dict[str, Any] = {}
        self._allowance = Allowance("with what its aliases stand for. Keep long lists in a table of their own.")

    def document(self) -> Written:
        written = None
        for event in (event for event in self._events if isinstance(event, yaml.NodeEvent)):
            if (values := self._value(event, 0)) is None:
                continue
            if written:
                raise self._error(event, "a second document starts here. Remove the `---` above.")
            if not isinstance(values, dict):
                raise self._error(event, "expected lines of `key: value`.")
            written = Written(self._file, values, event.start_mark.line + 1)
        return written or Written(self._file, {}, 1)

    def _value(self, event: Any, level: int) -> Any:
        place = f"{self._file}:{event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, "an alias needs its anchor above. Put quotes around text that starts with *.")
            self._allowance.spend(self._anchors[event.anchor], level, place)
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, "put quotes around a value that starts with !.")
        self._allowance.spend(getattr(event, "value", None), level, place)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            is_plain = not (event.style or event.tag)
            value = event.value if not is_plain else None if event.value in _NULLS else Unquoted(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, level + 1) for item in self._within()]
        else:
            value = self._mapping(level + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, level: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._within():
            key = self._value(event, level) or getattr(event, "value", None)
            if not isinstance(key, str):
                raise self._error(event, "put quotes around a value that starts with a bracket.")
            if key.count(")") > key.count("("):
                raise self._error(event, f"a comma splits the value before {key!r}. Put it in quotes.")
            if key in mapping:
                raise self._error(event, f"{key} is given twice. Keep one.")
            value = self._value(first := next(self._events), level)
            is_blank = value is None and getattr(first, "value", None) == ""
            mapping[Key.at(key, self._file, event.start_mark.line + 1, is_blank)] = value
        shared = mapping.get("<<")
        merged: list[Any] = shared if isinstance(shared, list) else [shared]
        if all(isinstance(each, dict) for each in merged):
            mapping.pop("<<", None)
            inherited: dict[str, Any] = {}
            for key, value in (pair for each in merged for pair in each.items() if pair[0] not in mapping):
                inherited.setdefault(key, value)
            return inherited | mapping
        return mapping

    def _within(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _error(self, event: Any, problem: str) -> ProjectError:
        return ProjectError(f"{self._file}:{event.start_mark.line + 1}: {problem}")
