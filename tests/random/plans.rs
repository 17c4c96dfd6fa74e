//! Makes all the code of random programs, with no driver. That finds what panics or fails a verifier far sooner.

use std::collections::BTreeSet;

use cltailor::clinfo::Target;
use cltailor::codegen::{Options, Program, specialize};
use fastrand::Rng;

use crate::generate::{self, Scale};
use crate::support::processes::{check_each, doing};
use crate::{seeds, target};

/// Words from the note of each rewrite that the programs must reach.
const REWRITES: [&str; 20] = [
    "and updates it in place",
    "is folded into",
    "writes a new array in one pass",
    "the loop over columns",
    "is a scatter of those",
    "is fused into",
    "gives the values of",
    "is only counted",
    "is fused by rows",
    "runs whole for one row",
    "picks order statistics",
    "the last range is split",
    "of the map is unrolled",
    "computed a tile at a time",
    "iterations at once run",
    "a strip has whole rows",
    "a strip has parts of rows",
    "read only what is final by then",
    "loaded and stored once for all of them",
    "both triangles",
];

/// Gives the rewrites that were made.
fn generate_code(seed: u64) -> Result<Vec<String>, String> {
    let mut rng = Rng::with_seed(seed);
    let odd = target::generate(&mut rng, &Target::from_catalog("pocl-avx2").unwrap());
    let text = generate::generate(rng.fork(), odd.target.has_fp64(), odd.target.has_int64(), Scale::Small).text();
    doing(format!("target: {}\n{text}", odd.description));
    let program = Program::parse(&text).map_err(|error| error.to_string())?;
    let plan = match specialize(&program, None, &odd.target, &Options::default()) {
        Ok(plan) => plan,
        // One in some thousands has an index whose bounds are too loose for a target with no 64-bit integers.
        Err(error) if error.to_string().contains("may not fit 32 bits") => return Ok(Vec::new()),
        Err(error) => return Err(error.to_string()),
    };
    for launch in plan.essential_launches() {
        let fitting = launch.variants().iter().filter(|variant| variant.code().is_ok());
        if fitting.count() == 0 {
            return Err(format!("no variant of `{}` fits the target", launch.name));
        }
    }
    let is_noted = |words: &&str| plan.notes.iter().any(|note| note.text.contains(words));
    Ok(REWRITES.into_iter().filter(is_noted).map(String::from).collect())
}

#[test]
#[ignore = "it generates thousands of kernels; `make sweep` runs it"]
fn every_rewrite_is_reached_and_gives_code() {
    let made: BTreeSet<String> =
        check_each(|| seeds(1000).collect(), |&seed| generate_code(seed)).concat().into_iter().collect();
    assert_eq!(Vec::from_iter(REWRITES.into_iter().filter(|&words| !made.contains(words))), [""; 0]);
}
