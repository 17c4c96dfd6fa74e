//! Decides which maps are computed where their elements are read.
//!
//! Readers are decided before what they read, so a chain fuses at once. The simplifier carries the decisions out.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::reads::{MANY, Uses, repetitions};
use super::{MAX_INPUTS, describe};
use crate::ir::Note;
use crate::ir::{Failure, Function, Op, Parallel, Prim, ScalarType, Sink, Value};
use crate::opt::cost::block_cost;
use crate::opt::dead::is_check;
use crate::opt::edit::Constants;
use crate::opt::outline::Outline;
use crate::opt::simplify::Requests;
use crate::opt::unroll::MAX_SPLIT_ELEMENTS;

/// How many levels of blocks fusion may put around a body. Deeper kernels take too long to write and to build.
const MAX_NESTING: usize = 128;
/// Writing an element to memory and reading it back is worth about this much work.
const MEMORY_COST: u64 = 16;
/// A private array is much dearer, since it spills from registers and is not shared between lanes.
const PRIVATE_MEMORY_COST: u64 = 400;

#[derive(Default)]
pub(in crate::opt) struct Decisions {
    pub requests: Requests,
    pub fused: Vec<Note>,
    /// Why each other map that is read stays.
    pub kept: Vec<Note>,
}

/// A map that fuses.
#[derive(Clone, Copy)]
struct Fused {
    /// The operation at whose own indices it will run; itself if it runs at others.
    home: usize,
    /// The outermost operation that it will run in, and the last node before which it will.
    root: usize,
    last: usize,
    nesting: usize,
    /// Whether its body will stand in several places or run several times for one element.
    is_copied: bool,
    /// Whether every element will still be computed.
    is_whole: bool,
}

/// All the loads of a map's results.
struct Reads<'a> {
    /// How often an element would be computed at each place that needs its own copy of the body.
    places: FxHashMap<(usize, &'a [Value]), u64>,
    at_own_indices: bool,
    on_host: bool,
    reader: usize,
    plan: Fused,
}

struct Planner<'a> {
    function: &'a Function,
    checks: &'a [bool],
    outline: &'a Outline<'a>,
    constants: Constants,
    uses: Uses,
    fused: FxHashMap<usize, Fused>,
    /// What each outermost operation reads, with all that has fused into it.
    inputs: FxHashMap<usize, FxHashSet<Value>>,
}

/// Why a map does not fuse. `None` means that a later round will tell.
type Obstacle = Option<String>;

pub(in crate::opt) fn plan_producers(function: &Function, checks: &[bool]) -> Decisions {
    let outline = Outline::of(&function.body, function.types.len());
    let (constants, uses) = (Constants::of(function), Uses::of(function, &outline));
    let mut planner = Planner {
        function,
        checks,
        outline: &outline,
        constants,
        uses,
        fused: FxHashMap::default(),
        inputs: FxHashMap::default(),
    };
    let mut decisions = Decisions::default();
    for (node, stmt) in outline.nodes.iter().map(|node| node.stmt).enumerate().rev() {
        let Some(map) = stmt.op.as_parallel().filter(|parallel| parallel.sink == Sink::Map) else { continue };
        if !stmt.results.iter().any(|array| planner.uses.loads.contains_key(array)) {
            continue;
        }
        let is_stored = stmt.results.iter().any(|array| planner.uses.stored.contains(array));
        let note = |text| Note { origin: stmt.origin.clone(), text: format!("{} {text}", describe(stmt, function)) };
        match planner.decide(node, map, is_stored) {
            Ok(reads) => {
                decisions.requests.fused.extend(&stmt.results);
                let shapes = map.body.results.iter().filter_map(|&given| planner.small_shape(given));
                decisions.requests.removed.extend(stmt.results.iter().copied().zip(shapes).filter(|_| !is_stored));
                let reader = outline.nodes[reads.reader].stmt;
                decisions.fused.push(note(match reads.plan.is_copied {
                    true => "is cheap, so it is computed again wherever it is read".into(),
                    false => format!("is fused into {} at {}", describe(reader, function), reader.origin),
                }));
                planner.fused.insert(node, reads.plan);
            }
            Err(obstacle) => decisions.kept.extend(obstacle.map(|why| note(format!("is not fused: {why}")))),
        }
    }
    decisions.fused.reverse();
    decisions.kept.reverse();
    decisions
}

fn refuse<T>(why: &str) -> Result<T, Obstacle> {
    Err(Some(why.into()))
}

impl<'a> Planner<'a> {
    fn decide(&mut self, node: usize, map: &Parallel, is_stored: bool) -> Result<Reads<'a>, Obstacle> {
        if map.body.results.iter().any(|&given| self.small_shape(given).is_none()) {
            return refuse("each of its elements is a whole array");
        }
        let is_trivial = self.is_trivial(map);
        if is_stored && !is_trivial {
            return refuse("it is needed whole in memory");
        }
        let mut reads = self.reads(node, map, is_trivial)?;
        let times = reads.places.values().fold(u64::from(is_stored), |total, &times| total.saturating_add(times));
        reads.plan.is_copied = times > 1;
        reads.plan.is_whole &= reads.at_own_indices && times == 1;
        if !reads.at_own_indices || times > 1 {
            reads.plan.home = node;
        }
        if !is_trivial {
            self.expect_gain(node, map, &reads, times)?;
        }
        let must_run =
            |op: &Op| is_check(op, self.checks) && !matches!(op, Op::Check { failure: Failure::Bounds { .. }, .. });
        if map.body.any(&must_run) && !(reads.plan.is_whole && self.runs_to_its_end(node)) {
            return refuse("its assertions must run for every element");
        }
        let free = map.body.free_values();
        let overwrites = free.iter().filter_map(|array| self.uses.overwrites.get(array));
        if overwrites
            .filter_map(|nodes| nodes.get(nodes.partition_point(|&other| other < node)))
            .any(|&other| other <= reads.plan.last)
        {
            return refuse("an array that it reads could no longer be changed in place");
        }
        self.add_inputs(node, reads.plan.root, free)?;
        Ok(reads)
    }

    /// The shape of a scalar, of a literal, or of a short constant map of scalars.
    fn small_shape(&self, value: Value) -> Option<Vec<usize>> {
        let rank = usize::from(self.function.type_of(value).rank);
        let shape = match self.outline.maker(value).map(|node| &self.outline.nodes[node].stmt.op) {
            _ if rank == 0 => Vec::new(),
            Some(Op::Literal { shape, .. }) => shape.clone(),
            Some(Op::Parallel(map)) if map.sink == Sink::Map && map.ranges.len() == rank => map
                .ranges
                .iter()
                .map(|&range| usize::try_from(self.constants.count(&[range])?).ok())
                .collect::<Option<_>>()?,
            _ => return None,
        };
        (shape.iter().fold(1usize, |count, &size| count.saturating_mul(size)) <= MAX_SPLIT_ELEMENTS).then_some(shape)
    }

    fn expect_gain(&self, node: usize, map: &Parallel, reads: &Reads, times: u64) -> Result<(), Obstacle> {
        let is_private = self.outline.nodes[node].is_nested;
        let Some(cost) = block_cost(&map.body, &self.constants) else {
            // Other kernels may run a body twice, or give its inner reduce too few work-items.
            let home = self.outline.nodes[reads.plan.home].stmt.op.as_parallel();
            let into_map = reads.plan.home == reads.plan.root && home.is_some_and(|home| home.sink == Sink::Map);
            let has_reduce = map.body.any(&|op| op.as_parallel().is_some());
            // A reader that itself runs at other indices may run more often than it has elements.
            let is_exact = times == 1 && reads.at_own_indices && !self.fused.contains_key(&reads.plan.home);
            if is_exact && (is_private || into_map || !has_reduce) {
                return Ok(());
            }
            return refuse("its body holds a loop or a call, which outweighs storing the result");
        };
        let allowed = if is_private { PRIVATE_MEMORY_COST } else { MEMORY_COST };
        match times {
            0 | 1 => Ok(()),
            MANY => refuse("each element may be read many times"),
            // The host's floats may differ from the device's in their last bits.
            _ if (times - 1).saturating_mul(cost) <= allowed && !reads.on_host => Ok(()),
            _ => refuse(&format!("each element would be computed {times} times")),
        }
    }

    fn reads(&self, node: usize, map: &Parallel, is_trivial: bool) -> Result<Reads<'a>, Obstacle> {
        let nodes = &self.outline.nodes;
        let plan = Fused { home: node, root: node, last: node, nesting: 0, is_copied: false, is_whole: true };
        let mut reads =
            Reads { places: FxHashMap::default(), at_own_indices: true, on_host: false, reader: node, plan };
        for &load in nodes[node].stmt.results.iter().filter_map(|array| self.uses.loads.get(array)).flatten() {
            let Op::Load(access) = &nodes[load].stmt.op else { continue };
            let indices = &access.indices[..map.ranges.len()];
            let between: SmallVec<[_; 6]> = self.outline.ancestors(load).take_while(|&outer| outer > node).collect();
            if !is_trivial
                && between
                    .iter()
                    .any(|&outer| !nodes[outer].is_nested && matches!(nodes[outer].stmt.op, Op::Loop { .. }))
            {
                return refuse("it is read in a loop of the host");
            }
            reads.on_host |= !nodes[load].is_nested;
            reads.reader =
                between.iter().copied().rfind(|&outer| nodes[outer].stmt.op.as_parallel().is_some()).unwrap_or(load);
            let own_reader = between
                .first()
                .copied()
                .filter(|&reader| between.len() == 1 && self.is_at_own_indices(indices, reader, map));
            let (mut nesting, mut last) = (if own_reader.is_some() { 0 } else { between.len() + 1 }, load);
            if nesting > MAX_NESTING {
                return refuse(&format!("it is read inside more than {MAX_NESTING} levels of blocks"));
            }
            reads.plan.root = reads.reader;
            for outer in between.iter().filter_map(|outer| self.fused.get(outer)) {
                (nesting, last) = (nesting + outer.nesting, last.max(outer.last));
                reads.plan.root = outer.root;
                if outer.is_copied || nesting > MAX_NESTING {
                    return Err(None);
                }
            }
            (reads.plan.nesting, reads.plan.last) = (reads.plan.nesting.max(nesting), reads.plan.last.max(last));
            if let Some(reader) = own_reader {
                let fused = self.fused.get(&reader);
                reads.plan.home = fused.map_or(reader, |fused| fused.home);
                reads.plan.is_whole &= fused.is_none_or(|fused| fused.is_whole);
                reads.places.insert((reads.plan.home, &[]), 1);
            } else {
                reads.at_own_indices = false;
                let times = repetitions(indices, &between, self.outline, &self.constants);
                reads.places.insert((between.first().copied().unwrap_or(node), indices), times);
            }
        }
        Ok(reads)
    }

    fn is_at_own_indices(&self, indices: &[Value], reader: usize, map: &Parallel) -> bool {
        let reader = self.outline.nodes[reader].stmt.op.as_parallel();
        reader.is_some_and(|reader| reader.ranges == map.ranges && reader.body.params == indices)
    }

    /// Whether all that follows a statement in its block runs too.
    fn runs_to_its_end(&self, node: usize) -> bool {
        let parent = self.outline.nodes[node].parent.map(|parent| &self.outline.nodes[parent].stmt.op);
        !matches!(parent, Some(Op::Loop { body, .. }) if body.has_exit())
    }

    /// Whether an element costs no more than loading it: a constant, an index, or one load and a conversion.
    fn is_trivial(&self, map: &Parallel) -> bool {
        let (mut loads, mut on_indices, mut on_values) = (0, 0, 0);
        for stmt in &map.body.stmts {
            match &stmt.op {
                Op::Prim(Prim::Convert(_) | Prim::Reinterpret(_), _) => {}
                Op::Prim(prim, args)
                    if prim.is_approximate()
                        || (matches!(prim, Prim::Div | Prim::Rem) && self.constants.get(args[1]).is_none()) =>
                {
                    return false;
                }
                Op::Prim(_, args) if loads == 0 && self.function.type_of(args[0]).scalar == ScalarType::I64 => {
                    on_indices += 1
                }
                Op::Prim(..) => on_values += 1,
                Op::Load(access) => {
                    // A transposed copy is made for its layout.
                    let axes = access
                        .indices
                        .iter()
                        .filter_map(|index| map.body.params.iter().position(|param| param == index));
                    loads += if axes.is_sorted() { 1 } else { 2 };
                }
                _ => return false,
            }
        }
        loads + on_values <= 1 && on_indices <= 4 * map.ranges.len()
    }

    /// Counts what a map reads among the inputs of the kernel that it joins.
    fn add_inputs(&mut self, node: usize, root: usize, mut free: Vec<Value>) -> Result<(), Obstacle> {
        let (nodes, constants) = (&self.outline.nodes, &self.constants);
        if nodes[node].is_nested {
            return Ok(());
        }
        let is_variable = |value: &Value| constants.get(*value).is_none();
        let inputs = self
            .inputs
            .entry(root)
            .or_insert_with(|| nodes[root].stmt.inputs().into_iter().filter(is_variable).collect());
        free.retain(|value| is_variable(value) && !inputs.contains(value));
        let gone = nodes[node].stmt.results.iter().filter(|array| inputs.contains(array)).count();
        if free.len() > gone && inputs.len() + free.len() - gone > MAX_INPUTS {
            return refuse(&format!("the kernel would read more than {MAX_INPUTS} arrays and scalars"));
        }
        nodes[node].stmt.results.iter().for_each(|array| _ = inputs.remove(array));
        inputs.extend(free);
        Ok(())
    }
}
