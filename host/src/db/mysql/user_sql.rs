//! What users may write in the SQL of MySQL and MariaDB.

use sqlparser::dialect::MySqlDialect;

use super::text;
use crate::db::{
    IfLocked,
    user_sql::{UserSql, Words},
};

pub const MYSQL: UserSql = UserSql {
    grammar: &MySqlDialect {},
    is_case_sensitive: false,
    has_time_types: true,
    reserves_interval: true,
    // A name that one of the two servers lacks would there be looked for among the application's functions.
    functions: Words(
        "avg, bit_and, bit_or, count, group_concat, json_arrayagg, json_objectagg, max, min, stddev, stddev_pop,
         stddev_samp, sum, var_pop, var_samp, variance,

         cume_dist, dense_rank, first_value, lag, last_value, lead, nth_value, ntile, percent_rank, rank, row_number,

         abs, ceil, ceiling, exp, floor, ln, log, mod, pow, power, round, sign, sqrt, truncate,

         coalesce, greatest, if, ifnull, least, nullif,

         char_length, concat, concat_ws, field, find_in_set, hex, instr, left, length, locate, lower, lpad, ltrim, md5,
         octet_length, regexp_replace, regexp_substr, replace, reverse, right, rpad, rtrim, sha2, substr,
         substring, substring_index, unhex, upper,

         adddate, addtime, date, date_add, date_format, date_sub, datediff, day, dayofmonth, dayofweek, dayofyear, hour,
         last_day, minute, month, quarter, second, str_to_date, subdate, time, timediff, timestamp, timestampadd,
         timestampdiff, week, weekday, year, yearweek,

         json_array, json_contains, json_contains_path, json_extract, json_length, json_object, json_type, json_unquote,
         json_valid",
    ),
    function_prefix: "",
    constructs: Words("extract, interval, position, trim"),
    functions_of_unit: Words("timestampadd, timestampdiff"),
    functions_of_now: Words(""),
    zone_conversions: Words(""),
    local_readings: Words(
        "date, date_format, datediff, day, dayofmonth, dayofweek, dayofyear, extract, hour, last_day, minute, month,
         quarter, time, week, weekday, year, yearweek",
    ),
    // `||` is left out: it joins texts in the host's sessions, and is `OR` in most others.
    operators: Words(
        "+, -, *, /, %, div, =, <>, <, <=, >, >=, <=>, and, or, xor, not, like, regexp, &, |, ^, <<, >>, ->, ->>",
    ),
    types: Words(
        "binary, char, date, datetime, decimal, double, json, signed, signed integer, time, unsigned, unsigned integer",
    ),
    explain: "EXPLAIN",
    literal: text::literal,
    lock: |of, if_locked| Some(lock(of, if_locked)),
    // Nearly all else commits by itself, and a procedure may.
    needs_no_transaction: |words| {
        !matches!(words, ["delete" | "do" | "insert" | "replace" | "select" | "update" | "with", ..])
    },
    reporting_in_rows: Words("analyze, check, optimize, repair"),
    strict_quote: None,
};

pub const MARIADB: UserSql = UserSql { lock: |of, if_locked| of.is_empty().then(|| lock(of, if_locked)), ..MYSQL };

/// The connection tries a statement with `NOWAIT` again for a moment.
fn lock(of: &str, if_locked: IfLocked) -> String {
    match if_locked {
        IfLocked::GiveWay => format!("FOR UPDATE{of} NOWAIT"),
        IfLocked::Skip => format!("FOR UPDATE{of} SKIP LOCKED"),
    }
}
