//! Producer-consumer fusion: decides which maps are computed where their elements are read.
//!
//! ```text
//! let a = map i in 0..n { x[i] * 2.0 };
//! reduce(+) i in 0..n { a[i] }              becomes    reduce(+) i in 0..n { x[i] * 2.0 }
//! ```
//!
//! A map fuses if that computes no element twice, or if computing it again costs less than the memory would. It must
//! also keep its assertions, and not stand in the way of an update in place.
//!
//! Readers are decided before what they read, so a chain fuses at once. The simplifier carries the decisions out.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::reads::{MANY, Uses, repetitions};
use super::{MAX_INPUTS, describe};
use crate::analysis::{Extent, ShapeRule, contractions};
use crate::ir::{Function, Note, Op, Parallel, Prim, ScalarType, Sink, Value};
use crate::opt::cost::constant_cost;
use crate::opt::dead::may_assert;
use crate::opt::edit::Constants;
use crate::opt::outline::Outline;
use crate::opt::short_axes::most_reads;
use crate::opt::simplify::Requests;
use crate::opt::unroll::MAX_SPLIT_ELEMENTS;

/// How many levels of blocks fusion may put around a body. Deeper kernels take too long to write and to build.
const MAX_NESTING: usize = 128;
/// Writing an element to memory and reading it back is worth this much work: a load, an `exp` and three additions.
const MEMORY_COST: u64 = 16;
/// A private array costs much more, since it spills from registers and is not shared between lanes.
const PRIVATE_MEMORY_COST: u64 = 400;
/// A padded copy whose elements are read this often is worth storing, so that its readers have no edges. Timed with
/// non-local means.
const LEAST_READS_OF_PADDING: u64 = 96;
/// A view such as a crop, a flip or a clamp takes up to this many operations for each index.
const MAX_VIEW_OPERATIONS: usize = 4;

#[derive(Default)]
pub(in crate::opt) struct Decisions {
    pub requests: Requests,
    pub fused: Vec<Note>,
    /// Why each other map that is read stays.
    pub kept: Vec<Note>,
}

/// Where the body of a map that fuses will run, in terms of the outline's nodes.
#[derive(Clone, Copy)]
struct Placement {
    /// The operation at whose own indices it will run. That is the map itself if it runs at other indices.
    indexed_by: usize,
    /// The outermost operation that it will run in.
    kernel: usize,
    /// The last load that it will run for.
    last_load: usize,
    /// How many levels of blocks will be put around it.
    nesting: usize,
    /// Whether it will stand in several places or run several times for one element.
    is_copied: bool,
    /// Whether every element will still be computed.
    is_whole: bool,
}

/// All the loads of a map's results.
struct Reads {
    /// How often an element would be computed.
    times: u64,
    /// Whether each load is directly in an operation over the map's ranges, and at its indices.
    are_at_own_indices: bool,
    some_on_host: bool,
    /// The node that a note names as the reader.
    reader: usize,
    placement: Placement,
}

/// Why a map does not fuse.
enum Obstacle {
    Reason(String),
    /// A reader is itself about to be copied or moved, and a later round will tell.
    TooEarly,
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, Obstacle> {
    Err(Obstacle::Reason(reason.into()))
}

struct Planner<'a> {
    function: &'a Function,
    /// Whether each helper holds a check.
    checks: &'a [bool],
    has_later_rules: bool,
    outline: &'a Outline<'a>,
    constants: Constants,
    uses: Uses,
    fused: FxHashMap<usize, Placement>,
    /// What each outermost operation reads, with all that has fused into it.
    inputs: FxHashMap<usize, FxHashSet<Value>>,
    decisions: Decisions,
}

/// Release 0.1.0 lacked three rules: that a matrix product of a constant length is treated as one of any length, that
/// the taps of a downsampling filter overlap, and that padding may be worth storing. They apply with `has_later_rules`.
pub(in crate::opt) fn plan_producers(function: &Function, checks: &[bool], has_later_rules: bool) -> Decisions {
    let outline = Outline::of(&function.body, function.types.len());
    let mut planner = Planner {
        function,
        checks,
        has_later_rules,
        outline: &outline,
        constants: Constants::of(function),
        uses: Uses::of(function, &outline),
        fused: FxHashMap::default(),
        inputs: FxHashMap::default(),
        decisions: Decisions::default(),
    };
    for node in (0..outline.nodes.len()).rev() {
        if let Some(map @ Parallel { sink: Sink::Map, .. }) = outline.op(node).as_parallel() {
            planner.plan(node, map);
        }
    }
    let mut decisions = planner.decisions;
    decisions.fused.reverse();
    decisions.kept.reverse();
    decisions
}

impl Planner<'_> {
    fn plan(&mut self, node: usize, map: &Parallel) {
        let function = self.function;
        let stmt = self.outline.nodes[node].stmt;
        if !stmt.results.iter().any(|array| self.uses.loads.contains_key(array)) {
            return;
        }
        let note = |text| Note { origin: stmt.origin.clone(), text: format!("{} {text}", describe(stmt, function)) };
        let is_stored = stmt.results.iter().any(|array| self.uses.stored.contains(array));
        let shapes: Option<Vec<_>> = map.body.results.iter().map(|&given| self.small_shape(given)).collect();
        let decision = match shapes {
            Some(_) => self.decide(node, map, is_stored),
            None => refuse("each of its elements is a whole array"),
        };
        let reads = match decision {
            Ok(reads) => reads,
            Err(Obstacle::Reason(reason)) => return self.decisions.kept.push(note(format!("is not fused: {reason}"))),
            Err(Obstacle::TooEarly) => return,
        };
        self.fused.insert(node, reads.placement);
        self.decisions.requests.fused.extend(&stmt.results);
        if !is_stored {
            self.decisions.requests.removed.extend(stmt.results.iter().copied().zip(shapes.into_iter().flatten()));
        }
        let reader = self.outline.nodes[reads.reader].stmt;
        self.decisions.fused.push(note(if reads.placement.is_copied {
            "is cheap, so it is computed again wherever it is read".into()
        } else {
            format!("is fused into {} at {}", describe(reader, function), reader.origin)
        }));
    }

    fn decide(&mut self, node: usize, map: &Parallel, is_stored: bool) -> Result<Reads, Obstacle> {
        if map.picks().is_some() {
            return refuse("it computes all the elements along its short axis together");
        }
        let is_trivial = self.is_trivial(map);
        if is_stored && !is_trivial {
            return refuse("it is needed whole in memory");
        }
        let mut reads = self.reads(node, map, is_trivial)?;
        reads.times = reads.times.saturating_add(is_stored.into());
        reads.placement.is_copied = reads.times > 1;
        reads.placement.is_whole &= reads.are_at_own_indices && reads.times == 1;
        if !reads.are_at_own_indices || reads.placement.is_copied {
            reads.placement.indexed_by = node;
        }
        if !is_trivial {
            self.expect_gain(node, map, &reads)?;
        } else if self.is_padding_worth_storing(node, map, &reads) {
            return refuse(format!("its indices would be clamped {} times for each element", reads.times));
        }
        let must_run = |op: &Op| may_assert(op, self.checks);
        if map.body.any(&must_run) && !(reads.placement.is_whole && self.runs_to_its_end(node)) {
            return refuse("its assertions must run for every element");
        }
        let inputs = map.body.free_values();
        if inputs.iter().any(|&array| self.uses.is_overwritten(array, node, reads.placement.last_load)) {
            return refuse("an array that it reads could no longer be changed in place");
        }
        self.add_inputs(node, reads.placement.kernel, inputs)?;
        Ok(reads)
    }

    /// The shape of a scalar, of a literal, or of a short constant map of scalars.
    fn small_shape(&self, value: Value) -> Option<Vec<usize>> {
        let rank = usize::from(self.function.type_of(value).rank);
        if rank == 0 {
            return Some(Vec::new());
        }
        let op = self.outline.op(self.outline.defining_node(value)?);
        if !matches!(op, Op::Literal { .. }) && op.as_parallel()?.sink != Sink::Map {
            return None;
        }
        let constant = |extent: Extent| match extent {
            Extent::Constant(size) => Some(size),
            Extent::Count(range) => usize::try_from(self.constants.count(&[range])?).ok(),
            Extent::Value(_) | Extent::Product(_) => None,
        };
        let shape: Vec<usize> = ShapeRule::of(op, 0)?.leading.into_iter().map(constant).collect::<Option<_>>()?;
        let elements = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        (shape.len() == rank && elements <= MAX_SPLIT_ELEMENTS).then_some(shape)
    }

    fn is_padding_worth_storing(&self, node: usize, map: &Parallel, reads: &Reads) -> bool {
        let is_clamp = |op: &Op| matches!(op, Op::Prim(Prim::Min | Prim::Max, _));
        let is_padding = map.body.any(&is_clamp) && map.body.any(&|op| matches!(op, Op::Load(_)));
        self.has_later_rules
            && is_padding
            && !self.outline.nodes[node].is_nested
            && (LEAST_READS_OF_PADDING..MANY).contains(&reads.times)
    }

    /// Refuses a map whose fusion would take longer than storing it.
    fn expect_gain(&self, node: usize, map: &Parallel, reads: &Reads) -> Result<(), Obstacle> {
        let is_private = self.outline.nodes[node].is_nested;
        let trips = |range| self.constants.count(&[range]);
        let needs_tiles = || {
            self.has_later_rules && !is_private && !contractions(&map.body.params, &map.body.stmts, trips).is_empty()
        };
        let Some(cost) = constant_cost(&map.body.stmts, &self.constants).filter(|_| !needs_tiles()) else {
            let Placement { indexed_by, kernel, .. } = reads.placement;
            // Other kernels may run a body twice, or give its inner reduce too few work-items.
            let is_into_map =
                indexed_by == kernel && self.outline.op(kernel).as_parallel().is_some_and(|it| it.sink == Sink::Map);
            let has_reduce = map.body.any(&|op| op.as_parallel().is_some());
            // A reader that itself runs at other indices may run more often than it has elements.
            let runs_once = reads.times == 1 && reads.are_at_own_indices && !self.fused.contains_key(&indexed_by);
            if runs_once && (is_private || is_into_map || !has_reduce) {
                return Ok(());
            }
            return refuse("its body holds a loop or a call, which outweighs storing the result");
        };
        let saved = if is_private { PRIVATE_MEMORY_COST } else { MEMORY_COST };
        match reads.times {
            0 | 1 => Ok(()),
            MANY => refuse("each element may be read many times"),
            // The host's floats may differ from the device's in their last bits.
            times if (times - 1).saturating_mul(cost) <= saved && !reads.some_on_host => Ok(()),
            times => refuse(format!("each element would be computed {times} times")),
        }
    }

    fn reads(&self, node: usize, map: &Parallel, is_trivial: bool) -> Result<Reads, Obstacle> {
        let outline = self.outline;
        let placement =
            Placement { indexed_by: node, kernel: node, last_load: node, nesting: 0, is_copied: false, is_whole: true };
        let mut reads = Reads { times: 0, are_at_own_indices: true, some_on_host: false, reader: node, placement };
        // Loads in one block at the same indices share one copy of the body.
        let mut times_by_copy: FxHashMap<(usize, &[Value]), u64> = FxHashMap::default();
        for &load in outline.nodes[node].stmt.results.iter().filter_map(|array| self.uses.loads.get(array)).flatten() {
            let Op::Load(access) = outline.op(load) else { continue };
            let indices = &access.indices[..map.ranges.len()];
            let between: SmallVec<[_; 6]> = outline.ancestors(load).take_while(|&outer| outer > node).collect();
            let is_host_loop =
                |&outer: &usize| !outline.nodes[outer].is_nested && matches!(outline.op(outer), Op::Loop { .. });
            if !is_trivial && between.iter().any(is_host_loop) {
                return refuse("it is read in a loop of the host");
            }
            reads.some_on_host |= !outline.nodes[load].is_nested;
            reads.reader = between.iter().copied().rfind(|&it| outline.op(it).as_parallel().is_some()).unwrap_or(load);
            reads.placement.kernel = reads.reader;
            if let [reader] = between[..]
                && self.is_at_own_indices(indices, reader, map)
            {
                self.place(&mut reads.placement, load, &between, 0)?;
                let of_reader = self.fused.get(&reader);
                reads.placement.indexed_by = of_reader.map_or(reader, |it| it.indexed_by);
                reads.placement.is_whole &= of_reader.is_none_or(|it| it.is_whole);
                times_by_copy.insert((reads.placement.indexed_by, &[]), 1);
            } else {
                // One more level is the branch that guards the body against indices out of bounds.
                self.place(&mut reads.placement, load, &between, between.len() + 1)?;
                reads.are_at_own_indices = false;
                let times = repetitions(indices, &between, outline, &self.constants, self.has_later_rules);
                times_by_copy.insert((between.first().copied().unwrap_or(node), indices), times);
            }
        }
        reads.times = match outline.op(reads.reader).as_parallel().and_then(Parallel::picks) {
            Some(_) => {
                most_reads(times_by_copy.iter().map(|((_, indices), times)| (*indices, *times)), &self.constants)
            }
            None => times_by_copy.into_values().fold(0, u64::saturating_add),
        };
        Ok(reads)
    }

    /// Extends a placement to one load, following the maps around that load to where they will run themselves.
    fn place(&self, placement: &mut Placement, load: usize, between: &[usize], levels: usize) -> Result<(), Obstacle> {
        if levels > MAX_NESTING {
            return refuse(format!("it is read inside more than {MAX_NESTING} levels of blocks"));
        }
        let mut nesting = levels;
        placement.last_load = placement.last_load.max(load);
        for outer in between.iter().filter_map(|outer| self.fused.get(outer)) {
            nesting += outer.nesting;
            placement.last_load = placement.last_load.max(outer.last_load);
            placement.kernel = outer.kernel;
            if outer.is_copied || nesting > MAX_NESTING {
                return Err(Obstacle::TooEarly);
            }
        }
        placement.nesting = placement.nesting.max(nesting);
        Ok(())
    }

    fn is_at_own_indices(&self, indices: &[Value], reader: usize, map: &Parallel) -> bool {
        let reader = self.outline.op(reader).as_parallel();
        reader.is_some_and(|reader| reader.ranges == map.ranges && reader.body.params == indices)
    }

    /// Whether all that follows a statement in its block runs too.
    fn runs_to_its_end(&self, node: usize) -> bool {
        let parent = self.outline.nodes[node].parent.map(|parent| self.outline.op(parent));
        !matches!(parent, Some(Op::Loop { body, .. }) if body.has_exit())
    }

    /// Whether an element costs no more than loading it: a constant, an index, or one load and a conversion.
    fn is_trivial(&self, map: &Parallel) -> bool {
        let mut loads = 0;
        let mut on_indices = 0;
        let mut on_values = 0;
        for stmt in &map.body.stmts {
            match &stmt.op {
                Op::Prim(Prim::Convert(_) | Prim::Reinterpret(_), _) => {}
                Op::Prim(prim, _) if prim.is_approximate() => return false,
                Op::Prim(Prim::Div | Prim::Rem, args) if self.constants.get(args[1]).is_none() => return false,
                Op::Prim(_, args) if loads == 0 && self.function.type_of(args[0]).scalar == ScalarType::I64 => {
                    on_indices += 1;
                }
                Op::Prim(..) => on_values += 1,
                Op::Load(access) => {
                    let axis_of = |index| map.body.params.iter().position(|param| param == index);
                    // A transposed copy is made for its layout.
                    if !access.indices.iter().filter_map(axis_of).is_sorted() {
                        return false;
                    }
                    loads += 1;
                }
                _ => return false,
            }
        }
        loads + on_values <= 1 && on_indices <= MAX_VIEW_OPERATIONS * map.ranges.len()
    }

    /// Counts what a map reads among the inputs of the kernel that it joins.
    fn add_inputs(&mut self, node: usize, kernel: usize, mut added: Vec<Value>) -> Result<(), Obstacle> {
        let nodes = &self.outline.nodes;
        if nodes[node].is_nested {
            return Ok(());
        }
        let is_variable = |value: &Value| self.constants.get(*value).is_none();
        let own_inputs = || nodes[kernel].stmt.inputs().into_iter().filter(is_variable).collect();
        let inputs = self.inputs.entry(kernel).or_insert_with(own_inputs);
        added.retain(|value| is_variable(value) && !inputs.contains(value));
        let replaced = &nodes[node].stmt.results;
        let removed = replaced.iter().filter(|array| inputs.contains(array)).count();
        if added.len() > removed && inputs.len() + added.len() - removed > MAX_INPUTS {
            return refuse(format!("the kernel would read more than {MAX_INPUTS} arrays and scalars"));
        }
        for array in replaced {
            inputs.remove(array);
        }
        inputs.extend(added);
        Ok(())
    }
}
