//! Finds the calls that each variant of a launch takes, without running anything.

use cltailor::codegen::plan::{Expr, Guard, Place, Plan, Step};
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
}

/// Whether the guards of each variant hold, for a plan of one launch. The first that holds is the one selected.
pub fn holding(plan: &Plan, layout: &Layout) -> Vec<bool> {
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
    for step in &plan.steps {
        match step {
            Step::Let(scalar, value) => host.scalars[scalar.0 as usize] = host.value(value),
            Step::Share(copy, original) => host.offsets[copy.0 as usize] = host.offsets[original.0 as usize],
            Step::Launch(launch) => {
                let all_hold = |guards: &[Guard]| guards.iter().all(|guard| host.value(&guard.condition).bits() != 0);
                return plan.launches[launch.0 as usize]
                    .variants()
                    .iter()
                    .map(|variant| all_hold(&variant.guards))
                    .collect();
            }
            _ => {}
        }
    }
    panic!("the launch is not at the top of the plan");
}
