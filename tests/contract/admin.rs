//! Teams, plugins, settings, time columns, and the hosts that serve them.

use itertools::Itertools;

use super::{
    fixture::{Fixture, NOW, PLUGIN, add_plugin, at, default_team, new_version},
    suite::{Case, Result, case_list},
    tokens::new_token,
};
use crate::{
    domain::{
        access::{grant::Grants, token::Role},
        data::time_format::{TimeFormat, Unit},
        id::{TaskId, TriggerId},
    },
    store::{
        deployment, host, plugin, setting, team,
        time_column::{self, ANY, TimeColumn},
        token,
    },
};

pub fn cases() -> Vec<Case> {
    case_list![
        teams_have_grants_and_tokens,
        plugins_have_versions,
        settings_are_replaced_by_name,
        the_first_default_time_format_stays,
        hosts_check_in_and_out,
        the_deployment_has_an_id,
    ]
}

async fn teams_have_grants_and_tokens(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let default = default_team(&mut tx).await?;
    let billing = team::create(&mut tx, "billing").await?.unwrap();
    assert_eq!(team::create(&mut tx, "billing").await?, None);
    assert_eq!(team::list(&mut tx).await?, [(billing, "billing".to_owned()), (default, "default".to_owned())]);

    let mut grants = Grants::default();
    grants.functions.insert("settle".into());
    team::set_grants(&mut tx, billing, &grants).await?;
    assert_eq!(team::grants(&mut tx, billing).await?, grants);
    assert_eq!(team::lock(&mut tx, billing).await?, grants);
    assert_eq!(team::grants(&mut tx, default).await?, Grants::default());

    token::create(&mut tx, &new_token("ann", Role::Developer), "secret", Some(billing), None, NOW).await?;
    team::remove(&mut tx, billing).await?;
    assert_eq!(team::find(&mut tx, "billing").await?, None);
    assert!(token::list(&mut tx).await?.is_empty());
    assert!(team::create(&mut tx, "billing").await? > Some(billing));
    Ok(())
}

async fn plugins_have_versions(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let mut jobs = add_plugin(&mut tx, PLUGIN).await?;
    let billing = team::create(&mut tx, "billing").await?.unwrap();
    plugin::create(&mut tx, billing, PLUGIN).await?;
    plugin::create(&mut tx, billing, PLUGIN).await?;
    let all = plugin::all(&mut tx).await?;
    assert_eq!(all.iter().map(ToString::to_string).collect_vec(), ["billing/jobs", "default/jobs"]);
    assert_eq!(all[0].active, None);

    let component = (0..=u8::MAX).cycle().take(1 << 20).collect_vec();
    let first = jobs.active.unwrap();
    let second = plugin::add_version(&mut tx, jobs.id, &new_version("second"), &component).await?;
    assert_eq!(plugin::add_version(&mut tx, jobs.id, &new_version("second"), &component).await?, second);
    assert_eq!(plugin::versions(&mut tx, jobs.id).await?, [second, first]);
    let is_same = plugin::component(&mut tx, second).await? == component;
    assert!(is_same);
    let version = plugin::version(&mut tx, second).await?;
    assert_eq!(version.digest, "second");
    assert_eq!(version.manifest.name, PLUGIN);
    assert_eq!(version.uploaded_at, NOW);

    jobs.active = None;
    jobs.waiting = Some(second);
    jobs.earlier = Some(first);
    jobs.disabled_by = Some(Role::Developer);
    plugin::save(&mut tx, &jobs).await?;
    let listed = plugin::list(&mut tx, jobs.team_id).await?;
    assert_eq!(format!("{listed:?}"), format!("[{jobs:?}]"));
    Ok(())
}

async fn settings_are_replaced_by_name(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let plugin = add_plugin(&mut tx, PLUGIN).await?.id;
    for (name, value, sealed) in [("key", "plain", false), ("url", "here", false), ("key", "secret", true)] {
        setting::set(&mut tx, setting::Stored { plugin, name: name.into(), value: value.into(), sealed }).await?;
    }
    let values = |stored: Vec<setting::Stored>| stored.into_iter().map(|one| one.value).sorted().collect_vec();
    assert_eq!(values(setting::of_plugin(&mut tx, plugin).await?), ["here", "secret"]);
    assert_eq!(values(setting::lock_sealed(&mut tx).await?), ["secret"]);
    assert!(setting::find(&mut tx, plugin, "key").await?.unwrap().sealed);

    setting::remove(&mut tx, plugin, "key").await?;
    assert_eq!(values(setting::of_plugin(&mut tx, plugin).await?), ["here"]);
    Ok(())
}

async fn the_first_default_time_format_stays(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let seoul: TimeFormat = "Asia/Seoul".parse()?;
    let seconds = TimeFormat::Epoch(Unit::Seconds);
    assert_eq!(time_column::settle_default(&mut tx, &seoul).await?, "Asia/Seoul");
    assert_eq!(time_column::settle_default(&mut tx, &seconds).await?, "Asia/Seoul");

    for format in [seoul, seconds.clone()] {
        time_column::set(&mut tx, &TimeColumn { table: "item".into(), column: "due".into(), format }).await?;
    }
    assert!(time_column::remove(&mut tx, ANY, ANY).await?);
    assert!(!time_column::remove(&mut tx, "item", "Due").await?);
    let listed = time_column::list(&mut tx).await?;
    let listed = listed.iter().map(|named| (named.table.as_str(), named.column.as_str(), &named.format));
    assert_eq!(listed.collect_vec(), [("item", "due", &seconds)]);
    Ok(())
}

async fn hosts_check_in_and_out(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    for name in ["c", "b", "a"] {
        host::check_in(&mut tx, name, NOW).await?;
    }
    host::note_lapse(&mut tx, "a").await?;
    let hosts = host::list(&mut tx).await?;
    let lapses = hosts.iter().map(|host| (host.name.as_str(), host.lapsed)).collect_vec();
    assert_eq!(lapses, [("a", true), ("b", false), ("c", false)]);

    host::check_in(&mut tx, "a", at(5)).await?;
    host::check_in(&mut tx, "b", at(5)).await?;
    host::check_out(&mut tx, "b").await?;
    host::forget(&mut tx, NOW).await?;
    let hosts = host::list(&mut tx).await?;
    let left = hosts.iter().map(|host| (host.name.as_str(), host.started_at, host.seen_at, host.lapsed));
    assert_eq!(left.collect_vec(), [("a", NOW, at(5), false)]);
    Ok(())
}

async fn the_deployment_has_an_id(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let fresh = deployment::read(&mut tx).await?;
    assert!(fresh.id.len() >= 32, "{}", fresh.id);
    assert_eq!(fresh.last_trigger, TriggerId(0));
    assert_eq!(fresh.last_task, TaskId(0));

    deployment::set_id(&mut tx, "restored").await?;
    assert_eq!(deployment::read(&mut tx).await?.id, "restored");
    Ok(())
}
