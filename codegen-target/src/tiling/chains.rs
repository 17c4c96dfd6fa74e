//! Finds the chains of a block: a last map, and the maps before it whose arrays only the chain reads.
//!
//! A chain grows greedily from its last map. A producer joins if all of its readers have, and some tile still saves
//! about as much. Small producers, such as a row's maximum, save nothing themselves but lead on to large ones. So the
//! chain ends with the last producer that made a difference.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Tiler, strips};
use crate::analysis::WindowFinder;
use crate::host_ir::Expr;
use crate::ir::{Block, Failure, Function, Op, Parallel, Sink, Stmt, Value};
use crate::opt::is_check;
use crate::schedule::TileChoice;
use crate::spec::{Pipeline, Window};

/// A kernel of more stages takes too long to build. A guess.
pub(super) const MOST_STAGES: usize = 8;
/// The most producers that are tried for one chain, which keeps the time linear.
const MOST_TRIES: usize = 2 * MOST_STAGES;
/// The most arrays and scalars that a chain may read. Devices allow 1024 bytes of arguments.
const MOST_INPUTS: usize = 48;
/// A producer makes a difference if it saves this share of the chain's time, and may join if it loses less.
const NOTICEABLE_SHARE: f64 = 0.04;
/// An axis of this constant length counts as one whose length only a call knows.
const LEAST_HUGE_AXIS: i64 = 1 << 10;

/// Maps to run a tile at a time.
pub(super) struct Chain {
    /// Their positions in the block, in order.
    pub members: Vec<usize>,
    /// The arrays of theirs that the rest of the block may use.
    pub results: Vec<Value>,
    /// Its scalars are numbered as the function's values.
    pub pipeline: Pipeline,
    /// With none, the host runs it in strips.
    pub choice: Option<TileChoice>,
}

impl Chain {
    pub fn last(&self) -> usize {
        *self.members.last().expect("a chain has members")
    }
}

pub(super) struct Chains<'a> {
    tiler: &'a Tiler<'a>,
    function: &'a Function,
    stmts: &'a [Stmt],
    /// The position of the statement that gives each array.
    makers: FxHashMap<Value, usize>,
    /// The positions of the statements that use each array. The end of the block stands for its results.
    users: FxHashMap<Value, Vec<usize>>,
    /// The statements that are members of a chain.
    taken: FxHashSet<usize>,
}

/// What one more producer does to a chain.
enum Verdict {
    Worse,
    AsGood,
    Better,
}

/// A chain as it grows.
#[derive(Clone)]
struct Growing<'a> {
    finder: WindowFinder<'a>,
    /// The last comes first.
    members: Vec<usize>,
    results: Vec<Value>,
    inputs: FxHashSet<Value>,
}

/// A map that can be a stage. One that picks from a literal along a short axis has a kernel of its own kind.
fn as_map(stmt: &Stmt) -> Option<&Parallel> {
    let map = stmt.op.as_parallel().filter(|parallel| parallel.sink == Sink::Map)?;
    (!map.ranges.is_empty() && !stmt.results.is_empty() && map.picks().is_none()).then_some(map)
}

impl<'a> Chains<'a> {
    pub fn new(tiler: &'a Tiler<'a>, function: &'a Function, block: &'a Block) -> Self {
        let (makers, users, taken) = Default::default();
        let mut chains = Self { tiler, function, stmts: &block.stmts, makers, users, taken };
        if block.stmts.iter().filter_map(as_map).count() < 2 {
            return chains;
        }
        let is_array = |value: &Value| function.type_of(*value).is_array();
        for (position, stmt) in block.stmts.iter().enumerate() {
            for array in stmt.inputs().into_iter().filter(is_array) {
                chains.users.entry(array).or_default().push(position);
            }
            chains.makers.extend(stmt.results.iter().copied().filter(is_array).map(|array| (array, position)));
        }
        for &array in &block.results {
            chains.users.entry(array).or_default().push(block.stmts.len());
        }
        chains
    }

    /// Chains that save time come first, and of the maps that are left those that save memory.
    pub fn find_all(mut self) -> Vec<Chain> {
        let mut chains = Vec::new();
        for search in [Self::tiles_ending_at, Self::strips_ending_at] {
            for last in (0..self.stmts.len()).rev() {
                if !self.taken.contains(&last)
                    && self.producers_of(last).next().is_some()
                    && let Some(chain) = search(&self, last)
                {
                    self.taken.extend(&chain.members);
                    chains.push(chain);
                }
            }
        }
        chains.sort_by_key(Chain::last);
        chains
    }

    /// The chain of all the block's maps, if they can be one.
    pub fn whole(&self) -> Option<Chain> {
        let mut maps = (0..self.stmts.len()).rev().filter(|&position| self.stmts[position].op.as_parallel().is_some());
        let last = self.start(maps.next()?)?;
        Some(self.finish(&maps.try_fold(last, |chain, producer| self.extend(&chain, producer))?))
    }

    fn tiles_ending_at(&self, last: usize) -> Option<Chain> {
        let (mut saving, mut best_saving) = (0.0, 0.0);
        self.grow(last, |chain| {
            chain.choice = TileChoice::best(&chain.pipeline, self.tiler.machine);
            let Some(choice) = &chain.choice else { return Verdict::Worse };
            let margin = NOTICEABLE_SHARE * choice.unfused_cost;
            if choice.saving() < saving - margin {
                return Verdict::Worse;
            }
            saving = choice.saving();
            if saving <= best_saving + if may_be_huge(&chain.pipeline.stages[0]) { 0.0 } else { margin } {
                return Verdict::AsGood;
            }
            best_saving = saving;
            Verdict::Better
        })
    }

    fn strips_ending_at(&self, last: usize) -> Option<Chain> {
        self.grow(last, |chain| {
            if chain.results != self.stmts[last].results || strips::axes_to_cut(&chain.pipeline).is_empty() {
                Verdict::Worse
            } else if outgrows_inputs(&chain.pipeline) {
                Verdict::Better
            } else {
                Verdict::AsGood
            }
        })
    }

    /// Tries each producer in turn, and gives the chain as it was when it last got better.
    fn grow(&self, last: usize, mut judge: impl FnMut(&mut Chain) -> Verdict) -> Option<Chain> {
        let mut candidates: BTreeSet<usize> = self.producers_of(last).collect();
        let mut growing = self.start(last)?;
        let mut best = None;
        for _ in 0..MOST_TRIES {
            let Some(producer) = candidates.pop_last() else { break };
            let Some(longer) = self.extend(&growing, producer) else { continue };
            let mut chain = self.finish(&longer);
            match judge(&mut chain) {
                Verdict::Worse => continue,
                Verdict::AsGood => {}
                Verdict::Better => best = Some(chain),
            }
            growing = longer;
            candidates.extend(self.producers_of(producer));
        }
        best
    }

    /// The maps whose arrays a statement uses.
    fn producers_of(&self, position: usize) -> impl Iterator<Item = usize> {
        let inputs = as_map(&self.stmts[position]).map(|map| map.body.free_values()).unwrap_or_default();
        let makers = inputs.into_iter().filter_map(|input| self.makers.get(&input).copied());
        makers.filter(|&maker| as_map(&self.stmts[maker]).is_some())
    }

    fn start(&self, last: usize) -> Option<Growing<'a>> {
        let stmt = &self.stmts[last];
        as_map(stmt)?;
        let finder = WindowFinder::new(self.function, &self.tiler.host, stmt)?;
        Some(Growing {
            finder,
            members: vec![last],
            results: stmt.results.clone(),
            inputs: self.inputs_of(stmt).collect(),
        })
    }

    fn inputs_of(&self, stmt: &Stmt) -> impl Iterator<Item = Value> {
        stmt.inputs().into_iter().filter(|&input| !self.tiler.host.is_constant(input))
    }

    /// The chain with one more producer, if that is allowed.
    fn extend(&self, chain: &Growing<'a>, producer: usize) -> Option<Growing<'a>> {
        let (stmt, last) = (&self.stmts[producer], chain.members[0]);
        let map = as_map(stmt)?;
        // An element that no window holds is not computed, and only a load out of bounds may go unnoticed.
        let must_run = |op: &Op| {
            is_check(op, self.tiler.helper_checks) && !matches!(op, Op::Check { failure: Failure::Bounds { .. }, .. })
        };
        if chain.members.len() == MOST_STAGES || self.taken.contains(&producer) || map.body.any(&must_run) {
            return None;
        }

        let mut longer = chain.clone();
        for &array in &stmt.results {
            let mut others = self.users.get(&array).into_iter().flatten().filter(|user| !chain.members.contains(user));
            // What comes after the chain can have an array that the last stage copies from its window.
            match others.next() {
                None => {}
                Some(&user) if user > last && self.can_be_kept(array, map, last) => longer.results.push(array),
                Some(_) => return None,
            }
        }
        longer.inputs.extend(self.inputs_of(stmt));
        longer.inputs.retain(|input| !stmt.results.contains(input));
        if longer.inputs.len() + longer.results.len() > MOST_INPUTS || self.delays_update(producer, last) {
            return None;
        }
        longer.finder = longer.finder.with_producer(stmt, longer.results.len() > chain.results.len())?;
        longer.members.push(producer);
        Some(longer)
    }

    fn can_be_kept(&self, array: Value, map: &Parallel, last: usize) -> bool {
        map.ranges == self.stmts[last].op.ranges() && usize::from(self.function.type_of(array).rank) == map.ranges.len()
    }

    /// Whether something between two statements might change an array in place, but for the first reading it later.
    fn delays_update(&self, first: usize, last: usize) -> bool {
        let inputs = self.stmts[first].inputs();
        let users = inputs.iter().filter_map(|input| self.users.get(input));
        let mut between = users.flat_map(|users| {
            users[users.partition_point(|&user| user <= first)..].iter().take_while(|&&user| user < last)
        });
        between.any(|&user| match &self.stmts[user].op {
            Op::Parallel(parallel) => matches!(parallel.sink, Sink::Scatter { .. }),
            op => matches!(op, Op::Update(..) | Op::Loop { .. } | Op::If { .. }),
        })
    }

    fn finish(&self, chain: &Growing<'a>) -> Chain {
        let pipeline = chain.finder.pipeline(&mut self.tiler.sizes());
        let members = chain.members.iter().rev().copied().collect();
        Chain { members, results: chain.results.clone(), pipeline, choice: None }
    }
}

/// Whether a stage has a long axis that the last stage lacks.
fn may_be_huge(stage: &Window) -> bool {
    let whole_axes = stage.axes.iter().filter(|axis| axis.reach.is_none()).map(|axis| &axis.size);
    let mut sizes = whole_axes.chain(stage.arrays.iter().flat_map(|array| &array.element_shape));
    sizes.any(|size| size.as_integer().is_none_or(|size| size >= LEAST_HUGE_AXIS))
}

/// Whether the first stage may be far larger than anything that a chain reads, as a table of all pairs is.
fn outgrows_inputs(pipeline: &Pipeline) -> bool {
    let sizes = |window: &'_ Window| -> Vec<Expr> {
        let axes = window.axes.iter().map(|axis| &axis.size);
        axes.chain(&window.arrays[0].element_shape).cloned().collect()
    };
    let first = sizes(&pipeline.stages[0]);
    let count = |sizes: &[Expr], size: &Expr| sizes.iter().filter(|other| *other == size).count();
    let is_as_large = |input: &Window| first.iter().all(|size| count(&sizes(input), size) >= count(&first, size));
    may_be_huge(&pipeline.stages[0]) && !pipeline.inputs.iter().chain([pipeline.tile()]).any(is_as_large)
}
