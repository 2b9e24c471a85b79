"""Rows in aligned columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

Cell = tuple[str, str]
"""Its text and its style."""
Rows = Sequence[Sequence[Cell]]

_GAP = "  "


def draw(console: "Console", headers: Sequence[str], rows: Rows, are_numbers: Sequence[bool]) -> None:
    """Rich's tables take half a millisecond a row, so they are kept for cells that need several lines."""
    from rich.cells import cell_len
    from rich.segment import Segment, Segments

    lines = [[(header, "bold") for header in headers], *rows]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*lines, strict=True)]
    width = sum(widths) + len(_GAP) * (len(widths) - 1)
    if width > console.width or any("\n" in text or "\t" in text for line in lines for text, _ in line):
        _draw_folded(console, headers, rows, are_numbers)
        return
    segments, rule = [], ("-" if console.options.ascii_only else "─") * width
    for line in lines:
        for place, (text, style) in enumerate(line):
            padding = " " * (widths[place] - cell_len(text))
            padded = _GAP * bool(place) + (padding + text if are_numbers[place] else text + padding)
            segments.append(Segment(padded, console.get_style(style) if style else None))
        segments.append(Segment(f"\n{rule}\n" if line is lines[0] else "\n"))
    console.print(Segments(segments), crop=False)


def _draw_folded(console: "Console", headers: Sequence[str], rows: Rows, are_numbers: Sequence[bool]) -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header, is_number in zip(headers, are_numbers, strict=True):
        table.add_column(Text(header), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(*cell) for cell in row))
    console.print(table)
