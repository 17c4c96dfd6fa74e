//! Decides which `i64` values a kernel may hold in 32 bits, and under what guard.
//!
//! The IR's indices are `i64`s, but a GPU's integer units have 32 bits, and a CPU's vectors hold twice as many of those.
//! Whether an index fits depends on the sizes of a call. So each value's magnitude is bounded by a polynomial in the
//! host's scalars, and the host checks one polynomial that covers them all. For a stencil that reads `a[y + 1, x + 1]`
//! of an `h` by `w` array, that is about
//!
//! ```text
//! h * w + h + 2 * w + 1 < INDEX32_LIMIT
//! ```
//!
//! If it fails, a variant with 64-bit indices takes the call. Each `i64` ends up in one of three classes:
//!
//! - It is *small* if the guard bounds it. Then the kernel may also add it to other indices, and regroup those sums.
//! - It only *fits* if it is known to be in 32 bits for another reason, as one converted from an `i32` is.
//! - Otherwise it is *wide*, and is computed in 64 bits even in a variant with 32-bit indices.
//!
//! `class` has the rule for each primitive, `classify` walks the statements, and `guard` gathers the condition.

mod class;
mod classify;
mod counters;
mod guard;
mod polynomial;

use rustc_hash::FxHashMap;

use self::class::Class;
use super::Facts;
use crate::host_ir::Expr;
use crate::ir::{Function, Origin, ScalarType, Value};
use crate::spec::KernelSpec;

/// Leaves room for tiles that reach past the end of a range.
pub(crate) const INDEX32_LIMIT: i64 = (1 << 31) - (1 << 25);

/// How a variant computes indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IndexWidth {
    /// In 32 bits, under a guard.
    Guarded32,
    /// In 32 bits, with every `i64`, because the target has no other way.
    Only32,
    /// In 64 bits, for any arguments.
    Full64,
}

impl IndexWidth {
    /// The way to compute indices in 32 bits, on a target that has or lacks 64-bit integers.
    pub fn narrow(has_int64: bool) -> Self {
        if has_int64 { Self::Guarded32 } else { Self::Only32 }
    }

    pub fn scalar(self) -> ScalarType {
        if self == Self::Full64 { ScalarType::I64 } else { ScalarType::I32 }
    }
}

/// The classes of the `i64` scalars of one kernel or helper.
#[derive(Default)]
pub(crate) struct IndexRanges {
    classes: FxHashMap<Value, Class>,
    /// What the host must check, unless indices have 64 bits.
    pub guard: Option<Expr>,
    /// The first place that needs 64 bits.
    pub first_wide: Option<Origin>,
}

impl IndexRanges {
    pub fn of_spec(spec: &KernelSpec, facts: &Facts<'_>, index_width: IndexWidth) -> Self {
        classify::classify_spec(spec, facts, index_width)
    }

    pub fn of_helper(helper: &Function, facts: &Facts<'_>, index_width: IndexWidth) -> Self {
        classify::classify_helper(helper, facts, index_width)
    }

    /// Whether a value is held as an index.
    pub fn fits(&self, value: Value) -> bool {
        self.classes.get(&value).is_some_and(|class| class.fits)
    }

    /// Whether sums and differences with a value cannot overflow an index.
    pub fn is_small(&self, value: Value) -> bool {
        self.classes.get(&value).is_some_and(Class::is_small)
    }
}
