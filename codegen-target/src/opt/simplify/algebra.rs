//! Operations on scalars: folding and identities. None changes a result's bits.

use super::emit::{Key, Tag};
use super::linear::Linear;
use super::{Def, Simplifier};
use crate::analysis::Interval;
use crate::ir::{Op, Prim, Prim::*, Scalar, ScalarType, Value};

/// A power of two within this exponent has an inverse that is a normal `f32`, so that multiplying by it is exact.
const MAX_INVERTED_EXPONENT: i32 = 119;

impl Simplifier<'_> {
    /// The value of a primitive: a simpler one, an equal one from before, or else a new statement.
    pub fn prim(&mut self, prim: Prim, operands: &[Value]) -> Value {
        let mut args = [0, 1, 2].map(|position| operands[position.min(operands.len() - 1)]);
        let from = self.scalar_type(args[0]);
        // Floats keep their order, which decides the product that fuses with a sum.
        let order = |value| (self.constant_of(value).is_some(), value);
        if prim.commutes() && !from.is_float() && order(args[0]) > order(args[1]) {
            args = [args[1], args[0], args[0]];
        }
        let operands = &args[..operands.len()];
        let may_fail = matches!(prim, Div | Rem) && !from.is_float() && self.bounds(args[1]).contains(0);
        if !may_fail && let Some(simpler) = self.fold(prim, operands).or_else(|| self.identity(prim, args)) {
            return self.resolve(simpler);
        }
        let key = Key(Tag::Prim(prim), operands.into());
        if let Some(found) = self.find(&key) {
            return self.resolve(found);
        }
        let of = prim.result_type(|position| self.scalar_type(args[position]));
        let mut bounds = Interval::of_type(of);
        let mut linear = None;
        if of.is_integer() {
            bounds = self.range_of_prim(prim, args, of);
            if let Some(form) = self.unwrapped(prim, args)
                && self.fits(&form, of)
            {
                if let Some(&same) = form.as_atom()
                    && self.scalar_type(same) == of
                {
                    return self.resolve(same);
                }
                bounds = bounds.intersection(&self.range_of(&form));
                linear = Some(Box::new(form));
            }
            if !may_fail && let Some(number) = bounds.as_number() {
                return self.constant(Scalar::from_integer(of, number));
            }
        }
        let depth = if may_fail { self.depth() } else { self.hoisted(operands, of.is_float() || from.is_float()) };
        let result = self.emit(depth, of, Op::Prim(prim, operands.to_vec()));
        self.remember(key, result, depth);
        let from_inputs = operands.iter().all(|&operand| self.info(operand).from_inputs);
        let info = &mut self.info[result.index()];
        info.def = Def::Prim(prim, args);
        info.bounds = bounds;
        info.linear = linear;
        info.from_inputs = from_inputs;
        result
    }

    /// The depth for work that cannot fail.
    fn hoisted(&self, operands: &[Value], has_floats: bool) -> usize {
        let floor = if has_floats { self.scope().floor } else { self.scope().integer_floor };
        let least = self.depth_of(operands).max(floor);
        // The host's integers rise out of branches too, so that equal sizes are one value.
        if has_floats || self.scopes[least].on_device { self.outside_loops(least) } else { least }
    }

    fn fold(&mut self, prim: Prim, operands: &[Value]) -> Option<Value> {
        let mut args = [Scalar::from(false); 3];
        for (arg, &operand) in args.iter_mut().zip(operands) {
            *arg = self.constant_of(operand)?;
        }
        let result = prim.apply(&args[..operands.len()]);
        // A target may or may not fuse a multiply-add, so it folds only if that makes no difference.
        (prim != MulAdd || result == Fma.apply(&args)).then(|| self.constant(result))
    }

    /// The operands of `value`, if `prim` made it.
    fn made_by(&self, prim: Prim, value: Value) -> Option<[Value; 3]> {
        if let Def::Prim(found, args) = self.info(value).def { (found == prim).then_some(args) } else { None }
    }

    fn identity(&mut self, prim: Prim, args @ [a, b, _]: [Value; 3]) -> Option<Value> {
        let of = self.scalar_type(a);
        match prim {
            Select => self.select(args),
            Convert(to) | Reinterpret(to) if to == of => Some(a),
            Convert(_) => {
                let [inner, ..] = self.made_by(Convert(of), a)?;
                let from = self.scalar_type(inner);
                let is_exact = match (from.is_float(), of.is_float()) {
                    (false, false) => {
                        of != ScalarType::Bool && Interval::of_type(from).is_within(Interval::of_type(of))
                    }
                    (is_float, to_float) => {
                        is_float && to_float && from.bytes() < of.bytes() && !from.is_only_for_storage()
                    }
                };
                is_exact.then(|| self.prim(prim, &[inner]))
            }
            Reinterpret(to) => {
                let [inner, ..] = self.made_by(Reinterpret(of), a)?;
                (self.scalar_type(inner) == to).then_some(inner)
            }
            Neg => Some(self.made_by(Neg, a)?[0]),
            Not => self.negation(a),
            _ if of.is_float() => self.float_identity(prim, a, b, of),
            Eq | Ne | Lt | Le => self.comparison(prim, a, b).map(|truth| self.constant(truth.into())),
            Span => self.span(a, b),
            _ => self.integer_identity(prim, a, b, of),
        }
    }

    fn select(&mut self, [condition, then, otherwise]: [Value; 3]) -> Option<Value> {
        if let Some(truth) = self.truth(condition) {
            return Some(if truth { then } else { otherwise });
        }
        if then == otherwise {
            return Some(then);
        }
        if let Some([inner, ..]) = self.made_by(Not, condition) {
            return Some(self.prim(Select, &[inner, otherwise, then]));
        }
        if self.scalar_type(then) != ScalarType::Bool {
            return None;
        }
        let (prim, operands) = match (self.truth(then), self.truth(otherwise)) {
            (Some(true), _) => (Or, [condition, otherwise]),
            (Some(false), _) => (And, [self.prim(Not, &[condition]), otherwise]),
            (None, Some(true)) => (Or, [self.prim(Not, &[condition]), then]),
            (None, Some(false)) => (And, [condition, then]),
            (None, None) => return None,
        };
        Some(self.prim(prim, &operands))
    }

    fn negation(&mut self, value: Value) -> Option<Value> {
        let Def::Prim(prim, [a, b, _]) = self.info(value).def else { return None };
        match prim {
            Not => Some(a),
            Eq | Ne => Some(self.prim(if prim == Eq { Ne } else { Eq }, &[a, b])),
            Lt | Le if !self.scalar_type(a).is_float() => Some(self.prim(if prim == Lt { Le } else { Lt }, &[b, a])),
            _ => None,
        }
    }

    fn float_identity(&mut self, prim: Prim, a: Value, b: Value, of: ScalarType) -> Option<Value> {
        let is = |value, number| self.constant_of(value) == Some(Scalar::from_float(of, number));
        match prim {
            Mul | Div if is(b, 1.0) => Some(a),
            Mul if is(a, 1.0) => Some(b),
            Add if is(b, -0.0) => Some(a),
            Sub if is(b, 0.0) => Some(a),
            Div => {
                let divisor = self.constant_of(b)?.to_float();
                let (fraction, exponent) = libm::frexp(divisor);
                if fraction.abs() != 0.5 || exponent.abs() > MAX_INVERTED_EXPONENT {
                    return None;
                }
                let inverse = self.constant(Scalar::from_float(of, 1.0 / divisor));
                Some(self.prim(Mul, &[a, inverse]))
            }
            _ => None,
        }
    }

    fn comparison(&mut self, prim: Prim, a: Value, b: Value) -> Option<bool> {
        let gap = i128::from(prim == Lt);
        match prim {
            Lt | Le if self.is_ordered(a, gap, b) => Some(true),
            Lt | Le => self.is_ordered(b, 1 - gap, a).then_some(false),
            _ if self.is_ordered(a, 0, b) && self.is_ordered(b, 0, a) => Some(prim == Eq),
            _ => (self.is_ordered(a, 1, b) || self.is_ordered(b, 1, a)).then_some(prim == Ne),
        }
    }

    /// Counts are put in one form, whatever the context, so that equal ones are one value.
    fn span(&mut self, start: Value, end: Value) -> Option<Value> {
        if self.integer_of(start) == Some(0) {
            return (self.bounds(end).is_natural()).then_some(end);
        }
        let length = self.difference(end, start)?;
        if !self.fits(&length, ScalarType::I64) {
            return None;
        }
        let zero = self.index(0);
        let length = self.materialize(&length)?;
        Some(self.prim(Span, &[zero, length]))
    }

    /// Emits an affine form as an `i64`, with the terms that are added before those that are subtracted.
    fn materialize(&mut self, form: &Linear) -> Option<Value> {
        let mut total = self.index(0);
        let (added, subtracted): (Vec<_>, Vec<_>) = form.terms.iter().partition(|(_, coefficient)| *coefficient > 0);
        for (value, coefficient) in added.into_iter().chain(subtracted) {
            if self.scalar_type(value) == ScalarType::U64 {
                return None;
            }
            let operands = [self.prim(Convert(ScalarType::I64), &[value]), self.index(coefficient.abs() as i64)];
            let term = self.prim(Mul, &operands);
            total = self.prim(if coefficient > 0 { Add } else { Sub }, &[total, term]);
        }
        let constant = self.index(form.constant as i64);
        Some(self.prim(Add, &[total, constant]))
    }

    /// Identities of integers and `bool`s. A constant operand of an operation that commutes is `b`.
    fn integer_identity(&mut self, prim: Prim, a: Value, b: Value, of: ScalarType) -> Option<Value> {
        let ones = Scalar::from_bits(of, u64::MAX).to_integer();
        let number = |this: &mut Self, value| this.constant(Scalar::from_integer(of, value));
        match (prim, self.integer_of(b)) {
            (Add | Sub | Or | Xor | Shl | Shr, Some(0)) | (Mul | Div, Some(1)) => Some(a),
            (Mul | And, Some(0)) => Some(b),
            (And | Or, Some(mask)) if mask == ones => Some(if prim == And { a } else { b }),
            (And | Or, _) if a == b => Some(a),
            (Sub | Xor, _) if a == b => Some(number(self, 0)),
            (And, Some(mask @ 1..)) if mask & (mask + 1) == 0 && self.bounds(a).is_within(Interval::new(0, mask)) => {
                Some(a)
            }
            (Sub, Some(constant)) if of.is_signed() => {
                let negated = number(self, -constant);
                Some(self.prim(Add, &[a, negated]))
            }
            (Add | Mul, Some(_)) => {
                let [inner, constant, _] = self.made_by(prim, a).filter(|args| self.constant_of(args[1]).is_some())?;
                let both = self.prim(prim, &[constant, b]);
                Some(self.prim(prim, &[inner, both]))
            }
            (Add, None) => self.add_back(a, b).or_else(|| self.add_back(b, a)),
            (Sub, None) => self.cancel(a, b),
            (Min | Max, _) => {
                let [low, high] = self.in_order(a, b)?;
                Some(if prim == Min { low } else { high })
            }
            (Abs, _) => self.is_natural(a).then_some(a),
            (Rem, _) if self.is_natural(a) && self.is_ordered(a, 1, b) => Some(a),
            (Div | Rem, Some(divisor @ 1..)) if divisor.count_ones() == 1 && self.bounds(a).is_natural() => {
                let (prim, operand) = if prim == Div { (Shr, divisor.ilog2().into()) } else { (And, divisor - 1) };
                let operand = number(self, operand);
                Some(self.prim(prim, &[a, operand]))
            }
            _ => None,
        }
    }

    /// `x`, where `difference` is `x - term`.
    fn add_back(&self, difference: Value, term: Value) -> Option<Value> {
        let [x, subtracted, _] = self.made_by(Sub, difference)?;
        (subtracted == term).then_some(x)
    }

    /// `a - b`, where both are sums with a term in common.
    fn cancel(&mut self, a: Value, b: Value) -> Option<Value> {
        let [x, y, _] = self.made_by(Add, a)?;
        if x == b || y == b {
            return Some(if x == b { y } else { x });
        }
        let [z, w, _] = self.made_by(Add, b).filter(|args| self.constant_of(args[1]).is_some())?;
        (x == z).then(|| self.prim(Sub, &[y, w]))
    }
}
