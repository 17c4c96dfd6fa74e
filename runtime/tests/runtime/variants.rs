//! The choice among a launch's variants.

use cltailor_codegen_target::Prim;
use cltailor_codegen_target::plan::{Expr, Kernel, Plan, Variant};
use cltailor_runtime::{Error, OpenOptions, Results, args};

use crate::support::plans::{self, INCREMENT, N, int, prim, variant};
use crate::support::{self, assert_fails};

fn before_portable(fast: Kernel) -> Plan {
    plans::plan(
        vec![variant("fast", fast), variant("portable", plans::kernel("slow", 1, INCREMENT))],
        plans::launching(),
    )
}

fn ran(results: &Results) -> &str {
    assert_eq!(results.to_vec::<f32>(0).unwrap(), [2.0; 42]);
    results.variants().next().unwrap().1
}

#[test]
fn of_a_hundred_kernels_only_the_one_that_runs_is_built() {
    let device = support::device();
    let for_size = |size: i64| {
        let code = plans::code(plans::kernel(&format!("size_{size}"), 1, INCREMENT));
        Variant::new(&size.to_string(), vec![prim(Prim::Eq, [Expr::Scalar(N), int(size)])], code)
    };
    let entry = plans::load(&device, plans::plan((0..100).map(for_size).collect(), plans::launching()));
    for _ in 0..2 {
        assert_eq!(ran(&entry.call(args![&[1f32; 42]]).unwrap()), "42");
    }
    assert_eq!(device.build_stats().from_source, 1);
    assert!(matches!(entry.call(args![&[1f32; 100]]), Err(Error::NoVariant { .. })));
}

#[test]
fn a_variant_past_the_devices_limits_is_skipped_unbuilt() {
    let kernel = plans::kernel("fast", 1, INCREMENT);
    for fast in [Kernel { group: 1 << 20, ..kernel.clone() }, Kernel { local_bytes: 1 << 40, ..kernel }] {
        let device = support::device();
        let results = plans::load(&device, before_portable(fast)).call(args![&[1f32; 42]]).unwrap();
        assert_eq!((ran(&results), results.warnings().count(), device.build_stats().from_source), ("portable", 0, 1));
    }
}

#[test]
fn a_failed_build_falls_back_with_a_warning_unless_strict() {
    let plan = before_portable(plans::kernel("fast", 1, "y[i] = undeclared_name;"));
    let lenient = plans::load(&support::open(OpenOptions { strict: false, ..support::options() }), plan.clone());
    for _ in 0..2 {
        let results = lenient.call(args![&[1f32; 42]]).unwrap();
        assert_eq!(ran(&results), "portable");
        assert!(results.warnings().next().unwrap().contains("undeclared_name"));
    }
    let strict = plans::load(&support::device(), plan).call(args![&[1f32; 42]]);
    assert!(matches!(assert_fails(strict, "undeclared_name"), Error::Build { .. }));
}
