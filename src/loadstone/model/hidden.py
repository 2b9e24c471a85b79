"""Bookkeeping columns, and the names that history adds."""

from enum import StrEnum

from loadstone.model.types import BOOLEAN, INSTANT

PREFIX = "_load_"
SCHEMA = "_loadstone"
"""Where Loadstone keeps its own tables."""

LOAD_ID = "_load_id"
LOAD_TS = "_load_ts"
REV = "_load_rev"
"""The last load to touch the row in any way."""
REV_TO = "_load_rev_to"
"""In a journal: the load that removed the row."""
REV_OPEN = "_load_rev_open"
"""In a version that was closed in place: the last load to touch it before that."""
DELIVERY = "_load_delivery"
AT = "_load_at"
"""The time of the row's delivery."""
MARK = "_load_mark"
HASH = "_load_hash"
SINCE = "_load_since"
"""For some tables with a cursor or a stream: a first column of the version, which Loadstone fills in."""

# These exist only while a load is staged.
ROW = "_load_row"
"""A number that orders the rows of one delivery as they came."""
PROBLEM = "_load_problem"
UNREAD = "_load_unread"
RAW = "_load_raw"
FILTERED = "_load_filtered"
FAILED = "_load_failed"
"""The check that rejects the row."""

VALID_FROM, VALID_TO, IS_CURRENT = PERIOD = ("valid_from", "valid_to", "is_current")
PERIOD_TYPES = {VALID_FROM: INSTANT, VALID_TO: INSTANT, IS_CURRENT: BOOLEAN}


class Mark(StrEnum):
    """What a row of a table or its aside says about its key."""

    ROW = "row"
    DELETED = "deleted"
    """A row that meets the `deleted` condition."""
    ABSENT = "absent"
    """A snapshot, or a source database, no longer has the key."""
    UNSEEN = "unseen"
    """A snapshot says nothing about the key, because of a rejected row."""
    BLEND = "blend"
    """Not an observation: a published row that differs from how it came. The original is in the aside."""


def matches(lookup: str) -> str:
    """The column that counts the rows which a lookup found: 0, 1, or 2 for several."""
    return f"{PREFIX}matches_{lookup}"


def is_hidden(column: str) -> bool:
    return column.lower().startswith(PREFIX)
