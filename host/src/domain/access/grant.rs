//! What an admin lets a team's plugins use.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::origin::{Destinations, Network, Origin};
use crate::domain::plugin::manifest::{Access, Manifest};

/// Columns by table and kind of access, functions and origins. Deleting needs no columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Grants {
    #[schema(value_type = BTreeMap<String, BTreeMap<Access, Vec<String>>>)]
    pub tables: BTreeMap<String, BTreeMap<Access, BTreeSet<String>>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub functions: BTreeSet<String>,
    /// Origins at public addresses.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub origins: BTreeSet<Origin>,
    /// Origins that may also be at private and loopback addresses.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub private_origins: BTreeSet<Origin>,
}

/// An admin's word that a request may grant what it needs.
#[derive(Debug, Clone, Copy, Default, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Approval {
    /// For admins: grants the team whatever more this asks for.
    pub approve: bool,
    /// With `approve`: its origins may be at private and loopback addresses.
    pub private: bool,
}

impl Approval {
    pub fn network(self) -> Option<Network> {
        let network = if self.private { Network::Private } else { Network::Public };
        self.approve.then_some(network)
    }
}

impl Grants {
    /// What the manifest asks for beyond these grants.
    pub fn lacking(&self, manifest: &Manifest) -> Self {
        let mut lacking = Self::default();
        for table in &manifest.tables {
            let granted = self.tables.get(&table.name);
            let may_delete = granted.is_some_and(|accesses| accesses.contains_key(&Access::Delete));
            if table.delete && !may_delete {
                lacking.columns(table.name.clone(), Access::Delete);
            }
            for column in &table.columns {
                for &access in &column.access {
                    let granted_columns = granted.and_then(|accesses| accesses.get(&access));
                    if !granted_columns.is_some_and(|columns| columns.contains(&column.name)) {
                        lacking.columns(table.name.clone(), access).insert(column.name.clone());
                    }
                }
            }
        }
        let functions = manifest.functions.iter().map(|function| function.name.clone());
        lacking.functions = functions.filter(|name| !self.functions.contains(name)).collect();
        let defaults = manifest.defaults();
        lacking.origins = manifest.origins_with(&defaults).filter(|origin| self.network(origin).is_none()).collect();
        lacking
    }

    /// The addresses that an origin may have, if it is granted.
    pub fn network(&self, origin: &Origin) -> Option<Network> {
        if self.private_origins.contains(origin) {
            Some(Network::Private)
        } else if self.origins.contains(origin) {
            Some(Network::Public)
        } else {
            None
        }
    }

    /// Keeps the origins that are granted, each with the addresses that it may have.
    pub fn destinations(&self, origins: impl Iterator<Item = Origin>) -> Destinations {
        let granted = origins.filter_map(|origin| self.network(&origin).map(|network| (origin, network)));
        Destinations(granted.collect())
    }

    /// Grants an origin. One that is granted as private stays so.
    pub fn add_origin(&mut self, origin: Origin, network: Network) {
        if network == Network::Private {
            self.origins.remove(&origin);
            self.private_origins.insert(origin);
        } else if !self.private_origins.contains(&origin) {
            self.origins.insert(origin);
        }
    }

    /// Grants all that the manifest asks for.
    pub fn approve(&mut self, manifest: &Manifest, network: Network) {
        let lacking = self.lacking(manifest);
        self.extend(Self { origins: BTreeSet::new(), ..lacking });
        let defaults = manifest.defaults();
        for origin in manifest.origins_with(&defaults) {
            self.add_origin(origin, network);
        }
    }

    pub fn extend(&mut self, more: Self) {
        self.functions.extend(more.functions);
        for origin in more.origins {
            self.add_origin(origin, Network::Public);
        }
        for origin in more.private_origins {
            self.add_origin(origin, Network::Private);
        }
        for (table, accesses) in more.tables {
            for (access, columns) in accesses {
                self.columns(table.clone(), access).extend(columns);
            }
        }
    }

    /// Takes grants away. An origin goes whichever way it is granted, and a table with no access named goes whole.
    pub fn withdraw(&mut self, less: &Self) {
        self.functions.retain(|function| !less.functions.contains(function));
        self.origins.retain(|origin| less.network(origin).is_none());
        self.private_origins.retain(|origin| less.network(origin).is_none());
        self.tables.retain(|table, accesses| {
            let Some(withdrawn) = less.tables.get(table) else { return true };
            accesses.retain(|access, columns| {
                let Some(withdrawn_columns) = withdrawn.get(access) else { return true };
                columns.retain(|column| !withdrawn_columns.contains(column));
                *access != Access::Delete && !columns.is_empty()
            });
            !accesses.is_empty() && !withdrawn.is_empty()
        });
    }

    pub fn includes(&self, other: &Self) -> bool {
        let mut both = self.clone();
        both.extend(other.clone());
        both == *self
    }

    /// An HTTP entity tag, which changes whenever the grants do.
    pub fn tag(&self) -> String {
        let json = serde_json::json!(self).to_string();
        let digest = Sha256::digest(json);
        format!("\"{}\"", hex::encode(&digest[..8]))
    }

    /// The grants as options of `tickhost team grant`, with one item for each time that it must be run.
    pub fn as_options(&self) -> impl Iterator<Item = String> {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let tables = self.tables.iter().map(move |(table, accesses)| {
            let mut options = accesses.iter().map(|(access, columns)| match access {
                Access::Delete => "--delete".to_owned(),
                _ => format!("--{access} {}", quoted(&columns.iter().join(","))),
            });
            format!("--table {} {}", quoted(table), options.join(" "))
        });
        let functions = self.functions.iter().map(move |function| format!("--function {}", quoted(function)));
        let origins = self.origins.iter().map(move |origin| format!("--origin {}", quoted(&origin.to_string())));
        tables.chain(functions).chain(origins)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn columns(&mut self, table: String, access: Access) -> &mut BTreeSet<String> {
        self.tables.entry(table).or_default().entry(access).or_default()
    }
}
