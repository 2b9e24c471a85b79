"""The guards, which are always on."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from math import ceil

from loadstone.checks.scene import Scene, sample
from loadstone.model.change import Change, Impact
from loadstone.model.errors import plural
from loadstone.model.fields import Limit
from loadstone.model.hidden import IS_CURRENT, matches
from loadstone.model.outcome import Finding
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.model.types import snake_case
from loadstone.sql.text import quote

_FEW_ROWS, _HALF = 10, Limit("50%")


def rejects(table: Table, delivery: Delivery, faulty: int, read: int, examples: str) -> Finding:
    message = (
        f"{delivery.name} has {plural(faulty, 'bad row')} of {read:,}, "
        f"and `max_rejects` is {table.max_rejects}.\n{examples}"
    )
    return Finding("max_rejects", message, f"max_rejects: {ceil(100 * faulty / read)}%", delivery=delivery.id)


def rejected_by_checks(table: Table, delivery: Delivery, read: int, counts: Mapping[str, int]) -> Iterator[Finding]:
    """On a check that rejects, `tolerate` caps how many rows it may."""
    for check in table.checks:
        if count := counts.get(check.reason):
            holds = "tolerate" in check.model_fields_set and not check.tolerate.allows(count, read)
            message = f"the check `{check.written}` rejects {plural(count, 'row')} of {read:,} in {delivery.name}"
            limit = f", and `tolerate` is {check.tolerate}." if holds else "."
            yield Finding(check.written, message + limit, holds=holds, delivery=delivery.id)


def deletions(table: Table, impacts: Sequence[Impact]) -> Iterator[Finding]:
    limit = table.max_deletes
    for impact in impacts:
        name, before, deleted = impact.delivery.name, impact.before, impact.deleted
        if before and not impact.after and not (limit and limit.allows(before, before)):
            message = f"{name} has no rows, where there were {before:,}."
        elif not (limit.allows(deleted, before) if limit else deleted <= _FEW_ROWS or _HALF.allows(deleted, before)):
            message = (
                f"{name} would delete {deleted:,} of {plural(before, 'row')}, and `max_deletes` is {limit or _HALF}."
            )
            if table.snapshots and table.query is None and not impact.delivery.replaces:
                cure = (
                    "`delivers: changes`" if table.kind != "table" else f"`kind: {'upsert' if table.key else 'append'}`"
                )
                message += f" It was taken as a snapshot of the whole table; if it holds only changes, declare {cure}."
        else:
            continue
        remedy = f"max_deletes: {ceil(100 * deleted / before) if impact.after else 100}%"
        yield Finding("max_deletes", message, remedy, delivery=impact.delivery.id)


def restatement(scene: Scene, change: Change, counts_deletions: bool) -> Iterator[Finding]:
    """The limits that hold only where they are stated."""
    table = scene.table
    limits = [("max_updates", "change", table.max_updates, change.updated)]
    limits += [("max_deletes", "delete", table.max_deletes, change.deleted)] if counts_deletions else []
    for rule, verb, limit, count in limits:
        if limit and count and scene.published:
            is_current = IS_CURRENT if table.kind == "history" else "TRUE"
            before = scene.engine.count(f"(SELECT 1 FROM {scene.published} AS t WHERE {is_current})")
            if not limit.allows(count, before):
                message = f"the load would {verb} {count:,} of {plural(before, 'row')}, and `{rule}` is {limit}."
                yield Finding(rule, message, f"{rule}: {ceil(100 * count / max(before, count))}%")


def arrival(
    table: Table, delivery: Delivery, previous: Delivery | None, oldest_undoable: datetime
) -> Iterator[Finding]:
    """What can be told from a delivery's name and columns."""
    if delivery.doubt:
        yield Finding("files", f"{delivery.doubt}.", delivery=delivery.id)
    replaced = delivery.replaces
    if table.kind == "upsert" and replaced and replaced.published_at and replaced.published_at < oldest_undoable:
        day = replaced.published_at.date()
        message = f"{delivery.name} replaces a delivery that was loaded on {day}, longer ago than `undo_window`."
        yield Finding("undo_window", message, delivery=delivery.id)
    aliases = {snake_case(alias): name for name, pin in table.columns.items() for alias in pin.aliases}
    had = (
        name if name in table.columns else aliases.get(name, name) for name in (previous.columns if previous else ())
    )
    wanted = (name for name in had if table.other_columns != "ignore" or name in table.columns)
    lacking = [name for name in wanted if name not in (*delivery.columns, *table.exclude)]
    if previous and lacking and delivery.columns:
        message = (
            f"{delivery.name} lacks {', '.join(lacking)}, which {previous.name} had. "
            "If it has another name now, list that among the column's `aliases`; accepted as it is, it will be NULL."
        )
        yield Finding("columns", message, f"exclude: [{', '.join(lacking)}]", delivery=delivery.id)


def adopted_already(table: Table, delivery: Delivery, adoption: Delivery | None) -> Iterator[Finding]:
    if table.kind == "append" and adoption and delivery.dated and delivery.time <= adoption.speaks_at:
        message = f"{delivery.name} is of a time that {adoption.name} covers, and could double its adopted rows."
        yield Finding("adopted", message, delivery=delivery.id)


def emptied_inputs(
    table: Table, had_rows: Sequence[str], has_rows: Sequence[str], reads: Sequence[str]
) -> Iterator[Finding]:
    if table.max_deletes != Limit("100%"):
        for name in had_rows:
            if name in reads and name not in has_rows:
                message = f"the outside table {name} is empty, and had rows at the last load."
                yield Finding(f"empty {name}", message, "max_deletes: 100%")


def unmatched(scene: Scene, lenient: Mapping[str, bool], looks_again: bool) -> Iterator[Finding]:
    """`lenient` says of each lookup whether it has a value for rows with no single match.

    When a dimension has changed, every row has in effect been looked up, and so counts towards the share.
    """
    engine, table = scene.engine, scene.table
    for name, lookup in table.lookups.items():
        if scene.written is None or (lenient[name] and lookup.tolerate is None):
            continue
        found, probe = quote(matches(name)), [*table.key, *sorted(table.used_by(f"lookups.{name}"))]
        # A row that was let in as unknown is not judged again when another of its columns changes.
        was_unknown = f"(SELECT * FROM {scene.removed} AS r WHERE {found} <> 1)"
        is_news = f"NOT {engine.among(probe, 't', was_unknown, probe)}" if scene.removed and table.key else "TRUE"
        bad = f"""(SELECT *, CASE {found} WHEN 0 THEN 'none' ELSE 'several' END AS _load_matches
            FROM {scene.written} AS t WHERE {found} <> 1 AND {is_news})"""
        if (count := engine.count(bad)) and not (lookup.tolerate or Limit()).allows(
            count, total := engine.count(scene.this if looks_again else scene.written)
        ):
            shown = [*probe, "_load_matches"]
            limit = f", and `tolerate` is {lookup.tolerate}" if lookup.tolerate else ""
            message = (
                f"the lookup {name} ({table.place('lookups', name)}) finds no single match in {lookup.table} "
                f"for {plural(count, 'row')} of {total:,}{limit}.\n{sample(engine, bad, shown).replace('_load_', '')}"
            )
            yield Finding(
                f"lookup {name}", message, f"tolerate: {ceil(100 * count / total)}%" if limit else "unknown: null"
            )
