//! Scripts on a real driver, and their mistakes.

use std::path::Path;

use cltailor::clinfo::Requirements;
use cltailor::runtime::OpenOptions;
use cltailor::{Device, Options};

use crate::Compiled;

fn device() -> Device {
    OpenOptions { cache: None, strict: true, ..OpenOptions::default() }.open(None, &Requirements::default()).unwrap()
}

fn draw(device: &Device, text: &str, assignments: &[&str]) -> anyhow::Result<Vec<f32>> {
    let mut compiled = Compiled::new("test.probe", text)?;
    assignments.iter().try_for_each(|assignment| compiled.set(assignment))?;
    let arguments = compiled.arguments(&Path::new(env!("CARGO_MANIFEST_DIR")).join("programs"))?;
    let entry = device.load(&compiled.program, None, &Options::default())?;
    Ok(compiled.call(&entry, &arguments)?.to_vec("picture")?)
}

/// Rounding can change the step at which a strand stops, so a few samples may differ.
fn check_against_evaluator(text: &str, assignments: &[&str]) {
    let [wanted, given] = [Device::host(), device()].map(|device| draw(&device, text, assignments).unwrap());
    assert_eq!(wanted.len(), given.len());
    assert!(wanted.iter().any(|&sample| sample < 0.2) && wanted.iter().any(|&sample| sample > 0.7));
    let close = wanted.iter().zip(&given).filter(|(wanted, given)| (*wanted - *given).abs() < 1.0 / 255.0).count();
    assert!(close * 100 >= wanted.len() * 99, "only {close} of {} samples agree", wanted.len());
}

#[test]
fn the_volume_is_rendered_as_by_the_evaluator() {
    check_against_evaluator(include_str!("../programs/gyroid.probe"), &["size=32", "voxels=24"]);
}

#[test]
fn particles_move_as_in_the_evaluator() {
    check_against_evaluator(include_str!("../programs/contour.probe"), &["size=64"]);
}

#[test]
fn probes_give_a_known_function_and_its_gradient() {
    // The B-spline adds a third of the squared spacing to x², and the tent half way between samples a quarter.
    for (kernel, excess) in [("bspline", 1.0 / 3.0), ("tent", 0.25)] {
        let text = format!(
            "strand ramp at p in grid(20, 10, 8) {{ output p.x * p.x + 3 * p.y - p.z; }}
             let F = {kernel}(ramp);
             let at = [0.4, 0.63, 0.52];
             strand both at p in grid(2, 1) {{ var v = ∇F(at); if p.x > 0.5 {{ v = F(at); }} output v; }}
             draw both;"
        );
        let value = 0.16 + excess / 400.0 + 1.89 - 0.52;
        let given = draw(&Device::host(), &text, &[]).unwrap();
        let wanted = [0.8, 3.0, -1.0, value, value, value];
        assert!(wanted.iter().zip(&given).all(|(a, b)| (a - b).abs() < 2e-5), "{kernel}: {given:?}");
    }
}

#[test]
fn survivors_end_on_the_contour() {
    let text = "
        strand ramp at p in grid(16, 16) { output p.x; }
        let F = bspline(ramp);
        strand dots at start in collection(4, 4) {
            var p = start;
            update {
                if p.y > 0.5 { die; }
                if abs(F(p) - 0.3) < 0.001 { stabilize; }
                p -= (F(p) - 0.3) * grad F(p);
            }
            output p;
        }
        let crowd = tent(count(dots, 2));
        strand cells at p in grid(2, 2) { output [crowd(p), 0, 0]; }
        draw cells;";
    let counts = Vec::from_iter(draw(&device(), text, &[]).unwrap().into_iter().step_by(3));
    assert_eq!(counts, [8.0, 0.0, 0.0, 0.0]);
}

/// The values of some terms, each a number or a vector of three, after a script.
fn values(device: &Device, script: &str, terms: &[&str]) -> Vec<f32> {
    let count = terms.len();
    let cases = String::from_iter(
        terms.iter().enumerate().map(|(at, term)| format!("if p.x * {count} > {at} {{ v = {term}; }}")),
    );
    let text = format!(
        "{script} strand shown at p in grid({count}, 1) {{ var v = [0, 0, 0]; {cases} output v; }} draw shown;"
    );
    draw(device, &text, &[]).unwrap()
}

fn assert_near(given: &[f32], wanted: &[f32], tolerance: f32) {
    assert_eq!(given.len(), wanted.len());
    assert!(given.iter().zip(wanted).all(|(a, b)| (a - b).abs() <= tolerance), "{given:?} is not {wanted:?}");
}

#[test]
fn kernels_of_any_support_give_a_quadratic_and_its_derivatives() {
    // A kernel adds its variance, times the squared spacing, to x². The last is the cubic B-spline, spelt out.
    let kernels = [("ctmr", 0.0), ("bspline", 1.0 / 3.0), ("bspline5", 0.5), ("own", 1.0 / 3.0)];
    for (kernel, variance) in kernels {
        let script = format!(
            "strand bowl at p in grid(10, 10, 10) {{ output p.x * p.x + 3 * p.x * p.y - p.z; }}
             kernel own = [[2/3, 0, -1, 1/2], [4/3, -2, 1, -1/6]];
             let F = {kernel}(bowl);
             let at = [0.42, 0.63, 0.52];
             let H = ∇∇F(at);"
        );
        let given = values(&Device::host(), &script, &["F(at)", "∇F(at)", "H.x", "dot(H, [0, 1, 1])", "trace(H)"]);
        assert_near(&given[..3], &[0.1764 + variance / 100.0 + 0.7938 - 0.52; 3], 1e-4);
        assert_near(&given[3..], &[2.73, 1.26, -1.0, 2.0, 3.0, 0.0, 3.0, 0.0, 0.0, 2.0, 2.0, 2.0], 0.01);
    }
}

#[test]
fn strands_see_their_neighbours_as_they_were() {
    // In a grid of 8 by 8, each of the 112 adjacent pairs is seen from both ends. Diagonals are too far.
    let script = "
        system dots at p in collection(8, 8) within 0.13 {
            var seen = 0;
            var mass = 1;
            update {
                mass = 100;
                for other in neighbours { seen += other.mass; }
                stabilize;
            }
        }
        let totals = [sum(dots.seen), min(dots.seen), max(dots.seen)];";
    for device in [Device::host(), device()] {
        assert_eq!(values(&device, script, &["totals"]), [224.0, 2.0, 4.0]);
    }
}

#[test]
fn strands_are_born_and_die_until_a_global_reduction_stops_them() {
    // Each strand on the left leaves two, and each on the right dies.
    let script = "
        var steps = 0;
        system cells at p in collection(2, 1) within 0.1 {
            var age = 0;
            update {
                if p.x > 0.5 { die; }
                age += 1;
                new at p + [0.01, 0];
            }
            global {
                steps += 1;
                if count(cells) > 20 { stabilize; }
            }
        }
        let totals = [steps, count(cells), max(cells.age)];
        let centre = mean(cells.p);";
    let given = values(&Device::host(), script, &["totals", "[centre.x, centre.y, 0]"]);
    assert_near(&given, &[5.0, 32.0, 5.0, 0.275, 0.5, 0.0], 1e-5);
}

#[test]
fn stipples_are_denser_where_the_photograph_is_dark() {
    let picture = draw(&device(), include_str!("../programs/stipple.probe"), &["size=200", "spacing=0.012"]).unwrap();
    let mean = |left: usize, top: usize| {
        let pixels = (0..400).map(|at| (top + at / 20) * 200 + left + at % 20);
        pixels.map(|pixel| picture[3 * pixel]).sum::<f32>() / 400.0
    };
    let (sky, coat) = (mean(160, 10), mean(20, 100));
    assert!(sky > 0.8 && coat < 0.4, "the sky has {sky} and the coat {coat}");
}

/// The error names the place, and shows the script's line.
fn check_mistake(device: &Device, line: &str, column: usize, wanted: &str) {
    let text = format!(
        "\u{feff}strand ramp at p in grid(4, 4) {{ output p.x; }}\r\nlet F = tent(ramp);\r\n\
         strand s at p in grid(9, 9) {{\r\n{line}\r\noutput [F(p), 0, 0]; }}\r\ndraw s;"
    );
    let error = draw(device, &text, &[]).unwrap_err().to_string();
    for part in [wanted, &format!("test.probe:4:{column}\n"), &format!("4 | {line}")] {
        assert!(error.contains(part), "`{part}` is not in:\n{error}");
    }
}

#[test]
fn a_parse_error_is_at_its_line() {
    check_mistake(&Device::host(), "let a = (1 + ;", 14, "a number");
}

#[test]
fn a_type_error_is_at_its_line() {
    for (line, column, wanted) in [
        ("let a = p + [1, 2, 3];", 11, "expected 3 component(s), but this vector has 2"),
        ("let a = 1 + (p.x < 2);", 11, "`bool`"),
        ("if p.x { }", 5, "`bool`"),
        ("let a = 1; a = 2;", 12, "`a`"),
        ("let a = G;", 9, "`G` is not defined"),
        ("let a = p.z;", 10, "no `z`"),
        ("stabilize;", 1, "loop"),
        ("new at p;", 1, "of a system"),
        ("for other in neighbours { }", 1, "of a system"),
        ("let a = trace(∇∇F(p));", 15, "no second derivative"),
    ] {
        check_mistake(&Device::host(), line, column, wanted);
    }
}

#[test]
fn a_fault_is_at_its_line() {
    for device in [Device::host(), device()] {
        check_mistake(&device, "let a = F(p * 1.1);", 9, "a probe must be inside `F`");
        check_mistake(&device, "update { if p.x < 0.9 { stabilize; } }", 1, "must stabilize or die");
    }
}
