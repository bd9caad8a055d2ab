//! `tickhost time-column`.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;

use super::client::Client;
use crate::protocol::unchecked;

#[derive(Subcommand)]
pub enum TimeColumns {
    /// List the columns that have a format
    List,
    /// Give a column a zone, or on SQLite a unit: seconds, milliseconds or microseconds
    Set { table: String, column: String, format: String },
    /// Take a column's format away
    Remove { table: String, column: String },
}

impl TimeColumns {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = match self {
            Self::List => client.request(Method::GET, &["time-columns"]),
            Self::Set { table, column, format } => {
                client.request(Method::PUT, &["time-columns", &table, &column]).json(unchecked::Format { format })
            }
            Self::Remove { table, column } => client.request(Method::DELETE, &["time-columns", &table, &column]),
        };
        request.show(&["table", "column", "format"]).await
    }
}
