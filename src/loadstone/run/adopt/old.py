"""The table that is adopted: which of its columns are which, and its rows in the form of a delivery."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loadstone.engines.base import Engine
from loadstone.model.errors import ProjectError, StatementError, nearest
from loadstone.model.hidden import PERIOD, SINCE, VALID_FROM, VALID_TO, is_hidden
from loadstone.model.source import Pin
from loadstone.model.table import Table
from loadstone.model.types import BIGINT, BOOLEAN, INSTANT, TEXT, Columns, digits, is_time, snake_case
from loadstone.run.inputs import Inputs
from loadstone.sql.text import count_if, is_true, literal, named, qualified, quote
from loadstone.store.target import UNKNOWN_SURROGATE

START, END, NUMBER, IS_IDLE = "_load_start", "_load_end", "_load_number", "_load_is_idle"
DAWN = datetime(1970, 1, 1, tzinfo=UTC)

_DBT_PERIOD = {VALID_FROM: "dbt_valid_from", VALID_TO: "dbt_valid_to"}
_DBT_UPDATED_AT, _DBT_IS_DELETED = "dbt_updated_at", "dbt_is_deleted"
_DBT = {*_DBT_PERIOD.values(), _DBT_UPDATED_AT, _DBT_IS_DELETED, "dbt_scd_id"}
_FAR_YEARS = 50


@dataclass(frozen=True)
class Old:
    name: str
    rows: str
    """A copy, with `values`, the `frozen` columns, START, END, NUMBER and IS_IDLE."""
    values: Columns
    frozen: Columns
    """The looked-up columns that keep their old values."""
    newest: datetime | None
    """The last instant at which a version began or ended."""
    last_number: int
    has_numbers: bool
    notes: list[str]

    @property
    def own(self) -> Columns:
        """The columns that are no values."""
        return self.frozen | {START: INSTANT, END: INSTANT, NUMBER: BIGINT, IS_IDLE: BOOLEAN}


@dataclass
class _Columns:
    """The old columns, by the names that they have in the new table."""

    engine: Engine
    name: str
    sql: dict[str, str] = field(default_factory=dict)
    types: Columns = field(default_factory=dict)

    def add(self, name: str, sql: str, type_: str) -> None:
        storable = self.engine.storable(type_)
        self.sql[name], self.types[name] = sql if storable == type_ else self.engine.cast(sql, storable), storable

    def instant(self, name: str) -> str:
        sql, type_ = self.sql[name], self.types[name]
        if is_time(type_):
            return self.engine.instant(sql, type_)
        if self.engine.query(f"SELECT 1 FROM {qualified(self.name)} AS _old WHERE {sql} IS NOT NULL LIMIT 1"):
            raise ProjectError(
                f"{name} is {type_.lower()} in {self.name}, and must be a date or time. "
                f"Convert it with an expression, as in --map '{name}=CAST(... AS timestamp)'."
            )
        return self.engine.cast("NULL", INSTANT)


def read(inputs: Inputs, name: str, mapped: Mapping[str, str], wanted: Columns | None) -> Old:
    """`wanted` has the columns of the table's query, if it has one."""
    engine, table, now = inputs.run.engine, inputs.table, inputs.run.now
    found = _mapped(inputs, name, mapped, wanted)
    own = _periods(table, found, now) | {NUMBER: _number(table, found)}
    if table.has_unknown_row:
        own[IS_IDLE] += f" OR {own[NUMBER]} = {UNKNOWN_SURROGATE}"
    own[IS_IDLE] = is_true(own[IS_IDLE])

    added = {table.surrogate, *table.after_lookups}
    added |= {*PERIOD} if table.kind == "history" else set()
    added |= _DBT if table.kind != "append" else set()
    values = {each: type_ for each, type_ in found.types.items() if each not in added}
    if wanted is not None:
        values = {each: type_ for each, type_ in values.items() if each in wanted or each in table.computed}
    if SINCE in table.version:
        found.add(SINCE, own[START] if table.kind == "history" else literal(DAWN), INSTANT)
        values[SINCE] = INSTANT
    is_frozen = (each for each in table.after_lookups if table.mutable is not None and each not in table.mutable)
    frozen = {each: found.types[each] for each in is_frozen if each in found.types}

    columns = {each: found.sql[each] for each in (*values, *frozen)} | own
    copy = engine.stage(f"SELECT {named(columns)} FROM {qualified(name)} AS _old")
    rows, numbers, last_number, *times = engine.one(
        f"SELECT count(*), {count_if(f'{NUMBER} IS NOT NULL')}, max({NUMBER}), max({START}), max({END}) FROM {copy}"
    )
    if not rows:
        raise ProjectError(f"{name} has no rows, so there is nothing to adopt.")
    newest = max(filter(None, times), default=None) if table.kind == "history" else None
    if newest and newest > now:
        raise ProjectError(
            f"A version in {name} begins or ends at {newest.astimezone(now.tzinfo).isoformat(' ', 'seconds')}, which "
            f"is yet to come. Times with no zone are read in the project's, {now.tzinfo}: convert others with --map. "
            "If that time stands for no end, declare it as `open_end`."
        )
    unused = found.types.keys() - columns.keys() - {*PERIOD, *_DBT_PERIOD.values(), table.surrogate}
    notes = [f"These columns of {name} are not carried over: {', '.join(sorted(unused))}."] if unused else []
    if absent := [each for each in wanted or () if each not in (*values, *table.exclude) and not is_hidden(each)]:
        notes.append(f"{name} has no {', '.join(absent)}, so the adopted rows have NULL there.")
    if table.surrogate and not numbers:
        notes.append(f"{name} has no {table.surrogate}, so the rows are numbered anew. --map names another column.")
    return Old(name, str(copy), values, frozen, newest, max(last_number or 0, 0), bool(numbers), notes)


def as_stored(table: Table, old: Old) -> Table:
    """The declaration, less what has been done to the old rows already."""
    done = [name for name in table.before_lookups if name in old.values]
    spent = {"where", "deleted", "exclude", *(f"computed.{name}" for name in done)}
    uses = {path: frozenset() if path in spent else names for path, names in table.uses.items()}
    computed = {name: sql for name, sql in table.computed.items() if name not in done}
    pins = dict.fromkeys(done, Pin()) | table.columns
    changes = {"where": None, "deleted": None, "ties": "reject", "computed": computed, "columns": pins, "uses": uses}
    return table.model_copy(update=changes)


def _mapped(inputs: Inputs, name: str, mapped: Mapping[str, str], wanted: Columns | None) -> _Columns:
    engine, table = inputs.run.engine, inputs.table
    state = inputs.run.ledger.states.get(name)
    stored = {each: type_ for each, type_ in engine.describe(qualified(name)).items() if not is_hidden(each)}
    if state and state.definition["kind"] != "view":
        stored = state.layout.visible
    spelled = {snake_case(each): each for each in stored}
    if len(spelled) < len(stored):
        raise ProjectError(f"{name} has columns whose names differ only in case or spaces. Adopt a view of it.")
    aliases = {snake_case(alias): each for each, pin in table.columns.items() for alias in pin.aliases}
    aliases |= {theirs: ours for ours, theirs in _DBT_PERIOD.items() if table.kind == "history"}
    mapped = {snake_case(new): written.strip() for new, written in mapped.items()}
    found = _Columns(engine, name)
    taken = {snake_case(each) for each in mapped.values() if each.lower() in spelled or each in stored}
    for each, source in spelled.items():
        new = aliases.get(each, each)
        if each not in (*taken, *mapped) and new not in mapped:
            if new in found.sql:
                raise ProjectError(f"{name} has two columns for {new}. Say which it is with --map {new}=COLUMN.")
            found.add(new, quote(source), stored[source])
    for new, written in mapped.items():
        if is_hidden(new) or not (written or new in spelled):
            raise ProjectError(f"--map {new}={written}: there is no column {new}. {nearest(new, spelled)}")
        if (source := spelled.get(written.lower(), written)) in stored:
            found.add(new, quote(source), stored[source])
        elif written:
            found.add(new, *_expression(inputs, name, new, written, spelled))
    if unknown := next((new for new in mapped if wanted and new in found.sql and not _has(table, wanted, new)), None):
        raise ProjectError(
            f"--map {unknown}=...: {table.name} has no column {unknown}. {nearest(unknown, wanted or ())}"
        )
    _add_version(table, found)
    for each in (*table.key, *table.version, *((VALID_FROM, VALID_TO) if table.kind == "history" else ())):
        if each not in found.sql and each not in table.computed and each != SINCE:
            raise ProjectError(
                f"{name} has no column {each}. Say which it is with --map {each}=COLUMN. {nearest(each, spelled)}"
            )
    return found


def _has(table: Table, wanted: Columns, name: str) -> bool:
    return name in (*wanted, *table.computed, *table.lookups, table.surrogate, *PERIOD, *_DBT)


def _expression(inputs: Inputs, name: str, new: str, written: str, known: Mapping[str, str]) -> tuple[str, str]:
    sql = inputs.bind(written, {})
    try:
        ((_, type_),) = inputs.run.engine.columns_of(f"SELECT {sql} AS mapped FROM {qualified(name)} AS _old")
    except StatementError as error:
        why = f"{name} has no column {written}. {nearest(written, known)}" if written.isidentifier() else error
        raise ProjectError(f"--map {new}={written}: {why}") from error
    return sql, type_


def _add_version(table: Table, found: _Columns) -> None:
    """A history that did not keep its source's time has one that is as good."""
    first = next((each for each in table.version if each != SINCE), None)
    stand_in = next((each for each in (_DBT_UPDATED_AT, VALID_FROM) if each in found.sql), None)
    if first and stand_in and table.kind == "history" and first not in (*found.sql, *table.computed):
        found.add(first, found.sql[stand_in], found.types[stand_in])


def _periods(table: Table, found: _Columns, now: datetime) -> dict[str, str]:
    """IS_IDLE is for the rows that show nothing: those that mark a deletion and, but in a history, closed ones."""
    engine, nothing = found.engine, found.engine.cast("NULL", INSTANT)
    ending = VALID_TO if table.kind == "history" else _DBT_PERIOD[VALID_TO]
    if table.kind == "append" or ending not in found.sql:
        return {START: nothing, END: nothing, IS_IDLE: "FALSE"}
    end = found.instant(ending)
    is_open = f"{end} >= {literal(DAWN.replace(year=now.year + _FAR_YEARS))}"
    if table.open_end:
        is_open += f" OR {end} = {engine.cast(literal(table.open_end.isoformat(' ')), INSTANT)}"
    end = f"CASE WHEN {is_open} THEN NULL ELSE {end} END"
    flag = found.sql.get(_DBT_IS_DELETED)
    is_deleted = f"lower({engine.cast(flag, TEXT)}) = 'true'" if flag else "FALSE"
    if table.kind != "history":
        return {START: nothing, END: nothing, IS_IDLE: f"{is_deleted} OR {end} IS NOT NULL"}
    return {START: found.instant(VALID_FROM), END: end, IS_IDLE: is_deleted}


def _number(table: Table, found: _Columns) -> str:
    if not table.surrogate or table.surrogate not in found.sql:
        return found.engine.cast("NULL", BIGINT)
    type_ = found.types[table.surrogate]
    size = digits(type_)
    if size is None or size[1]:
        raise ProjectError(
            f"{table.place('surrogate')}: a surrogate is a whole number, and {found.name} has {table.surrogate} as "
            f"{type_.lower()}. Convert it with an expression in --map, or number the rows anew with "
            f"--map {table.surrogate}="
        )
    return found.engine.cast(found.sql[table.surrogate], BIGINT)
