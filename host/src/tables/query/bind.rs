//! Matches a query with the live tables, and has the database prepare it.

use itertools::Itertools;
use sea_query::{Expr, SelectStatement};

use super::{
    BoundQuery, ROWS, as_table, check,
    fill::Call,
    template::{Hole, Output, Template},
    time_form::TimeForm,
};
use crate::{
    db::{
        Conn,
        catalogue::{LiveColumn, LiveTable, Name},
    },
    domain::{
        data::{
            operation::Columns,
            value::{Kind, Value},
        },
        invalid,
        plugin::{
            manifest::{Access, Manifest},
            query::{Parameter, Query, ResultColumn},
        },
        require,
        time::Timestamp,
    },
    tables::{
        Result, Schema,
        schema::{Table, checks, column::Column},
    },
};

impl BoundQuery {
    pub(in crate::tables) async fn bind(
        conn: &mut Conn,
        schema: &Schema,
        manifest: &Manifest,
        declared: &Query,
    ) -> Result<Self> {
        let template = check::check(conn.engine(), manifest, declared)?;
        check_purity(conn, schema, &template).await?;
        let read: Vec<&Column> = template.columns.iter().map(|column| column.find(schema)).try_collect()?;
        let time = TimeForm::of(conn, schema, &template, &read)?;
        time.check_arguments(&template, &declared.parameters)?;
        let mut query = Self { template, parameters: Vec::new(), results: Vec::new(), time, view: None };
        for parameter in &declared.parameters {
            let sender = query.like(conn, &read, parameter.kind);
            query.parameters.push((parameter.clone(), Column { label: format!(":{}", parameter.name), ..sender }));
        }

        let arguments: Columns = declared.parameters.iter().map(example).collect();
        let rows = query.fill(schema, Some(Call { now: Timestamp::UNIX_EPOCH, arguments: &arguments }))?;
        conn.prepare(sea_query::Query::select().expr(Expr::cust("1")).from(as_table(rows.clone())).take()).await?;

        let aliases = query.template.results.iter().map(|output| output.alias.as_str()).collect_vec();
        let mut types = conn.catalogue().result_types(conn, rows, &aliases).await?.map(Vec::into_iter);
        for (result, output) in declared.results.iter().zip(&query.template.results) {
            let known_type = types.as_mut().and_then(Iterator::next);
            let mut column = query.result(conn, schema, (result, output), known_type, &read)?;
            column.label = format!("{}.{}", declared.name, result.name);
            column.live.name.clone_from(&result.name);
            column.access = vec![Access::Read];
            query.results.push(column);
        }
        query.view = query.as_view(schema, manifest, &declared.name)?;
        Ok(query)
    }

    /// A column that holds values of this kind as the query's tables do.
    fn like(&self, conn: &Conn, read: &[&Column], kind: Kind) -> Column {
        // An application may keep UUIDs as bytes, or as text in any of several spellings.
        let uuids = read.iter().find(|column| column.kind() == Kind::Uuid);
        match (kind, uuids) {
            (Kind::Instant, _) => self.time.column.clone(),
            (Kind::Uuid, Some(&column)) => column.clone(),
            _ => Column::plain(conn.catalogue(), kind, None),
        }
    }

    /// The column that reads a result. It fails if the result's type is known, and does not suit its declared kind.
    fn result(
        &self,
        conn: &Conn,
        schema: &Schema,
        (ResultColumn { name, kind }, output): (&ResultColumn, &Output),
        known_type: Option<LiveColumn>,
        read: &[&Column],
    ) -> Result<Column> {
        let catalogue = conn.catalogue();
        let origin = output.origin.as_ref().map(|origin| origin.find(schema)).transpose()?;
        let Some(live) = known_type.as_ref().or(origin.map(|origin| &origin.live)) else {
            return Ok(self.like(conn, read, *kind));
        };
        // An average is a decimal on some databases, and a float on others.
        if *kind == Kind::Float && live.kind.is_number() {
            return Ok(Column::plain(catalogue, Kind::Float, None));
        }
        let served =
            checks::serve(catalogue, live, *kind).filter(|_| (*kind == Kind::Instant) == (live.kind == Kind::Instant));
        let served =
            served.ok_or_else(|| invalid!("it takes `{name}` for {kind} values, but its type is {}", live.sql_type))?;

        Ok(match origin {
            _ if known_type.is_some() => {
                let format = self.time.column.format.clone().filter(|_| served.zoneless);
                require!(
                    format.is_some() || !served.zoneless,
                    "`{name}` has no time zone: give it one with AT TIME ZONE"
                );
                Column::new(catalogue, served, format)
            }
            Some(origin) if origin.kind() == *kind && *kind != Kind::Instant => origin.clone(),
            _ => self.like(conn, read, *kind),
        })
    }

    /// The query as a view, if a deadline watches it. Its key is the results that are named as its base table's key is.
    fn as_view(&self, schema: &Schema, manifest: &Manifest, name: &str) -> Result<Option<Table>> {
        let Some(deadline) = manifest.deadlines().find(|deadline| deadline.table == name) else { return Ok(None) };
        let base = deadline.base.as_ref();
        let base =
            schema.table(base.ok_or_else(|| invalid!("its deadline must name the base table whose rows it shows"))?)?;
        for column in &base.key {
            let is_result = self.results.iter().any(|result| result.live.name == *column);
            require!(is_result, "it needs the result `{column}`, which is part of the key of `{}`", base.name);
        }
        let live = LiveTable {
            name: Name { schema: None, name: name.to_owned() },
            is_view: true,
            columns: Vec::new(),
            indexes: Vec::new(),
            ..base.live.clone()
        };
        Ok(Some(Table {
            syntax: schema.syntax,
            name: name.to_owned(),
            live,
            query: Some(self.with_result_names(schema)?),
            key: base.key.clone(),
            columns: self.results.clone(),
            hidden_key: Vec::new(),
            deletable: false,
            obstacles: Vec::new(),
        }))
    }

    fn with_result_names(&self, schema: &Schema) -> Result<SelectStatement> {
        let mut select = sea_query::Query::select();
        for (result, output) in self.results.iter().zip(&self.template.results) {
            select.expr_as(Expr::col((ROWS, output.alias.clone())), result.name());
        }
        Ok(select.from(as_table(self.fill(schema, None)?)).take())
    }
}

/// Refuses what would run code of the application's that may have effects, or that the team is not granted.
async fn check_purity(conn: &mut Conn, schema: &Schema, template: &Template) -> Result<()> {
    for hole in &template.holes {
        if let Hole::Function(name) = hole {
            let is_volatile = schema.function(name)?.is_volatile;
            require!(!is_volatile, "function `{name}` may have effects: a query can call only one that is STABLE");
        }
    }
    let own = conn.catalogue().own_operators(conn).await?;
    if let Some(sign) = own.iter().find(|sign| template.operators.contains(sign)) {
        return Err(
            invalid!("the application has defined an operator `{sign}` of its own, so no query can use that").into()
        );
    }
    Ok(())
}

/// An argument with which a query can be prepared. `LIMIT` needs a number, and null suits every other place.
fn example(parameter: &Parameter) -> Vec<Value> {
    vec![if parameter.kind == Kind::Integer { Value::Integer(1) } else { Value::Null }]
}
