//! Elementary functions as straight-line arithmetic, within OpenCL's bounds of accuracy.
//!
//! A CPU driver's own are held to one unit in the last place, or are not vectorized at all, and take several times as
//! long. Each function here has the usual three steps:
//!
//! 1. The argument is reduced to a small range. A multiple of `ln 2` or of `pi` is subtracted in several terms, so that
//!    the difference keeps its digits (Cody and Waite, "Software Manual for the Elementary Functions", 1980).
//! 2. A polynomial approximates the function there. The coefficients are Chebyshev fits, highest power first.
//! 3. The result is scaled, or given its sign, by integer arithmetic on its bits.
//!
//! Arguments for which that is not accurate are rare, and a branch takes them to slower code.

use super::library::{call_library, with_rare_lanes};
use super::{float, is_positive_normal};
use crate::ScalarType::{self, F32, F64};
use crate::kernel::Reg;
use crate::lower::values::Unrolled;
use crate::{Prim, Scalar};

/// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const EXP_F32: [f64; 5] = [0.00139262508, 0.00836323288, 0.0416665542, 0.166665767, 0.5];
const EXP_F64: [f64; 10] = [
    2.5100472505694996e-8,
    2.7620201591031547e-7,
    2.7557268276905696e-6,
    2.4801521057868204e-5,
    0.00019841269863171557,
    0.0013888888917367081,
    0.008333333333330039,
    0.041666666666623824,
    0.16666666666666669,
    0.5000000000000001,
];
/// `(ln(1 + f) - f + f² / 2) / f³` for `1 + f` within a factor of `sqrt(2)` from 1.
const LOG_F32: [f64; 8] =
    [-0.0790274377, 0.126223198, -0.129981838, 0.142144959, -0.166412815, 0.200010451, -0.250003064, 0.333333307];
/// `(2 atanh(s) / s - 2) / s²` in `s²`, for `s = f / (2 + f)`.
const LOG_F64: [f64; 7] = [
    0.14616576421644387,
    0.15331711346672997,
    0.18182889433757515,
    0.22222211130560726,
    0.28571428626001427,
    0.3999999999989945,
    0.666666666666667,
];
/// `(sin(r) / r - 1) / r²` in `r²`, for `|r| <= pi / 2`.
const SIN_F32: [f64; 5] = [-2.40610332e-8, 2.75356277e-6, -0.000198410754, 0.00833333272, -0.166666667];
/// `(tanh(x) / x - 1) / x²` in `x²`, for `|x| <= 0.625`.
const TANH_F32: [f64; 5] = [-0.00610017094, 0.0209995525, -0.0538514094, 0.13332773, -0.33333329];
/// What `pi` lacks after one, and after two, `f32` terms.
const PI_TAILS: [f64; 2] = [-8.742277657347586e-8, -3.4302490200117637e-15];
/// Up to here, three terms of `pi` reduce an argument well enough.
const NEAR_ANGLE: f64 = 1e4;

/// The layout of a float type.
#[derive(Clone, Copy)]
struct Format {
    scalar: ScalarType,
    fraction_bits: u32,
    bias: u32,
    /// What `ln(2)` lacks when rounded to the type.
    ln2_tail: f64,
}

impl Format {
    fn of(x: Reg<'_>) -> Self {
        match x.scalar() {
            F32 => Self { scalar: F32, fraction_bits: 23, bias: 127, ln2_tail: -1.9046542121259336e-9 },
            _ => Self { scalar: F64, fraction_bits: 52, bias: 1023, ln2_tail: 2.3190468138462996e-17 },
        }
    }

    /// Adding this rounds a small number to a whole one, which then stands in the low bits.
    fn rounder(self) -> f64 {
        1.5 * (1u64 << self.fraction_bits) as f64
    }

    fn bits(self, value: f64) -> i64 {
        Scalar::from_float(self.scalar, value).bits() as i64
    }
}

fn fma<'k>(a: Reg<'k>, b: Reg<'k>, c: Reg<'k>) -> Reg<'k> {
    a.builder.prim(Prim::Fma, &[a, b, c])
}

fn polynomial<'k>(x: Reg<'k>, coefficients: &[f64]) -> Reg<'k> {
    coefficients[1..].iter().fold(float(x, coefficients[0]), |sum, &next| fma(sum, x, float(x, next)))
}

fn bits(x: Reg<'_>) -> Reg<'_> {
    x.bits_as(x.scalar().unsigned())
}

/// `x` within `-limit..=limit`. A NaN stays one.
fn bounded(x: Reg<'_>, limit: f64) -> Reg<'_> {
    let (low, high) = (float(x, -limit), float(x, limit));
    let above = x.lt(low).select(low, x);
    above.gt(high).select(high, above)
}

/// `exp(rest) * 2^n`, where `rounded` is `n` plus the rounder.
fn scaled_exp<'k>(rest: Reg<'k>, rounded: Reg<'k>) -> Reg<'k> {
    let format = Format::of(rest);
    let series = polynomial(rest, if format.scalar == F32 { &EXP_F32 } else { &EXP_F64 });
    let value = fma(series, rest * rest, rest) + 1;
    // Two factors reach the subnormals and infinity, which one exponent field cannot.
    let both = bits(rounded) + (2 * i64::from(format.bias) - format.bits(format.rounder()));
    let power = |biased: Reg<'k>| (biased << format.fraction_bits).bits_as(format.scalar);
    value * power(both >> 1) * power(both - (both >> 1))
}

fn exp(x: Reg<'_>) -> Reg<'_> {
    let format = Format::of(x);
    let x = bounded(x, f64::from(format.bias));
    let rounded = fma(x, float(x, std::f64::consts::LOG2_E), float(x, format.rounder()));
    let n = rounded - float(x, format.rounder());
    scaled_exp(fma(n, float(x, -format.ln2_tail), fma(n, float(x, -std::f64::consts::LN_2), x)), rounded)
}

fn exp2(x: Reg<'_>) -> Reg<'_> {
    let format = Format::of(x);
    let x = bounded(x, 1.5 * f64::from(format.bias));
    let rounded = x + float(x, format.rounder());
    scaled_exp((x - (rounded - float(x, format.rounder()))) * float(x, std::f64::consts::LN_2), rounded)
}

/// A positive normal number as `n` and `ln(m)`, where it is `m * 2^n`.
fn split_log(x: Reg<'_>) -> (Reg<'_>, Reg<'_>) {
    let format = Format::of(x);
    let (least, whole) = (format.bits(std::f64::consts::FRAC_1_SQRT_2), (1u64 << format.fraction_bits) as f64);
    let shifted = bits(x) + (format.bits(1.0) - least);
    let f = ((shifted & ((1i64 << format.fraction_bits) - 1)) + least).bits_as(format.scalar) - 1;
    let n = ((shifted >> format.fraction_bits) | format.bits(whole)).bits_as(format.scalar)
        - float(x, whole + f64::from(format.bias));
    if format.scalar == F32 {
        return (n, fma(fma(polynomial(f, &LOG_F32), f, float(x, -0.5)), f * f, f));
    }
    let s = f / (f + 2);
    (n, fma(s, fma(polynomial(s * s, &LOG_F64), s * s, -f), f))
}

fn log(x: Reg<'_>) -> Reg<'_> {
    let (n, rest) = split_log(x);
    fma(n, float(x, std::f64::consts::LN_2), fma(n, float(x, Format::of(x).ln2_tail), rest))
}

fn log2(x: Reg<'_>) -> Reg<'_> {
    let (n, rest) = split_log(x);
    fma(rest, float(x, std::f64::consts::LOG2_E), n)
}

/// The logarithm of what is not a positive normal number, given that of what is.
fn rare_log<'k>(x: Reg<'k>, normal: fn(Reg<'k>) -> Reg<'k>, of_two: f64) -> Reg<'k> {
    let small = normal(x * float(x, 2f64.powi(64))) - float(x, 64.0 * of_two);
    let rest = x.equals(0).select(float(x, f64::NEG_INFINITY), x.gt(0).select(x, float(x, f64::NAN)));
    (x.gt(0) & x.lt(1)).select(small, rest)
}

fn pow<'k>(x: Reg<'k>, y: Reg<'k>) -> Reg<'k> {
    // The product needs more digits than the result has, but its whole part does not.
    let (power, rounder) = (bounded(log2(x.to(F64)) * y.to(F64), 190.0), float(x, Format::of(x).rounder()));
    let rounded = power.to(F32) + rounder;
    scaled_exp(((power - (rounded - rounder).to(F64)) * float(power, std::f64::consts::LN_2)).to(F32), rounded)
}

/// `sin(x + phase * pi)`, for a phase of 0 or a half.
fn sine(x: Reg<'_>, phase: f64) -> Reg<'_> {
    let rounder = float(x, Format::of(x).rounder());
    let rounded = fma(x, float(x, std::f64::consts::FRAC_1_PI), float(x, phase)) + rounder;
    let n = rounded - rounder - float(x, phase);
    let rest =
        [std::f64::consts::PI, PI_TAILS[0], PI_TAILS[1]].iter().fold(x, |rest, &part| fma(n, float(x, -part), rest));
    let value = fma(polynomial(rest * rest, &SIN_F32) * (rest * rest), rest, rest);
    let signed = (bits(value) ^ (bits(rounded) << 31)).bits_as(F32);
    if phase == 0.0 { x.equals(0).select(x, signed) } else { signed }
}

fn tanh(x: Reg<'_>) -> Reg<'_> {
    let size = x.unary(Prim::Abs);
    let (near, far) = (
        fma(polynomial(x * x, &TANH_F32) * (x * x), size, size),
        float(x, 1.0) - float(x, 2.0) / (exp(size + size) + 1),
    );
    (bits(size.lt(float(x, 0.625)).select(near, far)) | (bits(x) & (1i64 << 31))).bits_as(F32)
}

/// `x * 2^n` with one rounding, as three factors, which together reach from any number to zero or infinity.
///
/// A step down stops short by the number of digits. So if it is the one that rounds, what remains of `n` leaves zero.
pub(crate) fn ldexp<'k>(mut x: Reg<'k>, mut n: Reg<'k>) -> Reg<'k> {
    let format = Format::of(x);
    let (least, greatest) = (1 - format.bias as i32, format.bias as i32);
    let exponent = |value: i32| x.builder.constant(value);
    let (up, down) = (exponent(greatest), exponent(least + format.fraction_bits as i32 + 1));
    let power =
        |n: Reg<'k>| ((n + greatest).to(format.scalar.unsigned()) << format.fraction_bits).bits_as(format.scalar);
    for _ in 0..2 {
        let step = n.gt(greatest).select(up, n.lt(least).select(down, 0));
        if step.as_integer() != Some(0) {
            x = x * power(step);
            n = n - step;
        }
    }
    x * power(n.max(least).may_choose().min(greatest).may_choose())
}

/// A function's value, which is right where the arguments are usual.
struct Approximation<'k> {
    value: Reg<'k>,
    is_usual: Reg<'k>,
}

fn approximate<'k>(prim: Prim, args: &[Reg<'k>], has_fp64: bool) -> Option<Approximation<'k>> {
    let x = args[0];
    let always = x.builder.constant(true);
    let is_below = |x: Reg<'k>, limit| x.unary(Prim::Abs).lt(float(x, limit));
    let (value, is_usual) = match (prim, x.scalar()) {
        (Prim::Exp, _) => (exp(x), always),
        (Prim::Exp2, _) => (exp2(x), always),
        (Prim::Log, _) => (log(x), is_positive_normal(x)),
        (Prim::Log2, _) => (log2(x), is_positive_normal(x)),
        (Prim::Sin, F32) => (sine(x, 0.0), is_below(x, NEAR_ANGLE)),
        (Prim::Cos, F32) => (sine(x, 0.5), is_below(x, NEAR_ANGLE)),
        (Prim::Tanh, F32) => (tanh(x), always),
        (Prim::Pow, F32) if has_fp64 => (pow(x, args[1]), is_positive_normal(x) & is_below(args[1], f64::INFINITY)),
        _ => return None,
    };
    Some(Approximation { value, is_usual })
}

/// A function of floats, if it is one of those here. The target must have a fused multiply-add that rounds to nearest.
pub(crate) fn elementary<'k>(prim: Prim, args: &[Unrolled<'k>], has_fp64: bool) -> Option<Unrolled<'k>> {
    let mut approximations = Vec::new();
    for instance in 0..args.iter().map(Unrolled::len).max()? {
        let args: Vec<Reg<'k>> = args.iter().map(|arg| arg.at(instance)).collect();
        approximations.push(approximate(prim, &args, has_fp64)?);
    }
    let values = approximations.iter().map(|it| it.value).collect();
    let is_rare = approximations.iter().map(|it| !it.is_usual).collect();
    Some(with_rare_lanes(values, &is_rare, || match prim {
        Prim::Log => args[0].map(|x| rare_log(x, log, std::f64::consts::LN_2)),
        Prim::Log2 => args[0].map(|x| rare_log(x, log2, 1.0)),
        _ => call_library(prim, args),
    }))
}
