//! Keeps compiled components on disk, so that a restart does not compile them again.
//!
//! What is read here runs as machine code. So a file counts only if nobody but this user can have
//! written it, and if its checksum, which covers its name, is right.

use std::{
    fs,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    io::{Read, Write},
    path::PathBuf,
    time::SystemTime,
};

use sha2::{Digest, Sha256};
use wasmtime::Engine;

/// Beyond this, the files that have gone unused for longest are removed.
const MAX_BYTES: u64 = 2 << 30;
const EXTENSION: &str = "cwasm";

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    /// Differs between versions of Wasmtime, settings and processors.
    flavour: u64,
    user: u32,
}

impl Cache {
    pub fn open(folder: PathBuf, engine: &Engine) -> io::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder)?;
        let user = sole_writer(&tempfile::NamedTempFile::new_in(&folder)?.as_file().metadata()?);
        let user = user.filter(|_| fs::metadata(&folder).is_ok_and(|folder| sole_writer(&folder) == user));
        let user = user.ok_or_else(|| io::Error::other("another user can write to it"))?;
        let mut flavour = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut flavour);
        Ok(Self { folder, flavour: flavour.finish(), user })
    }

    /// The file for the component with this digest, if it can be trusted. Files are replaced and
    /// removed, and never changed, so it can be mapped.
    pub fn get(&self, digest: &str) -> Option<PathBuf> {
        let (mut file, mut code) = (File::open(self.path(digest)).ok()?, Vec::new());
        file.metadata().ok().filter(|file| sole_writer(file) == Some(self.user))?;
        file.read_to_end(&mut code).ok()?;
        let stored = code.split_off(code.len().checked_sub(32)?);
        let _ = file.set_modified(SystemTime::now());
        (stored == checksum(digest, &code)).then(|| self.path(digest))
    }

    pub fn put(&self, digest: &str, code: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(code)?;
        file.write_all(&checksum(digest, code))?;
        file.persist(self.path(digest))?;
        self.trim()
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:x}.{EXTENSION}", self.flavour))
    }

    fn trim(&self) -> io::Result<()> {
        let ours =
            fs::read_dir(&self.folder)?.flatten().filter(|entry| entry.path().extension() == Some(EXTENSION.as_ref()));
        let mut files: Vec<_> = ours.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        files.sort_by_key(|(file, _)| file.modified().ok());
        let mut bytes = 0;
        for (file, path) in files.into_iter().rev() {
            bytes += file.len();
            if bytes > MAX_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn checksum(digest: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(digest).chain_update(code).finalize().into()
}

/// A file's owner, if nobody else may write to it.
#[cfg(unix)]
fn sole_writer(file: &fs::Metadata) -> Option<u32> {
    use std::os::unix::fs::MetadataExt;
    (file.mode() & 0o022 == 0).then_some(file.uid())
}

/// There is no telling here, so nothing is cached.
#[cfg(not(unix))]
fn sole_writer(_: &fs::Metadata) -> Option<u32> {
    None
}
