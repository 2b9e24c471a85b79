"""A table's inputs as they would have stood at an earlier moment, had just today's deliveries come."""

from collections.abc import Collection
from dataclasses import replace

from loadstone import fold
from loadstone.derive.join import Dimension
from loadstone.model.hidden import DELIVERY, LOAD_TS, VALID_FROM
from loadstone.model.source import Delivery
from loadstone.model.table import Table
from loadstone.model.types import UNTYPED
from loadstone.run.arrive import afresh
from loadstone.run.context import Run
from loadstone.run.inputs import Inputs
from loadstone.run.load import take_in
from loadstone.run.revive import shown_rows
from loadstone.run.step import Moment, Step
from loadstone.sql.text import carried, column, listed, literal, named, one_of, qualified, quote
from loadstone.store.past import Past
from loadstone.store.published import Published
from loadstone.store.target import Target


class Hindsight(Inputs):
    def __init__(
        self, run: Run, table: Table, moment: Moment, staged: dict[tuple[str, int], str] | None = None
    ) -> None:
        super().__init__(run, table)
        # They count as unread until the replay ends, so that one which is cut short starts again.
        self.revisions, self.moment = self.as_last_seen, moment
        self.now = run.now if moment.dated else moment.time.astimezone(run.now.tzinfo)
        self._staged = {} if staged is None else staged

    def rows(self, name: str, extra: Collection[str] = ()) -> str:
        project, ledger = self.run.project, self.run.ledger
        if name not in project.tables or project.is_view(name) or project.tables[name].kind == "calendar":
            return super().rows(name, extra)
        load = self.moment.revisions.get(name, self.moment.load)
        then = Published(self.run.engine, ledger, name, load, extra)
        is_undisturbed = not any(revision.undoes for revision in ledger.between(name, load, ledger.revision(name)))
        if (
            is_undisturbed
            and not self.moment.dated
            and replace(then, revision=ledger.revision(name)).has_feed_since(load)
        ):
            return then.rows
        if (name, load) not in self._staged:
            self._staged[name, load] = str(self.run.engine.stage(self._worked_out(project.tables[name], load)))
        shown = {each: "NULL" if type_ == UNTYPED else quote(each) for each, type_ in then.columns.items()}
        return f"(SELECT {named(shown)} FROM {self._staged[name, load]} AS t)"

    def _dimension(self, name: str) -> Dimension:
        return replace(super()._dimension(name), changed=False)

    def _worked_out(self, table: Table, load: int) -> str:
        run, state = self.run, self.run.ledger.states[table.name]
        past = Past.at(run.engine, run.ledger, table.name, load) if table.name in self.moment.revisions else None
        moment = replace(self.moment, load=load, revisions=past.state.inputs) if past else self.moment
        inputs = Hindsight(run, table, moment, self._staged)
        if table.is_derived:
            intake = take_in(inputs, Step(), afresh(inputs), 0)
            target, lookups, rows = intake.target, intake.lookups, intake.accepted.rows
            return _completed(target, lookups.added_to(rows, target.layout.values))
        counted = [
            delivery
            for delivery in run.ledger.published(table.name)
            if (delivery.time <= moment.time if moment.dated and delivery.dated else delivery.origin <= load)
        ]
        target = Target(run.engine, table, state.layout, state, run.ledger.published(table.name), 0, run.now)
        lookups = inputs.lookups({name: state.layout.columns[name] for name in state.layout.values})
        names = target.before_lookups if table.key or table.kind == "append" else state.layout.values
        return _completed(target, lookups.added_to(self._folded(target, counted), names, (target, target.rows)))

    def _folded(self, target: Target, counted: list[Delivery]) -> str:
        table = target.table
        if not counted:
            return target.nothing
        if table.kind == "append":
            return f"(SELECT * FROM {target.rows} AS t WHERE {one_of(DELIVERY, [each.id for each in counted])})"
        return fold.shown_by(target, counted) if table.key else shown_rows(target, self.run.ledger, counted[-1])


def _completed(target: Target, rows: str) -> str:
    """With all of the table's columns: the surrogates that it has now, and its unknown row."""
    table, given = target.table, target.engine.describe(rows)
    columns = {name: column(name, "n") if name in given else target.null(name) for name in target.layout.columns}
    columns[LOAD_TS] = literal(target.now)
    if not table.surrogate:
        return f"SELECT {named(columns)} FROM {rows} AS n"
    same = target.same_key("n", "s") + (f" AND n.{VALID_FROM} = s.{VALID_FROM}" if table.kind == "history" else "")
    return f"""SELECT {named(columns | carried([table.surrogate], "s"))}
        FROM {rows} AS n LEFT JOIN {target.rows} AS s ON {same}
        UNION ALL SELECT {listed(target.layout.stored())} FROM {qualified(table.name)} AS t
        WHERE NOT ({target.is_member("t")})"""
