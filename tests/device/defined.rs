//! Operations whose results OpenCL C leaves open, and the IR does not.

use cltailor::codegen::{HostArray, HostValue, Options, Scalar};

use crate::harness::{DEVICE, Subject, both_kinds, call, edited, scalars};
use crate::support::values::{Tolerance, difference};

/// Checks lines of the form `operands | expression | type | value`, where the operands are `a`, `b` and `c`.
///
/// Each is computed from constants, on the host, and in the vectors and the scalars of a kernel.
fn check_table(table: &str) {
    let rows: Vec<Vec<&str>> = table.trim().lines().map(|line| line.split(" | ").map(str::trim).collect()).collect();
    let tuple = |member: &dyn Fn(&[&str]) -> String| {
        format!("({})", rows.iter().map(|row| member(row)).collect::<Vec<_>>().join(", "))
    };
    let computed = |condition: &str| {
        tuple(&|row| {
            let bind = |(name, value)| {
                format!("let {name} = {value}; let {name} = if {condition} {{ {name} }} else {{ {name} - {name} }};")
            };
            format!(
                "{{ {} {} }}",
                ["a", "b", "c"].into_iter().zip(row[0].split(", ")).map(bind).collect::<String>(),
                row[1]
            )
        })
    };
    let types = tuple(&|row| row[2].into());
    let subject = Subject::new(&format!(
        "entry table(yes: bool, each: bool[n]) -> (wanted: {types}, folded: {types}, host: {types}, run: {types}[n]) {{
            ({}, {}, {}, map i in 0..n {{ {} }})
        }}",
        tuple(&|row| row[3].into()),
        computed("true"),
        computed("yes"),
        computed("each[i]"),
    ));
    let args = [true.into(), HostArray::from_slice(&[true; 37]).into()];
    let on_device = subject.entries.iter().map(|entry| call(entry, &args).unwrap().to_host().unwrap());
    for (runner, results) in on_device.chain([subject.program.evaluate(None, &args).unwrap()]).enumerate() {
        for (at, result) in results.iter().enumerate() {
            let (row, wanted) = (&rows[at % rows.len()], results[at % rows.len()].as_scalar().unwrap());
            let is_nan = |value: Scalar| value.to_float().is_nan();
            let wrong =
                scalars(result).into_iter().find(|&given| given != wanted && !(is_nan(given) && is_nan(wanted)));
            assert_eq!(wrong, None, "{row:?}, in way {} of runner {runner}", at / rows.len());
        }
    }
}

#[test]
fn integers_wrap_truncate_and_shift() {
    check_table(
        "
        2147483647i32, 1i32 | a + b | i32 | -2147483648
        2147483647i32, 1i32 | a + b > a | bool | false
        9223372036854775807, 2 | a * b | i64 | -2
        65535u16, 65535u16 | a * b | u16 | 1
        5i32 | a - (-1) | i32 | 6
        -2147483648i32, -1i32 | a / b | i32 | -2147483648
        -2147483648i32, -1i32 | a % b | i32 | 0
        -128i8, -1i8 | a / b | i8 | -128
        -9223372036854775808, -1 | a / b | i64 | -9223372036854775808
        -2147483648i32, -1i32 | i64(a) / i64(b) | i64 | 2147483648
        -2147483648i32 | abs(a) | i32 | -2147483648
        -2147483648i32 | abs(a) % 1025 | i32 | -1023
        -9223372036854775808 | abs(a) < 0 | bool | true
        -128i8 | abs(a) / 3 | i8 | -42
        200u8 | abs(a) | u8 | 200
        -2147483648i32 | abs(i64(a)) | i64 | 2147483648
        -32768i16 | -a | i16 | -32768
        -7i32, 3i32 | a % b | i32 | -1
        -7i16, 2i16 | a / b | i16 | -3
        300i32 | u8(a) | u8 | 44
        -1i8 | u64(a) | u64 | 18446744073709551615
        4294967295u32 | i64(a) | i64 | 4294967295
        1u8, 9i32 | a << b | u8 | 2
        1i32, -1i8 | a << b | i32 | -2147483648
        1, 65u8 | a << b | i64 | 2
        -32768i16, -1 | a >> b | i16 | -1
        -5i32, 40u8 | i64(a) >> b | i64 | -1
        5i32, 7i32, 3i32 | clamp(a, b, c) | i32 | 3
        -1i8 | popcount(a) | i8 | 8
        -1i16 | popcount(i64(a)) | i64 | 64
        1u16 | clz(a) | u16 | 15
        0u64 | clz(a) | u64 | 64
        -128i8, 127i8 | mul_hi(a, b) | i8 | -64
        ",
    );
}

#[test]
fn floats_convert_compare_and_round() {
    check_table(
        "
        -2.9 | i32(a) | i32 | -2
        3e9 | i32(a) | i32 | 2147483647
        -inf | i64(a) | i64 | -9223372036854775808
        2e19 | u64(a) | u64 | 18446744073709551615
        -1.5 | u32(a) | u32 | 0
        300.0 | u8(a) | u8 | 255
        nan | i32(a) | i32 | 0
        nan | i8(a) | i8 | 0
        nan | u64(a) | u64 | 0
        nan | bool(a) | bool | true
        16777219i32 | f32(a) | f32 | 16777220.0
        2049.0 | f32(f16(a)) | f32 | 2048.0
        65520.0 | f32(f16(a)) | f32 | inf
        6e-8 | f32(f16(a)) | f32 | 5.9604645e-8
        -7.5, 2.0 | a % b | f32 | -1.5
        nan, 1.0 | min(a, b) | f32 | 1.0
        1.0, nan | max(a, b) | f32 | 1.0
        inf, -inf | min(a, b) | f32 | -inf
        nan, 1.0, 2.0 | clamp(a, b, c) | f32 | 1.0
        2.5 | round(a) | f32 | 3.0
        -0.5 | round(a) | f32 | -1.0
        0.49999997 | round(a) | f32 | 0.0
        1.0, 0.0 | a / b | f32 | inf
        1e8, 1.0 | { var s = a; for k in 0..100 { s += b; } s } | f32 | 1e8
        -0.0 | to_bits(a) | u32 | 0x80000000
        1e-45 | to_bits(a) | u32 | 1
        3.4028235e38 | to_bits(a) | u32 | 0x7f7fffff
        -inf | to_bits(a) | u32 | 0xff800000
        nan | to_bits(a) | u32 | 0x7fc00000
        9 | to_bits([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, from_bits(0x7fc00123u32)][a]) | u32 | 0x7fc00123
        5e-324f64 | to_bits(a) | u64 | 1
        0.1f64 | to_bits(a) | u64 | 0x3fb999999999999a
        2147483647.5f64 | i32(a) | i32 | 2147483647
        2049.0000001f64 | f32(f16(a)) | f32 | 2050.0
        ",
    );
}

#[test]
fn extremes_ignore_nans_and_samples_clamp() {
    let subject = Subject::new(
        "entry f(x: f32[n], grid: f32[2, 2]) -> (ends: (f32, f32), at: (f32, f32, f32)[n]) {
            let ends = (reduce(min) i in 0..n { x[i] }, reduce(max) i in 0..n { x[i] });
            (ends, map i in 0..n { (sample(grid, x[i], 0.5), sample(grid, 1.0, x[i]), reduce(max) j in 0..2 { x[i] }) })
        }",
    );
    let grid = HostValue::from(HostArray::with_shape(&[2, 2], &[1f32, 3.0, 5.0, 9.0]).unwrap());
    let args = |x: &[f32]| [HostArray::from_slice(x).into(), grid.clone()];
    let nans = args(&[f32::NAN; 100]);
    let wanted = subject.program.evaluate(None, &nans).unwrap();
    let firsts: Vec<f64> = wanted.iter().map(|result| scalars(result)[0].to_float()).collect();
    assert_eq!(firsts, [f64::INFINITY, f64::NEG_INFINITY, 2.0, 5.0, f64::NEG_INFINITY]);
    subject.check(&nans);
    subject.check(&args(&[]));
    subject.check(&args(&[f32::NAN, 0.25, -1e30, f32::INFINITY, 1.0, 3e9, f32::NAN].repeat(15)));
}

#[test]
fn a_multiply_add_fuses_the_same_way_wherever_it_is_used() {
    let subject = Subject::new(
        "entry f(x: f32[n]) -> (all: f32[n], one: f32) {
            let a = reduce(max) i in 0..n { x[i] };
            let small = a * a + -1.0;
            (map i in 0..n { small }, small)
        }",
    );
    for entry in &subject.entries {
        let results = call(entry, &[HostArray::from_slice(&[1.0003f32; 40]).into()]).unwrap();
        assert_eq!(results.to_vec::<f32>("all").unwrap(), [results.scalar::<f32>("one").unwrap(); 40]);
    }
}

#[test]
fn long_sums_are_accurate_and_repeatable() {
    let subject = Subject::new(
        "entry f(x: f32[4], n: i64, rows: i64) -> (flat: f32, inner: f32[rows]) {
            (reduce(+) i in 0..n { x[i & 3] }, map r in 0..rows { reduce(+) i in 0..n { x[(i + r) & 3] } })
        }",
    );
    for entry in &subject.entries {
        let sums = |x: [f32; 4], n: i64, rows: i64| {
            let results = call(entry, &[HostArray::from_slice(&x).into(), n.into(), rows.into()]).unwrap();
            results.to_host().unwrap().iter().flat_map(scalars).map(Scalar::to_float).collect::<Vec<_>>()
        };
        for (value, count, rows) in [(0.1, 1 << 24, 5), (1.0, 100_000_000, 0)] {
            let (truth, sums) = (f64::from(value) * count as f64, sums([value; 4], count, rows));
            assert!(sums.iter().all(|sum| (sum - truth).abs() <= 1e-5 * truth), "{sums:?}, not {truth}");
        }
        let uneven = || sums([0.1, -7.3, 1e4, 3.3], 1_000_003, 3);
        assert!((0..4).all(|_| uneven() == uneven()));
    }
}

#[test]
fn structs_have_one_layout_and_any_names_work() {
    let subject = Subject::new(
        "struct half { float4: f32[3], or: f32 }
        struct local { char: i8, double: f64 }
        struct größe { int: i32, flag: bool, kernel: half, M_PI: local, tiny: f16 }
        fn barrier(global: größe, private: bool) -> größe {
            var uint = global;
            uint.kernel.float4[1] += f32(global.M_PI.double) + f32(global.tiny);
            uint.flag = global.flag != private;
            uint.M_PI.char = i8(global.int);
            uint
        }
        entry kernel(status: größe[sequence], constant: bool) -> (local: größe[sequence]) {
            map get_local_id in 0..sequence { barrier(status[get_local_id], constant) }
        }",
    );
    let element = &subject.program.signature(None).unwrap().params[0].element;
    let layout = crate::support::values::layout(element, 37 * element.bytes());
    let offsets: Vec<usize> = layout[..10].iter().map(|member| member.1).collect();
    assert_eq!(offsets, [0, 4, 8, 12, 16, 20, 24, 32, 40, 48]);
    let mut bytes = vec![0xa5; 37 * element.bytes()];
    for (at, (of, offset)) in layout.into_iter().enumerate() {
        let value = HostArray::from_scalars(of, &[], [Scalar::from_integer(of, at as i128 % 7)]).unwrap();
        bytes[offset..][..of.bytes()].copy_from_slice(value.bytes());
    }
    subject.check(&[HostArray::new(element.clone(), vec![37], bytes).unwrap().into(), true.into()]);
}

#[test]
fn fast_math_is_asked_for() {
    let text = "entry f(x: f32[n]) -> (y: f32[n]) { map i in 0..n { exp(x[i] * 0.125) / 3.0 + sqrt(abs(x[i])) } }";
    for (fast_math, tolerance) in [(false, Tolerance::Ulps(8)), (true, Tolerance::Relative(1e-3))] {
        let subject = Subject::on(text, &both_kinds()[1..], &Options { fast_math, ..Options::default() });
        let (entry, args) = (&subject.entries[0], crate::harness::arguments(&subject.program, &[("n", 99)]));
        assert_eq!(entry.plan().unwrap().source().contains("native_"), fast_math, "{}", DEVICE.name());
        let (wanted, given) = (subject.program.evaluate(None, &args).unwrap(), call(entry, &args).unwrap());
        assert_eq!(difference(&wanted[0], &given.to_host().unwrap()[0], tolerance), None);
    }
}

/// With one size name, the kernel's clamps make a nest of the kind that NVIDIA's compiler gets wrong.
#[test]
fn a_square_matrix_times_a_vector() {
    let text = "entry f(a: f32[n, n], x: f32[n]) -> (y: f32[n]) {
        map i in 0..n { reduce(+) j in 0..n { a[i, j] * x[j] } }
    }";
    Subject::new(text).check_sizes(&[("n", 300)]);
}

/// The passes over the windows cut the range into tiles at different places.
#[test]
fn a_scatter_by_windows_loses_no_store() {
    let text = "entry f(base: i32[n]) -> (y: i32[n]) {
        scatter(base) i in 0..n { (((i + 7) / 8 * 8 * 4099 + (i + 7) % 8) % n, i32(max(i, 1))) }
    }";
    let table = toml::from_str("window = 1\naxes = [{ unroll = 8 }]").unwrap();
    let options = Options { schedules: [("scatter1".into(), table)].into(), ..Options::default() };
    let subject = Subject::on(text, &[edited("pocl-avx2", &[])], &options);
    assert_eq!(subject.check_sizes(&[("n", 1 << 20)]), ["pinned"]);
}

/// A CPU computes these itself. The bounds are OpenCL's.
#[test]
fn elementary_functions_are_accurate_over_all_floats() {
    let mut rng = fastrand::Rng::with_seed(7);
    let special = [0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 1e-42, f32::MAX, 88.72, -103.9];
    let near_zeros = (1..4000).map(|turns| turns as f32 * std::f32::consts::FRAC_PI_2);
    let mut x: Vec<f32> = special.into_iter().chain(near_zeros).collect();
    x.extend((0..60_000).map(|at| match at % 3 {
        0 => f32::from_bits(rng.u32(..)),
        1 => rng.f32() * 240.0 - 120.0,
        _ => rng.f32() * 2.0,
    }));
    let wide = |at: usize| {
        if at.is_multiple_of(3) { f64::from_bits(rng.u64(..)) } else { f64::from(x[at]) * (1.0 + 6.0 * rng.f64()) }
    };
    let doubles: Vec<f64> = (0..x.len()).map(wide).collect();
    let cases = [
        ("f32", 3, "exp(v), exp2(v), log(v), log2(v)", HostArray::from_slice(&x)),
        ("f32", 4, "sin(v), cos(v), tanh(v), pow(v, x[n - 1 - i])", HostArray::from_slice(&x)),
        ("f64", 3, "exp(v), exp2(v), log(v), log2(v)", HostArray::from_slice(&doubles)),
    ];
    for (ty, ulps, values, argument) in cases {
        let text = format!(
            "entry f(x: {ty}[n]) -> (a: {ty}[n], b: {ty}[n], c: {ty}[n], d: {ty}[n]) {{ map i in 0..n {{ let v = x[i]; ({values}) }} }}"
        );
        let (subject, args) = (Subject::on(&text, &[edited("pocl-avx2", &[])], &Options::default()), [argument.into()]);
        let (wanted, given) =
            (subject.program.evaluate(None, &args).unwrap(), call(&subject.entries[0], &args).unwrap());
        for (at, (wanted, given)) in wanted.iter().zip(given.to_host().unwrap()).enumerate() {
            assert_eq!(difference(wanted, &given, Tolerance::Ulps(ulps)), None, "member {at} of {ty} {values}");
        }
    }
}
