//! Uneven work: the nodes around particles, chained ranges, ranges of neighbours, and searches.

use cltailor::codegen::ScalarType::{I32, I64};

use super::Generator;
use super::steps::Typed;
use super::types::{Size, Type};

/// The most elements, so that the evaluator is soon done with their ranges.
const MOST_ELEMENTS: usize = 600;

/// The ranges after a particle's own.
const WINDOWS: [&str; 4] =
    ["i in 0..3, j in 0..3", "i in 0..2, j in 0..2", "i in -1..2, j in 0..1", "i in 0..8, j in 0..8"];
/// Values for the particle `p`, and the node at `i` and `j`.
const NODE_READS: [&str; 4] = ["A[p]", "A[L - 1 - p] * T(i)", "[A[p], T(5), A[0]][j % 3]", "T(i - j)"];

/// The ranges of the row `r`. `S` has the bounds, which ascend or not.
const ROWS: [&str; 4] = [
    "k in i64(S[r])..i64(S[r + 1])",
    "k in (if r == 0 { 0 } else { i64(S[r - 1]) })..i64(S[r])",
    "k in i64(S[i64(u8(A[r])) % L])..i64(S[r])",
    "near in max(r - 1, 0)..min(r + 2, L), k in i64(S[near])..i64(S[near + 1])",
];
/// Operands for the index `k` of a list `V` of pairs. The last depends on the row too.
const LIST_READS: [&str; 5] =
    ["V[k, 0]", "V[k, 1]", "A[i64(u8(V[k, 1])) % L]", "T(k)", "(if k != r { V[k, 0] } else { A[r] })"];

impl Generator {
    pub fn uneven(&mut self) -> Typed {
        let (line, of, name) = ([self.scope.sizes[0].clone()], self.integer_type(), self.name("uneven"));
        let whole = self.array_of(&of.into(), &line);
        let (text, sizes) = match self.rng.u32(..4) {
            0 => self.deposit(),
            kind => {
                let element = if kind == 1 { self.search() } else { self.rows_of_list() };
                let text = format!("let Y = {element}; map r in 0..N {{ if r < L {{ Y[r] }} else {{ A[r] }} }}");
                (text, line.to_vec())
            }
        };
        let mut text = format!("let L = min(N, {MOST_ELEMENTS});\n{text}");
        for letter in ['A', 'L', 'S', 'V', 'Y'] {
            text = text.replace(letter, &format!("{name}_{}", letter.to_ascii_lowercase()));
        }
        let text = text.replace('T', of.name()).replace('N', &line[0].text);
        (format!("{{ let {name}_a = {whole};\n{text} }}"), Type::from(of).array(&sizes))
    }

    fn deposit(&mut self) -> (String, Vec<Size>) {
        let (bins, members) = (self.pick(&[5, 200, 3000]), self.pick(&[1, 2, 3, 5]));
        let values = Vec::from_iter((0..members).map(|_| self.mixture(&NODE_READS))).join(", ");
        let (operator, window) = (self.pick(&["+", "+", "min", "^"]), self.pick(&WINDOWS));
        let bin = format!("(i64(u16(A[p])) + 17 * i + j) % {} - 2", bins + 4);
        let text = format!("hist({bins}, {operator}) p in 0..L, {window} {{ ({bin}, [{values}]) }}");
        (text, vec![Size::constant(bins), Size::constant(members)])
    }

    fn rows_of_list(&mut self) -> String {
        let bound = if self.integers.contains(&I64) && self.chance(40) { I64 } else { I32 };
        let (mean, wobble) = (self.pick(&[1, 5, 20]), self.pick(&[1, 4, 40]));
        let (operator, ranges) = (self.pick(&["+", "+", "max", "^"]), self.pick(&ROWS));
        let reads = LIST_READS.len() - usize::from(self.chance(70));
        let operand = self.mixture(&LIST_READS[..reads]);
        let mut total = format!("reduce({operator}) {ranges} {{ {operand} }}");
        if self.chance(25) {
            let turn = self.pick(&["@", "if turn != r % 3 { @ } else { T(0) }"]).replace('@', &total);
            total = format!("reduce({operator}) turn in 0..2 + r % 2 {{ {} }}", turn.replace("T(k)", "T(k + turn)"));
        }
        // A scan keeps the bounds and the list in memory, where a map would be fused.
        format!(
            "{{ let S = scan(+) r in 0..L + 1 {{ {bound}({mean} + (r + 1) * 7 % {wobble} - r * 7 % {wobble}) }};
            let V = scan(+) k in 0..(L + 1) * {mean} + {wobble}, c in 0..2 along k {{ T(k ^ c) }};
            map r in 0..L {{ {total} }} }}"
        )
    }

    fn search(&mut self) -> String {
        let key = self.pick(&["A[r]", "T(r / 8)", "A[r / 32]"]);
        let table = self.pick(&["A[middle]", "T(middle) + (A[middle] & 1)"]);
        format!(
            "map r in 0..L {{
                var (low, high) = (0i32, i32(L));
                while low < high {{
                    let middle = i64(low + (high - low) / 2);
                    if {table} <= {key} {{ low = i32(middle) + 1; }} else {{ high = i32(middle); }}
                }}
                T(low)
            }}"
        )
    }
}
