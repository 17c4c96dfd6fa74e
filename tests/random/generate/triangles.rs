//! Loops in the manner of factorizations and substitutions. Many can be blocked, and the others only just cannot.

use super::Generator;
use super::steps::Typed;
use super::types::Type;

/// Statements on the square matrix `A` and the vector `X`, of size `N`, in turn `k`. `B` never changes.
const REDUCTIONS: [&str; 9] = [
    "X[k] = B[k, k] - reduce(+) p in 0..k { B[k, p] * X[p] };",
    "X[N - 1 - k] += reduce(^) p in N - k..N { B[N - 1 - k, p] * X[p] };",
    "X[k] += reduce(max) p in 0..k { B[0, p] + X[k - 1 - p] };",
    "X[k] = reduce(+) p in 0..k + 1 { B[k, p] * X[p] };",
    "A[k.., k] = map i in k..N { B[i, k] - reduce(+) p in 0..k { A[i, p] * A[k, p] } };",
    "A[k, k..] = map j in k..N { B[k, j] - reduce(+) p in 0..k { A[k, p] * A[p, j] } };",
    "A[k, ..N - k] = map j in 0..N - k { reduce(+) p in 0..k { B[k, p] * A[p, j] } + 1 };",
    "A[k] += map j in 0..N { reduce(+) p in 0..k { B[k, p] * A[p, j] } };",
    "A[N - 1 - k] -= map j in 0..N { reduce(+) p in N - k..N { B[N - 1 - k, p] * A[p, j] } };",
];

const AT_PIVOTS: [&str; 7] = [
    "",
    "A[k + 1.., k] ^= A[k, k];",
    "A[k, k..] *= 3;",
    "A[k] += 1;",
    "X[k] += A[k, k];",
    "X[k + 1..] -= map i in k + 1..N { A[i, k] * X[k] };",
    "A[k, k] += A[N - 1, N - 1];",
];

const UPDATES: [&str; 6] = [
    "A[k + 1.., k + 1..] -= map i in k + 1..N, j in k + 1..N { A[i, k] * A[k, j] };",
    "A = map i in 0..N, j in 0..N { if i > k && j > k { A[i, j] * 3 + (A[i, k] ^ A[k, j]) + A[k, k] } else { A[i, j] } };",
    "A[k + 1..] += map i in k + 1..N, j in 0..N { B[i, k] * A[k, j] };",
    "X[k + 1..] ^= map i in k + 1..N { B[i, k] * X[k] };",
    "A = map i in 0..N, j in 0..N { if j > k && i >= j { A[i, j] - A[i, k] * A[j, k] } else { A[i, j] } };",
    "A[k.., k..] -= map i in k..N, j in k..N { A[i, k] * A[k, j] };",
];

/// The largest matrix, which takes the evaluator little time.
const MOST_SIZE: usize = 70;

impl Generator {
    pub fn triangular(&mut self) -> Typed {
        let (plane, of, name) = (self.plane(), self.integer_type(), self.name("solved"));
        let start = self.array_of(&of.into(), &plane);
        let steps = match self.rng.u32(..5) {
            0 | 1 => self.pick(&REDUCTIONS).into(),
            2 => format!("{}\n{}", self.pick(&REDUCTIONS), self.pick(&REDUCTIONS)),
            _ => format!("{}\n{}", self.pick(&AT_PIVOTS), self.pick(&UPDATES)),
        };
        let (height, width, first) = (&plane[0].text, &plane[1].text, self.pick(&[0, 0, 1, 3]));
        let mut size = format!("min({height}, {width})");
        // A matrix that is known to be small gets no blocked form.
        if plane[0].most.min(plane[1].most) > MOST_SIZE {
            size = format!("min({size}, {MOST_SIZE})");
        }
        let mut text = format!(
            "let B = map i in 0..N, j in 0..N {{ G[i, j] }}; var A = B; var X = map i in 0..N {{ B[i, 0] }};
            for k in {first}..N {{\n{steps}\n}}"
        );
        let mut result = String::from("if max(i, j) < N { A[i, j] + X[i] } else { G[i, j] }");
        for letter in ['A', 'B', 'G', 'N', 'X'] {
            for piece in [&mut text, &mut result] {
                *piece = piece.replace(letter, &format!("{name}_{}", letter.to_ascii_lowercase()));
            }
        }
        let text = format!(
            "{{ let {name}_g = {start}; let {name}_n = {size};\n{text}
            map i in 0..{height}, j in 0..{width} {{ {result} }} }}"
        );
        (text, Type::from(of).array(&plane))
    }
}
