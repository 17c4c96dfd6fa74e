//! A value in each of the unrolled copies of a body.

use smallvec::SmallVec;

use crate::kernel::{Builder, Reg, Ty, Var};

/// One value for each copy. A shorter list repeats, so a value that all copies share is held once.
#[derive(Clone, PartialEq)]
pub(crate) struct Unrolled<'k>(SmallVec<[Reg<'k>; 1]>);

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
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn at(&self, copy: usize) -> Reg<'k> {
        self.0[copy % self.0.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = Reg<'k>> + '_ {
        self.0.iter().copied()
    }

    pub fn ty(&self) -> Ty {
        self.0[0].ty().with_width(self.width())
    }

    pub fn width(&self) -> u32 {
        self.iter().map(Reg::width).max().unwrap_or(1)
    }

    /// The value, if it is the same in every copy and every lane.
    pub fn uniform(&self) -> Option<Reg<'k>> {
        Some(self.0[0]).filter(|value| self.len() == 1 && value.width() == 1)
    }

    pub fn map(&self, change: impl FnMut(Reg<'k>) -> Reg<'k>) -> Self {
        self.iter().map(change).collect()
    }

    pub fn zip(&self, other: &Self, mut combine: impl FnMut(Reg<'k>, Reg<'k>) -> Reg<'k>) -> Self {
        (0..self.len().max(other.len())).map(|copy| combine(self.at(copy), other.at(copy))).collect()
    }

    /// Computes from the same copy of each list.
    pub fn across(lists: &[Self], mut combine: impl FnMut(&[Reg<'k>]) -> Reg<'k>) -> Self {
        let copies = lists.iter().map(Self::len).max().unwrap_or(1);
        let one = |copy| lists.iter().map(|list| list.at(copy)).collect::<SmallVec<[Reg<'k>; 4]>>();
        (0..copies).map(|copy| combine(&one(copy))).collect()
    }

    /// `count` copies from `first` on.
    pub fn slice(&self, first: usize, count: usize) -> Self {
        (first..first + count).map(|copy| self.at(copy)).collect()
    }

    pub fn to(&self, ty: impl Into<Ty>) -> Self {
        let ty = ty.into();
        self.map(|value| value.to(ty))
    }

    /// `if_true` where this mask is set.
    pub fn select(&self, if_true: &Self, if_false: &Self) -> Self {
        Self::across(&[self.clone(), if_true.clone(), if_false.clone()], |x| x[0].select(x[1], x[2]))
    }

    /// This mask, narrowed by another.
    pub fn and(&self, other: Option<&Self>) -> Self {
        other.map_or_else(|| self.clone(), |other| self.zip(other, |a, b| a & b))
    }

    /// Whether this mask is set in any lane of any copy.
    pub fn any(&self) -> Reg<'k> {
        self.0[1..].iter().fold(self.0[0], |any, &mask| any | mask).any()
    }
}

/// A variable in each copy.
#[derive(Clone)]
pub(crate) struct UnrolledVar<'k>(Vec<Var<'k>>);

impl<'k> UnrolledVar<'k> {
    pub fn unset(builder: &'k Builder, hint: &str, ty: Ty, copies: usize) -> Self {
        Self((0..copies).map(|_| builder.unset_var(hint, ty)).collect())
    }

    pub fn new(hint: &str, value: &Unrolled<'k>, copies: usize, width: u32) -> Self {
        Self((0..copies).map(|copy| value.at(copy).splat(width)).map(|value| value.builder.var(hint, value)).collect())
    }

    pub fn get(&self) -> Unrolled<'k> {
        self.0.iter().map(|var| var.get()).collect()
    }

    pub fn set(&self, value: &Unrolled<'k>) {
        debug_assert!(value.len() <= self.0.len());
        self.0.iter().enumerate().for_each(|(copy, var)| var.set(value.at(copy).to(var.ty())));
    }
}
