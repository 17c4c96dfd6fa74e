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

impl Generator {
    pub fn swept(&mut self) -> Typed {
        let (plane, of, name) = (self.plane(), self.integer_type(), self.name("swept"));
        let start = self.over(&plane, |generator| generator.scalar(of, 1));
        let is_elementwise = self.chance(25);
        let steps: String = (0..self.rng.u32(1..4))
            .map(|_| if is_elementwise { self.assigned_elements() } else { self.changed_part() })
            .collect();
        let turns = if self.affords(plane[0].most * plane[1].most * 4) { 6 } else { 2 };
        let pivot = "i64(i8(reduce(^) i in 0..H, j in 0..min(W, 1) { A[i, j] }) % 5)";
        let sweep = format!("let pivot = {pivot};\nfor k in 0..min(min(H, W), {turns}) {{\n{steps}}}");
        let sweep = sweep.replace('A', &name).replace('H', &plane[0].text).replace('W', &plane[1].text);
        (format!("{{ var {name} = map {start};\n{sweep}\n{name} }}"), Type::from(of).array(&plane))
    }

    fn combination(&mut self) -> String {
        format!("({}) * 3 {} ({})", self.pick(&READS), self.pick(&["+", "-", "^"]), self.pick(&READS))
    }

    fn part(&mut self) -> String {
        match self.pick(&["", "&&", "&&", "||"]) {
            "" => self.pick(&PARTS).into(),
            operator => format!("{} {operator} {}", self.pick(&PARTS), self.pick(&PARTS)),
        }
    }

    fn changed_part(&mut self) -> String {
        let (part, value) = (self.part(), self.combination());
        let element = match self.rng.u32(..8) {
            0 | 1 => format!("if !({part}) {{ A[i, j] }} else {{ {value} }}"),
            2 => format!(
                "if {part} {{ {value} }} else if {} {{ {} }} else {{ A[i, j] }}",
                self.part(),
                self.combination()
            ),
            3 => value,
            _ => format!("if {part} {{ {value} }} else {{ A[i, j] }}"),
        };
        format!("A = map i in 0..H, j in 0..W {{ {element} }};\n")
    }

    fn assigned_elements(&mut self) -> String {
        let value = self.combination();
        match self.rng.u32(..4) {
            0 => format!("{{ let (i, j) = (k, W - 1 - k); A[i, j] = {value}; }}\n"),
            1 => format!("{{ let i = k; A[i, ..min(W, 3)] = map j in 0..min(W, 3) {{ {value} }}; }}\n"),
            2 => format!("for j in 0..min(W, 20) {{ let i = k; if {} {{ A[i, j] = {value}; }} }}\n", self.part()),
            _ => format!("for i in 0..min(H, 20) {{ let j = k; A[i, j] += {value}; }}\n"),
        }
    }
}
