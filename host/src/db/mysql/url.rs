//! Reads a MySQL URL. An option is honoured or refused, and no error shows a value.

use sqlx::{
    ConnectOptions,
    mysql::{MySqlConnectOptions, MySqlSslMode},
};
use url::Url;

use crate::domain::{Invalid, invalid, require};

/// The driver would ignore an option that it does not know, even one that asks for TLS.
const OPTIONS: [&str; 6] = ["socket", "ssl-ca", "ssl-cert", "ssl-key", "ssl-mode", "tls-sni-servername"];

pub fn parse(url: &str) -> Result<MySqlConnectOptions, Invalid> {
    let url = Url::parse(url).map_err(|error| invalid!("the database URL cannot be read: {error}"))?;
    for (name, _) in url.query_pairs() {
        require!(
            OPTIONS.contains(&&*name),
            "the database URL's option `{name}` is not supported: there are only `{}`",
            OPTIONS.join("`, `")
        );
    }
    let options = MySqlConnectOptions::from_url(&url)
        .map_err(|_| invalid!("the database URL has a user, password or `ssl-mode` that cannot be read"))?;
    require!(options.get_database().is_some(), "the database URL must name a database, as in mysql://user@host/shop");
    let has = |option: &str| url.query_pairs().any(|(name, _)| name == option);
    check_tls(options.get_ssl_mode(), has)?;
    // The driver's own log would show statements, which have their values in their text.
    Ok(options.timezone(None).pipes_as_concat(false).no_engine_substitution(false).disable_statement_logging())
}

fn check_tls(mode: MySqlSslMode, has: impl Fn(&str) -> bool) -> Result<(), Invalid> {
    // The driver trusts the machine's authorities beside `ssl-ca`, so without a name any site's certificate would do.
    require!(
        !matches!(mode, MySqlSslMode::VerifyCa),
        "the database URL's `ssl-mode=verify_ca` is not supported: use `verify_identity`, \
         with `tls-sni-servername` if the certificate has another name than the URL"
    );
    require!(
        !has("ssl-ca") || matches!(mode, MySqlSslMode::VerifyIdentity),
        "the database URL's `ssl-ca` would not be used without `ssl-mode=verify_identity`"
    );
    require!(has("ssl-cert") == has("ssl-key"), "the database URL needs both `ssl-cert` and `ssl-key`, or neither");
    require!(
        !has("ssl-cert") || !matches!(mode, MySqlSslMode::Disabled),
        "the database URL's `ssl-cert` would not be used with `ssl-mode=disabled`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_what_it_refuses_and_shows_no_value() {
        for (rest, named) in [
            ("shop?useSSL=hush", "`useSSL`"),
            ("shop?ssl-mode=hush", "`ssl-mode`"),
            ("shop?ssl-mode=VERIFY_CA&ssl-ca=hush", "`verify_identity`"),
            ("shop?ssl-mode=required&ssl-ca=hush", "`ssl-ca`"),
            ("shop?ssl-cert=hush", "`ssl-key`"),
            ("shop?ssl-mode=disabled&ssl-cert=hush&ssl-key=hush", "`ssl-cert`"),
            ("", "must name a database"),
        ] {
            let message = super::parse(&format!("mysql://db/{rest}")).unwrap_err().0;
            assert!(message.contains(named) && !message.contains("hush"), "{message}");
        }
    }
}
