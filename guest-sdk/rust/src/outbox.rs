//! HTTP requests that are sent after the commit.

use serde::Serialize;

use crate::{
    Error, Result, Setting, Trigger,
    bindings::wit::{manifest, outbox},
};

/// Sends [`Message`]s once the run has committed, at least once each. Declare it with
/// [`Plugin::outbox`](crate::Plugin::outbox). Give each receiver its own, so that each has its own
/// signing secret, rate and backlog.
///
/// ```no_run
/// # use tickhost_sdk::prelude::*;
/// const MAIL: Outbox = Outbox::named("mail");
/// const MAIL_URL: Setting = Setting::new("mail-url", "Where mail is posted").url();
///
/// fn greet(user: Task<i64>) -> Result<()> {
///     MAIL.send([Message::post(MAIL_URL).json(&user.data)?])
/// }
/// ```
pub struct Outbox(&'static str);

/// An HTTP request for an [`Outbox`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Message(outbox::Message);

/// A URL or a header's value: text, or a [`Setting`] that the host fills in when it sends. A secret
/// can go into a message only as the latter.
pub struct Piece(outbox::Piece);

impl From<&str> for Piece {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<String> for Piece {
    fn from(text: String) -> Self {
        Self(outbox::Piece::Text(text))
    }
}

impl From<Setting> for Piece {
    fn from(setting: Setting) -> Self {
        Self(outbox::Piece::Setting(setting.name.to_owned()))
    }
}

impl Outbox {
    /// Names an outbox. Its trigger has the same name.
    pub const fn named(name: &'static str) -> Self {
        Self(name)
    }

    /// The trigger whose tasks the messages are. Its settings say how they are sent and retried.
    pub fn trigger(&self) -> Trigger<Message> {
        let source = manifest::Source::Outbox;
        Trigger::new(self.0, source, Box::new(|_| Err(Error::permanent("an outbox has no handler"))))
    }

    /// Adds messages, if the run commits.
    pub fn send(&self, messages: impl IntoIterator<Item = Message>) -> Result<()> {
        let messages: Vec<_> = messages.into_iter().map(|message| message.0).collect();
        outbox::send(self.0, &messages).map_err(Error::from_host)
    }
}

impl Message {
    /// A request with any method.
    pub fn new(method: &str, url: impl Into<Piece>) -> Self {
        Self(outbox::Message {
            method: method.into(),
            url: vec![url.into().0],
            headers: Vec::new(),
            body: String::new(),
            order_key: None,
        })
    }

    /// A `POST`.
    pub fn post(url: impl Into<Piece>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<Piece>) -> Self {
        self.0.headers.push((name.to_owned(), vec![value.into().0]));
        self
    }

    /// Adds `Authorization: Bearer` with the value of a secret.
    pub fn bearer(mut self, token: Setting) -> Self {
        let value = vec![Piece::from("Bearer ").0, Piece::from(token).0];
        self.0.headers.push(("authorization".into(), value));
        self
    }

    /// Sets the body, which may be 1 MiB long.
    pub fn body(mut self, content_type: &str, body: String) -> Self {
        self.0.body = body;
        self.header("content-type", content_type)
    }

    /// Sets the body to JSON.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(self.body("application/json", serde_json::to_string(body)?))
    }

    /// Messages with one key are sent in order, each after the one before has been accepted.
    pub fn order_key(mut self, key: impl ToString) -> Self {
        self.0.order_key = Some(key.to_string());
        self
    }
}
