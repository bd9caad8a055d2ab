//! What admins and teams have set up, and the hosts that serve it.

pub mod deployment;
pub mod host;
pub mod plugin;
pub mod removal;
pub mod setting;
pub mod team;
pub mod time_column;
pub mod token;
pub mod trigger;
