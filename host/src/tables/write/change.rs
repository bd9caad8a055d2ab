//! Updates, transitions and deletes, by filter or by key.

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Query, SelectStatement};

use super::strategy;
use crate::{
    db,
    db::Conn,
    domain::{
        data::{
            filter::{Comparator, Operand},
            operation::{Action, Change, Mutation, Series, Step},
            value::{Kind, Value},
        },
        invalid,
        plugin::manifest::{Access, check_distinct},
        require,
        time::Timestamp,
    },
    tables::{
        Error, Result,
        expression::{ExprBuilder, INPUT, MAIN, RowRef, Written},
        key::Key,
        schema::{Schema, Table, column::Column},
    },
};

/// An update or a delete, whichever statements then carry it out.
#[derive(Clone)]
pub(super) struct TableChange<'a> {
    pub table: &'a Table,
    /// Without any new values, the rows are deleted.
    pub set: Vec<NewValue<'a>>,
    pub condition: Expr,
    /// The condition that a row has one of the call's keys, if the change is by key.
    pub has_key: Option<Expr>,
    /// The table of per-row values that the expressions refer to, if they do.
    pub inputs: Option<SelectStatement>,
    /// The most rows to change.
    pub limit: Option<u32>,
    /// The change is about one row, and looks at no other.
    pub is_point: bool,
    /// See [`Table::listed_keys`].
    pub listed_keys: Option<usize>,
}

#[derive(Clone)]
pub(super) struct NewValue<'a> {
    pub column: &'a Column,
    /// The value in its stored form.
    pub value: Expr,
    /// The value is the same for every row.
    pub is_constant: bool,
}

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
    let mut change = TableChange::new(&mut ExprBuilder::new(schema, now), table, mutation)?;
    if let Some(limit) = limit {
        schema.limits.check_rows(limit as usize)?;
    }
    change.limit = limit;
    change.is_point = table.is_pinpointed(&mutation.filter);
    change.listed_keys = table.listed_keys(&mutation.filter);

    let written = strategy(conn).change(conn, change, &returned).await?;
    // The rows have changed by now, so this must be an error that keeps the run from committing.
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
    let describe = |rows: &[usize]| -> Result<TableChange<'_>> {
        let mut builder = ExprBuilder::new(schema, now).with_rows(total, rows);
        let mut change = TableChange::new(&mut builder, table, mutation)?;
        let mut key_matches = Vec::new();
        for (column, values) in key.columns.iter().zip(&key.values) {
            require!(
                !change.sets(column),
                "an update by key cannot change `{}`, which is part of the key",
                column.label
            );
            let given = builder.input(column, values, Column::fit)?;
            key_matches.push(column.codec.compare_with(column.of(MAIN), Comparator::Eq, given));
        }
        change.has_key = key_matches.into_iter().reduce(Expr::and);
        change.inputs = builder.into_inputs();
        change.is_point = rows.len() == 1 && !mutation.filter.reads(&|_| true);
        Ok(change)
    };

    // One row's change may decide another row's condition.
    let rounds = if mutation.filter.reads(&|table| table == mutation.table) {
        (0..total).map(|row| vec![row]).collect()
    } else {
        key.rounds()
    };
    if rounds.len() != 1 {
        // Whatever is wrong with the call must show before any row changes.
        describe(&(0..total).collect_vec())?;
    }
    let mut changed = vec![false; total];
    for round in rounds {
        let written = strategy(conn).change(conn, describe(&round)?, &key.columns).await?;
        for row in key.find(&written.returned, &round)? {
            changed[row] = true;
        }
    }
    Ok(changed)
}

impl<'a> TableChange<'a> {
    fn new(builder: &mut ExprBuilder<'_>, table: &'a Table, mutation: &Mutation) -> Result<Self> {
        let row = RowRef::main(table);
        let condition = builder.condition(row, &mutation.filter)?;
        let mut change = Self {
            table,
            set: Vec::new(),
            condition,
            has_key: None,
            inputs: None,
            limit: None,
            is_point: false,
            listed_keys: None,
        };
        let Action::Update { set, step } = &mutation.action else {
            table.allow(Access::Delete)?;
            return Ok(change);
        };

        check_distinct("column", set.iter().map(|set| &set.column))?;
        require!(step.is_some() || !set.is_empty(), "an update must set a column");
        for set in set {
            let column = table.column(&set.column, Access::Update)?;
            refuse_machine(column)?;
            let value = new_value(builder, row, column, &set.change)?;
            let is_constant = matches!(set.change, Change::To(Operand::Value(_) | Operand::Now));
            change.set.push(NewValue { column, value, is_constant });
        }
        if let Some(step) = step {
            change.add_transition(step)?;
        }
        Ok(change)
    }

    fn add_transition(&mut self, Step { column, source, target }: &Step) -> Result<()> {
        let column = self.table.column(column, Access::Update)?;
        let is_edge = |(from, to): &(String, String)| from == source && to == target;
        if !column.machine.as_ref().is_some_and(|machine| machine.edges.iter().any(is_edge)) {
            let label = &column.label;
            return Err(Error::Denied(format!(
                "the manifest declares no edge from `{source}` to `{target}` for `{label}`"
            )));
        }
        let target = column.fit_to_store(Value::Text(target.clone()))?;
        self.set.push(NewValue { column, value: column.codec.constant(target), is_constant: true });
        let source = column.fit(Value::Text(source.clone()))?;
        self.condition = column.compare(MAIN, Comparator::Eq, source).and(self.condition.clone());
        Ok(())
    }

    pub fn is_delete(&self) -> bool {
        self.set.is_empty()
    }

    pub fn sets(&self, column: &Column) -> bool {
        self.set.iter().any(|new| new.column.live.name == column.live.name)
    }

    /// A selection, of no columns yet, of the rows to change.
    pub fn into_rows(self) -> SelectStatement {
        let mut rows = Query::select();
        rows.from(self.table.reference(MAIN)).and_where_option(self.has_key).and_where(self.condition);
        if let Some(inputs) = self.inputs {
            rows.from_subquery(inputs, INPUT);
        }
        if let Some(limit) = self.limit {
            rows.limit(limit.into());
        }
        rows
    }
}

fn new_value(builder: &mut ExprBuilder<'_>, row: RowRef<'_>, column: &Column, change: &Change) -> Result<Expr> {
    let (Change::To(operand) | Change::Add(operand)) = change;
    if let Operand::Column(name) = operand {
        let source = row.table.column(name, Access::Read)?;
        let as_wide = column.live.size.is_none_or(|size| source.live.size.is_some_and(|own| own <= size));
        let fits = source.kind() == column.kind() && as_wide || source.kind() == Kind::Integer;
        require!(fits, "the values of `{}` may not fit `{}`", source.label, column.label);
    }
    let value = match operand {
        Operand::Now => column.codec.constant(column.fit_to_store(Value::Instant(column.codec.truncate(builder.now)))?),
        _ => builder.operand(row, column, operand, Column::fit_to_store)?,
    };
    Ok(match (change, column.kind()) {
        (Change::To(_), _) => column.codec.stored(value),
        (_, kind) if kind.is_number() => column.codec.plus(column.of(MAIN), value),
        (_, kind) => {
            return Err(invalid!("column `{}` holds {kind} values, which cannot be added to", column.label).into());
        }
    })
}

pub fn refuse_machine(column: &Column) -> Result<()> {
    if column.machine.is_some() {
        let label = &column.label;
        return Err(Error::Denied(format!("`{label}` has a state machine, so only a transition can change it")));
    }
    Ok(())
}
