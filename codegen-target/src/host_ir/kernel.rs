//! A kernel as OpenCL C, and programs of several kernels.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{KeptIr, ParameterType, Phase};

/// One kernel, as an OpenCL program of its own.
///
/// Its text depends only on what it computes, and not on the program's names or on its place in a plan. So kernels
/// with equal `source` and `options` can share one build.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kernel {
    /// The kernel function's name, which holds a hash of its text. Whatever else it defines outside the prelude
    /// starts with this name.
    pub name: String,
    /// Complete OpenCL C: the pieces of the prelude, and then the kernel's own text.
    pub source: String,
    /// The length of each piece of the prelude. A piece is a pragma, a macro or a function that other kernels may
    /// have too, and it uses only the pieces before it.
    pub prelude_lengths: Vec<usize>,
    /// What the program calls the parameters that it has a name for.
    pub legend: Vec<ParameterName>,
    /// Build options.
    pub options: String,
    /// Work-items in a group.
    pub group: u32,
    /// Local memory that a group uses.
    pub local_bytes: u64,
    /// The size of the arrays that a work-item keeps in private memory.
    pub private_bytes: u64,
    /// What [`Argument::Tables`](super::Argument::Tables) holds, in the target's byte order.
    pub tables: Arc<[u8]>,
    /// Whether it can record a fault.
    pub can_fail: bool,
    /// Whether it reads the status block, which then has to be near the device.
    pub reads_status: bool,
    /// Whether it returns at once and touches no memory when its first group is [`Kernel::IDLE`].
    pub can_idle: bool,
    /// Its parameters, if another kernel that runs in groups of one may call it at no cost. That is so if it only calls
    /// a function that is not inlined, and takes nothing but scalars and global buffers.
    pub call_signature: Option<Vec<ParameterType>>,
    /// The kernel IR that `source` was printed from.
    pub listing: Listing,
}

/// A kernel's IR, which displays as text for people. The text is made only when it is asked for.
///
/// It takes no part in comparing kernels, and is empty for a kernel that was not generated.
#[derive(Clone, Default)]
pub struct Listing(Option<Arc<dyn KeptIr>>);

impl Listing {
    pub(crate) fn of(ir: impl KeptIr + 'static) -> Self {
        Self(Some(Arc::new(ir)))
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |ir| ir.fmt(f))
    }
}

impl Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}

impl PartialEq for Listing {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A line of a kernel's legend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParameterName {
    /// The name in OpenCL C.
    pub parameter: String,
    /// The name in the program. It may hold any character, so it must be escaped before it goes into a comment.
    pub source: String,
}

impl Kernel {
    /// The value of [`Argument::FirstGroup`](super::Argument::FirstGroup) that makes a kernel that
    /// [can idle](Self::can_idle) do nothing. A driver that makes machine code only at a launch is prepared this way.
    pub const IDLE: u32 = u32::MAX;

    /// The kernel as a function that another kernel can call, if it has that form.
    pub(crate) fn phase(&self) -> Option<Phase> {
        self.listing.0.as_ref()?.phase(&self.name)
    }

    /// The pieces of the prelude, in order.
    pub fn prelude(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.source.as_str();
        self.prelude_lengths.iter().map(move |&length| {
            let piece;
            (piece, rest) = rest.split_at(length);
            piece
        })
    }

    /// The source after the prelude: the kernel's tables, its routines and the kernel function.
    pub fn own_text(&self) -> &str {
        &self.source[self.prelude_lengths.iter().sum()..]
    }

    /// One OpenCL program with all the kernels. Each piece of the prelude and each distinct kernel stands in it once.
    ///
    /// The program of one kernel is its `source`.
    pub fn program<'a>(kernels: impl IntoIterator<Item = &'a Self>) -> String {
        let mut seen = FxHashSet::default();
        let mut prelude = String::new();
        let mut texts = String::new();
        for kernel in kernels {
            for piece in kernel.prelude() {
                if seen.insert(piece) {
                    prelude += piece;
                }
            }
            if seen.insert(kernel.own_text()) {
                if !texts.is_empty() {
                    texts.push('\n');
                }
                texts += kernel.own_text();
            }
        }
        prelude + &texts
    }
}

#[cfg(test)]
mod tests {
    use super::Kernel;

    fn kernel(prelude: &[&str], own_text: &str) -> Kernel {
        let prelude_lengths = prelude.iter().map(|piece| piece.len()).collect();
        Kernel { source: prelude.concat() + own_text, prelude_lengths, ..Kernel::default() }
    }

    #[test]
    fn a_program_has_each_piece_and_each_kernel_once() {
        let first = kernel(&["pragma\n", "any\n"], "first\n");
        let second = kernel(&["pragma\n", "convert\n", "any\n"], "second\n");
        assert_eq!(Kernel::program([&first]), first.source);
        assert_eq!(Kernel::program([&first, &second, &first]), "pragma\nany\nconvert\nfirst\n\nsecond\n");
    }
}
