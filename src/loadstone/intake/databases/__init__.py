"""Tables, queries and change streams of PostgreSQL and MySQL.

`extract` copies what a connection's tables have to deliver into spools on disk, all at one instant. A load then reads
its spool as `typed` rows, and `reconcile` makes ordinary changes of them.
"""

from typing import TYPE_CHECKING

from loadstone.model.errors import ProjectError, needing_extra

if TYPE_CHECKING:
    from loadstone.intake.databases.server import Server


def connect(url: str, password: str | None = None) -> "Server":
    scheme = url.partition("://")[0]
    if scheme in ("postgresql", "postgres"):
        with needing_extra("postgres"):
            from loadstone.intake.databases.postgres.server import Postgres
        return Postgres(url, password)
    if scheme in ("mysql", "mariadb"):
        with needing_extra("mysql"):
            from loadstone.intake.databases.mysql.server import MySQL
        return MySQL(url, password)
    # The URL is not echoed, as it may hold a password.
    raise ProjectError("A connection's URL starts with postgresql://, mysql:// or mariadb://.")
