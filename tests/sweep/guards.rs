//! Finds the calls that each variant of a launch takes, without running anything.

use cltailor::codegen::plan::{Expr, Loop, Place, Plan, Step, Variant};
use cltailor::codegen::{Element, Scalar, ScalarType};

use crate::arguments::Layout;

/// The host's state before a launch, as far as sizes and offsets decide it.
struct Host {
    scalars: Vec<Scalar>,
    offsets: Vec<i64>,
}

impl Host {
    fn value(&self, expr: &Expr) -> Scalar {
        expr.evaluate(&self.scalars, &|array| self.offsets[array.0 as usize])
    }

    fn holds(&self, condition: &Expr) -> bool {
        self.value(condition).bits() != 0
    }

    /// Follows steps up to a launch, and tells whether they get there. A loop counts as its first iteration.
    fn run_up_to(&mut self, launch: usize, steps: &[Step]) -> bool {
        steps.iter().any(|step| match step {
            Step::Launch(id) => id.0 as usize == launch,
            Step::If(branch) => {
                self.run_up_to(launch, if self.holds(&branch.condition) { &branch.then } else { &branch.otherwise })
            }
            Step::Loop(Loop { counter: Some(counter), body, .. }) => {
                let [start, end] = [&counter.start, &counter.end].map(|bound| self.value(bound));
                self.scalars[counter.index.0 as usize] = start;
                start.to_integer() < end.to_integer() && self.run_up_to(launch, body)
            }
            Step::Loop(repeated) => self.run_up_to(launch, &repeated.body),
            _ => {
                self.assign(step);
                false
            }
        })
    }

    fn assign(&mut self, step: &Step) {
        match step {
            Step::Let(scalar, value) => self.scalars[scalar.0 as usize] = self.value(value),
            Step::Share(copy, original) => self.offsets[copy.0 as usize] = self.offsets[original.0 as usize],
            Step::Allocate { array, .. } | Step::Own { array, .. } => self.offsets[array.0 as usize] = 0,
            _ => {}
        }
    }
}

/// Whether a call reaches a launch and the guards of each of its variants hold. The first that holds is the one selected.
pub fn holding(plan: &Plan, launch: usize, layout: &Layout) -> Vec<bool> {
    let mut host = Host {
        scalars: vec![0i64.into(); plan.variables.scalars as usize],
        offsets: vec![0; plan.variables.arrays as usize],
    };
    for (name, scalar) in plan.signature.sizes.iter().zip(&plan.sizes) {
        host.scalars[scalar.0 as usize] = (layout.size(name) as i64).into();
    }
    for (port, place) in plan.signature.params.iter().zip(&plan.params) {
        match place {
            Place::Scalar(scalar) if port.element == Element::Scalar(ScalarType::I64) => {
                host.scalars[scalar.0 as usize] = (layout.size(&port.name) as i64).into();
            }
            Place::Scalar(_) => {}
            Place::Array(array) => host.offsets[array.0 as usize] = (layout.offset * port.element.bytes()) as i64,
        }
    }
    let is_reached = host.run_up_to(launch, &plan.steps);
    let holds = |variant: &Variant| is_reached && variant.guards.iter().all(|guard| host.holds(&guard.condition));
    plan.launches[launch].variants().iter().map(holds).collect()
}
