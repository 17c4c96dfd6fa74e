//! Tuned schedules as data, and the sizes that they serve.

use std::collections::BTreeMap;
use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::ir::{Block, Input, Op, Value, with_deep_stack};
use crate::{Element, EntryError, Program, ScalarType, Table};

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
    /// Whether those calls take each of some [forms](crate::plan::Plan::forms), whatever the cost model says.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub forms: BTreeMap<String, bool>,
}

impl Tuned {
    /// The name of a launch's first tuned variant. Later ones have a number after it.
    pub const VARIANT: &str = "tuned";

    /// Whether it leaves everything to the defaults.
    pub fn is_empty(&self) -> bool {
        self.schedules.is_empty() && self.forms.is_empty()
    }
}

impl Program {
    /// The names that a [`SizeClass`] of an entry has: its sizes, and each `i64` parameter that a shape names or the end
    /// of a parallel range is computed from.
    pub fn size_names(&self, entry: Option<&str>) -> Result<Vec<String>, EntryError> {
        let entry = self.entry(entry)?;
        let signature = &entry.signature;
        let body = &entry.function.body;
        let in_ranges = with_deep_stack(|| sources_of_range_ends(body));
        let is_in_a_shape = |name: &String| {
            let mut sizes = signature.params.iter().chain(&signature.results).flat_map(|port| &port.shape);
            sizes.any(|size| size.names().contains(&name.as_str()))
        };

        let mut names = signature.sizes.clone();
        for (value, input) in body.params.iter().zip(&entry.inputs) {
            let (Input::Argument(param) | Input::Raw(param)) = *input else { continue };
            let port = &signature.params[param];
            let is_i64 = port.is_scalar() && port.element == Element::Scalar(ScalarType::I64);
            if is_i64 && (in_ranges.contains(value) || is_in_a_shape(&port.name)) {
                names.push(port.name.clone());
            }
        }
        Ok(names)
    }
}

/// The ends of all parallel ranges, and the values that those follow from by arithmetic.
fn sources_of_range_ends(body: &Block) -> FxHashSet<Value> {
    let mut operands = FxHashMap::default();
    let mut pending = Vec::new();
    body.walk(&mut |stmt| match &stmt.op {
        Op::Prim(_, args) => _ = operands.insert(stmt.results[0], args),
        Op::Parallel(parallel) => pending.extend(parallel.ranges.iter().map(|range| range.end)),
        _ => {}
    });
    let mut sources = FxHashSet::default();
    while let Some(value) = pending.pop() {
        sources.insert(value);
        pending.extend(operands.remove(&value).into_iter().flatten());
    }
    sources
}
