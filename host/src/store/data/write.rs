//! `insert`, `update-if` and `update-where`, with or without a step of a state machine.

use std::collections::HashMap;

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Func, InsertStatement, LockType, Query, ReturningClause, TableRef, UpdateStatement};

use super::{
    Error, Result,
    column::Column,
    schema::{Schema, Table},
    scope::{self, INPUT, MAIN, Scope, Subject},
};
use crate::{
    domain::{
        filter::{Comparator, Filter, Operand},
        invalid,
        manifest::{Access, check_distinct},
        operation::{Change, Columns, MAX_ROWS, Series, Step, Update, check_rows},
        require,
        time::Timestamp,
        value::{Kind, Value},
    },
    store::db::{self, Conn, Dialect},
};

pub async fn insert(
    conn: &mut Conn,
    schema: &Schema,
    now: Timestamp,
    table: &str,
    rows: &[Series],
    returning: &[String],
) -> Result<Columns> {
    let table = schema.table(table)?;
    let returned = table.readable(returning)?;
    let all: Vec<_> = (0..row_count(rows)?).collect();
    let mut insert = insert_statement(Scope::new(schema, now).with_rows(all.len(), &all), table, rows)?;
    if !returned.is_empty() {
        insert.returning(returning_clause(&returned));
    }
    scope::fetch(conn, insert, &returned).await
}

pub(super) fn insert_statement(mut scope: Scope<'_>, table: &Table, rows: &[Series]) -> Result<InsertStatement> {
    let mut select = Query::select();
    for Series { column, values } in rows {
        let column = table.column(column, Access::Insert)?;
        if let Some(machine) = &column.machine {
            let is_initial = |value: &&Value| matches!(value, Value::Text(state) if machine.initial.contains(state));
            if let Some(state) = values.iter().find(|value| !is_initial(value)) {
                return Err(Error::Denied(format!("`{state}` is not an initial state of `{}`", column.label)));
            }
        }
        select.expr(column.stored(scope.input(column, values, Column::fit_to_store)?));
    }
    // SQLite needs a WHERE to tell a following ON CONFLICT from a join's ON.
    select.from_subquery(scope.into_inputs(), INPUT).and_where(Expr::Constant(true.into()));
    let mut insert = Query::insert();
    insert.into_table(table.reference(MAIN)).columns(rows.iter().map(|series| series.column.clone()));
    insert.select_from(select).expect("there is an expression for each column");
    Ok(insert)
}

pub async fn update_where(
    conn: &mut Conn,
    schema: &Schema,
    now: Timestamp,
    update: &Update,
    limit: Option<u32>,
    returning: &[String],
) -> Result<Columns> {
    let table = schema.table(&update.table)?;
    let returned = table.readable(returning)?;
    let (mut statement, condition) = update_statement(&mut Scope::new(schema, now), table, update)?;
    statement.and_where(match limit {
        None => condition,
        Some(limit) => {
            check_rows(limit as usize)?;
            // The lock makes PostgreSQL test the condition again on a row that has just changed.
            let key = table.key()?.into_iter().map(|column| column.of(MAIN)).collect_vec();
            let mut some = Query::select();
            some.exprs(key.clone())
                .from(table.reference(MAIN))
                .and_where(condition)
                .limit(limit.into())
                .lock(LockType::NoKeyUpdate);
            Expr::tuple(key).in_subquery(some)
        }
    });
    if !returned.is_empty() {
        statement.returning(returning_clause(&returned));
    }
    let rows = scope::fetch(conn, statement, &returned).await?;
    if rows.first().is_some_and(|values| values.len() > MAX_ROWS) {
        // The rows have changed by now, so this must be an error that dooms the run.
        return Err(
            db::Error::Other(format!("an update may return {MAX_ROWS} rows at the most: give it a limit")).into()
        );
    }
    Ok(rows)
}

pub async fn update_if(
    conn: &mut Conn,
    schema: &Schema,
    now: Timestamp,
    update: &Update,
    keys: &[Series],
) -> Result<Vec<bool>> {
    let table = schema.table(&update.table)?;
    let key = Key::of(table, keys)?;
    require!(keys.len() == key.columns.len(), "the key of table `{}` has {} columns", table.name, key.columns.len());
    let assigned = update.set.iter().map(|set| &set.column).chain(update.step.iter().map(|step| &step.column));
    if let Some(column) = assigned.into_iter().find(|&name| keys.iter().any(|series| series.column == *name)) {
        return Err(invalid!("an update by key cannot change `{column}`, which is part of the key").into());
    }

    let statement = |rows: &[usize]| -> Result<UpdateStatement> {
        let mut scope = Scope::new(schema, now).with_rows(key.texts.len(), rows);
        let (mut statement, condition) = update_statement(&mut scope, table, update)?;
        for (column, values) in key.columns.iter().zip(&key.values) {
            statement.and_where(column.compared(column.of(MAIN)).eq(scope.input(column, values, Column::fit)?));
        }
        let inputs = TableRef::SubQuery(Box::new(scope.into_inputs()), INPUT.into());
        Ok(statement.and_where(condition).from(inputs).returning(returning_clause(&key.columns)).take())
    };
    let rounds = if reads_table(&update.filter, &update.table) {
        (0..key.texts.len()).map(|row| vec![row]).collect()
    } else {
        key.rounds()
    };
    if rounds.len() != 1 {
        // Whatever is wrong with the call must show before any row changes.
        statement(&(0..key.texts.len()).collect_vec())?;
    }
    let mut changed = vec![false; key.texts.len()];
    for round in rounds {
        let returned = scope::fetch(conn, statement(&round)?, &key.columns).await?;
        for row in key.find(&returned, &round)? {
            changed[row] = true;
        }
    }
    Ok(changed)
}

/// An update without its `WHERE`, and the condition that belongs there.
fn update_statement(scope: &mut Scope<'_>, table: &Table, update: &Update) -> Result<(UpdateStatement, Expr)> {
    check_distinct("column", update.set.iter().map(|set| &set.column))?;
    require!(update.step.is_some() || !update.set.is_empty(), "an update must set a column");
    let row = Subject::main(table);
    let mut statement = Query::update();
    statement.table(table.reference(MAIN));
    for set in &update.set {
        let column = table.column(&set.column, Access::Update)?;
        refuse_machine(column)?;
        statement.value(column.name(), new_value(scope, row, column, &set.change)?);
    }
    let mut condition = scope.condition(row, &update.filter)?;
    if let Some(Step { column, source, target }) = &update.step {
        let column = table.column(column, Access::Update)?;
        let is_edge = |(from, to): &(String, String)| from == source && to == target;
        if !column.machine.as_ref().is_some_and(|machine| machine.edges.iter().any(is_edge)) {
            return Err(Error::Denied(format!(
                "the manifest declares no edge from `{source}` to `{target}` for `{}`",
                column.label
            )));
        }
        statement.value(column.name(), column.constant(column.fit_to_store(Value::Text(target.clone()))?));
        condition = column.compare(MAIN, Comparator::Eq, column.fit(Value::Text(source.clone()))?).and(condition);
    }
    Ok((statement, condition))
}

fn new_value(scope: &mut Scope<'_>, row: Subject<'_>, column: &Column, change: &Change) -> Result<Expr> {
    let (Change::To(operand) | Change::Add(operand)) = change;
    if let Operand::Column(name) = operand {
        let source = row.table.column(name, Access::Read)?;
        let fits = source.kind() == column.kind() || source.kind() == Kind::Integer;
        require!(fits, "`{}` holds {} values, which may not fit `{}`", source.label, source.kind(), column.label);
    }
    let value = scope.operand(row, column, operand, Column::fit_to_store)?;
    let own = column.of(MAIN);
    Ok(match (change, column.kind(), column.dialect) {
        (Change::To(_), ..) => column.stored(value),
        (_, Kind::Integer, Dialect::Sqlite) => Func::cust("tickhost_add").args([own, value]).into(),
        (_, kind, _) if kind.is_number() => column.exact(own.add(value)),
        (_, kind, _) => {
            return Err(invalid!("column `{}` holds {kind} values, which cannot be added to", column.label).into());
        }
    })
}

pub(super) fn refuse_machine(column: &Column) -> Result<()> {
    match column.machine {
        Some(_) => {
            Err(Error::Denied(format!("`{}` has a state machine, so only a transition can change it", column.label)))
        }
        None => Ok(()),
    }
}

/// Whether one row's change can decide another row's condition.
fn reads_table(filter: &Filter, name: &str) -> bool {
    match filter {
        Filter::Exists { table, filter } => table == name || reads_table(filter, name),
        Filter::All(filters) | Filter::Any(filters) => filters.iter().any(|filter| reads_table(filter, name)),
        Filter::Not(filter) => reads_table(filter, name),
        Filter::Compare { .. } | Filter::OneOf { .. } | Filter::IsNull { .. } => false,
    }
}

pub(super) fn returning_clause(columns: &[&Column]) -> ReturningClause {
    Query::returning().exprs(columns.iter().map(|column| column.output(Expr::col(column.name()))))
}

pub(super) fn row_count(rows: &[Series]) -> Result<usize> {
    check_distinct("column", rows.iter().map(|series| &series.column))?;
    let count = rows.first().ok_or_else(|| invalid!("rows need a column"))?.values.len();
    require!(rows.iter().all(|series| series.values.len() == count), "the columns of a call must have one length");
    check_rows(count)?;
    Ok(count)
}

/// The keys of a call's rows.
pub(super) struct Key<'a> {
    pub columns: Vec<&'a Column>,
    pub values: Vec<&'a [Value]>,
    /// For each row, text that is equal where the keys are.
    pub texts: Vec<String>,
}

impl<'a> Key<'a> {
    pub fn of(table: &'a Table, rows: &'a [Series]) -> Result<Self> {
        row_count(rows)?;
        let columns = table.key()?;
        let values = columns.iter().map(|column| {
            let series = rows.iter().find(|series| series.column == column.live.name);
            let series =
                series.ok_or_else(|| invalid!("the rows lack `{}`, which is part of the key", column.label))?;
            require!(
                !series.values.contains(&Value::Null),
                "`{}` is part of the key, and cannot be null",
                column.label
            );
            Ok(series.values.as_slice())
        });
        let values: Vec<_> = values.collect::<Result<_>>()?;
        Ok(Self { texts: key_texts(&columns, &values)?, columns, values })
    }

    /// Groups the rows so that no group has a key twice, and each key's rows keep their order.
    fn rounds(&self) -> Vec<Vec<usize>> {
        let mut rounds: Vec<Vec<usize>> = Vec::new();
        let mut seen = HashMap::with_capacity(self.texts.len());
        for (row, text) in self.texts.iter().enumerate() {
            let round = *seen.entry(text).and_modify(|round| *round += 1).or_insert(0);
            match rounds.get_mut(round) {
                Some(rows) => rows.push(row),
                None => rounds.push(vec![row]),
            }
        }
        rounds
    }

    /// Which of the rows `among` have the keys that a statement returned in its first columns.
    pub fn find(&self, returned: &Columns, among: &[usize]) -> Result<Vec<usize>> {
        let rows: HashMap<_, _> = among.iter().map(|&row| (&self.texts[row], row)).collect();
        let returned = returned.iter().take(self.columns.len()).map(Vec::as_slice).collect_vec();
        let found = key_texts(&self.columns, &returned)
            .ok()
            .and_then(|texts| texts.iter().map(|text| rows.get(text).copied()).collect());
        let label = &self.columns[0].label;
        Ok(found.ok_or_else(|| db::Error::Other(format!("a key of `{label}` must be spelled as it is stored")))?)
    }
}

fn key_texts(columns: &[&Column], values: &[&[Value]]) -> Result<Vec<String>> {
    let text = |row: usize| {
        // No value contains NUL.
        let parts = columns.iter().zip(values).map(|(column, values)| column.fit(values[row].clone()));
        Ok(parts.process_results(|mut parts| parts.join("\0"))?)
    };
    (0..values[0].len()).map(text).collect()
}
