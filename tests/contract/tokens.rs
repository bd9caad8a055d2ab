//! API tokens, and sign-ins to the console.

use itertools::Itertools;

use super::{
    fixture::{Fixture, NOW, PLUGIN, add_queue, at},
    suite::{Case, Result, case_list},
};
use crate::{
    domain::access::token::{Role, Token},
    store::token,
};

pub fn cases() -> Vec<Case> {
    case_list![a_token_is_found_by_its_secret, a_sign_in_ends_with_its_term_or_its_token]
}

pub fn new_token(name: &str, role: Role) -> Token {
    Token { name: name.into(), role, team: None, plugin: None, trigger: None, expires_at: None }
}

async fn a_token_is_found_by_its_secret(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let queue = add_queue(&mut tx, "queue").await?;
    let intake = Token { expires_at: Some(at(60)), ..new_token("partner", Role::Intake) };
    let admin = new_token("admin", Role::Admin);
    assert!(token::create(&mut tx, &intake, "one", Some(queue.owner.team_id), Some(queue.id), NOW).await?);
    assert!(token::create(&mut tx, &admin, "two", None, None, NOW).await?);
    assert!(!token::create(&mut tx, &admin, "three", None, None, NOW).await?);

    let found = token::find(&mut tx, "one").await?.unwrap();
    assert_eq!(found.role, Role::Intake);
    assert_eq!(found.team.as_deref(), Some("default"));
    assert_eq!(found.plugin.as_deref(), Some(PLUGIN));
    assert_eq!(found.trigger.as_deref(), Some("queue"));
    assert_eq!(found.expires_at, Some(at(60)));
    assert!(token::find(&mut tx, "three").await?.is_none());
    assert_eq!(token::by_name(&mut tx, "admin").await?.unwrap().team, None);
    let names = token::list(&mut tx).await?.into_iter().map(|token| token.name).collect_vec();
    assert_eq!(names, ["admin", "partner"]);

    token::remove(&mut tx, "partner").await?;
    assert!(token::find(&mut tx, "one").await?.is_none());
    assert!(token::find(&mut tx, "two").await?.is_some());
    Ok(())
}

async fn a_sign_in_ends_with_its_term_or_its_token(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let admin = new_token("admin", Role::Admin);
    token::create(&mut tx, &admin, "secret", None, None, NOW).await?;
    token::sign_in(&mut tx, "admin", "brief", NOW..at(10)).await?;
    assert_eq!(token::signed_in(&mut tx, "brief", at(9)).await?.unwrap().name, "admin");
    assert!(token::signed_in(&mut tx, "brief", at(10)).await?.is_none());
    assert!(token::signed_in(&mut tx, "secret", NOW).await?.is_none());

    // A later sign-in deletes the one that has expired.
    token::sign_in(&mut tx, "admin", "first", at(10)..at(60)).await?;
    token::sign_in(&mut tx, "admin", "second", at(10)..at(60)).await?;
    assert!(token::signed_in(&mut tx, "brief", NOW).await?.is_none());

    token::sign_out(&mut tx, "first").await?;
    assert!(token::signed_in(&mut tx, "first", at(20)).await?.is_none());
    assert!(token::signed_in(&mut tx, "second", at(20)).await?.is_some());

    token::remove(&mut tx, "admin").await?;
    token::create(&mut tx, &admin, "secret", None, None, NOW).await?;
    assert!(token::signed_in(&mut tx, "second", at(20)).await?.is_none());
    Ok(())
}
