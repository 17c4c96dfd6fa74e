//! Partial evaluation of a variant's steps, for a loop that launches it again and again with the same sizes.

use super::{Argument, ArrayId, Code, Dispatch, Expr, Place, Step, Work};
use crate::Scalar;

impl Expr {
    /// Visits the scalars that it reads, and the arrays whose offsets it reads.
    pub fn for_each_input(&self, visit: &mut impl FnMut(Place)) {
        match self {
            Self::Const(_) => {}
            Self::Scalar(id) => visit(Place::Scalar(*id)),
            Self::Offset(id) => visit(Place::Array(*id)),
            Self::Sum(parts) | Self::Product(parts) | Self::Prim(_, parts) => {
                for part in parts {
                    part.for_each_input(visit);
                }
            }
        }
    }
}

impl Code {
    /// Its steps with each expression replaced by its value, and each expression that was evaluated for that.
    ///
    /// The steps hold for as long as the inputs of those expressions that are the host program's stay the same. There
    /// are none unless the code is a straight line of the usual steps. `scalars` must have room for the code's own.
    pub fn fold(&self, scalars: &mut [Scalar], offset: &impl Fn(ArrayId) -> i64) -> Option<(Vec<Step>, Vec<&Expr>)> {
        let mut evaluated = Vec::new();
        let mut folded = Vec::new();
        for step in &self.steps {
            let mut fold = |expr| {
                evaluated.push(expr);
                Expr::evaluate(expr, scalars, offset)
            };
            folded.push(match step {
                Step::Let(id, expr) => {
                    scalars[id.0 as usize] = fold(expr);
                    continue;
                }
                Step::Allocate { array, bytes, purpose } => {
                    Step::Allocate { array: *array, bytes: Expr::Const(fold(bytes)), purpose: purpose.clone() }
                }
                Step::Release(array) => Step::Release(*array),
                Step::Clear { array, bytes } => Step::Clear { array: *array, bytes: Expr::Const(fold(bytes)) },
                Step::Dispatch(dispatch) => Step::Dispatch(dispatch.fold(&mut |expr| Expr::Const(fold(expr)))?),
                _ => return None,
            });
        }
        Some((folded, evaluated))
    }
}

impl Dispatch {
    fn fold<'a>(&'a self, fold: &mut impl FnMut(&'a Expr) -> Expr) -> Option<Self> {
        let mut args = Vec::new();
        for argument in &self.args {
            args.push(match argument {
                Argument::Scalar(expr) => Argument::Scalar(fold(expr)),
                Argument::Packed(_) => return None,
                _ => argument.clone(),
            });
        }
        let work =
            self.work.as_ref().map(|work| Work { steps: fold(&work.steps), predictability: work.predictability });
        Some(Self { kernel: self.kernel, groups: fold(&self.groups), args, work })
    }
}
