//! Notices, which tell a team of trouble. They are the messages of a plugin that has an outbox and no code,
//! so they are granted, signed, retried and shown as any others are.

use serde_json::json;

use super::{manifest::Manifest, settings::Setting};
use crate::domain::{
    task::{
        event::Event,
        message::{Message, Piece},
    },
    time::Timestamp,
    trigger::{
        BUILT_IN_PLUGIN, Declaration, Delivery, Source, Trigger,
        health::{Trouble, TroubleKind},
        settings::Settings,
    },
};

pub const OUTBOX: &str = "notices";
pub const URL: &str = "url";

pub fn manifest() -> Manifest {
    let description = "Where the team is told of dead tasks and overdue schedules".into();
    Manifest {
        name: BUILT_IN_PLUGIN.into(),
        // A chat service's URL is all that anyone needs to post there.
        settings: vec![Setting { name: URL.into(), description, default: None, secret: true }],
        url_settings: vec![URL.into()],
        triggers: vec![Declaration {
            name: OUTBOX.into(),
            source: Source::Outbox,
            delivery: Delivery::Batch,
            calls_http: true,
            settings: Settings::default(),
            job: None,
        }],
        ..Manifest::default()
    }
}

/// The notice of a trouble, if it is one to tell of. Its id keeps any host from telling of it twice.
pub fn of(trigger: &Trigger, trouble: &Trouble, now: Timestamp) -> Option<Event> {
    let Trouble { kind, detail, episode } = trouble;
    let words = match kind {
        TroubleKind::Dead => "has dead tasks",
        TroubleKind::Overdue => "is overdue",
        TroubleKind::Ahead => "is ahead of the clock",
        _ => return None,
    };
    let kind = <&str>::from(kind);
    let body = json!({
        "type": format!("trigger.{kind}"),
        "timestamp": now,
        // Chat services show this as markup, so it has nothing that a plugin wrote.
        "text": format!("Tickhost: {trigger} {words}"),
        "data": {"team": trigger.owner.team, "plugin": trigger.owner.plugin, "trigger": trigger.name, "detail": detail},
    });
    let message = Message {
        method: "POST".into(),
        url: vec![Piece::Setting(URL.into())],
        headers: vec![("content-type".into(), vec![Piece::Text("application/json".into())])],
        body: body.to_string(),
    };
    let id = format!("{} {kind} {episode}", trigger.id.0);
    let payload = json!(message).to_string();
    Some(Event::new(None, Some(id), payload, now, now))
}
