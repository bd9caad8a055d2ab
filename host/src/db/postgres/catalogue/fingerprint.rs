//! Shows whether tables and functions have changed since they were bound.

use sea_query::Expr;

use crate::db::{List, catalogue::Name, postgres::ENGINE};

/// A hash of all that the catalogue says about these tables and functions, and of the formats of time columns.
///
/// Only types numbered from 16384 are the application's own, and so may be enums.
pub(super) fn fingerprint(tables: &[Name], functions: &[Name]) -> Expr {
    let names = |names: &[Name]| ENGINE.syntax.rows([("name", List::of(names.iter().map(Name::quoted)))]).into();
    Expr::cust_with_exprs(
        "md5(concat(
            (SELECT string_agg(concat_ws(' ',
                 has_table_privilege(oid, 'DELETE'),
                 row_security_active(oid),
                 ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = oid AND indisvalid ORDER BY 1),
                 ARRAY(SELECT g.oid FROM pg_trigger g WHERE tgrelid = relation.oid ORDER BY 1),
                 (SELECT string_agg(concat_ws(' ',
                      attname, atttypid, atttypmod, attnotnull, atthasdef,
                      has_column_privilege(oid, attnum, 'SELECT'),
                      has_column_privilege(oid, attnum, 'INSERT'),
                      has_column_privilege(oid, attnum, 'UPDATE'),
                      CASE WHEN atttypid >= 16384 THEN (
                          SELECT string_agg(enumlabel, ' ' ORDER BY enumsortorder)
                          FROM pg_enum WHERE enumtypid = atttypid)
                      END), ',' ORDER BY attnum)
                  FROM pg_attribute WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped)), ';')
             FROM $1 AS t, to_regclass(t.name) AS relation (oid)),
            (SELECT string_agg(concat_ws(' ', oid, has_function_privilege(oid, 'EXECUTE'), provolatile), ';')
             FROM $2 AS f LEFT JOIN pg_proc ON oid = to_regproc(f.name)),
            (SELECT string_agg(concat_ws(' ', table_name, column_name, format), ';' ORDER BY table_name, column_name)
             FROM tickhost.time_column)))",
        [names(tables), names(functions)],
    )
}
