//! Fails with a diff when a pinned target, or the code made for it, drifts. It needs no driver.

use cltailor::{Options, Program, Target, specialize};

#[test]
fn targets_and_their_code_have_not_drifted() {
    let program = Program::parse_named("kernels.kir", include_str!("../kernels.kir")).unwrap();
    for name in ["laptop", "server"] {
        let target = Target::load(format!("targets/{name}.toml"), None).unwrap().target;
        let plan = specialize(&program, Some("brighten"), &target, &Options::default()).unwrap();
        insta::assert_snapshot!(format!("{name}-target"), target.to_toml());
        insta::assert_snapshot!(format!("{name}-code"), format!("{}\n{}", plan.explain(), plan.source()));
    }
}
