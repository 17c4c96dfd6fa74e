//! Collects the stages of a block that gain from running together, and sorts the other statements around them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Goal;
use super::stage::{Kind, Stage};
use crate::ir::{Op, Sink, Stmt, Value, backward_slice};
use crate::opt::cost::constant_cost;
use crate::opt::edit::Constants;
use crate::opt::fuse::MAX_INPUTS;

/// What a stage may spend on computing again the elements that it reads of earlier rows: a few loads and two `exp`s,
/// which take about as long as a trip through memory.
const MAX_RECOMPUTED_COST: u64 = 64;
/// More stages would need more registers than a GPU has to hold their rows.
const MAX_STAGES: usize = 16;

/// Where a statement goes if the group becomes one map.
pub(super) enum Role {
    Before,
    Member(Box<Stage>),
    After,
}

#[derive(Default)]
pub(super) struct Group {
    /// In their order in the block.
    pub statements: Vec<(Role, Stmt)>,
    /// The arrays that the members give, and a later member can read by rows.
    given: FxHashSet<Value>,
    /// What computing an element of one again costs. A loop's results are kept instead.
    costs: FxHashMap<Value, u64>,
    /// The values that are not at hand until all rows are done.
    later: FxHashSet<Value>,
    /// The arrays whose rows the members read or give.
    touched: FxHashSet<Value>,
    inputs: FxHashSet<Value>,
    members: usize,
}

impl Group {
    pub fn stages(&self) -> impl Iterator<Item = (&Stage, &Stmt)> {
        self.statements.iter().filter_map(|(role, stmt)| match role {
            Role::Member(stage) => Some((&**stage, stmt)),
            _ => None,
        })
    }

    /// Whether a stage can join those so far, and has something to gain from them.
    pub fn accepts(&self, stage: &Stage, stmt: &Stmt, constants: &Constants) -> bool {
        let inputs = stmt.inputs();
        let is_new = |value: &&Value| !self.inputs.contains(value) && constants.get(**value).is_none();
        let new_inputs: FxHashSet<&Value> = inputs.iter().filter(is_new).collect();
        let shares_rows = stage.reads.rows.iter().any(|array| self.touched.contains(array));
        // A stage of scalars costs the others nothing, and a later one may need it.
        let is_link = !stage.reads.has_ranges && inputs.iter().any(|input| self.given.contains(input));
        let recomputed = stage.reads.rows.iter().filter_map(|array| self.costs.get(array)).sum::<u64>();
        (shares_rows || is_link)
            && self.members < MAX_STAGES
            && self.inputs.len() + new_inputs.len() + stage.arrays.len() <= MAX_INPUTS
            && !inputs.iter().any(|input| self.later.contains(input))
            && !stage.reads.others.iter().any(|array| self.given.contains(array))
            && !stage
                .rest
                .iter()
                .flat_map(Stmt::inputs)
                .any(|input| stage.kind == Kind::Total && self.given.contains(&input))
            && recomputed <= MAX_RECOMPUTED_COST
    }

    pub fn add(&mut self, stage: Stage, stmt: Stmt, constants: &Constants) {
        self.members += 1;
        self.inputs.extend(stmt.inputs().into_iter().filter(|&input| constants.get(input).is_none()));
        self.touched.extend(&stage.reads.rows);
        if stage.rest.is_some() {
            self.later.extend(&stmt.results);
        } else {
            self.given.extend(&stage.arrays);
            self.touched.extend(&stage.arrays);
        }
        for (&array, &row) in stage.arrays.iter().zip(&stage.row.results) {
            if let Some(cost) = self.cost_of_element(&stage, row, constants) {
                self.costs.insert(array, cost);
            }
        }
        self.statements.push((Role::Member(Box::new(stage)), stmt));
    }

    /// The cost of an element of a row that a map makes, with that of the elements of earlier rows that it reads.
    fn cost_of_element(&self, stage: &Stage, row: Value, constants: &Constants) -> Option<u64> {
        let stmt = stage.row.stmts.iter().find(|stmt| stmt.results.contains(&row))?;
        let map = stmt.op.as_parallel().filter(|map| map.sink == Sink::Map)?;
        let member = stmt.results.iter().position(|&result| result == row)?;
        let mut cost = 0;
        for needed in backward_slice(&map.body.stmts, [map.body.results[member]]) {
            cost += constant_cost(std::slice::from_ref(needed), constants).unwrap_or(MAX_RECOMPUTED_COST);
            needed.walk(&mut |inner| {
                if let Op::Load(access) = &inner.op {
                    cost += self.costs.get(&access.array).unwrap_or(&0);
                }
            });
        }
        Some(cost)
    }

    /// Lets a statement that is no member go by.
    pub fn pass(&mut self, stmt: Stmt) {
        let depends = |input: &Value| self.given.contains(input) || self.later.contains(input);
        let role = if self.members > 0 && stmt.inputs().iter().any(depends) { Role::After } else { Role::Before };
        if let Role::After = role {
            self.later.extend(&stmt.results);
        }
        self.statements.push((role, stmt));
    }

    /// Whether the members are worth one map.
    pub fn reaches(&self, goal: Goal) -> bool {
        match goal {
            Goal::Loops => self.stages().any(|(stage, _)| matches!(stage.kind, Kind::Loop { .. })),
            Goal::Reductions => is_worth_joining(self.stages().map(|(stage, _)| stage)),
        }
    }
}

/// Whether several stages go along the rows, and one of them reduces. Maps alone are for producers' fusion to decide, and
/// a map with a total of all its elements needs no rows to be one launch.
pub(super) fn is_worth_joining<'a>(stages: impl Iterator<Item = &'a Stage>) -> bool {
    let along_rows: Vec<&Stage> = stages.filter(|stage| stage.reads.has_ranges).collect();
    let reduces = |stage: &&Stage| stage.kind == Kind::Columns || (stage.kind == Kind::Map && stage.reads.has_reduce);
    along_rows.len() > 1 && along_rows.iter().any(reduces)
}
