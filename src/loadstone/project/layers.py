"""Keys laid over other keys: a table's over its defaults, and an environment's over the project's."""

from collections.abc import Collection
from typing import Any

Keys = dict[str, Any]


def laid_over(under: Keys, over: Keys, known: Collection[str]) -> Keys:
    """`over` wins, but mappings are merged entry by entry, `checks` add up, and null takes a `known` key back."""
    # A `checks:` whose entries are all commented out must not take back the inherited ones.
    over = {key: value for key, value in over.items() if key not in known or not getattr(key, "is_blank", False)}
    merged = _replaced(under, {key: _merged(key, under.get(key), value) for key, value in over.items()})
    return {key: value for key, value in merged.items() if value is not None or key not in known}


def _merged(key: str, under: Any, over: Any) -> Any:
    if key == "checks" and isinstance(under, list) and isinstance(over, list):
        return [*(check for check in under if check not in over), *over]
    if isinstance(under, dict) and isinstance(over, dict):
        # A column that is pinned to null is named, and has no declared type.
        taken_back = {name for name, value in over.items() if value is None and name in under and key != "columns"}
        return {name: value for name, value in _replaced(under, over).items() if name not in taken_back}
    return over


def _replaced(under: Keys, over: Keys) -> Keys:
    # Equal keys differ in their places, and `|` keeps the lower one's.
    winners = {key: key for key in over}
    return {winners.get(key, key): value for key, value in (under | over).items()}
