"""One try at a load, which ends with the load published, held or discarded."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from time import perf_counter

from loadstone import checks
from loadstone.intake import erased
from loadstone.model.checks import Fresh
from loadstone.model.errors import Blocked, DataError, Unreadable
from loadstone.model.layout import Layout
from loadstone.model.outcome import Finding, Outcome
from loadstone.model.table import Table
from loadstone.project.authorship import authorship
from loadstone.run import holds
from loadstone.run.arrive import result_of
from loadstone.run.audit import audit
from loadstone.run.context import Run
from loadstone.run.hindsight import Hindsight
from loadstone.run.inputs import Inputs
from loadstone.run.load import Load, stage
from loadstone.run.sources import moved_on
from loadstone.run.step import Split, Step
from loadstone.run.timing import causes
from loadstone.sql.text import enclosed
from loadstone.store.commit import Commit, restamp
from loadstone.store.intact import require_intact
from loadstone.store.ledger import Hold, Revision, State
from loadstone.store.write import index_inputs, write, write_access, write_view

_DATA_ADVICE = "Declare the column's type under `columns`, or make the expression allow for such values."


class Attempt:
    def __init__(self, run: Run, table: Table, step: Step, verdict: holds.Verdict) -> None:
        self.run, self.table, self.step, self.verdict = run, table, step, verdict
        self.inputs = Hindsight(run, table, step.moment) if step.moment else Inputs(run, table, step.revisions)
        self.before = run.ledger.states.get(table.name)
        self.outcome = Outcome(table.name)
        self._started, self._started_at = perf_counter(), datetime.now(UTC)

    @cached_property
    def number(self) -> int:
        """Taken when it is needed, so that a table with nothing to load leaves no gap."""
        return next(self.run.ledger.load_ids)

    def carry_out(self) -> Outcome:
        deliveries, self.outcome.load = self.step.deliveries, self.number
        try:
            if not self._takes_a_held_snapshots_place and self.verdict.discards(deliveries):
                self._discard()
            elif self.table.kind == "view":
                self._define_view()
            else:
                with self.run.storage.at_hand(deliveries):
                    self._load()
        except Unreadable as error:
            self._holds([Finding("unreadable", str(error), waivable=False, delivery=error.delivery_id)])
        except DataError as error:
            if not deliveries:
                raise
            message = f"an expression fails on {holds.subject_of(deliveries)}: {error}\n{_DATA_ADVICE}"
            self._holds([Finding("expression", message, waivable=False)])
        except Blocked as error:
            self._holds([Finding("blocked", str(error), waivable=False)])
        self.outcome.seconds = self._seconds()
        return self.outcome

    def confirm(self) -> Outcome:
        """For a table with nothing to load. Time passes all the same, and a hold may have lost its cause."""
        table, ledger = self.table, self.run.ledger
        scene = checks.Scene(self.run.engine, table, {}, self.inputs, "", None)
        due = [check for check in table.checks if isinstance(check, Fresh) and not self.run.is_mending]
        if self._holds(checks.audit(scene, due)):
            return self.outcome
        if self.before and self.step.changes.rearranges:
            commit = self._commit()
            write_access(commit, table, self.before)
            commit.add("arrange", table.name, table.indexes)
            arranged = {key: table.definition.get(key, empty) for key, empty in (("grants", {}), ("indexes", []))}
            commit.publish(Revision(self.number), replace(self.before, definition=self.before.definition | arranged))
        elif ledger.last_loads[table.name][0].status in ("held", "failed") and not self.run.is_mending:
            self._commit().note()
        return self.outcome

    @property
    def _takes_a_held_snapshots_place(self) -> bool:
        """Such a one is discarded only if it would be held too."""
        return self.table.database is not None and not (self.table.follows_changes or self.table.by_interval)

    def _stage(self) -> Load:
        return stage(self.inputs, self.step, self.outcome)

    def _audit(self, load: Load) -> Iterable[Finding]:
        return audit(load, is_news=not (self.run.is_mending or self.step.moment))

    def _load(self) -> None:
        self.inputs.is_loading = True
        if not self.step.changes.rebuilds:
            require_intact(self.run.engine, self.run.ledger, self.table.name)
        load = self._stage()
        rejects = load.intake.rejects.kept if load.intake.rejects else None
        step = self.step
        # A replay's first step only clears the way for the others.
        is_audited = not (step.undoing and self.table.follows_query and not step.undoing.restores)
        if is_audited and self._holds(self._audit(load), rejects):
            return
        if self._adds_nothing(load):
            self.outcome.load = None
            restamp(self.run.engine, self.table.name, moved_on(self.run, self.table, self.step.deliveries[0]))
        else:
            self._publish(load, rejects)

    def _adds_nothing(self, load: Load) -> bool:
        """Whether a database sent only what the table has already. That is no delivery."""
        table, before, change, aside = self.table, self.before, load.change, load.change.aside
        last = self.run.ledger.published(table.name)[-1:]
        if (
            table.by_interval
            or not (table.database and before and last and self.step.deliveries)
            or load.arrival.retracted
        ):
            return False
        is_written = change.added or change.removed or change.whole or aside.added or aside.removed
        was = (before.definition, before.layout, before.inputs, last[0].columns)
        now = (table.definition, load.target.layout, self.inputs.revisions, self.step.deliveries[0].columns)
        return was == now and not (is_written or self.outcome.rejected)

    def _holds(self, found: Iterable[Finding], rejects: str | None = None) -> bool:
        """Note the findings, and record a hold if any of them stands."""
        findings, deliveries, outcome = list(found), self.step.deliveries, self.outcome
        self.run.storage.require_unchanged(deliveries)
        holding = [finding for finding in findings if finding.holds]
        if holding and len(deliveries) > 1:
            raise Split(min(filter(None, (finding.delivery for finding in holding)), default=None))
        upheld = self.verdict.upholds(holding, deliveries)
        outcome.warnings += [f"{'Accepted: ' * f.holds}{f.message}" for f in findings if f not in upheld]
        if upheld and self._takes_a_held_snapshots_place and self.verdict.discards(deliveries):
            self.outcome = Outcome(self.table.name, load=self.number)
            self._discard()
        elif upheld:
            outcome.status, outcome.exit_code = "held", 1
            outcome.inserted = outcome.updated = outcome.deleted = 0
            outcome.message = holds.explain(self.run, self.table, upheld, deliveries)
            commit = self._commit()
            commit.keep_rejects(rejects)
            commit.record(deliveries, "held")
            commit.note(Hold(holds.identity(deliveries), [finding.rule for finding in holding]))
        return bool(upheld)

    def _publish(self, load: Load, rejects: str | None) -> None:
        table, before, outcome, deliveries = self.table, self.before, self.outcome, self.step.deliveries
        target, change, arrival = load.target, load.change, load.arrival
        reshaped = before is None or bool(change.whole) or before.layout.visible != target.layout.visible
        changed = change.added + change.removed
        outcome.status = "published" if deliveries or self.step.undoing or changed or reshaped else "unchanged"
        outcome.warnings += [
            f"{d.name} replaces that of load {d.replaces.load}."
            for d in deliveries
            if d.replaces and not table.by_interval
        ]

        commit = self._commit()
        commit.keep_rejects(rejects)
        write(commit, target, change)
        write_access(commit, table, before, is_anew=reshaped)
        self._index_for_refreshes(commit, load)
        if not table.is_derived:
            commit.record(arrival.retracted, "replaced")
            commit.record(arrival.deliveries, "published")
        commit.restate(self.step.undoing.statuses if self.step.undoing else ())
        commit.publish(self._revision(changed, reshaped), self._state(load))

    def _revision(self, changed: int, reshaped: bool) -> Revision:
        step, inputs = self.step, self.inputs
        moved = [delivery for delivery, _ in step.undoing.statuses] if step.undoing else step.deliveries
        dates = (step.moment.time,) * 2 if step.moment and step.moment.dated else causes(inputs, moved)
        undoes = step.undoing.load if step.undoing and self.run.is_mending else inputs.undone
        repairs = bool(step.repair and not step.moment) or bool(step.undoing and step.undoing.restores)
        return Revision(self.number, changed, reshaped, dates, undoes, repairs or inputs.is_repaired)

    def _index_for_refreshes(self, commit: Commit, load: Load) -> None:
        wanted = {name: set(indexes) for name, indexes in load.arrival.indexes.items()}
        for lookup in self.table.lookups.values():
            wanted.setdefault(lookup.table, set()).add(tuple(lookup.by.values()))
        commit.add("ease_searches", self.table.name, sorted(wanted.pop(self.table.name, ())))
        stored = (name for name in self.inputs.revisions if not self.run.project.is_view(name))
        index_inputs(commit, {name: sorted(wanted.get(name, ())) for name in stored})

    def _state(self, load: Load) -> State:
        change, arrival, before = load.change, load.arrival, self.before
        past = None if change.whole else before
        lost_before = bool(arrival.within and before and before.dropped_rows)
        return State(
            self.table.definition,
            load.target.layout,
            since=past.since if past else self.number,
            at=self.run.now,
            timezone=self.run.project.settings.timezone,
            rows=past.rows + change.added - change.removed if past else change.added,
            last_surrogate=change.last_surrogate,
            read_columns=arrival.rows.columns if arrival.rows else before.read_columns if before else {},
            inputs=self.inputs.revisions,
            outside=load.outside,
            erased=before.erased if before else {},
            authorship=self._authorship,
            dropped_rows=bool(
                self.outcome.rejected or self.outcome.repeats or lost_before or (before and before.erased)
            ),
            stale=bool(self.step.moment or (self.step.undoing and self.table.follows_query)),
            newest=max([0, *(delivery.id for delivery in load.target.counting(load.intake.accepted)[-1:])]),
        )

    @property
    def _authorship(self) -> str:
        if self.before and self.before.definition == self.table.definition:
            return self.before.authorship
        return authorship(self.run.project.root, self.table.file)

    def _define_view(self) -> None:
        inputs, table, before, sql = self.inputs, self.table, self.before, self.table.query or ""
        _, outputs = result_of(inputs)
        rows = enclosed(inputs.select(sql, inputs.now))
        if self._holds(checks.audit(checks.Scene(self.run.engine, table, outputs, inputs, rows, rows, rows))):
            return
        layout = Layout(outputs, list(outputs))
        has_moved = any(revision.reshaped for name in inputs.revisions for revision in inputs.unseen(name))
        is_new = before is None or self.step.changes.recomputes or has_moved or before.layout != layout
        commit = self._commit()
        if is_new:
            self.outcome.status, self.outcome.strategy = "published", "full"
            write_view(commit, table.name, inputs.select(sql, None), before, self.number)
        write_access(commit, table, before, is_anew=is_new)
        state = State(table.definition, layout, 0, self.run.now, self.run.project.settings.timezone)
        state = replace(state, inputs=inputs.revisions, authorship=self._authorship)
        commit.publish(Revision(self.number, reshaped=is_new), state)

    def _discard(self) -> None:
        deliveries = self.step.deliveries
        self.outcome.message = f"Discarded {holds.subject_of(deliveries)}."
        commit = self._commit()
        if self.table.follows_changes and deliveries:
            from loadstone.run.live import source_rows

            # Unlike a file, the source will not have these rows to give again.
            rejects = source_rows(self.run, self.table).all_rejected()
            self.outcome.read = self.run.engine.edge.count(rejects)
            rejects = erased.without_rejects(self.run.engine, self.table, self.before, rejects)
            self.outcome.rejected = deliveries[0].rejected = self.run.engine.edge.count(rejects)
            self.outcome.filtered = self.outcome.read - self.outcome.rejected
            self.outcome.message += " Its rows are in the rejects."
            commit.keep_rejects(self.run.engine.from_edge(rejects))
        commit.record(deliveries, "discarded")
        if self.table.follows_query and self.before:
            commit.publish(Revision(self.number), replace(self.before, inputs=self.inputs.revisions, stale=True))
        else:
            commit.note()

    def _commit(self) -> Commit:
        self.outcome.load, self.outcome.seconds = self.number, self._seconds()
        return Commit(self.run.engine, self.run.ledger, self.outcome, self._started_at)

    def _seconds(self) -> float:
        return round(perf_counter() - self._started, 3)
