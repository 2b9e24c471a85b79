"""Which SQL each warehouse speaks, under the name that sqlglot has for it."""

_BY_SCHEME = {
    **dict.fromkeys(("postgresql", "postgres", "airflow"), "postgres"),
    **dict.fromkeys(("clickhouse", "clickhouses", "chdb"), "clickhouse"),
    **{name: name for name in ("trino", "snowflake", "bigquery")},
}


def dialect_of(url: str) -> str:
    return _BY_SCHEME.get(url.partition(":")[0], "duckdb")
