//! Where each array is used, and how often a load at `indices` reads one element.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::ir::{Function, Op, Prim, Range, Sink, Value};
use crate::opt::edit::Constants;
use crate::opt::outline::Outline;

/// A count that grows with the input.
pub(super) const MANY: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Uses {
    /// The nodes that load each array.
    pub loads: FxHashMap<Value, Vec<usize>>,
    /// Arrays that are also needed whole.
    pub stored: FxHashSet<Value>,
    /// The nodes, in order, that may write in each array's memory if nothing reads it afterward.
    pub overwrites: FxHashMap<Value, Vec<usize>>,
}

impl Uses {
    pub fn of(function: &Function, outline: &Outline) -> Self {
        let mut uses = Self::default();
        let is_array = |value: &&Value| function.type_of(**value).is_array();
        uses.stored.extend(function.body.results.iter().filter(is_array));
        for (node, op) in outline.nodes.iter().map(|node| &node.stmt.op).enumerate() {
            let overwritten = match op {
                Op::Load(access) => {
                    uses.loads.entry(access.array).or_default().push(node);
                    continue;
                }
                Op::Update(access, _) => std::slice::from_ref(&access.array),
                Op::Loop { init, .. } => init,
                Op::Parallel(parallel) if let Sink::Scatter { bases } = &parallel.sink => bases,
                _ => &[],
            };
            overwritten.iter().filter(is_array).for_each(|&array| uses.overwrites.entry(array).or_default().push(node));
            op.for_each_operand(|value| uses.stored.extend([&value].into_iter().filter(is_array)));
            uses.stored.extend(op.blocks().flat_map(|block| &block.results).filter(is_array));
        }
        uses
    }
}

/// How many times a load reads one element, given the loops and operations `between` it and the array's definition.
///
/// An index that walks with a range visits other elements, so that range does not repeat any. An index that comes
/// from data may.
pub(super) fn repetitions(indices: &[Value], between: &[usize], outline: &Outline, constants: &Constants) -> u64 {
    let mut open: SmallVec<[(Value, u64); 6]> = SmallVec::new();
    for &node in between {
        let (indices, ranges): (&[Value], &[Range]) = match &outline.nodes[node].stmt.op {
            Op::Loop { range: None, .. } => return MANY,
            Op::Loop { range, body, .. } => (&body.params, range.as_slice()),
            Op::Parallel(parallel) => (&parallel.body.params, &parallel.ranges),
            _ => continue,
        };
        open.extend(
            indices.iter().zip(ranges).map(|(&index, &range)| (index, constants.count(&[range]).unwrap_or(MANY))),
        );
    }
    for &index in indices {
        let mut walk =
            Walk { outline, first: between.last().copied().unwrap_or(usize::MAX), leaves: SmallVec::new(), strides: 1 };
        if !walk.follow(index, 5) {
            continue;
        }
        for _ in 0..walk.strides {
            let walked = (0..open.len()).filter(|&k| walk.leaves.contains(&open[k].0));
            if let Some(longest) = walked.max_by_key(|&k| open[k].1) {
                open.swap_remove(longest);
            }
        }
    }
    open.iter().fold(1, |product, range| product.saturating_mul(range.1.max(1)))
}

/// Takes an index apart into the values that it moves with.
struct Walk<'a> {
    outline: &'a Outline<'a>,
    /// Values from before this node are the same throughout.
    first: usize,
    leaves: SmallVec<[Value; 6]>,
    /// How many ranges the index can tell apart: `i * w + j` has two strides.
    strides: usize,
}

impl Walk<'_> {
    fn follow(&mut self, value: Value, depth: u32) -> bool {
        let Some(node) = self.outline.maker(value).filter(|&node| node >= self.first) else {
            self.leaves.push(value);
            return true;
        };
        match &self.outline.nodes[node].stmt.op {
            Op::Prim(prim @ (Prim::Add | Prim::Sub | Prim::Neg | Prim::Mul | Prim::Min | Prim::Max), args)
                if depth > 0 =>
            {
                self.strides += usize::from(*prim == Prim::Mul);
                args.iter().all(|&arg| self.follow(arg, depth - 1))
            }
            _ => false,
        }
    }
}
