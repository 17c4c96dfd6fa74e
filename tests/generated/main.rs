//! Generated code, checked with no driver: pinned in snapshots, and compiled by clang for every catalog target.

mod defects;
mod growth;
mod sequencers;

use std::io::Write;
use std::process::{Command, Stdio};

use cltailor::clinfo::{Target, catalog};
use cltailor::codegen::plan::Plan;
use cltailor::codegen::{Focus, Options, Program, SpecializeError, Stage, specialize};

fn kernels() -> Vec<(String, Program)> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/kernels")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let parse = |path: &std::path::PathBuf| {
        let name = path.file_stem().unwrap().to_str().unwrap();
        (name.into(), Program::parse_named(&format!("{name}.kir"), &std::fs::read_to_string(path).unwrap()).unwrap())
    };
    paths.iter().map(parse).collect()
}

fn kernel(name: &str) -> Program {
    kernels().into_iter().find(|kernel| kernel.0 == name).unwrap().1
}

fn plan(program: &Program, target: &Target) -> Plan {
    specialize(program, None, target, &Options::default()).unwrap()
}

fn named(name: &str) -> Target {
    Target::from_catalog(name).unwrap()
}

/// A catalog target with lines of its snapshot replaced.
fn edited(name: &str, edits: &[(&str, &str)]) -> Target {
    let snapshot = edits.iter().fold(named(name).to_toml(), |snapshot, (old, new)| {
        assert!(snapshot.contains(old), "{old}");
        snapshot.replacen(old, new, 1)
    });
    Target::from_toml(&snapshot).unwrap()
}

fn compile(source: &str, target: &Target, what: &str) {
    let triple = match target.capabilities() {
        _ if target.is_big_endian() => "powerpc",
        can if can.ptx => "nvptx64",
        can if can.amd_permute => "amdgcn",
        _ if target.is_cpu() => "x86_64",
        _ if target.address_bits() == 32 => "spir",
        _ => "spir64",
    };
    let [doubles, atomics] =
        [target.has_fp64(), target.has_extension("cl_khr_int64_base_atomics")].map(|has| if has { '+' } else { '-' });
    let extensions = format!("-cl-ext={doubles}cl_khr_fp64,{atomics}cl_khr_int64_base_atomics");
    let mut clang = Command::new("clang")
        .args(["-x", "cl", "-cl-std=CL1.2", "-nogpulib", "-fsyntax-only", "-Werror", "-Wno-psabi", "-target", triple])
        .args(["-Xclang", "-finclude-default-header", "-Xclang", &extensions, "-"])
        // Only clang's full header declares Intel's extensions.
        .args(if target.capabilities().sub_groups {
            &["-Dcl_intel_subgroups", "-include", "opencl-c.h"][..]
        } else {
            &[]
        })
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("clang is installed");
    clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = clang.wait_with_output().unwrap();
    assert!(output.status.success(), "{what} for {}:\n{}", target.name(), String::from_utf8_lossy(&output.stderr));
}

/// Compiles one in `stride` of the example kernels for each target, starting at another one for each.
fn compile_for_every_target(stride: usize) {
    let big = edited("amd-rx6700xt-rusticl", &[("\"little\"", "\"big\""), ("address_bits = 64", "address_bits = 32")]);
    let kernels = kernels();
    for (number, target) in catalog().iter().map(|entry| entry.target()).chain([big]).enumerate() {
        for (name, program) in kernels.iter().skip(number % stride).step_by(stride) {
            match specialize(program, None, &target, &Options::default()) {
                Ok(plan) => {
                    let source = plan.source();
                    assert!(!source.contains("double"), "{name} for {}", target.name());
                    let has_long = source.lines().any(|line| !line.starts_with("//") && line.contains("long"));
                    assert!(target.has_int64() || !has_long, "{name} for {}", target.name());
                    compile(&source, &target, name);
                }
                Err(SpecializeError::Unsupported(why)) if !target.has_int64() => {
                    assert!(why.contains("64-bit"), "{why}")
                }
                Err(error) => panic!("{name} for {}: {error}", target.name()),
            }
        }
    }
}

#[test]
fn some_code_for_every_target_compiles() {
    compile_for_every_target(4);
}

#[test]
#[ignore = "it runs clang 500 times; `make sweep` runs it"]
fn all_code_for_every_target_compiles() {
    compile_for_every_target(1);
}

/// What a call runs if it has this value for one size.
fn at_size(name: &str, size: i64) -> Focus {
    Focus { values: [(name.into(), size.into())].into(), ..Focus::default() }
}

#[test]
fn what_a_large_call_runs_matches_its_snapshot() {
    let calls = [("saxpy", "n", 1 << 24), ("dot", "n", 1 << 24), ("mandelbrot", "side", 2048)];
    for target in ["pocl-avx512", "nvidia-h100", "amd-mi100"] {
        for (name, size, value) in calls {
            let plan = plan(&kernel(name), &named(target));
            let focus = at_size(size, value);
            let explanation = plan.explain_with(&focus).unwrap();
            let source = plan.emit(Stage::OpenCl, &focus).unwrap();
            insta::assert_snapshot!(format!("{name}-{target}"), format!("{explanation}\n{source}"));
        }
    }
}

#[test]
fn the_stages_before_opencl_match_their_snapshots() {
    let plan = plan(&kernel("saxpy"), &named("nvidia-h100"));
    for stage in [Stage::Ir, Stage::Host, Stage::Kernel] {
        insta::assert_snapshot!(format!("stage-{stage}"), plan.emit(stage, &at_size("n", 1 << 24)).unwrap());
    }
}

#[test]
fn every_example_can_be_shown_at_every_stage() {
    for (name, program) in kernels() {
        for target in ["pocl-avx2", "nvidia-h100"].map(named) {
            let plan = plan(&program, &target);
            let values = plan.signature.sizes.iter().map(|size| (size.clone(), 300i64.into())).collect();
            let focus = Focus { values, ..Focus::default() };
            let explanation = plan.explain();
            for launch in &plan.launches {
                assert!(explanation.contains(&format!("\n  {}: variant `", launch.name)), "{explanation}");
            }
            // These mark the host's temporaries, which mean nothing to a user.
            assert!(!explanation.contains(['@', '#']), "{explanation}");
            for stage in Stage::ALL {
                let text = plan.emit(stage, &focus).unwrap();
                assert!(text.lines().any(|line| !line.is_empty() && !line.starts_with("//")), "{name}: {stage}");
            }
        }
    }
}

#[test]
fn the_code_for_one_call_compiles() {
    for target in ["pocl-avx2", "nvidia-h100"].map(named) {
        let source = plan(&kernel("sort_keys"), &target).emit(Stage::OpenCl, &at_size("n", 1 << 20)).unwrap();
        compile(&source, &target, "sort_keys");
    }
}

#[test]
fn plans_are_reproducible() {
    for (name, program) in kernels() {
        for target in ["pocl-avx2", "nvidia-h100"].map(named) {
            assert!(plan(&program, &target).source() == plan(&program, &target).source(), "{name}");
        }
    }
}

#[test]
fn edited_parameters_change_the_code_and_are_explained() {
    let cases = [
        ("pocl-avx512", "float = 16", "float = 4", "preferred_vector_width.float = 4", "float4"),
        ("nvidia-h100", "float = 1", "float = 2", "preferred_vector_width.float = 2", "float2"),
        ("nvidia-h100", "cu_width = 32", "cu_width = 8", "cu_width = 8", "barrier"),
        (
            "nvidia-h100",
            "max_work_group_size = 1024",
            "max_work_group_size = 12",
            "max_work_group_size = 12",
            "size(8, 1, 1)",
        ),
    ];
    for (name, old, new, reason, code) in cases {
        let [before, after] =
            [named(name), edited(name, &[(old, new)])].map(|target| plan(&kernel("row_sums"), &target));
        assert!(before.source() != after.source() && after.source().contains(code), "{new}");
        assert!(after.explain().contains(reason), "{}", after.explain());
    }
}

#[test]
fn byte_order_shapes_packed_loads() {
    let [little, big] = [named("amd-mi100"), edited("amd-mi100", &[("\"little\"", "\"big\"")])]
        .map(|target| plan(&kernel("brighten"), &target));
    assert!(big.big_endian && !little.big_endian);
    let first_shift = |plan: &Plan| {
        plan.kernels().next().unwrap().source.lines().find(|line| line.contains(">>")).unwrap().to_owned()
    };
    assert!(first_shift(&little).contains(">> 8u") && first_shift(&big).contains(">> 24u"));
}

#[test]
fn image_limits_decide_where_samples_come_from() {
    let uses_images = |plan: &Plan| plan.launches[0].variants().iter().any(|variant| variant.uses_images);
    let (raycast, gpu) = (kernel("raycast"), named("nvidia-h100"));
    let exact = plan(&raycast, &gpu);
    assert!(uses_images(&exact) && !exact.source().contains("CLK_FILTER_LINEAR"));
    let fast = specialize(&raycast, None, &gpu, &Options { fast_math: true, ..Options::default() }).unwrap();
    assert!(fast.source().contains("CLK_FILTER_LINEAR"));

    let small = edited("nvidia-h100", &[("max_3d = [16384, 16384, 16384]", "max_3d = [64, 64, 64]")]);
    assert!(plan(&raycast, &small).explain().contains("max_3d = [64, 64, 64]"));
    let mut snapshot: toml::Table = gpu.to_toml().parse().unwrap();
    snapshot["device"].as_table_mut().unwrap().remove("images");
    let none = plan(&raycast, &Target::from_toml(&snapshot.to_string()).unwrap());
    assert!(!uses_images(&none) && none.explain().contains("has no [device.images]"));
}

#[test]
fn a_missing_type_is_refused_by_name() {
    let refusal = |text: &str, target: &str| {
        specialize(&Program::parse(text).unwrap(), None, &named(target), &Options::default()).unwrap_err().to_string()
    };
    let doubles = refusal("entry f(x: f64[n]) -> (y: f64[n]) { map i in 0..n { x[i] * 2.0 } }", "apple-m1");
    assert!(doubles.contains("Apple M1") && doubles.contains("64"), "{doubles}");
    let longs =
        refusal("entry f(x: u32[n]) -> (y: f32[n]) { map i in 0..n { f32(i64(x[i]) * 3) } }", "broadcom-videocore-iv");
    assert!(longs.contains("VideoCore") && longs.contains("64-bit integers"), "{longs}");
}

#[test]
fn parameters_are_packed_down_to_a_few_pointers() {
    let params: Vec<String> = (0..200).map(|at| format!("x{at}: f32[n]")).collect();
    let terms: Vec<String> = (0..200).map(|at| format!("x{at}[i]")).collect();
    let text = format!("entry f({}) -> (y: f32[n]) {{ map i in 0..n {{ {} }} }}", params.join(", "), terms.join(" + "));
    let program = Program::parse(&text).unwrap();
    assert!(!plan(&program, &named("nvidia-h100")).source().contains("packed"));
    for target in ["opencl-1.2-full", "opencl-1.2-embedded"].map(named) {
        let source = plan(&program, &target).source();
        assert!(source.contains("packed"));
        compile(&source, &target, "a map of 200 arrays");
    }
    let cramped = edited("opencl-1.2-full", &[("max_parameter_bytes = 1024", "max_parameter_bytes = 8")]);
    // Code is generated when it is first needed, so that is when the limit shows.
    let refused = plan(&program, &cramped);
    let error = refused.launches[0].variant("portable").unwrap().code().unwrap_err();
    assert!(error.contains("bytes of kernel parameters"), "{error}");
}

#[test]
fn only_the_types_that_remain_are_needed_and_a_refusal_names_their_line() {
    let program = Program::parse(
        "entry f(x: f32[n], precise: bool) -> (y: f32[n]) { map i in 0..n {
            if precise { f32(f64(x[i]) * 0.1f64) } else { x[i] * 0.1 } } }",
    )
    .unwrap();
    let error = specialize(&program, None, &named("apple-m1"), &Options::default()).unwrap_err().to_string();
    assert!(error.starts_with("<kir>:2:") && error.contains("fp64"), "{error}");

    let options = Options { fixed: [("precise".into(), false.into())].into(), ..Options::default() };
    assert!(!program.requirements_with(None, &options).unwrap().fp64);
    assert!(!specialize(&program, None, &named("apple-m1"), &options).unwrap().source().contains("double"));
}

#[test]
fn a_map_is_not_fused_where_that_would_need_64_bit_indices() {
    let program = Program::parse(
        "struct Pair { a: i32, b: i32 }
        entry f(p: Pair[h, w], x: i32[n]) -> (y: i32[n]) { map i in 0..n { p[i64(x[i]), 0].b } }",
    )
    .unwrap();
    assert_eq!(plan(&program, &named("opencl-1.2-full")).launches.len(), 1);
    assert!(!plan(&program, &named("opencl-1.2-embedded")).source().contains("long"));
}

#[test]
fn a_long_helper_is_inlined_where_only_that_bounds_its_indices() {
    let steps: String = (0..110).map(|at| format!("t = (t ^ {at}) * 3;")).collect();
    let program = Program::parse(&format!(
        "fn last(a: i32[k], seed: i32) -> i32 {{ var t = seed; {steps} a[k - 1] + t }}
        entry f(x: i32[n]) -> (y: i32[n]) {{ map i in 0..n {{ last(x, last(x, x[i])) }} }}"
    ))
    .unwrap();
    assert!(plan(&program, &named("opencl-1.2-full")).source().contains("_helper0("));
    assert!(!plan(&program, &named("opencl-1.2-embedded")).source().contains("long"));
}

#[test]
fn helpers_that_call_helpers_stay_small() {
    let mut text = String::from("fn h0(x: f32) -> f32 { x * x + 1.0 }\n");
    text.extend((1..40).map(|level| format!("fn h{level}(x: f32) -> f32 {{ h{0}(x) + h{0}(x + 1.0) }}\n", level - 1)));
    let program =
        Program::parse(&(text + "entry e(x: f32[n]) -> (y: f32[n]) { map i in 0..n { h39(x[i]) } }")).unwrap();
    for target in ["pocl-avx2", "nvidia-h100"].map(named) {
        let plan = plan(&program, &target);
        assert!(plan.kernels().all(|kernel| kernel.source.len() < 300_000));
        compile(&plan.source(), &target, "nested helpers");
    }
}

#[test]
fn a_chain_of_maps_into_a_reduce_is_one_launch() {
    let maps: String =
        (1..=10).map(|at| format!("let a{at} = map i in 0..n {{ a{}[i] * 0.5 + 1.0 }};\n", at - 1)).collect();
    let program =
        Program::parse(&format!("entry f(a0: f32[n]) -> (s: f32) {{ {maps} reduce(+) i in 0..n {{ a10[i] }} }}"))
            .unwrap();
    assert_eq!(plan(&program, &named("nvidia-h100")).launches.len(), 1);
}
