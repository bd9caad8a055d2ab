//! How the host's ids and enums are stored.

use sea_query::Value as Wire;

use crate::{
    db::{Decode, Param},
    domain::{
        access::token::Role,
        data::value::Value,
        id,
        task::{State, record::Outcome},
    },
};

macro_rules! stored_as {
    ($stored:ty: $($type:ty),+ => $encode:expr, $decode:expr) => {$(
        impl Param for $type {
            const NULL: Wire = <$stored>::NULL;

            fn into_value(self) -> Wire {
                let encode: fn(Self) -> $stored = $encode;
                encode(self).into_value()
            }
        }

        impl Decode for $type {
            fn decode(value: Value) -> Option<Self> {
                <$stored>::decode(value).and_then($decode)
            }
        }
    )+};
}

stored_as! {
    i64: id::TeamId, id::PluginId, id::VersionId, id::TriggerId, id::TaskId, id::LeaseToken
    => |id| id.0, |number| Some(Self(number))
}

stored_as! {
    String: State, Outcome, Role
    => |word| <&str>::from(word).to_owned(), |word| word.parse().ok()
}
