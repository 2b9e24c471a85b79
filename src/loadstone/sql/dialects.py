"""How each warehouse spells names and values.

Loadstone writes its own statements in standard SQL. Where a warehouse spells that otherwise, they are respelled word by
word just before they are sent. Users' SQL is in the warehouse's dialect already, so it travels `verbatim`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string import ascii_lowercase, ascii_uppercase

_BY_SCHEME = {
    **dict.fromkeys(("postgresql", "postgres", "airflow"), "postgres"),
    **dict.fromkeys(("clickhouse", "chdb"), "clickhouse"),
    **{name: name for name in ("trino", "snowflake", "bigquery")},
}
_NAME, _TEXT = r'"[^"]*(?:""[^"]*)*"', r"'[^']*(?:''[^']*)*'"
_WORDS = re.compile(
    rf"""§(?P<verbatim>{_TEXT})
    |(?P<type>TIMESTAMP\ WITH\ TIME\ ZONE|TIMESTAMP|DATE)\ '(?P<time>[^']*?)(?:\+00:00)?'
    |(?P<text>{_TEXT})
    |(?P<name>{_NAME})(?:\.(?P<table>{_NAME}))?
    |(?P<phrase>chr\(0\)|\b(?:EXCEPT|INTERSECT)\ DISTINCT)
    |(?<!\.)\b(?P<alias>[a-z])\b""",
    re.VERBOSE,
)
_UPPER = str.maketrans(ascii_lowercase, ascii_uppercase)
_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


def _doubling(mark: str) -> Callable[[str], str]:
    return lambda text: mark + text.replace(mark, 2 * mark) + mark


def _escaping(mark: str) -> Callable[[str], str]:
    escapes = str.maketrans({"\\": "\\\\", mark: "\\" + mark, "\n": "\\n", "\r": "\\r"})
    return lambda text: mark + text.translate(escapes) + mark


@dataclass(frozen=True)
class Spelling:
    name: Callable[[str], str]
    text: Callable[[str], str]
    instant: str
    """Templates of literals. That of an instant is given its time in UTC."""
    timestamp: str = "TIMESTAMP '{}'"
    date: str = "DATE '{}'"
    time: str = "TIME '{}'"
    phrases: Mapping[str, str] = field(default_factory=dict)
    around_query: tuple[str, str] = "", ""
    """What stands before and after a user's query, so that it means what it would in an SQL editor."""
    folds_up: bool = False
    """Whether unquoted names stand for upper case ones, as Loadstone's must then be."""

    def own_name(self, name: str) -> str:
        return self.name(name.translate(_UPPER) if self.folds_up else name)

    def read_name(self, name: str) -> str:
        return name.translate(_LOWER) if self.folds_up else name

    def respelled(self, sql: str, tables: Mapping[str, str]) -> str:
        """`tables` has the text to write for some `schema.name`."""
        times = {"DATE": self.date, "TIMESTAMP": self.timestamp}

        def word(match: re.Match[str]) -> str:
            if match["verbatim"]:
                return _unquoted(match["verbatim"])
            if match["type"]:
                return times.get(match["type"], self.instant).format(match["time"])
            if match["text"]:
                return self.text(_unquoted(match["text"]))
            if match["name"]:
                parts = [_unquoted(part) for part in match.group("name", "table") if part]
                return (match["table"] and tables.get(".".join(parts))) or ".".join(map(self.own_name, parts))
            # Some engines take a column for the table whose alias it shares.
            return f"_load_{match[0]}" if match["alias"] else self.phrases.get(match[0], match[0])

        return _WORDS.sub(word, sql)


NAIVE_ZONE = "Etc/Universal"
"""ClickHouse has no time without a zone. This other name for UTC stands for none."""

SPELLINGS = {
    "clickhouse": Spelling(
        _escaping('"'),
        _escaping("'"),
        instant="toTimeZone(toDateTime64('{}', 6, 'UTC'), timezone())",
        timestamp=f"toDateTime64('{{}}', 6, '{NAIVE_ZONE}')",
        date="toDate32('{}')",
        time="toTime64('{}', 6)",
        phrases={"chr(0)": r"'\0'"},
        around_query=("SELECT * FROM (", "\n) SETTINGS prefer_column_name_to_alias = 0"),
    ),
    "trino": Spelling(
        _doubling('"'),
        _doubling("'"),
        instant="CAST(TIMESTAMP '{} UTC' AS timestamp(6) with time zone)",
        timestamp="CAST(TIMESTAMP '{}' AS timestamp(6))",
    ),
    "snowflake": Spelling(
        _doubling('"'),
        _escaping("'"),
        instant="CAST('{} +00:00' AS TIMESTAMP_LTZ)",
        timestamp="CAST('{}' AS TIMESTAMP_NTZ)",
        phrases={"EXCEPT DISTINCT": "EXCEPT", "INTERSECT DISTINCT": "INTERSECT"},
        folds_up=True,
    ),
    "bigquery": Spelling(_escaping("`"), _escaping("'"), instant="TIMESTAMP '{}+00:00'", timestamp="DATETIME '{}'"),
}


def dialect_of(url: str) -> str:
    """The name that sqlglot has for a warehouse's SQL."""
    return _BY_SCHEME.get(url.partition(":")[0], "duckdb")


def verbatim(text: str, dialect: str) -> str:
    """A piece of SQL in the warehouse's own dialect, to stand in a statement of Loadstone's."""
    return "§" + _doubling("'")(text) if text and dialect in SPELLINGS else text


def native(sql: str, dialect: str) -> str:
    """A piece of one of Loadstone's statements, to stand in a user's."""
    return SPELLINGS[dialect].respelled(sql, {}) if dialect in SPELLINGS else sql


def _unquoted(token: str) -> str:
    return token[1:-1].replace(2 * token[0], token[0])
