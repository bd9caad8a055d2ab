//! Row identifiers, each with a type of its own.

use serde::{Deserialize, Serialize};

macro_rules! identifiers {
    ($($(#[$doc:meta])* $name:ident),+ $(,)?) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub i64);
    )+};
}

identifiers! {
    TeamId,
    PluginId,
    VersionId,
    TriggerId,
    /// A task's id is never reused. A timer that is moved gets a new one.
    TaskId,
    /// A lease's fencing token, which is never reused.
    LeaseToken,
}
