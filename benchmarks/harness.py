"""What the benchmarks share: inputs, projects in a scratch folder, and whole processes timed.

Each benchmark prints a Markdown table. With BENCHMARK_DATA set to a folder, inputs are kept there between runs.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from multiprocessing import get_context, parent_process
from pathlib import Path

import duckdb

import loadstone

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))
if parent_process() is None:
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(loadstone.__file__).parent, quiet=1)

_SCRATCH = tempfile.TemporaryDirectory(prefix="benchmark-")
DATA = Path(os.environ.get("BENCHMARK_DATA", _SCRATCH.name)).absolute()


@dataclass(frozen=True)
class Timing:
    seconds: float
    mib: int = 0


def timed(*arguments, program=sys.executable, **options) -> Timing:
    """Run Python, or another program, from the start of the process to its end."""
    os.sync()
    with tempfile.TemporaryFile() as said:
        start = time.perf_counter()
        process = subprocess.Popen([program, *map(str, arguments)], stdout=said, stderr=said, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        said.seek(0)
        if status:
            sys.exit(f"{arguments} failed: {said.read()[-3000:].decode(errors='replace')}")
    return Timing(seconds, usage.ru_maxrss // 1024)


def command(verb: str, project: Path, *options) -> Timing:
    return timed("-m", "loadstone", verb, *options, "--project", project)


def run(project: Path, *options: str) -> Timing:
    return command("run", project, *options)


def by_hand(database: Path | str, *statements: str) -> Timing:
    """Hand-written SQL in one transaction. Only its own time counts, not that of starting Python."""
    os.sync()
    return Timing(_apart(_execute, str(database), statements))


def _apart(function, *arguments):
    """In a process of its own, since a child's peak memory is never below its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _execute(database: str, statements: tuple[str, ...]) -> float:
    start = time.perf_counter()
    with duckdb.connect(database, config={"memory_limit": "8GiB"}) as connection:
        connection.execute("; ".join(["SET enable_progress_bar = false", "BEGIN", *statements, "COMMIT"]))
    return time.perf_counter() - start


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(dir=_SCRATCH.name) as folder:
        yield Path(folder)


@contextmanager
def warehouse(engine: str, folder: Path):
    """The URL of a new one. PostgreSQL and Trino must be running: see page.py."""
    if engine in ("duckdb", "clickhouse"):
        yield f"duckdb:///{folder}/warehouse.duckdb" if engine == "duckdb" else f"chdb:///{folder}/warehouse"
    elif engine == "postgres":
        import psycopg
        import servers

        server = os.environ["POSTGRES_URL"]
        yield (url := servers.new_database(server))
        with psycopg.connect(server, autocommit=True) as owner:
            owner.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
    else:
        import rigs

        with rigs.warehouse(engine) as url:
            yield url


def write(root: Path, files: dict[str, str]) -> Path:
    for name, text in {"loadstone.yml": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def save(select: str, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    by_hand(":memory:", f"COPY ({select}) TO '{path}' (USE_TMP_FILE true)")
    return path


def saved(select: str, suffix: str = "parquet") -> Path:
    """A file of a query's rows, which is made only once."""
    path = DATA / f"{sha256(select.encode()).hexdigest()[:16]}.{suffix}"
    return path if path.exists() else save(select, path)


def deliver(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    to.symlink_to(file)


def in_turn(repeats: int, works: dict[Path, Callable[[], Timing]]) -> list[list[Timing]]:
    """Time the work on each DuckDB file several times, from the state that the file has now.

    They take turns, so that a slow minute of the machine slows all of them.
    """
    before = {file: shutil.copy(file, file.with_suffix(".before")) for file in works if file.exists() and repeats > 1}
    timings = {file: [work()] for file, work in works.items()}
    for _ in range(repeats - 1):
        for file, work in works.items():
            file.unlink()
            if file in before:
                shutil.copy(before[file], file)
            timings[file].append(work())
    return list(timings.values())


def answer(database: Path | str, select: str) -> list:
    """From a DuckDB file, or a warehouse's URL."""
    return _apart(_browse, f"duckdb:///{database}" if isinstance(database, Path) else database, select)


def _browse(url: str, select: str) -> list:
    with scratch() as folder, loadstone.open(write(folder, {}), warehouse=url).browse(select) as (_, rows):
        return list(rows)


def best(timings: list[Timing]) -> float:
    """The others show only what else the machine was doing."""
    return min(timing.seconds for timing in timings)


def heading(yardstick: str = "By hand") -> None:
    print(f"| Work | Loadstone | Peak memory | {yardstick} | Ratio | Goal |\n|---|--:|--:|--:|--:|---|")


def report(work: str, ours: list[Timing], theirs: list[Timing], goal: float | None = None) -> None:
    ratio, memory = best(ours) / best(theirs), max(timing.mib for timing in ours)
    verdict = "" if goal is None else f"{goal:.2f}" + ", **missed**" * (round(ratio, 2) > round(goal, 2))
    print(
        f"| {work} | {best(ours):.2f} s | {memory:,} MiB | {best(theirs):.2f} s | {ratio:.2f} | {verdict} |", flush=True
    )
