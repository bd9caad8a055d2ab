//! What an admin lets a team's plugins reach.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::manifest::{Access, Manifest};

/// Columns by table and kind of access, and functions. Deleting needs no columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Grants {
    #[schema(value_type = BTreeMap<String, BTreeMap<Access, Vec<String>>>)]
    tables: BTreeMap<String, BTreeMap<Access, BTreeSet<String>>>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    functions: BTreeSet<String>,
}

impl Grants {
    /// What the manifest asks for beyond these grants.
    pub fn lacking(&self, manifest: &Manifest) -> Self {
        let mut lacking = Self::default();
        for table in &manifest.tables {
            if table.delete
                && !self.tables.get(&table.name).is_some_and(|granted| granted.contains_key(&Access::Delete))
            {
                lacking.columns(table.name.clone(), Access::Delete);
            }
            for column in &table.columns {
                for &access in &column.access {
                    let granted = self.tables.get(&table.name).and_then(|table| table.get(&access));
                    if !granted.is_some_and(|columns| columns.contains(&column.name)) {
                        lacking.columns(table.name.clone(), access).insert(column.name.clone());
                    }
                }
            }
        }
        lacking.functions = manifest
            .functions
            .iter()
            .map(|function| function.name.clone())
            .filter(|name| !self.functions.contains(name))
            .collect();
        lacking
    }

    pub fn extend(&mut self, more: Self) {
        self.functions.extend(more.functions);
        for (table, accesses) in more.tables {
            for (access, columns) in accesses {
                self.columns(table.clone(), access).extend(columns);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.functions.is_empty()
    }

    fn columns(&mut self, table: String, access: Access) -> &mut BTreeSet<String> {
        self.tables.entry(table).or_default().entry(access).or_default()
    }
}
