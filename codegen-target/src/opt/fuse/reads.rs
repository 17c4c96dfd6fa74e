//! Where each array is used, and how often a load reads one element.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::ir::{Function, Op, Parallel, Prim, Sink, Value};
use crate::opt::edit::Constants;
use crate::opt::outline::Outline;

/// A count that grows with the input.
pub(super) const MANY: u64 = u64::MAX;
/// An index is followed through this many operations, which is enough for `min(max(i * w + j, 0), n - 1)`.
const MAX_INDEX_DEPTH: u32 = 5;

#[derive(Default)]
pub(super) struct Uses {
    /// The nodes that load each array.
    pub loads: FxHashMap<Value, Vec<usize>>,
    /// Arrays that are also needed whole.
    pub stored: FxHashSet<Value>,
    /// The nodes, in order, that may write in each array's memory if nothing reads it afterward.
    overwrites: FxHashMap<Value, Vec<usize>>,
}

impl Uses {
    pub fn of(function: &Function, outline: &Outline) -> Self {
        let mut uses = Self::default();
        let is_array = |value: &&Value| function.type_of(**value).is_array();
        uses.stored.extend(function.body.results.iter().filter(is_array));
        for node in 0..outline.nodes.len() {
            let op = outline.op(node);
            let overwritten = match op {
                Op::Load(access) => {
                    uses.loads.entry(access.array).or_default().push(node);
                    continue;
                }
                Op::Update(access, _) => std::slice::from_ref(&access.array),
                Op::Loop { init, .. } => init,
                Op::Parallel(parallel) if let Sink::Scatter { bases, .. } = &parallel.sink => bases,
                _ => &[],
            };
            // The host keeps a region's stores from its body's loads, so the stores count as coming after them.
            let position = if op.stores_region() { outline.nodes[node].end } else { node };
            for &array in overwritten.iter().filter(is_array) {
                uses.overwrites.entry(array).or_default().push(position);
            }
            op.for_each_operand(|value| {
                if function.type_of(value).is_array() {
                    uses.stored.insert(value);
                }
            });
            uses.stored.extend(op.blocks().flat_map(|block| &block.results).filter(is_array));
        }
        uses
    }

    /// Whether one of the nodes `first..=last` may write in an array's memory.
    pub fn is_overwritten(&self, array: Value, first: usize, last: usize) -> bool {
        let Some(nodes) = self.overwrites.get(&array) else { return false };
        nodes.get(nodes.partition_point(|&node| node < first)).is_some_and(|&node| node <= last)
    }
}

/// A range between a load and the definition of its array.
struct Enclosing {
    index: Value,
    trips: u64,
}

/// How many times a load reads one element, given the nodes `between` it and the array's definition, innermost first.
///
/// An index that walks with a range visits other elements, so that range does not repeat any. An index that comes
/// from data may. So does `2 * x + t` if `t` has more than two values, which release 0.1.0 did not `count_overlaps` for.
pub(super) fn repetitions(
    indices: &[Value],
    between: &[usize],
    outline: &Outline,
    constants: &Constants,
    count_overlaps: bool,
) -> u64 {
    let mut repeating: SmallVec<[Enclosing; 6]> = SmallVec::new();
    for &node in between {
        let op = outline.op(node);
        if let Op::Loop { range: None, .. } = op {
            return MANY;
        }
        // One run of the body serves all of an axis that is picked from.
        let picked = op.as_parallel().and_then(Parallel::picks).map(|picks| op.indices()[picks.axis]);
        for (&index, &range) in op.indices().iter().zip(op.ranges()).filter(|(index, _)| Some(**index) != picked) {
            repeating.push(Enclosing { index, trips: constants.count(&[range]).unwrap_or(MANY) });
        }
    }
    let first_varying = between.last().copied().unwrap_or(usize::MAX);
    let mut overlaps = 1u64;
    for &index in indices {
        let mut parts =
            IndexParts { outline, constants, first_varying, leaves: SmallVec::new(), factors: SmallVec::new() };
        if !parts.follow(index, MAX_INDEX_DEPTH) {
            continue;
        }
        // The longest range is taken to have the factor, and the next to fill the gaps that it leaves.
        for gap in [MANY].into_iter().chain(parts.factors.iter().copied()) {
            let walked = (0..repeating.len()).filter(|&range| parts.leaves.contains(&repeating[range].index));
            if let Some(longest) = walked.max_by_key(|&range| repeating[range].trips) {
                let Enclosing { trips, .. } = repeating.swap_remove(longest);
                if count_overlaps && trips != MANY {
                    overlaps = overlaps.saturating_mul(trips.div_ceil(gap).max(1));
                }
            }
        }
    }
    repeating.iter().fold(overlaps, |product, range| product.saturating_mul(range.trips.max(1)))
}

/// Takes an index apart into the values that it moves with.
struct IndexParts<'a> {
    outline: &'a Outline<'a>,
    constants: &'a Constants,
    /// Values from before this node are the same throughout.
    first_varying: usize,
    leaves: SmallVec<[Value; 6]>,
    /// The factor of each product, by which the index can tell one more range apart. One that is no constant is [`MANY`].
    factors: SmallVec<[u64; 2]>,
}

impl IndexParts<'_> {
    /// Whether the value is plain arithmetic on its leaves.
    fn follow(&mut self, value: Value, depth: u32) -> bool {
        use Prim::{Add, Max, Min, Mul, Neg, Sub};
        let Some(node) = self.outline.defining_node(value).filter(|&node| node >= self.first_varying) else {
            self.leaves.push(value);
            return true;
        };
        match self.outline.op(node) {
            Op::Prim(prim @ (Add | Sub | Neg | Mul | Min | Max), args) if depth > 0 => {
                if *prim == Mul {
                    let factor = args.iter().find_map(|&arg| self.constants.integer(arg));
                    self.factors.push(factor.map_or(MANY, |factor| factor.unsigned_abs().max(1) as u64));
                }
                args.iter().all(|&arg| self.follow(arg, depth - 1))
            }
            _ => false,
        }
    }
}
