//! `tickhost plugin`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Map, Value};

use super::{
    Page,
    client::{Client, Request},
    trigger::TRIGGERS,
};
use crate::protocol::{plugin::Switch, removal::Deletion};

const PLUGINS: &[&str] = &["name", "active=active/version", "waiting=waiting/version", "disabled", "problem"];
const VERSIONS: &[&str] = &["version", "uploaded-at", "digest"];
const SETTINGS: &[&str] = &["name", "secret", "set", "value", "default", "description"];

#[derive(Subcommand)]
pub enum Command {
    /// List the team's plugins
    List(Page),
    /// Show a plugin and its triggers
    Show { plugin: String },
    /// Upload a component
    Upload {
        file: PathBuf,
        #[command(flatten)]
        approval: Approval,
    },
    /// List a plugin's versions
    Versions {
        plugin: String,
        #[command(flatten)]
        page: Page,
    },
    /// Make a stored version the active one
    Activate {
        plugin: String,
        version: String,
        #[command(flatten)]
        approval: Approval,
    },
    /// Go back to the version that was active before
    Rollback {
        plugin: String,
        #[command(flatten)]
        approval: Approval,
    },
    /// Start no more runs. Tasks wait
    Disable { plugin: String },
    /// Undo `disable`
    Enable { plugin: String },
    /// Delete a plugin with its versions, settings, state and records
    Delete {
        plugin: String,
        /// Also if it has tasks that have not ended
        #[arg(long)]
        discard_tasks: bool,
    },
    /// List a plugin's settings
    Settings { plugin: String },
    /// Set a plugin's settings
    Set {
        plugin: String,
        #[arg(value_name = "NAME=VALUE", value_parser = super::assignment)]
        values: Vec<(String, String)>,
        /// Read this one's value from standard input
        #[arg(long, value_name = "NAME")]
        secret: Option<String>,
        /// Put this one back to its default
        #[arg(long, value_name = "NAME")]
        unset: Vec<String>,
        #[command(flatten)]
        approval: Approval,
    },
}

#[derive(Clone, Copy, Args)]
pub struct Approval {
    /// As an admin, grant the team whatever more this asks for
    #[arg(long)]
    approve: bool,
    /// Its origins may be at private and loopback addresses
    #[arg(long, requires = "approve")]
    private: bool,
}

impl Approval {
    pub fn add_to(self, request: Request<'_>) -> Request<'_> {
        request.flag("approve", self.approve).flag("private", self.private)
    }
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<()> {
        let get = |path: &[&str]| client.plugins(Method::GET, path);
        let post = |path: &[&str]| client.plugins(Method::POST, path);
        let switch = |plugin: &str, disabled| client.plugins(Method::PATCH, &[plugin]).json(Switch { disabled });
        let (request, columns): (_, &[&str]) = match self {
            Self::List(page) => (get(&[]).page("after", page), PLUGINS),
            Self::Show { plugin } => (get(&[&plugin]), TRIGGERS),
            Self::Upload { file, approval } => {
                let component = super::read(&file)?;
                (approval.add_to(post(&[]).body(component)), TRIGGERS)
            }
            Self::Versions { plugin, page } => (get(&[&plugin, "versions"]).page("before", page), VERSIONS),
            Self::Activate { plugin, version, approval } => {
                (approval.add_to(post(&[&plugin, "versions", &version, "activate"])), TRIGGERS)
            }
            Self::Rollback { plugin, approval } => (approval.add_to(post(&[&plugin, "rollback"])), TRIGGERS),
            Self::Disable { plugin } => (switch(&plugin, true), TRIGGERS),
            Self::Enable { plugin } => (switch(&plugin, false), TRIGGERS),
            Self::Delete { plugin, discard_tasks } => {
                (client.plugins(Method::DELETE, &[&plugin]).query(Deletion { discard_tasks }), &[])
            }
            Self::Settings { plugin } => (get(&[&plugin, "settings"]), SETTINGS),
            Self::Set { plugin, values, secret, unset, approval } => {
                let mut patch: Map<_, _> = values.into_iter().map(|(name, value)| (name, value.into())).collect();
                patch.extend(unset.into_iter().map(|name| (name, Value::Null)));
                if let Some(name) = secret {
                    patch.insert(name, super::secret_from_input()?.into());
                }
                let request = client.plugins(Method::PATCH, &[&plugin, "settings"]).json(patch);
                (approval.add_to(request), SETTINGS)
            }
        };
        request.show(columns).await
    }
}
