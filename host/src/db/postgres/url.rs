//! Reads a PostgreSQL URL as libpq does. An option is honoured or refused, and no error shows a value.

use std::{collections::BTreeMap, path::Path};

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use super::{passfile, tls, tls::Tls};
use crate::domain::{Invalid, invalid, require};

/// The options that the driver reads as libpq does.
const FOR_THE_DRIVER: [&str; 14] = [
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "target_session_attrs",
    "user",
];

/// The variables that stand in for options which the URL leaves out.
const VARIABLES: [(&str, &str); 16] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// Variables that may choose another server, or ask for a stricter check of it, and are not supported.
const REFUSED_VARIABLES: [&str; 5] = ["PGREQUIREAUTH", "PGREQUIRESSL", "PGSERVICE", "PGSSLCRL", "PGSSLCRLDIR"];

/// Where servers usually put their sockets.
const SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/private/tmp", "/tmp"];
const DEFAULT_PORT: &str = "5432";

pub(super) type Options = BTreeMap<String, String>;

/// How to reach the server.
pub struct Address {
    pub config: Config,
    pub tls: Tls,
    /// Prisma's option, which takes the place of the search path.
    pub schema: Option<String>,
    pub application_name: Option<String>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Invalid> {
        let mut options = options_in(url)?;
        let read = |variable| std::env::var(variable).ok().filter(|value| !value.is_empty());
        for variable in REFUSED_VARIABLES {
            require!(read(variable).is_none(), "the variable {variable} is set, and is not supported");
        }
        for (name, variable) in VARIABLES {
            if let Some(value) = read(variable) {
                options.entry(name.to_owned()).or_insert(value);
            }
        }
        if !options.contains_key("host") {
            options.insert("host".into(), default_host(&options));
        }

        let tls = tls::take_options(&mut options)?;
        let schema = options.remove("schema");
        let application_name = options.remove("application_name");
        let passfile = options.remove("passfile");
        let mut config = driver_config(&options)?;
        config.ssl_mode(tls.mode);
        if config.get_password().is_none()
            && let Some(password) = passfile::find(passfile.as_deref(), &config)
        {
            config.password(password);
        }
        Ok(Self { config, tls, schema, application_name })
    }
}

/// The parts of `postgres://user:password@host:port,host:port/dbname?name=value`, each under its option's name.
fn options_in(url: &str) -> Result<Options, Invalid> {
    let (_, rest) = url.split_once("://").ok_or_else(|| invalid!("the database URL must start with postgres://"))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).collect::<Result<_, _>>()?;
    let host = hosts.join(",");
    let port = ports.join(",");

    let mut options = Options::new();
    for (name, part) in [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)] {
        let value = percent_decode_str(part).decode_utf8();
        let value = value.map_err(|_| invalid!("the database URL's {name} is not UTF-8"))?;
        options.insert(name.to_owned(), value.into_owned());
    }
    options.extend(url::form_urlencoded::parse(query.as_bytes()).into_owned());
    options.retain(|_, value| !value.is_empty());
    Ok(options)
}

fn host_and_port(server: &str) -> Result<(&str, &str), Invalid> {
    let (host, port) = match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, rest)) => (ipv6, rest.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    };
    require!(
        port.is_empty() || port.parse::<u16>().is_ok(),
        "the database URL's port is no number: if the password has `/` or `?`, write them as %2F and %3F"
    );
    Ok((host, port))
}

fn default_host(options: &Options) -> String {
    let socket = format!(".s.PGSQL.{}", options.get("port").map_or(DEFAULT_PORT, String::as_str));
    let folder = SOCKET_FOLDERS.into_iter().find(|folder| Path::new(folder).join(&socket).exists());
    options.get("hostaddr").cloned().unwrap_or_else(|| folder.unwrap_or("localhost").to_owned())
}

fn driver_config(options: &Options) -> Result<Config, Invalid> {
    let pair = |(name, value): (&String, &String)| {
        require!(FOR_THE_DRIVER.contains(&name.as_str()), "the database URL's option `{name}` is not supported");
        let pair = format!("{name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
        require!(pair.parse::<Config>().is_ok(), "the value of the database URL's option `{name}` is not supported");
        Ok::<_, Invalid>(pair)
    };
    let pairs = options.iter().map(pair).process_results(|mut pairs| pairs.join(" "))?;
    Ok(pairs.parse().expect("each pair has been parsed alone"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_part_of_a_url() {
        let read = |url| options_in(url).unwrap().iter().map(|(name, value)| format!("{name}={value}")).join(" ");
        assert_eq!(read("postgres://me:p%40ss@db:1/shop"), "dbname=shop host=db password=p@ss port=1 user=me");
        assert_eq!(read("postgresql://a:1,[::1]:2,b/?user=me@corp"), "host=a,::1,b port=1,2, user=me@corp");
        assert_eq!(read("postgres://%2Frun%2Fpg/one?dbname=two"), "dbname=two host=/run/pg");
        assert_eq!(read("postgres://"), "");
    }

    #[test]
    fn names_what_it_refuses_and_shows_no_value() {
        for (url, named) in [
            ("postgres://db/shop?require_auth=hush", "`require_auth`"),
            ("postgres://db/shop?target_session_attrs=hush", "`target_session_attrs`"),
            ("postgres://db/shop?sslmode=hush", "`sslmode`"),
            ("postgres://db/shop?sslrootcert=hush", "`sslrootcert`"),
            ("postgres://me:hush?hush@db/shop", "port"),
        ] {
            let Invalid(message) = Address::parse(url).err().unwrap();
            assert!(message.contains(named) && !message.contains("hush"), "{message}");
        }
    }
}
