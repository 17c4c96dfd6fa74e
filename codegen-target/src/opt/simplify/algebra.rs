//! Operations on scalars: folding and identities. None changes a result's bits.

use super::emit::{Key, Tag};
use super::linear::{Interval, Linear};
use super::{Def, Simplifier, Values};
use crate::ir::{Op, Prim, Prim::*, Scalar, ScalarType, Value};

impl Simplifier<'_> {
    pub fn prim(&mut self, prim: Prim, operands: &[Value]) -> Value {
        let mut args = [0, 1, 2].map(|k| operands[k.min(operands.len() - 1)]);
        let from = self.new.type_of(args[0]).scalar;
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
        let of = prim.result_type(|k| self.new.type_of(args[k]).scalar);
        let (mut bounds, mut linear) = (Interval::of(of), None);
        if of.is_integer() {
            bounds = self.interval(prim, args, of);
            linear = self.unwrapped(prim, args).filter(|sum| self.extent(sum).is_within(Interval::of(of)));
            if let Some(extent) = linear.as_ref().map(|sum| self.extent(sum)) {
                bounds = Interval(bounds.0.max(extent.0), bounds.1.min(extent.1));
            }
            if let Some(same) = linear.as_ref().and_then(|sum| self.lone_value(sum, of)) {
                return self.resolve(same);
            }
            if !may_fail && bounds.0 == bounds.1 {
                return self.constant(Scalar::from_integer(of, bounds.0));
            }
        }
        let depth = if may_fail { self.depth() } else { self.hoisted(operands, of.is_float() || from.is_float()) };
        let result = self.emit(depth, of, Op::Prim(prim, operands.to_vec()));
        self.remember(key, result, depth);
        let from_inputs = operands.iter().all(|&operand| self.info(operand).from_inputs);
        let info = &mut self.info[result.index()];
        (info.def, info.bounds, info.linear, info.from_inputs) = (Def::Prim(prim, args), bounds, linear, from_inputs);
        result
    }

    /// The depth for work that cannot fail.
    fn hoisted(&self, operands: &[Value], has_floats: bool) -> usize {
        let floor = if has_floats { self.scope().floor } else { self.scope().integer_floor };
        let least = self.depth_of(operands).max(floor);
        // The host's integers rise out of branches too, so that equal sizes are one value.
        if has_floats || self.scopes[least].on_device { self.outside_loops(least) } else { least }
    }

    fn lone_value(&self, sum: &Linear, of: ScalarType) -> Option<Value> {
        let (&[(value, 1)], 0) = (&sum.terms[..], sum.constant) else { return None };
        (self.new.type_of(value).scalar == of).then_some(value)
    }

    fn fold(&mut self, prim: Prim, operands: &[Value]) -> Option<Value> {
        let mut args = [Scalar::from(false); 3];
        for (arg, &operand) in args.iter_mut().zip(operands) {
            *arg = self.constant_of(operand)?;
        }
        let result = prim.apply(&args[..operands.len()]);
        (prim != MulAdd || result == Fma.apply(&args)).then(|| self.constant(result))
    }

    /// The operands of `value`, if `prim` made it.
    fn made_by(&self, prim: Prim, value: Value) -> Option<[Value; 3]> {
        if let Def::Prim(found, args) = self.info(value).def { (found == prim).then_some(args) } else { None }
    }

    fn identity(&mut self, prim: Prim, args @ [a, b, _]: [Value; 3]) -> Option<Value> {
        let of = self.new.type_of(a).scalar;
        match prim {
            Select => self.select(args),
            Convert(to) | Reinterpret(to) if to == of => Some(a),
            Convert(_) => {
                let [inner, ..] = self.made_by(Convert(of), a)?;
                let from = self.new.type_of(inner).scalar;
                let is_exact = match (from.is_float(), of.is_float()) {
                    (false, false) => of != ScalarType::Bool && Interval::of(from).is_within(Interval::of(of)),
                    (is_float, to_float) => {
                        is_float && to_float && from.bytes() < of.bytes() && from != ScalarType::F16
                    }
                };
                is_exact.then(|| self.prim(prim, &[inner]))
            }
            Reinterpret(to) => {
                let [inner, ..] = self.made_by(Reinterpret(of), a)?;
                (self.new.type_of(inner).scalar == to).then_some(inner)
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
        if let Some(truth) = self.truth(condition).or((then == otherwise).then_some(true)) {
            return Some(if truth { then } else { otherwise });
        }
        if let Some([inner, ..]) = self.made_by(Not, condition) {
            return Some(self.prim(Select, &[inner, otherwise, then]));
        }
        if self.new.type_of(then).scalar != ScalarType::Bool {
            return None;
        }
        let (prim, negated, other) = match (self.truth(then), self.truth(otherwise)) {
            (Some(truth), _) => (if truth { Or } else { And }, !truth, otherwise),
            (_, Some(truth)) => (if truth { Or } else { And }, truth, then),
            _ => return None,
        };
        let condition = if negated { self.prim(Not, &[condition]) } else { condition };
        Some(self.prim(prim, &[condition, other]))
    }

    fn negation(&mut self, value: Value) -> Option<Value> {
        let Def::Prim(prim, [a, b, _]) = self.info(value).def else { return None };
        match prim {
            Not => Some(a),
            Eq | Ne => Some(self.prim(if prim == Eq { Ne } else { Eq }, &[a, b])),
            Lt | Le if !self.new.type_of(a).scalar.is_float() => {
                Some(self.prim(if prim == Lt { Le } else { Lt }, &[b, a]))
            }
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
                let inverse =
                    (fraction.abs() == 0.5 && exponent.abs() < 120).then(|| Scalar::from_float(of, 1.0 / divisor))?;
                let inverse = self.constant(inverse);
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
            return (self.bounds(end).0 >= 0).then_some(end);
        }
        let length =
            self.difference(end, start).filter(|sum| self.extent(sum).is_within(Interval::of(ScalarType::I64)))?;
        let (zero, length) = (self.index(0), self.compute(&length)?);
        Some(self.prim(Span, &[zero, length]))
    }

    /// Emits a sum of `i64`s.
    fn compute(&mut self, sum: &Linear) -> Option<Value> {
        let mut total = self.index(0);
        let (added, taken): (Vec<_>, Vec<_>) = sum.terms.iter().partition(|term| term.1 > 0);
        for (value, factor) in added.into_iter().chain(taken) {
            if self.new.type_of(value).scalar == ScalarType::U64 {
                return None;
            }
            let operands: Values =
                [self.prim(Convert(ScalarType::I64), &[value]), self.index(i64::from(factor).abs())][..].into();
            let term = self.prim(Mul, &operands);
            total = self.prim(if factor > 0 { Add } else { Sub }, &[total, term]);
        }
        let constant = self.index(sum.constant as i64);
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
            (And, Some(mask @ 1..)) if mask & (mask + 1) == 0 && self.bounds(a).is_within(Interval(0, mask)) => Some(a),
            (Sub, Some(constant)) if of.is_signed() => {
                let negated = number(self, -constant);
                Some(self.prim(Add, &[a, negated]))
            }
            (Add | Mul, Some(_)) => {
                let [inner, constant, _] = self.made_by(prim, a).filter(|args| self.constant_of(args[1]).is_some())?;
                let both = self.prim(prim, &[constant, b]);
                Some(self.prim(prim, &[inner, both]))
            }
            (Add, None) => [(a, b), (b, a)]
                .into_iter()
                .find_map(|(a, b)| self.made_by(Sub, a).filter(|args| args[1] == b))
                .map(|args| args[0]),
            (Sub, None) => self.cancel(a, b),
            (Min | Max, _) => {
                let (low, high) = [(a, b), (b, a)].into_iter().find(|&(low, high)| self.is_ordered(low, 0, high))?;
                Some(if prim == Min { low } else { high })
            }
            (Abs, _) => self.is_natural(a).then_some(a),
            (Rem, _) if self.is_natural(a) && self.is_ordered(a, 1, b) => Some(a),
            (Div | Rem, Some(divisor @ 1..)) if divisor.count_ones() == 1 && self.bounds(a).0 >= 0 => {
                let (prim, operand) = if prim == Div { (Shr, divisor.ilog2().into()) } else { (And, divisor - 1) };
                let operand = number(self, operand);
                Some(self.prim(prim, &[a, operand]))
            }
            _ => None,
        }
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
