//! MySQL's catalogue. Only the tables of the database that the URL names are found.

use std::sync::Arc;

use async_trait::async_trait;
use sea_query::Expr;

use super::{ENGINE, codec::MySqlCodec, fingerprint, privileges};
use crate::{
    db::{
        Catalogue, Codec, Conn, Result, Row, Statement,
        catalogue::{self, LiveColumn, LiveFunction, LiveTable, Name},
        sql,
    },
    domain::{
        Invalid,
        data::{time_format::TimeFormat, value::Kind},
        plugin::manifest::Access,
        require,
    },
};

pub struct MySqlCatalogue;

#[async_trait]
impl Catalogue for MySqlCatalogue {
    async fn table(&self, conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
        if catalogue::is_reserved(&ENGINE, name) || name.contains('.') {
            return Ok(None);
        }
        // The catalogue may compare names without regard to case, so the second test is of their bytes.
        let find = sql!(
            "SELECT table_type = 'VIEW', coalesce(engine = 'InnoDB', true) FROM information_schema.tables
             WHERE table_schema = database() AND table_name = {name} AND CAST(table_name AS BINARY) = {name}",
            name,
        );
        // The catalogue shows only the tables and columns on which the user has some privilege.
        let quoted = ENGINE.syntax.quote(name);
        let hides_columns = privileges::is_denied(conn, &format!("SELECT * FROM {quoted}")).await?;
        let found = conn.optional(find, |row| Ok((row.take()?, row.take()?))).await?;
        let Some((is_view, is_transactional)) = found.or(hides_columns.then_some((false, true))) else {
            return Ok(None);
        };

        let columns = sql!(
            "SELECT column_name, column_type, is_nullable = 'YES', column_default IS NULL, extra, collation_name,
                    coalesce(character_maximum_length, numeric_scale), datetime_precision, privileges
             FROM information_schema.columns WHERE table_schema = database() AND table_name = {name}
             ORDER BY ordinal_position",
            name,
        );
        // An index on a prefix of a column cannot tell that whole values differ.
        let indexes = sql!(
            "SELECT index_name, non_unique = 0, non_unique = 0, '',
                    CASE WHEN sub_part IS NULL OR non_unique = 1 THEN coalesce(column_name, '') ELSE '' END
             FROM information_schema.statistics WHERE table_schema = database() AND table_name = {name}
               AND index_type IN ('BTREE', 'HASH') /*!80000 AND is_visible = 'YES' */ /*M! AND ignored = 'NO' */
             ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
            name,
        );
        let name = Name { schema: None, name: name.to_owned() };
        Ok(Some(LiveTable {
            columns: conn.all(columns, column).await?,
            indexes: catalogue::indexes(conn, indexes).await?,
            may_delete: is_view || !privileges::is_denied(conn, &format!("DELETE FROM {quoted}")).await?,
            is_entangled: may_be_entangled(conn, &name.name).await?,
            name,
            is_view,
            is_transactional,
            reachable: true,
            barred_sequences: Vec::new(),
            fills_rows: false,
            hides_rows: false,
            hides_columns,
        }))
    }

    async fn functions(&self, _: &mut Conn, _: &str) -> Result<Result<Vec<LiveFunction>, &'static str>> {
        Ok(Err("the host calls no stored functions on MySQL or MariaDB"))
    }

    async fn role(&self, conn: &mut Conn) -> Result<String> {
        privileges::account(conn).await
    }

    fn system_prefixes(&self) -> &'static [&'static str] {
        &["information_schema.", "mysql.", "performance_schema.", "sys."]
    }

    fn fingerprint(&self, tables: &[Name], _: &[Name]) -> Expr {
        fingerprint::whole(tables)
    }

    async fn outline(&self, conn: &mut Conn, tables: &[Name]) -> Result<Option<String>> {
        fingerprint::outline(conn, tables).await
    }

    fn cascades(&self) -> Statement {
        sql!(
            "SELECT referenced_table_name, table_name, delete_rule = 'CASCADE'
             FROM information_schema.referential_constraints
             WHERE constraint_schema = database() AND delete_rule IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
             ORDER BY 1, 2"
        )
    }

    /// ORMs keep booleans in small integers, and UUIDs in bytes or text.
    fn reinterpret(&self, column: &LiveColumn, wanted: Kind) -> Option<LiveColumn> {
        let can_hold = match wanted {
            Kind::Boolean => column.sql_type.starts_with("tinyint"),
            Kind::Integer => column.kind == Kind::Boolean,
            Kind::Uuid => column.sql_type == "binary(16)" || column.kind == Kind::Text && column.labels.is_none(),
            Kind::Json => column.kind == Kind::Text && column.labels.is_none(),
            _ => false,
        };
        can_hold.then(|| LiveColumn { kind: wanted, ..column.clone() })
    }

    fn check_format(&self, column: &LiveColumn, format: &TimeFormat) -> Result<(), Invalid> {
        require!(
            column.zoneless && matches!(format, TimeFormat::Local(_)),
            "on MySQL only a `datetime` column takes a format, and that is a zone; `{}` is {}",
            column.name,
            column.sql_type
        );
        Ok(())
    }

    fn plain_column(&self, kind: Kind) -> LiveColumn {
        LiveColumn::plain(kind, "", true)
    }

    fn codec(&self, column: LiveColumn, format: Option<TimeFormat>, _: &[String]) -> Arc<dyn Codec> {
        Arc::new(MySqlCodec::new(column, format))
    }
}

/// Whether the table refers to itself or may have SQL triggers. Only a user who may create those can see them.
async fn may_be_entangled(conn: &mut Conn, table: &str) -> Result<bool> {
    let ask = sql!(
        "SELECT EXISTS (SELECT 1 FROM information_schema.triggers
                        WHERE event_object_schema = database() AND event_object_table = {table})
             OR EXISTS (SELECT 1 FROM information_schema.referential_constraints
                        WHERE constraint_schema = database() AND table_name = {table}
                          AND referenced_table_name = {table})
             OR NOT EXISTS (SELECT 1 FROM information_schema.schema_privileges
                            WHERE database() LIKE table_schema AND privilege_type = 'TRIGGER' AND grantee = {account}
                            UNION ALL
                            SELECT 1 FROM information_schema.user_privileges
                            WHERE privilege_type = 'TRIGGER' AND grantee = {account})",
        table,
        account = sql!("concat('''', replace(current_user(), '@', '''@'''), '''')"),
    );
    conn.one(ask, Row::take).await
}

fn column(row: &mut Row) -> Result<LiveColumn> {
    let name = row.take()?;
    let sql_type: String = row.take()?;
    let nullable: bool = row.take()?;
    let lacks_default: bool = row.take()?;
    let extra: String = row.take()?;
    let collation: Option<String> = row.take()?;
    let size: Option<i64> = row.take()?;
    let second_digits = row.take()?;
    let granted: String = row.take()?;

    let type_name = sql_type.split(['(', ' ']).next().unwrap_or_default();
    let kind = kind_of(type_name, &sql_type);
    let has_size = kind == Kind::Decimal || matches!(type_name, "char" | "varchar");
    let auto_increments = extra.contains("auto_increment");
    let generated = extra.contains("VIRTUAL GENERATED") || extra.contains("STORED GENERATED");
    let privileges = [("select", Access::Read), ("insert", Access::Insert), ("update", Access::Update)];
    Ok(LiveColumn {
        name,
        kind,
        zoneless: type_name == "datetime",
        labels: (type_name == "enum").then(|| labels(&sql_type)),
        size: size.filter(|_| has_size).and_then(|size| size.try_into().ok()),
        required: lacks_default && !nullable && !auto_increments && !generated,
        privileges: privileges
            .into_iter()
            .filter(|(word, _)| granted.contains(word))
            .map(|(_, access)| access)
            .collect(),
        sql_type,
        nullable,
        generated,
        auto_increments,
        collation,
        second_digits,
        is_domain: false,
        is_decimal_array: false,
        operator_schema: None,
        barred_schema: None,
    })
}

fn kind_of(type_name: &str, sql_type: &str) -> Kind {
    match type_name {
        _ if matches!(sql_type, "bit(1)" | "tinyint(1)") => Kind::Boolean,
        "bit" | "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => Kind::Integer,
        "float" | "double" => Kind::Float,
        "decimal" => Kind::Decimal,
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Kind::Bytes,
        "uuid" => Kind::Uuid,
        "json" => Kind::Json,
        "date" => Kind::Date,
        "datetime" | "timestamp" => Kind::Instant,
        _ => Kind::Text,
    }
}

/// The labels in a type such as `enum('a','it''s')`.
fn labels(sql_type: &str) -> Vec<String> {
    let list = sql_type.trim_start_matches("enum('").trim_end_matches("')");
    list.split("','").map(|label| label.replace("''", "'").replace(r"\\", r"\")).collect()
}
