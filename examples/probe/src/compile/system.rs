//! Strands that see each other, give birth and share global reductions.
//!
//! They run in supersteps, and each sees the others as they were when the superstep began:
//!
//! ```text
//! var strands = a record for each cell of the grid;
//! repeat {
//!     sort the strands into a cell list
//!     let steps = map over them { if it is active, its `update` }
//!     strands = concat(the survivors, a record for each birth);
//!     the `global` block
//! } until none is active
//! ```
//!
//! A record is a tuple of the components of each variable, from the position on, and then whether the strand is active.

use cltailor::builder::{Body, Expr, Operator, range};

use super::neighbours::CellList;
use super::value::{State, Value, widen};
use super::{Compiler, Place, repeat_until_stable};
use crate::syntax::{Action, Statement, System, Term};

/// The name and the number of components of each variable in a record.
#[derive(Clone)]
struct Layout<'a>(Vec<(&'a str, usize)>);

impl Layout<'_> {
    /// The variables of a record, or of an array of records.
    fn state(&self, record: &Expr) -> State {
        let mut members = (0..).map(|member| record.member(member));
        State(self.0.iter().map(|&(name, width)| (name.into(), members.by_ref().take(width).collect())).collect())
    }

    fn is_active(&self, record: &Expr) -> Expr {
        record.member(self.0.iter().map(|(_, width)| width).sum())
    }
}

fn record(state: &State, is_active: Expr) -> Expr {
    Expr::tuple(Vec::from_iter(state.0.iter().flat_map(|(_, components)| components.clone()).chain([is_active])))
}

/// One strand during its `update`.
pub struct Superstep<'a> {
    pub alive: Expr,
    pub is_active: Expr,
    number: Expr,
    cells: CellList,
    layout: Layout<'a>,
    /// For each `new` that is yet to be compiled, a variable with whether it has run and the position.
    births: Vec<Expr>,
}

/// How many `new`s there are. None is in a loop, so a strand gives no more births in a superstep.
fn count_births(statements: &[Statement]) -> usize {
    let births = statements.iter().map(|statement| match &statement.action {
        Action::New(_) => 1,
        Action::If(_, then, otherwise) => count_births(then) + count_births(otherwise),
        _ => 0,
    });
    births.sum()
}

impl<'a> Compiler<'a> {
    pub(super) fn system(&mut self, b: &mut Body, at: usize, system: &'a System) -> Result<Value, String> {
        let origin = self.source.origin(at);
        let grid = self.grid(b, &system.counts)?;
        let [width, height] = &grid.sizes[..] else { return Err("a system has two axes".into()) };
        let radius = self.single(b, &system.radius)?;
        let mut layout = Layout(Vec::new());
        let first =
            b.at(&origin).map(grid.ranges(), |b, indices| self.newborn(b, system, grid.centre(&indices), &mut layout));
        let strands = b.at(&origin).var(&system.name, first.reshape(width.max(0) * height.max(0)));

        repeat_until_stable(b, |b| {
            let cells = CellList::new(b, &strands, &radius);
            let all = || range(0, cells.strands.len());
            let steps = b.map(all(), |b, number| self.superstep(b, system, &cells, &layout, number));
            let mut next = vec![b.at(&origin).filter(all(), |_, i| steps.member(0).at(i))];
            for birth in 1..=count_births(&system.update) {
                let positions = b.at(&origin).filter(all(), |_, i| steps.member(birth).at(i));
                next.push(b.map(range(0, positions.len()), |b, i| {
                    let position = [0, 1].map(|axis| positions.member(axis).at(&i));
                    self.newborn(b, system, position.into(), &mut layout)
                }));
            }
            b.at(&origin).assign(&strands, Expr::concat(0, next));

            self.within(Place::Outside, |this| {
                this.scope.push((&system.name, Value::Strands(layout.state(&strands))));
                this.statements(b, &system.global);
            });
            let is_any_active =
                b.at(&origin).reduce(Operator::OR, range(0, strands.len()), |_, i| layout.is_active(&strands).at(i));
            b.when(!is_any_active, |b| b.break_());
        });
        Ok(Value::Strands(layout.state(&strands)))
    }

    /// The record of a strand that starts at a position. Its declarations settle the layout.
    fn newborn(&mut self, b: &mut Body, system: &'a System, position: Vec<Expr>, layout: &mut Layout<'a>) -> Expr {
        self.within(Place::Plain, |this| {
            this.scope
                .push((&system.position, Value::Parts(position.into_iter().map(|x| b.var("position", x)).collect())));
            this.statements(b, &system.birth);
            let mut names = vec![system.position.as_str()];
            for statement in &system.birth {
                if let Action::Declare { name, mutable: true, .. } = &statement.action {
                    names.push(name);
                }
            }
            let mut state = State(Vec::new());
            layout.0.clear();
            for name in names {
                let components =
                    this.find(name).and_then(Value::into_parts).unwrap_or_else(|message| vec![b.fail(message)]);
                layout.0.push((name, components.len()));
                state.0.push((name.into(), components));
            }
            record(&state, true.into())
        })
    }

    /// One strand's update. It gives a pair for a `filter` of the survivors, and then one for each birth.
    fn superstep(
        &mut self,
        b: &mut Body,
        system: &'a System,
        cells: &CellList,
        layout: &Layout<'a>,
        number: Expr,
    ) -> Expr {
        let own = b.var("own", cells.strands.at(&number));
        let alive = b.var("alive", true);
        let births = Vec::from_iter((0..count_births(&system.update)).map(|_| b.var("birth", (false, (0.0, 0.0)))));
        let is_active = layout.is_active(&own);
        let step = Superstep {
            alive: alive.clone(),
            is_active: is_active.clone(),
            number,
            cells: cells.clone(),
            layout: layout.clone(),
            births: births.clone(),
        };
        self.within(Place::Superstep(step), |this| {
            for (&(name, _), (_, components)) in layout.0.iter().zip(layout.state(&own).0) {
                this.scope.push((name, Value::Parts(components)));
            }
            // A loop of one iteration gives `stabilize` and `die` something to leave.
            b.when(is_active, |b| b.for_(range(0, 1), |b, _| this.statements(b, &system.update)));
        });
        Expr::tuple(Vec::from_iter([Expr::tuple((alive, own))].into_iter().chain(births)))
    }

    pub(super) fn give_birth(&mut self, b: &mut Body, at: usize, position: &Term) -> Result<(), String> {
        let position = widen(self.parts(b, position)?, 2)?;
        let Place::Superstep(step) = &mut self.place else {
            return Err("`new` belongs in the `update` of a system, outside any loop".into());
        };
        let birth = step.births.pop().expect("each `new` was counted");
        b.at(self.source.origin(at)).assign(birth, (true, Expr::tuple(position)));
        Ok(())
    }

    pub(super) fn for_neighbours(&mut self, b: &mut Body, other: &'a str, body: &'a [Statement]) -> Result<(), String> {
        let Place::Superstep(Superstep { number, cells, layout, .. }) = &self.place else {
            return Err("neighbours are seen in the `update` of a system, outside any other loop".into());
        };
        let (number, cells, layout) = (number.clone(), cells.clone(), layout.clone());
        cells.for_each_neighbour(b, &number, |b, record| {
            self.within(Place::Plain, |this| {
                this.scope.push((other, Value::Strand(layout.state(&record))));
                this.statements(b, body);
            })
        });
        Ok(())
    }
}
