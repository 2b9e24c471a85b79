"""ClickHouse, on a server or embedded."""

from loadstone.engines.clickhouse.engine import ClickHouse

__all__ = ["ClickHouse"]
