//! Decides which small arrays become scalars, and which loops must be unrolled to make their indices constant.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::edit::Constants;
use super::outline::Outline;
use super::simplify::Requests;
use crate::ir::{Block, Function, Op, Range, Sink, Stmt, Value};

pub(super) const MAX_SPLIT_ELEMENTS: usize = 64;
pub(super) const MAX_UNROLLED_TURNS: u64 = 64;
/// The most statements that one loop, and that all of a function's loops, may become.
const MAX_UNROLLED_STATEMENTS: u64 = 4096;
const MAX_ADDED_STATEMENTS: u64 = 100_000;

/// Loops, each by its first index.
type Loops = SmallVec<[Value; 4]>;

/// Arrays that flow into each other.
#[derive(Default)]
struct Family {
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
    settled: FxHashMap<Value, Loops>,
    /// About how many turns each loop that could be unrolled has.
    turns: FxHashMap<Value, u64>,
    families: Vec<Family>,
    /// The family of each array that began small.
    family: FxHashMap<Value, usize>,
}

pub(super) fn plan_unrolling(function: &Function, on_device: bool) -> Option<Requests> {
    let outline = Outline::of(&function.body, function.types.len());
    let mut finder = Finder {
        function,
        constants: Constants::of(function),
        settled: FxHashMap::default(),
        turns: FxHashMap::default(),
        families: Vec::new(),
        family: FxHashMap::default(),
    };
    outline.nodes.iter().for_each(|node| finder.visit(node.stmt, on_device || node.is_nested));
    outline.nodes.iter().for_each(|node| finder.link_results(node.stmt));
    let mut requests = Requests::default();
    for family in finder.families.iter().filter(|family| family.is_indexed && !family.is_stored) {
        requests.unrolled.extend(&family.loops);
        requests.split.extend(&family.members);
    }
    let statements = finder.limit(&function.body, &mut requests.unrolled);
    (!requests.split.is_empty() && statements <= outline.nodes.len() as u64 + MAX_ADDED_STATEMENTS).then_some(requests)
}

fn first_index(stmt: &Stmt) -> Option<Value> {
    stmt.op.blocks().next()?.params.first().copied()
}

impl Finder<'_> {
    fn settled_by(&self, values: impl IntoIterator<Item = Value>) -> Option<Loops> {
        let mut loops = Loops::new();
        for value in values.into_iter().filter(|&value| self.constants.get(value).is_none()) {
            loops.extend_from_slice(self.settled.get(&value)?);
        }
        loops.sort_unstable();
        loops.dedup();
        Some(loops)
    }

    /// Notes a loop that could be unrolled, and gives the loops that this takes.
    fn short_loop(&mut self, ranges: &[Range], indices: &[Value]) -> Option<Loops> {
        let mut loops = self.settled_by(ranges.iter().flat_map(|range| [range.start, range.end]))?;
        // A range that depends on other indices is taken to be as long as theirs.
        let turns = self
            .constants
            .count(ranges)
            .or_else(|| loops.iter().map(|outer| self.turns[outer]).max().filter(|_| ranges.len() == 1))?;
        self.turns.insert(*indices.first()?, Some(turns).filter(|&turns| turns <= MAX_UNROLLED_TURNS)?);
        loops.push(indices[0]);
        self.settled.extend(indices.iter().map(|&index| (index, loops.clone())));
        Some(loops)
    }

    fn found_family(&mut self, array: Value, loops: Loops) {
        self.family.insert(array, self.families.len());
        self.families.push(Family { members: vec![array], loops, ..Family::default() });
    }

    /// Makes two values of one family. If only one began small, none of it can be split.
    fn link(&mut self, a: Value, b: Value) {
        match [a, b].map(|array| self.family.get(&array).copied()) {
            [Some(a), Some(b)] if a != b => {
                let (from, to) =
                    if self.families[a].members.len() < self.families[b].members.len() { (a, b) } else { (b, a) };
                let from = std::mem::take(&mut self.families[from]);
                self.family.extend(from.members.iter().map(|&member| (member, to)));
                let to = &mut self.families[to];
                to.members.extend(from.members);
                to.loops.extend(from.loops);
                (to.is_indexed, to.is_stored) = (to.is_indexed || from.is_indexed, to.is_stored || from.is_stored);
            }
            [Some(only), None] | [None, Some(only)] => self.families[only].is_stored = true,
            _ => {}
        }
    }

    fn visit(&mut self, stmt: &Stmt, on_device: bool) {
        let is_array = |value: &&Value| self.function.type_of(**value).is_array();
        let mut founded: SmallVec<[Value; 4]> = SmallVec::new();
        match &stmt.op {
            Op::Prim(_, args) => {
                self.settled.extend(self.settled_by(args.iter().copied()).map(|loops| (stmt.results[0], loops)))
            }
            Op::Literal { elements, .. } if elements.len() <= MAX_SPLIT_ELEMENTS => founded.push(stmt.results[0]),
            Op::Load(access) | Op::Update(access, _) if let Some(&family) = self.family.get(&access.array) => {
                let loops = self.settled_by(access.indices.iter().copied());
                let family = &mut self.families[family];
                (family.is_indexed, family.is_stored) = (true, family.is_stored || loops.is_none());
                family.loops.extend(loops.into_iter().flatten());
                founded.extend(stmt.results.iter().filter(is_array).copied());
            }
            Op::If { .. } => founded.extend(stmt.results.iter().filter(is_array).copied()),
            Op::Loop { range, body, .. } => {
                founded.extend(stmt.results.iter().chain(&body.params).filter(is_array).copied());
                if on_device && range.is_some() && !body.has_exit() {
                    self.short_loop(range.as_slice(), &body.params[..1]);
                }
            }
            Op::Parallel(parallel) if on_device && !parallel.body.results.iter().any(|value| is_array(&value)) => {
                if let Some(loops) = self.short_loop(&parallel.ranges, &parallel.body.params)
                    && !matches!(parallel.sink, Sink::Reduce(_))
                {
                    stmt.results.iter().for_each(|&array| self.found_family(array, loops.clone()));
                }
            }
            op => op.for_each_operand(|value| {
                self.family.get(&value).into_iter().for_each(|&family| self.families[family].is_stored = true)
            }),
        }
        founded.into_iter().for_each(|array| self.found_family(array, Loops::new()));
    }

    fn link_results(&mut self, stmt: &Stmt) {
        let sources: Vec<&[Value]> = match &stmt.op {
            Op::Update(access, _) => vec![std::slice::from_ref(&access.array)],
            Op::If { then, otherwise, .. } => vec![&then.results, &otherwise.results],
            Op::Loop { range, init, body } => {
                let ends = body.exits().map(|(_, state)| state);
                ends.chain([&init[..], &body.params[range.is_some().into()..], &body.results]).collect()
            }
            _ => return,
        };
        sources.into_iter().flat_map(|values| values.iter().zip(&stmt.results)).for_each(|(&a, &b)| self.link(a, b));
    }

    /// How many statements a block will have. Loops that would grow too much are taken out of `unrolled`.
    fn limit(&self, block: &Block, unrolled: &mut FxHashSet<Value>) -> u64 {
        let statements = |stmt: &Stmt| {
            let inside = 1 + stmt.op.blocks().map(|inner| self.limit(inner, unrolled)).sum::<u64>();
            let Some(index) = first_index(stmt).filter(|index| unrolled.contains(index)) else { return inside };
            let grown = inside * self.turns[&index];
            if grown > MAX_UNROLLED_STATEMENTS && unrolled.remove(&index) { inside } else { grown }
        };
        block.stmts.iter().map(statements).sum()
    }
}
