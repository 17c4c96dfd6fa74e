//! Each built-in at each width, with special values in the other lanes.

use cltailor::codegen::ScalarType::{self, *};
use cltailor::codegen::{Factors, HostArray, HostValue, Options, Program, Scalar, Table};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::support::call;
use crate::support::processes::check_each;
use crate::support::values::{Tolerance, first_differences, scalars};
use crate::targets::{Machine, load_variant};

const WIDTHS: [u32; 5] = [1, 2, 4, 8, 16];
const WIDEST: usize = 16;
const INTEGERS: [ScalarType; 8] = [I8, I16, I32, I64, U8, U16, U32, U64];
/// Lanes in which every value is as likely to be special as not.
const MIXED_LANES: usize = 4096;

/// Each with the error that the OpenCL C specification allows it, in ulps.
const APPROXIMATE: [(&str, u32); 28] = [
    ("a / b", 3),
    ("sqrt(a)", 3),
    ("rsqrt(a)", 2),
    ("cbrt(a)", 2),
    ("exp(a)", 3),
    ("exp2(a)", 3),
    ("expm1(a)", 3),
    ("log(a)", 3),
    ("log2(a)", 3),
    ("log1p(a)", 2),
    ("pow(a, b)", 16),
    ("sin(a)", 4),
    ("cos(a)", 4),
    ("tan(a)", 5),
    ("asin(a)", 4),
    ("acos(a)", 4),
    ("atan(a)", 5),
    ("atan2(a, b)", 6),
    ("tanh(a)", 5),
    ("erf(a)", 16),
    ("erfc(a)", 16),
    ("hypot(a, b)", 4),
    ("sinh(a)", 4),
    ("cosh(a)", 4),
    ("asinh(a)", 4),
    ("log10(a)", 3),
    // The specification gives `lgamma` no bound. Near its roots only the absolute error is small.
    ("lgamma(abs(a) + 3.0)", 16),
    ("abs(lgamma(a)) + 16.0", 16),
];
const OF_NUMBERS: &str = "abs(a); min(a, b); max(a, b); clamp(a, -b, b); a * b; a - b; sign(a); \
    minimum(a, b); maximum(a, b)";
const OF_FLOATS: &str = "a % b; floor(a); ceil(a); round(a); fma(a, b, a); from_bits(to_bits(a) >> 1); \
    trunc(a); rint(a); copysign(a, b); \
    ldexp(a, i32(b)); ldexp(a, i32(b * 40.0)); ldexp(a, i32(b * 300.0)); ldexp(a, -3)";
const OF_INTEGERS: &str = "popcount(a); clz(a); mul_hi(a, b); a / divisor; a % divisor; a / 7; a % 7; a << b; a >> b; \
    ctz(a); rotate(a, b); rotate(a, 3)";

#[derive(Debug, Serialize, Deserialize)]
struct Case {
    operands: ScalarType,
    width: u32,
    machine: Machine,
}

struct BuiltIn {
    /// An expression in `a` and `b`.
    text: String,
    result: ScalarType,
    tolerance: Tolerance,
}

fn built_ins(operands: ScalarType) -> Vec<BuiltIn> {
    let exact = |text: &str, result| BuiltIn { text: text.into(), result, tolerance: Tolerance::Exact };
    let mut all = vec![exact("a < b", Bool), exact("a == b", Bool)];
    let own = if operands.is_float() { OF_FLOATS } else { OF_INTEGERS };
    all.extend(OF_NUMBERS.split("; ").chain(own.split("; ")).map(|text| exact(text, operands)));
    all.extend(ScalarType::ALL.map(|to| exact(&format!("{to}(a)"), to)));
    if operands.is_float() {
        all.extend(["isnan(a)", "isinf(a)", "isfinite(a)"].map(|text| exact(text, Bool)));
        // The evaluator may be one ulp off as well.
        all.extend(
            APPROXIMATE.map(|(text, ulps)| BuiltIn { tolerance: Tolerance::Ulps(ulps + 1), ..exact(text, operands) }),
        );
    }
    all
}

fn program(operands: ScalarType, built_ins: &[BuiltIn]) -> Program {
    let results = Vec::from_iter(built_ins.iter().map(|built_in| built_in.result.name())).join(", ");
    let values = Vec::from_iter(built_ins.iter().map(|built_in| built_in.text.as_str())).join(", ");
    let text = format!(
        "entry built_ins(x: {operands}[n], y: {operands}[n]) -> (results: ({results})[n]) {{
            map i in 0..n {{
                let (a, b) = (x[i], y[i]);
                let divisor = b + {operands}(b == {operands}(0));
                ({values})
            }}
        }}"
    );
    Program::parse(&text).unwrap_or_else(|error| panic!("{error}"))
}

fn special_values(of: ScalarType) -> Vec<Scalar> {
    if of.is_integer() {
        let sign = 1u64 << (8 * of.bytes() - 1);
        return [0, 1, u64::MAX, sign, sign - 1, sign + 1].map(|bits| Scalar::from_bits(of, bits)).into();
    }
    let extremes = match of {
        F32 => [1e-42, f32::MIN_POSITIVE.into(), 1e-30, 1e30, f32::MAX.into()],
        _ => [1e-310, f64::MIN_POSITIVE, 1e-200, 1e200, f64::MAX],
    };
    let sizes = extremes.into_iter().chain([0.0, 1.0, 3.0, 130.0, 5e4, 1e7, 3e9, 1e15, 1e19, f64::INFINITY, f64::NAN]);
    sizes.flat_map(|size| [size, -size]).map(|value| Scalar::from_float(of, value)).collect()
}

fn ordinary_value(of: ScalarType, rng: &mut Rng) -> Scalar {
    if of.is_integer() {
        return Scalar::from_bits(of, if rng.bool() { rng.u64(..) } else { rng.u64(..100) });
    }
    let size = if rng.bool() { 8.0 * rng.f64() } else { (-30.0 * rng.f64()).exp2() };
    Scalar::from_float(of, if rng.u32(..4) == 0 { -size } else { size })
}

/// Both operands. Each special value stands in each lane of each operand among ordinary ones, and then they are mixed.
fn operands(of: ScalarType) -> [Vec<Scalar>; 2] {
    let specials = special_values(of);
    let mut rng = Rng::with_seed(of as u64);
    [0, 1].map(|own| {
        let mut values = Vec::new();
        for &special in &specials {
            for operand in [0, 1] {
                for lane in 0..WIDEST {
                    let mut vector = [(); WIDEST].map(|()| ordinary_value(of, &mut rng));
                    if operand == own {
                        vector[lane] = special;
                    }
                    values.extend(vector);
                }
            }
        }
        for _ in 0..MIXED_LANES {
            values.push(if rng.bool() { specials[rng.usize(..specials.len())] } else { ordinary_value(of, &mut rng) });
        }
        values
    })
}

fn check(case: &Case) -> Result<(), String> {
    let built_ins = built_ins(case.operands);
    let program = program(case.operands, &built_ins);
    let group = if case.machine.target().is_cpu() { 1 } else { 32 };
    let table = Table { group, axes: vec![Factors { vector: case.width, ..Factors::ONE }], ..Table::default() };
    let options = Options { schedules: [("map1".into(), table)].into(), ..Options::default() };
    let entry = load_variant(&case.machine.plan(&program, &options), 0, "pinned");

    let [a, b] = operands(case.operands);
    let as_array = |values: &[Scalar]| HostArray::from_scalars(case.operands, &[a.len()], values.to_vec()).unwrap();
    let args = [HostValue::from(as_array(&a)), as_array(&b).into()];
    let expected = program.evaluate(None, &args).unwrap();
    let results = call(&entry, &args).and_then(|results| results.to_host()).map_err(|error| error.to_string())?;
    let mut failures = String::new();
    for (built_in, (wanted, given)) in built_ins.iter().zip(expected.iter().zip(&results)) {
        if wanted == given {
            continue;
        }
        let (wanted, given) = (scalars(wanted), scalars(given));
        for at in first_differences(&wanted, &given, built_in.tolerance) {
            let text = &built_in.text;
            failures +=
                &format!("\n  #{at}: {text} is {}, not {}, for a = {} and b = {}", given[at], wanted[at], a[at], b[at]);
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures) }
}

#[test]
fn built_ins_agree_at_the_usual_widths() {
    let cases = [
        Case { operands: F32, width: 16, machine: Machine::Cpu },
        Case { operands: F32, width: 4, machine: Machine::CpuWithoutFma },
        Case { operands: F64, width: 8, machine: Machine::Cpu },
        Case { operands: I32, width: 8, machine: Machine::Cpu },
        Case { operands: U8, width: 16, machine: Machine::Cpu },
    ];
    check_each(|| cases.into(), check);
}

#[test]
#[ignore = "it builds 60 large kernels; `make sweep` runs it"]
fn built_ins_agree_at_every_width() {
    let mut cases = Vec::new();
    for width in WIDTHS.into_iter().rev() {
        cases.extend([F64, F32].map(|operands| Case { operands, width, machine: Machine::CpuWithoutFma }));
        cases.extend([F64, F32].into_iter().chain(INTEGERS).map(|operands| Case {
            operands,
            width,
            machine: Machine::Own,
        }));
    }
    check_each(|| cases, check);
}
