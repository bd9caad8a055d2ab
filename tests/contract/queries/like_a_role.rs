//! A query is refused, or gives the rows that the database gives a role which has only the declared columns.

use itertools::Itertools;
use url::Url;

use super::{
    CHILD, GRANTED_PARTS, PARENT, PLANTED, bind, create_tables, fetch, generator::Generator, line, manifest, query,
};
use crate::{
    contract::{
        fixture::Fixture,
        suite::{Case, Result, case_list},
    },
    db::{self, Db, Options, Purpose, scratch, sql},
    domain::data::value::Kind,
};

const PLAIN: usize = 200;
const HOSTILE: usize = 600;

pub fn cases() -> Vec<Case> {
    case_list![generated_queries_give_what_a_role_gets]
}

async fn generated_queries_give_what_a_role_gets(fixture: Fixture) -> Result {
    create_tables(&fixture).await?;
    let Some(password_clause) = fixture.dialect.password_clause else {
        // Without roles, a database that has only the declared columns stands in for one.
        let copy = scratch::create(None).await?;
        let role = Db::open(copy.url(), Options::default()).await?;
        let mut tx = role.begin(Purpose::Migration).await?;
        tx.script(GRANTED_PARTS).await?;
        tx.commit().await?;
        return compare(&fixture, &role).await;
    };
    let name = format!("reader_{}", fastrand::u32(..));
    let grants = format!("GRANT SELECT ({PARENT}) ON parent TO {name}; GRANT SELECT ({CHILD}) ON child TO {name}");
    fixture.commit_sql(&format!("CREATE USER {name} {password_clause} 'change-me'; {grants}")).await?;
    let mut url = Url::parse(&fixture.url)?;
    url.set_username(&name).and(url.set_password(Some("change-me"))).expect("it names a server");

    let role = Db::inspect(url.as_str()).await?;
    assert!(as_written(&role, "SELECT secret FROM parent").await.is_err());
    compare(&fixture, &role).await?;
    role.close().await;
    fixture.commit_sql(&format!("DROP TABLE parent, child; DROP USER {name}")).await
}

async fn compare(fixture: &Fixture, role: &Db) -> Result {
    let seed = std::env::var("TICKHOST_TEST_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let mut generator = Generator::new(seed);
    let mut texts = (0..PLAIN).map(|_| generator.plain()).collect_vec();
    texts.extend((0..HOSTILE).map(|_| generator.hostile()));
    let queries = texts.iter().map(|sql| query(sql, &[("a", Kind::Integer), ("b", Kind::Text)])).collect();
    let schema = bind(fixture, &manifest(queries)).await?;

    let mut refused = 0;
    let mut faults = Vec::new();
    for (index, sql) in texts.iter().enumerate() {
        let answer = fetch(fixture, &schema, sql, &Vec::new()).await;
        assert!(!format!("{answer:?}").to_lowercase().contains(PLANTED), "{sql} gives {answer:?}");
        match answer {
            Ok(rows) => {
                let expected = as_written(role, sql).await;
                // The host makes up its own aliases, so it takes a reserved word for one where the database would not.
                let is_unreadable = expected.as_ref().is_err_and(|error| error.to_string().contains("syntax"));
                if expected.as_ref().ok() != Some(&rows) && (index < PLAIN || !is_unreadable) {
                    faults.push(format!("{sql}\n  gives {rows:?}, and the role {expected:?}"));
                }
            }
            Err(refusal) if index < PLAIN => faults.push(format!("{sql}\n  is refused: {refusal}")),
            Err(_) => refused += 1,
        }
    }
    assert!(faults.is_empty(), "with the seed {seed}:\n{}", faults.join("\n"));
    assert!(refused > HOSTILE / 3, "only {refused} queries were hostile");
    Ok(())
}

/// The last two columns, since a comma that was put in may have made more.
pub async fn as_written(role: &Db, text: &str) -> db::Result<Vec<String>> {
    let statement = sql!("{text}", text = role.engine().syntax.verbatim(text));
    role.read().await?.all(statement, |row| Ok(line(row.rest().tail(2)))).await
}
