//! Built programs, kept on disk between runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cltailor_clinfo::Draft;
use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, Result};

const MAGIC: &[u8] = b"cltailor build 1\n";
const SUFFIX: &str = ".clbuild";

/// A folder of built programs. Any number of processes may share it.
///
/// An entry holds its whole key and a checksum, and appears by an atomic rename. One that is damaged, or a folder that
/// cannot be written, only costs a build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildCache {
    folder: PathBuf,
    limit_bytes: u64,
}

/// One file of a [`BuildCache`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CacheEntry {
    /// Where it is.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// When it was last written or used.
    pub used: SystemTime,
}

impl CacheEntry {
    /// The program's name and its device's, unless the file is damaged.
    pub fn title(&self) -> Option<String> {
        let file = fs::read(&self.path).ok()?;
        decode(&file).map(|[title, ..]| String::from_utf8_lossy(title).into_owned())
    }
}

/// What an entry holds besides its key.
pub(super) struct Contents {
    pub title: String,
    /// What the driver tells only of a program built from source.
    pub notes: Vec<u8>,
    pub binary: Vec<u8>,
}

impl BuildCache {
    /// The size past which the least recently used entries go, unless another is chosen.
    pub const DEFAULT_LIMIT: u64 = 512 << 20;

    /// The cache in a folder, which is made when first needed.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), limit_bytes: Self::DEFAULT_LIMIT }
    }

    /// The folder that `CLTAILOR_CACHE` names, or else `cltailor/builds` in the user's cache folder.
    /// There is none if the variable is `off`, or the user has no such folder.
    pub fn user() -> Option<Self> {
        match std::env::var_os("CLTAILOR_CACHE").filter(|value| !value.is_empty()) {
            Some(value) => (value != "off").then(|| Self::at(value)),
            None => dirs::cache_dir().map(|folder| Self::at(folder.join("cltailor").join("builds"))),
        }
    }

    /// The same with another bound on its size.
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit_bytes: bytes, ..self }
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The bound on its size.
    pub fn limit_bytes(&self) -> u64 {
        self.limit_bytes
    }

    /// Its entries, most recently used first.
    pub fn entries(&self) -> Result<Vec<CacheEntry>> {
        self.files().map_err(|error| failure(&self.folder, error))
    }

    /// Removes its entries, and nothing else in the folder. Gives how many there were.
    pub fn clear(&self) -> Result<usize> {
        let entries = self.entries()?;
        Draft::remove_abandoned(&self.folder);
        for entry in &entries {
            unless_missing(fs::remove_file(&entry.path)).map_err(|error| failure(&entry.path, error))?;
        }
        Ok(entries.len())
    }

    fn files(&self) -> io::Result<Vec<CacheEntry>> {
        let describe = |file: fs::DirEntry| {
            let about = file.metadata().ok().filter(fs::Metadata::is_file)?;
            let entry = CacheEntry { path: file.path(), bytes: about.len(), used: about.modified().ok()? };
            file.file_name().to_str()?.ends_with(SUFFIX).then_some(entry)
        };
        let listing = unless_missing(fs::read_dir(&self.folder))?;
        let mut files: Vec<_> = listing.into_iter().flatten().flatten().filter_map(describe).collect();
        files.sort_by_key(|entry| std::cmp::Reverse(entry.used));
        Ok(files)
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{:032x}{SUFFIX}", xxh3_128(key.as_bytes())))
    }

    pub(super) fn load(&self, key: &str) -> Option<Contents> {
        let path = self.path(key);
        let file = fs::read(&path).ok()?;
        let [title, _, notes, binary] = decode(&file).filter(|[_, stored, ..]| *stored == key.as_bytes())?;
        _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(Contents { title: String::from_utf8_lossy(title).into(), notes: notes.into(), binary: binary.into() })
    }

    /// Starts an entry. That comes first because it may fail, and a driver may take long to give a binary.
    pub(super) fn begin(&self, key: &str) -> io::Result<Draft> {
        fs::create_dir_all(&self.folder)?;
        let draft = Draft::new(&self.path(key))?;
        // An entry holds its program's source, which other users have no need to read.
        #[cfg(unix)]
        draft.file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Ok(draft)
    }

    pub(super) fn store(&self, mut draft: Draft, key: &str, contents: &Contents) -> io::Result<()> {
        draft.write_all(&encode([contents.title.as_bytes(), key.as_bytes(), &contents.notes, &contents.binary]))?;
        draft.commit()?;
        let mut total = 0;
        for entry in self.files()? {
            total += entry.bytes;
            if total > self.limit_bytes {
                unless_missing(fs::remove_file(entry.path))?;
            }
        }
        Ok(())
    }
}

/// Another process may have removed a file, and the folder need not exist yet.
fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn failure(path: &Path, error: io::Error) -> Error {
    Error::Cache { path: path.into(), error: Arc::new(error) }
}

fn encode(parts: [&[u8]; 4]) -> Vec<u8> {
    let mut file = MAGIC.to_vec();
    for part in parts {
        file.extend((part.len() as u64).to_le_bytes());
        file.extend(part);
    }
    file.extend(xxh3_128(&file).to_le_bytes());
    file
}

fn decode(file: &[u8]) -> Option<[&[u8]; 4]> {
    let (body, _) = file.split_last_chunk().filter(|(body, sum)| xxh3_128(body).to_le_bytes() == **sum)?;
    let mut rest = body.strip_prefix(MAGIC)?;
    let mut part = || {
        let (length, after) = rest.split_first_chunk()?;
        let part;
        (part, rest) = after.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        Some(part)
    };
    Some([part()?, part()?, part()?, part()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_truncation_and_flipped_bit_is_noticed() {
        let parts: [&[u8]; 4] = [b"title", b"key", b"", b"binary"];
        let file = encode(parts);
        assert_eq!(decode(&file), Some(parts));
        for index in 0..file.len() {
            assert_eq!(decode(&file[..index]), None);
            for bit in 0..8 {
                let mut flipped = file.clone();
                flipped[index] ^= 1 << bit;
                assert_eq!(decode(&flipped), None);
            }
        }
    }
}
