"""Where files lie: in a folder, or in S3. Once they are listed and at hand, nothing tells the two apart."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from threading import Lock
from typing import Protocol

from loadstone.intake.storage.folder import Folder
from loadstone.model.errors import ChangedMeanwhile, needing_extra
from loadstone.model.source import S3, Delivery, File


class Place(Protocol):
    def find(self, wildcards: str) -> list[File]:
        """The files that a glob names, with no digests."""

    def as_they_are(self, names: Sequence[str]) -> list[File]:
        """At least those of the named files that are still there, with no digests."""

    def digest(self, file: File) -> str: ...

    def on_disk(self, file: File) -> AbstractContextManager[Path]: ...


class Storage:
    """The places that one run reads from. Closing it removes whatever was downloaded."""

    def __init__(self, root: Path) -> None:
        self._folder = Folder(root)
        self._buckets: Place | None = None
        self._connecting = Lock()
        self._on_close = ExitStack()

    def close(self) -> None:
        self._on_close.close()

    def place_of(self, name: str) -> Place:
        if not name.startswith(S3):
            return self._folder
        with self._connecting:
            if self._buckets is None:
                with needing_extra("s3"):
                    from loadstone.intake.storage import s3
                self._buckets = self._on_close.enter_context(s3.connect(name))
            return self._buckets

    @contextmanager
    def at_hand(self, deliveries: Sequence[Delivery]) -> Iterator[None]:
        """Within the block, the deliveries have `paths`."""
        with ExitStack() as held:
            for delivery in deliveries:
                delivery.paths = tuple(held.enter_context(self.place_of(f.name).on_disk(f)) for f in delivery.files)
            yield

    def require_unchanged(self, deliveries: Sequence[Delivery]) -> None:
        if files := [file for delivery in deliveries for file in delivery.files]:
            present = set(self.place_of(files[0].name).as_they_are([file.name for file in files]))
            for file in files:
                if file.stamp not in present:
                    raise ChangedMeanwhile(file.name)
