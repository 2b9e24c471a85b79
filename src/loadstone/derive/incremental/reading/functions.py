"""What has to be known of functions: which ones look beyond their own row, and which depend on order."""

import re
from functools import cache

import duckdb
from sqlglot import Dialect

from loadstone.sql.text import quote


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ORDER_FREE = _names(
    """approx_count_distinct bit_and bit_or bit_xor bitstring_agg bool_and bool_or count count_if count_star countif
    dense_rank cume_dist histogram histogram_exact mad max median min percent_rank percentile_cont percentile_disc
    quantile_cont quantile_disc rank rank_dense regr_count count_distinct countdistinct logical_and logical_or maxif
    minif uniqexact uniqexactif booland_agg boolor_agg"""
)
"""Aggregates and window functions whose result never depends on the order in which rows come."""

SUMS = _names("avg decimal_average mean sum sum_no_overflow sumif avgif wavg weighted_avg")
"""Those for which it does only in floating point."""

AGGREGATES = (ORDER_FREE | SUMS) | _names(
    """any_value approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last arg_min arg_min_null
    arg_min_nulls_last argmax argmin array_agg combine_aggr corr covar_pop covar_samp entropy favg first fsum geomean
    geometric_mean group_concat grouping grouping_id json_group_array json_group_object json_group_structure kahan_sum
    kurtosis kurtosis_pop last list listagg lttb max_by min_by mode product regr_avgx regr_avgy regr_intercept regr_r2
    regr_slope regr_sxx regr_sxy regr_syy reservoir_quantile sem skewness stddev stddev_pop stddev_samp string_agg
    sumkahan var_pop var_samp variance variant_group_array variant_group_object every json_agg
    json_object_agg jsonb_agg jsonb_object_agg quantile any anylast approx_distinct approx_percentile argmaxif argminif
    grouparray groupuniqarray uniq uniqif"""
)

UNNESTING = _names(
    """explode generate_subscripts json_array_elements json_array_elements_text jsonb_array_elements
    jsonb_array_elements_text jsonb_object_keys regexp_split_to_table string_to_table unlist unnest"""
)

EXACT = _names("abs coalesce count greatest ifnull least length max min nullif round sum")
"""Functions that give a float only when they are given one."""

READ_NAMES = _names("alias columns struct_insert struct_pack struct_update union_value")
"""Functions that look at what a column is called, which the tree changes."""

_POSTGRES_SCALARS = _names(
    """abs acos age array_append array_cat array_length array_position array_remove array_to_string ascii asin atan
    atan2 btrim cardinality cbrt ceil ceiling char_length chr coalesce concat concat_ws cos date date_bin date_part
    date_trunc decode degrees div encode exp first_value floor format greatest initcap isfinite json_array_length
    json_build_array json_build_object json_extract_path_text jsonb_array_length jsonb_build_array jsonb_build_object
    jsonb_extract_path jsonb_extract_path_text jsonb_typeof justify_interval lag last_value lead least left length ln
    log log10 lower lpad ltrim make_date make_interval make_time make_timestamp make_timestamptz md5 mod nth_value ntile
    nullif num_nonnulls num_nulls octet_length pi pow power radians regexp_match regexp_replace regexp_split_to_array
    repeat replace reverse right round row_number rpad rtrim sha256 sign sin split_part sqrt starts_with
    string_to_array strpos substr tan timezone to_char to_date to_hex to_json to_jsonb to_number to_timestamp translate
    trunc upper width_bucket"""
)
"""Those known to give one value for a row. Any other might give several rows, as `generate_series` does there."""

_OTHER_SCALARS = _names(
    """adddays addhours addmonths contains date_add date_diff date_format date_sub dateadd datediff datetime day
    day_of_week dayofweek div0 empty ends_with endswith format_date format_timestamp formatdatetime hour if ifnull iff
    intdiv isnotnull isnull last_day minute month multiif notempty nvl nvl2 parse_date position quarter regexp_contains
    regexp_extract regexp_like replaceall safe_divide startswith substring timestamp timestamp_add timestamp_diff
    timestamp_trunc trim try try_to_date try_to_number week year zeroifnull"""
)
"""The same for ClickHouse, Trino, Snowflake and BigQuery, each of which has hundreds more."""
_CONVERSION = re.compile(r"to(?!pk)\w+")


@cache
def is_built_in(name: str, dialect: str) -> bool:
    """A macro that someone has put in the warehouse could aggregate, or read a table."""
    if dialect == "postgres":
        return name in _POSTGRES_SCALARS | AGGREGATES | UNNESTING
    if dialect != "duckdb":
        is_conversion = dialect == "clickhouse" and _CONVERSION.fullmatch(name)
        return bool(is_conversion) or name in _POSTGRES_SCALARS | _OTHER_SCALARS | AGGREGATES
    known_to_sqlglot = name.upper() in Dialect.get_or_raise(dialect).parser_class.FUNCTIONS
    if known_to_sqlglot or name in AGGREGATES | UNNESTING | {"date_part", "hash"}:
        return True
    try:
        _empty_database().cursor().execute(f"DESCRIBE SELECT {quote(name)}()")
    except duckdb.Error as error:
        return not isinstance(error, duckdb.CatalogException)
    return True


@cache
def _empty_database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoload_known_extensions": False, "threads": 1})
