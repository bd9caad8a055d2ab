//! Values that a plugin's team provides.

use std::{fmt::Display, str::FromStr};

use crate::{
    Error, Result,
    bindings::wit::{manifest, settings},
};

/// A value that the team sets through the API. Declare it with [`Plugin::setting`](crate::Plugin::setting).
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub(crate) name: &'static str,
    description: &'static str,
    default: Option<&'static str>,
    secret: bool,
    pub(crate) is_url: bool,
}

impl Setting {
    /// Describes a setting. Its name is up to 63 lower-case letters, digits and hyphens.
    pub const fn new(name: &'static str, description: &'static str) -> Self {
        Self { name, description, default: None, secret: false, is_url: false }
    }

    /// Marks the setting as a URL. The plugin may call that URL's origin once an admin has granted it.
    pub const fn url(self) -> Self {
        Self { is_url: true, ..self }
    }

    /// Marks the setting as a secret, which is stored encrypted, never shown, and masked in logs and errors.
    pub const fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    /// Gives the setting a value until the team sets another.
    pub const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    /// The setting's value, if it has one.
    pub fn get(self) -> Result<Option<String>> {
        settings::get(self.name).map_err(Error::from_host)
    }

    /// The setting's value as a number or another type. Without one that fits, the task is retried.
    pub fn parse<T: FromStr<Err: Display>>(self) -> Result<T> {
        let text = self.get()?.ok_or_else(|| Error::retry(format_args!("setting `{}` has no value", self.name)))?;
        text.parse().map_err(|error| Error::retry(format_args!("setting `{}` is not valid: {error}", self.name)))
    }

    pub(crate) fn declaration(self) -> manifest::Setting {
        let Self { name, description, default, secret, .. } = self;
        manifest::Setting {
            name: name.into(),
            description: description.into(),
            default: default.map(Into::into),
            secret,
        }
    }
}
