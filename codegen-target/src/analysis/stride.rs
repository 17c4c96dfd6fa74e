//! How one value moves along one index, and what each primitive does to that.
//!
//! The scheduler applies these rules to the IR's values, and lowering applies them to the lanes of vectors. They are
//! guesses about the usual element, and prove nothing.

use crate::ir::{Coefficient, Prim, Scalar};

/// Elements at most this far apart share cache lines and vectors, as the channels of pixels do.
const MAX_DENSE_STRIDE: u64 = 4;
/// The steps of an index over which the spread of an uneven stride is measured: those of the longest vector.
pub(crate) const SPREAD_STEPS: u64 = 16;
/// Values that spread further than this are not near each other.
const MAX_SPREAD: u64 = 2 * SPREAD_STEPS;
/// With a period up to this long, many runs of [`SPREAD_STEPS`] indices wrap around.
const LONGEST_BRIEF_PERIOD: u64 = 128;

/// How a value or an address moves when an index goes up by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stride {
    Known(i64),
    /// It is uneven, but over [`SPREAD_STEPS`] steps the values are likely to spread over no more than this: 8 for
    /// `i / 2`, 16 for a mirrored `i`, and 0 for a quotient that seldom changes.
    Near(u64),
    /// The same at every step, but known only at run time.
    Symbolic,
    Irregular,
}

impl Coefficient for Stride {
    const ZERO: Self = Self::Known(0);
    const ONE: Self = Self::Known(1);
    const MINUS_ONE: Self = Self::Known(-1);

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => Self::Known(a.saturating_add(b)),
            (Self::Irregular, _) | (_, Self::Irregular) => Self::Irregular,
            (Self::Near(spread), other) | (other, Self::Near(spread)) => {
                Self::near(other.spread().map(|own| own.saturating_add(spread)))
            }
            _ => Self::Symbolic,
        }
    }

    fn times(self, other: Self) -> Self {
        match (self, other) {
            (Self::Known(0), _) | (_, Self::Known(0)) => Self::Known(0),
            (Self::Known(a), Self::Known(b)) => Self::Known(a.saturating_mul(b)),
            (Self::Irregular, _) | (_, Self::Irregular) => Self::Irregular,
            (Self::Near(spread), Self::Known(factor)) | (Self::Known(factor), Self::Near(spread)) => {
                Self::near(Some(spread.saturating_mul(factor.unsigned_abs())))
            }
            (Self::Near(0), Self::Symbolic) | (Self::Symbolic, Self::Near(0)) => Self::Near(0),
            (Self::Near(_), _) | (_, Self::Near(_)) => Self::Irregular,
            _ => Self::Symbolic,
        }
    }
}

impl Stride {
    /// The stride of a factor that is the same throughout, and may be a constant.
    pub(super) fn of_invariant(constant: Option<i64>) -> Self {
        constant.map_or(Self::Symbolic, Self::Known)
    }

    /// Whether neighbouring elements are close enough to be moved together.
    pub fn is_dense(self) -> bool {
        matches!(self, Self::Known(stride) if (1..=MAX_DENSE_STRIDE).contains(&stride.unsigned_abs()))
    }

    pub fn is_near(self) -> bool {
        matches!(self, Self::Near(_))
    }

    fn near(spread: Option<u64>) -> Self {
        spread.filter(|&spread| spread <= MAX_SPREAD).map_or(Self::Irregular, Self::Near)
    }

    fn spread(self) -> Option<u64> {
        match self {
            Self::Known(stride) => Some(stride.unsigned_abs().saturating_mul(SPREAD_STEPS)),
            Self::Near(spread) => Some(spread),
            Self::Symbolic | Self::Irregular => None,
        }
    }

    /// The stride of an index that wraps around at the end of a row, which may be a short one.
    pub fn wrapped_in_rows(self) -> Self {
        self.wrapped(Some(LONGEST_BRIEF_PERIOD)).uneven()
    }

    /// The same movement, as one that may be uneven.
    fn uneven(self) -> Self {
        self.or(self)
    }

    /// The stride of a value that is in places the one and in places the other.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::ZERO, Self::ZERO) => Self::ZERO,
            _ => Self::near(self.spread().zip(other.spread()).map(|(a, b)| a.max(b))),
        }
    }

    /// The stride of a primitive's result that is not an affine form of indices. It is `Near` or `Irregular`.
    pub fn of_prim(prim: Prim, is_float: bool, operands: &[Moving]) -> Self {
        use Prim::*;
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let stride = match prim {
            Select => operands[1].stride.or(last.stride),
            Min | Max => first.stride.or(last.stride),
            Add | Sub => first.stride.uneven().plus(last.stride.uneven()),
            MulAdd | Fma if operands[..2].iter().all(|factor| factor.stride == Self::ZERO) => last.stride,
            MulAdd | Fma => Self::of_prim(Mul, true, &operands[..2]).plus(last.stride),
            Neg | Abs | Convert(_) | Floor | Ceil | Trunc | Round | Rint => first.stride,
            _ if operands.len() != 2 => Self::Irregular,
            _ if last.stride == Self::ZERO => first.stride.with_invariant(prim, is_float, last.constant),
            _ if first.stride == Self::ZERO && prim.commutes() => {
                last.stride.with_invariant(prim, is_float, first.constant)
            }
            _ => Self::Irregular,
        };
        // A result that moves though no operand that counts does, as by a choice between two constants.
        if stride == Self::ZERO { Self::Irregular } else { stride.uneven() }
    }

    /// The stride of a primitive whose other operand does not move, and may be a `constant`.
    fn with_invariant(self, prim: Prim, is_float: bool, constant: Option<Scalar>) -> Self {
        if is_float {
            let magnitude = constant.map(|constant| constant.to_float().abs());
            return match prim {
                Prim::Mul => self.scaled(magnitude),
                Prim::Div => self.scaled(magnitude.map(f64::recip)),
                _ => Self::Irregular,
            };
        }
        let integer = constant.map(|constant| constant.to_integer() as i64);
        let magnitude = integer.map(i64::unsigned_abs);
        match prim {
            Prim::Mul => self.times(Self::of_invariant(integer)),
            Prim::Div => self.divided(magnitude),
            Prim::Shr => self.divided(magnitude.map(|count| 1 << (count % 64))),
            Prim::Rem => self.wrapped(magnitude),
            Prim::And => self.wrapped(integer.and_then(|mask| u64::try_from(mask).ok()).map(|mask| mask + 1)),
            Prim::Or | Prim::Xor => self,
            _ => Self::Irregular,
        }
    }

    /// A factor that is not a constant is taken to resize an image, and by not much.
    fn scaled(self, factor: Option<f64>) -> Self {
        Self::near(
            self.spread().map(|spread| factor.map_or(MAX_SPREAD, |factor| (spread as f64 * factor).ceil() as u64)),
        )
    }

    /// A divisor that is not a constant is taken to be large, or else like the factor that came before it.
    fn divided(self, divisor: Option<u64>) -> Self {
        match (self, divisor) {
            (Self::Symbolic, None) => Self::Near(MAX_SPREAD),
            _ => Self::near(self.spread().map(|spread| divisor.map_or(0, |divisor| spread / divisor.max(1)))),
        }
    }

    fn wrapped(self, period: Option<u64>) -> Self {
        match period {
            Some(period @ ..=MAX_SPREAD) => Self::Near(period.saturating_sub(1)),
            // The values before the wrap are near each other, and so are those after it.
            Some(..=LONGEST_BRIEF_PERIOD) => self.times(Self::Known(2)),
            _ => self,
        }
    }
}

/// An operand of a primitive.
#[derive(Clone, Copy)]
pub(crate) struct Moving {
    pub stride: Stride,
    pub constant: Option<Scalar>,
}
