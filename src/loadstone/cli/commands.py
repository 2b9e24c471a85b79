"""The verbs, their flags and their exit codes."""

import functools
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import loadstone
from loadstone.cli import completion, data, explain, show
from loadstone.cli.interrupts import interruptible
from loadstone.cli.progress import progress_display
from loadstone.model.errors import LoadstoneError, ProjectError
from loadstone.model.outcome import RunResult
from loadstone.model.printable import printable
from loadstone.model.secrets import with_urls_masked

if TYPE_CHECKING:
    from loadstone.api import Warehouse
    from loadstone.run.mend import Mended

Command = Callable[..., Any]

tables_option = functools.partial(click.option, multiple=True, metavar="TABLE", shell_complete=completion.tables)
table_argument = functools.partial(click.argument, shell_complete=completion.tables)
select_option = tables_option("--select", "-s", help="Only this table. T+ adds its readers, +T its inputs.")
at_option = click.option("--at", metavar="TIME", help="The run's time, instead of now.")


class _Verbs(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            show.error("Interrupted. What was published is whole, and the next run goes on from there.")
            sys.exit(130)
        except click.UsageError as error:
            # It quotes the argument, which may be a URL whose flag was forgotten.
            raise click.UsageError(printable(with_urls_masked(error.format_message())), error.ctx) from None


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="loadstone")
def main() -> None:
    """Build a data warehouse from short declarations and plain SQL.

    Exit codes: 0 done, 1 data held or different, 2 wrong project or arguments, 3 engine or source failed.
    """


def verb(command: Command) -> click.Command:
    """Register a command that returns its exit code, and tells of errors in a few plain lines."""

    @click.option(
        "--project",
        type=click.Path(file_okay=False, path_type=Path),
        default=".",
        metavar="DIR",
        help="The project's folder.",
    )
    @click.option(
        "--env",
        metavar="NAME",
        shell_complete=completion.environments,
        help="One of the project's environments, instead of LOADSTONE_ENV.",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @functools.wraps(command)
    def guarded(**options: Any) -> None:
        try:
            with interruptible():
                code = command(**options)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            code = 0
        except Exception as error:
            if os.environ.get("LOADSTONE_DEBUG") and not isinstance(error, LoadstoneError):
                raise
            code = _report(error, options["as_json"])
        sys.exit(code)

    return main.command(short_help=command.__doc__)(guarded)


def _report(error: Exception, as_json: bool) -> int:
    message = str(error)
    if not isinstance(error, LoadstoneError | OSError):
        message = f"A fault in Loadstone: {error!r}. Set LOADSTONE_DEBUG=1 to see where."
    message = with_urls_masked(message)
    show.error(message)
    if as_json:
        data.print_json({"error": message})
    return error.exit_code if isinstance(error, LoadstoneError) else 3


def on_warehouse(command: Command) -> Command:
    """Hand a command the opened project."""

    @click.option("--warehouse", metavar="URL", help="Use this warehouse instead of the project's.")
    @functools.wraps(command)
    def opened(project: Path, env: str | None, warehouse: str | None, **options: Any) -> Any:
        code = command(loadstone.open(project, env=env, warehouse=warehouse), **options)
        if env and code:
            # A command that a message suggests would otherwise go to another warehouse.
            show.error(f"This was the environment {env}. Give --env {shlex.quote(env)} to the next command too.")
        return code

    return opened


def mending_options(command: Command) -> Command:
    dry_run = click.option("--dry-run", is_flag=True, help="Show the rows that would change, and change nothing.")
    accept = tables_option("--accept", help="Waive the checks that this table fails.")
    return dry_run(accept(at_option(on_warehouse(command))))


@contextmanager
def _watched(warehouse: "Warehouse") -> Iterator["Warehouse"]:
    # Standard output is for the result, whatever users' functions print.
    with progress_display() as progress, redirect_stdout(sys.stderr):
        yield replace(warehouse, progress=progress)


def _tell(result: RunResult, as_json: bool) -> int:
    _print("loads", result.as_dict()["loads"], as_json, lambda _: show.run(result))
    return result.exit_code


def _tell_mended(result: "Mended", as_json: bool, dry_run: bool) -> int:
    if as_json:
        data.print_json(result.as_dict())
    else:
        show.mended(result, dry_run)
    return result.exit_code


def _print(name: str, found: list[Any], as_json: bool, as_text: Callable[[Any], None]) -> None:
    if as_json:
        data.print_json({name: found})
    else:
        as_text(found)


@verb
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path), metavar="[DIR]")
@click.option("--from", "source", metavar="FILE|URL", help="Draft tables from this file or database.")
def init(folder: Path | None, project: Path, source: str | None, as_json: bool, **_: Any) -> int:
    """Start a project."""
    _print("files", loadstone.init(folder or project, source=source), as_json, show.created)
    return 0


@verb
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path), metavar="[DIR]")
def demo(folder: Path | None, project: Path, as_json: bool, **_: Any) -> int:
    """Build and run a small shop, with late, repeated and bad deliveries."""
    folder = folder or (Path("loadstone-demo") if project == Path() else project)
    loads = []
    for act, result, warehouse in loadstone.demo(folder):
        loads += result.as_dict()["loads"]
        if not as_json:
            show.act(act.title, act.story, result, act.query, warehouse.query(act.query))
    _print("loads", loads, as_json, lambda _: show.demo_end(folder))
    return 0


@verb
@click.argument("name", type=click.Choice(["table", "settings"]), default="table")
def schema(name: str, **_: Any) -> int:
    """Print the JSON Schema of a table's declaration, or of loadstone.yml."""
    print(json.dumps(loadstone.schema(name), indent=2))
    return 0


@verb
@select_option
@at_option
@click.option("--atomic", is_flag=True, help="Publish all tables or none.")
@tables_option("--accept", help="Waive what holds this table, once.")
@tables_option("--discard", help="Set aside the delivery that holds this table.")
@tables_option("--reread", help="Read this table's source whole, and find its deletions.")
@click.option("--force-incremental", is_flag=True, help="Refresh incrementally even where in full would be faster.")
@on_warehouse
def run(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Bring tables up to date."""
    with _watched(warehouse) as watched:
        result = watched.run(**options)
    return _tell(result, as_json)


@verb
@click.option("--start", required=True, metavar="DATE", help="The first interval's start.")
@click.option("--end", required=True, metavar="DATE", help="The last interval's start.")
@select_option
@at_option
@on_warehouse
def backfill(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Run a schedule's intervals again, and then their readers."""
    with _watched(warehouse) as watched:
        result = watched.backfill(**options)
    return _tell(result, as_json)


@verb
@select_option
@at_option
@click.option("--sql", is_flag=True, help="Show the statements that would stage each load.")
@click.option("--offline", is_flag=True, help="Only check the declarations, with no connection.")
@on_warehouse
def plan(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Say what run would do, and why."""
    with _watched(warehouse) as watched:
        plans = watched.plan(**options)
    _print("tables", plans, as_json, show.plans)
    return 0


@verb
@select_option
@at_option
@on_warehouse
def check(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Run every check on all that is published."""
    with _watched(warehouse) as watched:
        results = watched.check(**options)
    _print("checks", results, as_json, show.checks)
    return int(any(result.status == "failed" for result in results))


@verb
@select_option
@on_warehouse
def verify(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Run each query afresh, and show where the stored table differs."""
    with _watched(warehouse) as watched:
        results = watched.verify(**options)
    _print("tables", results, as_json, show.verifications)
    return int(any(result.status == "different" for result in results))


@verb
@select_option
@at_option
@on_warehouse
def status(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Show freshness, holds and the last loads."""
    with _watched(warehouse) as watched:
        statuses = watched.status(**options)
    _print("tables", statuses, as_json, show.statuses)
    return 0


@verb
@table_argument("subject", metavar="TABLE[.COLUMN]")
@click.option("--format", "form", type=click.Choice(["tree", "json", "mermaid"]), default="tree")
@on_warehouse
def lineage(warehouse: "Warehouse", as_json: bool, subject: str, form: str) -> int:
    """Show where a table or a column comes from, and what it feeds."""
    with _watched(warehouse) as watched:
        found = watched.lineage(subject)
    if as_json or form == "json":
        data.print_json(found)
    else:
        (explain.lineage_tree if form == "tree" else explain.lineage_mermaid)(found)
    return 0


@verb
@table_argument("table")
@click.option("--where", required=True, metavar="CONDITION", help="The rows to start from.")
@click.option("--column", metavar="COLUMN", help="Follow only what decides this column.")
@on_warehouse
def trace(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Follow rows back to the rows, loads, deliveries and definitions behind them."""
    with _watched(warehouse) as watched:
        hops = watched.trace(**options)
    _print("hops", hops, as_json, explain.trace)
    return 0


@verb
@click.argument("load", type=int)
@mending_options
def undo(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Make the warehouse as if a load's deliveries had never come."""
    with _watched(warehouse) as watched:
        result = watched.undo(**options)
    return _tell_mended(result, as_json, options["dry_run"])


@verb
@table_argument("table")
@click.option("--where", required=True, metavar="CONDITION", help="The rows to compute afresh.")
@mending_options
def repair(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Compute rows afresh, frozen columns too, and then what reads them."""
    with _watched(warehouse) as watched:
        result = watched.repair(**options)
    return _tell_mended(result, as_json, options["dry_run"])


@verb
@table_argument("table")
@click.option("--from", "old", required=True, metavar="OLD", help="The table to start from. It is only read.")
@click.option("--map", "pairs", multiple=True, metavar="NEW=OLD", help="A column's old name. NAME= leaves one out.")
@click.option("--cursor", metavar="VALUE", help="How far the old table has taken the source.")
@mending_options
def adopt(warehouse: "Warehouse", as_json: bool, pairs: tuple[str, ...], **options: Any) -> int:
    """Start a table from an existing one, with its periods and surrogates."""
    names = dict(pair.split("=", 1) for pair in pairs if "=" in pair)
    if len(names) < len(pairs):
        raise ProjectError("Write --map as NEW=OLD, once for each new name.")
    with _watched(warehouse) as watched:
        result = watched.adopt(map=names, **options)
    return _tell_mended(result, as_json, options["dry_run"])


@verb
@table_argument("table")
@click.option("--where", required=True, metavar="CONDITION", help="The rows whose keys are to go.")
@mending_options
def erase(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Remove keys for good, from a table, its past, its rejects and its readers."""
    with _watched(warehouse) as watched:
        result = watched.erase(**options)
    return _tell_mended(result, as_json, options["dry_run"])


@verb
@table_argument("table")
@on_warehouse
def release(warehouse: "Warehouse", as_json: bool, table: str) -> int:
    """Drop a table's replication slot, which holds back its source's log."""
    with _watched(warehouse) as watched:
        slot = watched.release(table)
    _print("slots", [slot] if slot else [], as_json, lambda _: show.released(table, slot))
    return 0


@verb
@table_argument("table", required=False)
@click.option("--limit", type=click.IntRange(1), help="Show at most so many. The default is 50, or all with --json.")
@on_warehouse
def rejects(warehouse: "Warehouse", as_json: bool, table: str | None, limit: int | None) -> int:
    """Show rejected rows, the newest first."""
    limit = limit or (None if as_json else 50)
    with _watched(warehouse) as watched:
        found = watched.rejects(table, limit=limit)
    _print("rejects", found, as_json, lambda _: show.rejects(found, is_cut=len(found) == limit))
    return 0


@verb
@click.option("--out", default="report.html", show_default=True, metavar="FILE", help="Where to write it.")
@at_option
@on_warehouse
def report(warehouse: "Warehouse", as_json: bool, **options: Any) -> int:
    """Write one HTML page that shows the whole warehouse."""
    with _watched(warehouse) as watched:
        written = watched.report(**options)
    if as_json:
        data.print_json(written)
    else:
        show.say(f"Wrote {written.file}. Open it in a browser.")
    return 0


@verb
@click.argument("sql")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option("--as-of", type=int, metavar="LOAD", help="Read the tables as they were right after this load.")
@on_warehouse
def query(warehouse: "Warehouse", as_json: bool, sql: str, form: str, as_of: int | None) -> int:
    """Read the warehouse with one SELECT."""
    printer = {"table": show.rows, "csv": data.print_csv, "json": data.print_rows}["json" if as_json else form]
    with (
        progress_display(animates=False) as progress,
        replace(warehouse, progress=progress).browse(sql, as_of=as_of) as result,
    ):
        printer(*result)
    return 0
