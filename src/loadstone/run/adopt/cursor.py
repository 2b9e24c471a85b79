"""How far the old table has taken its source: `--cursor`."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation

from loadstone.model.errors import ProjectError, plural
from loadstone.model.fields import instant
from loadstone.model.source import Database, Delivery, Position
from loadstone.model.table import Table
from loadstone.model.types import INSTANT, Columns, digits, is_time, snake_case
from loadstone.run.agenda import discover
from loadstone.run.context import Run
from loadstone.run.redeclared import Redeclared


def position(run: Run, source: Database, columns: Columns, written: str) -> Position:
    name = snake_case(source.cursor or "")
    type_ = columns.get(name, "")
    if is_time(type_):
        moment = _moment(run, written)
        # The source is asked in UTC for an instant, and as written for any other time.
        clock = moment.astimezone(UTC if type_ == INSTANT else run.project.settings.zone)
        return Position(source.origin, {"high": str(clock.replace(tzinfo=None))})
    if not digits(type_):
        raise ProjectError(f"--cursor needs to know if {name} is a number or a time. Declare its type under `columns`.")
    try:
        if Decimal(written).is_finite():
            return Position(source.origin, {"high": written})
    except InvalidOperation:
        pass
    raise ProjectError(f"The cursor {name} is a number, and --cursor {written} is none.")


def covered(run: Run, table: Table, written: str | None) -> tuple[datetime | None, list[Delivery]]:
    """The time up to which the old table has the files or intervals, and those of them that are there to be taken."""
    if not (table.files or table.by_interval):
        if written is not None:
            raise ProjectError(
                f"--cursor is for a table of files, of intervals or with a `cursor`, unlike {table.name}."
            )
        return None, []
    if written is None and table.kind != "append":
        return None, []
    waiting = discover(run, table, Redeclared()).waiting
    if written is None:
        if waiting:
            raise ProjectError(
                f"{table.name} has {plural(len(waiting), 'delivery')} to load, from {waiting[0].name} on, which would "
                "double any rows that the old table has of them. Give the date of the last that it has as --cursor, "
                "or an earlier date if it has none."
            )
        return None, []
    until = _moment(run, written, is_whole_day=not (table.files and "{date}" in table.files.files))
    if until > run.now + timedelta(days=1):
        raise ProjectError(f"--cursor {written} is yet to come.")
    until = min(until, run.now)
    return until, [delivery for delivery in waiting if _came(delivery) <= until]


def _came(delivery: Delivery) -> datetime:
    if delivery.dated:
        return delivery.time
    return datetime.fromtimestamp(max(file.modified for file in delivery.files) / 1e9, UTC)


def _moment(run: Run, written: str, is_whole_day: bool = False) -> datetime:
    try:
        if is_whole_day and len(written) <= len("2026-01-31"):
            return instant(datetime.combine(date.fromisoformat(written), time.max), run.project.settings.zone)
        return instant(datetime.fromisoformat(written), run.project.settings.zone)
    except (ValueError, OverflowError):
        raise ProjectError(
            f"--cursor {written} is not a time. Write it like 2026-01-31, or 2026-01-31T09:00."
        ) from None
