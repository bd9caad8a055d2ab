//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::path::PathBuf;

use tokio_postgres::{Config, config::Host};

/// The password for the first server, from the file that is named or else from `~/.pgpass`.
pub fn find(file: Option<&str>, config: &Config) -> Option<String> {
    let file = file.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
    let host = if let Host::Tcp(host) = config.get_hosts().first()? { host } else { "localhost" };
    let port = config.get_ports().first().unwrap_or(&5432).to_string();
    let user = config.get_user().map(str::to_owned).or_else(|| std::env::var("USER").ok())?;
    let database = config.get_dbname().unwrap_or(&user);
    let text = std::fs::read_to_string(file).ok()?;
    password_in(&text, [host, &port, database, &user])
}

fn password_in(text: &str, wanted: [&str; 4]) -> Option<String> {
    let is_match = |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, part)| field == "*" || field == part);
    text.lines().map(fields).filter(is_match).find_map(|fields| fields.into_iter().nth(wanted.len()))
}

/// Splits a line at its colons. A backslash makes the next character an ordinary one.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            ':' => fields.push(std::mem::take(&mut field)),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_matches_counts() {
        let file = "# a comment\r\nother:*:*:*:no\r\ndb:*:shop:me:a\\:b\\\\c\r\n*:*:*:*:later";
        assert_eq!(super::password_in(file, ["db", "5432", "shop", "me"]).unwrap(), r"a:b\c");
        assert_eq!(super::password_in(file, ["db", "5432", "shop", "you"]).unwrap(), "later");
    }
}
