"""Set editors up to complete and check a project's YAML, with no network."""

import json
from pathlib import Path

from loadstone.project.settings import FILE
from loadstone.scaffold.draft import write_files

_VS_CODE = ".vscode/settings.json"
_APPLIES_TO = {"table": ["tables/*/*.yml", "tables/*/*.yaml"], "settings": [FILE]}


def set_up_editors(root: Path) -> list[str]:
    """The schemas are written anew, so that they follow an upgrade. Settings that exist are the user's."""
    from loadstone.project.schema import json_schema

    paths = {name: f".loadstone/{name}.schema.json" for name in _APPLIES_TO}
    files = {path: json_schema(name) for name, path in paths.items()}
    if not (root / _VS_CODE).exists():
        files[_VS_CODE] = {"yaml.schemas": {f"./{path}": _APPLIES_TO[name] for name, path in paths.items()}}
    texts = {path: json.dumps(content, indent=2) + "\n" for path, content in files.items()}
    return write_files(root, {path: text for path, text in texts.items() if not _holds(root / path, text)})


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()
