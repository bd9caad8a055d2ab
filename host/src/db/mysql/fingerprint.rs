//! What shows that the application's tables have changed.

use itertools::Itertools;
use sea_query::{Expr, Func};

use super::ENGINE;
use crate::db::{Conn, Result, Row, cast, catalogue::Name, sql};

/// What binding one table depends on. A subquery is quick only if it names one table.
const OF_TABLE: [&str; 4] = [
    "(SELECT group_concat(concat_ws(' ', column_name, column_type, is_nullable, column_default IS NULL, extra,
                                    collation_name, privileges) ORDER BY ordinal_position)
      FROM information_schema.columns WHERE table_schema = database() AND table_name = ?)",
    "(SELECT group_concat(concat_ws(' ', index_name, non_unique, column_name, sub_part
                                    /*!80000 , is_visible */ /*M! , ignored */)
                          ORDER BY index_name, seq_in_index)
      FROM information_schema.statistics WHERE table_schema = database() AND table_name = ?)",
    "(SELECT max(engine) FROM information_schema.tables WHERE table_schema = database() AND table_name = ?)",
    "(SELECT count(*) FROM information_schema.triggers
      WHERE event_object_schema = database() AND event_object_table = ?)",
];

const FORMATS: &str = "(SELECT group_concat(table_name, ' ', column_name, ' ', format ORDER BY table_name, column_name)
                        FROM tickhost_time_column)";

pub fn whole(tables: &[Name]) -> Expr {
    let of_table = |table: &Name| OF_TABLE.map(|part| Expr::cust_with_values(part, [table.name.as_str()]));
    let parts = tables.iter().flat_map(of_table).chain([Expr::cust(FORMATS)]).map(|part| cast(part, "BINARY"));
    Func::cust("sha2").arg(Func::cust("concat_ws").args([Expr::val(";")].into_iter().chain(parts))).arg(256_i64).into()
}

/// `SHOW CREATE TABLE` takes a thirtieth of the catalogue's time. It needs a privilege on the whole table, and does
/// not show the types of a view's columns.
pub async fn outline(conn: &mut Conn, tables: &[Name]) -> Result<Option<String>> {
    let show = tables.iter().map(|table| format!("SHOW CREATE TABLE {};", table.quoted_for(ENGINE.syntax))).join(" ");
    let show =
        sql!("{show} SELECT '', coalesce({FORMATS}, '')", show = Expr::cust(show), FORMATS = Expr::cust(FORMATS));
    let rows = match conn.probe(show).await {
        Err(error) if !error.is_transient() => return Ok(None),
        shown => shown?.rows,
    };
    let second = |mut row: Row| row.take::<String>().and_then(|_name| row.take::<String>());
    let Ok(texts) = rows.into_iter().map(second).collect::<Result<Vec<_>>>() else { return Ok(None) };
    let has_no_view = texts[..tables.len()].iter().all(|text| text.starts_with("CREATE TABLE"));
    let mut words = texts.iter().flat_map(|text| text.split(' ')).filter(|word| !word.starts_with("AUTO_INCREMENT="));
    Ok(has_no_view.then(|| words.join(" ")))
}
