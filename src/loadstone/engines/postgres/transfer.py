"""Rows between the edge and PostgreSQL. They move as COPY text, never as Python objects."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from select import select as wait_for

from psycopg import errors, pq

from loadstone.engines.base import Staged
from loadstone.engines.duckdb import DuckDB
from loadstone.engines.postgres import types
from loadstone.engines.postgres.connection import Connection, plain_errors
from loadstone.engines.scratch import scratch_folder
from loadstone.model.types import Columns
from loadstone.sql.text import listed, literal, named, quote

_BLOCK = 2**20


def upload(
    edge: DuckDB, relation: str, columns: Columns, connection: Connection, table: str, freeze: bool = False
) -> int:
    """Copy a relation of the edge into a table, and give the number of rows."""
    written = ", ".join(types.for_upload(quote(name), type_) for name, type_ in columns.items())
    statement = f"COPY {table} ({listed(columns)}) FROM STDIN (FORMAT csv, FREEZE {freeze})"
    with scratch_folder() as folder, ThreadPoolExecutor(1) as pool:
        # Through a pipe, the server parses one part while the edge writes the next.
        pipe = folder / "rows.csv"
        os.mkfifo(pipe)

        def write() -> int:
            options = "HEADER FALSE, USE_TMP_FILE FALSE"
            # Held open, so that the reader sees an end even if the statement fails before it opens the pipe.
            with pipe.open("wb"):
                return edge.write(
                    f"COPY (SELECT {written} FROM {relation} AS _rows) TO {literal(str(pipe))} ({options})"
                )

        writing = pool.submit(write)
        with pipe.open("rb") as file:
            try:
                with plain_errors(), connection.cursor().copy(statement) as copy:
                    while block := file.read(_BLOCK):
                        copy.write(block)
                        _flush(connection)
                    return writing.result()
            finally:
                while file.read(_BLOCK):
                    edge.connection.interrupt()


def _flush(connection: Connection) -> None:
    """Wait for the server, or libpq would keep in memory all that it has yet to take."""
    libpq = connection.pgconn
    while libpq.flush():
        if wait_for([libpq.socket], [libpq.socket], [])[0]:
            libpq.consume_input()


def download(connection: Connection, relation: str, columns: Columns, edge: DuckDB) -> Staged:
    """Stage some columns of a relation at the edge."""
    written = ", ".join(types.for_download(quote(name), type_) for name, type_ in columns.items())
    fields = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(columns) + 1))
    typed = {name: types.downloaded(f"c{place}", type_) for place, (name, type_) in enumerate(columns.items(), 1)}
    with scratch_folder() as folder:
        spool = folder / "rows.csv"
        # The leading cell keeps a row of one NULL from being a blank line.
        longest = copy_out(connection, f"SELECT 0, {written} FROM {relation} AS _rows", spool)
        # DuckDB gives each thread a buffer, and each line has to fit in one.
        buffer = max(2 * longest, 4 * _BLOCK)
        return edge.stage(
            f"""SELECT {named(typed)} FROM read_csv({literal(str(spool))}, columns = {{{fields}}}, auto_detect = FALSE,
            header = FALSE, delim = ',', quote = '"', escape = '"', new_line = '\\n', allow_quoted_nulls = FALSE,
            max_line_size = {buffer}, buffer_size = {buffer})"""
        )


def copy_out(connection: Connection, select: str, path: Path) -> int:
    """Write a query's rows to a file, as CSV with no header. Gives the length of the longest."""
    # Each row is a message of its own, and psycopg's cursors spend many times as long on one as libpq does.
    libpq, longest = connection.pgconn, 0

    def receive_more() -> None:
        wait_for([libpq.socket], [], [])
        libpq.consume_input()

    with plain_errors(), path.open("wb") as file:
        results = [libpq.exec_(f"COPY ({select}) TO STDOUT (FORMAT csv)".encode())]
        if results[0].status == pq.ExecStatus.COPY_OUT:
            receive, write = libpq.get_copy_data, file.write
            size, row = receive(1)
            while size >= 0:
                write(row) if size else receive_more()
                if size > longest:
                    longest = size
                size, row = receive(1)
            results = list(iter(libpq.get_result, None))
        for result in results:
            if result.status != pq.ExecStatus.COMMAND_OK:
                raise errors.error_from_result(result)
    return longest
