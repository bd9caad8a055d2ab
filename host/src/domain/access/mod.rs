//! Who may do what, and the secrets that show it.

pub mod grant;
pub mod origin;
pub mod signature;
pub mod token;
pub mod vault;
