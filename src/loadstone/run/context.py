"""What all the loads of one run share."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from loadstone.engines.base import Engine
from loadstone.intake.storage import Storage
from loadstone.model.errors import LoadstoneError
from loadstone.model.schedule import Span
from loadstone.model.source import Delivery
from loadstone.project import Project
from loadstone.store.ledger import Ledger

if TYPE_CHECKING:
    from loadstone.intake.databases.extract import Extracts
    from loadstone.intake.databases.readers import Extract


class Progress(Protocol):
    def __call__(self, subject: str, doing: str | None, done: int = 0, total: int = 0) -> None:
        """Is told what is being done to a table, or None once that is over, and how many deliveries are through."""


def unwatched(subject: str, doing: str | None, done: int = 0, total: int = 0) -> None:
    pass


@dataclass(frozen=True)
class Run:
    project: Project
    engine: Engine
    ledger: Ledger
    now: datetime
    storage: Storage
    accept: set[str] = field(default_factory=set)
    discard: set[str] = field(default_factory=set)
    reread: set[str] = field(default_factory=set)
    force_incremental: bool = False
    """Take the incremental path even where computing in full would be faster."""
    is_mending: bool = False
    """Whether this is an undo or a repair, which takes no new deliveries."""
    given: Delivery | None = None
    """A delivery that is handed over, rather than found."""
    span: Span | None = None
    progress: Progress = unwatched
    extracts: "Extracts | None" = None
    """What the source databases gave. Only a run that loads reads them."""

    def extract(self, table: str) -> "Extract":
        found = (self.extracts or {})[table]
        if isinstance(found, LoadstoneError):
            raise found
        return found
