//! Updates and deletes in steps: find the rows' keys, lock those rows, write them, and read them back.

use itertools::Itertools;
use sea_query::{Expr, ExprTrait};

use crate::{
    db::{self, Conn, IfLocked, JoinedWrite},
    domain::{
        Invalid,
        data::{
            filter::Comparator,
            operation::Columns,
            value::{Kind, Value},
        },
        require,
    },
    tables::{
        Result,
        expression::{self, MAIN, Written},
        listed_keys,
        schema::{Table, column::Column},
        write::change::{NewValue, TableChange},
    },
};

pub async fn run(conn: &mut Conn, change: TableChange<'_>, returned: &[&Column]) -> Result<Written> {
    let table = change.table;
    if table.key.is_empty() && table.hidden_key.is_empty() {
        return without_key(conn, change, returned).await;
    }
    let key = table.row_key()?;

    // The values that differ from row to row are worked out here, from each row as it was before the write.
    let (constant, computed): (Vec<_>, Vec<_>) =
        change.set.iter().cloned().partition(|new| new.is_constant && !is_among(new.column, &key));
    let mut outputs = stored(&key);
    match change.is_delete() {
        true => outputs.extend(stored(returned)),
        false => outputs.extend(computed.iter().map(|new| (new.column, new.value.clone()))),
    }
    let mut keys = lock(conn, change.clone(), &key, outputs).await?;
    let values = keys.split_off(key.len());
    let count = keys[0].len();
    if count == 0 {
        return Ok(Written { count: 0, returned: vec![Vec::new(); returned.len()] });
    }

    if change.is_delete() {
        let (write, _) = by_key(table, &key, keys, &[], Columns::new())?;
        let deleted = conn.execute(conn.syntax().delete(write).on_application()).await?;
        check(table, deleted == count as u64)?;
        return Ok(Written { count: deleted, returned: values });
    }

    let new_keys = new_keys(&key, &keys, &computed, &values);
    let (write, mut set) = by_key(table, &key, keys, &computed, values)?;
    set.extend(constant.into_iter().map(|new| (new.column.name(), new.value)));
    let updated = conn.execute(conn.syntax().update(write, set).on_application()).await?;
    check(table, updated == count as u64)?;
    Ok(Written { count: updated, returned: read_back(conn, table, &key, new_keys, returned).await? })
}

/// Locks the rows that are to change, and reads `outputs` of them.
async fn lock(
    conn: &mut Conn,
    mut change: TableChange<'_>,
    key: &[&Column],
    outputs: Vec<(&Column, Expr)>,
) -> Result<Columns> {
    let table = change.table;
    let (outputs, kinds) = to_read(outputs);
    if let Some(listed) = change.listed_keys.filter(|_| change.limit.is_none())
        && let Some(locked) =
            listed_keys::lock(conn, table, change.clone().into_rows(), listed, (outputs.clone(), &kinds)).await?
    {
        return Ok(locked);
    }

    // A locking read would lock, or wait for, every row that it passes on its way.
    let mut found = None;
    if change.has_key.is_none() && !change.is_point {
        let find = change.clone().into_rows().exprs(key.iter().map(|column| column.output(MAIN))).take();
        let keys = expression::fetch(conn, find, key).await?;
        if keys[0].is_empty() {
            return Ok(vec![Vec::new(); kinds.len()]);
        }
        check(table, !keys.iter().flatten().contains(&Value::Null))?;
        found = change.limit.take().map(|_| keys[0].len());
        change.has_key = Some(table.has_key(keys)?);
    }

    let mut lock = change.into_rows().exprs(outputs).take();
    table.lock_by_key(&mut lock, IfLocked::GiveWay);
    let locked = expression::run(conn, lock, &kinds).await?.returned;
    // Fewer rows than the limit would tell the guest that there are no more.
    if found.is_some_and(|found| found != locked[0].len()) {
        return Err(db::Error::Conflict("a row has changed just before it was locked".into()).into());
    }
    Ok(locked)
}

/// One plain statement, for a table whose rows cannot be found again.
async fn without_key(conn: &mut Conn, change: TableChange<'_>, returned: &[&Column]) -> Result<Written> {
    let TableChange { table, set, condition, limit, .. } = change;
    let reads_row = set.len() > 1 && set.iter().any(|new| !new.is_constant);
    require!(
        returned.is_empty() && limit.is_none() && !reads_row,
        "on {}, this write needs table `{}` to have a primary key",
        conn.engine().name,
        table.name
    );
    let write = JoinedWrite { table: table.live.name.sql(table.syntax), index: None, input: None, condition };
    let statement = match set.is_empty() {
        true => table.syntax.delete(write),
        false => table.syntax.update(write, set.into_iter().map(|new| (new.column.name(), new.value)).collect()),
    };
    Ok(Written { count: conn.execute(statement.on_application()).await?, returned: Columns::new() })
}

/// A write to the rows that have these keys, and what it sets the `computed` columns to.
fn by_key(
    table: &Table,
    key: &[&Column],
    keys: Columns,
    computed: &[NewValue<'_>],
    values: Columns,
) -> db::Result<(JoinedWrite, Vec<(String, Expr)>)> {
    let name = table.live.name.sql(table.syntax);
    let index = table.key_index().map(str::to_owned);
    // A list of keys is quicker than a join.
    if key.len() == 1 && computed.is_empty() {
        let condition = table.has_key(keys).map_err(|error| db::Error::Other(error.to_string()))?;
        let condition = table.avoid_scan().into_iter().fold(condition, Expr::and);
        return Ok((JoinedWrite { table: name, index, input: None, condition }, Vec::new()));
    }
    let columns = key.iter().copied().chain(computed.iter().map(|new| new.column)).collect_vec();
    let fit = |(column, values): (&&Column, Vec<Value>)| {
        values.into_iter().map(|value| column.fit_to_store(value)).try_collect()
    };
    let fitted: std::result::Result<Columns, _> =
        columns.iter().zip(keys.into_iter().chain(values)).map(fit).try_collect();
    // An earlier round of the same call may have changed rows, so this must keep the run from committing.
    let fitted = fitted.map_err(|error: Invalid| db::Error::Other(error.0))?;

    let (input, mut given_keys) = table.input(&columns, fitted);
    let given_values = given_keys.split_off(key.len());
    let matches = |(column, given): (&&Column, Expr)| column.codec.compare_with(column.of(MAIN), Comparator::Eq, given);
    let condition = key.iter().zip(given_keys).map(matches).reduce(Expr::and).expect("a key has a column");
    let set = computed.iter().zip(given_values).map(|(new, given)| (new.column.name(), new.column.codec.stored(given)));
    Ok((JoinedWrite { table: name, index, input: Some(input), condition }, set.collect()))
}

/// The rows' keys after an update, which may change them.
fn new_keys(key: &[&Column], keys: &Columns, computed: &[NewValue<'_>], values: &Columns) -> Columns {
    let after = |(column, before): (&&Column, &Vec<Value>)| {
        let changed = computed.iter().position(|new| new.column.live.name == column.live.name);
        changed.map_or(before, |index| &values[index]).clone()
    };
    key.iter().zip(keys).map(after).collect()
}

async fn read_back(
    conn: &mut Conn,
    table: &Table,
    key: &[&Column],
    keys: Columns,
    returned: &[&Column],
) -> Result<Columns> {
    let place = |column: &&Column| key.iter().position(|part| part.live.name == column.live.name);
    if let Some(places) = returned.iter().map(place).collect::<Option<Vec<_>>>() {
        return Ok(places.into_iter().map(|index| keys[index].clone()).collect());
    }
    let count = keys[0].len();
    let rows = expression::fetch(conn, table.select_by_key(returned, keys)?, returned).await?;
    check(table, rows[0].len() == count)?;
    Ok(rows)
}

/// What to select to read expressions, each of which is in some column's stored form, and the kinds of its values.
fn to_read(outputs: Vec<(&Column, Expr)>) -> (Vec<Expr>, Vec<Kind>) {
    outputs.into_iter().map(|(column, value)| (column.codec.output(value), column.kind())).unzip()
}

fn stored<'a>(columns: &[&'a Column]) -> Vec<(&'a Column, Expr)> {
    columns.iter().map(|&column| (column, column.of(MAIN))).collect()
}

fn is_among(column: &Column, key: &[&Column]) -> bool {
    key.iter().any(|part| part.live.name == column.live.name)
}

/// A key that is null finds no row, and an SQL trigger of the application's may skip a row or change its key.
pub(super) fn check(table: &Table, has_found_all: bool) -> db::Result<()> {
    if !has_found_all {
        let name = &table.name;
        return Err(db::Error::Other(format!("cannot tell by their keys which rows of `{name}` have been written")));
    }
    Ok(())
}
