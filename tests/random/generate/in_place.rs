//! Loops that change a matrix a part at a time, spelt as whole maps or as assignments to its elements.

use super::Generator;
use super::steps::Typed;
use super::types::Type;

/// Conditions on the indices `i` and `j` in turn `k` of a loop. `H` and `W` stand for the sizes.
const PARTS: [&str; 16] = [
    "i == k",
    "j == k",
    "i > k",
    "j > k",
    "j <= k + 1",
    "i != k",
    "i == j",
    "j <= i",
    "i + j == 3 * k",
    "j - i == k - 1",
    "i == 0",
    "j == W - 1",
    "i >= H - 2",
    "max(i, j) < k + 9",
    "abs(j - k) < 2",
    "i == pivot",
];

/// Elements of the matrix `A` that are in bounds wherever `i`, `j` and `k` are.
const READS: [&str; 10] = [
    "A[i, j]",
    "A[i, j]",
    "A[i, k]",
    "A[k, j]",
    "A[k, k]",
    "A[H - 1 - i, j]",
    "if i > 0 { A[i - 1, j] } else { 1 }",
    "if j + 1 < W { A[i, j + 1] } else { 2 }",
    "if i > 0 && j > 0 { A[i - 1, j - 1] } else { 3 }",
    "reduce(+) p in 0..k { A[i, p] }",
];

/// Boundary conditions, in both spellings, for a matrix with at least three rows and columns.
const BOUNDARIES: [&str; 10] = [
    "A[0] = A[1];",
    "A[H - 1] = A[1];",
    "A[.., W - 1] = A[.., W - 2];",
    "A[.., 0] = 7;",
    "A[1..H - 1, 0] = map i in 1..H - 1 { 1 - A[i, 1] };",
    "A[.., W - 2..] = map i in 0..H, j in 0..2 { A[i, j] + 1 };",
    "A[H - 1, 0] = A[H - 2, 1];",
    "A = map i in 0..H, j in 0..W { if j == 0 { A[i, W - 2] } else { A[i, j] } };",
    "A = map i in 0..H, j in 0..W { if i == H - 1 { A[i - 1, j] * 3 } else { A[i, j] } };",
    "A = map i in 0..H, j in 0..W { if i == 0 || j == W - 1 { 2 } else { A[i, j] } };",
];

/// A loop over more columns would take the evaluator too long.
const MOST_SWEPT_COLUMNS: usize = 300;

impl Generator {
    pub fn swept(&mut self) -> Typed {
        let (plane, of, name) = (self.plane(), self.integer_type(), self.name("swept"));
        let start = self.over(&plane, |generator| generator.scalar(of, 1));
        let (step, least_size): (fn(&mut Self) -> String, _) = match self.rng.u32(..5) {
            0 => (Self::assigned_elements, 1),
            1 => (Self::relaxed, 3),
            _ => (Self::changed_part, 1),
        };
        let steps: String = (0..self.rng.u32(1..4)).map(|_| step(self)).collect();
        let turns = if self.affords(plane[0].most * plane[1].most * 4) { 6 } else { 2 };
        let pivot = "i64(i8(reduce(^) i in 0..H, j in 0..min(W, 1) { A[i, j] }) % 5)";
        let mut sweep =
            format!("let pivot = {pivot};\nfor k in 0..min(min(H, W) / {least_size}, {turns}) {{\n{steps}}}");
        if plane[1].most <= MOST_SWEPT_COLUMNS && self.chance(30) {
            sweep += &self.column_sweep();
        }
        let sweep = sweep.replace('A', &name).replace('H', &plane[0].text).replace('W', &plane[1].text);
        (format!("{{ var {name} = map {start};\n{sweep}\n{name} }}"), Type::from(of).array(&plane))
    }

    /// A recurrence along all rows at once, or along all but the first.
    fn column_sweep(&mut self) -> String {
        let (column, before) = self.pick(&[("k", "k - 1"), ("W - 1 - k", "W - k")]);
        let value = format!("A[i, {column}] {} A[i, {before}] * 3", self.pick(&["+", "^"]));
        let update = match self.rng.u32(..3) {
            0 => format!("A[.., {column}] = map i in 0..H {{ {value} }};"),
            1 => format!("A[min(H, 1).., {column}] = map i in min(H, 1)..H {{ {value} }};"),
            _ => format!("A = map i in 0..H, j in 0..W {{ if j == {column} {{ {value} }} else {{ A[i, j] }} }};"),
        };
        format!("\nfor k in 1..W {{ {update} }}")
    }

    fn part(&mut self) -> String {
        match self.pick(&["", "&&", "&&", "||"]) {
            "" => self.pick(&PARTS).into(),
            operator => format!("{} {operator} {}", self.pick(&PARTS), self.pick(&PARTS)),
        }
    }

    fn changed_part(&mut self) -> String {
        let (part, value) = (self.part(), self.mixture(&READS));
        let element = match self.rng.u32(..8) {
            0 | 1 => format!("if !({part}) {{ A[i, j] }} else {{ {value} }}"),
            2 => format!(
                "if {part} {{ {value} }} else if {} {{ {} }} else {{ A[i, j] }}",
                self.part(),
                self.mixture(&READS)
            ),
            3 => value,
            _ => format!("if {part} {{ {value} }} else {{ A[i, j] }}"),
        };
        format!("A = map i in 0..H, j in 0..W {{ {element} }};\n")
    }

    /// A stencil, and then its boundary conditions.
    fn relaxed(&mut self) -> String {
        let value = format!("({}) - A[H - 1 - i, j] + A[i, (j + 1) % W]", self.pick(&READS[..9]));
        let mut text = if self.chance(50) {
            format!("A = map i in 0..H, j in 0..W {{ {value} }};\n")
        } else {
            format!("A[1..H - 1, 1..W] = map i in 1..H - 1, j in 1..W {{ {value} }};\n")
        };
        for _ in 0..self.rng.u32(..5) {
            text += self.pick(&BOUNDARIES);
            text.push('\n');
        }
        text
    }

    fn assigned_elements(&mut self) -> String {
        let value = self.mixture(&READS);
        match self.rng.u32(..4) {
            0 => format!("{{ let (i, j) = (k, W - 1 - k); A[i, j] = {value}; }}\n"),
            1 => format!("{{ let i = k; A[i, ..min(W, 3)] = map j in 0..min(W, 3) {{ {value} }}; }}\n"),
            2 => format!("for j in 0..min(W, 20) {{ let i = k; if {} {{ A[i, j] = {value}; }} }}\n", self.part()),
            _ => format!("for i in 0..min(H, 20) {{ let j = k; A[i, j] += {value}; }}\n"),
        }
    }
}
