"""fakesnow's server, mended to serve version 5 of Snowflake's connector. scripts/emulator runs it."""

import asyncio
import json
import re
import sys
from importlib import import_module
from itertools import count

import duckdb
import pyarrow as pa
import uvicorn
from fakesnow import arrow
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.server import login_request, query_request, routes, shared_fs
from snowflake.connector.errors import ProgrammingError
from sqlglot import exp
from sqlglot.generators.duckdb import DuckDBGenerator
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

DAY = 24 * 60 * 60
session_ids = count(1)
turn = asyncio.Lock()


async def login(request):
    answer = json.loads((await login_request(request)).body)
    session = answer["data"]
    session |= {"masterToken": session["token"], "sessionId": next(session_ids)}
    session |= {"validityInSeconds": DAY, "masterValidityInSeconds": DAY}
    return JSONResponse(answer)


async def query(request):
    """Faults of the emulator become SQL errors, since the connector answers status 500 by trying again and again."""
    try:
        # A session of the emulator takes one statement at a time, where Snowflake's takes many.
        async with turn:
            answer = json.loads((await query_request(request)).body)
    except Exception as error:
        answer = {"success": False, "data": None, "code": "261000", "message": repr(error)}
    data = answer["data"] = answer["data"] or {"sqlState": "XX000"}
    if "stageInfo" in data:
        # The connector refuses a stage with no region, and an upload here that must not overwrite.
        data["stageInfo"]["region"], data["overwrite"] = "local", True
    return JSONResponse(answer)


def execute_with_cause(cursor, sql, *arguments, execute=FakeSnowflakeCursor.execute, **options):
    # The emulator has no grants and no history of queries, and drops no database.
    sql = re.sub(r"^DROP DATABASE.*|^SELECT query_id FROM TABLE.*", "SELECT 1 WHERE FALSE", sql, flags=re.DOTALL)
    # It would not replace a table by a clone.
    sql = re.sub(r" CLONE (\S+) COPY GRANTS$", r" AS SELECT * FROM \1", sql)
    try:
        return execute(cursor, sql, *arguments, **options)
    except duckdb.Error as error:
        raise ProgrammingError(msg=str(error), errno=100000, sqlstate="22000") from error


def timestamps_with_nulls(column, encode=arrow.timestamp_to_sf_struct):
    column = column.combine_chunks()
    encoded = encode(column.fill_null(pa.scalar(0, column.type)))
    return pa.StructArray.from_arrays(encoded.flatten(), fields=list(encoded.type), mask=column.is_null())


def signed_hash(generator, call, write=DuckDBGenerator.anonymous_sql):
    text = write(generator, call)
    return f"CAST({text} >> 1 AS BIGINT)" if call.name.upper() == "HASH" else text


DuckDBGenerator.anonymous_sql = signed_hash
FakeSnowflakeCursor.execute = execute_with_cause
# The emulator would take $name for a session variable inside a text literal too.
FakeSnowflakeCursor._inline_variables = lambda self, sql: sql
arrow.timestamp_to_sf_struct = timestamps_with_nulls

# Snowflake sums numbers exactly, where the emulator would make them floats first.
transforms = import_module("fakesnow.transforms.transforms")
transforms._NUMERIC_ONLY_AGGS = tuple(kind for kind in transforms._NUMERIC_ONLY_AGGS if kind is not exp.Sum)

# The emulator cuts a MERGE into several statements. DuckDB has it as one.
import_module("fakesnow.transforms").merge = lambda sql: [sql, exp.select("1")] if isinstance(sql, exp.Merge) else [sql]

shared_fs.duck_conn.execute("SET GLOBAL autoinstall_known_extensions = false")
mended = [
    Route("/session/v1/login-request", login, methods=["POST"]),
    Route("/queries/v1/query-request", query, methods=["POST"]),
]
uvicorn.run(Starlette(routes=mended + routes), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
