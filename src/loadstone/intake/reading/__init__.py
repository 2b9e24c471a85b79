"""Turns a batch of deliveries into typed rows inside DuckDB."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from loadstone.engines.duckdb import DuckDB
from loadstone.engines.scratch import scratch_folder
from loadstone.intake.reading.batch import Batch
from loadstone.intake.reading.cells import cells_of
from loadstone.intake.reading.inference import infer
from loadstone.intake.reading.names import Names, present_columns, refuse_nameless_values
from loadstone.intake.reading.places import located
from loadstone.intake.reading.scans import Context, Part
from loadstone.intake.reading.settings import pinned_types, reading_options
from loadstone.model.errors import Unreadable
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.model.types import UNTYPED, Columns

__all__ = ["Reading", "read"]


@dataclass(frozen=True)
class Reading:
    rows: str
    """A relation of every row read: `columns`, then DELIVERY, ROW, PROBLEM, UNREAD and RAW."""
    columns: Columns
    """The known columns, widened, and the new ones."""
    present: dict[int, tuple[str, ...]]
    """By delivery id, the columns that all of its files have; in JSON, those that any row has."""
    sparse: set[int]
    """The deliveries in JSON, whose rows may omit fields."""
    _batch: Batch = field(repr=False)

    def locate(self, rejects: str) -> str:
        """Some of `rows`, told by their ROW, with `_load_file` and `_load_line` added."""
        return located(self._batch, self.rows, rejects)


def read(
    engine: DuckDB, table: Table, deliveries: Sequence[Delivery], known: Columns, needed: Collection[str]
) -> Reading:
    """Raises `Unreadable` for the earliest delivery that cannot be read as it stands."""
    try:
        with closing(engine.session()) as probe, scratch_folder() as scratch:
            context = Context(engine, probe, reading_options(table, probe), scratch)
            return _read(context, table, _parts(deliveries), known, needed)
    except Unreadable as error:
        # An earlier delivery may have a fault of a kind that is looked for later.
        if earlier := deliveries[: [delivery.id for delivery in deliveries].index(error.delivery_id)]:
            with engine.staging():
                read(engine, table, earlier, known, needed)
        raise


def _read(context: Context, table: Table, parts: Sequence[Part], known: Columns, needed: Collection[str]) -> Reading:
    from loadstone.intake.reading import formats

    pinned = pinned_types(table, context.probe)
    scans = formats.scan(parts, context)
    names = Names(table, [*known, *needed])
    present = dict.fromkeys((part.delivery.id for part in parts), ()) | present_columns(scans, names)
    for scan in scans:
        refuse_nameless_values(context.engine, scan, names)
    named = [(scan, cells_of(scan, names, context.options)) for scan in scans]
    batch = Batch(context.engine, parts, named, pinned, table.exclude)
    found = [*known, *filter(None, names.of_header.values())]
    columns, rows = infer(batch, {name: pinned.get(name) or known.get(name, UNTYPED) for name in found})
    sparse = {part.delivery.id for scan in scans if scan.is_json for part in scan.headers}
    return Reading(rows, columns, present, sparse, batch)


def _parts(deliveries: Sequence[Delivery]) -> list[Part]:
    parts: list[Part] = []
    for delivery in deliveries:
        if delivery.frame is not None:
            parts.append(Part(len(parts), delivery, delivery.name, Path()))
        for path in delivery.spool or ():
            parts.append(Part(len(parts), delivery, delivery.name, path))
        for file, path in zip(delivery.files, delivery.paths, strict=True):
            parts.append(Part(len(parts), delivery, file.name, path))
    return parts
