"""ClickHouse's HTTP interface over chdb, as far as clickhouse-connect uses it: `clickhouse_server.py PORT`.

Its data is in the working folder. `default` may do anything, and every user's password is `test`.
"""

import json
import re
import sys
from base64 import b64decode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qsl, urlsplit

import chdb

CONFIG = Path("config.xml").resolve()
ENGINE = f"data?config-file={CONFIG}"
USERS = f"""<clickhouse>
  <users_config>{CONFIG}</users_config>
  <access_control_path>{CONFIG.with_name("access")}</access_control_path>
  <access_control_improvements><allow_impersonate_user>1</allow_impersonate_user></access_control_improvements>
  <profiles><default/></profiles>
  <users><default><password/><profile>default</profile><access_management>1</access_management></default></users>
</clickhouse>"""
OF_HTTP = {"query", "query_id", "wait_end_of_query", "client_protocol_version"}


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, f"\\{mark}") + mark


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        parameters, body = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True)), self.body()
        user, _, password = b64decode(self.headers.get("Authorization", "")[6:]).decode().partition(":")
        if password != "test":
            return self.fail(403, f"Code: 516. DB::Exception: {user}: Authentication failed. (AUTHENTICATION_FAILED)")
        try:
            with closing(chdb.connect(ENGINE)) as session:
                if user != "default":
                    session.query(f"EXECUTE AS {quoted(user, '`')}")
                if settings := [f"{name} = {quoted(text)}" for name, text in parameters.items() if name not in OF_HTTP]:
                    session.query(f"SET {', '.join(settings)}")
                result = self.execute(session, parameters.get("query"), body)
                summary = {"read_rows": str(result.rows_read()), "written_rows": str(result.rows_written())}
                rows = result.bytes()
        except RuntimeError as error:
            return self.fail(500, str(error))
        return self.answer(200, rows, {"X-ClickHouse-Summary": json.dumps(summary)})

    def execute(self, session, insert: str | None, body: bytes):
        if not insert:
            return session.query(body.decode(), "TabSeparated")
        head, _, format_ = insert.rpartition(" FORMAT ")
        with NamedTemporaryFile() as file:
            Path(file.name).write_bytes(body)
            return session.query(f"{head} FROM INFILE {quoted(file.name)} FORMAT {format_}")

    def body(self) -> bytes:
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def fail(self, status: int, message: str) -> None:
        code = re.search(r"Code: (\d+)", message)
        self.answer(status, message.encode(), {"X-ClickHouse-Exception-Code": code[1] if code else "1001"})

    def answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    CONFIG.write_text(USERS)
    # The engine runs for as long as one session is open.
    with closing(chdb.connect(ENGINE)):
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
