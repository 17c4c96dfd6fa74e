//! Which checks range analysis removes, and which it must leave.

use super::expect;

const VECTOR: &str = "entry e(x: i64[n], b: u8[n], table: i64[256], k: i64) -> (y: i64[_])";

#[test]
fn proves_indices_from_ranges() {
    expect(
        VECTOR,
        &[
            ("map i in 1..n - 1 { x[i - 1] + x[i + 1] }", "map1"),
            ("map i in 0..n { x[n - 1 - i] }", "map1"),
            ("map i in 0..n / 2 { x[2 * i] + x[2 * i + 1] }", "map1"),
            ("map i in 0..n { x[i / 3] + x[i >> 1] + x[i & k] }", "map1"),
            ("map i in 0..n { x[(i + 7) % n] + x[((k % n) + n) % n] }", "map1"),
            ("map i in 0..n { x[clamp(i + k, 0, n - 1)] + x[min(i + 1, n - 1)] }", "map1"),
            ("map i in 0..n { table[i64(b[i])] + table[x[i] & 255] + table[i64(u8(k))] }", "map1"),
            ("map i in 0..min(n, k) { x[i] }", "map1"),
            ("map i in max(k, 0)..n { x[i] }", "map1"),
            ("map i in 0..n { reduce(+) j in 0..i + 1 { x[j] * x[i - j] } }", "map1(reduce1)"),
            ("map i in 0..n - 3 { reduce(+) j in i..i + 4 { x[j] } }", "map1(reduce1)"),
        ],
    );
}

#[test]
fn proves_indices_from_conditions() {
    expect(
        VECTOR,
        &[
            ("map i in 0..n { if i > 0 { x[i - 1] } else { 0 } }", "map1(if)"),
            ("map i in 0..n { x[if i == n - 1 { 0 } else { i + 1 }] }", "map1"),
            ("map i in 0..n { let j = i + k; if j >= 0 && j < n { x[j] } else { 0 } }", "map1(if)"),
            ("map i in 0..n { if k >= 1 && k < n { x[k - 1] } else { i } }", "map1(if)"),
            ("map i in 0..n { if i + 1 < n && x[i + 1] > 0 { x[i + 1] } else { 0 } }", "map1(if if)"),
            ("map i in 0..n { var j = i; while j < n && x[j] > 0 { j += 1; } j }", "map1(loop(if))"),
            ("map i in 0..n { var j = i; while j > 0 { if x[j - 1] == 0 { break; } j -= 1; } j }", "map1(loop)"),
            ("assert(k >= 0 && k < n, \"k\"); map i in 0..n { x[k] + i }", "assert map1"),
        ],
    );
}

#[test]
fn leaves_what_can_fail() {
    expect(
        VECTOR,
        &[
            ("map i in 0..n { x[i + 1] }", "map1(?)"),
            ("map i in 0..n { x[(i + k) % n] }", "map1(?)"),
            ("map i in 0..n { x[abs(k) % n] + i }", "map1(?)"),
            ("map i in 0..n { x[i64(i8(i))] }", "map1(?)"),
            ("map i in 0..4 { x[clamp(i, 0, n - 1)] }", "map1(?)"),
            ("map i in 0..4 { x[i % n] }", "map1(?)"),
            // The sum may wrap.
            ("map i in 0..n { if k >= 0 && k + 2 < n { x[k] } else { i } }", "map1(if(?))"),
            // A device goes on after an assertion.
            ("map i in 0..n { assert(i + 1 < n, \"i\"); x[i + 1] }", "map1(assert ?)"),
            ("map i in 0..n { var j = i; while x[j] > 0 { j += 1; } j }", "map1(loop(?))"),
        ],
    );
}

#[test]
fn stencils_need_no_checks() {
    expect(
        "entry e(a: f32[h, w], steps: i64) -> (b: f32[h, w])",
        &[
            (
                "map y in 0..h, x in 0..w {
                reduce(+) dy in -2..3, dx in -2..3 { a[clamp(y + dy, 0, h - 1), clamp(x + dx, 0, w - 1)] }
            }",
                "map2(reduce2)",
            ),
            (
                "var (u, v) = (a, a);
            for t in 0..steps {
                let next = map y in 0..h, x in 0..w {
                    if y == 0 || x == 0 || y == h - 1 || x == w - 1 { v[y, x] }
                    else { u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1] }
                };
                v = u;
                u = next;
            }
            u",
                "loop(map2(if))",
            ),
        ],
    );
}

#[test]
fn resolves_sizes() {
    expect(
        VECTOR,
        &[
            ("let s = scan(+) i in 1..n { x[i] }; map i in 0..len(s) { s[i] + x[i + 1] }", "scan1 map1"),
            ("let s = if k > 1 { sort i in 0..n { (x[i], i) } } else { x }; map i in 0..n { s[i] }", "if(sort1) map1"),
            ("let s = filter i in 0..n { (x[i] > 1, i) }; map i in 0..len(s) { s[i] + i }", "filter1 dim map1"),
            ("var s = x; for t in 0..k { s = map i in 1..len(s) { s[i] }; } s", "loop(dim map1) dim"),
        ],
    );
}
