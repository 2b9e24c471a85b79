"""Keep secrets out of messages, which go on to terminals, logs, the ledger and the report."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote

VARIABLE = re.compile(r"\$\{(\w+)\}")
MASK = "***"
UNMISTAKABLE = 12
"""From this length a value is masked even inside a word."""

_ENDINGS = "password|passwd|pwd|passcode|secret|token|key|appid|signature|sig|credentials?|auth|authorization"
_SECRET_NAME = rf"[\w.-]{{0,40}}?(?:{_ENDINGS})"
_IN_URL = re.compile(
    rf"(?<=://)[^\s/:@]*:(?!PASSWORD@)(?P<password>[^\s/]+)@|[?&;]{_SECRET_NAME}=(?P<option>[^\s&'\"`]+)",
    re.IGNORECASE,
)


def in_urls(text: str) -> Iterator[str]:
    """The passwords and tokens of the URLs in a text."""
    for found in _IN_URL.finditer(text):
        secret = found["password"] or found["option"]
        yield from (secret, unquote(secret))


def with_urls_masked(text: str) -> str:
    def masking(found: re.Match[str]) -> str:
        start, end = found.span("password" if found["password"] else "option")
        return text[found.start() : start] + MASK + text[end : found.end()]

    return _IN_URL.sub(masking, text)


def without_secrets_of(declared: Any, text: str) -> str:
    """A text with none of the secrets that some settings hold, or take from the environment."""
    return with_urls_masked(pattern_of(_secrets(declared)).sub(MASK, text))


def _secrets(declared: Any, name: str = "") -> Iterator[str]:
    if isinstance(declared, dict | list):
        for key, item in declared.items() if isinstance(declared, dict) else ((name, item) for item in declared):
            yield from _secrets(item, key)
    elif declared is not None and not isinstance(declared, bool):
        values = [os.environ.get(variable, "") for variable in VARIABLE.findall(str(declared))]
        literal = [str(declared)] * bool(re.fullmatch(_SECRET_NAME, name, re.IGNORECASE))
        yield from values
        # The name of a variable is no secret, and a message may have to say that it is not set.
        yield from (each for each in [*literal, *in_urls(f"{declared} {values}")] if not VARIABLE.search(each))


def pattern_of(secrets: Iterable[str]) -> re.Pattern[str]:
    """Finds each secret, also as a URL, JSON or Python would spell it."""
    forms = {form for s in secrets if s for form in (s, quote(s), quote_plus(s), json.dumps(s)[1:-1], repr(s)[1:-1])}
    choices = (
        re.escape(form) if len(form) >= UNMISTAKABLE else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
        for form in sorted(forms, key=lambda form: (-len(form), form))
    )
    return re.compile("|".join(choices) or "(?!)")
