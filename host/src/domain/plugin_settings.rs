//! A plugin's own settings and secrets, which its team provides.

use std::{cmp::Reverse, collections::HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Invalid, invalid, manifest::check_name, require, signature::SigningKeys};

pub const MAX_BYTES: usize = 16 * 1024;
/// Masking anything shorter would garble the logs, and give it away by where.
pub const MIN_SECRET_BYTES: usize = 8;

/// What a manifest declares.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub description: String,
    pub default: Option<String>,
    pub secret: bool,
}

/// A value that has been set, and whether it is stored as a secret.
pub type Given = HashMap<String, (String, bool)>;

/// What one version of a plugin runs with.
#[derive(Default)]
pub struct Values {
    values: HashMap<String, Option<String>>,
    signing: HashMap<String, SigningKeys>,
    /// Each secret's name, with a spelling in which it may turn up. The longest come first.
    spellings: Vec<(String, String)>,
}

/// The name under which a trigger's signing secret is stored. No setting can have it.
pub fn signing_name(trigger: &str) -> String {
    format!("{trigger}/signing-secret")
}

impl Setting {
    pub fn validate(&self) -> Result<(), Invalid> {
        check_name(&self.name)?;
        require!(!self.secret || self.default.is_none(), "a secret cannot have a default");
        let longest = self.description.len().max(self.default.as_ref().map_or(0, String::len));
        require!(longest <= MAX_BYTES, "a description or default may be {MAX_BYTES} bytes long");
        Ok(())
    }
}

impl Values {
    pub fn new(declared: &[Setting], mut given: Given) -> Self {
        let mut values = Self::default();
        for Setting { name, default, secret, .. } in declared {
            let value = given.remove(name);
            if let Some((text, _)) = value.as_ref().filter(|(_, sealed)| *sealed || *secret) {
                values.spellings.extend(spellings(text).map(|spelling| (name.clone(), spelling)));
            }
            values.values.insert(name.clone(), value.map(|(text, _)| text).or(default.clone()));
        }
        values.spellings.sort_by_key(|(_, spelling)| Reverse(spelling.len()));
        values.signing = given.into_iter().filter_map(|(name, (text, _))| Some((name, text.parse().ok()?))).collect();
        values
    }

    pub fn get(&self, name: &str) -> Result<Option<&str>, Invalid> {
        Ok(self.values.get(name).ok_or_else(|| invalid!("the manifest declares no setting `{name}`"))?.as_deref())
    }

    pub fn signing_keys(&self, trigger: &str) -> Option<&SigningKeys> {
        self.signing.get(&signing_name(trigger))
    }

    /// The name of a secret that shows in the text.
    pub fn secret_in(&self, text: &str) -> Option<&str> {
        self.spellings.iter().find(|(_, spelling)| text.contains(spelling)).map(|(name, _)| name.as_str())
    }

    /// Text must be masked before it is cut short, or the start of a secret may be left.
    pub fn mask(&self, text: String) -> String {
        self.spellings.iter().fold(text, |text, (name, spelling)| text.replace(spelling, &format!("[secret {name}]")))
    }
}

fn spellings(secret: &str) -> impl Iterator<Item = String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let in_query: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let all = [
        secret.to_owned(),
        unquoted(format!("{secret:?}")),
        unquoted(serde_json::Value::from(secret).to_string()),
        in_query.replace('+', "%20"),
        in_query,
        BASE64_STANDARD.encode(secret),
    ];
    all.into_iter().filter(|spelling| !spelling.is_empty()).unique()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_a_secret_in_its_usual_spellings() {
        let declared = Setting { name: "key".into(), description: String::new(), default: None, secret: true };
        let values = Values::new(&[declared], [("key".into(), ("a \"b\"/c&d".into(), true))].into());
        for text in ["a \"b\"/c&d", r#"a \"b\"/c&d"#, "a+%22b%22%2Fc%26d", "a%20%22b%22%2Fc%26d", "YSAiYiIvYyZk"] {
            assert_eq!(values.mask(format!("<{text}>")), "<[secret key]>");
        }
    }
}
