//! Evaluates a map's body for an element whose bin is empty, as far as that is possible without the data.

use rustc_hash::FxHashMap;

use crate::analysis::Interval;
use crate::ir::{Block, Combiner, Function, Op, Prim, Scalar, ScalarType, Value};
use crate::opt::edit::Constants;

/// What a value is for such an element.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Constant(Scalar),
    /// The zero of an empty float sum, or a multiple of it. Its sign is open.
    Zero,
    /// The element of this array at the map's own index.
    Element(Value),
}

/// The arrays whose elements a body gives back where a hist's `totals` are those of an empty bin, if it cannot fail.
pub(super) fn bases(
    body: &Block,
    totals: &[Value],
    combiner: &Combiner,
    constants: &Constants,
    function: &Function,
) -> Option<Vec<Value>> {
    if body.results.is_empty() || body.any(&|op| constants.may_fail(op, function)) {
        return None;
    }
    let mut evaluation = Evaluation { indices: &body.params, totals, combiner, constants, known: FxHashMap::default() };
    evaluation.block(body);
    let base = |&result: &Value| if let Known::Element(array) = evaluation.get(result)? { Some(array) } else { None };
    body.results.iter().map(base).collect()
}

struct Evaluation<'a> {
    indices: &'a [Value],
    totals: &'a [Value],
    combiner: &'a Combiner,
    constants: &'a Constants,
    known: FxHashMap<Value, Known>,
}

impl Evaluation<'_> {
    fn get(&self, value: Value) -> Option<Known> {
        self.known.get(&value).copied().or_else(|| self.constants.get(value).map(Known::Constant))
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            let results = match &stmt.op {
                Op::Load(access) if access.indices == self.indices => vec![self.element(access.array)],
                Op::Prim(prim, args) => vec![primitive(*prim, &Vec::from_iter(args.iter().map(|&arg| self.get(arg))))],
                Op::If { condition, then, otherwise } if let Some(Known::Constant(truth)) = self.get(*condition) => {
                    let side = if truth.bits() != 0 { then } else { otherwise };
                    self.block(side);
                    side.results.iter().map(|&result| self.get(result)).collect()
                }
                _ => Vec::new(),
            };
            self.known.extend(stmt.results.iter().zip(results).filter_map(|(&result, known)| Some((result, known?))));
        }
    }

    fn element(&self, array: Value) -> Option<Known> {
        let Some(member) = self.totals.iter().position(|&total| total == array) else {
            return Some(Known::Element(array));
        };
        let neutral = self.constants.get(self.combiner.neutral[member])?;
        let is_float_sum = neutral.scalar_type().is_float() && self.combiner.primitive(member) == Some(Prim::Add);
        let is_zero = is_float_sum && neutral.to_float() == 0.0;
        Some(if is_zero { Known::Zero } else { Known::Constant(neutral) })
    }
}

fn primitive(prim: Prim, args: &[Option<Known>]) -> Option<Known> {
    use Known::{Constant, Zero};
    use Prim::{Add, Eq, Le, Lt, Mul, MulAdd, Ne, Neg, Select, Sub};
    let constants = args.iter().map(|arg| if let Some(Constant(constant)) = arg { Some(*constant) } else { None });
    if let Some(constants) = constants.collect::<Option<Vec<Scalar>>>() {
        // Devices may round otherwise than the host does.
        let result = prim.apply(&constants);
        return (!result.scalar_type().is_float()).then_some(Constant(result));
    }
    let zero_like = |other: Scalar| Some(Constant(Scalar::from_bits(other.scalar_type(), 0)));
    match (prim, args) {
        (Select, &[Some(Constant(truth)), then, otherwise]) => [otherwise, then][usize::from(truth.bits() != 0)],
        (MulAdd, &[a, b, c]) => primitive(Add, &[primitive(Mul, &[a, b]), c]),
        (Add | Sub, &[kept, Some(Zero)]) | (Add, &[Some(Zero), kept]) => kept,
        (Neg, [Some(Zero)]) => Some(Zero),
        (Mul, [Some(Zero), Some(Constant(factor))] | [Some(Constant(factor)), Some(Zero)]) => {
            factor.to_float().is_finite().then_some(Zero)
        }
        (Eq | Ne | Lt | Le, &[Some(Zero), Some(Constant(b))]) => primitive(prim, &[zero_like(b), Some(Constant(b))]),
        (Eq | Ne | Lt | Le, &[Some(Constant(a)), Some(Zero)]) => primitive(prim, &[Some(Constant(a)), zero_like(a)]),
        (Lt, &[Some(Constant(a)), _]) if is_greatest(a) => Some(Constant(false.into())),
        (Lt, &[_, Some(Constant(b))]) if is_least(b) => Some(Constant(false.into())),
        (Mul, &[Some(Constant(zero)), _] | &[_, Some(Constant(zero))])
            if zero.scalar_type().is_integer() && zero.bits() == 0 =>
        {
            Some(Constant(zero))
        }
        (_, &[kept, Some(Constant(other))]) if prim.right_identity(other.scalar_type()) == Some(other) => kept,
        (_, &[Some(Constant(other)), kept]) if prim.commutes() => {
            kept.filter(|_| prim.right_identity(other.scalar_type()) == Some(other))
        }
        _ => None,
    }
}

fn is_greatest(value: Scalar) -> bool {
    let of: ScalarType = value.scalar_type();
    if of.is_float() { value.to_float() == f64::INFINITY } else { value.to_integer() == Interval::of_type(of).greatest }
}

fn is_least(value: Scalar) -> bool {
    let of: ScalarType = value.scalar_type();
    if of.is_float() {
        value.to_float() == f64::NEG_INFINITY
    } else {
        value.to_integer() == Interval::of_type(of).least
    }
}
