"""What makes a query's result change while its inputs stand still, and how the clock is stopped."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from sqlglot import exp

from loadstone.sql.dialects import SPELLINGS, verbatim
from loadstone.sql.syntax import Edit, function_name, span
from loadstone.sql.text import literal

_CLOCKS = {
    **dict.fromkeys(("now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"), "TIMESTAMPTZ"),
    **dict.fromkeys(("statement_timestamp", "clock_timestamp"), "TIMESTAMPTZ"),
    **dict.fromkeys(("current_date", "today"), "DATE"),
    **dict.fromkeys(("localtimestamp", "current_localtimestamp"), "TIMESTAMP"),
    **dict.fromkeys(("current_time", "get_current_time"), "TIMETZ"),
    **dict.fromkeys(("localtime", "current_localtime"), "TIME"),
    **dict.fromkeys(("now64", "nowinblock", "getdate", "systimestamp"), "TIMESTAMPTZ"),
    **dict.fromkeys(("current_datetime", "sysdate", "utctimestamp", "utc_timestamp"), "TIMESTAMP"),
    **dict.fromkeys(("curdate", "yesterday"), "DATE"),
}
_IN_UTC = ("sysdate", "utctimestamp", "utc_timestamp")
_UNSTEADY = {
    *("random", "setseed", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval", "currval", "setval"),
    *("current_setting", "getvariable", "txid_current", "current_query", "current_query_id"),
    *("current_connection_id", "current_transaction_id", "reservoir_quantile", "stats"),
    *("timeofday", "lastval", "random_normal", "uuid_generate_v1", "uuid_generate_v4", "gen_random_bytes"),
    *("uuid_string", "generate_uuid", "shuffle", "arrayshuffle", "uniform", "normal", "zipf", "seq4", "seq8"),
}
_UNSTEADY_FAMILIES = ("rand", "generateuuid", "generateulid", "generatesnowflake", "dictget", "dicthas", "joinget")
_STEADY_TABLE_FUNCTIONS = {
    *("range", "generate_series", "generate_subscripts", "unnest", "repeat", "repeat_row", "json_tree"),
    *("regexp_matches", "regexp_split_to_table", "string_to_table", "numbers", "flatten", "split_to_table"),
    *(
        f"{type_}_{parts}"
        for type_ in ("json", "jsonb")
        for parts in ("each", "each_text", "array_elements", "array_elements_text", "object_keys", "to_recordset")
    ),
}
_CLOCK_WORDS = ("now", "today", "tomorrow", "yesterday")


def why_volatile(tree: exp.Expr, dialect: str) -> str | None:
    for node in tree.walk():
        name = function_name(node)
        if (
            name in _CLOCKS
            or name in _UNSTEADY
            or (name or "").startswith(_UNSTEADY_FAMILIES)
            or _counts_from_now(node)
        ):
            return f"it uses {name}{'()' if isinstance(node, exp.Anonymous) else ''}"
        if dialect == "postgres" and _is_clock_word(node):
            return f"it uses '{node.name}' as a time"
        if name and isinstance(node.parent, exp.Table | exp.Lateral) and node.arg_key == "this":
            if name not in _STEADY_TABLE_FUNCTIONS:
                return f"it reads from {name}()"
        elif dialect == "clickhouse" and isinstance(node, exp.Column) and node.arg_key == "field" and node.table:
            return "it may read a table with no FROM, after IN"
        elif isinstance(node, exp.TableSample):
            return "it takes a sample"
        elif isinstance(node, exp.Table) and is_file(node):
            return f"it reads the file {node.name}"
    return None


def is_file(table: exp.Table) -> bool:
    return isinstance(table.this, exp.Identifier) and not table.db and "." in table.name


def stop_clock(tree: exp.Expr, now: datetime, dialect: str) -> Iterator[Edit]:
    """The edits that put a fixed time wherever the clock is read."""
    instant = literal(now)
    for node in tree.find_all(exp.Func):
        name = function_name(node)
        if name in _CLOCKS and dialect in SPELLINGS:
            yield span(node), _reading(node, name, now, dialect)
        elif name in _CLOCKS:
            moment = f"CAST({instant} AS TIMESTAMP)" if _CLOCKS[name] == "TIME" else instant
            precision = "".join(f"({digits.name})" for digits in node.iter_expressions() if digits.is_int)
            yield span(node), f"CAST({moment} AS {_CLOCKS[name]}{precision})"
        elif _counts_from_now(node):
            start, end = span(node)
            opening = (start, span(node.expressions[0])[0])
            if name == "age":
                yield opening, f"age(CAST({instant} AS DATE), "
            else:
                yield opening, f"({instant} - CAST("
                yield (end - 1, end), " AS INTERVAL))"


def _reading(call: exp.Expr, name: str, now: datetime, dialect: str) -> str:
    """What a clock shows, as a literal. It may be asked for the time in another zone."""
    zone = next((each.name for each in call.iter_expressions() if each.is_string), "UTC" * (name in _IN_UTC))
    local = now.astimezone(ZoneInfo(zone)) if zone and zone in available_timezones() else now
    if _CLOCKS[name] == "DATE":
        return literal(local.date() - timedelta(days=name == "yesterday"))
    if _CLOCKS[name] == "TIMESTAMP":
        return literal(local.replace(tzinfo=None))
    if _CLOCKS[name] != "TIMESTAMPTZ":
        return verbatim(SPELLINGS[dialect].time.format(local.time()), dialect)
    shift = {"clickhouse": "toTimeZone", "trino": "at_timezone"}.get(dialect)
    return f"{shift}({literal(now)}, {literal(str(local.tzinfo))})" if shift else literal(now)


def _is_clock_word(node: exp.Expr) -> bool:
    is_text = node.is_string and node.name.strip().lower() in _CLOCK_WORDS
    return is_text and isinstance(node.parent, exp.Cast) and node.parent.to.is_type(*exp.DataType.TEMPORAL_TYPES)


def _counts_from_now(node: exp.Expr) -> bool:
    return function_name(node) in ("age", "ago") and len(node.expressions) == 1 and "span" in node.meta
