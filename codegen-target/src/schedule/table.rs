//! A schedule in the flat form that users pin, the tuner stores and `explain` shows.
//!
//! A table has every field of every family, so that a short piece of TOML can name any schedule. Nothing decides by it:
//! `family/parse.rs` first reads it as a [`Schedule`](super::Schedule).

use std::fmt;

use serde::{Deserialize, Serialize};

/// How one axis is divided. What these factors leave is spread over the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Factors {
    /// Adjacent elements that a work-item takes together: SIMD lanes on a CPU, one wide access elsewhere.
    pub vector: u32,
    /// Work-items that lie side by side.
    pub lanes: u32,
    /// Vectors that a work-item has in flight. They lie `lanes` vectors apart.
    pub unroll: u32,
    /// The most steps that a work-item takes; 0 for no limit. A CPU divides axes and split ranges to keep to it.
    /// On a GPU's last axis, it is the successive groups' work that one group does.
    /// For any other inner range it is a guard, which spares a short float sum the care that a long one needs.
    pub serial: u32,
}

impl Factors {
    /// One element at a time.
    pub const ONE: Self = Self { vector: 1, lanes: 1, unroll: 1, serial: 0 };
}

impl Default for Factors {
    fn default() -> Self {
        Self::ONE
    }
}

/// The way in which a `hist` or `sort` brings equal keys together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// Each work-item counts on its own: a `hist` merges their tables, and a `sort` deals the keys into buckets.
    #[default]
    Private,
    /// One work-item does all of a `sort`.
    Serial,
    /// A `sort` compares each key with all others.
    Compare,
    /// Each group has tables for a `hist` in local memory, which are then merged.
    Local,
    /// A `hist` uses atomics on global memory, and keeps frequent bins in local memory.
    Cached,
    /// A radix sort that counts before each pass. A `hist` then combines each run of one bin.
    Passes,
    /// The same with one kernel for a pass, in which groups wait for earlier ones.
    Sweep,
    /// A CPU's thread keeps each of a few bins of a `hist` in a vector register.
    Registers,
}

/// The part of a schedule that only a `hist` or `sort` has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Binning {
    /// The algorithm.
    pub method: Method,
    /// Copies of the bins that a work-item or group has. In local memory, 0 means as many as fit.
    pub replicas: u32,
    /// The room for bins in a group's local memory, replicas included, or in a thread's registers.
    pub slots: u32,
    /// The keys that a work-item ranks in a pass of a radix sort.
    pub keys: u32,
}

impl From<Method> for Binning {
    fn from(method: Method) -> Self {
        Self { method, replicas: 1, slots: 0, keys: 0 }
    }
}

impl Default for Binning {
    fn default() -> Self {
        Method::default().into()
    }
}

impl fmt::Display for Binning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "method {}", format!("{:?}", self.method).to_lowercase())?;
        let named = [("replicas", self.replicas), ("slots", self.slots), ("keys", self.keys)];
        named.iter().filter(|(_, n)| *n > 1).try_for_each(|(name, n)| write!(f, ", {name} {n}"))
    }
}

/// The schedule of one parallel operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    /// Work-items in a group.
    pub group: u32,
    /// The factors of each axis of a `map` or `scatter`.
    pub axes: Vec<Factors>,
    /// The factors of the range that is combined, or of the inner operations directly in a map's body.
    pub inner: Factors,
    /// Gives `inner` to the most deeply nested operations instead. On a GPU, a group then keeps an element's arrays in
    /// local memory.
    pub deep: bool,
    /// Makes neighbouring work-items differ along the axes, not along the inner range.
    pub axes_first: bool,
    /// Spreads the inner range over the grid too. A further kernel combines the parts.
    pub split: bool,
    /// Lets the parts of a split `scan` or `filter` hand on their totals within one kernel. For a CPU's `map`, it
    /// computes the operands of ranges that follow each other ahead, in whole vectors.
    pub chained: bool,
    /// Steps of the inner range whose reused loads are staged at a time; 0 for none.
    /// A group stages them in local memory, and a CPU work-item packs them for its whole range.
    pub stage: u32,
    /// The most adjacent elements of a private row that are loaded, and stored, together.
    pub strip: u32,
    /// Assumes that rows start at multiples of the vector, which the variant's guards then check.
    pub aligned: bool,
    /// Keeps sampled arrays in images.
    pub images: bool,
    /// Scatters to this many MiB of the base at a time, so that stores meet in the cache; 0 for all at once.
    pub window: u32,
    /// How a `hist` or `sort` is done.
    pub binning: Binning,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            group: 1,
            axes: Vec::new(),
            inner: Factors::ONE,
            deep: false,
            axes_first: false,
            split: false,
            chained: false,
            stage: 0,
            strip: 1,
            aligned: false,
            images: false,
            window: 0,
            binning: Binning::default(),
        }
    }
}

/// Leaves out the fields that have their default values.
fn without_defaults<T: Serialize + Default>(value: &T) -> toml::Table {
    let [mut own, default] = [value, &T::default()].map(|it| toml::Table::try_from(it).expect("it is a plain struct"));
    own.retain(|key, value| default.get(key) != Some(value));
    own
}

impl Table {
    /// It as a TOML inline table, without the fields that have their default values.
    pub fn to_toml(&self) -> String {
        let mut fields = without_defaults(self);
        let axes = Vec::from_iter(self.axes.iter().map(without_defaults));
        let (inner, binning) = (without_defaults(&self.inner), without_defaults(&self.binning));
        for (key, short) in [("axes", axes.into()), ("inner", inner.into()), ("binning", binning.into())] {
            if let Some(value) = fields.get_mut(key) {
                *value = short;
            }
        }
        toml::Value::Table(fields).to_string()
    }

    /// The name of some field that does not have its default value.
    pub(super) fn first_set_field(&self) -> Option<String> {
        let first_key = |fields: toml::Table| fields.keys().next().cloned();
        for (axis, factors) in self.axes.iter().enumerate() {
            if let Some(key) = first_key(without_defaults(factors)) {
                return Some(format!("axes[{axis}].{key}"));
            }
        }
        if let Some(key) = first_key(without_defaults(&self.inner)) {
            return Some(format!("inner.{key}"));
        }
        if let Some(key) = first_key(without_defaults(&self.binning)) {
            return Some(format!("binning.{key}"));
        }
        first_key(without_defaults(&Self { axes: Vec::new(), ..self.clone() }))
    }
}

impl fmt::Display for Factors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = [("vector", self.vector), ("lanes", self.lanes), ("unroll", self.unroll)];
        let mut parts: Vec<_> = named.iter().filter(|(_, n)| *n > 1).map(|(name, n)| format!("{name} {n}")).collect();
        parts.extend((self.serial > 0).then(|| format!("serial {}", self.serial)));
        f.write_str(&if parts.is_empty() { "one at a time".into() } else { parts.join(" x ") })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "groups of {}", self.group)?;
        for (axis, factors) in self.axes.iter().enumerate() {
            write!(f, "; axis {axis}: {factors}")?;
        }
        if self.inner != Factors::ONE {
            write!(f, "; {} range: {}", if self.deep { "innermost" } else { "inner" }, self.inner)?;
        }
        if self.strip > 1 {
            write!(f, "; private rows in strips of {}", self.strip)?;
        }
        if self.binning != Binning::default() {
            write!(f, "; {}", self.binning)?;
        }
        let flags = [
            (self.split, "inner range split over the grid"),
            (self.chained && self.split, "chained in one kernel"),
            (self.chained && !self.split, "ranges chained"),
            (self.stage > 0, "reused loads staged"),
            (self.window > 0, "scattered a window at a time"),
            (self.aligned, "aligned"),
            (self.images, "sampled from images"),
        ];
        flags.iter().filter(|(set, _)| *set).try_for_each(|(_, text)| write!(f, "; {text}"))
    }
}
