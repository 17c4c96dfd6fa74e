//! The programs whose variants are swept. Each is one launch or names the one that is swept, and its results are exact.

use cltailor::codegen::ScalarType::{self, *};
use cltailor::codegen::plan::Plan;
use cltailor::codegen::{Options, Program};

use crate::targets::Machine;

/// A program for any element type, `T`. It computes in `C`, which is the same except for `bool`, `f16` and `bf16`.
pub struct Template {
    pub name: &'static str,
    /// A letter for the size of each nested range. In the form with one size name, each becomes `n`.
    pub sizes: &'static str,
    /// The first is the one that the quick sweep takes.
    pub types: &'static [ScalarType],
    /// The entry, after its name.
    text: &'static str,
    /// The launch to sweep, if there are several. Sizes alone decide whether it runs, and it runs once.
    launch: Option<&'static str>,
}

const EVERY_TYPE: &[ScalarType] = &[F32, Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F64];

const HELPERS: &str = "
    fn compose(a: (u32, u32), b: (u32, u32)) -> (u32, u32) { (a.0 * b.0, a.1 * b.0 + b.1) }
    fn better(a: (C, i64), b: (C, i64)) -> (C, i64) { if a.0 > b.0 || (a.0 == b.0 && a.1 < b.1) { a } else { b } }";

const fn template(
    name: &'static str,
    sizes: &'static str,
    types: &'static [ScalarType],
    text: &'static str,
) -> Template {
    Template { name, sizes, types, text, launch: None }
}

#[rustfmt::skip]
pub const TEMPLATES: &[Template] = &[
    // Maps without inner ranges.
    template("axpy", "n", EVERY_TYPE, "(x: T[n], y: T[n]) -> (z: T[n]) {
        map i in 0..n { T(C(3) * C(x[i]) + C(y[i])) } }"),
    template("gather", "n", &[F32, U8], "(x: T[64], at: u32[n]) -> (y: T[n]) {
        map i in 0..n { x[i64(at[i] % 64)] } }"),
    template("channels", "n", &[U8, F32], "(x: T[n, 3]) -> (y: T[n, 3]) {
        map i in 0..n, c in 0..3 { T(C(x[i, 2 - c]) + C(c)) } }"),
    template("few", "n", &[F32], "(x: T[3], n: i64) -> (y: T[3]) {
        map i in 0..3 { x[i] * f32(n % 5) } }"),
    template("outer", "hw", &[F32, I16], "(x: T[h], y: T[w]) -> (z: T[h, w]) {
        map i in 0..h, j in 0..w { T(C(x[i]) * C(y[j])) } }"),
    template("transpose", "hw", &[F32, Bool, U8, F16, I64], "(x: T[h, w]) -> (y: T[w, h]) {
        map j in 0..w, i in 0..h { x[i, j] } }"),
    template("stencil", "hw", &[F32, U8, F64], "(x: T[h, w]) -> (y: T[h, w]) {
        map i in 0..h, j in 0..w {
            let (above, below) = (max(i - 1, 0), min(i + 1, h - 1));
            T(C(x[above, j]) + C(x[below, j]) - C(x[i, j]) + C(x[i, clamp(j - 2, 0, w - 1)]) + C(x[i, (j + 1) % w]))
        } }"),
    template("narrow stencil", "hw", &[U8, I8, I16], "(x: T[h, w]) -> (y: T[h, w]) {
        map i in 0..h, j in 0..w {
            let (left, right) = (x[max(i - 1, 0), max(j - 1, 0)], x[i, min(j + 1, w - 1)]);
            if left < right { max(left, x[i, j]) } else { right ^ x[i, j] }
        } }"),
    template("roll", "hw", &[F32, U8, F64], "(x: T[h, w]) -> (y: T[h, w]) {
        map i in 0..h, j in 0..w { x[h - 1 - i, (j + w / 3) % w] } }"),
    template("quarter turn", "hw", &[F32, U8], "(x: T[h, w]) -> (y: T[w, h]) {
        map j in 0..w, i in 0..h { x[i, w - 1 - j] } }"),
    template("short rows", "h", &[F32, U8], "(x: T[h, 12]) -> (y: T[h, 10]) {
        map i in 0..h, j in 0..10 { T(C(x[i, j]) + C(x[i, j + 2])) } }"),
    template("warp", "hw", &[F32, U16], "(x: T[h, w]) -> (y: T[h, w]) {
        map i in 0..h, j in 0..w { x[min((i + j) / 2, h - 1), clamp(j - i / 3, 0, w - 1)] } }"),
    template("uneven", "hw", &[F32, Bool, U8, F16, F64], "(x: T[h, w]) -> (y: T[h, w]) {
        map i in 0..h, j in 0..w {
            let mirrored = w - 1 - abs(w - 1 - abs(j - 3) % w);
            T(C(x[i, (j + 1) / (h + 2)]) + C(x[i / 2, j / 2]) + C(x[i, mirrored]) + C(x[i, j % 24]))
        } }").at("map1"),
    template("lattice", "hw", &[F32, I16], "(x: T[5, h, w]) -> (y: T[5, h, w]) {
        map q in 0..5, i in 0..h, j in 0..w {
            T(C(x[q, i, (j + [0, 1, -1, 2, 0][q] + w) % w]) + reduce(+) p in 0..5 { C(x[p, i, j]) })
        } }"),
    template("resample", "hw", &[F32], "(x: f32[9, 10], h: i64, w: i64) -> (y: f32[h, w]) {
        map i in 0..h, j in 0..w { sample(x, f32((i + j) % 44) * 0.25 - 1.0, f32((j - i) % 44) * 0.25) } }"),
    template("diverging", "hw", &[I32], "(x: T[h, w]) -> (y: T[h, w]) {
        map i in 0..h, j in 0..w {
            var (left, steps) = (x[i, j] & 63, 0i32);
            while left > 0 { left /= 3; steps += 1; }
            steps
        } }"),
    template("private", "nw", &[I32, F64], "(x: T[n, w]) -> (y: T[n]) {
        map i in 0..n {
            var own = map j in 0..w { C(x[i, j]) };
            if w > 0 { own[i % w] = C(1); }
            T(reduce(+) j in 0..w { own[w - 1 - j] })
        } }"),
    template("swept rows", "nw", &[I32, U8, F64], "(x: T[n, w]) -> (y: C[n, w]) {
        map i in 0..n {
            var own = map j in 0..w { C(x[i, j]) };
            for j in 2..w { own[j] = max(own[j], own[j - 2] - C(1)); }
            for j in w - 2..-1 by -1 { own[j] = min(own[j], own[j + 1] + C(x[i, j])); }
            own
        } }"),

    // Reductions of everything.
    template("dot", "n", EVERY_TYPE, "(x: T[n], y: T[n]) -> (sum: C) {
        reduce(+) i in 0..n { C(x[i]) * C(y[i]) } }"),
    template("argmax", "n", &[F32, I16], "(x: T[n]) -> (best: C, at: i64) {
        reduce(commutative better, (C(-1000.0), n)) i in 0..n { (max(C(x[i]), C(0)), i) } }"),
    template("ordered", "n", &[U32], "(x: T[n]) -> (y: (u32, u32)) {
        reduce(compose, (1, 0)) i in 0..n { (x[i] | 1, x[i]) } }"),
    template("extremes", "hw", &[I32], "(x: T[h, w]) -> (most: C) {
        reduce(max) i in 0..h, j in 0..w { max(C(x[i, j]), -C(x[i, w - 1 - j])) } }"),
    template("stored and summed", "hw", &[F32, I16], "(x: T[h, w]) -> (y: C[h, w], sum: C) {
        let y = map i in 0..h, j in 0..w { C(x[i, j]) - C(x[max(i - 1, 0), min(j + 1, w - 1)]) };
        (y, reduce(+) i in 0..h, j in 0..w { y[i, j] + C(x[i, j]) }) }"),

    // Inner ranges along rows.
    template("row sums", "hw", &[F32, I8, U16, F64], "(x: T[h, w]) -> (y: C[h]) {
        map i in 0..h { reduce(+) j in 0..w { C(x[i, j]) } } }"),
    template("matvec", "hw", &[F32, I32, F16, F64], "(a: T[h, w], x: T[w]) -> (y: C[h]) {
        map i in 0..h { reduce(+) j in 0..w { C(a[i, j]) * C(x[j]) } } }"),
    template("ordered rows", "hw", &[U32], "(x: T[h, w]) -> (y: (u32, u32)[h]) {
        map i in 0..h { reduce(compose, (1, 0)) j in 0..w { (x[i, j] | 1, x[i, j]) } } }"),
    template("two passes", "hw", &[F32, I16], "(x: T[h, w]) -> (y: T[h, w]) {
        map i in 0..h {
            let top = reduce(max) j in 0..w { C(x[i, j]) };
            map j in 0..w { T(C(x[i, j]) - top) }
        } }"),
    template("steps of rows", "hw", &[I32, F64], "(x: T[h, w]) -> (y: C[h, w], sum: C[h]) {
        map i in 0..h {
            var (row, gap) = (map j in 0..w { C(x[i, j]) }, 1);
            while gap < min(w, 9) { row = map j in 0..w { row[j] - row[(j + gap) % w] }; gap *= 2; }
            (row, reduce(max) j in 0..w { row[j] })
        } }"),
    template("row scans", "hw", &[I32, F32], "(x: T[h, w]) -> (y: C[h, w]) {
        map i in 0..h { scan(+) j in 0..w { C(x[i, j]) } } }"),
    template("triangle", "hw", &[F32], "(a: T[h, w], x: T[w]) -> (y: C[h]) {
        map i in 0..h { reduce(+) j in 0..min(i + 1, w) { C(a[i, j]) * C(x[j]) } } }"),
    template("ragged", "hw", &[F32, I64], "(ends: i32[h], at: u32[hw], x: T[64], w: i64) -> (y: C[h]) {
        map i in 0..h {
            let start = if i == 0 { 0 } else { i64(ends[i - 1]) };
            reduce(+) k in start..i64(ends[i]) { C(x[i64(at[k] % 64)]) }
        } }"),
    template("neighbours", "hw", &[F32, I64], "(ends: i32[h], at: u32[h], x: T[hw, 2], w: i64) -> (y: C[h]) {
        map i in 0..h {
            let own = i64(ends[i64(at[i]) % h]);
            reduce(+) side in 0..1 + own % 2, k in max(own - w, 0)..own { C(x[k, 1]) - C(x[k, 0]) * C(side) }
        } }"),
    template("search", "hw", &[I32], "(ends: i32[h], w: i64) -> (y: T[w]) {
        map i in 0..w {
            var (low, high) = (0, h);
            while low < high {
                let middle = (low + high) / 2;
                if ends[middle] <= T(i * h) { low = middle + 1; } else { high = middle; }
            }
            T(low)
        } }"),
    template("uneven rows", "hw", &[I32], "(x: T[h, w]) -> (y: C[h]) {
        map i in 0..h {
            reduce(+) j in 0..w {
                var left = x[i, j] & 63;
                while left > 2 { left /= 3; }
                left
            }
        } }"),
    template("sliding", "nw", &[F32, I16], "(x: T[n], taps: T[w]) -> (y: C[n]) {
        map i in 0..n { reduce(+) j in 0..w { C(x[min(i + j, n - 1)]) * C(taps[j]) } } }"),
    template("all pairs", "hw", &[F32, I32], "(x: T[h], y: T[w]) -> (nearest: C[h]) {
        map i in 0..h { reduce(min) j in 0..w { abs(C(x[i]) * C(3) - C(y[j])) } } }"),

    // Inner ranges along columns.
    template("column sums", "hw", &[F32, U8, I64], "(x: T[h, w]) -> (y: C[w]) {
        map j in 0..w { reduce(+) i in 0..h { C(x[i, j]) } } }"),
    template("vecmat", "hw", &[F32, I32], "(x: T[h], a: T[h, w]) -> (y: C[w]) {
        map j in 0..w { reduce(+) i in 0..h { C(x[i]) * C(a[i, j]) } } }"),
    template("column scans", "hw", &[I32], "(x: T[h, w]) -> (y: C[w, h]) {
        map j in 0..w { scan(+) i in 0..h { C(x[i, j]) } } }"),

    // Contractions.
    template("matmul", "hwk", &[F32, I8, F64], "(a: T[h, k], b: T[k, w]) -> (c: C[h, w]) {
        map i in 0..h, j in 0..w { reduce(+) l in 0..k { C(a[i, l]) * C(b[l, j]) } } }"),
    template("distances", "hwk", &[I32], "(a: T[h, k], b: T[w, k]) -> (c: C[h, w]) {
        map i in 0..h, j in 0..w { reduce(max) l in 0..k { abs(C(a[i, l]) - C(b[j, l])) } } }"),
    template("triangle", "hk", &[I32], "(a: T[h, k]) -> (c: C[h, h]) {
        map i in 0..h, j in 0..h { if j <= i { reduce(+) l in 0..k { C(a[i, l]) * C(a[j, l]) } } else { C(0) } } }"),
    template("filter bank", "hwk", &[F32], "(x: T[2, w], taps: T[h, k]) -> (y: C[h, 2, w]) {
        map i in 0..h, c in 0..2, j in 0..w { reduce(+) l in 0..k { C(taps[i, l]) * C(x[c, min(j + l, w - 1)]) } } }"),

    // Pipelines, which a pin makes run at every size.
    template("pipeline", "hw", &[F32, I64], "(x: T[h, w]) -> (y: T[h, w]) {
        let a = map i in 0..(h + 1) / 2, j in 0..w {
            T(reduce(max) l in 0..5 { C(x[min(2 * i + 1, h - 1), clamp(j + l - 2, 0, w - 1)]) })
        };
        map i in 0..h, j in 0..w {
            T(reduce(+) l in 0..3 { C(a[min(i / 2 + l, (h - 1) / 2), max(j - l, 0)]) })
        } }"),
    template("time steps", "hw", &[I32, U8], "(x: T[h, w]) -> (y: T[h, w]) {
        var y = x;
        for t in 0..5 {
            y = map i in 0..h, j in 0..w {
                max(y[max(i - 1, 0), j], y[min(i + 1, h - 1), j]) - min(y[i, max(j - 1, 0)], y[i, min(j + 1, w - 1)])
            };
        }
        y }").at("map1-tiles"),
    template("planes", "hw", &[I32, U8], "(x: T[h, w]) -> (y: T[h, 3, w]) {
        let a = map c in 0..2, i in 0..h, j in 0..w { [x[i, max(j - 1, 0)] + x[i, j], x[i, j] * T(3)][c] };
        map i in 0..h, c in 0..3, j in 0..w {
            let above = a[0, max(i - 1, 0), j];
            [above, above - a[1, i, min(j + 2, w - 1)], a[1, min(i + 1, h - 1), j]][c]
        } }").at("map2-tiles"),
    template("loop with a total", "hw", &[I32], "(x: T[h, w]) -> (y: T[h, w]) {
        var y = x;
        for t in 0..2 {
            let top = reduce(max) i in 0..h, j in 0..w { y[i, j] };
            let a = map i in 0..h, j in 0..w { reduce(min) l in 0..5 { top - y[i, min(j + l, w - 1)] } };
            y = map i in 0..h, j in 0..w { reduce(max) l in 0..5 { a[max(i - l, 0), j] } };
        }
        y }").at("map2-tiles"),

    // Launches that work in place, where an element that is computed twice comes out wrong.
    template("region", "hw", &[F32, U8, I64], "(x: T[h, w]) -> (y: T[h, w]) {
        var y = x;
        y[1.., 2..] += map i in 1..h, j in 2..w { y[0, j] * y[i, 1] };
        y }"),
    template("deferred updates", "hwk", &[I32, I64], "(x: T[h, w], a: T[h, k], b: T[k, w]) -> (y: T[h, w]) {
        var y = x;
        y[1.., 1..] = map i in 1..h, j in 1..w {
            var own = y[i, j];
            for l in 0..k { own = own * T(3) - a[i, l] * b[l, j]; }
            own
        };
        y }"),
    template("triangle in place", "hw", &[F32, U8, F64], "(x: T[h, w]) -> (y: T[h, w]) {
        var y = x;
        y[1.., 1..] = map i in 1..h, j in 1..w { if j <= i { y[i, j] + y[0, j] } else { y[i, j] } };
        y }"),
    template("reduce in place", "n", &[I32, F64], "(x: T[n]) -> (y: T[n], top: T) {
        let sums = scan(+) i in 0..n { x[i] };
        let y = map i in 0..n { sums[i] * T(3) + x[i] };
        (y, reduce(max) i in 0..n { y[i] }) }").at("reduce1"),
    template("reused input", "n", &[I32, U8, F64], "(x: T[n]) -> (y: T[n]) {
        let sums = scan(+) i in 0..n { x[i] };
        map i in 0..n { sums[i] * T(3) + x[i] } }").at("map1"),
    template("recurrence", "n", &[I32, F64], "(x: T[n]) -> (y: T[n]) {
        var y = x;
        for i in 1..n { y[i] = max(y[i], y[i - 1] - T(1)); }
        y }").at("loop1"),

    // Launches that other rewrites make.
    template("flat image", "hw", &[F32, U8], "(x: T[h, w]) -> (y: T[_]) {
        map p in 0..h * w { x[p / w, max(p % w - 1, 0)] - x[h - 1 - p / w, p % w] } }").at("map1-split"),
    template("column totals", "hw", &[I32, F32], "(x: T[h, w]) -> (y: T[h, w], sums: T[w]) {
        let top = map i in 0..h { reduce(max) j in 0..w { x[i, j] } };
        let y = map i in 0..h, j in 0..w { x[i, j] - top[i] };
        (y, map j in 0..w { reduce(+) i in 0..h { y[i, j] } }) }").at("map1-by-rows"),
    template("boundary", "hw", &[F64, I32, U8], "(x: T[h, w]) -> (y: T[h, w]) {
        var y = x;
        for _ in 0..min(min(h, w) / 2, 2) {
            y = map i in 0..h, j in 0..w { max(y[max(i - 1, 0), j], y[i, min(j + 1, w - 1)]) };
            y[.., w - 1] = y[.., 1];
            y[0] = map j in 0..w { min(y[1, j], x[0, j]) };
        }
        y }"),
    template("loop over columns", "hw", &[F32, I64], "(x: T[h, w]) -> (y: T[h, w]) {
        var y = x;
        for k in 1..w { y[.., k] = map i in 0..h { max(y[i, k], y[i, k - 1] - T(1)) }; }
        y }").at("loop1-sweep"),
    template("offset from data", "n", &[F32, U8], "(x: T[n], coin: u8[n]) -> (y: T[n]) {
        map i in 0..n { let at = i - i64(coin[0]) * i64(coin[0] % 3); if at >= 0 { x[at] } else { x[n - 1 + max(at, 1 - n)] } } }"),
    template("columns in place", "hw", &[I32, U8], "(x: T[h, w]) -> (y: T[h, w]) {
        let columns = map j in 0..w { scan(+) i in 0..h { x[i, j] } };
        map i in 0..h, j in 0..w { columns[j, i] } }"),
    template("rank filter", "hw", &[U8, F32], "(x: T[h, w]) -> (y: T[h, w]) {
        map i in 0..h, j in 0..w {
            var v = map p in 0..9 { x[clamp(i + p / 3 - 1, 0, h - 1), clamp(j + p % 3 - 1, 0, w - 1)] };
            for a in 0..5 { for b in a + 1..9 { (v[a], v[b]) = (min(v[a], v[b]), max(v[a], v[b])); } }
            v[4]
        } }"),
    template("hist of kept", "n", &[I32], "(x: T[n], coin: u8[n]) -> (y: T[5]) {
        let kept = filter i in 0..n { (coin[i] > 99, (coin[i], x[i])) };
        hist(5, +) j in 0..len(kept) { (kept[j].0 % 6, kept[j].1) } }"),

    // The other sinks.
    template("scatter", "n", &[I64, U8, F32], "(base: T[n], permutation: i32[n], x: T[n]) -> (y: T[n]) {
        scatter(base) i in 0..n { (i64(permutation[i]), x[i]) } }"),
    template("scatter pairs", "n", &[F32], "(a: T[n], b: u8[n], permutation: i32[n]) -> (y: (T, u8)[n]) {
        scatter((a, b)) i in 0..n { (i64(permutation[i]), (T(i % 7), u8(i))) } }"),
    template("scan", "n", &[F32, I8, U16, I32, U64, F64], "(x: T[n]) -> (y: C[n]) {
        scan(+) i in 0..n { C(x[i]) } }"),
    template("ordered scan", "n", &[U32], "(x: T[n]) -> (y: (u32, u32)[n]) {
        scan(compose, (1, 0)) i in 0..n { (x[i] | 1, x[i]) } }"),
    template("filter", "n", &[F32, Bool, I16, U32, I64, F16], "(x: T[n], coin: u8[n]) -> (y: T[_]) {
        filter i in 0..n { (coin[i] > 99, x[i]) } }"),
    template("places", "hw", &[U8], "(x: T[h, w]) -> (places: (i64, i64)[_]) {
        filter i in 0..h, j in 0..w { (x[i, j] > 200, (i, j)) } }"),
    template("hist", "nb", &[I32, U8, I16, U64, F32, F64], "(x: T[n], at: u32[n], b: i64) -> (y: C[b]) {
        hist(b, +) i in 0..n { (i64(at[i] % u32(b + 2)) - 1, C(x[i])) } }"),
    template("deposit", "nb", &[F32, I64], "(x: T[n], at: u32[n], b: i64) -> (y: (C, C, C)[b]) {
        hist(b, +) p in 0..n, i in 0..2, j in 0..3 {
            (i64(at[p] % u32(b + 2)) + i - j, (C(x[p]), C(x[p]) * C(j), C(i)))
        } }"),
    template("hist of best", "nb", &[U32], "(x: T[n], at: u32[n], b: i64) -> (best: (C, i64)[b]) {
        hist(b, commutative better, (C(0), n)) i in 0..n { (i64(at[i] % u32(b + 2)) - 1, (C(x[i]), i)) } }"),
    template("sort", "n", &[U32, I8, U16, I64, F32, F64], "(x: T[n]) -> (y: T[n]) {
        sort i in 0..n { (x[i], x[i]) } }"),
    template("order", "n", &[I16, U64], "(x: T[n]) -> (order: i32[n]) {
        sort i in 0..n { (x[i], i32(i)) } }"),
];

impl Template {
    const fn at(self, launch: &'static str) -> Self {
        Self { launch: Some(launch), ..self }
    }

    pub fn named(name: &str) -> &'static Self {
        TEMPLATES.iter().find(|template| template.name == name).unwrap_or_else(|| panic!("no program `{name}`"))
    }

    /// The position of the launch to sweep.
    pub fn launch_in(&self, plan: &Plan) -> Option<usize> {
        plan.launches.iter().position(|launch| self.launch.map_or(plan.launches.len() == 1, |name| launch.name == name))
    }

    /// Whether it has a form with one size name. A compiler then knows that the sizes are equal.
    pub fn has_square_form(&self) -> bool {
        self.sizes.starts_with("hw") && !self.text.contains(": i64") && self.launch.is_none()
    }

    /// The targets, other than the device's own and a plain CPU, that give it variants of their own.
    pub fn machines(&self) -> &'static [Machine] {
        use Machine::*;
        match self.name {
            "scan" | "sort" => &[Gpu, WaitingGpu, WatchedGpu, WatchedCpu],
            "ordered scan" | "filter" | "places" | "hist of best" | "order" => &[Gpu, WaitingGpu],
            "uneven rows" => &[WatchedGpu, WatchedCpu],
            "column sums" | "hist" => &[Gpu, WatchedGpu],
            _ => &[Gpu],
        }
    }

    pub fn options(&self, machine: Machine) -> Options {
        let pipeline = match self.name {
            "pipeline" | "planes" | "loop with a total" => "map2-tiles",
            "time steps" => "map1-tiles",
            _ => return Options::default(),
        };
        let table = match machine.target().is_cpu() {
            true => "axes = [{ serial = 5 }, { serial = 40 }]",
            false => "group = 32\naxes = [{ serial = 8, unroll = 4 }, { serial = 24 }]",
        };
        Options { schedules: [(pipeline.into(), toml::from_str(table).unwrap())].into(), ..Options::default() }
    }

    pub fn program(&self, element: ScalarType, has_one_size: bool) -> Program {
        let computed = match element {
            Bool => U8,
            F16 | BF16 => F32,
            other => other,
        };
        let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut text = String::new();
        for piece in format!("{HELPERS}\nentry swept{}", self.text).split_inclusive(|letter| !is_word(letter)) {
            let word = piece.trim_end_matches(|letter| !is_word(letter));
            text += match word {
                "T" => element.name(),
                "C" => computed.name(),
                "h" | "w" | "k" if has_one_size => "n",
                _ => word,
            };
            text += &piece[word.len()..];
        }
        Program::parse(&text).unwrap_or_else(|error| panic!("{}: {error}", self.name))
    }
}
