"""The old rows as observations: each at its start, and a key's absence wherever a version ends with none to follow."""

from collections.abc import Iterator
from dataclasses import replace

from loadstone.checks.scene import sample
from loadstone.engines.base import Engine
from loadstone.intake.shape import HAS_KEY, Rows
from loadstone.model.change import Draft
from loadstone.model.errors import plural
from loadstone.model.hidden import (
    AT,
    DELIVERY,
    FAILED,
    FILTERED,
    MARK,
    PROBLEM,
    RAW,
    ROW,
    SINCE,
    VALID_FROM,
    VALID_TO,
    Mark,
    matches,
)
from loadstone.model.outcome import Finding
from loadstone.model.table import Table
from loadstone.model.types import BIGINT, INTEGER
from loadstone.run.adopt.old import END, IS_IDLE, NUMBER, START, Old
from loadstone.run.load import Intake
from loadstone.sql.text import carried, column, listed, literal, named, quote, taken, union_all

_NEXT_START, _NEXT_END, _SHARES = "_load_next_start", "_load_next_end", "_load_shares"


def judged(engine: Engine, table: Table, old: Old, shaped: Rows) -> str:
    """Shaped rows, each at its own time, and with a PROBLEM where its period is none."""
    columns = carried([*shaped.columns, DELIVERY, ROW, RAW, PROBLEM, FAILED, HAS_KEY, MARK, AT]) | {FILTERED: IS_IDLE}
    if table.kind == "history":
        faults = {
            f"{START} IS NULL": f"{VALID_FROM} is empty",
            f"{END} < {START}": f"{VALID_TO} is before {VALID_FROM}",
        }
        fault = " ".join(f"WHEN {condition} THEN {literal(reason)}" for condition, reason in faults.items())
        shown = carried(name for name in old.values if name != SINCE and name not in table.exclude)
        columns[RAW] = engine.as_json(shown | {VALID_FROM: START, VALID_TO: END})
        columns |= {AT: START, PROBLEM: f"coalesce({PROBLEM}, CASE {fault} END)"}
        columns[FILTERED] = f"({IS_IDLE} OR coalesce({END} = {START}, FALSE))"
    return f"(SELECT {named(columns)} FROM {shaped.relation} AS _shaped)"


class Versions:
    """The accepted rows, each with what else the old table says of it."""

    def __init__(self, old: Old, intake: Intake, judged: str) -> None:
        self.old, self.intake, self.table = old, intake, intake.target.table
        target = self.target = intake.target.at_edge if intake.accepted.at_edge else intake.target
        engine, table = target.engine, target.table
        self._identity = target.observation_identity if table.keeps_observations else list(table.key)
        facts = {END: f"CASE WHEN count({END}) = count(*) THEN max({END}) END", NUMBER: f"min({NUMBER})"}
        facts |= {name: engine.any_value(quote(name)) for name in old.frozen}
        facts[_SHARES] = f"count(DISTINCT {NUMBER})"
        said = f"""(SELECT {listed(self._identity)}, {named(facts)} FROM {judged} AS j
            WHERE NOT {FILTERED} AND {PROBLEM} IS NULL GROUP BY {listed(self._identity)})"""
        columns = carried([*target.layout.values, DELIVERY, AT, MARK], "r") | carried(facts, "s")
        rows = f"SELECT {named(columns)} FROM {intake.accepted.rows} AS r JOIN {said} AS s ON {self._is_same('r', 's')}"
        window = f"OVER (PARTITION BY {listed(table.key)} ORDER BY {listed([AT, *table.version])})"
        following = {_NEXT_START: f"lead({AT}) {window}", _NEXT_END: f"lead({END}) {window}"}
        self._rows = engine.stage(f"SELECT *, {named(following)} FROM ({rows}) AS v")

    @property
    def observations(self) -> str:
        target, table = self.target, self.table
        names = [*target.layout.values, DELIVERY, AT, MARK]
        absence = {name: target.null(name) for name in names} | carried([*table.key, *table.version, DELIVERY])
        absence |= {name: END for name in (AT, SINCE) if name in names} | {MARK: literal(Mark.ABSENT)}
        ends = f"{END} IS NOT NULL AND ({_NEXT_START} IS NULL OR {END} < {_NEXT_START})"
        return union_all(
            [f"SELECT {listed(names)} FROM {self._rows}", f"SELECT {named(absence)} FROM {self._rows} WHERE {ends}"]
        )

    def carried_into(self, draft: Draft) -> tuple[Draft, list[Finding]]:
        """The draft with the old surrogates and frozen lookups, and what could not be kept as it was."""
        target, table, old = self.intake.target, self.table, self.old
        engine = target.engine.edge if draft.at_edge else target.engine
        names = [*self._identity, NUMBER, _SHARES, *old.frozen]
        said = f"(SELECT {listed(names)} FROM {self._rows})"
        said = engine.from_edge(said) if self.intake.accepted.at_edge and not draft.at_edge else said
        columns = carried(engine.describe(draft.new), "n")
        for name in old.frozen:
            columns[name] = engine.cast(column(name, "s"), target.layout.columns[name])
            if name in table.lookups:
                found = f"CASE WHEN {column(name, 's')} IS NULL THEN {column(matches(name), 'n')} ELSE 1 END"
                columns[matches(name)] = engine.cast(found, INTEGER)
                columns[name] = f"coalesce({columns[name]}, {column(name, 'n')})"
        shown = engine.stage(
            f"""SELECT {named(columns)}, {taken([NUMBER], "s")}
            FROM {draft.new} AS n JOIN {said} AS s ON {self._is_same("n", "s", engine)}"""
        )
        is_shown = engine.among(self._identity, "s", str(shown), self._nullable)
        lost = f"(SELECT * FROM {said} AS s WHERE NOT {is_shown} OR {_SHARES} > 1)"
        findings = [*self._of_periods(), *self._of_merged(engine, lost)]
        if not table.surrogate:
            return replace(draft, new=str(shown), one_per_key=table.kind != "history"), findings
        numbered, of_numbers = self._numbered(engine, draft, str(shown), list(columns), table.surrogate)
        return numbered, [*findings, *of_numbers]

    def _numbered(
        self, engine: Engine, draft: Draft, shown: str, columns: list[str], surrogate: str
    ) -> tuple[Draft, list[Finding]]:
        """The first row with each old number keeps it, and the others get new ones."""
        target, table, old, findings = self.intake.target, self.table, self.old, []
        order = listed(name for name in (AT, *table.key) if name in columns)
        place = engine.row_number(f"PARTITION BY {NUMBER}", order)
        ranked = f"(SELECT *, {NUMBER} IS NOT NULL AND {place} = 1 AS _load_keeps FROM {shown})"
        renumbered = f"(SELECT * FROM {ranked} AS r WHERE NOT _load_keeps)"
        last, count = max(old.last_number, target.last_surrogate), engine.count(renumbered)
        if count and old.has_numbers:
            message = (
                f"{old.name} has {plural(count, 'row')} whose {surrogate} is empty, or is an earlier row's too. "
                f"Such a row gets a new one.\n{self._some(engine, renumbered)}"
            )
            findings.append(Finding("surrogates", message))
        fresh = engine.cast(f"{last} + {engine.row_number('PARTITION BY _load_keeps', order)}", BIGINT)
        number = f"CASE WHEN _load_keeps THEN {NUMBER} ELSE {fresh} END"
        new = f"(SELECT {named(carried(columns) | {surrogate: number})} FROM {ranked} AS r)"
        return replace(draft, new=new, numbered_to=last + count), findings

    @property
    def _nullable(self) -> tuple[str, ...]:
        return self.table.nullable_key

    def _is_same(self, left: str, right: str, engine: Engine | None = None) -> str:
        return (engine or self.target.engine).equal(self._identity, left, right, self._nullable)

    def _some(self, engine: Engine, rows: str) -> str:
        start = {VALID_FROM: AT} if self.table.kind == "history" else {}
        shown = carried(self.table.key) | start
        return sample(engine, f"(SELECT {named(shown)} FROM {rows} AS r)", list(shown))

    def _of_periods(self) -> Iterator[Finding]:
        if self.table.kind != "history":
            return
        engine = self.target.engine
        overlaps = f"{_NEXT_START} IS NOT NULL AND ({END} IS NULL OR {END} > {_NEXT_START})"
        outlasts = f"{_NEXT_END} IS NOT NULL AND ({END} IS NULL OR {END} > {_NEXT_END})"
        for noun, condition, effect, holds in (
            ("gap", f"{END} < {_NEXT_START}", "The key counts as gone from the end of these versions", False),
            ("overlap", overlaps, "These versions end where the next one starts", False),
            ("enclosing version", outlasts, "Such a one lasts beyond the end of the next, and loses that part", True),
        ):
            rows = f"(SELECT * FROM {self._rows} WHERE {condition})"
            if count := engine.count(rows):
                message = f"{self.old.name} has {plural(count, noun)}. {effect}:\n{self._some(engine, rows)}"
                yield Finding(noun, message, holds=holds)

    def _of_merged(self, engine: Engine, lost: str) -> Iterator[Finding]:
        if count := engine.count(lost):
            why = "equal to the version before" if self.table.kind == "history" else "beside another of the same key"
            effect = f", and its {self.table.surrogate} is gone" if self.old.has_numbers else ""
            message = (
                f"{self.old.name} has {plural(count, 'row')} {why}. "
                f"Such a row is merged with that one{effect}.\n{self._some(engine, lost)}"
            )
            yield Finding("merged", message, holds=self.old.has_numbers)
