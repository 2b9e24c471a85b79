"""What a project needs to know of its SQL before anything runs.

Parsing hundreds of queries would take longer than all the rest of an idle run. So a large project's outlines are kept
in the user's cache, by the digest of each text. Without that file, nothing is lost but time.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from xxhash import xxh3_128_hexdigest

from loadstone import sql

if TYPE_CHECKING:
    from loadstone.sql.query import Query

_WORTH_KEEPING = 20


class Outline(NamedTuple):
    tables: dict[str, int]
    """Those that a query reads, each with the first line that names it."""
    error: tuple[int, str] | None
    volatile: str | None


class Outlines:
    def __init__(self, root: Path | None = None) -> None:
        self._root = root
        self._used: dict[str, Any] = {}
        self._parsed: dict[tuple[str, str], Query] = {}

    def of_query(self, text: str, dialect: str) -> Outline:
        def outline() -> Outline:
            query = self.parse(text, dialect)
            return Outline(query.tables, query.error, query.volatile)

        return Outline(*self._recall(f"query {dialect} {text}", outline))

    def columns_in(self, expression: str, dialect: str) -> frozenset[str]:
        def columns() -> list[str]:
            from loadstone.sql.query import columns_in

            return sorted(columns_in(expression, dialect))

        return frozenset(self._recall(f"expression {dialect} {expression}", columns))

    def parse(self, text: str, dialect: str) -> "Query":
        # sqlglot takes a tenth of a second to import, and many runs do without it.
        from loadstone.sql.parameters import Parameters
        from loadstone.sql.query import Query

        if (text, dialect) not in self._parsed:
            # What a query reads is the same for every interval.
            plain = Parameters.of(text, dialect).bound({"start": "NULL", "end": "NULL"})
            self._parsed[text, dialect] = Query(plain, dialect)
        return self._parsed[text, dialect]

    def keep(self) -> None:
        if self._root and len(self._used) >= _WORTH_KEEPING and not self._used.keys() <= self._kept.keys():
            with suppress(OSError, RuntimeError):
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft = self._file.with_suffix(f".{uuid4().hex}")
                draft.write_text(json.dumps({_reader(): self._used}))
                draft.replace(self._file)

    def _recall(self, subject: str, work_out: Callable[[], Any]) -> Any:
        key = xxh3_128_hexdigest(subject.encode(errors="surrogatepass"))
        if key not in self._used:
            self._used[key] = self._kept[key] if key in self._kept else work_out()
        return self._used[key]

    @cached_property
    def _kept(self) -> dict[str, Any]:
        with suppress(OSError, RuntimeError, ValueError, KeyError, TypeError):
            return dict(json.loads(self._file.read_bytes())[_reader()]) if self._root else {}
        return {}

    @property
    def _file(self) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache / "loadstone" / f"{xxh3_128_hexdigest(os.fsencode(self._root or ''))}.json"


def _reader() -> str:
    """Names the code that reads SQL."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(sql.__file__).parent.glob("*.py")))
    return f"{version('sqlglot')} {xxh3_128_hexdigest(sources)}"
