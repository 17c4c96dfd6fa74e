//! Nests of integer `min`, `max` and their like, spelt in many ways, whose operands are often negations.
//!
//! NVIDIA's compiler drops such a negation, or gets its sign wrong, unless the generated code prevents it.

use cltailor::clinfo::Target;
use cltailor::codegen::ScalarType::{self, *};
use cltailor::codegen::{HostArray, HostValue, Options, Program, Scalar, specialize};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::support::call;
use crate::support::processes::{check_each, doing};
use crate::support::values::{Tolerance, difference};
use crate::targets::{Machine, load_variant};

const NESTS: usize = 24;
const ELEMENTS: usize = 300;

/// Each `@` is a load of its own. A compiler fuses no operation whose result has a second use.
const OPERANDS: [&str; 10] =
    ["@", "@", "(-@)", "(-@)", "(T(0) - @)", "(@ * T(-1))", "abs(@)", "(-abs(@))", "(@ - @)", "T(5)"];

/// The greater of `a` and `b`. Each gives the lesser once `max` and `<` are turned round.
const SPELLINGS: [&str; 7] = [
    "max(a, b)",
    "max(a, b)",
    "if a < b { b } else { a }",
    "if b <= a { a } else { b }",
    "var best = a; if best < b { best = b; } best",
    "var best = a; while best < b { best = b; } best",
    "reduce(max) k in 0..2 { if k == 0 { a } else { b } }",
];

/// Loops that end at the greater of `a` and `b`, which a compiler can see. They need small values.
const COUNTING: [&str; 2] = [
    "var best = a; while best < b { best += 1; } best",
    "var best = a; for k in i64(a)..i64(b) { best = T(k + 1); } best",
];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Case {
    /// The type that is loaded.
    stored: ScalarType,
    /// The type that is compared. An `i64` of a narrow type is computed as an index.
    compared: ScalarType,
    machine: Machine,
    seed: u64,
}

struct Writer {
    case: Case,
    rng: Rng,
    loads: usize,
}

impl Writer {
    fn operand(&mut self) -> String {
        let mut text = self.rng.choice(OPERANDS).unwrap().to_owned();
        while text.contains('@') {
            text = text.replacen('@', &format!("T(x[{}, i])", self.loads), 1);
            self.loads += 1;
        }
        text
    }

    /// Most levels of a nest go the same way, since those are what compilers fuse.
    fn nest(&mut self, depth: u32, is_max: bool) -> String {
        if depth == 0 {
            return self.operand();
        }
        let mut operands = [self.nest(depth - 1, is_max), self.operand()];
        self.rng.shuffle(&mut operands);
        let may_count = self.case.stored == I8;
        let spelling = if is_max && may_count && self.rng.u32(..3) == 0 {
            self.rng.choice(COUNTING).unwrap().to_owned()
        } else if is_max == (self.rng.u32(..8) > 0) {
            self.rng.choice(SPELLINGS).unwrap().to_owned()
        } else {
            self.rng.choice(SPELLINGS).unwrap().replace("max", "min").replace('<', ">")
        };
        format!("{{ let (a, b) = ({}, {}); {spelling} }}", operands[0], operands[1])
    }
}

/// The program, and the rows of its argument.
fn program(case: Case) -> (Program, usize) {
    let mut writer = Writer { case, rng: Rng::with_seed(case.seed), loads: 0 };
    let nests = Vec::from_iter((0..NESTS).map(|at| writer.nest(2 + at as u32 % 3, at % 2 == 0))).join(",\n");
    let (rows, results) = (writer.loads, ["T"; NESTS].join(", "));
    let text = format!(
        "entry nests(x: {}[{rows}, n]) -> (y: ({results})[n]) {{ map i in 0..n {{ ({nests}) }} }}",
        case.stored
    );
    (Program::parse(&text.replace('T', case.compared.name())).unwrap_or_else(|error| panic!("{error}")), rows)
}

/// Random integers, and here and there the least one, which is its own negation.
fn operands(case: &Case, rows: usize) -> HostArray {
    let mut rng = Rng::with_seed(case.seed);
    let least = 1 << (8 * case.stored.bytes() - 1);
    let mut values = Vec::new();
    for _ in 0..rows * ELEMENTS {
        values.push(Scalar::from_bits(case.stored, if rng.u32(..20) == 0 { least } else { rng.u64(..) }));
    }
    HostArray::from_scalars(case.stored, &[rows, ELEMENTS], values).unwrap()
}

fn check(case: &Case) -> Result<(), String> {
    let (program, rows) = program(*case);
    let args = [HostValue::from(operands(case, rows))];
    let expected = program.evaluate(None, &args).unwrap();
    let plan = case.machine.plan(&program, &Options::default());
    let variants = plan.launches[0].variants();
    let usual = variants.iter().find(|variant| ["one element each", "vectors", "scalar"].contains(&variant.rule));
    for variant in [usual.unwrap(), variants.last().unwrap()] {
        doing(format!("the last to run was `{}` of\n{program}", variant.name));
        let results = call(&load_variant(&plan, 0, &variant.name), &args).and_then(|results| results.to_host());
        for (at, (wanted, given)) in expected.iter().zip(results.map_err(|error| error.to_string())?).enumerate() {
            if let Some(how) = difference(wanted, &given, Tolerance::Exact) {
                return Err(format!("by `{}`, nest {at} {how}", variant.name));
            }
        }
    }
    Ok(())
}

#[test]
fn nests_of_int_and_short_agree() {
    let case = |(stored, compared)| Case { stored, compared, machine: Machine::Gpu, seed: 0 };
    check_each(|| [(I32, I32), (I8, I16)].map(case).into(), check);
}

#[test]
#[ignore = "it is for NVIDIA's driver above all; `make sweep` runs it"]
fn nests_of_every_type_agree() {
    let mut cases = Vec::new();
    let alike = [I8, I16, I32, I64, U8, U16, U32, U64].map(|scalar| [scalar; 2]);
    let widened = [[I8, I16], [I8, I32], [I8, I64], [I16, I64], [I32, I64], [U16, I32]];
    for [stored, compared] in alike.into_iter().chain(widened) {
        for machine in [Machine::Gpu, Machine::Gpu, Machine::Cpu] {
            cases.push(Case { stored, compared, machine, seed: cases.len() as u64 });
        }
    }
    check_each(|| cases, check);
}

/// What can be checked without that driver: it is shown no ordering and no 16-bit negation of the program's.
#[test]
fn code_for_nvidia_hides_orderings_and_negations() {
    let (program, _) = program(Case { stored: I16, compared: I16, machine: Machine::Gpu, seed: 0 });
    let source =
        |name| specialize(&program, None, &Target::from_catalog(name).unwrap(), &Options::default()).unwrap().source();
    assert!(!source("amd-mi100").contains("opaque"));
    let mut comparisons = 0;
    for line in source("nvidia-h100").lines().map(str::trim) {
        if line.starts_with("short") && ["min(", "max(", "-(uint)"].iter().any(|operation| line.contains(operation)) {
            assert!(line.contains("= (short)opaque_i32("), "{line}");
        }
        comparisons += usize::from(line.starts_with("bool") && line.contains("opaque_i32"));
    }
    assert!(comparisons >= NESTS, "{comparisons}");
}
