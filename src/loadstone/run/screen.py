"""The checks with `else: reject`. They judge each row as it arrives, whatever becomes of it afterwards."""

from loadstone import checks
from loadstone.derive.lookups import Lookups
from loadstone.intake.shape import HAS_KEY, Rows
from loadstone.model.hidden import AT, DELIVERY, FAILED, FILTERED, MARK, PERIOD, PROBLEM, RAW, ROW, VALID_TO, Mark
from loadstone.model.types import Columns
from loadstone.run.inputs import Inputs
from loadstone.sql.text import descending, listed, literal, named, quote, union_all
from loadstone.store.target import Target


def screened(inputs: Inputs, target: Target, lookups: Lookups, rows: Rows) -> Rows:
    table = target.table
    names = [*rows.columns, DELIVERY, ROW, RAW, PROBLEM, FAILED, FILTERED, HAS_KEY, MARK, AT]
    arriving, given = rows.relation, names
    if table.kind == "history":
        start = target.engine.instant(quote(table.version[0]), rows.columns[table.version[0]]) if table.version else AT
        period = dict(zip(PERIOD, (start, target.null(VALID_TO), "TRUE"), strict=True))
        arriving, given = f"(SELECT *, {named(period)} FROM {arriving} AS r)", [*names, *PERIOD]
    rejecting = [f"checks.{index}" for index, check in enumerate(table.checks) if check.otherwise == "reject"]
    if table.used_by(*rejecting) & set(table.after_lookups):
        arriving = lookups.added_to(arriving, given)
    columns = target.engine.describe(arriving) | rows.columns
    scene = checks.Scene(target.engine, table, columns, inputs, _foreseen(target, arriving, columns), arriving)
    return Rows(checks.screen(scene, arriving, names), rows.columns)


def _foreseen(target: Target, arriving: str, columns: Columns) -> str:
    """The table as it would be if no check rejected anything."""
    table = target.table
    shared = listed(name for name in target.layout.columns if name in columns)
    stays = f"NOT {FILTERED} AND {PROBLEM} IS NULL AND {MARK} = {literal(Mark.ROW)}"
    newest = descending([*table.version, ROW])
    age = f"row_number() OVER (PARTITION BY {listed(table.key)} ORDER BY {newest})" if table.key else "1"
    aged = f"(SELECT *, {age} AS _load_age FROM {arriving} AS a WHERE {stays})"
    parts = [f"SELECT {shared} FROM {aged} AS a WHERE _load_age = 1"]
    if not table.snapshots:
        untouched = f"NOT {target.has_key_in('t', arriving)}" if table.key else "TRUE"
        parts.append(f"SELECT {shared} FROM {target.rows} AS t WHERE {untouched}")
    return union_all(parts)
