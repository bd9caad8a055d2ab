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

/// The cache's size limit. Beyond it, the files that have gone unused for longest are removed.
const MAX_BYTES: u64 = 2 << 30;
const EXTENSION: &str = "cwasm";
/// The length of the checksum that follows the code in each file.
const CHECKSUM_BYTES: usize = 32;

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    /// A hash of what compiled code depends on: Wasmtime's version, its settings and the processor.
    compatibility: u64,
    /// The id of the user that this process writes files as.
    user: u32,
}

impl Cache {
    pub fn open(folder: PathBuf, engine: &Engine) -> io::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder)?;
        // A new file's owner tells which user this process is.
        let new_file = tempfile::NamedTempFile::new_in(&folder)?.as_file().metadata()?;
        let folder_writer = fs::metadata(&folder).ok().and_then(|metadata| sole_writer(&metadata));
        let user = match sole_writer(&new_file) {
            Some(user) if folder_writer == Some(user) => user,
            _ => return Err(io::Error::other("another user can write to it")),
        };
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { folder, compatibility: hasher.finish(), user })
    }

    /// The file for the component with this digest, if it can be trusted. Files are replaced and
    /// removed, and never changed, so the file can be mapped into memory.
    pub fn get(&self, digest: &str) -> Option<PathBuf> {
        let path = self.path(digest);
        let mut file = File::open(&path).ok()?;
        let metadata = file.metadata().ok()?;
        if sole_writer(&metadata) != Some(self.user) {
            return None;
        }
        let mut code = Vec::new();
        file.read_to_end(&mut code).ok()?;
        let code_length = code.len().checked_sub(CHECKSUM_BYTES)?;
        let stored_checksum = code.split_off(code_length);
        // `trim` takes this time as the file's last use.
        let _ = file.set_modified(SystemTime::now());
        (stored_checksum == checksum(digest, &code)).then_some(path)
    }

    pub fn put(&self, digest: &str, code: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(code)?;
        file.write_all(&checksum(digest, code))?;
        file.persist(self.path(digest))?;
        self.trim()
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:x}.{EXTENSION}", self.compatibility))
    }

    fn trim(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.folder)?.flatten();
        let ours = entries.filter(|entry| entry.path().extension() == Some(EXTENSION.as_ref()));
        let mut files: Vec<_> = ours.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        files.sort_by_key(|(metadata, _)| metadata.modified().ok());
        let mut bytes = 0;
        for (metadata, path) in files.into_iter().rev() {
            bytes += metadata.len();
            if bytes > MAX_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn checksum(digest: &str, code: &[u8]) -> [u8; CHECKSUM_BYTES] {
    Sha256::new().chain_update(digest).chain_update(code).finalize().into()
}

/// A file's owner, if nobody else may write to it.
#[cfg(unix)]
fn sole_writer(file: &fs::Metadata) -> Option<u32> {
    use std::os::unix::fs::MetadataExt;
    (file.mode() & 0o022 == 0).then_some(file.uid())
}

/// On other systems the host cannot tell who may write to a file, so nothing is cached.
#[cfg(not(unix))]
fn sole_writer(_: &fs::Metadata) -> Option<u32> {
    None
}
