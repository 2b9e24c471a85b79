"""Output for programs: JSON and CSV, in which no digit is lost."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any

from loadstone.model.printable import printable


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
    lines = (",".join(map(_cell, row)) + "\n" for row in chain([names], rows))
    if sys.stdout.isatty():
        sys.stdout.writelines(map(printable, lines))
    else:
        sys.stdout.buffer.writelines(map(str.encode, lines))


def as_json(value: Any) -> str:
    """The `json` module could write a decimal only as a float or a string."""
    if isinstance(value, Decimal):
        return format(value, "f")
    if is_dataclass(value):
        return as_json(vars(value))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(as_text(key))}: {as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_json, value))}]"
    is_plain = isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))
    return json.dumps(value if is_plain else as_text(value))


def as_text(value: Any) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.hex()
    return as_json(value) if isinstance(value, bool | Decimal | dict | list | tuple) else str(value)


def _cell(value: Any) -> str:
    """The `csv` module writes NULL and the empty text alike."""
    if value is None:
        return ""
    text = as_text(value)
    return text if text and not any(sign in text for sign in ',"\r\n') else '"' + text.replace('"', '""') + '"'
