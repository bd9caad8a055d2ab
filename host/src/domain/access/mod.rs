//! Who may do what, and the secrets that prove it.

pub mod grant;
pub mod origin;
pub mod provider;
pub mod signature;
pub mod token;
pub mod vault;
