use fastrand::Rng;

use crate::analysis::{Interval, Side};
use crate::ir::Prim::*;
use crate::ir::{Affine, Scalar, ScalarType};

#[test]
fn each_rule_holds_every_result_that_does_not_wrap() {
    let mut random = Rng::with_seed(0);
    let prims = [Neg, Abs, Popcount, Clz, Add, Sub, Mul, Div, Rem, Min, Max, Shl, Shr, And, Or, Xor, MulHi, Span];
    for prim in prims {
        let mut bounded = 0;
        for _ in 0..400 {
            let scalar =
                if prim == Span { ScalarType::I64 } else { [ScalarType::I8, ScalarType::U8][random.usize(..2)] };
            let operands = [(); 2].map(|()| {
                let least = random.i128(if scalar.is_signed() { -20 } else { 0 }..20);
                Interval::new(least, least + random.i128(0..3) * random.i128(0..5))
            });
            let Some(result) = Interval::of_prim(prim, scalar, &operands[..prim.arity()]) else { continue };
            if !result.is_within(Interval::of_type(scalar)) {
                continue;
            }
            bounded += 1;
            for a in operands[0].least..=operands[0].greatest {
                for b in operands[1].least..=operands[1].greatest {
                    let found = prim.apply(&[a, b].map(|it| Scalar::from_integer(scalar, it))).to_integer();
                    assert!(result.contains(found), "{prim:?} of {a} and {b} is {found}, outside {result:?}");
                }
            }
        }
        assert!(bounded > 10, "{prim:?} was bounded only {bounded} times");
    }
}

#[test]
fn a_clamp_bounds_what_had_no_bounds() {
    let point = |number| Interval::point(Some(number));
    let raised = Interval::of_prim(Max, ScalarType::I64, &[Interval::default(), point(0i128)]).unwrap();
    assert_eq!(raised, Interval::new(Some(0), None));
    assert_eq!(Interval::of_prim(Min, ScalarType::I64, &[raised, point(9)]), Some(Interval::new(Some(0), Some(9))));
}

#[test]
fn elimination_lets_atoms_cancel_where_intervals_do_not() {
    // `j - i`, for `i` in `0..100` and `j` in `i..i + 4`.
    let difference = Affine::<char, i128>::atom('j').minus(&Affine::atom('i'));
    let range = difference.range(|&atom| Interval::new(0, if atom == 'i' { 99 } else { 102 }));
    assert_eq!(range, Interval::new(-99, 102));
    let bound_of_j = |_: &char, side| Some(Affine::atom('i').offset(if side == Side::Upper { 3 } else { 0 }));
    let ends = Interval::from_ends(|side| difference.clone().extreme(side, |&atom| atom == 'j', bound_of_j));
    assert_eq!(ends, Interval::new(Some(Affine::constant(0)), Some(Affine::constant(3))));
}
