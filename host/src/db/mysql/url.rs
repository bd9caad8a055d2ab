//! Reads a MySQL URL. An option is honoured or refused, and no error shows a value.

use sqlx::{ConnectOptions, mysql::MySqlConnectOptions};
use url::Url;

use crate::domain::{Invalid, invalid, require};

/// The driver would ignore an option that it does not know, even one that asks for TLS.
const OPTIONS: [&str; 9] =
    ["socket", "ssl-ca", "ssl-cert", "ssl-key", "ssl-mode", "sslca", "sslcert", "sslkey", "sslmode"];

pub fn parse(url: &str) -> Result<MySqlConnectOptions, Invalid> {
    let url = Url::parse(url).map_err(|error| invalid!("the database URL cannot be read: {error}"))?;
    for (name, _) in url.query_pairs() {
        require!(OPTIONS.contains(&&*name), "the database URL's option `{name}` is not supported");
    }
    let options = MySqlConnectOptions::from_url(&url)
        .map_err(|_| invalid!("the database URL has a user, password or `ssl-mode` that cannot be read"))?;
    // The driver's own log would show statements, which have their values in their text.
    Ok(options.timezone(None).pipes_as_concat(false).no_engine_substitution(false).disable_statement_logging())
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_what_it_refuses_and_shows_no_value() {
        for (url, named) in
            [("mysql://db/shop?useSSL=hush", "`useSSL`"), ("mysql://db/shop?ssl-mode=hush", "`ssl-mode`")]
        {
            let message = super::parse(url).unwrap_err().0;
            assert!(message.contains(named) && !message.contains("hush"), "{message}");
        }
    }
}
