"""A program that copies one sheet as text: each row's part, flaw and remains, then its cells.

It imports nothing of Loadstone's, so that it starts quickly.
"""

import csv
import json
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

_BARE_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str"[^>]*><f[^>]*>(?:[^<]*</f>)?<v)[^>]*>'
    rb"<f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>"
)
"""Its result was never saved, and calamine would take it for an empty cell. An empty text is a result."""


class Task(NamedTuple):
    workbook: str
    copy: str
    part: int
    sheet: str | None
    header_line: int
    decimal: str
    null_text: Sequence[str]
    most_bytes: int
    most_columns: int
    longest_row: int


class Refusal(Exception):
    """A cause, and perhaps a row's number."""


def copy_sheet(task: Task) -> dict[str, Any]:
    rows = _filled_rows(_sheet(task), task.header_line)
    _, header = next(rows, (0, []))
    if not header and task.header_line > 1:
        raise Refusal(f"the sheet ends before row {task.header_line}, which is its `header_line`.")
    headers = [_text(cell, task.decimal) for cell in header]
    if len(headers) > task.most_columns:
        return {"headers": headers}
    runs: list[list[int]] = []
    with Path(task.copy).open("w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy)
        for line, row in rows:
            cells, flaws = [_text(cell, task.decimal) for cell in row], []
            for place, cell in enumerate(row):
                if (flaw := _flaw(cell)) and cells[place] not in task.null_text:
                    # As a key, the cell's text would pass for that of another row.
                    flaws.append(f"{headers[place]}: {cells[place]!r} {flaw}")
                    cells[place] = ""
            if len("".join(cells).encode()) > task.longest_row:
                raise Refusal(f"the row is longer than {task.longest_row // 2**20} MB. Deliver it as Parquet.", line)
            writer.writerow([task.part, "; ".join(flaws), "", *cells])
            if not runs or runs[-1][1] != line:
                runs.append([line, line])
            runs[-1][1] += 1
    return {"headers": headers, "runs": runs}


def _sheet(task: Task) -> CalamineSheet:
    try:
        with ZipFile(task.workbook) as archive, Path(task.workbook).open("rb") as file:
            if sum(member.file_size for member in archive.infolist()) > task.most_bytes:
                raise Refusal(f"it unpacks to over {task.most_bytes // 2**30} GB. Save the sheet as CSV.")
            sheet = _chosen(CalamineWorkbook.from_filelike(file), task.sheet)
            _refuse_bare_formulas(archive, sheet.name, task.header_line)
            return sheet
    except (Refusal, MemoryError, KeyboardInterrupt):
        raise
    # Damage shows as an error of zip, zlib, XML or calamine, or as a panic, which is no Exception.
    except BaseException as error:
        if "Cell limit" in str(error):
            raise Refusal(f"{error}. Delete any stray cell far from the table, or save the sheet as CSV.") from error
        raise Refusal(
            f"this is not a sound xlsx workbook ({str(error)[:200]}). "
            "Save it as .xlsx with no password, or set `format` under `from`."
        ) from error


def _chosen(workbook: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    def load(name: str) -> CalamineSheet:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)

    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    if wanted is not None:
        for name in names:
            if name.casefold() == wanted.casefold():
                return load(name)
        raise Refusal(f"it has no sheet {wanted!r}. Under `from`, set `sheet` to {' or '.join(map(repr, names))}.")
    visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    filled = visible if len(visible) == 1 else [name for name in visible if load(name).start]
    if filled[1:]:
        raise Refusal(f"several sheets have data. Under `from`, set `sheet` to {' or '.join(map(repr, filled))}.")
    return load((filled or names)[0])


def _refuse_bare_formulas(archive: ZipFile, name: str, header_line: int) -> None:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    (id_,) = (v for sheet in sheets if sheet.get("name") == name for k, v in sheet.items() if k.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    (target,) = (link.attrib["Target"] for link in links if link.get("Id") == id_)
    with archive.open(posixpath.join("/xl", target).lstrip("/")) as xml:
        block = b""
        # Blocks overlap by more than the longest formula.
        while more := xml.read(2**22):
            block = block[-(2**16) :] + more
            for column, row in _BARE_FORMULA.findall(block) if b"<f" in block else ():
                if int(row) >= header_line:
                    cause = f"the formula in {(column + row).decode()} has no saved result."
                    raise Refusal(f"{cause} Open the workbook in a spreadsheet program, and save it.", int(row))


def _filled_rows(sheet: CalamineSheet, first: int) -> Iterator[tuple[int, Sequence[object]]]:
    rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True) if sheet.start else ()
    return ((line, row) for line, row in enumerate(rows, 1) if line >= first and row.count("") < len(row))


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # A spreadsheet has 15 digits. What follows them, as in 0.1 + 0.2, is the noise of binary fractions.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else f"{cell:.15g}".replace(".", decimal)
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours:02}{str(rest)[1:].rstrip('0') if rest.microseconds else str(rest)[1:]}"
    return cell.value if isinstance(cell, CellError) else str(cell)


def _flaw(cell: object) -> str | None:
    if isinstance(cell, CellError):
        return "is a spreadsheet's error (to take it for no value, list it in `null_text`)"
    if isinstance(cell, float) and abs(cell) >= 2**53 and float(f"{cell:.15g}") != cell:
        return "has more digits than a spreadsheet keeps (save such numbers as text)"
    return None


def _cap_memory(most_bytes: int) -> None:
    # Not every system has such caps, and one that is lower already stays.
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))


def main() -> None:
    task = Task(*json.load(sys.stdin))
    _cap_memory(task.most_bytes)
    try:
        answer = copy_sheet(task)
    except Refusal as refusal:
        answer = {"refusal": refusal.args}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
