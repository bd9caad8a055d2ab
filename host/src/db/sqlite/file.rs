//! The database's file: that it is still there, and that no other host has it.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use crate::{
    db::{Error, OpenError, Result},
    domain::invalid,
};

/// Notices that the file has been deleted or moved away, because SQLite would go on writing to it.
pub struct OpenFile {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl OpenFile {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), identity: identity(path) }
    }

    pub fn check(&self) -> Result<()> {
        if identity(&self.path) == self.identity { Ok(()) } else { Err(Error::Replaced) }
    }
}

/// The file's device and inode. This opens no handle, because closing that would drop SQLite's locks on the file.
#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Other systems do not let an open file be replaced.
#[cfg(not(unix))]
fn identity(_: &Path) -> Option<(u64, u64)> {
    None
}

/// Locks a file of its own: closing any handle to the database would drop SQLite's locks on it.
pub fn lock_beside(database: &Path) -> Result<File, OpenError> {
    let failed = |error| OpenError::from(invalid!("cannot lock {}: {error}", database.display()));
    let mut path = database.canonicalize().map_err(failed)?.into_os_string();
    path.push("-tickhost.lock");
    let file = File::create(PathBuf::from(path)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            let path = database.display();
            Err(invalid!("another host has {path} open: SQLite serves one host, PostgreSQL any number").into())
        }
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}
