//! A value in each of the unrolled instances of a body.
//!
//! A work-item runs several instances of its body at once, statement by statement (unroll-and-jam). A value of the IR is
//! then a list with one register for each instance. A register may itself be a SIMD vector.

use smallvec::SmallVec;

use crate::kernel::{Builder, Reg, Ty, Var};

/// One register for each instance.
///
/// A shorter list repeats. So a value that all instances share is held once, and one from outside an unrolled inner
/// range needs no copying, since the outer instances change fastest.
#[derive(Clone, PartialEq)]
pub(crate) struct Unrolled<'k>(SmallVec<[Reg<'k>; 1]>);

/// An operand of a `reduce`, `scan` or `hist`, which is a tuple of scalars.
pub(crate) type Members<'k> = Vec<Unrolled<'k>>;

impl<'k> From<Reg<'k>> for Unrolled<'k> {
    fn from(value: Reg<'k>) -> Self {
        Self([value].into())
    }
}

impl<'k> FromIterator<Reg<'k>> for Unrolled<'k> {
    fn from_iter<T: IntoIterator<Item = Reg<'k>>>(values: T) -> Self {
        let values: SmallVec<[Reg<'k>; 1]> = values.into_iter().collect();
        if values.iter().all(|value| *value == values[0]) { values[0].into() } else { Self(values) }
    }
}

impl<'k> Unrolled<'k> {
    /// Each of `values` for `count` successive instances.
    pub fn each_repeated(values: &[Reg<'k>], count: usize) -> Self {
        values.iter().flat_map(|&value| std::iter::repeat_n(value, count)).collect()
    }

    /// The length of the list before it repeats.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn at(&self, instance: usize) -> Reg<'k> {
        self.0[instance % self.0.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = Reg<'k>> + '_ {
        self.0.iter().copied()
    }

    pub fn builder(&self) -> &'k Builder {
        self.0[0].builder
    }

    pub fn ty(&self) -> Ty {
        self.0[0].ty().with_width(self.width())
    }

    pub fn width(&self) -> u32 {
        self.iter().map(Reg::width).max().unwrap_or(1)
    }

    /// The value, if it is the same in every instance and every lane.
    pub fn uniform(&self) -> Option<Reg<'k>> {
        match self.0[..] {
            [only] if only.width() == 1 => Some(only),
            _ => None,
        }
    }

    pub fn map(&self, change: impl FnMut(Reg<'k>) -> Reg<'k>) -> Self {
        self.iter().map(change).collect()
    }

    pub fn zip(&self, other: &Self, mut combine: impl FnMut(Reg<'k>, Reg<'k>) -> Reg<'k>) -> Self {
        (0..self.len().max(other.len())).map(|instance| combine(self.at(instance), other.at(instance))).collect()
    }

    /// Computes each instance from the same instance of all the operands.
    pub fn across(operands: &[Self], mut combine: impl FnMut(&[Reg<'k>]) -> Reg<'k>) -> Self {
        let instances = operands.iter().map(Self::len).max().unwrap_or(1);
        let gather = |instance| operands.iter().map(|operand| operand.at(instance)).collect::<SmallVec<[_; 4]>>();
        (0..instances).map(|instance| combine(&gather(instance))).collect()
    }

    /// `count` instances from `first` on.
    pub fn slice(&self, first: usize, count: usize) -> Self {
        (first..first + count).map(|instance| self.at(instance)).collect()
    }

    pub fn to(&self, ty: impl Into<Ty>) -> Self {
        let ty = ty.into();
        self.map(|value| value.to(ty))
    }

    /// `if_true` where this mask is set.
    pub fn select(&self, if_true: &Self, if_false: &Self) -> Self {
        Self::across(&[self.clone(), if_true.clone(), if_false.clone()], |args| args[0].select(args[1], args[2]))
    }

    /// This mask, narrowed by another if there is one.
    pub fn and(&self, other: Option<&Self>) -> Self {
        match other {
            Some(other) => self.zip(other, |a, b| a & b),
            None => self.clone(),
        }
    }

    /// Whether this mask is set in any lane of any instance.
    pub fn any(&self) -> Reg<'k> {
        self.0[1..].iter().fold(self.0[0], |any, &mask| any | mask).any()
    }
}

/// Applies `change` to each instance of each member.
pub(crate) fn map_members<'k>(members: &[Unrolled<'k>], mut change: impl FnMut(Reg<'k>) -> Reg<'k>) -> Members<'k> {
    members.iter().map(|member| member.map(&mut change)).collect()
}

pub(crate) fn select_members<'k>(
    mask: &Unrolled<'k>,
    if_true: &[Unrolled<'k>],
    if_false: &[Unrolled<'k>],
) -> Members<'k> {
    if_true.iter().zip(if_false).map(|(a, b)| mask.select(a, b)).collect()
}

/// For each axis of a tile with `counts` instances along its axes, a value for each of the tile's instances.
///
/// `value_at(axis, position)` gives the value at one position along one axis. The last axis changes fastest.
pub(crate) fn tile_offsets<'k>(counts: &[u32], value_at: impl Fn(usize, u32) -> Reg<'k>) -> Vec<Unrolled<'k>> {
    let instances: u32 = counts.iter().product();
    let mut axes = Vec::new();
    for (axis, &count) in counts.iter().enumerate() {
        let inner_instances: u32 = counts[axis + 1..].iter().product();
        let values: Vec<Reg<'k>> = (0..count).map(|position| value_at(axis, position)).collect();
        axes.push((0..instances).map(|instance| values[(instance / inner_instances % count) as usize]).collect());
    }
    axes
}

/// A variable in each instance.
#[derive(Clone)]
pub(crate) struct UnrolledVar<'k>(Vec<Var<'k>>);

impl<'k> UnrolledVar<'k> {
    pub fn new(hint: &str, value: &Unrolled<'k>, instances: usize, width: u32) -> Self {
        Self((0..instances).map(|instance| value.builder().var(hint, value.at(instance).splat(width))).collect())
    }

    /// One that is set before it is read.
    pub fn unset(builder: &'k Builder, hint: &str, ty: Ty, instances: usize) -> Self {
        Self((0..instances).map(|_| builder.unset_var(hint, ty)).collect())
    }

    pub fn get(&self) -> Unrolled<'k> {
        self.0.iter().map(|var| var.get()).collect()
    }

    pub fn set(&self, value: &Unrolled<'k>) {
        debug_assert!(value.len() <= self.0.len());
        for (instance, var) in self.0.iter().enumerate() {
            var.set(value.at(instance).to(var.ty()));
        }
    }
}

/// A variable for each of several values, in each instance.
#[derive(Clone)]
pub(crate) struct MembersVar<'k>(Vec<UnrolledVar<'k>>);

impl<'k> FromIterator<UnrolledVar<'k>> for MembersVar<'k> {
    fn from_iter<T: IntoIterator<Item = UnrolledVar<'k>>>(vars: T) -> Self {
        Self(vars.into_iter().collect())
    }
}

impl<'k> MembersVar<'k> {
    pub fn new(hint: &str, members: &[Unrolled<'k>], instances: usize, width: u32) -> Self {
        members.iter().map(|member| UnrolledVar::new(hint, member, instances, width)).collect()
    }

    pub fn get(&self) -> Members<'k> {
        self.0.iter().map(UnrolledVar::get).collect()
    }

    pub fn set(&self, members: &[Unrolled<'k>]) {
        for (var, member) in self.0.iter().zip(members) {
            var.set(member);
        }
    }
}
