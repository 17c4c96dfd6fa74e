//! Calls the driver's math library on vectors, without letting one lane spoil another.
//!
//! A vector routine takes a path of its own if any lane is unusual, and drivers get the other lanes wrong there
//! (`Defect::VectorBuiltInsMixLanes`). So the vector routine sees only ordinary arguments, and the scalar one does the
//! rest:
//!
//! ```c
//! value = pow(is_ordinary(x) ? x : 0.5, is_ordinary(y) ? y : 0.5);
//! if (any(!is_ordinary(x) | !is_ordinary(y)))
//!   for (lane = 0; lane < 8; lane++)
//!     if (!is_ordinary(x[lane]) | !is_ordinary(y[lane])) value[lane] = pow(x[lane], y[lane]);
//! ```

use super::{float, is_positive_normal};
use crate::kernel::{Alignment, Buffer, Reg};
use crate::lower::values::{Unrolled, UnrolledVar};
use crate::{Prim, ScalarType};

/// From 2^23 on, PoCL reduces the `f32` angles of all lanes by a method that is wrong for small ones.
const LARGE_ANGLE: f64 = (1 << 22) as f64;
/// An argument that is ordinary for every function.
const STAND_IN: f64 = 0.5;

/// Whether drivers compute a primitive by a routine with special cases, as opposed to a few instructions.
pub(crate) fn is_library_routine(prim: Prim, operands: ScalarType) -> bool {
    operands.is_float() && (prim == Prim::Rem || (prim.is_approximate() && prim != Prim::Rsqrt))
}

fn is_ordinary(prim: Prim, arg: Reg<'_>) -> Reg<'_> {
    let size = arg.unary(Prim::Abs);
    if matches!(prim, Prim::Sin | Prim::Cos | Prim::Tan) && arg.scalar() == ScalarType::F32 {
        return is_positive_normal(size) & size.lt(float(arg, LARGE_ANGLE));
    }
    is_positive_normal(size)
}

/// Where the first argument is a zero that is also the result. Data is often full of zeros, which then need no call.
fn keeps_zero<'k>(prim: Prim, args: &[Reg<'k>]) -> Reg<'k> {
    use Prim::*;
    let first = args[0];
    match prim {
        Cbrt | Expm1 | Log1p | Sin | Tan | Asin | Atan | Tanh | Erf | Sinh | Asinh => first.equals(0),
        // The sign of a power of -0 depends on the exponent.
        Pow => first.bits_as(first.scalar().unsigned()).equals(0) & args[1].gt(0),
        Atan2 => first.equals(0) & args[1].gt(0),
        Rem => first.equals(0) & args[1].unary(Abs).gt(0),
        _ => first.builder.constant(false),
    }
}

/// `values`, but for the rare lanes, which come from `compute`. That runs only if there are any.
///
/// One branch serves all instances, so that their work can still overlap.
pub(super) fn with_rare_lanes<'k>(
    values: Unrolled<'k>,
    is_rare: &Unrolled<'k>,
    compute: impl FnOnce() -> Unrolled<'k>,
) -> Unrolled<'k> {
    let any = is_rare.any();
    if any.as_bool() == Some(false) {
        return values;
    }
    let results = UnrolledVar::new("value", &values, values.len().max(is_rare.len()), values.width());
    any.builder.when(any, || results.set(&is_rare.select(&compute(), &values)));
    results.get()
}

/// Calls a routine of the driver.
pub(crate) fn call_library<'k>(prim: Prim, args: &[Unrolled<'k>]) -> Unrolled<'k> {
    let builder = args[0].builder();
    let width = args.iter().map(Unrolled::width).max().unwrap_or(1);
    if width == 1 {
        return Unrolled::across(args, |args| builder.prim(prim, args));
    }
    let values = Unrolled::across(args, |args| {
        let ordinary: Vec<Reg<'k>> =
            args.iter().map(|&arg| is_ordinary(prim, arg).select(arg, float(arg, STAND_IN))).collect();
        keeps_zero(prim, args).select(args[0], builder.prim(prim, &ordinary)).splat(width)
    });
    let is_rare = Unrolled::across(args, |args| is_rare(prim, args));
    with_rare_lanes(values, &is_rare, || call_for_rare_lanes(prim, args, width))
}

fn is_rare<'k>(prim: Prim, args: &[Reg<'k>]) -> Reg<'k> {
    let mut all_ordinary = args[0].builder.constant(true);
    for &arg in args {
        all_ordinary = all_ordinary & is_ordinary(prim, arg);
    }
    !(all_ordinary | keeps_zero(prim, args))
}

/// Calls the scalar routine for each rare lane. It is a loop over memory, since drivers inline every call.
fn call_for_rare_lanes<'k>(prim: Prim, args: &[Unrolled<'k>], width: u32) -> Unrolled<'k> {
    let builder = args[0].builder();
    let instances = args.iter().map(Unrolled::len).max().unwrap_or(1) as u32;
    let mut arrays: Vec<Buffer<'k>> = Vec::new();
    for arg in args {
        let array = builder.private("lanes", arg.ty().scalar, instances * width);
        for instance in 0..instances {
            array.store_vector(
                builder.index(instance * width),
                arg.at(instance as usize).splat(width),
                Alignment::Element,
            );
        }
        arrays.push(array);
    }
    let results = arrays[0];
    builder.for_unrolled(builder.index(0), builder.index(instances * width), Some(1), |lane| {
        let scalars: Vec<Reg<'k>> = arrays.iter().map(|array| array.load(lane)).collect();
        builder.when(is_rare(prim, &scalars), || results.store(lane, builder.prim(prim, &scalars)));
    });
    (0..instances)
        .map(|instance| results.load_vector(builder.index(instance * width), width, Alignment::Element))
        .collect()
}
