"""Each format turns parts into scans."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath

from loadstone.intake.reading.formats import csv, frame, json, parquet, xlsx
from loadstone.intake.reading.scans import Context, Part, Scan
from loadstone.intake.reading.text_files import COMPRESSIONS

Format = Callable[[Sequence[Part], Context], Iterable[Scan]]

FORMATS: dict[str, Format] = {
    "csv": csv.scan,
    "tsv": csv.scan_tabs,
    "json": json.scan,
    "jsonl": json.scan_lines,
    "parquet": parquet.scan,
    "xlsx": xlsx.scan,
}
_OTHER_SUFFIXES = {
    "txt": "csv",
    "psv": "csv",
    "tab": "tsv",
    "ndjson": "jsonl",
    "pq": "parquet",
    "xls": "xlsx",
    "xlsm": "xlsx",
}


def scan(parts: Sequence[Part], context: Context) -> list[Scan]:
    by_format: dict[Format, list[Part]] = defaultdict(list)
    for part in parts:
        if part.delivery.frame is not None:
            by_format[frame.scan].append(part)
        elif _has_bytes(part):
            by_format[_format(part, context.options.format)].append(part)
    return [found for format_, alike in by_format.items() for found in format_(alike, context)]


def _has_bytes(part: Part) -> bool:
    try:
        return part.path.stat().st_size > 0
    except OSError as error:
        raise part.unreadable(f"the file cannot be read ({error.strerror}). Deliver it again.") from error


def _format(part: Part, declared: str | None) -> Format:
    path = PurePath(part.path.name.lower())
    suffix = (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix.lstrip(".")
    name = declared or _OTHER_SUFFIXES.get(suffix, suffix)
    if name not in FORMATS:
        raise part.unreadable(f"its name does not tell its format. Under `from`, set `format` to {', '.join(FORMATS)}.")
    return FORMATS[name]
