"""The kinds of value that declarations are made of."""

import json
import os
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
)

from loadstone.model.errors import ProjectError
from loadstone.model.secrets import VARIABLE
from loadstone.model.types import snake_case

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_LONGEST = timedelta(days=365_000)


class Declared(BaseModel):
    """A part of a declaration. An unknown key is an error."""

    # Building validators on first use keeps start-up short for the parts that a project does not have.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def written_keys(cls) -> set[str]:
        return {info.alias or name for name, info in cls.model_fields.items()}


@dataclass(frozen=True)
class Limit:
    """An inclusive count, such as `3`, or share, such as `1%`."""

    written: str = "0"

    def allows(self, count: int, of: int) -> bool:
        bound = Fraction(self.written.rstrip("%"))
        return count <= (bound * of / 100 if self.written.endswith("%") else bound)

    def __str__(self) -> str:
        return self.written


def _limit(value: object) -> Limit:
    written = str(value).replace(" ", "")
    if not re.fullmatch(r"\d+|\d+(\.\d+)?%", written):
        raise ValueError(f"{value!r} is neither a count, such as 10, nor a percentage, such as 1%")
    return Limit(written)


def _duration(value: object) -> object:
    if isinstance(value, timedelta):
        return value
    if not (parts := re.fullmatch(rf"(\d+(?:\.\d+)?) *({'|'.join(_SECONDS)})s?", str(value).strip().lower())):
        raise ValueError(f"{value!r} is not a length of time, such as 90 minutes, 12 hours or 2 days")
    if (seconds := float(parts[1]) * _SECONDS[parts[2]]) > _LONGEST.total_seconds():
        raise ValueError(f"a length of time is at most {_LONGEST.days} days")
    return timedelta(seconds=seconds)


def _overlap(value: object) -> object:
    return Decimal(str(value)) if re.fullmatch(r"\d+(\.\d+)?", str(value)) else _duration(value)


def _moment(value: object) -> object:
    return datetime.fromisoformat(value) if isinstance(value, str) else value


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _one_or_a_list(value: Any) -> Any:
    if isinstance(value, Unquoted) and "," in value:
        raise ValueError(f"put brackets around several names, as in [{value}], or quotes around one that has a comma")
    return value


def paired(value: Any) -> Any:
    return {name: name for name in listed(value)} if isinstance(value, str | list | tuple) else value


class Unquoted(str):
    """Text that was written with no quotes around it."""


def _typed(value: Any) -> Any:
    """Numbers and booleans are typed only where that keeps them as they were written, unlike 007."""
    if isinstance(value, dict):
        return {str(key): _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, Unquoted) and re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?", value):
        return json.loads(value)
    return str(value) if isinstance(value, str) else value


def with_variables(text: str, place: str) -> str:
    """The text with each `${NAME}` taken from the environment."""
    for name in VARIABLE.findall(text):
        if name not in os.environ:
            raise ProjectError(f"{place} uses ${{{name}}}, which is not set in the environment.")
    return VARIABLE.sub(lambda reference: os.environ[reference[1]], text)


def in_bytes(size: str) -> int:
    return int(TypeAdapter(ByteSize).validate_python(size))


def instant(moment: date | datetime, zone: ZoneInfo) -> datetime:
    """A date or a time without an offset is on the project's clock."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    # In UTC, since Python compares times of one zone by their clocks, on which an hour can come twice or never.
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


Name = Annotated[str, AfterValidator(snake_case)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed), BeforeValidator(_one_or_a_list)]
Pairs = Annotated[dict[Name, Name], BeforeValidator(paired)]
Texts = Annotated[tuple[str, ...], BeforeValidator(listed)]
TableName = Annotated[str, AfterValidator(str.lower)]
TableNames = Annotated[tuple[TableName, ...], BeforeValidator(listed)]
Bound = Annotated[Limit, PlainValidator(_limit), PlainSerializer(str)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]
Overlap = Annotated[timedelta | Decimal, PlainValidator(_overlap), PlainSerializer(str)]
Arguments = Annotated[dict[str, Any], BeforeValidator(_typed)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
