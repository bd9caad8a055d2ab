//! Teams, their grants and their tokens.

pub mod teams;
pub mod tokens;
