"""Random tables, changes and queries. Each query has one right result, whatever the order of rows.

rng = random.Random(seed)
tables = {name: random_rows(rng, name) for name in TABLES}
query = random_query(rng)
tables = {name: changed_rows(rng, name, rows) for name, rows in tables.items()}
"""

from dataclasses import dataclass, field
from itertools import count
from random import Random

TABLES = {"src.a": ("id",), "src.b": ("id",), "src.c": ()}
"""Each table's key. The one without has duplicates."""
COLUMNS = {"id": "INTEGER", "k": "INTEGER", "g": "INTEGER", "v": "INTEGER", "s": "VARCHAR"}
FLUENT = ("duckdb", "postgres")
"""The dialects that run every one of these queries."""


@dataclass
class RandomQuery:
    text: str
    columns: list[str]
    key: list[str]
    """Columns to declare as the key, maybe none. They need not be unique in the result."""
    views: dict[str, str] = field(default_factory=dict)
    """The text of each view that it reads, in an order in which they can be created."""

    def spelled_for(self, project):
        views = {name: project.spelled(text) for name, text in self.views.items()}
        return RandomQuery(project.spelled(self.text), self.columns, self.key, views)


def random_rows(rng: Random, table: str) -> list[tuple]:
    return changed_rows(rng, table, [], additions=rng.choice([0, 3, 10, 14, 14, 18]))


def changed_rows(rng: Random, table: str, rows: list[tuple], additions: int | None = None) -> list[tuple]:
    """The rows after a few are deleted, updated and inserted. Now and then a whole group goes."""
    doomed = rng.choice([None, 0, 1]) if rng.random() < 0.15 else "none"
    rows = [row for row in rows if rng.random() > 0.06 and row[2] != doomed]
    rows = [_updated(rng, row) if rng.random() < 0.1 else row for row in rows]
    for _ in range(rng.randrange(3) if additions is None else additions):
        if TABLES[table]:
            rows.append(_row(rng, rng.choice(sorted(set(range(len(rows) + 5)) - {row[0] for row in rows}))))
        else:
            rows.append(rng.choice(rows) if rows and rng.random() < 0.3 else _row(rng, _maybe(rng, range(12))))
    return rows


def random_query(rng: Random, dialect="duckdb", others=None, depths=(0, 1, 1, 2), name="src.view") -> RandomQuery:
    """`others` gives the columns of further tables that it may read. The names of its views start with `name`."""
    writer = _Writer(rng, dialect == "duckdb", others or {}, name)
    text, columns = (writer.tallied if rng.random() < 0.25 else writer.query)(rng.choice(depths))
    if rng.random() < 0.12:
        order = ", ".join(
            name + rng.choice(["", " desc", " nulls first"]) for name in rng.sample(columns, len(columns))
        )
        text = f"select * from ({text}) ranked order by {order}" + rng.choice(["", " limit 3", " limit 8"])
    if writer.ctes:
        text = f"with {', '.join(writer.ctes)} {text}"
    key = rng.sample(columns, rng.randint(1, min(2, len(columns)))) if rng.random() < 0.3 else []
    return RandomQuery(text, columns, key, writer.views)


def _maybe(rng, values):
    return None if rng.random() < 0.15 else rng.choice(values)


def _row(rng, id_):
    return (
        id_,
        _maybe(rng, range(7)),
        _maybe(rng, range(3)),
        _maybe(rng, range(-2, 9)),
        _maybe(rng, ["x", "y", "1", ""]),
    )


def _updated(rng, row):
    position = rng.randrange(1, len(row))
    return *row[:position], _row(rng, 0)[position], *row[position + 1 :]


class _Writer:
    """Writes queries whose columns are whole numbers with the tables' own names, so that aliases often hide columns."""

    NAMES = ("id", "k", "g", "v", "w")

    def __init__(self, rng, friendly, others, view_name):
        """Unless `friendly`, it keeps to what PostgreSQL reads too."""
        self.rng, self.friendly, self.others, self.view_name = rng, friendly, others, view_name
        self.ctes, self.views, self.reusable = [], {}, []
        self.numbers = count()

    def pick(self, *options):
        return self.rng.choice(options)

    def chance(self, probability):
        return self.rng.random() < probability

    def names(self, size):
        return self.rng.sample(self.NAMES, size)

    def query(self, depth, size=None):
        if self.chance(0.12):
            size = size or self.rng.randint(1, 3)
            (left, columns), (right, _) = self.select(depth, size), self.select(max(depth - 1, 0), size)
            operator = self.pick("union all", "union all", "union all", "union", "except", "intersect", "except all")
            return f"{left} {operator} {right}", columns
        return self.select(depth, size)

    def tallied(self, depth):
        """Nothing but counts and sums, by some groups or none."""
        source, refs = self.filtered(depth)
        keys = [self.value(refs) for _ in range(self.pick(0, 1, 1, 1, 2))]
        items = [*keys, *(self.tally(refs) for _ in range(self.pick(1, 1, 2, 3)))]
        names = self.names(len(items))
        return f"select {_aliased(items, names)} from {source}{' group by ' * bool(keys)}{', '.join(keys)}", names

    def filtered(self, depth):
        source, refs, conditions = self.joins(depth)
        conditions += [self.condition(refs, depth)] if self.chance(0.5) else []
        return source + (f" where {' and '.join(conditions)}" if conditions else ""), refs

    def select(self, depth, size=None):
        source, refs = self.filtered(depth)
        names = self.names(size or self.rng.randint(2, 4))
        shape = self.pick(
            self.plain, self.plain, self.grouped, self.grouped, self.windowed, *[self.starred] * self.friendly
        )
        return shape(source, refs, names, depth), names

    def plain(self, source, refs, names, depth):
        items = [self.value(refs) for _ in names]
        if self.chance(0.15):
            items[-1] = self.scalar_subquery(refs, depth)
        elif self.chance(0.05):
            items[-1] = f"({self.membership(refs, depth)})::int"
        elif self.chance(0.04):
            items[-1] = f"unnest(array[{items[-1]}, 1])"
        if len(names) > 1 and self.chance(0.06):
            positions = ", ".join(str(number + 1) for number in range(len(names)))
            firsts = f"select distinct on ({names[0]}) {_aliased(items, names)} from {source} order by {positions}"
            return f"select * from ({firsts}) firsts"
        return f"select {'distinct ' * self.chance(0.2)}{_aliased(items, names)} from {source}"

    def starred(self, source, refs, names, depth):
        inner = self.plain(source, refs, [*names, "spare"], depth)
        if self.chance(0.3):
            lateral = "".join(f", {name}" for name in names[1:])
            halved = f"select spare // 2 as half, half + 1 as {names[0]}{lateral} from ({inner})"
            return f"select * exclude (half) from ({halved})"
        return f"select * exclude (spare) replace ({self.value([*names, 'spare'])} as {names[-1]}) from ({inner})"

    def grouped(self, source, refs, names, depth):
        keys = [self.value(refs) for _ in range(self.rng.randint(1, max(len(names) - 1, 1)))]
        items = [*keys, *(self.aggregate(refs) for _ in names[len(keys) :])]
        by = self.pick(
            *["all"] * self.friendly, ", ".join(keys), ", ".join(str(number + 1) for number in range(len(keys)))
        )
        if self.chance(0.15):
            by = ", ".join([*keys, self.value(refs)])
        elif self.chance(0.3) and sum(ref.endswith(f".{names[0]}") for ref in refs) <= 1 and "using" not in source:
            by = ", ".join([names[0], *keys])
        elif self.chance(0.03):
            by = f"rollup ({', '.join(keys)})"
        if len(items) > len(keys) and by != "all" and self.chance(0.12):
            items[-1] = f"sum({items[-1]}) over (partition by {keys[0]})"
        having = f" having {self.aggregate(refs)} {self.pick('>', '<=')} 2" if self.chance(0.25) else ""
        return f"select {_aliased(items, names)} from {source} group by {by}{having}"

    def windowed(self, source, refs, names, depth):
        partition = self.value(refs)
        items = [partition if self.chance(0.3) else self.value(refs) for _ in names]
        window = f"partition by {partition}{f', {self.value(refs)}' * self.chance(0.2)} order by {self.value(refs)}"
        function = self.pick("rank()", "dense_rank()", f"sum({self.value(refs)})", "count(*)")
        if self.friendly and (len(names) == 1 or self.chance(0.35)):
            return f"select {_aliased(items, names)} from {source} qualify {function} over ({window} desc) <= 2"
        if self.chance(0.2):
            items[-1] = f"{function} over win"
            return f"select {_aliased(items, names)} from {source} window win as ({window})"
        return f"select {_aliased([*items[:-1], f'{function} over ({window})'], names)} from {source}"

    def joins(self, depth):
        """A FROM clause, the columns that it offers, and the conditions that belong in WHERE."""
        text, refs = self.source(depth)
        for number in range(self.pick(0, 0, 1, 1, 1, 2)):
            other, theirs = self.source(depth if self.chance(0.5) else 0)
            kind = self.pick("", "", "left", "left", "right", "full", *("semi", "anti") * self.friendly)
            joined = refs if kind in ("semi", "anti") else refs + theirs
            their = self.rng.choice(theirs)
            unequal = ("is not distinct from", "<") * (self.friendly or kind != "full")
            on = f"{self.rng.choice(refs)} {self.pick(*['='] * 8, *unequal)} {their}"
            if self.chance(0.25):
                on += f" and {self.value(refs)} {self.pick('<=', '<>', '=')} {self.value(theirs)}"
            name = their.split(".")[1]
            if number == 0 and any(ref.endswith(f".{name}") for ref in refs) and self.chance(0.3):
                return f"{text} {kind} join {other} using ({name})", [*joined, name, name], []
            if not kind and self.chance(0.4):
                return f"{text}, {other}", joined, [on]
            text, refs = f"{text} {kind} join {other} on {on}", joined
        return text, refs, []

    def source(self, depth):
        alias = f"t{next(self.numbers)}"
        if self.reusable and self.chance(0.2):
            relation, columns = self.rng.choice(self.reusable)
        elif self.others and self.chance(0.3):
            relation, columns = self.rng.choice(list(self.others.items()))
        elif depth == 0 or self.chance(0.35):
            relation, columns = self.rng.choice(list(TABLES)), ["id", "k", "g", "v"]
        elif self.chance(0.15):
            relation, columns = self.view(depth)
        else:
            text, columns = self.query(depth - 1)
            relation = f"({text})"
            if self.chance(0.3):
                relation = f"cte{next(self.numbers)}"
                self.ctes.append(f"{relation} as ({text})")
                self.reusable.append((relation, columns))
        return f"{relation} {alias}", [f"{alias}.{name}" for name in columns]

    def view(self, depth):
        outside, (self.ctes, self.reusable) = (self.ctes, self.reusable), ([], [])
        text, columns = self.query(depth - 1)
        name = f"{self.view_name}{next(self.numbers)}"
        self.views[name] = f"with {', '.join(self.ctes)} {text}" if self.ctes else text
        self.ctes, self.reusable = outside
        return name, columns

    def value(self, refs):
        first, second = self.rng.choice(refs), self.rng.choice(refs)
        if self.chance(0.7):
            return first
        return self.pick(
            f"{first} % 3",
            f"{first} {'//' if self.friendly else '/'} 2",
            f"{first} + {second}",
            f"coalesce({first}, {second})",
            f"coalesce({first}, 0)",
            f"case when {first} is null then 1 when {second} > 2 then {first} end",
            f"({first} / 2)::int",
        )

    def tally(self, refs):
        value = self.value(refs)
        call = self.pick("count(*)", f"count({value})", f"sum({value})", f"sum({value})")
        return call + f" filter (where {self.value(refs)} > 1)" * self.chance(0.15)

    def aggregate(self, refs):
        value = self.value(refs)
        return self.pick(
            self.tally(refs),
            self.tally(refs),
            self.tally(refs),
            f"max({value})",
            f"min({value})",
            f"count(distinct {value})",
            f"percentile_disc(0.5) within group (order by {value})",
        )

    def condition(self, refs, depth):
        if self.chance(0.2):
            return f"({self.condition(refs, 0)} {self.pick('and', 'and', 'or')} {self.condition(refs, 0)})"
        if self.chance(0.35):
            return self.membership(refs, depth)
        if self.chance(0.12):
            return f"{self.value(refs)} <= {self.scalar_subquery(refs, depth)}"
        return f"{self.value(refs)} {self.pick('> 0', '< 5', '<> 1', 'is not null', 'is null', 'in (0, 1, 2)')}"

    def membership(self, refs, depth):
        negation = self.pick("", "not ")
        if self.chance(0.35):
            return f"{self.value(refs)} {negation}in ({self.query(max(depth - 1, 0), 1)[0]})"
        rows, theirs = self.correlated(refs, depth)
        if self.chance(0.25):
            return f"{self.value(refs)} {negation}in (select {self.value(theirs)} from {rows})"
        return f"{negation}exists (select {self.pick('1', '*')} from {rows})"

    def scalar_subquery(self, refs, depth):
        rows, theirs = self.correlated(refs, depth)
        if self.chance(0.1):
            return f"(select {self.aggregate(theirs)} from {rows.rpartition(' where ')[0]})"
        if self.chance(0.2):
            return f"(select {self.value(theirs)} from {rows} order by 1 desc limit 1)"
        return f"(select {self.aggregate(theirs)} from {rows})"

    def correlated(self, refs, depth):
        source, theirs = self.source(max(depth - 1, 0))
        refs = [ref for ref in refs if "." in ref]
        where = f"{self.value(theirs)} = {self.value(refs)}"
        where += f" and {self.value(theirs)} {self.pick('<>', '>')} {self.pick('1', self.value(refs))}" * self.chance(
            0.4
        )
        return f"{source} where {where}", theirs


def _aliased(items, names):
    return ", ".join(f"{item} as {name}" for item, name in zip(items, names, strict=True))
