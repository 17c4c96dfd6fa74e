//! What the source calls the variables of a host program.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{ArrayId, ScalarId};

/// The source's names for those variables of a host program that have one. Several may have the same.
#[derive(Clone, Debug, Default)]
pub struct Names {
    scalars: FxHashMap<ScalarId, Arc<str>>,
    arrays: FxHashMap<ArrayId, Arc<str>>,
}

impl Names {
    /// The name of a scalar.
    pub fn scalar(&self, id: ScalarId) -> Option<&str> {
        self.scalars.get(&id).map(Arc::as_ref)
    }

    /// The name of an array.
    pub fn array(&self, id: ArrayId) -> Option<&str> {
        self.arrays.get(&id).map(Arc::as_ref)
    }

    /// Names a scalar, unless it has a name already.
    pub(crate) fn name_scalar(&mut self, id: ScalarId, name: &Arc<str>) {
        self.scalars.entry(id).or_insert_with(|| name.clone());
    }

    /// Names an array, unless it has a name already.
    pub(crate) fn name_array(&mut self, id: ArrayId, name: &Arc<str>) {
        self.arrays.entry(id).or_insert_with(|| name.clone());
    }
}
