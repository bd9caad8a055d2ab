//! Encrypts secrets with keys that the database never sees.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::domain::{Invalid, id::PluginId, invalid};

/// A host's secret keys. The first key seals, and any of them opens.
#[derive(Debug, Clone, Default)]
pub struct Vault(Vec<LessSafeKey>);

/// A secret's plugin and name. Sealed text that is copied to another place does not open.
#[derive(Clone, Copy)]
pub struct Label<'a>(pub PluginId, pub &'a str);

pub struct Opened {
    pub text: String,
    /// The secret was sealed with a key that is no longer the first.
    pub is_outdated: bool,
}

impl FromStr for Vault {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let key = |digits: &str| {
            let bytes = hex::decode(digits.trim()).ok()?;
            UnboundKey::new(&CHACHA20_POLY1305, &bytes).ok().map(LessSafeKey::new)
        };
        let keys: Option<_> = text.split(',').map(key).collect();
        keys.map(Self).ok_or_else(|| invalid!("a secret key is 64 hexadecimal digits, as from `openssl rand -hex 32`"))
    }
}

impl Label<'_> {
    fn aad(self) -> Aad<String> {
        let Self(plugin, name) = self;
        Aad::from(format!("{}/{name}", plugin.0))
    }
}

impl Vault {
    pub fn seal(&self, label: Label<'_>, text: &str) -> Result<String, Invalid> {
        let key = self.0.first().ok_or_else(|| {
            invalid!(
                "secrets need a key: start every host with the same TICKHOST_SECRET_KEY, as from `openssl rand -hex 32`"
            )
        })?;
        let nonce = crate::domain::random::<NONCE_LEN>();
        let mut sealed = text.as_bytes().to_vec();
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), label.aad(), &mut sealed)
            .expect("it is short");
        Ok(BASE64_STANDARD.encode([&nonce[..], &sealed].concat()))
    }

    pub fn open(&self, label: Label<'_>, sealed: &str) -> Result<Opened, Invalid> {
        let bytes = BASE64_STANDARD.decode(sealed).unwrap_or_default();
        let open = |(index, key): (usize, &LessSafeKey)| {
            let (nonce, sealed) = bytes.split_first_chunk()?;
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let mut buffer = sealed.to_vec();
            let plain = key.open_in_place(nonce, label.aad(), &mut buffer).ok()?;
            let text = String::from_utf8(plain.to_vec()).ok()?;
            Some(Opened { text, is_outdated: index > 0 })
        };
        self.0.iter().enumerate().find_map(open).ok_or_else(|| {
            invalid!("the secret `{}` was stored with a key that is not in this host's TICKHOST_SECRET_KEY", label.1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_in_its_own_place() {
        let vault: Vault = "ab".repeat(32).parse().unwrap();
        let sealed = vault.seal(Label(PluginId(1), "a"), "hush").unwrap();
        assert_eq!(vault.open(Label(PluginId(1), "a"), &sealed).unwrap().text, "hush");
        assert!(vault.open(Label(PluginId(2), "a"), &sealed).is_err());
        assert!(vault.open(Label(PluginId(1), "b"), &sealed).is_err());
    }
}
