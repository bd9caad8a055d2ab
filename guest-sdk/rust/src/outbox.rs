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
pub struct Message {
    request: outbox::Message,
    content_type: Option<String>,
}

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
        let messages: Vec<_> = messages.into_iter().map(Message::into_wit).collect();
        outbox::send(self.0, &messages).map_err(Error::from_host)
    }
}

impl Message {
    /// A request with any method.
    pub fn new(method: &str, url: impl Into<Piece>) -> Self {
        let request = outbox::Message {
            method: method.into(),
            url: vec![url.into().0],
            headers: Vec::new(),
            body: String::new(),
            order_key: None,
        };
        Self { request, content_type: None }
    }

    /// A `POST`.
    pub fn post(url: impl Into<Piece>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<Piece>) -> Self {
        self.request.headers.push((name.to_owned(), vec![value.into().0]));
        self
    }

    /// Adds `Authorization: Bearer` with the value of a secret.
    pub fn bearer(mut self, token: Setting) -> Self {
        let value = vec![Piece::from("Bearer ").0, Piece::from(token).0];
        self.request.headers.push(("authorization".into(), value));
        self
    }

    /// Sets the body, which may be 1 MiB long. A `content-type` [`header`](Self::header) overrides its type.
    pub fn body(mut self, content_type: &str, body: String) -> Self {
        self.request.body = body;
        self.content_type = Some(content_type.to_owned());
        self
    }

    /// Sets the body to JSON.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(self.body("application/json", serde_json::to_string(body)?))
    }

    /// Messages with one key are sent in order, each after the one before has been accepted.
    pub fn order_key(mut self, key: impl ToString) -> Self {
        self.request.order_key = Some(key.to_string());
        self
    }

    /// The host's form, which has the body's type unless the author's headers give one.
    fn into_wit(self) -> outbox::Message {
        let mut request = self.request;
        let has_type = request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if !has_type && let Some(content_type) = self.content_type {
            request.headers.push(("content-type".to_owned(), vec![outbox::Piece::Text(content_type)]));
        }
        request
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post() -> Message {
        Message::post("https://peer.example")
    }

    fn header_values(message: Message) -> Vec<String> {
        let pieces = message.into_wit().headers.into_iter().flat_map(|(_, pieces)| pieces);
        pieces.map(|(outbox::Piece::Text(text) | outbox::Piece::Setting(text))| text).collect()
    }

    #[test]
    fn the_authors_content_type_is_the_only_one() {
        let set_before = post().header("Content-Type", "text/x-own").json(&1).unwrap();
        assert_eq!(header_values(set_before), ["text/x-own"]);
        let set_after = post().json(&1).unwrap().header("content-type", "text/x-own");
        assert_eq!(header_values(set_after), ["text/x-own"]);
    }

    #[test]
    fn the_last_body_gives_the_content_type() {
        assert!(header_values(post()).is_empty());
        let replaced = post().body("text/plain", "a".to_owned()).json(&1).unwrap();
        assert_eq!(header_values(replaced), ["application/json"]);
    }
}
