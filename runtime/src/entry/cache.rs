//! The entries that a device has loaded lately, so that loading one again specializes and builds nothing.
//!
//! A key is compared whole and not by a hash, because a program may come from anywhere. Keys nearly always differ in
//! the length or the first bytes of their text, so a plain search is quick.

use std::sync::Arc;

use cltailor_clinfo::Target;
use cltailor_codegen_target::{Options, Program};
use parking_lot::Mutex;

use super::loaded::Loaded;

/// The most entries that are kept.
const CAPACITY: usize = 256;

/// All that an entry's plan depends on, apart from the device. Its description and settings are fixed when it is
/// opened.
pub(super) struct Key<'a> {
    pub program: &'a Program,
    pub entry: &'a str,
    /// The other target whose code is wanted, if there is one.
    pub target: Option<&'a Target>,
    pub options: &'a Options,
    /// The digest of the tuning file, if the device has one.
    pub tuning: Option<u128>,
}

/// An entry with a copy of its key.
struct Cached {
    program: Program,
    target: Option<Box<Target>>,
    options: Options,
    tuning: Option<u128>,
    loaded: Arc<Loaded>,
}

impl Cached {
    fn has_key(&self, key: &Key) -> bool {
        self.tuning == key.tuning
            && self.loaded.plan.signature.name == key.entry
            && self.program.has_same_source(key.program)
            && self.options == *key.options
            && self.target.as_deref() == key.target
    }
}

/// The most recently used is first.
#[derive(Default)]
pub(crate) struct EntryCache(Mutex<Vec<Cached>>);

impl EntryCache {
    /// An entry whose kernel the driver has failed to make is not given again, so that loading it anew tries again.
    pub(super) fn find(&self, key: &Key) -> Option<Arc<Loaded>> {
        let mut entries = self.0.lock();
        let position = entries.iter().position(|cached| cached.has_key(key) && !cached.loaded.has_failed_build())?;
        entries[..=position].rotate_right(1);
        Some(entries[0].loaded.clone())
    }

    pub(super) fn insert(&self, key: &Key, loaded: Arc<Loaded>) {
        let cached = Cached {
            program: key.program.clone(),
            target: key.target.cloned().map(Box::new),
            options: key.options.clone(),
            tuning: key.tuning,
            loaded,
        };
        let mut entries = self.0.lock();
        let replaced = entries.iter().position(|cached| cached.has_key(key)).unwrap_or(CAPACITY - 1);
        let evicted = (replaced < entries.len()).then(|| entries.remove(replaced));
        entries.insert(0, cached);
        // Dropping an entry may write to the build cache, which other threads need not wait for.
        drop(entries);
        drop(evicted);
    }

    pub fn clear(&self) {
        let evicted = std::mem::take(&mut *self.0.lock());
        drop(evicted);
    }
}
