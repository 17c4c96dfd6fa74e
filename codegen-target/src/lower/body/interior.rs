//! Splits the interior of a range from its edges.
//!
//! While the interior is emitted, a comparison of indices that goes one way except near the ends of an axis is taken
//! to go that way, and so is a bounds check. Each guess leaves a condition, and these bound the interior.

use super::Emitter;
use crate::Prim;
use crate::kernel::{Builder, Fragment, Id, Poly, Reg};

/// A comparison with a constant this far from an end is not about the edge.
const WIDEST_EDGE: i64 = 64;

/// An index that the conditions may bound.
#[derive(Clone, Copy)]
pub(crate) struct Axis<'k> {
    /// The index is `scale * atom`, plus offsets within the tile.
    pub atom: Reg<'k>,
    pub scale: i64,
    pub start: Reg<'k>,
    pub end: Reg<'k>,
    /// Whether a tile holds several of its indices, so that comparisons along it are worth guessing.
    pub is_tiled: bool,
}

pub(super) struct Guesses<'k> {
    axes: Vec<Axis<'k>>,
    /// The scope of the interior. Conditions use only what came before.
    scope: usize,
    conditions: Conditions,
    /// Whether the code may not run, so that an index out of bounds may be harmless.
    is_conditional: bool,
}

/// Polynomials that are not negative in the interior.
#[derive(Default)]
pub(crate) struct Conditions(Vec<Poly>);

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, condition: Poly) {
        match self.0.iter_mut().find(|known| known.terms == condition.terms) {
            Some(known) => known.constant = known.constant.min(condition.constant),
            None => self.0.push(condition),
        }
    }

    /// Whether all hold that do not depend on one of `atoms`.
    pub fn hold_apart_from<'k>(&self, builder: &'k Builder, atoms: &[Reg<'k>]) -> Reg<'k> {
        let others = self.0.iter().filter(|condition| atoms.iter().all(|atom| condition.coefficient(atom.id) == 0));
        others.fold(builder.constant(true), |all, condition| all & builder.sum(condition.clone()).ge(0))
    }

    /// The part of `start..end` that tiles of `tile` indices may cover, where `atom` is a tile's first index.
    pub fn narrow<'k>(&self, atom: Reg<'k>, tile: u32, [mut start, end]: [Reg<'k>; 2]) -> [Reg<'k>; 2] {
        let mut last = end;
        for condition in &self.0 {
            let slope = condition.coefficient(atom.id);
            let rest = || atom.builder.sum(condition.clone().substitute(atom.id, &Poly::default()));
            match slope.signum() {
                1 => start = start.max(-floor_div(rest(), slope)),
                -1 => last = last.min(floor_div(rest(), -slope) + tile),
                _ => {}
            }
        }
        let start = start.min(end);
        [start, last.max(start)]
    }
}

fn floor_div(value: Reg<'_>, divisor: i64) -> Reg<'_> {
    if divisor == 1 { value } else { (value - value.lt(0).select(value.builder.index(divisor - 1), 0)) / divisor }
}

impl<'k> Emitter<'k> {
    /// Emits code for the interior of `axes`, and gives the conditions under which it is right.
    pub fn interior(&mut self, axes: Vec<Axis<'k>>, emit: impl FnOnce(&mut Self)) -> (Fragment, Conditions) {
        let builder = self.builder;
        // An interior around this one already guesses for it.
        if self.interior.is_some() || axes.is_empty() {
            return (builder.fragment(|| emit(self)).0, Conditions::default());
        }
        self.interior = Some(Guesses {
            axes,
            scope: builder.next_scope(),
            conditions: Conditions::default(),
            is_conditional: false,
        });
        let (fragment, ()) = builder.fragment(|| emit(self));
        (fragment, self.interior.take().map(|guesses| guesses.conditions).unwrap_or_default())
    }

    /// Emits code that only some elements run.
    pub(super) fn conditionally<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.interior.as_mut().map(|guesses| std::mem::replace(&mut guesses.is_conditional, true));
        let result = emit(self);
        self.interior.iter_mut().zip(outer).for_each(|(guesses, outer)| guesses.is_conditional = outer);
        result
    }

    /// A condition on the tile under which `value` is not negative in any lane or turn of an inner loop.
    fn condition_for(&self, mut value: Poly) -> Option<(Poly, Option<Axis<'k>>)> {
        let (builder, guesses) = (self.builder, self.interior.as_ref()?);
        let is_axis = |atom: Id| guesses.axes.iter().any(|axis| axis.atom.id == atom);
        let is_inside = |atom: Id| builder.value(atom).width() > 1 || !builder.predates(atom, guesses.scope);
        while let Some(&(atom, coefficient)) = value.terms.iter().rfind(|term| is_inside(term.0)) {
            let (least, greatest) = builder.bounds(atom)?;
            value = value.substitute(atom, if coefficient > 0 { &least } else { &greatest });
        }
        let unbounded = self.shared.unbounded.borrow();
        let is_plain =
            |atom: Id| is_axis(atom) || builder.factors(atom).iter().all(|&f| !is_axis(f) && !unbounded.contains(&f));
        let mut axes = guesses.axes.iter().filter(|axis| value.coefficient(axis.atom.id) != 0).copied();
        let axis = axes.next();
        (axes.next().is_none() && value.terms.iter().all(|term| is_plain(term.0))).then_some((value, axis))
    }

    /// A condition for `value >= 0` that holds along a tiled axis except near its ends.
    fn edge_condition(&self, value: Poly) -> Option<Poly> {
        let inner_ends: Vec<Id> = value
            .terms
            .iter()
            .filter_map(|term| self.builder.bounds(term.0))
            .flat_map(|(_, last)| last.terms)
            .map(|term| term.0)
            .collect();
        let (condition, axis) = self.condition_for(value)?;
        let (axis, axes) = (axis.filter(|axis| axis.is_tiled)?, &self.interior.as_ref()?.axes);
        let slope = condition.coefficient(axis.atom.id) / axis.scale;
        let worst = if slope > 0 { axis.start } else { axis.end };
        let margin = condition.clone().substitute(axis.atom.id, &Poly::default()).plus(slope, &worst.poly());
        // Sizes are taken to be large and alike, and other values to be small.
        let is_extent = |atom: Id| axes.iter().any(|axis| axis.end.poly().coefficient(atom) != 0);
        let is_size = |atom: Id| self.shared.sizes.borrow().contains(&atom) && !inner_ends.contains(&atom);
        let weight = |&(atom, c): &(Id, i64)| if is_extent(atom) || (c > 0 && is_size(atom)) { c } else { 0 };
        let tendency: i64 = margin.terms.iter().map(weight).sum();
        let reach = WIDEST_EDGE + slope.abs() * i64::from(self.width) * self.instances as i64;
        (tendency > 0 || (tendency == 0 && margin.constant >= -reach)).then_some(condition)
    }

    /// Guesses which of two values is not negative.
    fn guess_either(&mut self, values: [Reg<'k>; 2]) -> Option<usize> {
        let axes = &self.interior.as_ref()?.axes;
        let first = values[0].poly();
        // An upper bound is tried first, as the size in it would pass for a small value in a lower one.
        let rises = axes.iter().any(|axis| first.coefficient(axis.atom.id) > 0);
        let order = if rises { [1, 0] } else { [0, 1] };
        let (chosen, condition) =
            order.into_iter().find_map(|at| Some((at, self.edge_condition(values[at].poly())?)))?;
        self.interior.as_mut()?.conditions.add(condition);
        Some(chosen)
    }

    /// The result in the interior of a primitive on indices, if it is one that depends on an edge.
    pub(super) fn guess_prim(&mut self, prim: Prim, a: Reg<'k>, b: Reg<'k>) -> Option<Reg<'k>> {
        let builder = self.builder;
        self.interior.as_ref()?;
        // A difference with a constant that only just fits an index may not fit.
        if [a, b].iter().filter_map(|x| x.as_integer()).any(|constant| constant.unsigned_abs() > 1 << 28) {
            return None;
        }
        Some(match prim {
            Prim::Lt => builder.constant(self.guess_either([b - a - 1, a - b])? == 0),
            Prim::Le => builder.constant(self.guess_either([b - a, a - b - 1])? == 0),
            Prim::Eq | Prim::Ne => {
                self.guess_either([b - a - 1, a - b - 1]).map(|_| builder.constant(prim == Prim::Ne))?
            }
            Prim::Min => self.guess_unclamped(a, b, -1)?,
            Prim::Max => self.guess_unclamped(a, b, 1)?,
            Prim::Abs => [a, -a][self.guess_either([a, -a])?],
            // An index that wraps around does so only at the edges, perhaps after the size was added to it.
            Prim::Rem if self.interior.as_ref()?.axes.iter().any(|axis| axis.end == b) => {
                [a, a - b].into_iter().find(|&rest| {
                    let bounds = [rest, b - 1 - rest].map(|value| self.edge_condition(value.poly()));
                    self.assume_both(bounds)
                })?
            }
            _ => return None,
        })
    }

    /// The operand of a minimum (`sign` -1) or maximum that moves along a tiled axis, as a clamp seldom takes the other.
    fn guess_unclamped(&mut self, a: Reg<'k>, b: Reg<'k>, sign: i64) -> Option<Reg<'k>> {
        let axes = &self.interior.as_ref()?.axes;
        let moves =
            |value: Reg<'k>| axes.iter().any(|axis| axis.is_tiled && value.poly().coefficient(axis.atom.id) != 0);
        let (moving, limit) = [(a, b), (b, a)].into_iter().find(|&(moving, limit)| moves(moving) && !moves(limit))?;
        let (condition, _) = self.condition_for(((moving - limit) * sign).poly())?;
        self.interior.as_mut()?.conditions.add(condition);
        Some(moving)
    }

    fn assume_both(&mut self, conditions: [Option<Poly>; 2]) -> bool {
        let ([Some(low), Some(high)], Some(guesses)) = (conditions, &mut self.interior) else { return false };
        let is_constant = |condition: &Poly| condition.terms.is_empty();
        if [&low, &high].iter().any(|condition| is_constant(condition) && condition.constant < 0) {
            return false;
        }
        [low, high]
            .into_iter()
            .filter(|condition| !is_constant(condition))
            .for_each(|condition| guesses.conditions.add(condition));
        true
    }

    /// Whether an index is in bounds throughout the interior.
    pub(super) fn guess_within(&mut self, index: Reg<'k>, size: Reg<'k>) -> bool {
        if self.interior.as_ref().is_none_or(|guesses| guesses.is_conditional)
            || !self.loops.iter().all(|frame| frame.runs_whole())
        {
            return false;
        }
        let bounds = [index, size - 1 - index].map(|value| self.condition_for(value.poly()).map(|found| found.0));
        self.assume_both(bounds)
    }
}
