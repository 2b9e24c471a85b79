"""Output for programs: JSON and CSV, in which no digit is lost."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain
from operator import methodcaller
from typing import Any

from loadstone.model.printable import printable

_encoded = json.JSONEncoder().encode
_NEEDS_QUOTES = re.compile(r'[,"\r\n]').search


def print_json(value: Any) -> None:
    print(as_json(value))


def print_rows(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    keys, separator = [json.dumps(name) for name in names], ""
    sys.stdout.write("[")
    for row in rows:
        fields = ", ".join(f"{key}: {as_json(value)}" for key, value in zip(keys, row, strict=True))
        sys.stdout.write(f"{separator}{{{fields}}}")
        separator = ",\n "
    sys.stdout.write("]\n")


def print_csv(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = (",".join([_CELLS.get(type(value), _cell)(value) for value in row]) + "\n" for row in chain([names], rows))
    if sys.stdout.isatty():
        sys.stdout.writelines(map(printable, lines))
    else:
        sys.stdout.buffer.writelines(map(str.encode, lines))


def as_json(value: Any) -> str:
    """The `json` module could write a decimal only as a float or a string."""
    if type(value) is int:
        return str(value)
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return _encoded(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    if is_dataclass(value):
        return as_json(vars(value))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_encoded(as_text(key))}: {as_json(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_json, value))}]" if isinstance(value, list | tuple) else _encoded(as_text(value))


def as_text(value: Any) -> str:
    return _TEXTS.get(type(value), str)(value)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if not text or _NEEDS_QUOTES(text) else text


_TEXTS: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys((date, datetime, time), methodcaller("isoformat")),
    **dict.fromkeys((bool, Decimal, dict, list, tuple), as_json),
    bytes: bytes.hex,
}
# The `csv` module writes NULL and the empty text alike.
_CELLS: dict[type, Callable[[Any], str]] = {str: _quoted, type(None): lambda _: ""}
_CELLS |= {kind: _TEXTS.get(kind, str) for kind in (int, float, bool, Decimal, date, datetime)}


def _cell(value: Any) -> str:
    return _quoted(as_text(value))
