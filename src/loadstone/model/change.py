"""What passes between the steps of a load. Rows are named by relations, and stay in the engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from loadstone.model.source import Delivery


@dataclass(frozen=True)
class Accepted:
    """The rows that a load takes: at most one for each delivery, key and version."""

    rows: str
    deliveries: list[Delivery]
    retracted: list[Delivery] = field(default_factory=list)
    """Earlier deliveries that no longer count."""
    rejected_keys: str | None = None
    """The key and delivery of each rejected row whose key can be read."""
    one_per_key: bool = True
    """Whether no delivery has two versions of a key."""
    within: Callable[[str], str] | None = None
    """For a part of a query's result: cuts a relation of stored rows down to that part."""
    at_edge: bool = False
    """Whether the rows are still outside the warehouse."""
    resent: bool = False
    """Whether the source sends old rows again as a matter of course."""


@dataclass(frozen=True)
class Thaw:
    """Rows whose frozen values are let go."""

    keys: str | None = None
    """None stands for all that the load touches."""
    rows: str | None = None
    """Rows like the stored ones, with the values to freeze instead of the newest."""


@dataclass(frozen=True)
class Swap:
    """Rows to remove and rows to add. Every stored row that equals a removed one on `identity` is among them."""

    removed: str | None = None
    added: str | None = None
    identity: tuple[str, ...] = ()
    nullable: tuple[str, ...] = ()

    def of(self, removed: str | None, added: str | None) -> "Swap":
        return Swap(removed, added, self.identity, self.nullable)


@dataclass(frozen=True)
class Closing:
    """Current versions that a load ends, and does nothing else to. They are changed in place, and never read."""

    keys: str
    at: datetime
    opened: int
    """How many versions the load opens."""
    replaced: int
    """How many of those take the place of a closed one."""
    closed: int


@dataclass(frozen=True)
class Impact:
    """What a snapshot, or a replacement, does to the rows that were there."""

    delivery: Delivery
    before: int
    deleted: int
    after: int


@dataclass(frozen=True)
class Draft:
    """The stored rows that a load reaches, and those that should stand in their place."""

    old: str
    new: str
    whole: bool = False
    """Whether it reaches every row."""
    aside: Swap = Swap()
    repeats: int = 0
    impacts: list[Impact] = field(default_factory=list)
    is_staged: bool = False
    """Whether `old` is a copy, which stays as it is while the table is written."""
    one_per_key: bool = False
    """Whether `new` is known to have no key twice."""
    at_edge: bool = False
    """Whether all these rows are outside the warehouse."""
    numbered_to: int | None = None
    """If the rows of a new table come with their surrogates: the last that is used."""
    closing: Closing | None = None
    """If it is given, `new` has only versions that open, and there is no `old` to compare them with."""


@dataclass(frozen=True)
class Change:
    """All that a load does to one table."""

    rows: Swap = Swap()
    written: str | None = None
    """The added rows whose values are new, which are those that checks judge."""
    whole: str | None = None
    """If `rows.added` is the whole table: the staged table that is to take the published one's place."""
    added: int = 0
    removed: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    last_surrogate: int = 0
    aside: Swap = Swap()
    closing: Closing | None = None
    """Its rows count among the added and the removed, but are not among `rows`."""
