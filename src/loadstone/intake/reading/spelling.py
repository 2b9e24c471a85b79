"""How values are written as text, and which types hold them exactly.

DuckDB's casts round, truncate and take `0x10` for a number, so a pattern vouches for the text first.
*Strictly*, text is a value only if nothing written would be lost; a declared type also takes `007`, ` 5` or `yes`.
"""

import re

from loadstone.model.types import BOOLEAN, DATE, DOUBLE, FLOATS, INSTANT, TIMESTAMP, digits
from loadstone.sql.text import literal

TIME = "TIME"
JSON = "JSON"
CLOCKS = {
    TIMESTAMP: (TIMESTAMP, 6),
    INSTANT: (INSTANT, 6),
    TIME: (TIME, 6),
    "TIMESTAMP_NS": (TIMESTAMP, 9),
    "TIMESTAMPTZ_NS": (INSTANT, 9),
    "TIME_NS": (TIME, 9),
    "TIMESTAMP_MS": (TIMESTAMP, 3),
    "TIMESTAMP_S": (TIMESTAMP, 0),
}
"""Types with a time of day: the usual type of their family, and the places of a second that they keep."""

_WHOLE = r"-?(?:0|[1-9]\d*)"
# Without a point or a sign, 12E3 is more likely a code.
NUMBER = rf"{_WHOLE}(?:\.\d+(?:[eE][-+]?\d{{1,3}})?|[eE][-+]\d{{1,3}})?"
_ANY_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_DAY = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-\d\d-\d\d"
_OFFSET = r"(?:Z|[-+](?:[01]\d|2[0-3])(?::?[0-5]\d)?| UTC)"
_MINUTE = r"(?:[01]\d|2[0-3]):\d\d"
_MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_LOCAL_DAYS = (
    r"[0-3]?\d/[0-3]?\d/(?:\d\d)?\d\d",
    r"[0-3]?\d[-.][0-3]?\d[-.][12]\d{3}",
    r"[12]\d{3}/[01]?\d/[0-3]?\d",
    r"[12]\d{3}\.[01]\d\.[0-3]\d",
    rf"[0-3]?\d[- /]{_MONTH}[- /](?:[12]\d)?\d\d",
    rf"{_MONTH} [0-3]?\d,? [12]\d{{3}}",
)
LOCAL_DATE = rf"(?:{'|'.join(_LOCAL_DAYS)})(?:,? \d\d?:\d\d[\d:.]* ?(?i:[ap]m)?)?"
_THOUSANDS = {",": ",", ".": "[.]", " ": "[ \u00a0\u202f]", "'": "[\\x27\u2019]"}


def _grouped(*signs: str) -> str:
    return rf"-?[1-9]\d{{0,2}}(?:(?:{'|'.join(_THOUSANDS[sign] for sign in signs)})\d{{3}})+"


# With no fraction, groups between points or spaces are more likely an address or a phone number.
LOCAL_NUMBER = "|".join(
    [
        rf"{_WHOLE},\d+",
        _grouped(",") + r"(?:\.\d+)?",
        _grouped(".", " ", "'") + r",\d+",
        _grouped(" ", "'") + r"\.\d+",
    ]
)


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, '{pattern}')"


def is_number(type_: str) -> bool:
    return type_ in FLOATS or digits(type_) is not None


def whole_digits(number: str) -> str:
    return rf"greatest(length(regexp_extract({number}, '^-?0*(\d*)', 1)) + {_exponent(number)}, 0)"


def places(number: str) -> str:
    return rf"greatest(length(regexp_extract({number}, '\.(\d*)', 1)) - {_exponent(number)}, 0)"


def _exponent(number: str) -> str:
    return rf"coalesce(TRY_CAST(regexp_extract({number}, '[eE](.*)', 1) AS INTEGER), 0)"


def value_of(text: str, type_: str, strictly: bool) -> str:
    """The value that some text spells, or NULL if the type cannot hold it exactly."""
    if size := digits(type_):
        return _exact_number(text, type_, size[1], strictly)
    if type_ == BOOLEAN and strictly:
        return f"CASE lower({text}) WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END"
    text = text if strictly else f"trim({text})"
    value = f"TRY_CAST({text} AS {type_})"
    if type_ in FLOATS:
        fits = f"{matches(text, NUMBER if strictly else _ANY_NUMBER)} AND isfinite({value})"
        exact = f"TRY_CAST({value} AS HUGEINT) = TRY_CAST({text} AS HUGEINT)"
        fits += f" AND (NOT {matches(text, '[-+]?[0-9]+')} OR {exact})"
        fits += f" OR {matches(text, '(?i)nan|[-+]?inf(?:inity)?')}"
    elif pattern := _pattern(type_, strictly):
        fits = matches(text, pattern)
    elif type_.endswith("]") and digits(type_.partition("[")[0]):
        doubles = DOUBLE + type_[type_.index("[") :]
        fits = f"CAST({value} AS {doubles}) = try(CAST({text} AS {doubles}))"
    else:
        return f"try(CAST({text} AS {type_}))"
    return f"CASE WHEN {fits} THEN {value} END"


def _exact_number(text: str, type_: str, scale: int, strictly: bool) -> str:
    usual = matches(text, _WHOLE + (rf"(?:\.\d{{1,{scale}}})?" if scale else ""))
    unusual = (
        f"{matches(text, NUMBER)} AND {places(text)} <= {scale}" if strictly else matches(text, f" *{_ANY_NUMBER} *")
    )
    # DuckDB's cast can lose digits of a number with an exponent, so the point is moved in the text.
    pieces = rf"regexp_extract({text}, '^ *[+]?(-?)(\d*)\.?(\d*)[eE]?([-+]?\d*)', ['sign', 'whole', 'part', 'power'])"
    padded = "repeat('0', 40) || n.whole || n.part || repeat('0', 80)"
    point = "40 + length(n.whole) + coalesce(TRY_CAST(n.power AS INTEGER), 0)"
    moved = f"""list_transform([{pieces}], lambda n: list_transform([{point}], lambda point:
        CASE WHEN point BETWEEN 1 AND length({padded}) - {scale} AND rtrim(({padded})[point + {scale + 1}:], '0') = ''
        THEN n.sign || ({padded})[:point] || '.' || ({padded})[point + 1:point + {scale}] END)[1])[1]"""
    return f"TRY_CAST(CASE WHEN {usual} THEN {text} WHEN {unusual} THEN {moved} END AS {type_})"


def _pattern(type_: str, strictly: bool) -> str | None:
    if type_ == DATE:
        clock = "" if strictly else r"(?:[T ]00:00(?::00(?:\.0+)?)?)?"
    elif type_ in CLOCKS:
        family, kept = CLOCKS[type_]
        seconds = rf":\d\d(?:\.\d{{1,{kept}}}0*)?" if kept else r":\d\d(?:\.0+)?"
        if family == TIME:
            return _MINUTE + seconds if strictly else rf"\d?\d:\d\d(?:{seconds})?"
        offset = _OFFSET + ("" if strictly else "?") if family == INSTANT else ""
        clock = f"(?:[T ]{_MINUTE}(?:{seconds})?{offset})?"
    else:
        return None
    return _DAY + clock if strictly else rf"(?:{_DAY}|[1-9]\d{{3}}[-/]\d\d?[-/]\d\d?){clock}|-?infinity"


def as_number(text: str, decimal: str, thousands: str | None) -> str:
    """Text with the declared signs, spelled with a point and no groups. Signs that stand elsewhere make no number."""
    if thousands:
        is_grouped = matches(text, rf"{_grouped(thousands)}(?:[{decimal}]\d+)?")
        text = f"CASE WHEN {is_grouped} THEN regexp_replace({text}, '{_THOUSANDS[thousands]}', '', 'g') ELSE {text} END"
    return f"translate({text}, ',.', '.,')" if decimal == "," else text


def as_iso(text: str, date_format: str | None) -> str:
    """Text in the declared format, spelled the ISO way. A format with no time of day may be followed by one."""
    if not date_format:
        return text
    if re.search("%-?[HIcXT]", date_format):
        spellings = [f"try_strptime({text}, {literal(date_format)})"]
    else:
        timed = ", ".join(literal(f"{date_format} %H:%M{rest}") for rest in ("", ":%S", ":%S.%f"))
        spellings = [f"CAST(try_strptime({text}, {literal(date_format)}) AS DATE)", f"try_strptime({text}, [{timed}])"]
    # strptime would take 03/04/01 for the year 1, and `epoch` for a date.
    has_year = rf"regexp_matches({text}, '\d{{{4 if '%Y' in date_format else 2}}}')"
    iso = ", ".join(f"CAST({spelling} AS VARCHAR)" for spelling in spellings)
    return f"CASE WHEN {has_year} THEN coalesce({iso}, {text}) ELSE {text} END"
