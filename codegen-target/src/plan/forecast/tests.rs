//! Forecasts of plans whose guards the tests choose.

use super::*;
use crate::host_ir::{Code, Expr, Place, Step};
use crate::plan::{Launch, Variant};
use crate::{Options, Program, specialize};
use Likelihood::{Certain, Likely, Possible};

fn plan(text: &str) -> Plan {
    let target = cltailor_clinfo::Target::from_catalog("nvidia-h100").unwrap();
    specialize(&Program::parse(text).unwrap(), None, &target, &Options::default()).unwrap()
}

/// Gives each launch the variants `large` (4,096 bytes or more), `even` (a multiple of 8 bytes) and `any`.
fn with_three_variants(mut plan: Plan) -> Plan {
    let mut newest = Expr::from(0i64);
    let mut allocated = Vec::new();
    Step::walk(&plan.steps, &mut |step| match step {
        Step::Allocate { bytes, .. } => newest = bytes.clone(),
        Step::Launch(id) => allocated.push((*id, newest.clone())),
        _ => {}
    });
    for (id, bytes) in allocated {
        let guards = [("large", vec![bytes.ge(4096i64)]), ("even", vec![bytes.is_multiple_of(8)]), ("any", vec![])];
        let variants = guards.map(|(name, guards)| Variant::new(name, guards, Code::default()));
        let launch = &mut plan.launches[id.0 as usize];
        *launch = Launch::new(&launch.name, launch.origin.clone(), bytes, variants.into());
    }
    plan
}

fn call(plan: &Plan, sizes: &[i64]) -> KnownCall {
    KnownCall { sizes: sizes.iter().copied().map(Some).collect(), ..KnownCall::any(&plan.signature) }
}

/// The variants that are expected of the launch whose operation is on a line of the source.
fn expected<'a>(plan: &'a Plan, call: &KnownCall, line: u32) -> Vec<(&'a str, Likelihood)> {
    let mut variants = Vec::new();
    for expected in plan.forecast(call).launches {
        let launch = &plan.launches[expected.launch.0 as usize];
        if launch.origin.0.rsplit(':').nth(1) == Some(&line.to_string()) {
            variants.extend(expected.variants.iter().map(|it| (&*launch.variants()[it.index].name, it.likelihood)));
        }
    }
    variants
}

const DOUBLE: &str = "entry f(x: f32[n]) -> (y: f32[n]) { map i in 0..n { 2.0 * x[i] } }";

#[test]
fn sizes_select_one_variant() {
    let plan = with_three_variants(plan(DOUBLE));
    assert_eq!(expected(&plan, &call(&plan, &[1024]), 1), [("large", Certain)]);
    assert_eq!(expected(&plan, &call(&plan, &[10]), 1), [("even", Certain)]);
    assert_eq!(expected(&plan, &call(&plan, &[11]), 1), [("any", Certain)]);
    assert_eq!(plan.forecast(&call(&plan, &[1024])).launches[0].fallbacks, [1, 2]);
    assert_eq!(plan.forecast(&call(&plan, &[1025])).launches[0].fallbacks, [2]);
}

#[test]
fn an_unknown_size_leaves_the_variant_open() {
    let plan = with_three_variants(plan(DOUBLE));
    let call = KnownCall::any(&plan.signature);
    assert_eq!(expected(&plan, &call, 1), [("large", Likely), ("even", Possible), ("any", Possible)]);
    assert!(plan.forecast(&call).launches[0].is_certain);
}

#[test]
fn offsets_reach_the_guards() {
    let mut plan = plan(DOUBLE);
    let Place::Array(x) = plan.params[0] else { panic!("`x` is an array") };
    let guards = [("aligned", vec![Expr::Offset(x).is_multiple_of(16)]), ("any", vec![])];
    let variants = guards.map(|(name, guards)| Variant::new(name, guards, Code::default()));
    plan.launches[0] = Launch::new("map1", plan.launches[0].origin.clone(), 0i64.into(), variants.into());
    for (offset, variant) in [(32, "aligned"), (4, "any")] {
        let call = KnownCall { sizes: vec![None], arguments: vec![KnownArgument::Offset(offset)] };
        assert_eq!(expected(&plan, &call, 1), [(variant, Certain)]);
    }
}

#[test]
fn a_branch_is_decided_by_its_argument_or_stays_open() {
    let plan = with_three_variants(plan(
        "entry f(x: f32[n], up: bool) -> (y: f32[n]) {
            if up { map i in 0..n { x[i] + 1.0 } }
            else { scan(+) i in 0..n { x[i] } }
        }",
    ));
    let mut call = call(&plan, &[2000]);
    assert_eq!([2, 3].map(|line| expected(&plan, &call, line)), [[("large", Likely)], [("large", Likely)]]);
    call.arguments[1] = KnownArgument::Scalar(false.into());
    assert_eq!([2, 3].map(|line| expected(&plan, &call, line)), [vec![], vec![("large", Certain)]]);
}

#[test]
fn what_a_filter_keeps_is_guessed_from_the_sizes() {
    let plan = with_three_variants(plan(
        "entry f(x: f32[n]) -> (y: f32[_]) {
            let kept = filter i in 0..n { (x[i] > 0.0, x[i]) };
            scan(+) i in 0..len(kept) { kept[i] }
        }",
    ));
    assert_eq!(expected(&plan, &call(&plan, &[5000]), 3), [("large", Likely), ("even", Possible), ("any", Possible)]);
    assert_eq!(expected(&plan, &call(&plan, &[7]), 3), [("large", Possible), ("even", Possible), ("any", Likely)]);
}

const SHRINKING: &str = "entry f(x: f32[n]) -> (total: f32) {
    var total = 0.0f32; for k in 0..n {
        let tail = scan(+) i in 0..n - k { x[i] };
        total += tail[0];
    }
    total
}";

#[test]
fn a_long_loop_with_shrinking_sizes_passes_through_every_variant() {
    let plan = with_three_variants(plan(SHRINKING));
    let variants = expected(&plan, &call(&plan, &[1 << 40]), 3);
    assert_eq!(variants, [("large", Certain), ("any", Certain), ("even", Certain)]);
    assert_eq!(expected(&plan, &call(&plan, &[1]), 3), [("any", Certain)]);
    assert_eq!(expected(&plan, &call(&plan, &[0]), 3), []);
}

#[test]
fn a_launch_that_no_sample_reaches_is_still_possible() {
    let plan = with_three_variants(plan(
        "entry f(x: f32[n]) -> (y: f32[n]) {
            var u = x;
            for k in 0..n { if k == 777 { u = scan(+) i in 0..n { u[i] }; } }
            u
        }",
    ));
    assert_eq!(expected(&plan, &call(&plan, &[100_000]), 3), [("large", Possible)]);
    assert_eq!(expected(&plan, &call(&plan, &[50]), 3), []);
}

#[test]
fn a_loop_that_data_end_is_certain_only_up_to_its_exit() {
    let plan = with_three_variants(plan(
        "entry f(x: f32[n]) -> (y: f32[n]) {
            var u = x; while u[0] > 1.0 {
                u = scan(+) i in 0..n { u[i] * 0.5 };
            }
            scan(+) i in 0..n { u[i] }
        }",
    ));
    let call = call(&plan, &[2000]);
    assert_eq!(expected(&plan, &call, 3), [("large", Likely)]);
    assert_eq!(expected(&plan, &call, 5), [("large", Certain)]);
}

#[test]
fn deep_nests_of_long_loops_end() {
    let depth = 12;
    let mut text = "u = scan(+) i in 0..k0 + 1 { u[0] };".to_string();
    for level in 0..depth {
        text = format!("for k{level} in 0..n {{ {text} }}");
    }
    let plan = with_three_variants(plan(&format!("entry f(x: f32[n]) -> (y: f32[_]) {{ var u = x; {text} u }}")));
    assert!(expected(&plan, &call(&plan, &[1_000_000]), 1).contains(&("large", Certain)));
}

#[test]
fn nothing_is_expected_after_a_check_that_fails() {
    let plan =
        plan("entry f(x: f32[n]) -> (y: f32[n]) { assert(n > 5, \"n is large\"); map i in 0..n { x[i] + 1.0 } }");
    assert_eq!(plan.forecast(&call(&plan, &[3])), Forecast { launches: Vec::new(), failing_check: Some(0) });
    assert_eq!(plan.forecast(&call(&plan, &[6])).launches.len(), 1);
}

#[test]
fn dispatches_come_with_the_range_of_their_groups() {
    let plan = plan(DOUBLE);
    let call = call(&plan, &[1 << 20]);
    let [expected] = &plan.forecast_dispatches(&call, |_, _| false)[..] else { panic!("a map is one kernel") };
    assert_eq!(expected.variant, plan.forecast(&call).launches[0].variants[0].index);
    assert!(*expected.groups.start() > 1 && expected.groups.start() == expected.groups.end());
    assert!(expected.scalars.iter().any(|scalar| scalar.to_integer() == 1 << 20));

    let instead = plan.forecast_dispatches(&call, |_, variant| variant == expected.variant);
    assert_eq!(instead[0].variant, plan.forecast(&call).launches[0].fallbacks[0]);
}
