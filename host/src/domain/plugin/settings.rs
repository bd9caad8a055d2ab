//! A plugin's own settings and secrets, which its team provides.

use std::{cmp::Reverse, collections::HashMap, ops::Range};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use crate::domain::{
    Invalid,
    access::{provider::Provider, signature::SigningKeys},
    check_name, invalid, require,
};

pub const MAX_BYTES: usize = 16 * 1024;
/// Masking a shorter secret would garble the logs, and the places of the masks would give it away.
pub const MIN_SECRET_BYTES: usize = 8;

/// A setting as a manifest declares it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub description: String,
    pub default: Option<String>,
    pub secret: bool,
}

/// The values that have been set, by name, each with whether it is stored as a secret.
pub type Given = HashMap<String, (String, bool)>;

/// The settings and signing keys that one version of a plugin runs with.
#[derive(Default)]
pub struct Values {
    values: HashMap<String, Option<String>>,
    signing: HashMap<String, SigningKeys>,
    /// Each secret's name, with its text or the Base64 of that. The longest come first.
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
        let default_len = self.default.as_ref().map_or(0, String::len);
        let longest = self.description.len().max(default_len);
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
                for spelling in [text.clone(), BASE64_STANDARD.encode(text)] {
                    if !spelling.is_empty() {
                        values.spellings.push((name.clone(), spelling));
                    }
                }
            }
            let text = value.map(|(text, _)| text).or(default.clone());
            values.values.insert(name.clone(), text);
        }
        values.spellings.sort_by_key(|(_, spelling)| Reverse(spelling.len()));
        for (name, (text, _)) in given {
            if let Ok(keys) = SigningKeys::parse(Provider::Standard, &text) {
                values.signing.insert(name, keys);
            }
        }
        values
    }

    pub fn get(&self, name: &str) -> Result<Option<&str>, Invalid> {
        let value = self.values.get(name).ok_or_else(|| invalid!("the manifest declares no setting `{name}`"))?;
        Ok(value.as_deref())
    }

    pub fn signing_keys(&self, trigger: &str) -> Option<&SigningKeys> {
        self.signing.get(&signing_name(trigger))
    }

    /// The name of a secret that shows in the text.
    pub fn secret_in(&self, text: &str) -> Option<&str> {
        self.spellings.iter().find(|(_, spelling)| find(text, spelling).is_some()).map(|(name, _)| name.as_str())
    }

    /// Replaces each secret by its name. Mask text before it is cut short, or the start of a secret may be left.
    pub fn mask(&self, text: String) -> String {
        let hide = |text: String, (name, secret): &(String, String)| {
            let mut masked = String::new();
            let mut rest = text.as_str();
            while let Some(found) = find(rest, secret) {
                masked.extend([&rest[..found.start], "[secret ", name, "]"]);
                rest = &rest[found.end..];
            }
            masked + rest
        };
        self.spellings.iter().fold(text, hide)
    }
}

/// Finds a secret as it is, or with any of its characters escaped for JSON or a URL, because libraries
/// differ in which characters they escape.
fn find(text: &str, secret: &str) -> Option<Range<usize>> {
    let first = secret.chars().next()?;
    text.match_indices([first, '\\', '%', '+']).find_map(|(start, _)| {
        let here = &text[start..];
        let rest = here.strip_prefix(secret).or_else(|| secret.chars().try_fold(here, strip_char))?;
        Some(start..text.len() - rest.len())
    })
}

/// Strips one character of a secret, plain or escaped, from the start of the text.
fn strip_char(text: &str, wanted: char) -> Option<&str> {
    let escaped = match text.as_bytes().first()? {
        b'%' => wanted.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02x}")).collect(),
        b'\\' if text.starts_with("\\u") => {
            wanted.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        b'\\' if wanted.is_control() => wanted.escape_default().to_string(),
        b'\\' => format!("\\{wanted}"),
        b'+' if wanted == ' ' => "+".to_owned(),
        _ => return text.strip_prefix(wanted),
    };
    match text.split_at_checked(escaped.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(&escaped) => Some(rest),
        _ => text.strip_prefix(wanted),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_a_secret_in_its_usual_spellings() {
        let declared = Setting { name: "key".into(), description: String::new(), default: None, secret: true };
        let values = Values::new(&[declared], [("key".into(), ("a \"b\"/c&d".into(), true))].into());
        for text in [
            "a \"b\"/c&d",
            r#"a \"b\"/c&d"#,
            "a+%22b%22%2Fc%26d",
            "a%20%22b%22%2Fc%26d",
            r#"a \u0022b\u0022\/c\u0026d"#,
            "a+%22b%22%2fc&d",
            "YSAiYiIvYyZk",
        ] {
            assert_eq!(values.mask(format!("<{text}>")), "<[secret key]>");
        }
    }
}
