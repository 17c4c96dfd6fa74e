//! Bounds an index from both sides by linear functions of a tile's indices and the host's scalars.
//!
//! The coefficients are fractions, so `x / 2` lies between `(x - 1) / 2` and `x / 2`. Every atom is taken not to be
//! negative, which a guard makes sure of. The hull of two bounds is then found coefficient by coefficient.
//!
//! A clamp only pulls an index toward the tile. With `y` in `0..h`, the limit `h - 1` is at least `y`, and the limit 0 is
//! at most `y`. So `clamp(y + 2, 0, h - 1)` lies between `y` and `y + 2`, and the limits leave no trace.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::analysis::{Interval, Side};
use crate::ir::{Affine, Block, Function, Op, Prim, ScalarType, Stmt, Value};

/// The denominator of all coefficients. An index that is divided by anything but a factor of it has no bounds.
pub(super) const UNIT: i128 = (1 << 12) * 9 * 25;
/// A larger constant or factor is no offset or stride of a stencil, and might make an index wrap.
const LARGEST_CONSTANT: i128 = 1 << 40;
const LARGEST_FACTOR: i128 = 1 << 12;
/// The operations that are followed for one index. They may share operands, so their depth alone would not bound this.
const MOST_STEPS: u32 = 256;

/// An affine form, in multiples of one [`UNIT`]th.
pub(super) type Linear = Affine<Value, i128>;
pub(super) type Bounds = Interval<Option<Linear>>;

/// The constants, and how the `i64`s outside all parallel bodies are computed.
#[derive(Default)]
pub(crate) struct HostScalars(FxHashMap<Value, Op>);

impl HostScalars {
    pub fn of(function: &Function) -> Self {
        let mut scalars = Self::default();
        scalars.add(&function.body, function);
        scalars
    }

    /// Takes in those of a block that is new to the function.
    pub fn add(&mut self, block: &Block, function: &Function) {
        let is_i64 = |stmt: &Stmt| function.type_of(stmt.results[0]).scalar == ScalarType::I64;
        for stmt in &block.stmts {
            match &stmt.op {
                Op::Const(_) | Op::Prim(..) if is_i64(stmt) || matches!(stmt.op, Op::Const(_)) => {
                    self.0.insert(stmt.results[0], stmt.op.clone());
                }
                Op::Parallel(_) => {}
                op => op.blocks().for_each(|inner| self.add(inner, function)),
            }
        }
    }

    pub fn is_constant(&self, value: Value) -> bool {
        matches!(self.0.get(&value), Some(Op::Const(_)))
    }

    /// The value of a constant integer.
    pub fn constant(&self, value: Value) -> Option<i64> {
        if let Op::Const(constant) = self.0.get(&value)? { Some(constant.to_integer() as i64) } else { None }
    }
}

/// What a value inside a stage is.
#[derive(Clone)]
pub(super) enum Definition<'a> {
    Bounded(Box<Bounds>),
    /// The index of a range inside the body.
    Index {
        start: Value,
        end: Value,
    },
    /// This one among an operation's results.
    Result(&'a Op, usize),
    Unknown,
}

/// One axis of the tile.
#[derive(Clone, Copy)]
pub(super) struct TileAxis {
    pub index: Value,
    pub extent: Value,
}

/// Bounds the values of one stage.
pub(super) struct Bounder<'a> {
    function: &'a Function,
    host: &'a HostScalars,
    tile: &'a [TileAxis],
    /// Any other value is the host's.
    inside: &'a FxHashMap<Value, Definition<'a>>,
    /// The host's scalars that the bounds so far take to be neither negative nor huge.
    pub naturals: BTreeSet<Value>,
    steps: u32,
}

fn number(number: i128) -> Linear {
    Linear::constant(number * UNIT)
}

pub(super) fn atom(value: Value) -> Linear {
    Linear::atom(value).times(UNIT)
}

fn between(least: i128, greatest: i128) -> Bounds {
    Interval::new(Some(number(least)), Some(number(greatest)))
}

pub(super) fn exactly(form: Linear) -> Bounds {
    Interval::new(Some(form.clone()), Some(form))
}

fn sum(a: &Bounds, b: &Bounds) -> Bounds {
    Interval::from_ends(|side| Some(a.end(side).clone()?.plus(1, b.end(side).as_ref()?)))
}

fn scaled(bounds: &Bounds, factor: i128) -> Bounds {
    Interval::from_ends(|side| {
        Some(bounds.end(if factor < 0 { side.opposite() } else { side }).as_ref()?.times(factor))
    })
}

/// Bounds of the quotient, rounded down.
fn divided(bounds: &Bounds, divisor: i128) -> Bounds {
    Interval::from_ends(|side| {
        let lost = if side == Side::Lower { (divisor - 1) * UNIT } else { 0 };
        let (quotient, remainder) = bounds.end(side).clone()?.offset(-lost).div_rem(divisor);
        (remainder == Linear::default()).then_some(quotient)
    })
}

fn is_natural(form: &Linear) -> bool {
    form.constant >= 0 && has_no_negative_term(form)
}

fn has_no_negative_term(form: &Linear) -> bool {
    form.terms.iter().all(|&(_, coefficient)| coefficient >= 0)
}

fn is_moderate(form: &Linear) -> bool {
    form.constant.abs() <= LARGEST_CONSTANT * UNIT
        && form.terms.iter().all(|(_, coefficient)| coefficient.abs() <= LARGEST_FACTOR * UNIT)
}

/// The form with the lesser, or the greater, of each pair of coefficients.
fn outermost(a: &Linear, b: &Linear, side: Side) -> Linear {
    let beyond = |excess: i128| if side == Side::Lower { excess.min(0) } else { excess.max(0) };
    a.clone().plus(1, &b.clone().minus(a).map(beyond))
}

impl<'a> Bounder<'a> {
    pub fn new(
        function: &'a Function,
        host: &'a HostScalars,
        tile: &'a [TileAxis],
        inside: &'a FxHashMap<Value, Definition<'a>>,
    ) -> Self {
        Self { function, host, tile, inside, naturals: BTreeSet::new(), steps: 0 }
    }

    /// The bounds of an index that runs up to a scalar of the host.
    pub fn whole(&mut self, extent: Value) -> Bounds {
        Interval::new(Some(number(0)), self.bounds(extent).greatest.map(|end| end.offset(-UNIT)))
    }

    /// Bounds that hold wherever either does.
    pub fn hull(&mut self, a: &Bounds, b: &Bounds) -> Bounds {
        let least = a.least.as_ref().zip(b.least.as_ref()).map(|(a, b)| {
            let (steep_a, steep_b) = (self.as_steep_as(a, b), self.as_steep_as(b, a));
            outermost(&steep_a, &steep_b, Side::Lower)
        });
        let greatest = a.greatest.as_ref().zip(b.greatest.as_ref()).map(|(a, b)| outermost(a, b, Side::Upper));
        Interval::new(least, greatest)
    }

    pub fn bounds(&mut self, value: Value) -> Bounds {
        self.steps += 1;
        if self.steps > MOST_STEPS || self.function.type_of(value) != ScalarType::I64.into() {
            return Bounds::default();
        }
        let inside = self.inside;
        let bounds = match inside.get(&value) {
            None => self.of_host_scalar(value),
            Some(Definition::Bounded(bounds)) => Bounds::clone(bounds),
            Some(&Definition::Index { start, end }) => {
                Interval::new(self.bounds(start).least, self.bounds(end).greatest.map(|end| end.offset(-UNIT)))
            }
            Some(Definition::Result(Op::Prim(prim, args), _)) => self.of_prim(*prim, args),
            Some(&Definition::Result(Op::If { then, otherwise, .. }, position)) => {
                self.either(then.results[position], otherwise.results[position])
            }
            Some(Definition::Result(..) | Definition::Unknown) => Bounds::default(),
        };
        // A value that may have wrapped has neither bound.
        let ends = [&bounds.least, &bounds.greatest];
        if ends.into_iter().flatten().all(is_moderate) { bounds } else { Bounds::default() }
    }

    /// A scalar of the host is known exactly: as a sum of others, or as an atom of its own.
    fn of_host_scalar(&mut self, value: Value) -> Bounds {
        let host = self.host;
        match host.0.get(&value) {
            Some(Op::Const(constant)) => exactly(number(constant.to_integer())),
            Some(Op::Prim(prim @ (Prim::Add | Prim::Sub | Prim::Neg), args)) => self.of_prim(*prim, args),
            Some(Op::Prim(Prim::Mul, args)) if args.iter().any(|&arg| host.constant(arg).is_some()) => {
                self.of_prim(Prim::Mul, args)
            }
            Some(Op::Prim(Prim::Span, args)) if host.constant(args[0]) == Some(0) => {
                self.naturals.insert(args[1]);
                self.bounds(args[1])
            }
            _ => {
                self.naturals.insert(value);
                exactly(atom(value))
            }
        }
    }

    fn either(&mut self, a: Value, b: Value) -> Bounds {
        let (a, b) = (self.bounds(a), self.bounds(b));
        self.hull(&a, &b)
    }

    fn of_prim(&mut self, prim: Prim, args: &[Value]) -> Bounds {
        let (first, last) = (args[0], args[args.len() - 1]);
        let constant = |value| self.host.constant(value).map(i128::from);
        let bounds = match (prim, constant(first), constant(last)) {
            (Prim::Add, ..) => sum(&self.bounds(first), &self.bounds(last)),
            (Prim::Sub, ..) => sum(&self.bounds(first), &scaled(&self.bounds(last), -1)),
            (Prim::Neg, ..) => scaled(&self.bounds(first), -1),
            (Prim::Mul, _, Some(factor)) => scaled(&self.bounds(first), factor),
            (Prim::Mul, Some(factor), _) => scaled(&self.bounds(last), factor),
            (Prim::Shl, _, Some(count @ 0..32)) => scaled(&self.bounds(first), 1 << count),
            (Prim::Shr, _, Some(count @ 0..32)) => divided(&self.bounds(first), 1 << count),
            (Prim::Div, _, Some(divisor @ 1..)) => {
                let dividend = self.bounds(first);
                // A negative quotient is rounded up.
                let rounding = if dividend.least.as_ref().is_some_and(is_natural) { 0 } else { divisor - 1 };
                divided(&sum(&dividend, &between(0, rounding)), divisor)
            }
            (Prim::Rem, _, Some(divisor @ 1..)) => {
                let is_natural = self.bounds(first).least.as_ref().is_some_and(is_natural);
                between(if is_natural { 0 } else { 1 - divisor }, divisor - 1)
            }
            (Prim::And, _, Some(mask @ 0..)) | (Prim::And, Some(mask @ 0..), _) => between(0, mask),
            (Prim::Select, ..) => self.either(args[1], last),
            (Prim::Min | Prim::Max, ..) => {
                let (a, b) = (self.bounds(first), self.bounds(last));
                return self.extremum(&a, &b, if prim == Prim::Min { Side::Lower } else { Side::Upper });
            }
            (Prim::Abs, ..) => {
                let operand = self.bounds(first);
                self.extremum(&operand, &scaled(&operand, -1), Side::Upper)
            }
            (Prim::Convert(_), ..) => match self.function.type_of(first).scalar {
                ScalarType::Bool => between(0, 1),
                _ => Bounds::default(),
            },
            _ => Bounds::default(),
        };
        // Arithmetic on what is bounded on one side only may wrap past the other.
        if bounds.least.is_some() && bounds.greatest.is_some() { bounds } else { Bounds::default() }
    }

    /// The bounds of a minimum or a maximum. On the side that it moves away from, either operand's bound holds, and the
    /// one that keeps up with the tile is taken.
    fn extremum(&mut self, a: &Bounds, b: &Bounds, toward: Side) -> Bounds {
        let hull = self.hull(a, b);
        let candidates = || [a, b].into_iter().filter_map(|bounds| bounds.end(toward.opposite()).as_ref());
        let steepest = candidates().max_by_key(|form| (self.slope(form), form.terms.is_empty()));
        Interval::from_ends(|side| if side == toward { hull.end(side).clone() } else { steepest.cloned() })
    }

    fn slope(&self, form: &Linear) -> i128 {
        self.tile.iter().map(|axis| form.coefficient(axis.index)).sum()
    }

    /// A lower bound of a form that rises along the tile's axes as fast as `model`, if that costs only a constant.
    fn as_steep_as(&mut self, form: &Linear, model: &Linear) -> Linear {
        let mut steep = form.clone();
        for axis in self.tile {
            let shortfall = model.coefficient(axis.index) - form.coefficient(axis.index);
            if shortfall > 0 {
                // The index less its last value is never positive.
                let Some(last) = self.whole(axis.extent).greatest else { return form.clone() };
                let (lowering, remainder) = atom(axis.index).minus(&last).times(shortfall).div_rem(UNIT);
                if remainder != Linear::default() {
                    return form.clone();
                }
                steep = steep.plus(1, &lowering);
            }
        }
        if steep == *form { steep } else { self.without_sizes(steep).unwrap_or_else(|| form.clone()) }
    }

    /// A lower bound of a form that has none of the host's scalars. Sizes that are halves of others cancel against those.
    fn without_sizes(&mut self, mut form: Linear) -> Option<Linear> {
        let (tile, host) = (self.tile, self.host);
        let is_index = |value: Value| tile.iter().any(|axis| axis.index == value);
        // Each atom is defined from earlier ones, so this ends.
        while let Some(&(size, coefficient)) = form.terms.iter().rfind(|(value, _)| !is_index(*value)) {
            form.add_term(size, -coefficient);
            let is_needed = coefficient < 0 || form.terms.iter().any(|&(value, it)| it < 0 && !is_index(value));
            let bounds = match host.0.get(&size) {
                Some(Op::Prim(prim @ (Prim::Shr | Prim::Div), args)) if is_needed => self.of_prim(*prim, args),
                _ => Bounds::default(),
            };
            match scaled(&bounds, coefficient).least.map(|bound| bound.div_rem(UNIT)) {
                Some((bound, remainder)) if remainder == Linear::default() => form = form.plus(1, &bound),
                _ if coefficient > 0 => {}
                _ => return None,
            }
        }
        Some(form)
    }
}
