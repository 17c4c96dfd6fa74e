//! Random programs with random schedules on random targets, compared with the reference evaluator.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `CLTAILOR_RANDOM_SEED` | The first seed. | 0 |
//! | `CLTAILOR_RANDOM_COUNT` | How many seeds to run. | A quick few. |
//! | `CLTAILOR_RANDOM_SHRINK` | `0` reports a failing program whole. | Statements are dropped while it still fails. |
//! | `CLTAILOR_TEST_JOBS` | How many processes run seeds at once. | One for each core. |
//! | `CLTAILOR_TEST_LIMIT` | The seconds after which a silent process counts as hung. | 300 |
//! | `CLTAILOR_DEVICE` | The device. | The default device. |
//!
//! `make random` is a long run. The test binary reads no files, so it can be copied to another machine and run with
//! `devices_agree --nocapture`.

mod case;
mod device;
mod generate;
mod oclgrind;
mod plans;
mod schedules;
#[path = "../support/mod.rs"]
mod support;
mod target;
mod values;

use std::collections::BTreeSet;
use std::ops::Range;

use case::Case;
use fastrand::Rng;
use generate::Scale;

fn setting(name: &str) -> Option<u64> {
    support::processes::setting(&format!("CLTAILOR_RANDOM_{name}"))
}

fn seeds(quick_count: u64) -> Range<u64> {
    let first = setting("SEED").unwrap_or(0);
    first..first + setting("COUNT").unwrap_or(quick_count)
}

#[test]
fn programs_check_print_and_evaluate() {
    let (seeds, mut failing) = (seeds(24), 0);
    for seed in seeds.clone() {
        let generated = generate::generate(Rng::with_seed(seed), seed % 4 > 0, seed % 8 > 0, Scale::Small);
        let case = Case::new(seed, generated).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let unprinted = cltailor::codegen::Program::parse(&case.generated.text()).unwrap();
        assert_eq!(unprinted.to_string(), case.program.to_string(), "seed {seed}");
        assert_eq!(unprinted.evaluate(None, &case.args).ok(), case.expected.clone().ok(), "seed {seed}");
        failing += u64::from(case.expected.is_err());
    }
    println!("{failing} of {} programs fail as planned", seeds.count());
}

#[test]
fn programs_use_the_whole_language() {
    let language = "map reduce scan filter hist scatter sort commutative struct fn var if for while break assert \
        const return continue \
        bool i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64 abs min max clamp sqrt rsqrt cbrt exp exp2 expm1 log log2 log1p \
        pow sin cos tan asin acos atan atan2 tanh erf floor ceil round fma isnan popcount clz mul_hi to_bits from_bits \
        trunc rint isinf isfinite copysign sign hypot sinh cosh asinh log10 erfc lgamma ldexp ctz rotate minimum \
        maximum philox bf16 sample len by along reshape transpose reverse broadcast concat";
    let mut unused: BTreeSet<&str> = language.split(' ').collect();
    for seed in 0..5000 {
        let text = generate::generate(Rng::with_seed(seed), true, true, Scale::Small).text();
        for word in text.split(|c: char| !c.is_alphanumeric() && c != '_') {
            unused.remove(word);
        }
        if unused.is_empty() {
            return;
        }
    }
    panic!("no program uses {unused:?}");
}

#[test]
fn odd_targets_are_valid_snapshots() {
    let device = cltailor::clinfo::Target::from_catalog("pocl-avx2").unwrap();
    let targets: Vec<_> = (0..100).map(|seed| target::generate(&mut Rng::with_seed(seed), &device).target).collect();
    for limit in [1, 12, 192] {
        assert!(targets.iter().any(|target| target.group_limit() == limit));
    }
    assert!(targets.iter().any(|target| !target.has_int64()));
    assert!(targets.iter().any(|target| target.is_gpu() && target.lane_width() == 64));
}
