//! Tuned schedules as data, and the sizes that they serve.

use std::collections::BTreeMap;
use std::fmt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::ir::{Input, Op, with_deep_stack};
use crate::{Dimension, Element, EntryError, Program, ScalarType, Table};

/// The least and the greatest value of some sizes, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SizeClass(pub BTreeMap<String, [i64; 2]>);

impl SizeClass {
    /// The class in which each size lies between the same powers of two as these values.
    pub fn around(sizes: impl IntoIterator<Item = (String, i64)>) -> Self {
        let range = |size: i64| match size.checked_ilog2() {
            Some(power) => [1 << power, (1 << power) - 1 + (1 << power)],
            None => [size, 0],
        };
        Self(sizes.into_iter().map(|(name, size)| (name, range(size))).collect())
    }
}

impl fmt::Display for SizeClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = Vec::from_iter(self.0.iter().map(|(name, [least, most])| format!("{name} in {least}..={most}")));
        f.write_str(&if ranges.is_empty() { "all sizes".into() } else { ranges.join(", ") })
    }
}

/// Schedules that were measured to be faster than the default ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tuned {
    /// The calls that use them.
    pub sizes: SizeClass,
    /// The schedules, by the name of the launch.
    pub schedules: BTreeMap<String, Table>,
}

impl Tuned {
    /// The name of a launch's first tuned variant. Later ones have a number after it.
    pub const VARIANT: &str = "tuned";
}

impl Program {
    /// The names that a [`SizeClass`] of an entry has: its sizes, and each `i64` parameter that a shape names or the end
    /// of a parallel range is computed from.
    pub fn size_names(&self, entry: Option<&str>) -> Result<Vec<String>, EntryError> {
        let entry = self.entry(entry)?;
        let (signature, body) = (&entry.signature, &entry.function.body);
        let (mut operands, mut ends) = (FxHashMap::default(), Vec::new());
        with_deep_stack(|| {
            body.walk(&mut |stmt| match &stmt.op {
                Op::Prim(_, args) => drop(operands.insert(stmt.results[0], args.to_vec())),
                Op::Parallel(parallel) => ends.extend(parallel.ranges.iter().map(|range| range.end)),
                _ => {}
            })
        });
        let mut next = 0;
        while let Some(end) = ends.get(next) {
            ends.extend(operands.remove(end).unwrap_or_default());
            next += 1;
        }
        let shapes = || signature.params.iter().chain(&signature.results).flat_map(|port| &port.shape);
        let params = body.params.iter().zip(&entry.inputs).filter_map(|(value, input)| {
            let (Input::Argument(at) | Input::Raw(at)) = *input else { return None };
            let port = &signature.params[at];
            let is_size = ends.contains(value) || shapes().any(|size| *size == Dimension::Named(port.name.clone()));
            (is_size && port.is_scalar() && port.element == Element::Scalar(ScalarType::I64)).then(|| port.name.clone())
        });
        Ok(signature.sizes.iter().cloned().chain(params).collect())
    }
}
