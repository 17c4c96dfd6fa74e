//! Every kind of kernel at small sizes, for odd lane widths and group limits. Other drivers run these too.

use cltailor::clinfo::Target;
use cltailor::codegen::Options;

use crate::harness::{DEVICE, Subject, assert_ran, both_kinds, edited};
use crate::support::{Variants, with_edits};

/// A product of 2 x 2 matrices, whose operands cannot be swapped.
const MATRICES: &str = "
    fn times(a: (u32, u32, u32, u32), b: (u32, u32, u32, u32)) -> (u32, u32, u32, u32) {
        (a.0 * b.0 + a.1 * b.2, a.0 * b.1 + a.1 * b.3, a.2 * b.0 + a.3 * b.2, a.2 * b.1 + a.3 * b.3)
    }
    fn matrix(x: u32) -> (u32, u32, u32, u32) { (x, 1, 1, 0) }";

fn gpu(lanes: i64, group: i64) -> Target {
    let edits = [("device.compute_units", 1), ("derived.cu_width", lanes), ("device.max_work_group_size", group)];
    edited("nvidia-h100", &edits)
}

/// Gives the variants that ran.
fn check(target: &Target, variants: Variants) -> Vec<String> {
    let subject =
        |text: &str| Subject::on(&format!("{MATRICES}{text}"), &[], &Options::default()).and(target, variants);
    let flat = subject(
        "entry flat(x: u32[n], b: u8[n]) -> (product: (u32, u32, u32, u32), moved: (u32, u8)[n]) {
            let product = reduce(times, (1, 0, 0, 1)) i in 0..n { matrix(x[i]) };
            let base = map i in 0..n { (x[i], b[i] + b[max(i - 1, 0)]) };
            (product, scatter(base) i in 0..n / 2 { (n - 1 - 2 * i, (x[i] + 1, b[i])) })
        }",
    );
    let tables = subject(
        "entry tables(a: f32[h, w], b: f32[w, k]) -> (c: f32[h, k], rows: f32[h, w], columns: f32[k]) {
            let c = map i in 0..h, j in 0..k { reduce(+) l in 0..w { a[i, l] * b[l, j] } };
            let rows = map i in 0..h { let top = reduce(max) l in 0..w { a[i, l] }; map l in 0..w { a[i, l] - top } };
            (c, rows, map j in 0..k { reduce(+) l in 0..w { b[l, j] } })
        }",
    );
    let keyed = subject(
        "entry keyed(x: u32[n], b: u8[n]) -> (sums: u32[n], kept: u8[_], bins: (u32, u8)[7], counts: i32[5], order: u32[n]) {
            (
                scan(+) i in 0..n { x[i] },
                filter i in 0..n { (x[i] > 3, b[i]) },
                hist(7, max) i in 0..n { (i64(b[i]), (x[i] * u32(i), u8(i))) },
                hist(5, +) i in 1..n { (i64(x[i]) - 1, 1) },
                sort i in 0..n { (b[i], u32(i)) },
            )
        }",
    );
    let ran = [0, 1, 1100].map(|n| [&flat, &keyed].map(|subject| subject.check_sizes(&[("n", n)])).concat()).concat();
    [ran, tables.check_sizes(&[("h", 18), ("w", 36), ("k", 17)])].concat()
}

#[test]
fn one_lane_in_groups_of_1() {
    assert_ran(&check(&gpu(1, 1), Variants::All), &["split"]);
}

#[test]
fn lanes_of_8_in_groups_of_12() {
    assert_ran(&check(&gpu(8, 12), Variants::All), &["split"]);
}

/// Without the remedy for skipped barriers, PoCL 3.1 has the work-items past the end store too.
#[test]
fn a_scan_of_a_constant_length_stays_within_its_result() {
    let edits = [("derived.cu_width", 64), ("device.max_work_group_size", 256), ("device.local_mem_bytes", 4096)];
    let target = with_edits(&edited("pocl-avx512", &edits), [("device.kind", Some("gpu".into()))]);
    let text = "entry e() -> (y: i32[9000]) { scan(+) i in 0..9000 { i32(i) } }";
    assert_ran(&Subject::on(text, &[target], &Options::default()).check(&[]), &["two passes"]);
}

#[test]
fn lanes_of_32_in_groups_of_192() {
    assert_ran(&check(&gpu(32, 192), Variants::All), &["tiles of"]);
}

#[test]
fn lanes_of_64_in_groups_of_192() {
    assert_ran(&check(&gpu(64, 192), Variants::All), &["tiles of"]);
}

#[test]
fn two_lanes_with_the_devices_own_extensions() {
    let edits = [("device.kind", Some("gpu".into())), ("device.max_work_group_size", Some(2.into()))];
    let text = "entry sums(x: u32[h, w]) -> (y: u32[h]) { map i in 0..h { reduce(+) j in 0..w { x[i, j] } } }";
    Subject::on(text, &[with_edits(DEVICE.target().unwrap(), edits)], &Options::default())
        .check_sizes(&[("h", 5), ("w", 300)]);
}

#[test]
fn portable() {
    assert!(check(&gpu(32, 192), Variants::Portable).iter().all(|variant| variant == "portable"));
}

#[test]
fn cpu_vectors() {
    assert_ran(&check(&edited("pocl-avx2", &[]), Variants::All), &["long ranges"]);
}

#[test]
fn matrix_products_keep_their_order_around_each_group_size() {
    let text = "entry f(x: u32[r, n]) -> (y: (u32, u32, u32, u32)[r]) {
        map row in 0..r { reduce(times, (1, 0, 0, 1)) i in 0..n { matrix(x[row, i]) } }
    }";
    let subject = Subject::on(&format!("{MATRICES}{text}"), &both_kinds(), &Options::default());
    for (r, n) in [0, 1, 255, 256, 257, 256 * 256 + 1].into_iter().map(|n| (1, n)).chain([(70, 257)]) {
        subject.check_sizes(&[("r", r), ("n", n)]);
    }
}
