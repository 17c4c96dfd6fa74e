//! Scalar replacement of aggregates: decides which small arrays become scalars, and which loops must be unrolled for that.
//!
//! An array can live in registers only if every index into it is a constant. In
//!
//! ```text
//! var v = [0.0, 0.0, 0.0];  for c in 0..3 { v[c] = v[c] + x[i, c]; }
//! ```
//!
//! that holds once the loop is unrolled. Arrays that flow into each other through updates, branches and loops form a
//! *web*, which is split whole or not at all. The simplifier carries the decisions out.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::edit::Constants;
use super::outline::Outline;
use super::simplify::Requests;
use crate::ir::{Block, Function, LoopId, Op, Sink, Stmt, Value};

/// An 8 by 8 block. Many more scalars would not stay in registers on any device.
pub(super) const MAX_SPLIT_ELEMENTS: usize = 64;
/// Enough to visit each element of the largest such array.
pub(super) const MAX_UNROLLED_TRIPS: u64 = MAX_SPLIT_ELEMENTS as u64;
/// The most statements that one loop may become. The driver's time grows with them.
const MAX_UNROLLED_STATEMENTS: u64 = 4096;
/// A statement that lasts weighs as much as this many that unrolling folds away. Those cost only our own time.
const LASTING_WEIGHT: u64 = 4;
/// The most statements that all of a function's loops may add.
const MAX_ADDED_STATEMENTS: u64 = 100_000;

type Loops = SmallVec<[LoopId; 4]>;

/// Arrays that flow into each other.
#[derive(Default)]
struct Web {
    members: Vec<Value>,
    /// The loops that make or index them.
    loops: Loops,
    is_indexed: bool,
    /// Whether one of them must be in memory.
    is_stored: bool,
}

struct Finder<'a> {
    function: &'a Function,
    constants: Constants,
    /// The scalars that are constant once these loops are unrolled.
    constant_after: FxHashMap<Value, Loops>,
    /// About how many iterations each loop that could be unrolled has.
    trips: FxHashMap<LoopId, u64>,
    webs: Vec<Web>,
    /// The position of the web of each array that may be small.
    web_of: FxHashMap<Value, usize>,
}

pub(super) fn plan_unrolling(function: &Function, on_device: bool) -> Option<Requests> {
    let outline = Outline::of(&function.body, function.types.len());
    let mut finder = Finder {
        function,
        constants: Constants::of(function),
        constant_after: FxHashMap::default(),
        trips: FxHashMap::default(),
        webs: Vec::new(),
        web_of: FxHashMap::default(),
    };
    for node in &outline.nodes {
        finder.visit(node.stmt, on_device || node.is_nested);
    }
    for node in &outline.nodes {
        finder.link_results(node.stmt);
    }
    let webs = || finder.webs.iter().filter(|web| web.is_indexed && !web.is_stored);
    let mut affordable: FxHashSet<LoopId> = webs().flat_map(|web| &web.loops).copied().collect();
    finder.limit_growth(&function.body, &mut affordable);
    let mut requests = Requests::default();
    // Scalars that are indexed by a loop that stays would be put in memory again at each of its steps.
    for web in webs().filter(|web| web.loops.iter().all(|id| affordable.contains(id))) {
        requests.unrolled.extend(&web.loops);
        requests.split.extend(&web.members);
    }
    if requests.split.is_empty() {
        return None;
    }
    let statements = finder.limit_growth(&function.body, &mut requests.unrolled) / LASTING_WEIGHT;
    (statements <= outline.nodes.len() as u64 + MAX_ADDED_STATEMENTS).then_some(requests)
}

impl Finder<'_> {
    fn is_array(&self, value: Value) -> bool {
        self.function.type_of(value).is_array()
    }

    /// The loops that must be unrolled for all these values to be constant, if that is enough.
    fn loops_behind(&self, values: impl IntoIterator<Item = Value>) -> Option<Loops> {
        let mut loops = Loops::new();
        for value in values {
            if self.constants.get(value).is_none() {
                loops.extend_from_slice(self.constant_after.get(&value)?);
            }
        }
        loops.sort_unstable();
        loops.dedup();
        Some(loops)
    }

    /// Notes a loop if it could be unrolled, and gives the loops that this takes.
    fn note_short_loop(&mut self, stmt: &Stmt) -> Option<Loops> {
        let id = stmt.loop_id()?;
        let ranges = stmt.op.ranges();
        let mut loops = self.loops_behind(ranges.iter().flat_map(|range| [range.start, range.end]))?;
        let trips = match self.constants.count(ranges) {
            Some(trips) => trips,
            // A range that depends on other indices is taken to be as long as theirs.
            None if ranges.len() == 1 => loops.iter().map(|outer| self.trips[outer]).max()?,
            None => return None,
        };
        if trips > MAX_UNROLLED_TRIPS {
            return None;
        }
        self.trips.insert(id, trips);
        loops.push(id);
        self.constant_after.extend(stmt.op.indices().iter().map(|&index| (index, loops.clone())));
        Some(loops)
    }

    /// Gives each array among these values a web of its own.
    fn start_webs(&mut self, values: &[Value], loops: &[LoopId]) {
        for &value in values {
            if self.is_array(value) {
                self.web_of.insert(value, self.webs.len());
                self.webs.push(Web { members: vec![value], loops: loops.into(), ..Web::default() });
            }
        }
    }

    fn visit(&mut self, stmt: &Stmt, on_device: bool) {
        match &stmt.op {
            Op::Prim(_, args) => {
                if let Some(loops) = self.loops_behind(args.iter().copied()) {
                    self.constant_after.insert(stmt.results[0], loops);
                }
            }
            Op::Literal { elements, .. } if elements.len() <= MAX_SPLIT_ELEMENTS => self.start_webs(&stmt.results, &[]),
            Op::Load(access) | Op::Update(access, _) if let Some(&web) = self.web_of.get(&access.array) => {
                self.webs[web].is_indexed = true;
                match self.loops_behind(access.indices.iter().copied()) {
                    Some(loops) => self.webs[web].loops.extend(loops),
                    None => self.webs[web].is_stored = true,
                }
                self.start_webs(&stmt.results, &[]);
            }
            Op::If { .. } => self.start_webs(&stmt.results, &[]),
            Op::Loop { range, body, .. } => {
                self.start_webs(&stmt.results, &[]);
                self.start_webs(&body.params, &[]);
                if on_device && range.is_some() && !body.has_exit() {
                    self.note_short_loop(stmt);
                }
            }
            Op::Parallel(parallel) if on_device && !parallel.body.results.iter().any(|&it| self.is_array(it)) => {
                if let Some(loops) = self.note_short_loop(stmt)
                    && !matches!(parallel.sink, Sink::Reduce(_))
                {
                    self.start_webs(&stmt.results, &loops);
                }
            }
            op => op.for_each_operand(|value| {
                if let Some(&web) = self.web_of.get(&value) {
                    self.webs[web].is_stored = true;
                }
            }),
        }
    }

    /// Joins each result's web with those of the arrays that it comes from.
    fn link_results(&mut self, stmt: &Stmt) {
        let sources: Vec<&[Value]> = match &stmt.op {
            Op::Update(access, _) => vec![std::slice::from_ref(&access.array)],
            Op::If { then, otherwise, .. } => vec![&then.results, &otherwise.results],
            Op::Loop { init, body, .. } => {
                body.exits().map(|(_, state)| state).chain([init, stmt.op.loop_state(), &body.results]).collect()
            }
            _ => return,
        };
        for values in sources {
            for (&source, &result) in values.iter().zip(&stmt.results) {
                self.link(source, result);
            }
        }
    }

    /// Makes two values of one web. If only one may be small, none of that web can be split.
    fn link(&mut self, a: Value, b: Value) {
        match [a, b].map(|array| self.web_of.get(&array).copied()) {
            [Some(a), Some(b)] if a != b => {
                // Moving the smaller web keeps the time nearly linear.
                let [from, to] = if self.webs[a].members.len() < self.webs[b].members.len() { [a, b] } else { [b, a] };
                let moved = std::mem::take(&mut self.webs[from]);
                self.web_of.extend(moved.members.iter().map(|&member| (member, to)));
                let joined = &mut self.webs[to];
                joined.members.extend(moved.members);
                joined.loops.extend(moved.loops);
                joined.is_indexed |= moved.is_indexed;
                joined.is_stored |= moved.is_stored;
            }
            [Some(only), None] | [None, Some(only)] => self.webs[only].is_stored = true,
            _ => {}
        }
    }

    /// Whether unrolling is likely to leave nothing of a statement: it computes an index, or moves a small array.
    fn vanishes(&self, stmt: &Stmt) -> bool {
        match &stmt.op {
            Op::Prim(..) => self.constant_after.contains_key(&stmt.results[0]),
            Op::Load(access) | Op::Update(access, _) => {
                self.web_of.get(&access.array).is_some_and(|&web| !self.webs[web].is_stored)
            }
            _ => false,
        }
    }

    /// The weight of the statements that a block will have. Loops that would grow too much are taken out of `unrolled`.
    fn limit_growth(&self, block: &Block, unrolled: &mut FxHashSet<LoopId>) -> u64 {
        let mut total = 0;
        for stmt in &block.stmts {
            let own = if self.vanishes(stmt) { 1 } else { LASTING_WEIGHT };
            let mut size = own + stmt.op.blocks().map(|inner| self.limit_growth(inner, unrolled)).sum::<u64>();
            if let Some(id) = stmt.loop_id()
                && unrolled.contains(&id)
            {
                if size * self.trips[&id] <= MAX_UNROLLED_STATEMENTS * LASTING_WEIGHT {
                    size *= self.trips[&id];
                } else {
                    unrolled.remove(&id);
                }
            }
            total += size;
        }
        total
    }
}
