//! Seeded programs that mix indices near their bounds, wrapping arithmetic, nesting and chains of operations.

use super::{Random, compare};

struct Generator {
    random: Random,
    scalars: Vec<String>,
    /// Each 1-D array in scope, and whether it may be assigned.
    arrays: Vec<(String, bool)>,
    /// Scalars that are the same for every element of the present body.
    uniform: usize,
    bodies: usize,
    names: usize,
}

impl Generator {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn array(&mut self) -> String {
        let recent = self.arrays.len().saturating_sub(self.random.pick(&[1, 2, 9]));
        self.random.pick(&self.arrays[recent..]).0
    }

    fn leaf(&mut self) -> String {
        match self.random.below(16) {
            0..3 => self.random.pick(&["0", "1", "1", "2", "3", "(-1)"]).into(),
            3 => self.random.pick(&["9223372036854775807", "(k << 62)", "(k + 9223372036854775805)", "255"]).into(),
            4..11 => self.scalars[self.scalars.len() - 1 - self.random.below(2) as usize].clone(),
            _ => self.random.pick(&self.scalars),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        match self.random.below(if depth == 0 { 1 } else { 4 }) {
            0 | 1 => format!(
                "({} {} {})",
                self.scalar(depth.min(1)),
                self.random.pick(&["<", "<=", ">", ">=", "==", "!="]),
                self.scalar(depth.min(1))
            ),
            2 => format!(
                "({} {} {})",
                self.condition(depth - 1),
                self.random.pick(&["&&", "||"]),
                self.condition(depth - 1)
            ),
            _ => format!("!{}", self.condition(depth - 1)),
        }
    }

    /// A load that is mostly, but not always, guarded well enough.
    fn load(&mut self, depth: u32) -> String {
        let (array, index, at) = (self.array(), self.scalar(depth), self.name());
        let [low, high, shift] = [(); 3].map(|()| self.random.pick(&["", "", "", "", " + 1", " - 1"]));
        match self.random.below(12) {
            0..4 => format!(
                "({{ let {at} = {index}; if {at}{low} >= 0 && {at}{high} < len({array}) {{ {array}[{at}{shift}] }} else {{ 7 }} }})"
            ),
            4 | 5 => format!(
                "(if len({array}) > 0 {{ {array}[clamp({index}, 0{low}, len({array}) - 1{high})] }} else {{ 5 }})"
            ),
            6 => format!("(if len({array}) > 0{low} {{ {array}[abs({index}) % len({array})] }} else {{ 5 }})"),
            7 => format!(
                "(if n > 0 && w > 0 {{ m[clamp({index}, 0, n - 1), clamp({}, 0, w - 1)] }} else {{ 1 }})",
                self.leaf()
            ),
            _ => format!("{array}[{}]", self.scalars[self.scalars.len() - 1]),
        }
    }

    fn range(&mut self, is_uniform: bool) -> String {
        let scalars = self.scalars.clone();
        if is_uniform && self.bodies > 0 {
            self.scalars.truncate(self.uniform);
        }
        let range = match self.random.below(12) {
            0..4 => "0..n".into(),
            4..7 => format!("0..len({})", self.array()),
            7 => self.random.pick(&["1..n - 1", "0..n / 2", "0..w", "0..n / k"]).into(),
            8 | 9 => self.random.pick(&["0..3", "-1..2", "0..2"]).into(),
            _ => format!("clamp({}, -1, 2)..clamp({} - {}, -2, 5)", self.leaf(), self.leaf(), self.leaf()),
        };
        self.scalars = scalars;
        range
    }

    /// Statements and then what `value` gives, with a new scalar in scope.
    fn scope(&mut self, scalar: &str, depth: u32, value: impl FnOnce(&mut Self) -> String) -> String {
        let (scalars, arrays) = (self.scalars.len(), self.arrays.len());
        self.scalars.push(scalar.into());
        let statements: String =
            (0..self.random.below(u64::from(depth).max(1))).map(|_| self.statement(depth - 1)).collect();
        let text = format!("{{ {statements}{} }}", value(self));
        self.scalars.truncate(scalars);
        self.arrays.truncate(arrays);
        text
    }

    fn parallel(&mut self, keyword: &str, depth: u32, value: impl FnOnce(&mut Self) -> String) -> String {
        let (index, range, arrays) = (self.name(), self.range(!keyword.starts_with("reduce")), self.arrays.clone());
        self.arrays.iter_mut().for_each(|array| array.1 = false);
        if self.bodies == 0 {
            self.uniform = self.scalars.len();
        }
        self.bodies += 1;
        let body = self.scope(&index, depth, value);
        (self.bodies, self.arrays) = (self.bodies - 1, arrays);
        format!("({keyword} {index} in {range} {body})")
    }

    fn scalar(&mut self, depth: u32) -> String {
        let Some(less) = depth.checked_sub(1) else { return self.leaf() };
        match self.random.below(21) {
            18 | 19 => {
                let (of, operator) = (
                    self.random.pick(&["u8", "i8", "i32", "u64"]),
                    self.random.pick(&["+", "-", "*", ">>", "<<", "&"]),
                );
                let divisor = self.random.pick(&["", "", " / 2", " % 3", " % 4"]);
                format!("i64(({of}({}) {operator} {of}({})){divisor})", self.scalar(less), self.scalar(less))
            }
            20 => {
                let (rows, columns) =
                    (self.random.pick(&["0..n", "0..n / 2", "1..n"]), self.random.pick(&["0..w", "0..w", "0..w - 1"]));
                let nest = self.random.pick(&[(",", ""), ("{ reduce(+)", "}")]);
                format!("(reduce(+) r in {rows} {} c in {columns} {{ m[r, c] * {} }} {})", nest.0, self.leaf(), nest.1)
            }
            0..5 => format!(
                "({} {} {})",
                self.scalar(less),
                self.random.pick(&["+", "+", "-", "-", "*", "&", "|", "^", ">>", "<<"]),
                self.scalar(less)
            ),
            5 => format!(
                "({} {} {})",
                self.scalar(less),
                self.random.pick(&["/", "%"]),
                self.random.pick(&["2", "3", "4", "(-2)", "n", "(n + 1)"])
            ),
            6 | 7 => format!("{}({}, {})", self.random.pick(&["min", "max"]), self.scalar(less), self.scalar(less)),
            8 => format!(
                "i64({}({}))",
                self.random.pick(&["u8", "i8", "i32", "u64", "bool", "abs", "-"]),
                self.scalar(less)
            ),
            9 => format!("(if {} {{ {} }} else {{ {} }})", self.condition(less), self.scalar(less), self.scalar(less)),
            10 | 11 => {
                let keyword = self.random.pick(&["reduce(+)", "reduce(max)", "reduce(first, 0)"]);
                self.parallel(keyword, less, |this| this.scalar(less))
            }
            _ => self.load(less),
        }
    }

    fn vector(&mut self, depth: u32) -> String {
        let pair = |this: &mut Self| format!("({}, {})", this.scalar(depth), this.scalar(depth));
        match self.random.below(if self.bodies > 0 { 11 } else { 16 }) {
            0..8 => self.parallel("map", depth, |this| this.scalar(depth)),
            8 => self.parallel("scan(+)", depth, |this| this.scalar(depth)),
            9 | 10 => format!("[{}, {}, {}]", self.scalar(depth), self.leaf(), self.leaf()),
            11 => self.parallel("filter", depth, |this| format!("({}, {})", this.condition(depth), this.scalar(depth))),
            12 => self.parallel("hist(3, +)", depth, pair),
            13 => self.parallel("sort", depth, pair),
            14 => format!("(if {} {{ {} }} else {{ {} }})", self.condition(1), self.vector(depth), self.array()),
            _ => {
                let keyword = format!("scatter({})", self.array());
                self.parallel(&keyword, depth, pair)
            }
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        let (name, index) = (self.name(), self.name());
        let own = self.arrays.iter().rfind(|array| array.1).map(|array| array.0.clone());
        match (self.random.below(16), own) {
            (0, _) => format!("assert({} || k < 3, \"holds\");\n", self.condition(depth.min(1))),
            (1 | 2, Some(array)) if self.bodies > 0 => {
                let range = self.range(false);
                let assign = |this: &mut Self| {
                    format!(
                        "if {index} >= 0 && {index} < len({array}) {{ {array}[{index}] = {}; }}",
                        this.scalar(depth)
                    )
                };
                format!("for {index} in {range} {}\n", self.scope(&index, depth, assign))
            }
            (1 | 2, Some(array)) => format!(
                "for {index} in 0..k {}\n",
                self.scope(&index, depth, |this| format!("{array} = {};", this.vector(depth)))
            ),
            (7, _) => {
                let rows = self.parallel("map", depth, |this| format!("[{}, {}]", this.scalar(depth), this.leaf()));
                let (row, column) =
                    (self.random.pick(&["i", "i", "i / 2", "i + k"]), self.random.pick(&["0", "1", "i & 1", "k"]));
                self.arrays.push((name.clone(), true));
                format!("let t = {rows}; var {name} = map i in 0..len(t) {{ t[{row}, {column}] - t[i, 0] }};\n")
            }
            (3..7, _) => {
                let (first, range) = (self.leaf(), self.range(false));
                let text = match self.random.below(4) {
                    0 => format!(
                        "var {name} = {first}; for {index} in {range} {}\n",
                        self.scope(&index, depth, |this| format!("{name} += {};", this.scalar(depth)))
                    ),
                    1 => {
                        let (limit, step) =
                            self.random.pick(&[("< n", "+= 1"), ("<= n", "+= 2"), ("> 0", "-= 1"), (">= 0", "-= 1")]);
                        let body = self.scope(&name, depth, |this| {
                            format!("if {} {{ break; }} {name} {step};", this.condition(depth))
                        });
                        format!("var {name} = clamp({first}, -1, 6); while {name} {limit} {body}\n")
                    }
                    _ => format!("let {name} = {};\n", self.scalar(depth)),
                };
                self.scalars.push(name);
                text
            }
            _ => {
                let text = format!("var {name} = {};\n", self.vector(depth));
                self.arrays.push((name, true));
                text
            }
        }
    }
}

fn program(seed: u64) -> String {
    let (scalars, arrays) = (["w", "k", "n"].map(String::from).into(), vec![("x".into(), false), ("z".into(), false)]);
    let mut generator = Generator { random: Random(seed), scalars, arrays, uniform: 0, bodies: 0, names: 0 };
    let depth = 1 + seed as u32 % 3;
    let statements: String = (0..generator.random.below(6)).map(|_| generator.statement(depth)).collect();
    let table = match seed % 4 {
        0 => format!("map r in 0..n - {}, c in 0..w {{ m[r, c] + {} }}", seed / 4 % 2, generator.scalar(depth)),
        _ => generator.parallel("map", depth, |this| this.parallel("map", 1, |this| this.scalar(depth))),
    };
    format!(
        "fn first(a: i64, b: i64) -> i64 {{ if a != 0 {{ a }} else {{ b }} }}
        entry e(x: i64[n], z: i64[n], m: i64[n, w], k: i64) -> (a: i64[_], b: i64[_, _], c: i64) {{
        {statements}({}, {table}, {}) }}",
        generator.array(),
        generator.scalar(depth),
    )
}

#[test]
fn generated_programs_keep_their_meaning() {
    let programs = std::env::var("CLTAILOR_TEST_PROGRAMS").map_or(300, |count| count.parse().unwrap());
    (0..programs).for_each(|seed| _ = compare(&program(seed), true));
}
