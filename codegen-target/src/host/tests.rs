//! Each test lowers a small entry, and compares an outline of its host program with what it should be.

use cltailor_clinfo::Target;

use super::{HostProgram, lower};
use crate::host_ir::{BranchCause, Step};
use crate::machine::Machine;
use crate::{Program, opt};

const VECTOR: &str = "entry e(x: f32[n], p: i64[m], k: i64) -> (y: f32[_])";

fn catalog(name: &str) -> Target {
    Target::from_catalog(name).unwrap()
}

fn gpu() -> Target {
    catalog("nvidia-h100")
}

fn cpu() -> Target {
    catalog("pocl-avx512")
}

fn gpu_with_watchdog() -> Target {
    let mut target = gpu();
    target.device.kernel_timeout = Some(true);
    target
}

fn lowered(text: &str, target: &Target, pinned: &[&str]) -> HostProgram {
    let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}"));
    let optimized = opt::optimize(program.module(), program.entry(None).unwrap(), &[]).unwrap();
    lower(optimized, &Machine::new(target, false), pinned, &Default::default(), &[], None)
}

/// What an outline shows beside launches, waits, branches and loops.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Nothing,
    Checks,
    Memory,
}

fn outline(program: &HostProgram, steps: &[Step], detail: Detail) -> String {
    let mut words = Vec::new();
    for step in steps {
        words.push(match step {
            Step::Launch(launch) => program.specs[launch.0 as usize].name.clone(),
            Step::Read(_) => "wait".into(),
            Step::Break => "break".into(),
            Step::Loop(repeated) => format!("loop({})", outline(program, &repeated.body, detail)),
            Step::If(branch) => {
                let keyword = match branch.cause {
                    BranchCause::Source | BranchCause::Internal => "if",
                    BranchCause::SmallLoop => "if-small",
                    BranchCause::Watchdog => "if-long",
                };
                let then = outline(program, &branch.then, detail);
                match outline(program, &branch.otherwise, detail).as_str() {
                    "" => format!("{keyword}({then})"),
                    otherwise => format!("{keyword}({then}) else({otherwise})"),
                }
            }
            Step::Check { .. } if detail == Detail::Checks => "check".into(),
            Step::Allocate { .. } if detail == Detail::Memory => "allocate".into(),
            Step::Share(..) if detail == Detail::Memory => "share".into(),
            Step::Release(_) if detail == Detail::Memory => "release".into(),
            Step::Own { .. } if detail == Detail::Memory => "own".into(),
            _ => continue,
        });
    }
    words.join(" ")
}

/// The outline of [`VECTOR`] with a body.
fn outline_on(target: &Target, pinned: &[&str], detail: Detail, body: &str) -> String {
    let program = lowered(&format!("{VECTOR} {{ {body} }}"), target, pinned);
    outline(&program, &program.steps, detail)
}

fn on_gpu(body: &str) -> String {
    outline_on(&gpu(), &[], Detail::Nothing, body)
}

fn names(text: &str, target: &Target, pinned: &[&str]) -> Vec<String> {
    lowered(text, target, pinned).specs.into_iter().map(|spec| spec.name).collect()
}

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

mod names {
    use super::*;

    const BLUR: &str = "fn blur(a: f32[n]) -> f32[n] { map i in 0..n { a[i] + a[n - 1 - i] + a[i / 2] } }";

    #[test]
    fn each_keyword_is_counted_apart() {
        let body = "let a = scan(+) i in 0..n { x[i] };
            let total = reduce(+) i in 0..n { a[i] };
            let b = scan(max) i in 0..n { a[i] / total };
            map i in 0..n { b[i] + 1.0 }";
        assert_eq!(on_gpu(body), "scan1 reduce1 scan2 map1");
    }

    #[test]
    fn a_helper_has_its_call_site() {
        let text =
            format!("{BLUR} fn twice(a: f32[n]) -> f32[n] {{ blur(blur(a)) }} {VECTOR} {{ blur(twice(blur(x))) }}");
        let mut names = names(&text, &gpu(), &[]);
        names.sort();
        assert_eq!(names, ["blur1.map1", "blur2.map1", "twice1.blur1.map1", "twice1.blur2.map1"]);
    }

    #[test]
    fn fusion_leaves_the_names_of_other_operations_alone() {
        let text = format!("{VECTOR} {{ let a = map i in 0..n {{ x[i] * 2.0 }}; map i in 0..n {{ a[i] + 1.0 }} }}");
        let specs = lowered(&text, &gpu(), &[]).specs;
        assert_eq!(specs.len(), 1);
        assert_eq!(specs[0].name, "map2");
        assert!(specs[0].holds_operation("map1"));
    }

    #[test]
    fn a_hoisted_reduce_is_named_after_the_body_that_it_left() {
        assert_eq!(on_gpu("map i in 0..n { x[i] / reduce(+) j in 0..n { x[j] } }"), "map1.reduce1 map1");
    }

    #[test]
    fn implied_operations_are_named_after_their_statements() {
        assert_eq!(on_gpu("var a = x; a[k] = 1.0; a"), "step2-scatter");
        assert_eq!(on_gpu("scatter(x) i in 0..n { (p[i], x[i]) }"), "scatter1-updates scatter1");
    }

    #[test]
    fn operations_have_the_same_names_on_every_target_and_under_every_pin() {
        let text = "entry e(x: f32[n], turns: i64) -> (y: f32[n]) {
            var a = x;
            var total = 0.0;
            for t in 0..turns {
                total += reduce(+) i in 0..n { a[i] };
                a = map i in 0..n { a[n - 1 - i] * total };
            }
            map i in 0..n { a[i] + sqrt(total) }
        }";
        for target in [cpu(), gpu(), gpu_with_watchdog(), catalog("opencl-1.2-embedded")] {
            for pinned in [&[][..], &["map1"], &["map2"]] {
                let program = lowered(text, &target, pinned);
                for (name, line) in [("reduce1", 5), ("map1", 6), ("map2", 8)] {
                    let spec = program.specs.iter().find(|spec| spec.name == name).unwrap();
                    assert!(spec.origin.0.contains(&format!(":{line}:")), "{name} is at {}", spec.origin);
                }
            }
        }
    }
}

mod scalars {
    use super::*;

    #[test]
    fn loads_of_an_argument_are_checked_by_the_host_and_made_by_their_user() {
        let loads = list(40, " ", |at| format!("let c{at} = x[{at}];"));
        let sum = list(40, " + ", |at| format!("c{at} * x[i]"));
        assert_eq!(on_gpu(&format!("{loads} map i in 0..n {{ {sum} }}")), "map1");
        assert_eq!(outline_on(&gpu(), &[], Detail::Checks, "let c = x[k]; map i in 0..n { c }"), "check map1");
    }

    #[test]
    fn loads_that_can_fail_on_the_device_share_a_kernel() {
        let loads = list(5, " ", |at| format!("let c{at} = x[p[{at}]];"));
        let sum = list(5, " + ", |at| format!("c{at} * x[i]"));
        assert_eq!(on_gpu(&format!("{loads} map i in 0..n {{ {sum} }}")), "step1 map1");
    }

    #[test]
    fn sizes_that_are_loaded_share_a_kernel_and_a_wait() {
        let body = "let (a, b) = (p[0], p[1]);
            let first = scan(+) i in 0..a { 1.0 };
            scan(+) i in 0..b { first[i] }";
        assert_eq!(on_gpu(body), "step1 wait scan1 scan2");
    }

    #[test]
    fn a_load_that_only_the_next_launch_uses_is_its_prologue() {
        let sums = "let a = scan(+) i in 0..n { x[i] }; let last = a[n - 1];";
        assert_eq!(on_gpu(&format!("{sums} map i in 0..n {{ x[i] / last }}")), "scan1 map1");
        let two_users = "let b = scan(+) i in 0..n { x[i] / last }; map i in 0..n { b[i] + last }";
        assert_eq!(on_gpu(&format!("{sums} {two_users}")), "scan1 step2 scan2 map1");
    }

    #[test]
    fn a_total_stays_on_the_device_until_the_host_steers_by_it() {
        let total = "let total = reduce(+) i in 0..n { x[i] };";
        assert_eq!(on_gpu(&format!("{total} map i in 0..n {{ x[i] * (total + 1.0) }}")), "reduce1 map1");
        let branch = "if total > 1.0 { map i in 0..n { total } } else { x }";
        assert_eq!(on_gpu(&format!("{total} {branch}")), "reduce1 wait if(map1)");
    }

    #[test]
    fn a_wait_brings_every_scalar_that_is_ready() {
        let body = "let a = reduce(+) i in 0..m { p[i] };
            let b = reduce(max) i in 0..n { i64(x[i]) + a };
            let first = scan(+) i in 0..b { 1.0 };
            scan(+) i in 0..a { first[i] }";
        assert_eq!(on_gpu(body), "reduce1 reduce2 wait scan1 scan2");
    }

    #[test]
    fn assertions_share_a_kernel_that_the_host_waits_for() {
        let assertions = list(5, " ", |at| format!("assert(p[{at}] > 0, \"positive\");"));
        assert_eq!(on_gpu(&format!("{assertions} map i in 0..n {{ x[i] + 1.0 }}")), "step1 wait map1");
    }

    #[test]
    fn no_check_overtakes_an_assertion() {
        let body = "assert(p[0] == 1, \"valid\"); let c = f32(100 / k); map i in 0..n { c }";
        assert_eq!(outline_on(&gpu(), &[], Detail::Checks, body), "check step1 wait check map1");
        let body = "assert(p[0] == 1, \"valid\"); let c = x[k]; map i in 0..n { c }";
        assert_eq!(outline_on(&gpu(), &[], Detail::Checks, body), "check step1 wait map1");
    }

    #[test]
    fn a_very_long_run_is_cut() {
        let steps = list(600, " ", |_| "at = p[at]; at = p[at];".into());
        let outline = on_gpu(&format!("var at = k; {steps} map i in 0..n {{ f32(at) }}"));
        assert_eq!(outline.split(' ').count(), 3, "{outline}");
    }
}

mod memory {
    use super::*;

    fn with_memory(body: &str) -> String {
        outline_on(&gpu(), &[], Detail::Memory, body)
    }

    #[test]
    fn an_array_lives_until_the_kernel_that_makes_its_last_load() {
        let sums = "let a = scan(+) i in 0..n { x[i] };";
        let in_prologue = format!("{sums} let c = a[k]; map i in 0..n {{ c }}");
        assert_eq!(with_memory(&in_prologue), "allocate scan1 allocate map1 release");
        let in_run = format!("{sums} let c = a[p[0]]; map i in 0..n {{ c }}");
        assert_eq!(with_memory(&in_run), "allocate scan1 step2 release allocate map1");
    }

    #[test]
    fn a_region_has_a_temporary_only_if_an_element_may_read_what_another_writes() {
        let has_temporary = |target: &Target, statement: &str| {
            let text = format!("entry e(x: f32[n, n], k: i64) -> (y: f32[n, n]) {{ var a = x; {statement}; a }}");
            names(&text, target, &[]).iter().any(|name| name.ends_with("-updates"))
        };
        let own_place = "a[k.., k..] *= 2.0";
        for statement in [
            own_place,
            "a[0] = a[1]",
            "a[k..] -= map i in k..n, j in 0..n { a[k - 1, j] * sqrt(a[i, j]) }",
            "a[..k] = a[k..2 * k]",
            "a[k.., k] = map i in k..n { a[i, k + 1] + a[i, k - 1] }",
        ] {
            assert!(!has_temporary(&gpu(), statement), "{statement}");
        }
        for statement in
            ["a[k + 1..] = a[k..n - 1]", "a[..k] = a[k - 1..2 * k - 1]", "a[k] = a[.., k]", "a[0] = a[0, .. by -1]"]
        {
            assert!(has_temporary(&gpu(), statement), "{statement}");
        }
        assert!(has_temporary(&gpu_with_watchdog(), own_place));
    }

    #[test]
    fn a_scatter_takes_over_a_dying_base_after_its_loads_are_made() {
        let body = "let a = scan(+) i in 0..n { x[i] }; let c = a[k]; scatter(a) i in 0..m { (p[i], c) }";
        assert!(with_memory(body).starts_with("allocate scan1 step2 share release own scatter1"));
    }
}

mod loops {
    use super::*;

    const SMOOTHING: &str = "var a = x; for t in 0..k { a = map i in 0..n { a[i] + a[n - 1 - i] }; } a";
    const SEQUENTIAL: &str = "var s = 1.0; for j in 0..n { s = s * s + x[j]; } map i in 0..n { s }";

    #[test]
    fn a_counted_loop_never_waits_for_the_scalars_that_it_carries() {
        let body = "var s = 1.0; for t in 0..k { s = reduce(+) i in 0..n { x[i] * s }; } map i in 0..n { s }";
        assert_eq!(on_gpu(body), "loop1-store loop(reduce1) map1");
    }

    #[test]
    fn a_load_that_the_host_carries_is_made_once_before_the_loop() {
        let body = "let step = p[0]; var a = x; var at = 0;
            for t in 0..k { a = map i in 0..n { a[n - 1 - i] + f32(at) }; at = (at + step) & 7; }
            a";
        assert!(on_gpu(body).starts_with("step1 loop(map1"), "{}", on_gpu(body));
    }

    #[test]
    fn a_loop_has_the_device_store_the_condition_of_its_exit() {
        let body = "var a = x; while reduce(max) i in 0..n { a[i] } > 1.0 { a = map i in 0..n { a[i] / 2.0 }; } a";
        assert_eq!(on_gpu(body), "loop(reduce1 step2-store wait if(break) map1)");
    }

    #[test]
    fn a_loop_whose_kernels_can_fail_is_watched() {
        let body = "var a = x; for t in 0..k { a = map i in 0..n { a[p[i]] }; } a";
        assert_eq!(on_gpu(body), "loop(map1 if(wait))");
    }

    #[test]
    fn a_cpu_may_run_a_small_loop_whole_unless_a_launch_in_it_is_pinned() {
        let on_cpu = |pinned| outline_on(&cpu(), pinned, Detail::Nothing, SMOOTHING);
        assert_eq!(on_cpu(&[]), "if-small(loop1) else(loop(map1))");
        assert_eq!(on_cpu(&["map1"]), "loop(map1)");
        assert_eq!(on_cpu(&["map1", "loop1"]), on_cpu(&[]));
        assert_eq!(on_gpu(SMOOTHING), "loop(map1)");
    }

    #[test]
    fn a_map_writes_over_a_dying_input_whose_own_elements_it_reads() {
        let allocations = |map: &str| {
            let body = format!("let a = scan(+) i in 0..n {{ x[i] }}; {map}");
            outline_on(&gpu(), &[], Detail::Memory, &body).matches("allocate").count()
        };
        assert_eq!(allocations("map i in 0..n { a[i] * x[n - 1 - i] }"), 1);
        assert_eq!(allocations("map i in 0..n { a[i] * a[n - 1 - i] }"), 2);
        assert_eq!(allocations("let last = a[n - 1]; map i in 0..n { a[i] / last }"), 2);
        assert_eq!(allocations("map i in 0..n / 2 { a[i] + 1.0 }"), 2);
        assert_eq!(allocations("if k > 0 { a } else { map i in 0..n { a[i] + x[i] } }"), 2);
    }

    #[test]
    fn a_recurrence_runs_whole_unless_its_kernel_would_copy_an_array() {
        let recurrence = "var r = x; for t in 1..n { r[t] += r[t - 1]; } r";
        for target in [cpu(), gpu()] {
            assert!(outline_on(&target, &[], Detail::Nothing, recurrence).starts_with("if-small(loop1) else("));
        }
        let swapping = "var (r, s) = (x, x); for t in 1..n { r[t] = s[t - 1]; (r, s) = (s, r); } r";
        assert!(outline_on(&cpu(), &[], Detail::Nothing, swapping).starts_with("loop("));
    }

    #[test]
    fn a_sequential_loop_runs_in_stretches_under_a_watchdog() {
        assert_eq!(on_gpu(SEQUENTIAL), "loop1 map1");
        let outline = outline_on(&gpu_with_watchdog(), &[], Detail::Nothing, SEQUENTIAL);
        assert_eq!(outline, "loop(loop1 if(break) wait) map1");
    }

    #[test]
    fn a_long_reduce_in_a_scan_is_taken_out_under_a_watchdog() {
        let body = "scan(+) r in 0..m { reduce(max) i in 0..n { x[i] * f32(r) } }";
        assert_eq!(on_gpu(body), "scan1");
        let outline = outline_on(&gpu_with_watchdog(), &[], Detail::Nothing, body);
        assert_eq!(outline, "if-long(scan1-values scan1-combine) else(scan1)");
    }
}
