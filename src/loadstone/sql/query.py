"""A user's query: what it reads, and its text with other relations in the place of its tables."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial

import duckdb
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from loadstone.model.hidden import is_hidden
from loadstone.sql import syntax
from loadstone.sql.dialects import SPELLINGS, native, verbatim
from loadstone.sql.syntax import Edit, Unparsable, ancestors, path, span, splice
from loadstone.sql.text import enclosed, quote
from loadstone.sql.volatility import is_file, stop_clock, why_volatile


class Query:
    """The text of a `.sql` file. Reading it never fails: SQL that cannot be parsed has an `error`, and may yet run."""

    def __init__(self, text: str, dialect: str) -> None:
        self.text = text
        self.dialect = dialect
        self.tree: exp.Expr | None = None
        self.error: tuple[int, str] | None = None
        """The line and the reason, if the text is not one query that can be parsed."""
        self._tokens: list[Token] = []
        try:
            self._tokens = syntax.tokenize(text, dialect)
            self.tree = self._parse()
        except Unparsable as error:
            self.error = error.line, str(error)

        self._references = sorted(_stored_tables(self.tree), key=span) if self.tree else []
        self.tables: dict[str, int] = {}
        """The tables that it reads, each with the first line that names it."""
        for table in self._references:
            self.tables.setdefault(table_name(table), text.count("\n", 0, span(table)[0]) + 1)
        self.volatile = why_volatile(self.tree, dialect) if self.tree else None
        """Why its result can change though no input does."""
        self.hidden = frozenset(token.text.lower() for token in self._names() if is_hidden(token.text))
        """The bookkeeping columns that it names."""

    def bind(self, relations: Mapping[str, str], now: datetime | None) -> str:
        """The query as written, but reading `relations` in the place of those tables, and with the clock at `now`."""
        before, after = SPELLINGS[self.dialect].around_query if self.dialect in SPELLINGS else ("", "")
        return before + self._edited(relations, now) + after

    def rewritten(self, relations: Mapping[str, str], now: datetime | None) -> str:
        """The same, all in the user's dialect, to be parsed again."""
        return native(self._edited(relations, now), self.dialect)

    def flattened(self) -> tuple[exp.Expr | None, dict[str, str]]:
        """A new tree in which each table has a name with no schema, and the tables by those names."""
        flat = {f"_table_{number}": name for number, name in enumerate(self.tables)}
        text = self.rewritten({name: quote(alias) for alias, name in flat.items()}, None)
        return Query(text, self.dialect).tree, flat

    def _edited(self, relations: Mapping[str, str], now: datetime | None) -> str:
        edits = [*self._redirect(relations), *(stop_clock(self.tree, now, self.dialect) if self.tree and now else ())]
        edits += [*self._keep_names(self.tree, edits)] if self.tree else ()
        return splice(self.text, (0, self._end()), edits, partial(verbatim, dialect=self.dialect))

    @property
    def body(self) -> str:
        """The text, but for a semicolon or a comment at its end."""
        return self.text[: self._end()]

    def cut(self, start: int, end: int) -> str:
        """A piece of the text, to stand in a statement of Loadstone's."""
        return verbatim(self.text[start:end], self.dialect)

    def line_of(self, name: str) -> int | None:
        return next((token.line for token in self._names() if token.text.lower() == name.lower()), None)

    def _parse(self) -> exp.Expr:
        tree = syntax.parse(self.text, self._tokens, self.dialect)
        if not isinstance(tree, exp.Query | exp.Values | exp.Pivot) or tree.args.get("into"):
            raise Unparsable(self._tokens[0].line, "the statement is not a query")
        return tree

    def _names(self) -> Iterator[Token]:
        return (token for token in self._tokens if not token.token_type.name.endswith("STRING"))

    def _end(self) -> int:
        ends = (token.end + 1 for token in reversed(self._tokens) if token.token_type != TokenType.SEMICOLON)
        return next(ends, len(self.text.rstrip("; \t\r\n")))

    def _redirect(self, relations: Mapping[str, str]) -> Iterator[Edit]:
        for table in self._references:
            if (relation := relations.get(table_name(table))) is None:
                continue
            if table.alias:
                yield span(table), relation
                continue
            # A relation has no schema to tell it from a namesake, so the schema goes into its alias.
            users = list(_columns_qualified_by(table))
            namesakes = [other for other in _sources_around(table) if other.alias_or_name.lower() == path(table)[-1]]
            alias = quote(table_name(table) if len(namesakes) > 1 else table.name)
            yield span(table), f"{relation} AS {alias}"
            for column, length in users:
                yield (span(column.parts[0])[0], span(column.parts[length - 1])[1]), alias

    def _keep_names(self, tree: exp.Expr, edits: list[Edit]) -> Iterator[Edit]:
        """A column with no alias may be named after its text, so one whose text is edited needs an alias."""
        for select in tree.find_all(exp.Select):
            for item in select.expressions:
                if isinstance(item, exp.Alias | exp.Column | exp.Star) or "span" not in item.meta:
                    continue
                start, end = span(item)
                if any(start <= edited < end for (edited, _), _ in edits):
                    name = _duckdb_name(self.text[start:end]) if self.dialect == "duckdb" else _postgres_name(item)
                    yield (end, end), f" AS {quote(name or '?column?')}"


def table_name(table: exp.Table) -> str:
    return ".".join(path(table))


def columns_in(expression: str, dialect: str) -> set[str]:
    """The columns that a scalar expression takes from its row."""
    return {path(column)[0] for column in _row_columns(_parse_scalar(expression, dialect))}


def bind_scalar(expression: str, dialect: str, now: datetime, untyped: Collection[str] = ()) -> str:
    """An expression in brackets, with the clock at `now`.

    NULL takes the place of the `untyped` columns. That fits any use, as their stand-in type would not.
    """
    edits: list[Edit] = []
    with suppress(Unparsable):
        tree = _parse_scalar(expression, dialect)
        edits += stop_clock(tree, now, dialect)
        edits += [(span(each), "NULL") for each in _row_columns(tree) if ".".join(path(each)) in untyped]
    return enclosed(splice(expression, (0, len(expression)), edits, partial(verbatim, dialect=dialect)))


def _row_columns(tree: exp.Expr) -> Iterator[exp.Column]:
    """Inside a subquery with tables, no column is assumed to be the row's."""
    for column in tree.find_all(exp.Column):
        if not syntax.is_parameter(column) and not any(outer.args.get("from_") for outer in ancestors(column)):
            yield column


def _parse_scalar(expression: str, dialect: str) -> exp.Expr:
    # In brackets, a column called `comment` or `set` does not start a statement.
    tokens = [Token(TokenType.L_PAREN, "("), *syntax.tokenize(expression, dialect), Token(TokenType.R_PAREN, ")")]
    tree = syntax.parse(expression, tokens, dialect)
    if isinstance(tree, exp.Tuple) or isinstance(tree.this, exp.Alias):
        raise Unparsable(1, "it is not one expression")
    return tree


def _stored_tables(tree: exp.Expr) -> Iterator[exp.Table]:
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier) and not is_file(table) and not syntax.cte_named_by(table):
            yield table


def _sources_around(table: exp.Table) -> Iterator[exp.Expr]:
    """The sources that share a scope with a table: those of its own SELECT, and of those in and around it."""
    home = table.parent_select
    for source in table.root().find_all(exp.Table, exp.Subquery):
        theirs = source.parent_select
        nested = any(outer is home for outer in ancestors(source)) or any(outer is theirs for outer in ancestors(table))
        if nested and (source is table or not isinstance(source, exp.Table) or path(source) != path(table)):
            yield source


def _columns_qualified_by(table: exp.Table) -> Iterator[tuple[exp.Column, int]]:
    """The columns that name a table which has no alias, each with the number of parts that do so."""
    home, name = table.parent_select, path(table)
    for column in home.find_all(exp.Column) if home else ():
        qualifier = path(column)[:-1]
        if qualifier[: len(name)] == name and len(name) > 1:
            length = len(name)
        elif qualifier[:1] == name[-1:]:
            length = 1
        else:
            continue
        if _nearest_source(column, qualifier[:length]) is table:
            yield column, length


def _nearest_source(column: exp.Column, qualifier: list[str]) -> exp.Expr | None:
    for select in ancestors(column):
        if isinstance(select, exp.Select):
            for source in select.find_all(exp.Table, exp.Subquery):
                name = path(source) if isinstance(source, exp.Table) and not source.alias else [source.alias.lower()]
                if source.parent_select is select and name[-len(qualifier) :] == qualifier:
                    return source
    return None


def _postgres_name(node: exp.Expr) -> str | None:
    """PostgreSQL names a column after the function or column that gives its value."""
    if isinstance(node, exp.Select):
        return _postgres_name(node.selects[0])
    if isinstance(node, exp.Case):
        return _postgres_name(node.args.get("default") or exp.Null()) or "case"
    if isinstance(node, exp.Cast | exp.Paren | exp.Subquery | exp.SetOperation | exp.Window | exp.Filter | exp.Bracket):
        return _postgres_name(node.this)
    if isinstance(node, exp.AtTimeZone):
        return "timezone"
    if isinstance(node, exp.Alias | exp.Column):
        return node.output_name.lower()
    return None if isinstance(node, exp.Binary) else syntax.function_name(node)


def _duckdb_name(expression: str) -> str:
    try:
        return duckdb.SQLExpression(expression).get_name()
    except duckdb.Error:
        return expression
