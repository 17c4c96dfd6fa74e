//! How a bounded number of groups goes through the elements of a `hist` or `sort`.

use super::tiles::ITEMS_PER_CORE;
use super::{Bind, SINK_STEPS, SimtGrid};
use crate::host_ir::Expr;
use crate::schedule::{Problem, Traversal};

/// A kernel that only makes a sort's records has this many times the groups that keep the device busy. A guess.
const KEY_MAKING_WAVES: u32 = 4;

/// The groups of a kernel that visits each element once, in any order. It is launched in one or more *rounds*, each of
/// which has all the groups.
pub(crate) struct KeyedGrid {
    /// On a GPU, the tiles that the groups take in turn.
    pub tiles: Option<SimtGrid>,
    /// At least 1.
    pub groups: Expr,
    /// What the groups share out: those tiles, or on a CPU the elements.
    pub units: Expr,
    /// The most units that a group takes in one round, if there is a limit.
    pub units_in_round: Option<Expr>,
    elements_in_unit: u32,
}

impl KeyedGrid {
    /// At most `most_groups`, in as many rounds as a watchdog needs.
    pub fn new(problem: &Problem<'_>, traversal: Traversal, most_groups: impl Into<Expr>, bind: Bind<'_>) -> Self {
        let mut grid = Self::in_one_round(problem, traversal, most_groups, bind);
        if problem.has_watchdog() {
            let per_item = problem.repetitions(&problem.element_steps().plus(SINK_STEPS));
            grid.limit_round(&per_item.times(traversal.group()), bind);
        }
        grid
    }

    pub fn in_one_round(
        problem: &Problem<'_>,
        traversal: Traversal,
        most_groups: impl Into<Expr>,
        bind: Bind<'_>,
    ) -> Self {
        let tiles = traversal.simt_tiles().map(|tiles| SimtGrid::new(problem, &tiles, Some(&1u32.into()), bind));
        let (useful_groups, units, elements_in_unit) = match &tiles {
            Some(tiles) => (tiles.groups.clone(), tiles.groups.clone(), traversal.group() * traversal.factors().tile()),
            None => (problem.worthwhile_threads(), problem.spec.stage().elements(), 1),
        };
        let groups = bind(useful_groups.min(most_groups).max(1u32));
        Self { tiles, groups, units, units_in_round: None, elements_in_unit }
    }

    /// That of a kernel that only makes the records of a sort.
    pub fn for_making_keys(problem: &Problem<'_>, traversal: Traversal, bind: Bind<'_>) -> Self {
        Self::new(problem, traversal, KEY_MAKING_WAVES * problem.busy_groups(traversal), bind)
    }

    /// Lets a group take at most so many elements in a round, or else one tile.
    pub(super) fn limit_round(&mut self, elements: &Expr, bind: Bind<'_>) {
        let mut units = elements.div(self.elements_in_unit).max(1u32);
        if let Some(earlier) = &self.units_in_round {
            units = units.min(earlier);
        }
        self.units_in_round = Some(bind(units));
    }

    /// At least 1.
    pub fn rounds(&self) -> Expr {
        match &self.units_in_round {
            Some(units) => self.units.div_ceil(units.times(&self.groups)).max(1u32),
            None => 1u32.into(),
        }
    }
}

impl Problem<'_> {
    /// The groups that keep the device busy.
    pub fn busy_groups(&self, traversal: Traversal) -> u32 {
        match traversal {
            Traversal::Simd(_) => ITEMS_PER_CORE * self.machine.cores,
            Traversal::Simt { group, .. } => self.machine.full_load().div_ceil(group),
        }
    }
}
