"""Which files a pattern names, and the date or time in each name."""

import glob
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from loadstone.intake.storage import Storage
from loadstone.model.fields import instant
from loadstone.model.source import File

_DATE = r"(?P<date>\d{4}-\d\d-\d\d|\d{8})"
_CLOCK = r"(?P<clock>\d\d(?:[-:_.]?\d\d){0,2})(?P<offset>Z|\+\d\d:?\d\d)?"
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*?", "?": "[^/]"}
_TOKENS = re.compile(r"(\{date\}|\{time\}|\*\*/|\*|\?)")
_NOT_DATA = re.compile(r"~\$.*|_SUCCESS|Thumbs\.db|.*_\$folder\$")


@dataclass(frozen=True)
class Match:
    file: File
    time: datetime | None
    until: datetime | None = None

    @property
    def name(self) -> str:
        return self.file.name


@dataclass
class Listing:
    matches: list[Match] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """Files that stand where the pattern looks, but have no valid date where it has one."""


def list_files(pattern: str, storage: Storage, zone: ZoneInfo) -> Listing:
    parts = _TOKENS.split(pattern.removeprefix("./"))
    wild = "".join(part if part in _WILDCARDS else "*" if _TOKENS.match(part) else glob.escape(part) for part in parts)
    expression, listing = _expression(parts), Listing()
    files = storage.place_of(pattern).find(re.sub(r"\*{2,}(?!/)|(?<=[^/])\*{2,}", "*", wild))
    for file in sorted(files, key=lambda file: file.name):
        if not _NOT_DATA.fullmatch(file.name.rpartition("/")[2]):
            try:
                listing.matches.append(_match(file, expression, zone))
            except ValueError:
                listing.strays.append(file.name)
    return listing


def _expression(parts: list[str]) -> re.Pattern[str] | None:
    first = {"{date}": _DATE, "{time}": _CLOCK if "{date}" in parts else f"{_DATE}[T_ -]?{_CLOCK}"}
    if not first.keys() & parts:
        return None
    again = {"{date}": r"[\d-]{8,10}", "{time}": r"[\dTZ:_. +-]+"}
    pieces = (first.pop(part, "") or again.get(part) or _WILDCARDS.get(part) or re.escape(part) for part in parts)
    return re.compile("".join(pieces))


def _match(file: File, expression: re.Pattern[str] | None, zone: ZoneInfo) -> Match:
    if expression is None:
        return Match(file, None)
    if not (found := expression.fullmatch(file.name)):
        raise ValueError(file.name)
    day = found["date"].replace("-", "")
    if clock := found.groupdict().get("clock"):
        digits = re.sub(r"\D", "", clock)
        return Match(file, instant(datetime.fromisoformat(f"{day}T{digits}{found['offset'] or ''}"), zone))
    start = datetime.fromisoformat(day)
    return Match(file, instant(start, zone), instant(start + timedelta(days=1), zone))
