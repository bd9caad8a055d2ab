//! Lets an answer embed a type that denies unknown fields, such as a trigger's settings, and still allow them.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, Visitor},
    forward_to_deserialize_any,
};
use serde_json::{Map, Value};

/// Reads a struct from the fields that it knows, and skips the others.
pub fn known_fields<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    let object = Map::<String, Value>::deserialize(deserializer)?;
    T::deserialize(KnownFields(object)).map_err(Error::custom)
}

struct KnownFields(Map<String, Value>);

impl<'de> Deserializer<'de> for KnownFields {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        Value::Object(self.0).deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        self.0.retain(|name, _| fields.contains(&name.as_str()));
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::protocol::plugin::Waiting;

    #[test]
    fn an_answer_may_have_unknown_fields_at_each_level() {
        let answer = json!({
            "version": 2,
            "digest": "00",
            "uploaded-at": "2027-01-01T00:00:00Z",
            "needs": {"functions": ["close"], "buckets": ["new"]},
            "reason": "it needs approval",
            "uploaded-by": "new",
        });
        let waiting: Waiting = serde_json::from_value(answer).unwrap();
        assert!(waiting.version.needs.functions.contains("close"));
    }
}
