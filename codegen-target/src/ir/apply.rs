//! What each operation on scalars computes.

use libm::Libm;

use super::{Prim, Scalar, ScalarType, ScalarType::*};

impl Prim {
    /// The result of the operation, as the IR defines it.
    ///
    /// An integer zero divisor gives 0, so callers check for one first. [`Prim::MulAdd`] rounds twice. Operands that
    /// the operation does not take give an unspecified value.
    #[inline]
    pub fn apply(self, args: &[Scalar]) -> Scalar {
        let arg = |k: usize| args.get(k).copied().unwrap_or(false.into());
        let bits = self.apply_bits(arg(0).scalar_type(), arg(0).bits(), arg(1).bits(), arg(2).bits());
        Scalar::from_bits(self.result_type(|k| arg(k).scalar_type()), bits)
    }

    /// The same for the operations on `i64`s that sizes are mostly computed with, and for no others.
    #[inline(always)]
    pub(crate) fn apply_to_sizes(self, a: Scalar, b: Scalar) -> Option<Scalar> {
        if a.scalar_type() != I64 {
            return None;
        }
        let bits = |prim| integer(prim, true, 64, a.bits(), b.bits());
        Some(match self {
            Self::Add => (bits(Self::Add) as i64).into(),
            Self::Sub => (bits(Self::Sub) as i64).into(),
            Self::Div => (bits(Self::Div) as i64).into(),
            Self::Min => (bits(Self::Min) as i64).into(),
            Self::Max => (bits(Self::Max) as i64).into(),
            Self::Span => (bits(Self::Span) as i64).into(),
            Self::Lt => (bits(Self::Lt) != 0).into(),
            Self::Le => (bits(Self::Le) != 0).into(),
            Self::Convert(I32) => (a.bits() as i32).into(),
            _ => return None,
        })
    }

    /// The same on representations extended with zeros, given the type of the first operand.
    #[inline(always)]
    pub(crate) fn apply_bits(self, of: ScalarType, a: u64, b: u64, c: u64) -> u64 {
        match (self, of) {
            (Self::Select, _) => [c, b][usize::from(a != 0)],
            (Self::Reinterpret(_), _) => a,
            (Self::Convert(to), _) => convert(Scalar::from_bits(of, a), to).bits(),
            (Self::Ldexp, F32) => libm::ldexpf(f32::from_bits(a as u32), b as i32).to_bits().into(),
            (Self::Ldexp, F64) => libm::ldexp(f64::from_bits(a), b as i32).to_bits(),
            (_, F32) => single(self, f32::from_bits(a as u32), f32::from_bits(b as u32), f32::from_bits(c as u32)),
            (_, F64) => double(self, f64::from_bits(a), f64::from_bits(b), f64::from_bits(c)),
            (_, F16 | BF16) => half(self, of, [a, b, c]),
            (_, I64) => integer(self, true, 64, a, b),
            (_, Bool) => integer(self, false, 1, a, b),
            _ => integer(self, of.is_signed(), 8 * of.bytes() as u32, a, b),
        }
    }
}

fn convert(value: Scalar, to: ScalarType) -> Scalar {
    match value.scalar_type() {
        from if from == to => value,
        from if from.is_float() => Scalar::from_float(to, value.to_float()),
        _ => Scalar::from_integer(to, value.to_integer()),
    }
}

#[cold]
fn half(prim: Prim, of: ScalarType, args: [u64; 3]) -> u64 {
    let [a, b, c] = args.map(|bits| Scalar::from_bits(of, bits).to_float());
    let result = double(prim, a, b, c);
    if prim.result_type(|_| of) == Bool { result } else { Scalar::from_float(of, f64::from_bits(result)).bits() }
}

#[inline(always)]
fn integer(prim: Prim, signed: bool, width: u32, a: u64, b: u64) -> u64 {
    use Prim::*;
    let unused = 64 - width;
    let extend = |bits: u64| (bits << unused) as i64 >> unused;
    let less = |a: u64, b: u64| if signed { extend(a) < extend(b) } else { a < b };
    let count = b as u32 & (width - 1);
    let result = match prim {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Div | Rem if b << unused == 0 => 0,
        Div if signed => extend(a).wrapping_div(extend(b)) as u64,
        Div => a / b,
        Rem if signed => extend(a).wrapping_rem(extend(b)) as u64,
        Rem => a % b,
        Neg => a.wrapping_neg(),
        Not => !a,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count,
        Shr if signed => (extend(a) >> count) as u64,
        Shr => a >> count,
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        Lt => less(a, b).into(),
        Le => (!less(b, a)).into(),
        Min => [a, b][usize::from(less(b, a))],
        Max => [a, b][usize::from(less(a, b))],
        Abs if signed => extend(a).unsigned_abs(),
        Abs => a,
        Span => extend(b).saturating_sub(extend(a)).max(0) as u64,
        Popcount => a.count_ones().into(),
        Clz => (a << unused).leading_zeros().min(width).into(),
        MulHi if signed => ((i128::from(extend(a)) * i128::from(extend(b))) >> width) as u64,
        MulHi => ((u128::from(a) * u128::from(b)) >> width) as u64,
        _ => 0,
    };
    result & (u64::MAX >> unused)
}

macro_rules! float {
    ($name:ident, $float:ty) => {
        #[inline(always)]
        fn $name(prim: Prim, a: $float, b: $float, c: $float) -> u64 {
            use Prim::*;
            type Math = Libm<$float>;
            let result = match prim {
                Eq => return (a == b).into(),
                Ne => return (a != b).into(),
                Lt => return (a < b).into(),
                Le => return (a <= b).into(),
                IsNan => return a.is_nan().into(),
                Add => a + b,
                Sub => a - b,
                Mul => a * b,
                Div => a / b,
                Rem => Math::fmod(a, b),
                Neg => -a,
                Min => [a, b][usize::from(a.is_nan() || b < a)],
                Max => [a, b][usize::from(a.is_nan() || a < b)],
                Abs => a.abs(),
                Fma => Math::fma(a, b, c),
                MulAdd => a * b + c,
                Sqrt => a.sqrt(),
                Rsqrt => (1.0 / f64::from(a).sqrt()) as $float,
                Cbrt => Math::cbrt(a),
                Exp => Math::exp(a),
                Exp2 => Math::exp2(a),
                Expm1 => Math::expm1(a),
                Log => Math::log(a),
                Log2 => Math::log2(a),
                Log1p => Math::log1p(a),
                Pow => Math::pow(a, b),
                Sin => Math::sin(a),
                Cos => Math::cos(a),
                Tan => Math::tan(a),
                Asin => Math::asin(a),
                Acos => Math::acos(a),
                Atan => Math::atan(a),
                Atan2 => Math::atan2(a, b),
                Tanh => Math::tanh(a),
                Erf => Math::erf(a),
                Floor => Math::floor(a),
                Ceil => Math::ceil(a),
                Round => Math::round(a),
                Trunc => a.trunc(),
                Rint => a.round_ties_even(),
                CopySign => a.copysign(b),
                Hypot => Math::hypot(a, b),
                // The extra digits keep these `f32` results within an ulp.
                Sinh => libm::sinh(a.into()) as $float,
                Cosh => libm::cosh(a.into()) as $float,
                Asinh => libm::asinh(a.into()) as $float,
                Log10 => libm::log10(a.into()) as $float,
                Erfc => libm::erfc(a.into()) as $float,
                Lgamma => libm::lgamma(a.into()) as $float,
                _ => 0.0,
            };
            result.to_bits().into()
        }
    };
}

float!(single, f32);
float!(double, f64);

#[cfg(test)]
mod tests {
    use super::{Prim::*, *};

    macro_rules! gives {
        ($($prim:expr, [$($arg:expr),*] => $result:expr;)*) => {$(
            assert_eq!($prim.apply(&[$($arg.into()),*]), $result.into(), "{}", stringify!($prim, $($arg),*));
        )*};
    }

    #[test]
    fn integers_wrap_and_truncate() {
        gives! {
            Div, [i32::MIN, -1] => i32::MIN;
            Rem, [i64::MIN, -1i64] => 0i64;
            Rem, [-7i8, 3i8] => -1i8;
            Div, [-7i16, 2i16] => -3i16;
            Div, [7u8, 0u8] => 0u8;
            Mul, [65535u16, 65535u16] => 1u16;
            Abs, [i8::MIN] => i8::MIN;
            Shl, [1u32, -1i8] => 1u32 << 31;
            Shr, [-128i8, 9u64] => -64i8;
            Lt, [u64::MAX, 0u64] => false;
            Min, [-1i16, 1i16] => -1i16;
            Not, [true] => false;
            Clz, [0u8] => 8u8;
            Clz, [1i16] => 15i16;
            Popcount, [-1i8] => 8i8;
            MulHi, [-2i32, 3i32] => -1i32;
            MulHi, [u64::MAX, u64::MAX] => u64::MAX - 1;
            Span, [i64::MIN, 1i64] => i64::MAX;
            Span, [3i64, 1i64] => 0i64;
        }
    }

    #[test]
    fn floats_follow_the_manual() {
        gives! {
            Min, [f32::NAN, 2f32] => 2f32;
            Max, [2f64, f64::NAN] => 2f64;
            Round, [-2.5f32] => -3f32;
            Rem, [-7.5f32, 2f32] => -1.5f32;
            Convert(I8), [300f32] => 127i8;
            Convert(U32), [f64::NAN] => 0u32;
            Convert(U8), [-1i64] => 255u8;
            Convert(Bool), [f32::NAN] => true;
            Convert(F32), [16777217i32] => 16777216f32;
            Reinterpret(U32), [-0f32] => 1u32 << 31;
            Select, [false, 1f64, 2f64] => 2f64;
        }
    }
}
