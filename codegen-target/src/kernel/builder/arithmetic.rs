//! Arithmetic on values, folded where the operands allow.

use smallvec::SmallVec;

use super::{Builder, Reg};
use crate::kernel::{Ids, Node, Ty};
use crate::{Prim, Scalar, ScalarType};

impl Builder {
    /// Applies a primitive. Scalars are spread to the width of the widest operand.
    pub fn prim<'k>(&'k self, prim: Prim, args: &[Reg<'k>]) -> Reg<'k> {
        let scalar = prim.result_type(|at| args[at].scalar());
        let operand = if prim == Prim::Select { args[1].ty() } else { args[0].ty() };
        let converts = matches!(prim, Prim::Convert(_) | Prim::Reinterpret(_));
        let index = operand.index && operand.scalar == scalar && !converts;
        self.typed_prim(prim, args, Ty { scalar, width: 1, index })
    }

    fn typed_prim<'k>(&'k self, prim: Prim, args: &[Reg<'k>], ty: Ty) -> Reg<'k> {
        let width = args.iter().map(|arg| arg.width()).max().unwrap_or(1);
        if let Some(constants) = args.iter().map(|arg| arg.as_constant()).collect::<Option<SmallVec<[Scalar; 3]>>>() {
            return self.pure(Node::Const(prim.apply(&constants)), ty.with_width(width));
        }
        let folded = if args[0].ty().index { self.fold_index_prim(prim, args) } else { fold_identity(prim, args) };
        if let Some(folded) = folded {
            return folded;
        }
        let mut operands = Ids::new();
        for (at, arg) in args.iter().enumerate() {
            // A scalar condition may choose between vectors.
            let is_condition = prim == Prim::Select && at == 0;
            operands.push(if is_condition { arg.id } else { arg.splat(width).id });
        }
        self.pure(Node::Prim(prim, operands), ty.with_width(width))
    }
}

/// The result of a primitive that has nothing to compute.
fn fold_identity<'k>(prim: Prim, args: &[Reg<'k>]) -> Option<Reg<'k>> {
    let is_integer = args[0].scalar().is_integer();
    match (prim, args) {
        (Prim::Select, &[_, a, b]) if a == b => Some(a),
        (Prim::Select, &[condition, a, b]) => condition.as_bool().map(|holds| if holds { a } else { b }),
        (Prim::And | Prim::Or, &[a, b]) if a == b => Some(a),
        (Prim::And | Prim::Or, &[a, b]) if a.scalar() == ScalarType::Bool => {
            let (known, other) = if a.as_constant().is_some() { (a, b) } else { (b, a) };
            let neutral = prim == Prim::And;
            known.as_bool().map(|value| if value == neutral { other } else { known })
        }
        (Prim::Add | Prim::Sub | Prim::Shl | Prim::Shr, &[a, b]) if is_integer && b.as_integer() == Some(0) => Some(a),
        (Prim::Mul | Prim::Div, &[a, b]) if is_integer && b.as_integer() == Some(1) => Some(a),
        (Prim::Rem, &[a, b]) if is_integer && b.as_integer() == Some(1) => Some(a.builder.number(a.ty(), 0)),
        (Prim::Not, &[a]) => match a.node() {
            Node::Prim(Prim::Not, inner) => Some(a.builder.value(inner[0])),
            _ => None,
        },
        _ => None,
    }
}

/// The right operand of an operator: a value, or a number that takes the left one's type.
pub(crate) trait Operand<'k> {
    fn beside(self, other: Reg<'k>) -> Reg<'k>;
}

impl<'k> Operand<'k> for Reg<'k> {
    fn beside(self, _: Reg<'k>) -> Reg<'k> {
        self
    }
}

macro_rules! number_operands {
    ($($number:ty),*) => {$(
        impl<'k> Operand<'k> for $number {
            fn beside(self, other: Reg<'k>) -> Reg<'k> {
                other.builder.number(other.ty().with_width(1), self)
            }
        }
    )*};
}

number_operands!(i32, u32, i64);

macro_rules! operators {
    ($($name:ident $method:ident $prim:ident,)*) => {$(
        impl<'k, T: Operand<'k>> std::ops::$name<T> for Reg<'k> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Prim::$prim, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

impl std::ops::Not for Reg<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Prim::Not)
    }
}

impl std::ops::Neg for Reg<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Prim::Neg)
    }
}

impl<'k> Reg<'k> {
    pub fn unary(self, prim: Prim) -> Self {
        self.builder.prim(prim, &[self])
    }

    pub fn binary(self, prim: Prim, other: impl Operand<'k>) -> Self {
        self.builder.prim(prim, &[self, other.beside(self)])
    }

    pub fn equals(self, other: impl Operand<'k>) -> Self {
        self.binary(Prim::Eq, other)
    }

    pub fn lt(self, other: impl Operand<'k>) -> Self {
        self.binary(Prim::Lt, other)
    }

    pub fn le(self, other: impl Operand<'k>) -> Self {
        self.binary(Prim::Le, other)
    }

    pub fn gt(self, other: impl Operand<'k>) -> Self {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl Operand<'k>) -> Self {
        other.beside(self).le(self)
    }

    pub fn min(self, other: impl Operand<'k>) -> Self {
        self.binary(Prim::Min, other)
    }

    pub fn max(self, other: impl Operand<'k>) -> Self {
        self.binary(Prim::Max, other)
    }

    /// Marks an ordering that the program asks for, or any other comparison by which one of its operands may be chosen.
    /// A pass hides those from a driver that gets `min` and `max` wrong.
    pub fn may_choose(self) -> Self {
        self.builder.state.borrow_mut().ir[self.id].selects_operand = true;
        self
    }

    /// `if_true` where this condition holds.
    pub fn select(self, if_true: Self, if_false: impl Operand<'k>) -> Self {
        self.builder.prim(Prim::Select, &[self, if_true, if_false.beside(if_true)])
    }

    /// Converts, keeping the width. A float that becomes an integer must be in range.
    pub fn to(self, ty: impl Into<Ty>) -> Self {
        let from = self.ty();
        let ty = ty.into().with_width(1);
        if from.with_width(1) == ty {
            return self;
        }
        // Going through a wider integer changes nothing, and on vectors it is slow.
        if let Node::Prim(Prim::Convert(_), inner) = self.node()
            && let inner = self.builder.value(inner[0])
            && inner.ty() != from
            && inner.scalar().is_integer()
            && from.scalar.is_integer()
            && from.scalar.limits().0 <= inner.scalar().limits().0
            && from.scalar.limits().1 >= inner.scalar().limits().1
        {
            return inner.to(ty);
        }
        self.builder.typed_prim(Prim::Convert(ty.scalar), &[self], ty).splat(from.width)
    }

    /// The narrower integer type that this was converted from, if any.
    pub fn widened_from(self) -> Option<ScalarType> {
        let Node::Prim(Prim::Convert(to), inner) = self.node() else { return None };
        let from = self.builder.value(inner[0]).scalar();
        (from.is_integer() && from.bytes() < to.bytes()).then_some(from)
    }

    /// The constant that this was masked with, perhaps before it was converted.
    pub fn mask(self) -> Option<i64> {
        match self.node() {
            Node::Prim(Prim::Convert(_), inner) => self.builder.value(inner[0]).mask(),
            Node::Prim(Prim::And, operands) => operands.iter().find_map(|&id| self.builder.value(id).as_integer()),
            _ => None,
        }
    }

    /// The same bits as another type.
    pub fn bits_as(self, scalar: ScalarType) -> Self {
        if self.ty() == Ty::from(scalar).with_width(self.width()) {
            self
        } else {
            self.unary(Prim::Reinterpret(scalar))
        }
    }

    /// Applies a primitive to both operands as unsigned integers.
    fn unsigned(self, prim: Prim, other: impl Operand<'k>) -> Self {
        let other = other.beside(self);
        let unsigned = self.scalar().unsigned();
        self.to(unsigned).binary(prim, other.to(unsigned))
    }

    /// Whether `0 <= self < size`, for a size that is not negative.
    pub fn is_within(self, size: impl Operand<'k>) -> Self {
        self.unsigned(Prim::Lt, size)
    }

    /// Quotient and remainder of an index that is not negative.
    pub fn div_rem(self, divisor: impl Operand<'k>) -> (Self, Self) {
        let divisor = divisor.beside(self);
        if divisor.as_integer() == Some(1) {
            return (self, self.builder.index(0));
        }
        let quotient = self.unsigned(Prim::Div, divisor).to(self.ty());
        let remainder = match divisor.as_integer() {
            Some(_) => self.unsigned(Prim::Rem, divisor).to(self.ty()),
            None => (self - quotient * divisor).opaque(),
        };
        (quotient, remainder)
    }

    /// The quotient of an index that is not negative, rounded up.
    pub fn div_ceil(self, divisor: impl Operand<'k>) -> Self {
        let divisor = divisor.beside(self);
        (self + divisor - 1).div_rem(divisor).0
    }

    /// The same for an unsigned number of any size, to which nothing can be added without overflow.
    pub fn unsigned_div_ceil(self, divisor: u32) -> Self {
        self / divisor + (self % divisor).min(1)
    }

    /// The same value, computed once by a statement of its own. Folding does not look inside it.
    pub fn opaque(self) -> Self {
        match self.node() {
            Node::Poly(_) | Node::Product(_) | Node::Pack(_) => {
                self.builder.pure(Node::prim(Prim::Convert(self.scalar()), &[self.id]), self.ty())
            }
            _ => self,
        }
    }
}
