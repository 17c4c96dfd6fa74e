//! Each analysis is asked about small kernels, and the exact ones are also held to a brute-force run of random kernels.

mod brute_force;
mod footprints;
mod index_ranges;
mod intervals;
mod measures;
mod structure;

use cltailor_clinfo::Target;

use crate::host_ir::{Expr, Place, Step};
use crate::plan::Plan;
use crate::spec::KernelSpec;
use crate::{Options, Program, Scalar, specialize};

/// An entry whose last launch is under test.
struct Subject {
    plan: Plan,
}

impl Subject {
    fn new(text: &str) -> Self {
        let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}"));
        let target = Target::from_catalog("pocl-avx512").unwrap();
        Self { plan: specialize(&program, None, &target, &Options::default()).unwrap() }
    }

    fn spec(&self) -> &KernelSpec {
        self.plan.launches.last().unwrap().spec().unwrap()
    }

    /// The host's scalars in a call with these sizes and `i64` parameters.
    fn call(&self, inputs: &[(&str, i64)]) -> Call {
        let plan = &self.plan;
        let mut call = Call { scalars: vec![0i64.into(); plan.variables.scalars as usize] };
        for &(name, value) in inputs {
            let size =
                plan.signature.sizes.iter().position(|size| size == name).map(|it| Place::Scalar(plan.sizes[it]));
            let param = plan.signature.params.iter().position(|param| param.name == name).map(|it| plan.params[it]);
            let Some(Place::Scalar(id)) = size.or(param) else { panic!("no scalar is called {name}") };
            call.scalars[id.0 as usize] = value.into();
        }
        for step in &plan.steps {
            if let Step::Let(id, expr) = step {
                call.scalars[id.0 as usize] = call.scalar(expr);
            }
        }
        call
    }
}

struct Call {
    scalars: Vec<Scalar>,
}

impl Call {
    fn scalar(&self, expr: &Expr) -> Scalar {
        expr.evaluate(&self.scalars, &|_| 0)
    }

    fn integer(&self, expr: &Expr) -> i64 {
        self.scalar(expr).to_integer() as i64
    }
}
