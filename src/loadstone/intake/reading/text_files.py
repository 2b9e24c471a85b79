"""Files as text, whatever their compression and encoding."""

import codecs
import errno
import gzip
import io
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO

from loadstone.intake.reading.limits import LONGEST_ROW, require_short_row, too_long
from loadstone.intake.reading.scans import Context, Part
from loadstone.model.errors import EngineError
from loadstone.model.source import Files


def row_limits(longest: int = LONGEST_ROW) -> str:
    """Arguments of DuckDB's CSV reader."""
    return f"max_line_size = {longest}, buffer_size = {4 * LONGEST_ROW}"


def _open_zstd(path: Path) -> Any:
    import pyarrow

    return pyarrow.input_stream(path, compression="zstd")


COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".zst": _open_zstd,
    ".zstd": _open_zstd,
}


@contextmanager
def open_bytes(part: Part) -> Iterator[IO[bytes]]:
    try:
        decompress = COMPRESSIONS.get(part.path.suffix.lower())
        with decompress(part.path) if decompress else part.path.open("rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise EngineError(f"The temporary folder has no room for {part.name}. TMPDIR moves it.") from error
        raise part.unreadable(f"the file cannot be read ({error}). Deliver it again, whole.") from error


@contextmanager
def open_text(part: Part, options: Files) -> Iterator[TextIO]:
    """Lines keep their endings."""
    encoding = "utf-8-sig" if _is_utf8(options) else options.encoding
    try:
        with open_bytes(part) as stream:
            yield io.TextIOWrapper(stream, encoding, newline="")
    except UnicodeError as error:
        found = ""
        if isinstance(error, UnicodeDecodeError):
            found = f", at {error.object[max(error.start - 20, 0) : error.end + 20]!r}"
        raise part.unreadable(
            f"the text is not {options.encoding or 'UTF-8'}{found}. "
            "Name its encoding under `from`, such as `encoding: windows-1252` or `encoding: utf-16`."
        ) from error


@contextmanager
def open_lines(part: Part, options: Files) -> Iterator[Iterator[str]]:
    """The lines of the text, none of which is held in memory if it is too long."""

    def lines(text: TextIO) -> Iterator[str]:
        for number, line in enumerate(iter(partial(text.readline, LONGEST_ROW + 1), ""), 1):
            if len(line) > LONGEST_ROW:
                raise too_long(part, number)
            yield line

    with open_text(part, options) as text:
        yield lines(text)


def blocks(path: Path) -> Iterator[bytes]:
    """Each ends with a line."""
    with path.open("rb") as file:
        while block := file.read(2**16) + file.readline(LONGEST_ROW):
            yield block


def require_short_lines(part: Part, options: Files) -> None:
    with open_lines(part, options) as lines:
        for number, line in enumerate(lines, 1):
            require_short_row(part, number, line)


def uncompressed_path(part: Part, context: Context) -> Path:
    if part.path.suffix.lower() not in COMPRESSIONS:
        return part.path
    path = context.scratch / f"plain-{part.number}"
    with open_bytes(part) as stream, path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path


def plain_path(part: Part, context: Context, has_lines: bool = True) -> Path:
    """The file itself if it is uncompressed UTF-8 with no byte-order mark, else a copy that is."""
    if _is_utf8(context.options) and part.path.suffix.lower() not in COMPRESSIONS:
        with open_bytes(part) as stream:
            if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                return part.path
    path = context.scratch / f"plain-{part.number}"
    with open_text(part, context.options) as text, path.open("w", encoding="utf-8", newline="") as copy:
        while block := text.read(LONGEST_ROW + 1):
            if has_lines and len(block) > LONGEST_ROW and "\n" not in block and "\r" not in block:
                require_short_lines(part, context.options)
            copy.write(block)
    return path


def _is_utf8(options: Files) -> bool:
    return codecs.lookup(options.encoding or "utf-8").name in ("utf-8", "utf-8-sig")
