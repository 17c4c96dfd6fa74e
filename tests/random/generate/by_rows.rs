//! Several stages that go along the rows of a matrix, with totals of its rows and columns, and loops around them.

use super::Generator;
use super::steps::Typed;
use super::types::Type;

/// Elements of the matrices `A` and `B`, and of the totals `R` of their rows, for the indices `i` and `j`.
const READS: [&str; 9] = [
    "A[i, j]",
    "A[i, j]",
    "B[i, j]",
    "R[i]",
    "A[i, W - 1 - j]",
    "B[i, (j + 3) % W]",
    "A[i, i64(u8(B[i, j])) % W]",
    "if j > 0 { B[i, j - 1] } else { 1 }",
    "T(j) ^ T(i)",
];

impl Generator {
    pub fn stages_of_rows(&mut self) -> Typed {
        let (plane, of) = (self.plane(), self.integer_type());
        let start = self.over(&plane, |generator| generator.scalar(of, 1));
        let may_loop = self.affords(plane[0].most * plane[1].most * 6);
        let stages: String = (0..self.rng.u32(2..6)).map(|_| self.stage_of_rows(may_loop)).collect();
        let mut text = format!(
            "var B = A; var R = map i in 0..H {{ T(i) }}; var C = map j in 0..W {{ T(j) }}; var S = T(1);
            {stages}map i in 0..H, j in 0..W {{ A[i, j] + (B[i, j] ^ R[i]) * 3 + C[j] - S }}"
        );
        let name = self.name("rows");
        for letter in ['A', 'B', 'R', 'C', 'S'] {
            text = text.replace(letter, &format!("{name}_{}", letter.to_ascii_lowercase()));
        }
        let text = text.replace('H', &plane[0].text).replace('W', &plane[1].text).replace('T', of.name());
        (format!("{{ var {name}_a = map {start};\n{text} }}"), Type::from(of).array(&plane))
    }

    fn stage_of_rows(&mut self, may_loop: bool) -> String {
        let (value, operator) = (self.mixture(&READS), self.pick(&["+", "+", "max", "^"]));
        let map = format!("map i in 0..H, j in 0..W {{ {value} }}");
        match self.rng.u32(..if may_loop { 12 } else { 9 }) {
            0 | 1 => format!("(A, B) = ({map}, A);\n"),
            2 => format!("B = {map};\n"),
            3..=5 => format!("R = map i in 0..H {{ R[i] + reduce({operator}) j in 0..W {{ {value} }} }};\n"),
            6 | 7 => format!("C = map j in 0..W {{ C[j] - reduce({operator}) i in 0..H {{ {value} }} }};\n"),
            8 => format!("S += reduce({operator}) i in 0..H, j in 0..W {{ {value} }};\n"),
            9 => format!("for _ in 0..min(W, 3) {{ (A, B) = ({map}, A); }}\n"),
            10 => format!("{{ var gap = 1; while gap < min(W, 20) {{ A = {map}; gap *= 4; }} }}\n"),
            _ => format!("for t in 0..min(H, 3) {{ B = {map}; if t == W % 3 {{ break; }} (A, B) = (B, A); }}\n"),
        }
    }
}
