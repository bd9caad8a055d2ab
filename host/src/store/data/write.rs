//! Updates, transitions and deletes, by filter or by key.

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, LockType, Query, SelectStatement, TableRef};

use super::{
    Error, Result,
    column::Column,
    key::Key,
    schema::{Schema, Table},
    scope::{self, INPUT, MAIN, Scope, Subject, Written},
};
use crate::{
    domain::{
        filter::{Comparator, Operand},
        invalid,
        manifest::{Access, check_distinct},
        operation::{Action, Change, Mutation, Series, Step},
        require,
        time::Timestamp,
        value::{Kind, Value},
    },
    store::db::{self, Conn, Statement},
};

/// Changes the rows that match the filter.
pub async fn change_where(
    conn: &mut Conn,
    schema: &Schema,
    now: Timestamp,
    mutation: &Mutation,
    limit: Option<u32>,
    returning: &[String],
) -> Result<Written> {
    let table = schema.table(&mutation.table)?;
    let returned = table.readable(returning)?;
    let mut draft = Draft::new(&mut Scope::new(schema, now), table, mutation)?;
    if let Some(limit) = limit {
        schema.limits.check_rows(limit as usize)?;
        draft.narrow(|rows| rows.limit(limit.into()))?;
    }
    let statement = draft.finish(None, &returned).point_if(table.is_pinpointed(&mutation.filter));
    let written = scope::write(conn, statement, &returned).await?;
    // The rows have changed by now, so this must be an error that dooms the run.
    let rows = written.returned.first().map_or(0, Vec::len);
    schema.limits.check_rows(rows).map_err(|error| db::Error::Other(error.0))?;
    Ok(written)
}

/// Changes rows by key where they match the filter, and tells which did.
pub async fn change_if(
    conn: &mut Conn,
    schema: &Schema,
    now: Timestamp,
    mutation: &Mutation,
    keys: &[Series],
) -> Result<Vec<bool>> {
    let table = schema.table(&mutation.table)?;
    let key = Key::of(table, keys)?;
    require!(keys.len() == key.columns.len(), "the key of table `{}` has {} columns", table.name, key.columns.len());
    let total = key.texts.len();
    let statement = |rows: &[usize]| -> Result<Statement> {
        let mut scope = Scope::new(schema, now).with_rows(total, rows);
        let mut draft = Draft::new(&mut scope, table, mutation)?;
        for (column, values) in key.columns.iter().zip(&key.values) {
            require!(
                !draft.set.iter().any(|(name, _)| *name == column.live.name),
                "an update by key cannot change `{}`, which is part of the key",
                column.label
            );
            draft.condition = column
                .compare_with(MAIN, Comparator::Eq, scope.input(column, values, Column::fit)?)
                .and(draft.condition);
        }
        let mut inputs = scope.into_inputs();
        // SQLite's DELETE cannot join.
        if let Some(inputs) = inputs.take_if(|_| draft.set.is_empty()) {
            draft.narrow(|rows| rows.from_subquery(inputs, INPUT))?;
        }
        Ok(draft.finish(inputs, &key.columns).point_if(rows.len() == 1 && !mutation.filter.reads(&|_| true)))
    };

    // One row's change may decide another row's condition.
    let rounds = if mutation.filter.reads(&|table| table == mutation.table) {
        (0..total).map(|row| vec![row]).collect()
    } else {
        key.rounds()
    };
    if rounds.len() != 1 {
        // Whatever is wrong with the call must show before any row changes.
        statement(&(0..total).collect_vec())?;
    }
    let mut changed = vec![false; total];
    for round in rounds {
        let returned = scope::fetch(conn, statement(&round)?, &key.columns).await?;
        for row in key.find(&returned, &round)? {
            changed[row] = true;
        }
    }
    Ok(changed)
}

/// A statement in the making. It deletes if it sets nothing.
struct Draft<'a> {
    table: &'a Table,
    set: Vec<(String, Expr)>,
    condition: Expr,
}

impl<'a> Draft<'a> {
    fn new(scope: &mut Scope<'_>, table: &'a Table, mutation: &Mutation) -> Result<Self> {
        let row = Subject::main(table);
        let mut draft = Self { table, set: Vec::new(), condition: scope.condition(row, &mutation.filter)? };
        let Action::Update { set, step } = &mutation.action else {
            return table.allow(Access::Delete).map(|()| draft);
        };
        check_distinct("column", set.iter().map(|set| &set.column))?;
        require!(step.is_some() || !set.is_empty(), "an update must set a column");
        for set in set {
            let column = table.column(&set.column, Access::Update)?;
            refuse_machine(column)?;
            draft.set.push((column.name(), new_value(scope, row, column, &set.change)?));
        }
        if let Some(Step { column, source, target }) = step {
            let column = table.column(column, Access::Update)?;
            let is_edge = |(from, to): &(String, String)| from == source && to == target;
            if !column.machine.as_ref().is_some_and(|machine| machine.edges.iter().any(is_edge)) {
                return Err(Error::Denied(format!(
                    "the manifest declares no edge from `{source}` to `{target}` for `{}`",
                    column.label
                )));
            }
            draft.set.push((column.name(), column.constant(column.fit_to_store(Value::Text(target.clone()))?)));
            draft.condition =
                column.compare(MAIN, Comparator::Eq, column.fit(Value::Text(source.clone()))?).and(draft.condition);
        }
        Ok(draft)
    }

    /// Moves the condition into a selection of keys, which `shape` may add to. Its lock makes
    /// PostgreSQL test the condition again on a row that has just changed.
    fn narrow(&mut self, shape: impl FnOnce(&mut SelectStatement) -> &mut SelectStatement) -> Result<()> {
        let key = self.table.key()?.into_iter().map(|column| column.of(MAIN)).collect_vec();
        let mut rows = Query::select();
        rows.exprs(key.clone())
            .from(self.table.reference(MAIN))
            .and_where(std::mem::replace(&mut self.condition, Expr::null()));
        shape(rows.lock_with_tables(LockType::NoKeyUpdate, [MAIN]));
        self.condition = Expr::tuple(key).in_subquery(rows);
        Ok(())
    }

    fn finish(self, inputs: Option<SelectStatement>, returned: &[&Column]) -> Statement {
        let (table, returning) =
            (self.table.reference(MAIN), (!returned.is_empty()).then(|| scope::returning(returned)));
        if self.set.is_empty() {
            let mut delete = Query::delete();
            delete.from_table(table).and_where(self.condition);
            if let Some(returning) = returning {
                delete.returning(returning);
            }
            return delete.into();
        }
        let mut update = Query::update();
        update.table(table).values(self.set).and_where(self.condition);
        if let Some(inputs) = inputs {
            update.from(TableRef::SubQuery(Box::new(inputs), INPUT.into()));
        }
        if let Some(returning) = returning {
            update.returning(returning);
        }
        update.into()
    }
}

fn new_value(scope: &mut Scope<'_>, row: Subject<'_>, column: &Column, change: &Change) -> Result<Expr> {
    let (Change::To(operand) | Change::Add(operand)) = change;
    if let Operand::Column(name) = operand {
        let source = row.table.column(name, Access::Read)?;
        let as_wide = column.live.size.is_none_or(|size| source.live.size.is_some_and(|own| own <= size));
        let fits = source.kind() == column.kind() && as_wide || source.kind() == Kind::Integer;
        require!(fits, "the values of `{}` may not fit `{}`", source.label, column.label);
    }
    let value = scope.operand(row, column, operand, Column::fit_to_store)?;
    Ok(match (change, column.kind()) {
        (Change::To(_), _) => column.stored(value),
        (_, kind) if kind.is_number() => column.plus(MAIN, value),
        (_, kind) => {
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
