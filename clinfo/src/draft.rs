//! Files that appear whole or not at all, and leave nothing behind when their writer is killed.
//!
//! Every file that cltailor writes goes through a [`Draft`]. It is in this crate because the others depend on it.
//!
//! On Linux a draft has no name (`O_TMPFILE`), so the system frees it however the process ends. Other systems and some
//! file systems lack that, and even Linux must name a draft for an instant to rename it over an older file. Two things
//! cover a named draft: a program that catches a signal calls [`Draft::discard_all`], and the next process to write in
//! the folder removes the drafts that no living writer has locked.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const NAME_PREFIX: &str = ".cltailor-draft-";

/// A writer locks its draft just after making it, so an empty one that is younger than this may be in use.
const TIME_TO_LOCK: Duration = Duration::from_secs(60);

/// The named drafts of this process. It is held while one is made or renamed.
static NAMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The folders that this process has cleared of abandoned drafts.
static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn lock(paths: &'static Mutex<BTreeSet<PathBuf>>) -> MutexGuard<'static, BTreeSet<PathBuf>> {
    paths.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file that is being written. It replaces its destination when committed, and vanishes otherwise.
#[derive(Debug)]
pub struct Draft {
    file: File,
    name: Option<DraftName>,
    destination: PathBuf,
}

impl Draft {
    /// Starts a new version of a file, with the old one's permissions. If the path is a link, its target is replaced.
    pub fn new(path: &Path) -> io::Result<Self> {
        let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = folder_of(&destination);
        let is_first_visit = lock(&SWEPT).insert(folder.to_owned());
        if is_first_visit {
            Self::remove_abandoned(folder);
        }
        let (file, name) = match unnamed::create(folder) {
            Ok(file) => (file, None),
            Err(_) => {
                let (file, name) = DraftName::make(folder, |name| File::create_new(name))?;
                (file, Some(name))
            }
        };
        // Where files cannot be locked, no other process can take the lock either, and so none removes the draft.
        let _ = file.lock();
        if let Ok(old) = fs::metadata(&destination) {
            file.set_permissions(old.permissions())?;
        }
        Ok(Self { file, name, destination })
    }

    /// The open file, to set its permissions or to sync it.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts it in its destination's place, in one step.
    pub fn commit(self) -> io::Result<()> {
        let link = |name: &Path| unnamed::link(&self.file, name);
        let name = match self.name {
            Some(name) => name,
            None => match link(&self.destination) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    DraftName::make(folder_of(&self.destination), link)?.1
                }
                linked => return linked,
            },
        };
        name.rename(&self.destination)
    }

    /// Removes every draft of this process, for a program that is about to die of a signal. It is not safe in a signal
    /// handler. No draft gets a name or is renamed while the result lives.
    #[must_use]
    pub fn discard_all() -> impl Sized {
        let named = lock(&NAMED);
        for path in named.iter() {
            let _ = fs::remove_file(path);
        }
        named
    }

    /// Removes the drafts that killed processes left in a folder, as far as it can.
    pub fn remove_abandoned(folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_draft = entry.file_name().to_string_lossy().starts_with(NAME_PREFIX);
            if is_draft && is_abandoned(&entry).unwrap_or(false) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Whether names that differ only in case are one file in a folder, as is usual on macOS and Windows.
    pub fn folder_ignores_case(folder: &Path) -> io::Result<bool> {
        let (_, probe) = DraftName::make(folder, |name| File::create_new(name))?;
        let name = probe.0.file_name().unwrap_or_default();
        folder.join(name.to_ascii_uppercase()).try_exists()
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn is_abandoned(draft: &fs::DirEntry) -> io::Result<bool> {
    let about = draft.metadata()?;
    let is_new = about.len() == 0 && about.modified()?.elapsed().is_ok_and(|age| age < TIME_TO_LOCK);
    // The system drops a lock with its process.
    Ok(about.is_file() && !is_new && File::open(draft.path())?.try_lock_shared().is_ok())
}

/// A draft's hidden name. Dropping it removes the file, unless that was renamed.
#[derive(Debug)]
struct DraftName(PathBuf);

impl DraftName {
    fn make<T>(folder: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, Self)> {
        let mut named = lock(&NAMED);
        let (created, path) = tempfile::Builder::new().prefix(NAME_PREFIX).make_in(folder, create)?.keep()?;
        named.insert(path.clone());
        Ok((created, Self(path)))
    }

    fn rename(&self, destination: &Path) -> io::Result<()> {
        let _no_discarding = lock(&NAMED);
        fs::rename(&self.0, destination)
    }
}

impl Drop for DraftName {
    fn drop(&mut self) {
        let mut named = lock(&NAMED);
        let _ = fs::remove_file(&self.0);
        named.remove(&self.0);
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, fs, io};

    /// Without privileges, an unnamed file can be linked only through this path: see open(2).
    fn in_proc(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?);
        // A container may have no /proc.
        fs::metadata(in_proc(&file))?;
        Ok(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, in_proc(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_folder: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_file: &File, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
