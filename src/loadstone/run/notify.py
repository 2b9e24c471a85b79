"""`on_failure`."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from loadstone.model.errors import ProjectError
from loadstone.model.fields import with_variables
from loadstone.model.printable import printable
from loadstone.model.secrets import without_secrets_of

_PATIENCE = 300


def notify(root: Path, command: str | None, report: dict[str, Any]) -> None:
    """Hand a failed run's JSON to the project's command. No shell is involved, so the JSON stays data."""
    if not command or not (words := shlex.split(command)):
        return
    # Only the program is ever named, as its arguments may hold a token.
    failed = f"on_failure did not succeed: {words[0]}"
    try:
        done = subprocess.run(
            [with_variables(word, "its command") for word in words],
            input=json.dumps(report),
            encoding="utf-8",
            errors="replace",
            cwd=root,
            timeout=_PATIENCE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        said = done.stdout + (f"{failed} exited with {done.returncode}.\n" if done.returncode else "")
    except subprocess.TimeoutExpired:
        said = f"{failed} was stopped after {_PATIENCE} seconds.\n"
    except (OSError, ValueError, ProjectError) as error:
        said = f"{failed}: {getattr(error, 'strerror', error)}\n"
    sys.stderr.write(printable(without_secrets_of(words, said)))
