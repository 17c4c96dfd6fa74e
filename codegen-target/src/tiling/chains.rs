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
use crate::ir::{Block, Function, Op, Parallel, Sink, Stmt, Value};
use crate::opt::may_assert;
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

/// Puts other statements where the last member of each chain stood, and removes the members. `write` is given those,
/// and may leave them as they are.
pub(super) fn replace_members(
    block: &mut Block,
    chains: &[Chain],
    mut write: impl FnMut(&[Stmt], &Chain) -> Option<Vec<Stmt>>,
) {
    let mut places: Vec<Vec<Stmt>> = std::mem::take(&mut block.stmts).into_iter().map(|stmt| vec![stmt]).collect();
    for chain in chains {
        let members: Vec<Stmt> = chain.members.iter().map(|&position| places[position][0].clone()).collect();
        if let Some(replacement) = write(&members, chain) {
            for &position in &chain.members {
                places[position].clear();
            }
            places[chain.last()] = replacement;
        }
    }
    block.stmts = places.into_iter().flatten().collect();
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

/// A map that can be a stage.
fn as_map(stmt: &Stmt) -> Option<&Parallel> {
    let map = stmt.op.as_parallel().filter(|parallel| parallel.sink == Sink::Map)?;
    (!map.ranges.is_empty() && !stmt.results.is_empty()).then_some(map)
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
    pub fn find_all(&mut self) -> Vec<Chain> {
        let mut chains = Vec::new();
        for search in [Self::tiles_ending_at, Self::strips_ending_at] {
            for last in (0..self.stmts.len()).rev() {
                if !self.taken.contains(&last)
                    && self.producers_of(last).next().is_some()
                    && let Some(chain) = search(self, last)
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
        Some(self.finish(&maps.try_fold(last, |chain, producer| self.extend(&chain, producer).ok())?))
    }

    /// The position of each map that only other maps read but that is no producer in a chain, with the reason.
    pub fn stored_maps(&self, chains: &[Chain]) -> Vec<(usize, &'static str)> {
        let chain_of = |position: usize| chains.iter().find(|chain| chain.members.contains(&position));
        let is_map = |position: usize| self.stmts.get(position).and_then(as_map).is_some();
        let mut stored = Vec::new();
        for producer in (0..self.stmts.len()).filter(|&position| is_map(position)) {
            let users =
                self.stmts[producer].results.iter().filter_map(|array| self.users.get(array)).flatten().copied();
            if users.clone().all(is_map)
                && chain_of(producer).is_none_or(|chain| chain.last() == producer)
                && let Some(reader) = users.max()
            {
                let readers = chain_of(reader).map_or(vec![reader], |chain| chain.members.clone());
                stored.push((producer, self.why_apart(producer, &readers)));
            }
        }
        stored
    }

    fn why_apart(&self, producer: usize, readers: &[usize]) -> &'static str {
        let Some(last) = self.start(readers[readers.len() - 1]) else {
            return "its reader gives arrays of other sizes";
        };
        let mut members = readers.iter().rev().skip(1).filter(|&&member| member > producer).chain([&producer]);
        let pipeline = match members.try_fold(last, |chain, &member| self.extend(&chain, member)) {
            Ok(chain) => self.finish(&chain).pipeline,
            Err(reason) => return reason,
        };
        if pipeline.axes_to_cut().is_empty() {
            "each tile of its reader may need all of it"
        } else if TileChoice::best(&pipeline, self.tiler.machine).is_none() {
            "no tile's windows suit the device's fast memory"
        } else {
            "tiles would save too little time"
        }
    }

    /// A producer that costs time may keep a better one out, or lead on to one. So both are tried.
    pub fn tiles_ending_at(&self, last: usize) -> Option<Chain> {
        let saving = |chain: &Chain| chain.choice.as_ref().map_or(0.0, TileChoice::saving);
        let chains = [true, false].into_iter().filter_map(|takes_losses| self.grow_tiles(last, takes_losses));
        chains.max_by(|a, b| saving(a).total_cmp(&saving(b)))
    }

    fn grow_tiles(&self, last: usize, takes_losses: bool) -> Option<Chain> {
        let (mut saving, mut best_saving) = (0.0, 0.0);
        self.grow(last, |chain| {
            chain.choice = TileChoice::best(&chain.pipeline, self.tiler.machine);
            let Some(choice) = &chain.choice else { return Verdict::Worse };
            let margin = NOTICEABLE_SHARE * choice.unfused_cost;
            if choice.saving() < saving - margin && !takes_losses {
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
            if self.taken.contains(&producer) {
                continue;
            }
            let Ok(longer) = self.extend(&growing, producer) else { continue };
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

    /// The chain with one more producer, or why that is not allowed.
    fn extend(&self, chain: &Growing<'a>, producer: usize) -> Result<Growing<'a>, &'static str> {
        let (stmt, last) = (&self.stmts[producer], chain.members[0]);
        let map = as_map(stmt).ok_or("it is no map")?;
        // An element that no window holds is not computed, and only a load out of bounds may go unnoticed.
        let must_run = |op: &Op| may_assert(op, self.tiler.helper_checks);
        if map.body.any(&must_run) {
            return Err("its assertions must run for every element");
        }
        if chain.members.len() == MOST_STAGES {
            return Err("a kernel of more stages would take too long to build");
        }

        let mut longer = chain.clone();
        for &array in &stmt.results {
            let mut others = self.users.get(&array).into_iter().flatten().filter(|user| !chain.members.contains(user));
            // What comes after the chain can have an array that the last stage copies from its window.
            match others.next() {
                None => {}
                Some(&user) if user > last && self.can_be_kept(array, map, last) => longer.results.push(array),
                Some(_) => return Err("its readers are not all in one chain"),
            }
        }
        longer.inputs.extend(self.inputs_of(stmt));
        longer.inputs.retain(|input| !stmt.results.contains(input));
        if longer.inputs.len() + longer.results.len() > MOST_INPUTS {
            return Err("the kernel would have too many arguments");
        }
        if self.delays_update(producer, last) {
            return Err("an array that it reads could no longer be changed in place");
        }
        let finder = longer.finder.with_producer(stmt, longer.results.len() > chain.results.len());
        longer.finder = finder.ok_or("it is used as a whole, and not only loaded from")?;
        longer.members.push(producer);
        Ok(longer)
    }

    fn can_be_kept(&self, array: Value, map: &Parallel, last: usize) -> bool {
        let has_picks = |map: &Parallel| map.picks().is_some();
        !has_picks(map)
            && !as_map(&self.stmts[last]).is_some_and(has_picks)
            && map.ranges == self.stmts[last].op.ranges()
            && usize::from(self.function.type_of(array).rank) == map.ranges.len()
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
pub(super) fn may_be_huge(stage: &Window) -> bool {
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
