//! Loops of the host that carry arrays and scalars, and may end at a turn that data choose.

use super::Generator;
use super::steps::Typed;
use super::types::Type;

/// Elements of the arrays `A` and `B` of length `N`, the scalar `S` that the device computes, and the turn `K`.
const READS: [&str; 9] = ["A[i]", "A[i]", "A[i]", "B[i]", "B[i]", "A[N - 1 - i]", "B[(i + 1) % N]", "S", "T(K) + T(i)"];

/// Statements with no other inside them. Each `@` is a value for the index `i`.
const STATEMENTS: [&str; 20] = [
    "A = map i in 0..N { @ };",
    "A = map i in 0..N { @ };",
    "B = map i in 0..N { B[i] + @ };",
    "(A, B) = (map i in 0..N { @ }, A);",
    "(A, B) = map i in 0..N { (@, @) };",
    "(A, B) = (B, A);",
    "B = A;",
    "S = S * 3 + reduce(+) i in 0..N { @ };",
    "A = map i in 0..N { @ }; S += reduce(^) i in 0..N { A[i] * B[i] };",
    "if N > 0 { S += A[i64(K) % N]; }",
    "if N > 0 { A[i64(u8(S)) % N] = S; }",
    "A[..N / 2] += B[N - N / 2..];",
    "A = map i in 0..N { if i == i64(K) { @ } else { A[i] } };",
    "for i in 1..min(N, 40) { A[i] += A[i - 1] ^ @; }",
    "B = scan(+) i in 0..N { @ };",
    "A = scatter(A, +) i in 0..min(N, 20) { (u8(B[i]), @) };",
    "let bins = hist(N, max) i in 0..min(N, 30) { (u8(B[i]), @) }; A = map i in 0..N { max(A[i], bins[i]) };",
    "let kept = filter i in 0..N { (u8(@) % 3 == 0, @) }; S += reduce(+) j in 0..len(kept) { kept[j] * S } + T(len(kept));",
    "let kept = filter i in 0..N { (u8(@) > 9, (i, @)) }; A = scatter(A) j in 0..len(kept) { (N - 1 - kept[j].0, kept[j].1) };",
    "let kept = filter i in 0..N { (u8(@) < 99, @) }; var part = map j in 0..len(kept) { kept[j] * 3 };
    for j in 1..min(len(part), 9) { part[j] += part[j - 1]; } B[..len(part)] = part;",
];

/// Conditions that hold now and then.
const RARELY: [&str; 4] = [
    "u8(S) % 7 == 3",
    "u8(reduce(+) i in 0..N { @ }) % 5 == 0",
    "u8(reduce(^) i in 0..N { A[i] } + S) % 11 == 1",
    "K == 5",
];

impl Generator {
    pub fn iterations(&mut self) -> Typed {
        let (line, of, name) = ([self.scope.sizes[0].clone()], self.integer_type(), self.name("iterated"));
        let start = self.array_of(&of.into(), &line);
        let turns = if self.affords(line[0].most * 20) { self.pick(&[3, 12, 20]) } else { 3 };
        let mut text = format!(
            "var B = A; var S = T(1); var K = 0i32;\n{}map i in 0..N {{ A[i] + B[i] * 3 + S + T(K) }}",
            self.host_loop(turns, 1)
        );
        while text.contains('@') {
            text = text.replacen('@', &format!("({})", self.mixture(&READS)), 1);
        }
        for letter in ['A', 'B', 'S', 'K'] {
            text = text.replace(letter, &format!("{name}_{}", letter.to_ascii_lowercase()));
        }
        let text = text.replace('N', &line[0].text).replace('T', of.name());
        (format!("{{ var {name}_a = {start};\n{text} }}"), Type::from(of).array(&line))
    }

    /// A loop that ends by the time that `K` has grown by `turns`, not counting the turns of loops inside it.
    fn host_loop(&mut self, turns: u32, depth: u32) -> String {
        let body: String = (0..self.rng.u32(1..3 + 2 * depth)).map(|_| self.host_statement(depth)).collect();
        let (last, ends) = (self.name("last"), self.pick(&RARELY));
        let head = match self.rng.u32(..3) {
            0 => format!("let {last} = K + {turns};\nwhile K < {last} && !({ends})"),
            _ => format!("for _ in 0..{turns}"),
        };
        format!("{head} {{\nK += 1;\n{body}}}\n")
    }

    fn host_statement(&mut self, depth: u32) -> String {
        let (plain, condition) = (self.pick(&STATEMENTS), self.pick(&RARELY));
        match self.rng.u32(..16) {
            0 | 1 => format!("if {condition} {{ break; }}\n"),
            2 => format!("if {condition} {{ {plain} {}; }}\n", self.pick(&["break", "continue"])),
            3 => format!("if {condition} {{ {plain} }}\n"),
            4 if depth > 0 => self.host_loop(2, depth - 1),
            _ => format!("{plain}\n"),
        }
    }
}
