//! The built-ins on numbers, against values that are known from elsewhere.

use super::{Program, assert_round_trip, run};

/// Checks each row: a type, an expression and its value.
fn assert_values(rows: &str) {
    for row in rows.trim().lines() {
        let [of, text, value] = Vec::from_iter(row.split(" ; ").map(str::trim))[..] else { panic!("{row}") };
        let program = Program::parse(&format!("entry f() -> (y: {of}) {{ {text} }}"));
        let program = program.unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(run(&program, &[]), value, "{text}");
        assert_round_trip(&program);
    }
}

fn assert_refused(statement: &str, message: &str) {
    let error = Program::parse(&format!("entry f() {{ {statement}; }}")).unwrap_err();
    assert!(error.message().contains(message), "{error}");
}

#[test]
fn exact_built_ins_follow_the_manual() {
    assert_values(
        "
        (f32, f32, f64, f64) ; (trunc(-0.7), rint(2.5), rint(3.5), rint(-0.5)) ; -0.0f32; 2.0f32; 4.0f64; -0.0f64
        (bool, bool, bool) ; (isinf(-inf), isinf(nan), isinf(3e38)) ; truebool; falsebool; falsebool
        (bool, bool, bool) ; (isfinite(-inf), isfinite(nan), isfinite(1e300f64)) ; falsebool; falsebool; truebool
        (f32, f64) ; (copysign(2.0, -0.0), copysign(-inf, 1.0)) ; -2.0f32; inff64
        (f32, f32, f64) ; (sign(-0.0), sign(nan), sign(-1e-320)) ; -0.0f32; NaNf32; -1.0f64
        (i8, u8) ; (sign(-128), sign(200)) ; -1i8; 1u8
        (u8, i16, i64, u32) ; (ctz(0), ctz(-32768), ctz(0), ctz(40)) ; 8u8; 15i16; 64i64; 3u32
        (u8, i8, i8) ; (rotate(0x81, 1), rotate(-127, 1), rotate(-127, 8)) ; 3u8; 3i8; -127i8
        u16 ; rotate(1, -1) ; 32768u16
        (f32, f32) ; (ldexp(3.0, -150), ldexp(1e-45, 276)) ; 3e-45f32; 1.7014118e38f32
        f64 ; ldexp(1.0, 200u8) ; 1.6069380442589903e60f64
        (f32, f32, f32) ; (ldexp(1.0, 1 << 32), ldexp(-1.0, -1 << 40), ldexp(1.0, !0u32)) ; inff32; -0.0f32; inff32
        (f32, f32) ; (maximum(nan, 1.0), minimum(1.0, nan)) ; NaNf32; NaNf32
        (f64, i32) ; (minimum(2.0, 1.0), maximum(-1, 1)) ; 1.0f64; 1i32
        ",
    );
    assert_refused("ldexp(1.0, 2.0)", "the exponent of `ldexp` must be an integer");
    assert_refused("isinf(1)", "`isinf` takes floats");
    assert_refused("rotate(1.0, 1)", "`rotate` takes integers");
    assert_refused("sign(true)", "`sign` takes numbers");
}

#[test]
fn library_functions_have_their_usual_and_special_values() {
    assert_values(
        "
        (f32, f32, f32) ; (sinh(1.0), cosh(1.0), asinh(1.0)) ; 1.1752012f32; 1.5430807f32; 0.8813736f32
        (f32, f32, f32) ; (log10(1000.0), erfc(1.0), lgamma(0.5)) ; 3.0f32; 0.1572992f32; 0.5723649f32
        (f32, f32, f32) ; (hypot(3.0, -4.0), hypot(nan, inf), hypot(3e30, 0.0)) ; 5.0f32; inff32; 3e30f32
        (f32, f32, f32, f32) ; (lgamma(-2.0), lgamma(-inf), log10(0.0), log10(-1.0)) ; inff32; inff32; -inff32; NaNf32
        ",
    );
}

#[test]
fn minimum_and_maximum_are_operators() {
    assert_values(
        "
        f32 ; reduce(maximum) i in 0..3 { [1.0, nan, 2.0][i] } ; NaNf32
        (f32, u8) ; reduce(minimum) i in 0..0 { (1.0, 1) } ; inff32; 255u8
        f32[4] ; scan(minimum) i in 0..4 { [2.0, 1.0, nan, 0.0][i] } ; [4]: 2.0 1.0 NaN NaN
        f32[3] ; hist(3, maximum) i in 0..4 { (i % 2, [1.0, nan, 2.0, 5.0][i]) } ; [3]: 2.0 NaN -inf
        ",
    );
}

#[test]
fn helpers_hide_the_built_ins() {
    let text = "fn maximum(a: i64, b: i64) -> i64 { a + b } fn philox(a: i64) -> i64 { maximum(a, a) }
        entry f() -> (y: i64) { reduce(maximum, 0) i in 0..4 { philox(i) } }";
    assert_eq!(run(&Program::parse(text).unwrap(), &[]), "12i64");
}

#[test]
fn philox_takes_tuples_of_words() {
    assert_refused("philox((0, 0, 0), (0, 0))", "the counter of `philox` must have type `(u32, u32, u32, u32)`");
    assert_refused("philox((0, 0, 0, 0), (0, 0i64))", "the key of `philox` must have type `(u32, u32)`");
    assert_refused("philox((0, 0, 0, 0))", "takes 2 arguments");
}

#[test]
fn bf16_rounds_once_to_nearest_even() {
    assert_values(
        "
        (bf16, bf16, bf16, bf16) ; (0bf16, 1.5bf16, 3.14159, -inf) ; 0.0bf16; 1.5bf16; 3.140625bf16; -infbf16
        (bf16, bf16, bf16) ; (bf16(257.0), bf16(259.0), bf16(3.4e38)) ; 256.0bf16; 260.0bf16; infbf16
        (bf16, bf16) ; (bf16(257.0000000001f64), bf16(from_bits(0x7f800001u32))) ; 258.0bf16; NaNbf16
        (i64, i64) ; (i64(bf16((257 << 54) + 1)) >> 54, i64(bf16((-259 << 54) + 1)) >> 54) ; 258i64; -258i64
        i64[3] ; sort i in 0..3 { (bf16(-i), i) } ; [3]: 2 1 0
        ",
    );
    assert_refused("bf16(1.0) + 1.0", "`bf16` is only for storage");
    assert_refused("let a: bf16 = 1.0 + 2.0", "`bf16` is only for storage");
    assert_refused("1e39bf16", "does not fit in `bf16`");
}

#[test]
fn bf16_is_still_a_name() {
    for text in [
        "entry f() -> (y: f32) { let bf16: bf16 = bf16(7); f32(bf16) }",
        "fn bf16(x: f32) -> f32 { x + 1.0 } entry bf16() -> (bf16: f32) { bf16(6.0) }",
        "struct bf16 { bf16: f32 } entry f() -> (y: f32) { let x: bf16 = bf16(7.0); x.bf16 }",
    ] {
        let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(run(&program, &[]), "7.0f32");
        assert_round_trip(&program);
    }
}
