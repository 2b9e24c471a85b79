"""The settings that go with every statement."""

from typing import Any

NEEDED: dict[str, Any] = {
    # Otherwise a row with no partner gets 0 and '' in the place of NULL.
    "join_use_nulls": 1,
    # Every column may be NULL, on which a cast would otherwise fail.
    "cast_keep_nullable": 1,
    # ClickHouse drops a block that it has seen before, which would lose a rerun's rows.
    "insert_deduplicate": 0,
    "deduplicate_insert": "disable",
    "async_insert": 0,
    "mutations_sync": 2,
    "lightweight_delete_mode": "lightweight_update_force",
    "prefer_column_name_to_alias": 1,
    "use_variant_as_common_type": 0,
    "date_time_overflow_behavior": "throw",
    "kill_throw_if_noop": 0,
}

WISHED: dict[str, Any] = {
    "database_atomic_wait_for_drop_and_detach_synchronously": 1,
    # The table that is dropped is the old copy of one whose data is still there.
    "max_table_size_to_drop": 0,
    "max_partitions_per_insert_block": 0,
    # A download is read once, from end to end.
    "output_format_parquet_compression_method": "lz4",
    "output_format_parquet_write_bloom_filter": 0,
    "output_format_parquet_write_page_index": 0,
    "output_format_parquet_max_dictionary_size": 2**14,
    "max_query_size": 2**26,
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**7,
}
"""Without one of these a statement may fail or be slow, but gives no wrong result."""

_LIMITED = ("read", "sort", "result", "timeout", "set", "join", "transfer", "distinct", "group_by")
DEFAULTS: dict[str, Any] = {
    "compatibility": "",
    # With any other mode, a query that reaches a limit passes a part of its rows for all.
    **{f"{what}_overflow_mode": "throw" for what in _LIMITED},
    "read_overflow_mode_leaf": "throw",
    "timeout_overflow_mode_leaf": "throw",
    "limit": 0,
    "offset": 0,
    "use_query_cache": 0,
    "apply_deleted_mask": 1,
    "apply_patch_parts": 1,
    "transform_null_in": 0,
    "join_default_strictness": "ALL",
    "aggregate_functions_null_for_empty": 0,
    "empty_result_for_aggregation_by_empty_set": 0,
}
"""ClickHouse's own defaults, from which a user's profile could depart and so change results."""
