"""Which deliveries wait: the files that are new or changed since the ledger last saw them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from xxhash import xxh3_128

from loadstone.intake.patterns import Match, list_files
from loadstone.intake.storage import Storage
from loadstone.model.source import TAKEN, Delivery, File
from loadstone.model.table import Table


@dataclass
class Arrivals:
    waiting: list[Delivery] = field(default_factory=list)
    """In order of time and name. They have no ids yet."""
    early: list[str] = field(default_factory=list)
    """Files dated after the run's time."""
    restamped: list[Delivery] = field(default_factory=list)
    """Loaded deliveries whose files have another size or time, but the same content."""
    warnings: list[str] = field(default_factory=list)
    newest_again: Delivery | None = None
    """The newest loaded snapshot, if its files are all still there to be read again."""


@dataclass(frozen=True)
class Landing:
    """A table's files, beside the deliveries that it has had."""

    table: Table
    storage: Storage
    now: datetime
    zone: ZoneInfo
    past: Sequence[Delivery]

    def discover(self, pattern: str, moved: bool = False) -> Arrivals:
        """`moved` says that the pattern has changed, so that a loaded file may go by another name."""
        listing = list_files(pattern, self.storage, self.zone)
        arrivals = Arrivals(early=[m.name for m in listing.matches if m.time and m.time > self.now])
        if listing.strays:
            arrivals.warnings.append(
                f"Not loaded, as the name has no valid date where {pattern} has one: {', '.join(listing.strays[:5])}"
            )
        present = {match.name for match in listing.matches}
        groups: dict[object, list[Match]] = defaultdict(list)
        for match in listing.matches:
            if match.name not in arrivals.early:
                groups[match.time if self.table.snapshots else match.name].append(match)
        for matches in groups.values():
            delivery = self.delivery(matches)
            earlier = self._earlier(delivery) or (self._namesakes(delivery, present) if moved else [])
            if same := next((other for other in earlier if _has_all_of(other, delivery)), None):
                if (restamped := _restamped(same, delivery)).files != same.files:
                    arrivals.restamped.append(restamped)
                if delivery.fingerprint == same.fingerprint and self._published and same is self._published[-1]:
                    arrivals.newest_again = replace(delivery, time=same.time, replaces=same)
            else:
                arrivals.waiting.append(self.placed(delivery, present))
        arrivals.waiting.sort(key=lambda delivery: (delivery.time, delivery.name))
        return arrivals

    def delivery(self, matches: Sequence[Match]) -> Delivery:
        first, files = matches[0], tuple(self._with_digest(match.file) for match in matches)
        name = first.name if len(files) == 1 else f"{first.name} and {len(files) - 1} more"
        fingerprint = xxh3_128(" ".join(sorted(file.digest for file in files)).encode()).hexdigest()
        return Delivery(0, name, first.time or self.now, first.time is not None, first.until, fingerprint, files)

    def placed(self, delivery: Delivery, present: set[str]) -> Delivery:
        """The delivery, with what it replaces and any reason to doubt it."""
        table, at_its_time = self.table, self._by_time[delivery.time]
        if table.snapshots or delivery.dated:
            same = (other for other in at_its_time if table.snapshots or (other.dated and other.name == delivery.name))
            delivery.replaces = next(same, None)
        gone = [file.name for other in at_its_time for file in other.files if file.name not in present]
        if delivery.dated and delivery.files and gone and (table.snapshots or not (table.key or delivery.replaces)):
            effect = "drop the rows of" if table.snapshots else "double the rows of"
            delivery.doubt = f"{delivery.name} could {effect} {gone[0]}, which was loaded for that date and is gone"
        was_loaded = any(other.status == "published" for other in self._by_name[delivery.name])
        if table.kind == "append" and was_loaded and delivery.files and not delivery.dated:
            delivery.doubt = f"{delivery.name} has changed since it was loaded, and all its rows would be added again"
        return delivery

    def _earlier(self, delivery: Delivery) -> list[Delivery]:
        """The last published delivery of its identity, and those discarded or undone since."""
        same = self._by_name[delivery.name]
        if self.table.snapshots:
            same = [other for other in self.past if other.time == delivery.time or not delivery.dated]
        last = max((other.id for other in same if other.status == "published"), default=0)
        return [other for other in same if other.id == last or (other.id > last and other.status in TAKEN)]

    def _namesakes(self, delivery: Delivery, present: set[str]) -> list[Delivery]:
        gone = (other for other in self._published if other.name not in present)
        return [other for other in gone if not delivery.dated or other.time == delivery.time]

    @cached_property
    def _published(self) -> list[Delivery]:
        return sorted((d for d in self.past if d.status == "published"), key=lambda delivery: delivery.time)

    @cached_property
    def _by_time(self) -> dict[datetime, list[Delivery]]:
        by_time = defaultdict(list)
        for delivery in self._published:
            by_time[delivery.time].append(delivery)
        return by_time

    @cached_property
    def _by_name(self) -> dict[str, list[Delivery]]:
        by_name = defaultdict(list)
        for delivery in self.past:
            by_name[delivery.name].append(delivery)
        return by_name

    @cached_property
    def _digests(self) -> dict[File, str]:
        return {file.stamp: file.digest for delivery in self.past for file in delivery.files}

    def _with_digest(self, file: File) -> File:
        return replace(file, digest=self._digests.get(file) or self.storage.place_of(file.name).digest(file))


def _restamped(earlier: Delivery, delivery: Delivery) -> Delivery:
    if earlier.fingerprint == delivery.fingerprint:
        return replace(earlier, name=delivery.name, files=delivery.files)
    left = {file.name: file for file in delivery.files}
    return replace(earlier, files=tuple(left.get(file.name, file) for file in earlier.files))


def _has_all_of(earlier: Delivery, delivery: Delivery) -> bool:
    """Whether nothing is new. The removal of a loaded file starts nothing."""
    had = {(file.name, file.digest) for file in earlier.files}
    return earlier.fingerprint == delivery.fingerprint or all((f.name, f.digest) in had for f in delivery.files)
