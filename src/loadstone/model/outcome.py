"""How a load ended."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

Status = Literal["published", "unchanged", "held", "waiting", "failed"]


@dataclass(frozen=True)
class Finding:
    """A guard or check that failed."""

    rule: str
    """Its name, by which `--accept` waives it."""
    message: str
    remedy: str = ""
    """The setting that would allow it."""
    holds: bool = True
    waivable: bool = True
    delivery: int | None = None


@dataclass
class Outcome:
    table: str
    status: Status = "unchanged"
    load: int | None = None
    read: int = 0
    accepted: int = 0
    repeats: int = 0
    rejected: int = 0
    filtered: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    strategy: Literal["incremental", "full"] = "incremental"
    seconds: float = 0.0
    message: str = ""
    warnings: list[str] = field(default_factory=list)
    exit_code: int = field(default=0, repr=False)
    is_partial: bool = field(default=False, repr=False)
    """Whether only some intervals failed."""

    def as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.repr}


@dataclass(frozen=True)
class RunResult:
    loads: list[Outcome]

    @property
    def exit_code(self) -> int:
        codes = {load.exit_code for load in self.loads}
        # A wrong project comes first, as no retry can cure it.
        return 2 if 2 in codes else max(codes, default=0)

    def __getitem__(self, table: str) -> Outcome:
        """The table's last load."""
        return self.by_table[table][-1]

    @cached_property
    def by_table(self) -> dict[str, list[Outcome]]:
        found: dict[str, list[Outcome]] = {}
        for load in self.loads:
            found.setdefault(load.table, []).append(load)
        return found

    def as_dict(self) -> dict[str, Any]:
        return {"loads": [load.as_dict() for load in self.loads]}
