"""What can go wrong, each with its exit code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from loadstone.model.outcome import Outcome
from loadstone.model.secrets import with_urls_masked


class LoadstoneError(Exception):
    """A failure whose message says what happened, where, and the way out."""

    exit_code = 3

    def __str__(self) -> str:
        # A library's message may quote a URL, and this text goes on to the ledger.
        return with_urls_masked(super().__str__())


class Unreadable(LoadstoneError):
    """A delivery that cannot be turned into rows as it stands. It holds its table, and cannot be waived."""

    exit_code = 1

    def __init__(self, delivery_id: int, message: str) -> None:
        super().__init__(message)
        self.delivery_id = delivery_id


class Blocked(LoadstoneError):
    """Something of the user's in the warehouse, such as a view, is in the way of a change. It holds the table."""

    exit_code = 1


class NotPublished(LoadstoneError):
    """A load from Python was held, or failed."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome
        self.exit_code = outcome.exit_code


class ProjectError(LoadstoneError):
    """The declarations or the arguments are wrong."""

    exit_code = 2


class EngineError(LoadstoneError):
    """The warehouse or a source failed."""


class ChangedMeanwhile(EngineError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} changed while it was being read. Run again once it is whole.")


class DataError(EngineError):
    """A statement failed on a value, such as text that is no number."""


class StatementError(EngineError):
    """The engine refused a statement before running it: bad syntax, an unknown name, or mismatched types."""

    exit_code = 2


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that suggests the valid name closest to a wrong one."""
    names = sorted(valid)
    if close := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}" if names else ""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun.removesuffix('y') + 'ies' if noun.endswith('ry') else noun + 's'}"


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Say which part of a declaration the engine was running, should it fail."""
    try:
        yield
    except EngineError as error:
        raise type(error)(f"{place}: {error}") from error


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Around the import of a module whose libraries are optional."""
    try:
        yield
    except ImportError as error:
        raise ProjectError(f"{error.name} is not installed. Install Loadstone with its extra `{name}`.") from None
