"""Put one day into the databases at NORTH_URL and SOUTH_URL: `python fill_mysql.py DAY [sound|empty|wrong]`."""

import os
import sys
from urllib.parse import unquote, urlsplit

import pymysql
from make_data import brands

COLUMNS = {
    "currencies": "code varchar(8) primary key, decimals int",
    "transactions": "id bigint primary key, day date, code varchar(8), amount bigint, rate decimal(18, 4)",
}

for brand, tables in brands(*sys.argv[1:]):
    url = urlsplit(os.environ[f"{brand.upper()}_URL"])
    login = {"user": unquote(url.username or ""), "password": unquote(url.password or "")}
    with pymysql.connect(host=url.hostname, port=url.port, database=url.path[1:], **login) as connection:
        cursor = connection.cursor()
        # This fails where the tables are there already, but were not made by this script.
        if not cursor.execute("show tables like 'made_up'"):
            for table, columns in (COLUMNS | {"made_up": "n int"}).items():
                cursor.execute(f"create table {table} ({columns})")
        cursor.execute("truncate currencies")
        for table, lines in tables.items():
            cursor.executemany(f"replace into {table} values %s", [[line.split(",")] for line in lines])
        connection.commit()
