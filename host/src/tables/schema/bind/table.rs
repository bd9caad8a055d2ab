//! Binds one declared table and its columns.

use super::{
    Binder,
    lookup::{find_column, usable_table},
    time_format::unknown_unit,
};
use crate::{
    db::catalogue::LiveTable,
    domain::{
        data::value::Kind,
        invalid,
        plugin::{manifest, manifest::Access},
        require,
    },
    tables::{
        Error, Result,
        schema::{Part, Table, checks, checks::need, column::Column, sample, sample::Sample},
    },
};

impl Binder<'_> {
    pub(super) async fn table(&mut self, declared: &manifest::Table) -> Result<Table> {
        let live = usable_table(self.conn, &declared.name).await?;
        self.missing.extend(checks::missing_for_some(self.conn.syntax(), declared, &live));
        // A column that seems to be missing may only lack its grant.
        if live.hides_columns && declared.columns.iter().any(|column| find_column(&live, &column.name).is_err()) {
            self.check_privileges(declared, &live).await?;
        }
        let mut columns = Vec::new();
        let mut checked = Vec::new();
        for column in &declared.columns {
            let bound = self.column(declared, column, &live).await;
            let result = bound.map(|column| columns.push(column));
            checked.push((Part::Column(column.name.clone()), result));
        }
        checked.extend([
            (Part::Whole, checks::check_writable(declared, &live)),
            (Part::Whole, checks::check_transactional(declared, &live)),
            (Part::Key, checks::check_key(declared, &live)),
            (Part::Inserts, checks::check_inserts(declared, &live)),
            (Part::Whole, self.check_privileges(declared, &live).await),
            (Part::Whole, self.check_hidden_rows(declared, &live)),
        ]);

        let mut obstacles = Vec::new();
        for (part, result) in checked {
            if let Err(problem) = self.note(result)? {
                obstacles.push((part, problem.to_string()));
            }
        }
        let hidden_key = self.hidden_key(declared, &live).await?;
        let manifest::Table { name, key, delete, .. } = declared.clone();
        let syntax = self.conn.syntax();
        Ok(Table { syntax, name, key, hidden_key, deletable: delete, live, query: None, columns, obstacles })
    }

    /// See [`Table::hidden_key`]. The plugin has no access to these columns.
    async fn hidden_key(&mut self, declared: &manifest::Table, live: &LiveTable) -> Result<Vec<Column>> {
        if self.conn.engine().has_returning || !declared.key.is_empty() {
            return Ok(Vec::new());
        }
        let is_usable = |name: &String| {
            let column = find_column(live, name);
            column.is_ok_and(|column| !column.nullable && !column.zoneless && column.privileges.contains(&Access::Read))
        };
        let index = live.indexes.iter().find(|index| index.unique && index.columns.iter().all(is_usable));
        let mut key = Vec::new();
        for name in index.into_iter().flat_map(|index| &index.columns) {
            // A column that the plugin declares must be read as the same kind.
            let kind = declared.columns.iter().find(|column| column.name == *name).and_then(|column| column.kind);
            let hidden = manifest::Column { name: name.clone(), kind, access: Vec::new(), machine: None };
            key.push(self.column(declared, &hidden, live).await?);
        }
        Ok(key)
    }

    async fn check_privileges(&mut self, declared: &manifest::Table, live: &LiveTable) -> Result<()> {
        let is_locked_by_deadline = self.manifest.deadlines().any(|deadline| *deadline.locked_table() == declared.name);
        let missing = checks::missing_privileges(self.conn.syntax(), declared, live, is_locked_by_deadline);
        need(self.conn, &missing).await
    }

    fn check_hidden_rows(&self, declared: &manifest::Table, live: &LiveTable) -> Result<()> {
        if live.hides_rows && !self.reading.accepts_hidden_rows {
            return Err(Error::NeedsAdmin(format!(
                "row-level security may hide rows of `{}`, which a plugin would take for absent: \
                 give the host's role BYPASSRLS, or start the hosts with --accept-row-security",
                declared.name
            )));
        }
        Ok(())
    }

    async fn column(
        &mut self,
        table: &manifest::Table,
        declared: &manifest::Column,
        live: &LiveTable,
    ) -> Result<Column> {
        let label = format!("{}.{}", table.name, declared.name);
        let catalogue = self.conn.catalogue();
        let found = find_column(live, &declared.name)?;
        let writes = declared.access.iter().any(|&access| access != Access::Read);
        require!(!(writes && found.generated), "column `{label}` is generated, so it cannot be written");

        let is_deadline =
            self.manifest.deadlines().any(|deadline| deadline.table == table.name && deadline.column == declared.name);
        let wanted = match declared.kind {
            Some(kind) => kind,
            None if declared.machine.is_some() => Kind::Text,
            None if is_deadline && found.kind != Kind::Date => Kind::Instant,
            None => found.kind,
        };
        let served = checks::serve(catalogue, found, wanted)
            .ok_or_else(|| invalid!("it takes `{label}` for {wanted} values, but its type is {}", found.sql_type))?;

        let mut sample = Sample::default();
        if catalogue.needs_sample(served.kind) {
            sample = Sample::take(self.conn, &live.name, found).await?;
            if sample.is_empty() {
                self.unsampled.push(sample::has_value(&live.name, found));
            }
        }
        // Some ORMs write numbers into columns that they declare as `DATETIME`.
        let is_numeric = matches!(found.kind, Kind::Integer | Kind::Float | Kind::Decimal) || !sample.is_empty();
        let named =
            self.formats.iter().find(|named| named.table == live.name.to_string() && named.column == found.name);
        let format = match named.map(|named| named.format.clone()) {
            _ if !served.zoneless => None,
            None if is_numeric && sample.texts.is_empty() => {
                return Err(unknown_unit(&table.name, &found.name, &sample));
            }
            named => Some(self.format(&label, named).await?),
        };
        let column = Column {
            label,
            codec: catalogue.codec(served.clone(), format.clone(), &sample.texts),
            live: served,
            format,
            access: declared.access.clone(),
            machine: declared.machine.clone(),
        };
        checks::check_states(&column)?;
        Ok(column)
    }
}
