//! The operations of the checked IR.

use std::sync::Arc;

use super::{Block, Label, Prim, Scalar, Value};

/// The `i64` indices `start..end`; empty if `end <= start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Range {
    pub start: Value,
    pub end: Value,
}

/// One element of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub array: Value,
    /// One `i64` for each axis.
    pub indices: Vec<Value>,
    /// Bit `k` is set while index `k` may be out of bounds, which fails the run.
    pub checked: u32,
    /// What a failure calls the array.
    pub name: Arc<str>,
}

impl Access {
    pub fn is_checked(&self, axis: usize) -> bool {
        self.checked >> axis & 1 == 1
    }
}

/// Why an [`Op::Check`] fails, with the `i64` values that its message shows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Failure {
    Assertion(Arc<str>),
    /// Two places, described for the user, that should have one size.
    Sizes {
        places: [Arc<str>; 2],
        sizes: [Value; 2],
    },
    /// An index of an array that fusion has removed.
    Bounds {
        array: Arc<str>,
        axis: usize,
        index: Value,
        size: Value,
    },
}

/// An associative operator on a list of scalars.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Combiner {
    /// Takes the left operand's scalars, then the right one's.
    pub block: Block,
    pub neutral: Vec<Value>,
    pub commutative: bool,
}

impl Combiner {
    /// The primitive of each member, if the operator is nothing else.
    pub fn primitives(&self) -> Option<Vec<Prim>> {
        use Prim::*;
        let members = self.neutral.len();
        let prims: Vec<Prim> = (0..members).map(|member| self.primitive(member)).collect::<Option<_>>()?;
        let are_associative = prims.iter().all(|prim| matches!(prim, Add | Mul | Min | Max | And | Or | Xor));
        (are_associative && self.block.stmts.len() <= members).then_some(prims)
    }

    /// The primitive that combines a member, if it does so from that member of both operands alone.
    pub fn primitive(&self, member: usize) -> Option<Prim> {
        let Block { params, stmts, results } = &self.block;
        let left = params[member];
        let right = params[results.len() + member];
        match &stmts.iter().find(|stmt| stmt.results == [results[member]])?.op {
            Op::Prim(prim, args) if *args == [left, right] || (prim.commutes() && *args == [right, left]) => {
                Some(*prim)
            }
            _ => None,
        }
    }
}

/// Where the elements of a scatter go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Places {
    /// The body gives an `i64` index of 1-D bases first. It may be out of bounds, or that of another element.
    Any,
    /// The body first gives a `bool`, and an `i64` index for each of the bases' `rank` axes, with no control flow.
    /// Each element whose `bool` holds has a place of its own, in bounds. The others are not stored.
    Region { rank: usize },
}

/// What becomes of the values that a parallel body gives. Only a map's may be arrays.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sink {
    /// One array for each value, with the ranges' axes before the value's own.
    Map,
    /// One 1-D `u8` array of records of `stride` bytes, with value `k` at `offsets[k]`. The values cover every byte.
    Pack { stride: usize, offsets: Vec<usize> },
    /// The body gives the operand. It may go on to give values that are [stored](Parallel::stores).
    Reduce(Combiner),
    /// Like a map's, its results have an axis for each range.
    Scan(Combiner),
    /// The body gives a `bool` first.
    Filter,
    /// The body gives an `i64` bin first. A negative count of bins means none.
    Hist { bins: Value, combiner: Combiner },
    /// The bases, which have one shape, with some elements replaced. The body sees them as they were.
    Scatter { bases: Vec<Value>, places: Places },
    /// The body gives a key first, which is not among the results.
    Sort,
}

impl Sink {
    pub fn combiner(&self) -> Option<&Combiner> {
        match self {
            Self::Reduce(combiner) | Self::Scan(combiner) | Self::Hist { combiner, .. } => Some(combiner),
            _ => None,
        }
    }

    /// How many of the body's first values steer the sink, instead of being kept.
    pub fn key_count(&self) -> usize {
        match self {
            Self::Map | Self::Pack { .. } | Self::Reduce(_) | Self::Scan(_) => 0,
            Self::Scatter { places: Places::Region { rank }, .. } => 1 + rank,
            Self::Filter | Self::Hist { .. } | Self::Scatter { .. } | Self::Sort => 1,
        }
    }

    pub fn is_region(&self) -> bool {
        matches!(self, Self::Scatter { places: Places::Region { .. }, .. })
    }

    /// The operation's keyword.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Map | Self::Pack { .. } => "map",
            Self::Reduce(_) => "reduce",
            Self::Scan(_) => "scan",
            Self::Filter => "filter",
            Self::Hist { .. } => "hist",
            Self::Scatter { .. } => "scatter",
            Self::Sort => "sort",
        }
    }
}

/// Marks a map that only names elements of other arrays. Its ranges start at 0, it has one result, and its body holds
/// only scalar work and loads that cannot fail. The optimizer's first pass leaves no view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    Elements,
    /// It has all the elements of one array, in their order.
    Reshape,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parallel {
    /// Row-major. A map or pack with none runs its body once.
    pub ranges: Vec<Range>,
    /// Takes one index for each range.
    pub body: Block,
    pub sink: Sink,
    /// The other operations of the source whose work it does. One whose result it read comes before what that one read.
    pub fused: Vec<Label>,
    pub view: Option<View>,
    /// The position of the range that a scan runs along. It is 0 for any other operation.
    pub along: usize,
}

impl Parallel {
    pub fn new(ranges: Vec<Range>, body: Block, sink: Sink) -> Self {
        Self { ranges, body, sink, fused: Vec::new(), view: None, along: 0 }
    }

    /// What the body gives to the operator of a `reduce` or `scan`.
    pub fn operands(&self) -> &[Value] {
        &self.body.results[..self.body.results.len() - self.stored().len()]
    }

    /// What the body of a `reduce` gives after its operand.
    pub fn stored(&self) -> &[Value] {
        if let Sink::Reduce(combiner) = &self.sink { &self.body.results[combiner.neutral.len()..] } else { &[] }
    }

    /// Whether it is a `reduce` whose results after the totals are arrays, made as a map's are. Only the host's passes
    /// make those, so the optimizer and the evaluator never meet one.
    pub fn stores(&self) -> bool {
        !self.stored().is_empty()
    }

    /// Whether it is a scan over several ranges, which has a line for each index of those that it does not run along.
    pub fn scans_lines(&self) -> bool {
        matches!(self.sink, Sink::Scan(_)) && self.ranges.len() > 1
    }
}

/// A way to run some statements that keeps one row at a time in fast memory. Each takes `bytes` for an element of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowForm {
    /// A map over the rows also totals their columns.
    ColumnTotals { bytes: u32 },
    /// A loop runs whole for each row.
    Loop { bytes: u32 },
}

impl RowForm {
    pub fn is_loop(self) -> bool {
        matches!(self, Self::Loop { .. })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    Const(Scalar),
    Prim(Prim, Vec<Value>),
    /// The size of an axis, as an `i64`.
    Dim {
        array: Value,
        axis: usize,
    },
    Load(Access),
    /// The array with one element replaced.
    Update(Access, Value),
    /// Scalars in row-major order, as an array of this shape.
    Literal {
        shape: Vec<usize>,
        elements: Vec<Value>,
    },
    /// The same elements under other sizes with the same product.
    Reshape {
        array: Value,
        dims: Vec<Value>,
    },
    /// Linear interpolation. It fails on an empty array, called `name`.
    Sample {
        array: Value,
        coordinates: Vec<Value>,
        name: Arc<str>,
    },
    /// Fails the run unless `ok`. Device code goes on after a failure, so nothing may be proved from a check there.
    Check {
        ok: Value,
        failure: Failure,
    },
    /// Calls this one of the module's helpers.
    Call {
        helper: usize,
        args: Vec<Value>,
    },
    /// Whether a form is the faster on the target, as the condition of an `If` whose sides mean the same. The host takes
    /// the number of rows, their length, and any integers that the form's kernel must have from it.
    Pays {
        form: RowForm,
        operands: Vec<Value>,
    },
    /// Neither block has parameters.
    If {
        condition: Value,
        then: Block,
        otherwise: Block,
    },
    /// The body takes the index (if there is a range), then the state, and gives the next state.
    /// The results are the last state. With no range, only an [`Op::Exit`] ends it.
    Loop {
        range: Option<Range>,
        init: Vec<Value>,
        body: Block,
    },
    /// Ends the loop with this state if `when`. It stands only directly in a loop's body.
    Exit {
        when: Value,
        state: Vec<Value>,
    },
    Parallel(Box<Parallel>),
}

/// The operands and blocks of each operation, written once for shared and for mutable access.
macro_rules! accessors {
    ($operands:ident, $blocks:ident, $item:ty, [$($deref:tt)?], [$($mutable:tt)?]) => {
        /// Visits the values that the operation itself reads, not those used in its blocks.
        pub fn $operands(&$($mutable)? self, mut visit: impl FnMut($item)) {
            macro_rules! each {
                ($values:expr) => { for value in $values { visit($($deref)? value) } };
            }
            match self {
                Self::Const(_) => {}
                Self::Prim(_, values) | Self::Literal { elements: values, .. } | Self::Call { args: values, .. } => {
                    each!(values)
                }
                Self::Pays { operands, .. } => each!(operands),
                Self::Dim { array: value, .. } | Self::If { condition: value, .. } => each!([value]),
                Self::Load(Access { array: first, indices: rest, .. })
                | Self::Reshape { array: first, dims: rest }
                | Self::Sample { array: first, coordinates: rest, .. }
                | Self::Exit { when: first, state: rest } => each!([first].into_iter().chain(rest)),
                Self::Update(Access { array, indices, .. }, value) => each!([array, value].into_iter().chain(indices)),
                Self::Check { ok, failure } => match failure {
                    Failure::Assertion(_) => each!([ok]),
                    Failure::Sizes { sizes: [a, b], .. } | Failure::Bounds { index: a, size: b, .. } => each!([ok, a, b]),
                },
                Self::Loop { range, init, .. } => {
                    if let Some(Range { start, end }) = range {
                        each!([start, end]);
                    }
                    each!(init);
                }
                Self::Parallel(parallel) => {
                    for Range { start, end } in &$($mutable)? parallel.ranges {
                        each!([start, end]);
                    }
                    match &$($mutable)? parallel.sink {
                        Sink::Reduce(Combiner { neutral: values, .. })
                        | Sink::Scan(Combiner { neutral: values, .. })
                        | Sink::Scatter { bases: values, .. } => each!(values),
                        Sink::Hist { bins, combiner: Combiner { neutral, .. } } => {
                            each!([bins].into_iter().chain(neutral))
                        }
                        Sink::Map | Sink::Pack { .. } | Sink::Filter | Sink::Sort => {}
                    }
                }
            }
        }

        /// The blocks directly inside the operation.
        pub fn $blocks(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Block> {
            let blocks = match self {
                Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
                Self::Loop { body, .. } => [Some(body), None],
                Self::Parallel(parallel) => match &$($mutable)? **parallel {
                    Parallel { body, sink: Sink::Reduce(op) | Sink::Scan(op) | Sink::Hist { combiner: op, .. }, .. } => {
                        [Some(body), Some(&$($mutable)? op.block)]
                    }
                    Parallel { body, .. } => [Some(body), None],
                },
                _ => [None, None],
            };
            blocks.into_iter().flatten()
        }
    };
}

impl Op {
    accessors!(for_each_operand, blocks, Value, [*], []);
    accessors!(for_each_operand_mut, blocks_mut, &mut Value, [], [mut]);
}
