//! What `explain` and `emit` say of small programs.

use cltailor_clinfo::Target;

use super::conditions::guards_in_words;
use super::labels::Labels;
use super::*;
use crate::host_ir::{Expr, Place};
use crate::schedule::{Guard, GuardKind};
use crate::{Options, Prim, Program, Scalar, specialize};

const GPU: &str = "nvidia-h100";
const CPU: &str = "pocl-avx2";

fn plan_for(text: &str, target: &str) -> Plan {
    let program = Program::parse_named("p.kir", text).unwrap();
    specialize(&program, None, &Target::from_catalog(target).unwrap(), &Options::default()).unwrap()
}

fn with_sizes(sizes: &[(&str, i64)]) -> Focus {
    Focus { values: sizes.iter().map(|&(name, size)| (name.into(), size.into())).collect(), ..Focus::default() }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// Halves an array until its sum is small.
const SETTLE: &str = "entry settle(start: f32[n], limit: f32) -> (end: f32[n]) {
    var u = start;
    while (reduce(+) i in 0..n { u[i] }) > limit {
        u = map i in 0..n { 0.5 * u[i] };
    }
    u
}";

const SCALE: &str = "entry scale(a: f32, x: f32[h, w]) -> (y: f32[w, h]) { map j in 0..w, i in 0..h { a * x[i, j] } }";

/// Checks that a text has these lines in this order, each perhaps followed by more.
#[track_caller]
fn assert_has_lines(text: &str, starts: &[&str]) {
    let mut lines = text.lines();
    for start in starts {
        assert!(lines.any(|line| line.starts_with(start)), "no line starts with `{start}` in its turn:\n{text}");
    }
}

#[test]
fn the_outline_shows_branches_loops_and_launches() {
    let expected = [
        "Outline",
        "    if n <= ",
        "        launch loop",
        "    otherwise:",
        "        repeat:  (p.kir:3:5)",
        "            launch reduce1  (p.kir:3:12)",
        "            launch step2-store  (p.kir:3:5)",
        "            leave the loop if result(step2-store)",
        "            launch map",
        "    Short launches that repeat often run as the phases of one kernel",
        "    compute_units = ",
    ];
    assert_has_lines(&plan_for(SETTLE, CPU).explain(), &expected);
}

#[test]
fn a_launch_is_described_in_the_terms_of_the_source() {
    let text = "entry f(x: f32[d, h, w], g: f32[k], steps: i64) -> (y: f32[d, h, _]) {
        var y = map z in 0..d, i in 0..h, j in 0..w - k { 0.0 };
        for _ in 0..steps {
            let sums = map z in 0..d, i in 0..h, j in 0..w - k { reduce(+) t in 0..k { x[z, i, j + t] * g[t] } };
            y = map z in 0..d, i in 0..h, j in 0..w - k { y[z, i, j] * sums[z, i, j] };
        }
        y
    }";
    assert_has(&plan_for(text, GPU).explain(), &["for _ in 0..steps:", "over (d * h) by (w - k) elements", "`z_i`"]);
    let column = "entry f(a: f32[n, 4]) -> (y: f32[n]) { map i in 0..n { a[i, 2] } }";
    assert_has(&plan_for(column, GPU).explain(), &["reads `a: f32[n, 4]` (only at [_, 2])"]);
    let fused = "entry f(x: f32[n]) -> (s: f32) { let e = map i in 0..n { exp(x[i]) }; reduce(+) i in 0..n { e[i] } }";
    assert_has(
        &plan_for(fused, GPU).explain(),
        &["also does the work of map1\n  reads `x: f32[n]`\n  writes `s: f32`"],
    );
}

#[test]
fn a_scalar_that_a_loop_carries_keeps_its_name() {
    let text = "entry f(x: f32[n]) -> (y: f32[n]) {
        var u = x;
        var total = 1.0;
        while total > 0.5 { u = scan(+) i in 0..n { u[i] / total }; total = reduce(+) i in 0..n { u[i] }; }
        u
    }";
    assert_has(&plan_for(text, GPU).explain(), &["which writes `total`", "writes `total: f32`"]);
}

#[test]
fn the_host_program_is_listed_with_the_names_of_the_source() {
    let expected = [
        "host settle(start, limit) with n {",
        "    loop {  // p.kir:3:5",
        "        launch reduce1  // p.kir:3:12",
        "        wait; %",
        "            break",
        "        copy u#3 if it is shared, n * 4 bytes",
        "    return u#2[n]",
        "variant `portable` of reduce1 {",
        "    dispatch ",
    ];
    assert_has_lines(&plan_for(SETTLE, GPU).emit(Stage::Host, &Focus::default()).unwrap(), &expected);
}

#[test]
fn a_kernel_that_two_launches_share_is_written_once_with_a_legend_for_each() {
    let text = "entry f(a: f32[n], b: f32[m]) -> (c: f32[n], d: f32[m]) {
        (map i in 0..n { -a[i] }, map i in 0..m { -b[i] })
    }";
    let source = plan_for(text, GPU).emit(Stage::OpenCl, &with_sizes(&[("n", 4096), ("m", 4096)])).unwrap();
    assert_eq!(source.matches("kernel void").count(), 1, "{source}");
    assert_has(&source, &["is `a`", "is `b`", "from above"]);
}

#[test]
fn expressions_have_only_the_parentheses_that_they_need() {
    let plan = plan_for(SCALE, GPU);
    let labels = Labels::for_listing(&plan);
    let [h, w] = [0, 1].map(|size| Expr::Scalar(plan.sizes[size]));
    let cases = [
        (h.times(&w).plus(-1i64), "h * w - 1"),
        (h.plus(1i64).times(&w), "(h + 1) * w"),
        (h.binary(Prim::Sub, w.binary(Prim::Sub, 1i64)), "h - (w - 1)"),
        (h.div(w.times(2i64)), "h / (w * 2)"),
        (h.ge(8i64).binary(Prim::And, w.lt(&h)), "(h >= 8) & (w < h)"),
        (Expr::prim(Prim::Not, vec![h.lt(&w)]), "!(h < w)"),
        (h.min(&w), "min(h, w)"),
    ];
    for (expr, text) in cases {
        assert_eq!(labels.listed(&expr), text);
    }
}

#[test]
fn guards_are_simplified() {
    let plan = plan_for(SCALE, GPU);
    let labels = Labels::for_prose(&plan);
    let [h, w] = [0, 1].map(|size| Expr::Scalar(plan.sizes[size]));
    let Place::Array(x) = plan.params[1] else { panic!("`x` is an array") };
    let cases = [
        (vec![h.ge(16i64), h.ge(512i64), h.lt(4096i64)], "512 <= h < 4096"),
        (vec![h.times(&w).times(4i64).ge(4097i64)], "h * w > 1024"),
        (vec![h.plus(h.times(3i64)).lt(4097i64), Expr::Const(true.into())], "h <= 1024"),
        (vec![h.binary(Prim::Shr, 1i64).ge(16i64)], "(h >> 1) >= 16"),
        (vec![h.div_ceil(32i64).lt(5i64)], "h <= 128"),
        (vec![h.binary(Prim::Sub, 2i64).max(1i64).ge(6i64)], "h >= 8"),
        (vec![h.max(8i64).ge(6i64)], "max(h, 8) >= 6"),
        (vec![Expr::from(0i64).binary(Prim::Span, &w).is_multiple_of(4)], "w is a multiple of 4"),
        (vec![Expr::Offset(x).is_multiple_of(16), h.ge(2i64)], "h >= 2 and `x` starts on 16 bytes"),
        (vec![h.lt(4i64).binary(Prim::Or, w.lt(&h))], "(h < 4, or w < h)"),
    ];
    for (conditions, words) in cases {
        let guards: Vec<Guard> = conditions.into_iter().map(|it| Guard::new(GuardKind::Size, it)).collect();
        assert_eq!(guards_in_words(&guards, &labels).as_deref(), Some(words));
    }
    assert_eq!(guards_in_words(&[Guard::new(GuardKind::Index32, h.lt(1i64 << 31))], &labels), None);
}

/// The kinds of warning for the body of a loop over `k`, which carries `u`, each with its line in that body.
fn warnings_of(body: &str) -> Vec<(WarningKind, u32)> {
    let text = format!(
        "entry f(x: f32[n], m: f32[n, n], at: i64[n]) -> (y: f32[n], z: f32[n, n]) {{ \
         var u = x; var a = m; for k in 0..n {{ {body} }} (u, a) }}"
    );
    let line = |warning: &Warning| warning.origin.0.split(':').nth(1).unwrap().parse().unwrap();
    plan_for(&text, GPU).warnings().iter().map(|warning| (warning.kind, line(warning))).collect()
}

#[test]
fn a_wait_inside_a_loop_is_a_warning() {
    let exit = "u = scan(+) i in 0..n { u[i] };\n if u[0] > 9.0 { break; }";
    assert_eq!(warnings_of(exit), [], "the device tests an exit");
    let bound = "for _ in 0..i64(u[0]) {\n u = scan(+) i in 0..n { u[i] }; }";
    assert_eq!(warnings_of(bound), [(WarningKind::Wait, 1)]);
    let filter =
        "let kept = filter i in 0..n { (u[i] > 0.0, u[i]) };\n u = scan(+) i in 0..n { u[i] * kept[i % len(kept)] };";
    assert_eq!(warnings_of(filter), [(WarningKind::Wait, 1)]);
    // The sum stays on the device, and the look for failed checks is rare.
    assert_eq!(warnings_of("let s = reduce(+) i in 0..n { u[at[i]] }; u = map i in 0..n { u[i] / s };"), []);
    let outside = "entry f(x: f32[n]) -> (y: f32[_]) { filter i in 0..n { (x[i] > 0.0, x[i]) } }";
    assert_eq!(plan_for(outside, GPU).warnings(), []);
}

#[test]
fn a_scatter_is_a_warning_only_if_it_copies_in_every_iteration() {
    assert_eq!(warnings_of("u = scatter(u) i in 0..2 { (at[k] + i, 1.0) };"), []);
    let old_is_used = "let v = scatter(u) i in 0..2 { (at[k] + i, 1.0) };\n u = scan(+) i in 0..n { u[i] + v[i] };";
    assert_eq!(warnings_of(old_is_used), [(WarningKind::Copy, 1)]);
    let of_an_argument = "let v = scatter(x) i in 0..2 { (at[k] + i, 1.0) };\n u = scan(+) i in 0..n { u[i] + v[i] };";
    assert_eq!(warnings_of(of_an_argument), [(WarningKind::Copy, 1)]);
}

#[test]
fn a_map_that_changes_one_column_is_a_warning_unless_it_works_in_place() {
    let column = "a = map i in 0..n, j in 0..n { if i > k && j == k { a[i, j] / a[k, k] } else { a[i, j] } };";
    assert_eq!(warnings_of(column), []);
    let with_old_in_use = |element: &str| {
        warnings_of(&format!("let v = map i in 0..n {{ {element} }};\n u = scan(+) i in 0..n {{ u[i] + v[at[i]] }};"))
    };
    assert_eq!(with_old_in_use("if i != k { u[i] } else { 0.0 }"), [(WarningKind::Copy, 1)]);
    assert_eq!(with_old_in_use("if i == k { u[i] } else { 2.0 * u[k] }"), []);
    assert_eq!(with_old_in_use("if i > k { 2.0 * u[k] } else { u[i] }"), []);
}

#[test]
fn sizes_and_shapes_narrow_to_what_runs() {
    let plan = plan_for(SCALE, GPU);
    let by_sizes = plan.emit(Stage::OpenCl, &with_sizes(&[("h", 512), ("w", 256)])).unwrap();
    assert_eq!(by_sizes.matches("variant `").count(), 1);
    let by_shape = Focus { shapes: [("x".into(), vec![512, 256])].into(), ..Focus::default() };
    assert_eq!(plan.emit(Stage::OpenCl, &by_shape).unwrap(), by_sizes);
    assert_eq!(plan.source().matches(", variant `").count(), plan.launches[0].variants().len());
}

#[test]
fn a_fallback_is_explained_in_full_only_where_it_is_taken() {
    let plan = plan_for(SCALE, GPU);
    let whole = plan.explain();
    assert_has(&whole, &["map1: fallbacks: ", "for indices past 32 bits", "map1: all of these follow from: "]);
    assert_eq!(whole.matches("cu_width = 32").count(), 1, "{whole}");
    let huge = plan.explain_with(&with_sizes(&[("h", 1 << 17), ("w", 1 << 17)])).unwrap();
    assert_has(&huge, &[", wide`: groups of", "because an index may not fit 32 bits"]);
}

#[test]
fn a_variant_that_only_a_refusal_leads_to_says_so() {
    let plan = plan_for("entry f(x: u8[n]) -> (c: i32[256]) { hist(256, +) i in 0..n { (i64(x[i]), 1i32) } }", GPU);
    assert_has(&plan.explain(), &["when the driver refuses `local`"]);
    assert!(!plan_for(SCALE, CPU).explain().contains("when the driver refuses"));
}

#[test]
fn a_branch_that_is_not_taken_is_left_out() {
    let plan = plan_for(
        "entry f(x: f32[n], up: bool) -> (y: f32[n]) { if up { map i in 0..n { -x[i] } } else { scan(+) i in 0..n { x[i] } } }",
        GPU,
    );
    let [map, scan] = [0, 1].map(|launch| plan.launches[launch].name.clone());
    assert_has(&plan.explain(), &["if up:", "otherwise:", &map, &scan]);
    let mut focus = Focus { values: [("up".into(), false.into())].into(), ..Focus::default() };
    for text in [plan.explain_with(&focus).unwrap(), plan.emit(Stage::Host, &focus).unwrap()] {
        assert!(text.contains(&scan) && !text.contains(&map), "{text}");
    }
    focus.launch = Some(map.clone());
    assert_has(&plan.emit(Stage::OpenCl, &focus).unwrap(), &[&format!("This call does not run {map}.")]);
}

#[test]
fn a_focus_that_does_not_fit_is_an_error() {
    let plan = plan_for(SCALE, GPU);
    let value = |name: &str, value: Scalar| Focus { values: [(name.into(), value)].into(), ..Focus::default() };
    let shape =
        |name: &str, shape: &[usize]| Focus { shapes: [(name.into(), shape.into())].into(), ..Focus::default() };
    let cases = [
        (Focus { launch: Some("map9".into()), ..Focus::default() }, "there is no launch `map9`; choose from `map1`"),
        (Focus { variant: Some("best".into()), ..Focus::default() }, "`portable`"),
        (value("n", 1i64.into()), "choose from `h`, `w`, `a`"),
        (value("h", 1i32.into()), "`h` is i64, but its value is i32"),
        (value("h", (-1i64).into()), "`h` is a size, and cannot be -1"),
        (shape("a", &[1]), "there is no array parameter `a`; choose from `x`"),
        (shape("x", &[1]), "argument `x: f32[h, w]` cannot have the shape [1]"),
        (Focus { values: value("h", 3i64.into()).values, ..shape("x", &[4, 4]) }, "`h` cannot be both 3 and 4"),
    ];
    for (focus, message) in cases {
        assert_has(&plan.explain_with(&focus).unwrap_err().to_string(), &[message]);
    }
}

#[test]
fn text_from_a_program_cannot_forge_a_line() {
    let origin = r"a\u{1b}[2J\n  map7: forged??/\\";
    let text = format!("@\"{origin}\" entry f(x: f32[n], k: i64) -> (y: f32[n]) {{ map i in 0..n {{ x[i + k] }} }}");
    let plan = plan_for(&text, GPU);
    let focus = Focus { variant: Some("portable".into()), ..Focus::default() };
    let mut texts = vec![plan.explain()];
    texts.extend(Stage::ALL.map(|stage| plan.emit(stage, &with_sizes(&[("n", 5)])).unwrap()));
    texts.extend(Stage::ALL.map(|stage| plan.emit(stage, &focus).unwrap()));
    for text in texts {
        assert!(!text.contains('\u{1b}') && !text.contains("\n  map7"), "{text}");
    }
    let source = plan.emit(Stage::OpenCl, &focus).unwrap();
    assert!(source.contains("forged") && !source.contains("??/") && !source.contains("\\,"), "{source}");
}

#[test]
fn an_explanation_grows_no_faster_than_its_program() {
    let length = |steps: usize| {
        // Each size uses the last one twice, so spelling it out would double the text each time.
        let step = "m = (m * m + m) % n; u = scan(+) i in 0..m { u[0] };".repeat(steps);
        let text = format!("entry f(x: f32[n]) -> (y: f32[_]) {{ var u = x; var m = n - 1; {step} u }}");
        plan_for(&text, CPU).explain().len()
    };
    assert!(length(40) < 5 * length(10));
}
