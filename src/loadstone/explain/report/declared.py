"""What a table's declaration says."""

import json
from pathlib import Path

import yaml

from loadstone.model.secrets import MASK
from loadstone.model.source import Python
from loadstone.model.table import Table
from loadstone.project.document import read_text


def definition(root: Path, table: Table) -> str:
    """Its file as written. That of a function with arguments is written anew, without their values or comments."""
    if not (isinstance(table.source, Python) and (table.source.args or "{" in table.file)):
        return read_text(root, table.file)
    # JSON makes plain text of the subclasses that YAML would not write.
    keys = json.loads(json.dumps(table.written.values))
    keys["from"]["args"] = dict.fromkeys(table.source.args, MASK)
    return str(yaml.safe_dump(keys, default_flow_style=None, sort_keys=False, allow_unicode=True))


def source(table: Table) -> str:
    if isinstance(table.source, Python):
        return table.source.python
    return table.files.files if table.files else table.database.label if table.database else ""


def roles(table: Table, column: str) -> list[str]:
    named = {
        "key": table.key,
        "surrogate": [table.surrogate],
        "version": table.version,
        "type 1": table.type1,
        "mutable": table.mutable or (),
        "lookup": table.lookups,
        "computed": table.computed,
    }
    return [role for role, columns in named.items() if column in columns]
