"""Which keys go together. A pairing that would drop or double rows, or do nothing, is an error."""

from collections.abc import Iterator

from loadstone.model import hidden
from loadstone.model.errors import ProjectError
from loadstone.model.table import Declaration, Table

Problems = Iterator[tuple[str, str]]

_ANY_KIND = {
    "name",
    "query",
    "written",
    "uses",
    "kind",
    "description",
    "owner",
    "checks",
    "grants",
    "schedule",
    "by_interval",
}
_DESIGN = {"indexes", "distribute_by", "partition_by", "order_by", "table_options"}
_STORED = {
    *("source", "depends_on", "delivers", "columns", "other_columns", "where", "computed", "exclude", "lookups"),
    *("max_rejects", "max_deletes", "max_updates"),
    *_DESIGN,
}
_KEYED = {"key", "nullable_key", "version", "deleted", "ties", "surrogate", "unknown_row"}
_DECIDED_BY_STREAMS = {"version", "ties"}
_KEYS_OF_KIND = {
    "table": _STORED | _KEYED,
    "upsert": _STORED | _KEYED | {"mutable"},
    "history": _STORED | _KEYED | {"type1", "first_valid_from", "open_end"},
    "append": _STORED,
    "view": {"depends_on"},
    "calendar": {"start", "end"} | _DESIGN,
}


def enforce(table: Table) -> None:
    for rule in (_name, _keys_fit_kind, _database, _source_fits_kind, _keys, _added_columns):
        for path, problem in rule(table):
            key = table.written.key(path.split(".")[:1])
            if key and key.file != table.file:
                problem += f" `{key}: null` in {table.file} would leave this default out."
            raise ProjectError(f"{table.place(path)}: {problem}")


def inapplicable(table: Table) -> set[str]:
    """The keys that mean nothing for a table such as this, so that it does not take them from `defaults`."""
    keys = Declaration.model_fields.keys() - _ANY_KIND - _KEYS_OF_KIND[table.kind]
    if table.database and table.database.cdc:
        keys |= _DECIDED_BY_STREAMS
    return keys | {"delivers"} if table.is_derived else keys


def _name(table: Table) -> Problems:
    schema, _, name = table.name.partition(".")
    if not schema or not name or "." in name:
        yield "", f"a table's name is SCHEMA.NAME, with no other dot, and this is {table.name}."
    if schema in ("_loadstone", "information_schema", "pg_catalog", "temp", "system") or hidden.is_hidden(name):
        yield "", f"the name {table.name} is reserved. Choose another."


def _keys_fit_kind(table: Table) -> Problems:
    for key in sorted(table.model_fields_set - _ANY_KIND - _KEYS_OF_KIND[table.kind]):
        kinds = " or ".join(kind for kind, keys in _KEYS_OF_KIND.items() if key in keys)
        written = "from" if key == "source" else key
        yield written, f"{written} does not apply to kind {table.kind}. Remove it, or make the kind {kinds}."


def _database(table: Table) -> Problems:
    if (source := table.database) is None:
        return
    if bool(source.table) == bool(source.query):
        yield "from", "give either a `table` or a `query` to read from the connection."
    if source.cdc and (source.cursor or source.query):
        yield "from.cdc", "cdc follows the changes of one `table`, and takes no `cursor` or `query`."
    if source.overlap is not None and not source.cursor:
        yield "from.overlap", "overlap needs a `cursor`."
    if table.by_interval and table.follows_changes:
        yield "from", "a query with :start and :end reads its interval, and takes no `cursor`."
    if table.kind == "append" and not table.by_interval:
        yield "kind", "append would double the rows that a database sends again. Use `kind: upsert` with a key."
    if table.follows_changes and (table.kind == "table" or table.snapshots):
        yield (
            "kind" if table.kind == "table" else "delivers",
            "a cursor or a stream delivers only changes, and all other rows would be dropped. "
            "Use kind upsert or history, with no `delivers`.",
        )
    for key in sorted(table.model_fields_set & _DECIDED_BY_STREAMS if source.cdc else ()):
        yield key, f"{key} does not apply to `cdc`, whose rows are in the order of their commits. Remove it."


def _source_fits_kind(table: Table) -> Problems:
    if table.query is not None and (table.source or table.kind == "calendar"):
        yield "from", "a .sql file takes its rows from its query. Use a .yml file for `from` or a calendar."
    if table.kind == "view" and table.query is None:
        yield "kind", "a view needs a query. Declare it in a .sql file."
    if table.kind == "calendar" and not (table.start and table.end and table.start <= table.end):
        yield "kind", "a calendar needs `start`, and an `end` that is not before it."
    if table.kind == "table" and not table.snapshots:
        yield (
            "delivers",
            "kind table keeps only the newest delivery, and would drop earlier changes. Use `kind: upsert`.",
        )
    if table.kind == "append" and table.snapshots:
        yield "delivers", "append would add every snapshot's rows again. Use kind table, upsert or history."
    if table.kind == "view" and table.by_interval:
        yield "kind", "a view has no intervals, so it cannot use :start or :end."
    if table.kind == "append" and table.follows_query:
        yield "kind", "append would add this query's rows again at every run. Use kind table, or upsert with a key."
    speaks_for_itself = table.follows_query or (table.database and not table.by_interval)
    if table.kind == "history" and not speaks_for_itself and not table.delivers:
        yield (
            "kind",
            (
                "say what each delivery holds: `delivers: snapshots` for the whole table, "
                "so that a key which it lacks is deleted, or `delivers: changes` for only some rows."
            ),
        )
    if table.kind == "table" and table.files and table.files.is_pattern and not (table.key or table.delivers):
        yield (
            "from",
            (
                "kind table keeps only the newest snapshot. If each delivery is the whole table, say "
                "`delivers: snapshots`; to keep the rows of every file, use `kind: append`."
            ),
        )


def _keys(table: Table) -> Problems:
    if not table.key:
        if table.kind in ("upsert", "history"):
            yield "kind", f"kind {table.kind} needs a `key`: the column or columns that tell rows apart."
        for key in sorted(table.model_fields_set & _KEYED - {"key", "ties"}):
            yield key, f"{key} needs a `key`."
        for index, check in enumerate(table.checks):
            if check.keyword == "reconcile":
                yield f"checks.{index}", "reconcile compares rows by key, so the table needs a `key`."
    if table.has_unknown_row and not table.surrogate:
        yield "unknown_row", "unknown_row needs a `surrogate`, for its number -1."
    for key in ("key", "version", "type1"):
        if len(table.uses[key]) < len(getattr(table, key)):
            yield key, f"{key} names a column twice."
    for column in set(table.nullable_key) - set(table.key):
        yield "nullable_key", f"{column} is not part of the key."
    for key in ("exclude", "type1"):
        for column in table.uses[key] & set(table.key):
            yield key, f"{column} is part of the key, so it cannot be under {key}."
    for column in set(table.type1) & set(table.version):
        yield "type1", f"{column} is part of the version, so it cannot be under type1."


def _added_columns(table: Table) -> Problems:
    for key in ("key", "version", "where", "deleted", "type1"):
        for column in table.used_by(key) & set(table.after_lookups):
            yield key, f"{key} is applied before the lookups, so it cannot use {column}."
    for column in table.lookups.keys() & table.computed.keys():
        yield f"computed.{column}", f"{column} is a lookup too. Give one of them another name."
    for index, check in enumerate(table.checks):
        for column in table.used_by(f"checks.{index}") & set(table.exclude) - table.needed_later:
            if check.otherwise != "reject" and column not in table.after_lookups:
                yield f"checks.{index}", f"{column} is excluded, so only a check with `else: reject` can see it."
    later = set(table.after_lookups)
    for name in table.lookups:
        for column in table.used_by(f"lookups.{name}") & later:
            yield (
                f"lookups.{name}",
                f"{column} is not known until after this lookup. Use a column or an earlier lookup.",
            )
        later.discard(name)
    for key, columns in (("computed", table.computed), ("lookups", table.lookups), ("surrogate", [table.surrogate])):
        for column in filter(None, columns):
            taken = table.kind == "history" and column in hidden.PERIOD
            if taken or hidden.is_hidden(column) or (key != "surrogate" and column == table.surrogate):
                yield f"{key}.{column}", f"Loadstone fills in {column} itself. Choose another name."
