//! Puts vectors together and takes them apart. A lane of a vector that was just put together costs nothing.

use super::{Builder, Reg, ids};
use crate::ScalarType;
use crate::kernel::{Intrinsic, Node};

impl Builder {
    /// The indices `0..width`.
    pub fn iota(&self, width: u32) -> Reg<'_> {
        if width == 1 { self.index(0) } else { self.pure(Node::Iota, self.index_ty().with_width(width)) }
    }

    /// Scalars as one vector.
    pub fn pack<'k>(&'k self, lanes: &[Reg<'k>]) -> Reg<'k> {
        let width = lanes.len() as u32;
        if lanes.iter().all(|lane| *lane == lanes[0]) {
            return lanes[0].splat(width);
        }
        if let Node::Lane(source, 0) = lanes[0].node()
            && self.value(source).width() == width
            && (0..width).zip(lanes).all(|(at, lane)| lane.node() == Node::Lane(source, at))
        {
            return self.value(source);
        }
        self.pure(Node::Pack(ids(lanes)), lanes[0].ty().with_width(width))
    }
}

impl Reg<'_> {
    /// A scalar in every lane, or a vector as it is.
    pub fn splat(self, width: u32) -> Self {
        let ty = self.ty();
        if ty.width >= width {
            return self;
        }
        let node = self.as_constant().map_or(Node::Splat(self.id), Node::Const);
        self.builder.pure(node, ty.with_width(width))
    }

    /// One lane of a vector, or a scalar as it is.
    pub fn lane(self, lane: u32) -> Self {
        let builder = self.builder;
        let ty = self.ty();
        if ty.width == 1 {
            return self;
        }
        match self.node() {
            Node::Const(value) => return builder.pure(Node::Const(value), ty.with_width(1)),
            Node::Splat(scalar) => return builder.value(scalar),
            Node::Pack(lanes) => return builder.value(lanes[lane as usize]),
            Node::Iota => return builder.index(lane),
            _ => {}
        }
        if ty.index
            && let Some((first, step)) = self.affine()
        {
            return first + step * i64::from(lane);
        }
        builder.pure(Node::Lane(self.id, lane), ty.with_width(1))
    }

    pub fn lanes(self) -> impl Iterator<Item = Self> {
        (0..self.width()).map(move |lane| self.lane(lane))
    }

    /// Whether a condition holds in any lane.
    pub fn any(self) -> Self {
        if self.width() == 1 {
            return self;
        }
        match self.node() {
            Node::Const(_) | Node::Splat(_) => self.lane(0),
            _ => self.builder.pure(Node::Any(self.id), ScalarType::Bool.into()),
        }
    }

    /// Whether a condition holds in every lane.
    pub fn all(self) -> Self {
        !(!self).any()
    }

    /// The lanes that `order` names, each below the width.
    pub fn permute(self, order: Self) -> Self {
        if self.width() == 1 {
            return self.splat(order.width());
        }
        self.builder.intrinsic(Intrinsic::Permute, &[self, order], self.ty())
    }
}
