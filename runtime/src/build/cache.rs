//! Built programs, kept on disk between runs.
//!
//! The folder holds two kinds of file, each named by a digest. A program's file holds its key, and the driver's binary
//! if there is one. A generated kernel's file holds only the digest of the program that it was built in.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cltailor_clinfo::Draft;
use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, Result};

const MAGIC: &[u8] = b"cltailor build 1\n";
const PROGRAM_SUFFIX: &str = ".clbuild";
const KERNEL_SUFFIX: &str = ".clkernel";

/// A folder of built programs. Any number of processes may share it.
///
/// An entry holds its whole key and a checksum, and appears by an atomic rename. One that is damaged, or a folder that
/// cannot be written, only costs a build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildCache {
    folder: PathBuf,
    limit_bytes: u64,
}

/// One program of a [`BuildCache`].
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
        let [title] = decode(&file)?;
        Some(String::from_utf8_lossy(title).into_owned())
    }
}

/// All that a build depends on.
#[derive(Clone)]
pub(super) struct Key {
    pub compiler: String,
    pub options: String,
    pub text: String,
}

/// A hash of a [`Key`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Digest(u128);

impl Key {
    fn encode(&self) -> String {
        format!("{}\0{}\0{}", self.compiler, self.options, self.text)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (compiler, rest) = str::from_utf8(bytes).ok()?.split_once('\0')?;
        let (options, text) = rest.split_once('\0')?;
        Some(Self { compiler: compiler.into(), options: options.into(), text: text.into() })
    }

    pub fn digest(&self) -> Digest {
        Digest(xxh3_128(self.encode().as_bytes()))
    }
}

/// What a program's file holds.
#[derive(Clone)]
pub(super) struct StoredProgram {
    pub title: String,
    pub key: Key,
    /// See [`BuiltProgram::notes`](super::BuiltProgram::notes).
    pub notes: Vec<u8>,
    /// If it is empty, the program is loaded from the source in its key.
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
        match std::env::var_os("CLTAILOR_CACHE") {
            Some(value) if value == "off" => None,
            Some(value) if !value.is_empty() => Some(Self::at(value)),
            _ => Some(Self::at(dirs::cache_dir()?.join("cltailor").join("builds"))),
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

    /// Its programs, most recently used first.
    pub fn entries(&self) -> Result<Vec<CacheEntry>> {
        self.files(&[PROGRAM_SUFFIX]).map_err(|error| failure(&self.folder, error))
    }

    /// Removes its files, and nothing else in the folder. Gives how many programs there were.
    pub fn clear(&self) -> Result<usize> {
        let programs = self.entries()?;
        let kernels = self.files(&[KERNEL_SUFFIX]).map_err(|error| failure(&self.folder, error))?;
        Draft::remove_abandoned(&self.folder);
        for file in programs.iter().chain(&kernels) {
            unless_missing(fs::remove_file(&file.path)).map_err(|error| failure(&file.path, error))?;
        }
        Ok(programs.len())
    }

    pub(super) fn load_program(&self, digest: Digest) -> Option<StoredProgram> {
        let file = read_and_touch(&self.path(digest, PROGRAM_SUFFIX))?;
        let [title, key, notes, binary] = decode(&file)?;
        if Digest(xxh3_128(key)) != digest {
            return None;
        }
        let title = String::from_utf8_lossy(title).into_owned();
        Some(StoredProgram { title, key: Key::decode(key)?, notes: notes.to_vec(), binary: binary.to_vec() })
    }

    /// The program that a kernel was built in. It may have been removed since.
    pub(super) fn program_of(&self, kernel: Digest) -> Option<Digest> {
        let file = read_and_touch(&self.path(kernel, KERNEL_SUFFIX))?;
        let [stored_kernel, program] = decode(&file)?;
        if stored_kernel != kernel.0.to_le_bytes() {
            return None;
        }
        Some(Digest(u128::from_le_bytes(program.try_into().ok()?)))
    }

    /// Writes a program's file. Its binary is asked for only once the file is open, since that may take long.
    pub(super) fn store_program(&self, program: StoredProgram, binary: impl FnOnce() -> Result<Vec<u8>>) {
        let store = || -> io::Result<()> {
            let mut draft = self.begin(program.key.digest(), PROGRAM_SUFFIX)?;
            let binary = binary().map_err(io::Error::other)?;
            let key = program.key.encode();
            draft.write_all(&encode([program.title.as_bytes(), key.as_bytes(), &program.notes, &binary]))?;
            draft.commit()?;
            self.trim()
        };
        self.log_failure(store());
    }

    /// Records that some kernels were built in a program.
    pub(super) fn store_members(&self, program: Digest, kernels: &[Digest]) {
        let store = || -> io::Result<()> {
            for &kernel in kernels {
                let mut draft = self.begin(kernel, KERNEL_SUFFIX)?;
                draft.write_all(&encode([&kernel.0.to_le_bytes(), &program.0.to_le_bytes()]))?;
                draft.commit()?;
            }
            Ok(())
        };
        self.log_failure(store());
    }

    fn log_failure(&self, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            tracing::debug!("a build was not cached in {}: {error}", self.folder.display());
        }
    }

    fn path(&self, digest: Digest, suffix: &str) -> PathBuf {
        self.folder.join(format!("{:032x}{suffix}", digest.0))
    }

    fn begin(&self, digest: Digest, suffix: &str) -> io::Result<Draft> {
        fs::create_dir_all(&self.folder)?;
        let draft = Draft::new(&self.path(digest, suffix))?;
        // An entry holds its program's source, which other users have no need to read.
        #[cfg(unix)]
        draft.file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Ok(draft)
    }

    /// Removes the least recently used files until the rest are within the bound.
    fn trim(&self) -> io::Result<()> {
        let mut total = 0;
        for file in self.files(&[PROGRAM_SUFFIX, KERNEL_SUFFIX])? {
            total += file.bytes;
            if total > self.limit_bytes {
                unless_missing(fs::remove_file(file.path))?;
            }
        }
        Ok(())
    }

    /// Its files of some kinds, most recently used first.
    fn files(&self, suffixes: &[&str]) -> io::Result<Vec<CacheEntry>> {
        let mut files = Vec::new();
        let Some(listing) = unless_missing(fs::read_dir(&self.folder))? else { return Ok(files) };
        for file in listing.flatten() {
            let name = file.file_name();
            if suffixes.iter().any(|suffix| name.to_string_lossy().ends_with(suffix))
                && let Ok(metadata) = file.metadata()
                && metadata.is_file()
                && let Ok(used) = metadata.modified()
            {
                files.push(CacheEntry { path: file.path(), bytes: metadata.len(), used });
            }
        }
        files.sort_by_key(|file| std::cmp::Reverse(file.used));
        Ok(files)
    }
}

/// Reads a file, and marks it as just used.
fn read_and_touch(path: &Path) -> Option<Vec<u8>> {
    let contents = fs::read(path).ok()?;
    _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
    Some(contents)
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

/// A file is [`MAGIC`], each part after its length, and a checksum of all that.
fn encode<const PARTS: usize>(parts: [&[u8]; PARTS]) -> Vec<u8> {
    let mut file = MAGIC.to_vec();
    for part in parts {
        file.extend((part.len() as u64).to_le_bytes());
        file.extend(part);
    }
    file.extend(xxh3_128(&file).to_le_bytes());
    file
}

fn decode<const PARTS: usize>(file: &[u8]) -> Option<[&[u8]; PARTS]> {
    let (body, checksum) = file.split_last_chunk()?;
    if xxh3_128(body).to_le_bytes() != *checksum {
        return None;
    }
    let mut rest = body.strip_prefix(MAGIC)?;
    let mut parts = [&[][..]; PARTS];
    for part in &mut parts {
        let (length, after) = rest.split_first_chunk()?;
        (*part, rest) = after.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    }
    Some(parts)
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
            assert_eq!(decode::<4>(&file[..index]), None);
            for bit in 0..8 {
                let mut flipped = file.clone();
                flipped[index] ^= 1 << bit;
                assert_eq!(decode::<4>(&flipped), None);
            }
        }
    }
}
