//! What an admin lets a team's plugins reach.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::manifest::{Access, Manifest};

/// Columns by table and kind of access.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Grants {
    #[schema(value_type = BTreeMap<String, BTreeMap<Access, Vec<String>>>)]
    tables: BTreeMap<String, BTreeMap<Access, BTreeSet<String>>>,
}

impl Grants {
    /// What the manifest asks for beyond these grants.
    pub fn lacking(&self, manifest: &Manifest) -> Self {
        let mut lacking = Self::default();
        for table in &manifest.tables {
            for column in &table.columns {
                for &access in &column.access {
                    let granted = self.tables.get(&table.name).and_then(|table| table.get(&access));
                    if !granted.is_some_and(|columns| columns.contains(&column.name)) {
                        lacking.columns(table.name.clone(), access).insert(column.name.clone());
                    }
                }
            }
        }
        lacking
    }

    pub fn extend(&mut self, more: Self) {
        for (table, accesses) in more.tables {
            for (access, columns) in accesses {
                self.columns(table.clone(), access).extend(columns);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    fn columns(&mut self, table: String, access: Access) -> &mut BTreeSet<String> {
        self.tables.entry(table).or_default().entry(access).or_default()
    }
}
