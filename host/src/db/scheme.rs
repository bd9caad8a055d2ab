//! Chooses a database by its URL's scheme. A new database gets its lines here, and nowhere else outside its folder.

use super::{OpenError, Options, backend::Backend, mysql, postgres, scratch::ScratchDatabase, sqlite};
use crate::domain::invalid;

pub async fn open(url: &str, options: &Options) -> Result<Box<dyn Backend>, OpenError> {
    match scheme(url) {
        "postgres" | "postgresql" => Ok(Box::new(postgres::Postgres::open(url, options).await?)),
        "mysql" | "mariadb" => Ok(Box::new(mysql::MySql::open(url, options).await?)),
        "sqlite" => Ok(Box::new(sqlite::Sqlite::open(url, options).await?)),
        _ => Err(invalid!("the database URL must start with sqlite://, postgres:// or mysql://").into()),
    }
}

/// Creates an empty database on the server that the URL names, or else in a temporary file.
pub async fn create_scratch(server: Option<&str>) -> Result<Box<dyn ScratchDatabase>, OpenError> {
    match server.map(|url| (scheme(url), url)) {
        None => Ok(Box::new(sqlite::Scratch::create()?)),
        Some(("postgres" | "postgresql", url)) => Ok(Box::new(postgres::Scratch::create(url).await?)),
        Some(("mysql" | "mariadb", url)) => Ok(Box::new(mysql::Scratch::create(url).await?)),
        Some(_) => Err(invalid!("it must be a postgres:// or mysql:// URL: without one, scenarios use SQLite").into()),
    }
}

/// The word by which scenarios name the kind of database that [`create_scratch`] makes.
pub fn scratch_kind(server: Option<&str>) -> &str {
    match server.map(scheme) {
        None => "sqlite",
        Some("postgresql") => "postgres",
        Some("mariadb") => "mysql",
        Some(scheme) => scheme,
    }
}

fn scheme(url: &str) -> &str {
    url.split_once(':').map_or("", |(scheme, _)| scheme)
}
