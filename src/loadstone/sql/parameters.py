"""`:start` and `:end` in a query."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from sqlglot.tokenizer_core import TokenType

from loadstone.sql.dialects import native
from loadstone.sql.syntax import Unparsable, splice, tokenize

_NAMES = ("start", "end")
# After a value, a colon belongs to a slice or a struct.
_VALUES = (TokenType.VAR, TokenType.IDENTIFIER, TokenType.NUMBER, TokenType.STRING, TokenType.L_BRACKET)


@dataclass(frozen=True)
class Parameters:
    """Where a text has them. They are found among its tokens, so never inside a string or a comment."""

    text: str
    dialect: str
    places: list[tuple[tuple[int, int], str]]

    @classmethod
    def of(cls, text: str, dialect: str) -> "Parameters":
        try:
            tokens = tokenize(text, dialect) if ":" in text else []
        except Unparsable:
            tokens = []
        places = [
            ((colon.start, name.end + 1), name.text.lower())
            for before, (colon, name) in zip(tokens, pairwise(tokens[1:]), strict=False)
            if colon.token_type == TokenType.COLON and before.token_type not in _VALUES
            if text[colon.end + 1 : name.end + 1].lower() in _NAMES
        ]
        return cls(text, dialect, places)

    def bound(self, values: Mapping[str, str]) -> str:
        """The text with a literal in each place."""
        edits = [(place, f"({native(values[name], self.dialect)})") for place, name in self.places]
        return splice(self.text, (0, len(self.text)), edits)
