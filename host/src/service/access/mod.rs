//! Teams, their grants, their tokens and the audit log.

pub mod audit;
pub mod grants;
pub mod teams;
pub mod tokens;
