"""Remove keys for good.

The table and its readers are scrubbed where they are stored, pasts and all, as if the keys had never come. Then each
reader is computed afresh, which mends what scrubbing cannot, such as totals. All of it is one transaction.
"""

import secrets
import shlex
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from loadstone.engines.base import Write
from loadstone.intake.erased import digest
from loadstone.model.errors import EngineError, ProjectError, plural
from loadstone.model.outcome import Outcome
from loadstone.model.table import Table
from loadstone.project.graph import closure
from loadstone.run.context import Run
from loadstone.run.erase import keys, redefined
from loadstone.run.erase.rejects import Rejected
from loadstone.run.erase.trails import Scrubbed, Trail, trails_into
from loadstone.run.inputs import Inputs
from loadstone.run.mend import ROWS_SHOWN, Mended, Preview, all_or_none, with_readers
from loadstone.run.refresh import refresh
from loadstone.sql.text import listed, literal, qualified, union_all
from loadstone.store import schema
from loadstone.store.commit import Commit, restamp
from loadstone.store.erase import Sign, Stores, hush
from loadstone.store.ledger import Revision
from loadstone.store.prune import forget


def erase(run: Run, table: Table, where: str, dry_run: bool) -> Mended:
    if table.kind == "view" or table.name not in run.ledger.states:
        raise ProjectError(f"{table.name} has no stored rows to erase.")
    erasure = _Erasure(replace(run, is_mending=True), with_readers(run, table, queries_may_differ=False), dry_run)
    with run.engine.staging():
        result = all_or_none(run, erasure.loads(where), {}, dry_run)
    if result.exit_code or dry_run:
        return replace(result, previews=[] if result.exit_code else erasure.previews)
    try:
        written = {*erasure.written, schema.LOADS, schema.DELIVERIES, schema.REJECTS}
        run.engine.purge(written & run.engine.tables().keys())
    except EngineError as error:
        result.loads[0].warnings.append(f"The rows are erased, but the engine did not clear its files of them: {error}")
    return result


class _Erasure:
    def __init__(self, run: Run, tables: list[Table], dry_run: bool) -> None:
        self.run, self.tables, self.dry_run = run, tables, dry_run
        self.previews: list[Preview] = []
        self.written: set[str] = set()
        self._done: dict[str, Scrubbed] = {}
        self._horizons = redefined.horizons(run, tables[0].name, [table.name for table in tables])
        self._started_at = datetime.now(UTC)

    def loads(self, where: str) -> Iterator[list[Outcome]]:
        run, (root, *readers) = self.run, self.tables
        stores = Stores(run.engine, run.ledger, root, run.ledger.present)
        sign, first = keys.named_by(Inputs(run, root), stores, where), self._outcome(root)
        hush(run.engine, [table.name for table in self.tables])
        erased = self._remember(root, sign, first)
        outcomes = [self._scrub(stores, [Trail(frozenset(stores.types), [sign])], first, erased)]
        for table in (table for table in readers if table.kind != "view"):
            trails = trails_into(run, table, self._done)
            if refusal := self._refusal(table, trails):
                yield [refusal]
            stores = Stores(run.engine, run.ledger, table, run.ledger.present)
            outcomes.append(self._scrub(stores, trails, self._outcome(table)))
        yield outcomes
        for table in readers:
            yield [outcome for outcome in refresh(run, table) if outcome.status != "unchanged" or outcome.warnings]
        first.warnings += [*self._forget(), *self._out_of_reach(root)]

    def _outcome(self, table: Table) -> Outcome:
        return Outcome(table.name, "published", next(self.run.ledger.load_ids), strategy="full")

    def _remember(self, table: Table, sign: Sign, outcome: Outcome) -> dict[str, list[str]]:
        """Store the keys' digests."""
        engine, erased, key = self.run.engine, self.run.ledger.states[table.name].erased, list(sign.columns)
        salt = next((salt for salt, names in erased.items() if names == key), secrets.token_hex(16))
        digests = engine.edge.stage(
            f"""SELECT {literal(table.name)} AS table_name, {outcome.load} AS load_id,
            {digest(salt, sign.columns)} AS digest FROM {engine.to_edge(sign.values, sign.columns)} AS k"""
        )
        writes = [Write("apply", schema.ERASED, [schema.ERASED_COLUMNS, engine.from_edge(str(digests))])]
        if schema.ERASED not in self.run.ledger.present:
            writes.insert(0, Write("create", schema.ERASED, [schema.ERASED_COLUMNS]))
        engine.carry_out(writes)
        outcome.message = f"{table.name} loses {plural(digests.rows, 'key')} for good, by {', '.join(key)}."
        return erased | {salt: key}

    def _refusal(self, table: Table, trails: list[Trail]) -> Outcome | None:
        if table.is_derived or table.name in self.run.accept or not (columns := _untold(trails)):
            return None
        message = (
            f"{table.name} keeps rows from earlier results, and may have erased values in {columns}. It carries "
            "neither the key nor plain copies of those values, so its rows that have them cannot be told.\n"
            f"No table was changed. Erase those rows of {table.name} by a condition of its own, and then add "
            f"`--accept {shlex.quote(table.name)}` here."
        )
        return Outcome(table.name, "held", message=message, exit_code=1)

    def _scrub(
        self, stores: Stores, trails: list[Trail], outcome: Outcome, erased: dict[str, list[str]] | None = None
    ) -> Outcome:
        engine, ledger, table = self.run.engine, self.run.ledger, stores.table
        name, state = table.name, ledger.states[table.name]
        trails = [self._follow(stores, trail, outcome) for trail in trails]
        self._done[name] = Scrubbed(stores, trails)
        self.written |= stores.written
        if rejects := sum(Rejected(stores).remove(trail) for trail in trails):
            outcome.message = f"{outcome.message} {name} loses {plural(rejects, 'reject')}.".strip()
        if not table.is_derived and (columns := _untold(trails)):
            outcome.warnings.append(f"Its earlier rows may still have erased values in {columns}.")
        self._hush_repairs(name)

        state = replace(state, rows=engine.count(qualified(name)))
        state = replace(state, erased=erased, dropped_rows=True) if erased else replace(state, stale=True)
        commit = Commit(engine, ledger, outcome, self._started_at)
        # What was held is judged again by the next run.
        commit.keep_rejects(None)
        commit.record((delivery for delivery in ledger.deliveries[name] if delivery.status == "held"), "held")
        commit.publish(Revision(outcome.load or 0, changed=max(outcome.deleted + outcome.updated, 1)), state)
        return outcome

    def _hush_repairs(self, name: str) -> None:
        """A repair's condition may quote erased values. A replay finds its rows in the journal, without that."""
        deliveries = self.run.ledger.deliveries
        hushed = {each.id: replace(each, repair="") for each in deliveries[name] if each.repair}
        restamp(self.run.engine, name, list(hushed.values()))
        deliveries[name] = [hushed.get(each.id, each) for each in deliveries[name]]

    def _follow(self, stores: Stores, trail: Trail, outcome: Outcome) -> Trail:
        """Scrub a trail's rows. Gives it with the further signs by which readers may know them."""
        engine, table, found = self.run.engine, stores.table, []
        if not trail.signs:
            return trail
        for sign in trail.signs:
            rows, count = stores.scrub(sign, None if trail.takes_rows else trail.columns)
            found.append(f"SELECT * FROM {rows} AS r")
            if trail.takes_rows:
                outcome.deleted += count
            else:
                outcome.updated += count
            if since := max(stores.lacking(sign.columns), default=0):
                rebuilt = min(start for start in stores.journals.values() if start > since)
                self._horizons[table.name] = max(rebuilt, self._horizons.get(table.name) or 0)
        rows = str(engine.stage(f"SELECT DISTINCT * FROM {union_all(found)} AS r"))
        if self.dry_run and (shown := self._preview(stores, rows)).removed:
            self.previews.append(shown)

        def sign_of(names: list[str], condition: str = "TRUE") -> Sign:
            values = engine.stage(f"SELECT DISTINCT {listed(names)} FROM {rows} AS r WHERE {condition}")
            nullable = [name for name in names if name in table.nullable_key]
            return Sign({name: stores.types[name] for name in names}, str(values), nullable)

        key = list(table.key)
        is_by_key = len(trail.signs) == 1 and trail.signs[0].columns.keys() <= set(key)
        if trail.takes_rows and table.keeps_observations and not is_by_key:
            # A mark of absence has only the key, and a beaten row must not show in the place of an erased one.
            stores.scrub(sign_of(key, f"NOT {engine.among(key, 'r', qualified(table.name), table.nullable_key)}"), None)
        signs = list(trail.signs)
        if key and not is_by_key:
            signs.append(sign_of(key))
        if table.surrogate:
            signs.append(sign_of([table.surrogate]))
        return replace(trail, signs=signs, rows=rows)

    def _preview(self, stores: Stores, rows: str) -> Preview:
        names = list(stores.layout.visible)
        found = self.run.engine.query(f"SELECT DISTINCT {listed(names)} FROM {rows} AS r ORDER BY 1 LIMIT {ROWS_SHOWN}")
        return Preview(stores.table.name, names, found, [])

    def _forget(self) -> Iterator[str]:
        """Drop each past in which the rows cannot be told."""
        run, ledger = self.run, self.run.ledger
        untold = (name for name, done in self._done.items() if done.stores.table.is_derived and _untold(done.trails))
        for name, horizon in (self._horizons | {name: ledger.revision(name) for name in untold}).items():
            if horizon is None:
                yield f"Out of reach: {name} may have taken the rows, by a declaration that the project no longer has."
                continue
            table = run.project.tables[name]
            old = [revision for revision in ledger.revisions[name] if revision.load <= horizon]
            if len(old) > 1:
                forget(run.engine, ledger, table, old)
                self.written |= {*schema.journals(name, ledger.present), schema.aside_journal(name)}
                yield f"The past of {name} now starts at load {horizon}, as the rows could not be told before that."
            if name in self._horizons and not table.is_derived and (table.query or table.mutable is not None):
                yield f"Out of reach: what {name} took under an earlier definition, and today's would not give."

    def _out_of_reach(self, root: Table) -> Iterator[str]:
        project, ledger = self.run.project, self.run.ledger
        upstream = closure([root.name], project.queried)
        places = [name for name in upstream[1:] if not project.is_view(name)]
        for table in (project.tables[name] for name in upstream if name in project.tables):
            places += [f"the files {table.files.files}"] if table.files else []
            places += [table.database.label] if table.database else []
            places += [f"{each.name}, which was adopted" for each in ledger.deliveries[table.name] if each.adopted]
        if places:
            yield f"Out of reach, and may still have the rows: {'; '.join(dict.fromkeys(places))}."


def _untold(trails: list[Trail]) -> str:
    return ", ".join(sorted({name for trail in trails if not trail.signs for name in trail.columns}))
