"""Progress on standard error, once work has gone on long enough for anyone to wonder."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from loadstone.cli import show
from loadstone.model.printable import printable

if TYPE_CHECKING:
    from loadstone.run.context import Progress

_PATIENCE = 1.5
_Doing = dict[str, tuple[str, int, int]]


@contextmanager
def progress_display(animates: bool = True) -> Iterator["Progress"]:
    activities: _Doing = {}
    finished = threading.Event()

    def report(subject: str, doing: str | None, done: int = 0, total: int = 0) -> None:
        if doing is None:
            activities.pop(subject, None)
        else:
            activities[subject] = printable(f"{subject}: {doing}"), done, total

    def watch() -> None:
        if not finished.wait(_PATIENCE):
            (_draw_bars if animates and sys.stderr.isatty() else _log)(activities, finished)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield report
    finally:
        finished.set()
        watcher.join()


def _draw_bars(activities: _Doing, finished: threading.Event) -> None:
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
    )
    tasks: dict[str, progress.TaskID] = {}
    console = show.console(stderr=True)
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
    ) as bars:
        while not finished.is_set():
            now = dict(activities)
            for subject in tasks.keys() - now.keys():
                bars.remove_task(tasks.pop(subject))
            for subject, (text, done, total) in now.items():
                if subject not in tasks:
                    tasks[subject] = bars.add_task(text, total=None)
                bars.update(tasks[subject], description=text, completed=done, total=total if total > 1 else None)
            finished.wait(0.1)


def _log(activities: _Doing, finished: threading.Event) -> None:
    told: set[str] = set()
    while not finished.is_set():
        lines = {
            text + (f" ({done:,} of {total:,} done)" if total > 1 else "")
            for text, done, total in list(activities.values())
        }
        for line in lines - told:
            print(line, file=sys.stderr)
        told = lines
        finished.wait(_PATIENCE)
