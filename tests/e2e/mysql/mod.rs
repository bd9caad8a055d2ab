//! What is particular to MySQL and MariaDB.

pub mod grants;
pub mod locks;
pub mod procedures;
pub mod servers;
pub mod tables;
