"""The columns that a table is stored with."""

from dataclasses import dataclass, field

from loadstone.model import hidden
from loadstone.model.table import Table
from loadstone.model.types import BIGINT, INSTANT, TEXT, Columns


@dataclass(frozen=True)
class Layout:
    """Columns go by the user's names everywhere; only the store knows their `physical` ones."""

    columns: Columns
    values: list[str]
    """The columns that deliveries bring."""
    concealed: list[str] = field(default_factory=list)
    """Excluded columns that the fold or a lookup still needs. They are stored as bookkeeping."""
    hashed: list[str] = field(default_factory=list)
    hasher: str = ""
    stored_as: dict[str, str] = field(default_factory=dict)
    """The old names of renamed columns, until a load gives them their new ones."""

    @classmethod
    def of(cls, table: Table, values: Columns, looked_up: Columns, concealed: list[str], hasher: str) -> "Layout":
        columns = {table.surrogate: BIGINT} if table.surrogate else {}
        columns |= values | looked_up
        if table.kind == "history":
            columns |= hidden.PERIOD_TYPES
        columns |= {hidden.LOAD_ID: BIGINT, hidden.LOAD_TS: INSTANT, hidden.REV: BIGINT}
        if table.kind == "history" and not table.version:
            columns[hidden.REV_OPEN] = BIGINT
        if table.keeps_observations or table.kind == "append":
            columns |= {hidden.DELIVERY: BIGINT, hidden.AT: INSTANT, hidden.MARK: TEXT}
        columns |= {hidden.matches(name): "INTEGER" for name in table.lookups}
        if not (table.keeps_observations and table.snapshots):
            return cls(columns, list(values), concealed)
        hashed = [name for name in values if name not in table.exclude or name in table.version]
        return cls(columns | {hidden.HASH: BIGINT}, list(values), concealed, hashed, hasher)

    def physical(self, name: str) -> str:
        return self.stored_as.get(name) or (f"{hidden.PREFIX}kept_{name}" if name in self.concealed else name)

    def stored(self, names: list[str] | None = None) -> Columns:
        return {self.physical(name): self.columns[name] for name in names or self.columns}

    @property
    def visible(self) -> Columns:
        return {name: type_ for name, type_ in self.columns.items() if not hidden.is_hidden(self.physical(name))}

    @property
    def observed(self) -> list[str]:
        """The columns of an observation."""
        bookkeeping = (hidden.DELIVERY, hidden.AT, hidden.MARK, hidden.HASH)
        return [*self.values, *(name for name in bookkeeping if name in self.columns)]

    @property
    def hashed_types(self) -> Columns:
        return {name: self.columns[name] for name in self.hashed}

    def hashes_like(self, other: "Layout") -> bool:
        return (self.hasher, [*self.hashed_types.items()]) == (other.hasher, [*other.hashed_types.items()])
