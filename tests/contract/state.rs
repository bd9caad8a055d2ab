//! Plugins' state, and idempotency keys.

use std::collections::HashMap;

use super::{
    fixture::{Fixture, LOOKALIKES, NOW, add_plugin, at},
    suite::{Case, Result, case_list},
};
use crate::{
    domain::{
        data::operation::Swap,
        id::{PluginId, TriggerId},
    },
    store::{
        idempotency::{self, Scope},
        state,
    },
};

pub fn cases() -> Vec<Case> {
    case_list![swaps_are_made_in_order, a_key_is_claimed_once_in_each_scope, an_expired_key_can_be_claimed_again]
}

pub fn swap(key: &str, expected: Option<&str>, new: Option<&str>) -> Swap {
    Swap { key: key.into(), expected: expected.map(Into::into), new: new.map(Into::into) }
}

async fn swaps_are_made_in_order(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let plugin = add_plugin(&mut tx, "plugin").await?.id;
    let other = add_plugin(&mut tx, "other").await?.id;
    let creations = LOOKALIKES.map(|key| swap(key, None, Some("1")));
    assert_eq!(state::swap(&mut tx, plugin, creations.into()).await?, [true; 4]);

    let (swaps, expected): (Vec<Swap>, Vec<bool>) = [
        (swap("E", Some("1"), Some("2")), true),
        (swap("E", Some("1"), Some("stale")), false),
        (swap("E", Some("2"), Some("3")), true),
        (swap("e", Some("1"), None), true),
        (swap("e ", None, Some("taken")), false),
        (swap("é", Some("1"), Some("1")), true),
    ]
    .into_iter()
    .unzip();
    assert_eq!(state::swap(&mut tx, plugin, swaps).await?, expected);

    let keys = LOOKALIKES.map(String::from);
    let values = [Some("3"), None, Some("1"), Some("1")].map(|value| value.map(String::from));
    assert_eq!(state::get(&mut tx, plugin, &keys).await?, values);
    assert!(state::get(&mut tx, other, &keys).await?.iter().all(Option::is_none));
    Ok(())
}

async fn a_key_is_claimed_once_in_each_scope(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let claims = LOOKALIKES.map(|key| (key, None));
    let scopes = [
        Scope::Plugin(PluginId(1)),
        Scope::Plugin(PluginId(2)),
        Scope::Request(TriggerId(1)),
        Scope::Event(TriggerId(1)),
    ];
    for scope in scopes {
        assert_eq!(idempotency::claim(&mut tx, scope, &claims, None, NOW).await?, [true; 4], "{scope:?}");
        let mixed = [("new", None), ("e", None), ("new", None)];
        let is_new = idempotency::claim(&mut tx, scope, &mixed, None, at(1_000_000_000)).await?;
        assert_eq!(is_new, [true, false, false], "{scope:?}");
    }
    Ok(())
}

async fn an_expired_key_can_be_claimed_again(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let scope = Scope::Request(TriggerId(1));
    let digest_of_key = |digest: &str| HashMap::from([("key".to_owned(), digest.to_owned())]);
    let old = [("key", Some("old")), ("key", Some("ignored"))];
    let new = [("key", Some("new"))];

    assert_eq!(idempotency::claim(&mut tx, scope, &old, Some(at(10)), NOW).await?, [true, false]);
    assert_eq!(idempotency::claim(&mut tx, scope, &new, Some(at(20)), at(9)).await?, [false]);
    assert_eq!(idempotency::digests(&mut tx, scope, vec!["key", "unknown"], at(9)).await?, digest_of_key("old"));

    assert!(idempotency::digests(&mut tx, scope, vec!["key"], at(10)).await?.is_empty());
    assert_eq!(idempotency::claim(&mut tx, scope, &new, Some(at(20)), at(10)).await?, [true]);
    assert_eq!(idempotency::digests(&mut tx, scope, vec!["key"], at(19)).await?, digest_of_key("new"));
    Ok(())
}
