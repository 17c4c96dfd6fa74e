//! Programs past a device's limits on parameters, constant memory, private memory and nesting.

use cltailor::clinfo::Target;
use cltailor::codegen::plan::{Argument, Plan, Step};
use cltailor::codegen::{Options, Program, specialize};

use crate::harness::{DEVICE, Subject, both_kinds, edited};
use crate::support::Variants;

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn own_target() -> Target {
    DEVICE.target().unwrap().clone()
}

fn plan_for(text: &str, target: &str) -> Plan {
    let program = Program::parse(text).unwrap();
    specialize(&program, None, &Target::from_catalog(target).unwrap(), &Options::default()).unwrap()
}

/// Whether the first variant of some launch passes an argument of a kind.
fn passes(subject: &Subject, is_of_kind: fn(&Argument) -> bool) -> bool {
    subject.entries.iter().all(|entry| {
        let launches = &entry.plan().unwrap().launches;
        let mut steps = launches.iter().flat_map(|launch| &launch.variants()[0].code().unwrap().steps);
        steps.any(|step| matches!(step, Step::Dispatch(dispatch) if dispatch.args.iter().any(is_of_kind)))
    })
}

fn has_banks(argument: &Argument) -> bool {
    matches!(argument, Argument::Packed(packed) if packed.banks > 0)
}

/// A helper's body that is too long to inline at several callers. It reads and changes `t`.
fn long_body() -> String {
    list(110, " ", |at| format!("t = (t ^ {at}) * 3;"))
}

#[test]
fn a_map_takes_more_arrays_and_scalars_than_a_kernel_has_parameters() {
    let types = ["f32", "i8", "u16", "i64", "bool"];
    let params = list(140, ", ", |at| format!("a{at}: {0}[n], s{at}: {0}", types[at % 5].replace("i64", "i32")));
    let terms = list(140, " + ", |at| format!("i32(a{at}[i]) * (i32(s{at}) + {at})"));
    let text = format!("entry f({params}) -> (y: i32[n]) {{ map i in 0..n {{ {terms} }} }}");
    let subject = Subject::on(&text, &[edited("amd-mi100", &[])], &Options::default());
    assert!(passes(&subject, has_banks));
    subject.check_sizes(&[("n", 37)]);
}

#[test]
fn operations_of_several_kernels_write_packed_arrays() {
    let cramped = ["pocl-avx2", "nvidia-h100"].map(|name| edited(name, &[("device.max_parameter_bytes", 64)]));
    let value = "(x[i], i32(i), u8(x[i]), x[i] * 3, i16(i), x[i] - 1, x[i] + 1, x[i] ^ 5)";
    let element = "(i32, i32, u8, i32, i16, i32, i32, i32)";
    for operation in [
        format!("scan(+) i in 0..n {{ {value} }}"),
        format!("filter i in 0..n {{ (x[i] > 0, {value}) }}"),
        format!("hist(5, max) i in 0..n {{ (i64(x[i]), {value}) }}"),
    ] {
        let text = format!("entry f(x: i32[n]) -> (y: {element}[_]) {{ {operation} }}");
        let subject = Subject::on(&text, &cramped, &Options::default());
        assert!(passes(&subject, has_banks), "{operation}");
        subject.check_sizes(&[("n", 3001)]);
    }
}

#[test]
fn a_small_loop_has_many_arrays_of_state() {
    let text = format!(
        "entry f(a: i32[n], m: i64) -> (r: i32[n]) {{ {} for t in 0..m {{ {} }} x0 }}",
        list(8, " ", |at| format!("var x{at} = a;")),
        list(8, " ", |at| format!("x{at} = map i in 0..n {{ x{at}[i] + x{}[n - 1 - i] }};", (at + 1) % 8)),
    );
    let target = edited("pocl-avx2", &[("device.max_parameter_bytes", 128)]);
    Subject::on(&text, &[target], &Options::default()).check_sizes(&[("n", 3), ("m", 2)]);
}

#[test]
fn tables_past_constant_memory_are_uploaded() {
    let large = format!("let t = [{}];", list(20_000, ", ", |at| format!("{}i32", at * 7)));
    let small = list(12, " ", |at| format!("let t{at} = [{at}i16, 5, {}];", at * at));
    let sum = list(12, " + ", |at| format!("i32(t{at}[i % 3])"));
    let text =
        format!("entry f(n: i64) -> (y: i32[n]) {{ {large} {small} map i in 0..n {{ t[i * 7 % 20000] + {sum} }} }}");
    Subject::new(&text).check_sizes(&[("n", 3000)]);

    // The first has 9 constant variables and 64 KiB of them, and the second 4 and 1 KiB.
    for (target, most) in [("nvidia-h100", 9), ("opencl-1.2-embedded", 4)] {
        let text = text.replace("i * 7 % 20000", "i64(i32(i))");
        for kernel in plan_for(&text, target).kernels() {
            let tables: Vec<&str> = kernel.source.lines().filter(|line| line.starts_with("constant ")).collect();
            assert!(tables.len() <= most && tables.concat().len() < 1024, "{target}");
        }
    }
}

#[test]
fn tables_hold_infinities_and_nans() {
    let subject = Subject::new(
        "entry f(n: i64) -> (y: u32[n]) {
            let (t, u) = ([1.0, inf, -inf], [-0.0, from_bits(0xffc00123u32), nan]);
            map i in 0..n { to_bits(t[i % 3]) ^ to_bits(u[i / 3 % 3]) }
        }",
    );
    subject.check_sizes(&[("n", 50)]);
    assert!(subject.entries.iter().all(|entry| !entry.plan().unwrap().source().contains("INFINITY")));
}

#[test]
fn helpers_that_stay_functions_reach_uploaded_tables_and_spilled_arrays() {
    let text = format!(
        "fn long(array: i32[k], seed: i32) -> i32 {{
            var t = seed + i32([0.5, inf][i64(seed) & 1] > 1.0);
            {body}
            array[i64(t & 1023) % k]
        }}
        fn outer(seed: i32) -> i32 {{
            var own = [{own}];
            var t = seed;
            {body}
            own[i64(t) & 511] = long([1i32, 2, 3], t);
            own[i64(t) & 511] + long(own, t) + long([seed, 4, 5], t)
        }}
        entry f(x: i32[n]) -> (y: i32[n]) {{ map i in 0..n {{ outer(x[i]) ^ outer(x[i] + 1) }} }}",
        own = list(600, ", ", |at| format!("{at}i32")),
        body = long_body(),
    );
    let subject = Subject::on(&text, &[], &Options::default()).and(&edited("amd-mi100", &[]), Variants::Portable);
    assert!(subject.entries[0].plan().unwrap().source().contains("_helper1("));
    assert!(passes(&subject, |argument| *argument == Argument::Tables));
    assert!(passes(&subject, |argument| matches!(argument, Argument::Spill { .. })));
    subject.check_sizes(&[("n", 300)]);
}

#[test]
fn private_arrays_past_a_work_items_memory_are_spilled() {
    for target in both_kinds() {
        // Each array is as long as a work-item of that kind may keep one.
        let len = if target.is_cpu() { 8000 } else { 256 };
        let text = format!(
            "entry f(a: i32[n]) -> (r: i32[n]) {{ map i in 0..n {{
                let t = scan(+) j in 0..{len} {{ ({}) }};
                {}
            }} }}",
            list(10, ", ", |at| format!("a[i] + i32(j) * {at}")),
            list(10, " ^ ", |at| format!("t.{at}[(i + {at}) % {len}]")),
        );
        let subject = Subject::on(&text, std::slice::from_ref(&target), &Options::default());
        let subject = subject.and(&target, Variants::Portable);
        let spills = |entry: &cltailor::runtime::Entry| entry.plan().unwrap().source().contains("spill");
        assert!(subject.entries.iter().all(spills));
        // Groups of one then outnumber those that have room at once.
        subject.check_sizes(&[("n", if target.is_cpu() { 5 } else { 300 })]);
    }
}

#[test]
fn branches_nest_deeper_than_a_driver_parses() {
    let arms = list(300, " else ", |at| format!("if x == {at} {{ a[{}] * {at} }}", at % 7));
    let text =
        format!("entry f(a: i32[n]) -> (r: i32[n]) {{ map i in 0..n {{ let x = i * 3; {arms} else {{ 0 }} }} }}");
    Subject::on(&text, &[edited("amd-mi100", &[])], &Options::default()).check_sizes(&[("n", 120)]);
}

#[test]
fn loops_nest_deeper_than_braces_are_printed() {
    // Only every sixteenth loop runs twice, and the innermost ends by a break.
    let open =
        list(64, " ", |at| format!("for j{at} in 0..{} {{ s += {at};", if at % 16 == 0 { "two" } else { "one" }));
    let text = format!(
        "entry f(a: i32[n], one: i64, two: i64) -> (r: i32[n]) {{ map i in 0..n {{
            var s = a[i];
            {open} while true {{ s = s * 3 + 1; if s & 3 != 1 {{ break; }} }} {}
            s
        }} }}",
        "}".repeat(64)
    );
    let subject = Subject::on(&text, &[], &Options::default()).and(&own_target(), Variants::Portable);
    assert!(subject.entries[0].plan().unwrap().source().contains("goto"));
    subject.check_sizes(&[("n", 20), ("one", 1), ("two", 2)]);
}
