//! What users may write in PostgreSQL's SQL.

use sqlparser::dialect::PostgreSqlDialect;

use super::settings;
use crate::db::{
    IfLocked,
    user_sql::{UserSql, Words},
};

pub const USER_SQL: UserSql = UserSql {
    grammar: &PostgreSqlDialect {},
    is_case_sensitive: true,
    has_time_types: true,
    reserves_interval: false,
    functions: Words(
        "array_agg, avg, bit_and, bit_or, bool_and, bool_or, count, every, json_agg, jsonb_agg, json_object_agg,
         jsonb_object_agg, max, min, mode, percentile_cont, percentile_disc, stddev, stddev_pop, stddev_samp,
         string_agg, sum, var_pop, var_samp, variance,

         cume_dist, dense_rank, first_value, lag, last_value, lead, nth_value, ntile, percent_rank, rank, row_number,

         abs, ceil, ceiling, div, exp, floor, ln, log, mod, power, round, sign, sqrt, trunc, width_bucket,

         btrim, char_length, concat, concat_ws, decode, encode, initcap, left, length, lower, lpad, ltrim, md5,
         octet_length, regexp_match, regexp_replace, replace, reverse, right, rpad, rtrim, sha256, split_part,
         starts_with, strpos, substr, substring, to_char, translate, upper,

         age, date, date_bin, date_part, date_trunc, isfinite, make_date, make_interval, timezone, to_date,
         to_timestamp,

         array_length, array_position, array_to_string, cardinality, string_to_array, unnest, lower_inc, upper_inc,

         json_array_length, json_build_array, json_build_object, json_typeof, jsonb_array_length, jsonb_build_array,
         jsonb_build_object, jsonb_extract_path, jsonb_extract_path_text, jsonb_typeof, to_json, to_jsonb",
    ),
    function_prefix: "pg_catalog.",
    constructs: Words("array, coalesce, extract, greatest, interval, least, nullif, position, trim"),
    functions_of_unit: Words(""),
    functions_of_now: Words(""),
    zone_conversions: Words("at time zone, timezone, to_timestamp, timestamptz, timestamp with time zone"),
    local_readings: Words(
        "date, date_bin, date_part, date_trunc, extract, time, timestamp, timestamp without time zone, to_char",
    ),
    operators: Words(
        "+, -, *, /, %, ^, ||, =, <>, <, <=, >, >=, and, or, not, like, ilike, similar to, ~, ~*, !~, !~*, &, |, <<, >>,
         &&, @>, <@, ->, ->>, #>, #>>, ?, ?&, ?|, at time zone, []",
    ),
    types: Words(
        "bigint, bool, boolean, bytea, char, character varying, date, decimal, double precision, float4, float8, int,
         int2, int4, int8, integer, interval, json, jsonb, numeric, real, smallint, text, time, timestamp, timestamptz,
         timestamp with time zone, timestamp without time zone, uuid, varchar",
    ),
    explain: "EXPLAIN",
    literal: settings::literal,
    lock: |of, if_locked| match if_locked {
        IfLocked::GiveWay => Some(format!("FOR NO KEY UPDATE{of}")),
        IfLocked::Skip => Some(format!("FOR NO KEY UPDATE{of} SKIP LOCKED")),
    },
    needs_no_transaction: |words| match words {
        ["vacuum", ..] | ["cluster"] | ["alter", "system", ..] => true,
        ["create" | "drop", "database" | "tablespace", ..] | ["reindex", "database" | "schema" | "system", ..] => true,
        ["alter" | "create" | "drop" | "reindex", ..] => words.contains(&"concurrently"),
        _ => false,
    },
    reporting_in_rows: Words(""),
    strict_quote: None,
};
