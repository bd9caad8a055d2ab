//! Tokens.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    /// Shown only this once.
    pub secret: String,
}
