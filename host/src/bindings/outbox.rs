//! Converts what the `outbox` import takes.

use super::wit::outbox as wit;
use crate::domain::task::message::{Message, Piece};

impl From<wit::Message> for Message {
    fn from(wit::Message { method, url, headers, body, .. }: wit::Message) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name, pieces(value))).collect();
        Self { method, url: pieces(url), headers, body }
    }
}

fn pieces(pieces: Vec<wit::Piece>) -> Vec<Piece> {
    let piece = |piece| match piece {
        wit::Piece::Text(text) => Piece::Text(text),
        wit::Piece::Setting(name) => Piece::Setting(name),
    };
    pieces.into_iter().map(piece).collect()
}
