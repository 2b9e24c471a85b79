"""Syntax trees that remember their text.

SQL that is generated from a tree can mean something else than what was parsed. So a tree is only ever read, and
statements are cut from the user's own text.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from sqlglot import Dialect, Parser, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from loadstone.sql.dialects import SPELLINGS

Span = tuple[int, int]
Edit = tuple[Span, str]

CALLS = (exp.Anonymous, exp.AnonymousAggFunc, exp.ParameterizedAgg)
"""What a function by its own name is parsed as. The last two are ClickHouse's aggregates."""

_RULES_WITH_SPANS = (
    *("_parse_cte", "_parse_select", "_parse_table", "_parse_named_window", "_parse_ordered", "_parse_function"),
    *("_parse_expression", "_parse_assignment", "_parse_disjunction", "_parse_equality", "_parse_comparison"),
    *("_parse_range", "_parse_bitwise", "_parse_unary", "_parse_column", "_parse_atom"),
)
_CALLS_WITH_KEYWORDS = ("CAST", "TRY_CAST", "SAFE_CAST", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "TRIM")


class Unparsable(ValueError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


def tokenize(text: str, dialect: str) -> list[Token]:
    try:
        return Dialect.get_or_raise(dialect).tokenize(text)
    except SqlglotError:
        raise Unparsable(1, "a quote or a comment is never closed") from None


def parse(text: str, tokens: list[Token], dialect: str) -> exp.Expr:
    """The tree of one statement or expression."""
    try:
        trees = _parser(dialect)(dialect=dialect).parse(tokens, text)
    except ParseError as error:
        where = error.errors[0] if error.errors else {}
        near = f" near `{where['highlight']}`" if where.get("highlight") else ""
        raise Unparsable(where.get("line") or 1, f"the SQL cannot be read{near}") from None
    except Exception:  # On odd input sqlglot also fails in ways of its own, such as by recursion.
        raise Unparsable(1, "the SQL cannot be read") from None
    statements = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    if len(statements) != 1:
        raise Unparsable(1, f"there must be one statement, not {len(statements)}")
    return statements[0]


@cache
def _parser(dialect: str) -> type[Parser]:
    base = Dialect.get_or_raise(dialect).parser_class
    rules = {name: _recording_span(getattr(base, name)) for name in _RULES_WITH_SPANS}
    # Left to itself, sqlglot renames functions, reorders or drops their arguments, and sees a lambda in `f(j -> 'a')`.
    calls = {name: rule for name, rule in base.FUNCTION_PARSERS.items() if name in _CALLS_WITH_KEYWORDS}
    lambdas = {token: rule for token, rule in base.LAMBDAS.items() if token != TokenType.ARROW or dialect in SPELLINGS}
    return type("SpanParser", (base,), {**rules, "FUNCTIONS": {}, "FUNCTION_PARSERS": calls, "LAMBDAS": lambdas})


def _recording_span(rule: Callable[..., Any]) -> Callable[..., Any]:
    def recording(parser: Parser, *args: Any, **options: Any) -> Any:
        first = parser._curr
        node = rule(parser, *args, **options)
        continues_an_operand = args and isinstance(args[0], exp.Expr)
        if isinstance(node, exp.Expr) and not continues_an_operand:
            node.meta["span"] = (first.start, parser._prev.end + 1)
        return node

    return recording


def span(node: exp.Expr) -> Span:
    """Where a node stands in the text. That of a column or a table is its name alone."""
    parts = [part.meta for part in node.parts] if isinstance(node, exp.Column | exp.Table) else [node.meta]
    if isinstance(node, exp.Column | exp.Table | exp.Identifier) and parts and all("start" in part for part in parts):
        return parts[0]["start"], parts[-1]["end"] + 1
    start, end = node.meta["span"]
    return start, end


def splice(text: str, within: Span, edits: Iterable[Edit], kept: Callable[[str], str] = str) -> str:
    """A stretch of text with some parts replaced, and the rest `kept`. Where edits nest, the outer one counts."""
    pieces = []
    position, end = within
    for (start, stop), replacement in sorted(edits, key=_insertions_then_widest):
        if position <= start and stop <= end:
            pieces += [kept(text[position:start]), replacement]
            position = stop
    return "".join(pieces) + kept(text[position:end])


def _insertions_then_widest(edit: Edit) -> tuple[int, bool, int]:
    (start, stop), _ = edit
    return start, stop > start, -stop


def path(node: exp.Column | exp.Table) -> list[str]:
    """The parts of a dotted name, in lower case."""
    return [part.name.lower() for part in node.parts]


def function_name(node: exp.Expr) -> str | None:
    if isinstance(node, CALLS):
        return node.name.lower()
    return node.sql_name().lower() if isinstance(node, exp.Func) else None


def ancestors(node: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent:
        node = node.parent
        yield node


def cte_named_by(table: exp.Table) -> exp.CTE | None:
    if table.db:
        return None
    inside: list[exp.Expr] = []
    for ancestor in ancestors(table):
        inside.append(ancestor)
        if clause := ancestor.args.get("with_"):
            for cte in clause.expressions:
                if not clause.recursive and any(cte is outer for outer in inside):
                    break
                if cte.alias.lower() == table.name.lower():
                    return cte  # type: ignore[no-any-return]
    return None


def is_parameter(column: exp.Column) -> bool:
    """Whether a name belongs to a lambda or a list comprehension."""
    for ancestor in ancestors(column):
        declared = ancestor.expressions if isinstance(ancestor, exp.Lambda) else []
        if isinstance(ancestor, exp.Comprehension) and not _is_within(column, ancestor.args["iterator"]):
            declared = [ancestor.expression, ancestor.args.get("position")]
        if any(name and name.name.lower() == path(column)[0] for name in declared):
            return True
    return False


def _is_within(node: exp.Expr, outer: exp.Expr) -> bool:
    return node is outer or any(ancestor is outer for ancestor in ancestors(node))
