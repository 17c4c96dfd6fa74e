//! The kernels that play a loop's tapes.

use cltailor::clinfo::catalog;
use cltailor::codegen::plan::{Cooperation, Kernel, Sequencer, Workers};

use crate::{compile, kernel, named, plan};

#[test]
fn groups_wait_for_each_other_only_where_that_is_safe() {
    let cooperation = |name| Workers::of(&named(name)).unwrap().cooperation;
    assert_eq!(cooperation("pocl-avx2"), Cooperation::Claims);
    assert_eq!(cooperation("nvidia-h100"), Cooperation::Residents);
    assert_eq!(cooperation("amd-rx6700xt-rusticl"), Cooperation::Apart);
}

#[test]
fn a_sequencer_compiles_for_every_target_that_has_one() {
    let program = kernel("dot");
    for target in catalog().iter().map(|entry| entry.target()) {
        let Some(workers) = Workers::of(&target) else { continue };
        let mut kernels: Vec<Kernel> = Vec::new();
        for kernel in plan(&program, &target).kernels().filter(|kernel| workers.can_play(kernel)) {
            if kernels.iter().all(|other| other.name != kernel.name) {
                kernels.push(kernel.clone());
            }
        }
        assert!(!kernels.is_empty(), "{}", target.name());
        let source = Sequencer::new(workers, &kernels).kernel.source;
        assert!(target.has_int64() || !source.replace("(ulong)counter", "").contains("ulong"), "{}", target.name());
        compile(&source, &target, "a sequencer");
    }
}
