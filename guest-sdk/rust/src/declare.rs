//! Declares what a plugin does to a table.

use crate::{
    Column, Columns, Kind, Table,
    bindings::wit::manifest::{self, Access},
    row,
};

/// What a plugin needs of one table. The host refuses everything else.
#[must_use]
pub struct TableAccess {
    table: Table,
    pub(crate) declared: manifest::Table,
}

impl Table {
    /// Starts a declaration with the table's key, which may also be read. Changes by key or with a limit
    /// need one, and so do deadlines.
    pub fn key(self, key: impl Columns) -> TableAccess {
        let mut access = self.keyless().read(key);
        access.declared.key = row::names(key, self);
        access
    }

    /// Starts a declaration of a table that is only read or added to.
    pub fn keyless(self) -> TableAccess {
        TableAccess {
            table: self,
            declared: manifest::Table { name: self.0.to_owned(), key: Vec::new(), columns: Vec::new(), delete: false },
        }
    }
}

impl TableAccess {
    /// Declares columns that may be read, filtered on and sorted by.
    pub fn read(self, columns: impl Columns) -> Self {
        self.allow(columns, Access::Read)
    }

    /// Declares columns that new rows may be given.
    pub fn insert(self, columns: impl Columns) -> Self {
        self.allow(columns, Access::Insert)
    }

    /// Declares columns that may be changed.
    pub fn update(self, columns: impl Columns) -> Self {
        self.allow(columns, Access::Update)
    }

    /// Declares that rows may be deleted.
    pub fn delete(mut self) -> Self {
        self.declared.delete = true;
        self
    }

    /// Gives a column a state machine: it may be read, and changes only along these edges.
    pub fn machine<'a>(self, column: Column<String>, edges: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut access = self.allow(column, Access::Update).read(column);
        let edges = edges.into_iter().map(|(source, target)| (source.to_owned(), target.to_owned()));
        access.machine_of(column).edges.extend(edges);
        access
    }

    /// Declares the states in which rows may be inserted, for a column that has a state machine.
    pub fn initial<'a>(self, column: Column<String>, states: impl IntoIterator<Item = &'a str>) -> Self {
        let mut access = self.machine(column, []).insert(column);
        access.machine_of(column).initial.extend(states.into_iter().map(str::to_owned));
        access
    }

    fn machine_of(&mut self, column: Column<String>) -> &mut manifest::Machine {
        let declared = self.declared.columns.iter_mut().find(|declared| declared.name == column.info.name);
        let declared = declared.expect("it has just been declared");
        declared.machine.get_or_insert(manifest::Machine { initial: Vec::new(), edges: Vec::new() })
    }

    fn allow(mut self, columns: impl Columns, access: Access) -> Self {
        for column in row::list(columns) {
            let name = column.name_in(self.table);
            match self.declared.columns.iter_mut().find(|declared| declared.name == name) {
                Some(declared) if declared.access.contains(&access) => {}
                Some(declared) => declared.access.push(access),
                None => self.declared.columns.push(manifest::Column {
                    name,
                    access: vec![access],
                    kind: column.kind.map(Kind::into_wit),
                    machine: None,
                }),
            }
        }
        self
    }
}
