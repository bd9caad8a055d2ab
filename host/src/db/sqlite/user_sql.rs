//! What users may write in SQLite's SQL.

use sqlparser::dialect::SQLiteDialect;

use crate::db::user_sql::{UserSql, Words};

pub const USER_SQL: UserSql = UserSql {
    grammar: &SQLiteDialect {},
    is_case_sensitive: false,
    has_time_types: false,
    reserves_interval: false,
    functions: Words(
        "avg, count, group_concat, json_group_array, json_group_object, max, min, string_agg, sum, total,

         cume_dist, dense_rank, first_value, lag, last_value, lead, nth_value, ntile, percent_rank, rank, row_number,

         abs, round, sign, coalesce, ifnull, iif, nullif, typeof,

         char, concat, concat_ws, hex, instr, length, lower, ltrim, octet_length, replace, rtrim, substr,
         substring, trim, unhex, upper,

         date, datetime, julianday, strftime, time, timediff, unixepoch,

         json, json_array, json_array_length, json_extract, json_object, json_type, json_valid",
    ),
    function_prefix: "",
    constructs: Words(""),
    functions_of_unit: Words(""),
    functions_of_now: Words("date, datetime, julianday, strftime, time, timediff, unixepoch"),
    zone_conversions: Words(""),
    local_readings: Words(""),
    operators: Words(
        "+, -, *, /, %, ||, =, <>, <, <=, >, >=, and, or, not, is, is not, like, glob, &, |, <<, >>, ->, ->>",
    ),
    types: Words("bigint, blob, int, integer, numeric, real, text"),
    explain: "EXPLAIN QUERY PLAN",
    literal: |text| format!("'{}'", text.replace('\'', "''")),
    // The run's transaction is the only writer.
    lock: |_, _| Some(String::new()),
    needs_no_transaction: |words| matches!(words, ["pragma" | "vacuum", ..]),
    reporting_in_rows: Words(""),
    strict_quote: Some('`'),
};
