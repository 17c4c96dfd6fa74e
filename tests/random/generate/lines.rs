//! Steps that work along the lines of a plane: recurrences over private rows, scans of columns, and rank filters.

use cltailor::codegen::ScalarType;

use super::Generator;
use super::steps::Typed;
use super::types::{Size, Type};

impl Generator {
    pub fn along_lines(&mut self) -> Typed {
        let of = self.integer_type();
        let image = self.input("image", of.into(), &self.plane());
        match self.rng.u32(..5) {
            0 => self.columns_turned_back(&image, of),
            1 => self.rank_filter(&image, of),
            _ => self.recurrences(&image, of),
        }
    }

    /// For each row or each column, loops that replace the elements of one or two private rows in order.
    fn recurrences(&mut self, image: &str, of: ScalarType) -> Typed {
        let mut plane = self.plane();
        let mut element = format!("{image}[line, @]");
        if self.chance(50) {
            plane.reverse();
            element = format!("{image}[@, line]");
        }
        let [lines, n] = &plane;
        let at = |index: &str| element.replace('@', index);
        let other = self.pick(&["own".into(), format!("map k in 0..{n} {{ {of}(k) }}")]);
        let mut text = format!("var own = map k in 0..{n} {{ {} }};\nvar other = {other};\n", at("k"));
        text += &format!("var total = {of}(line);\n");
        for _ in 0..self.rng.u32(1..4) {
            text += &self.sweep(n, &at("k"));
        }
        let (value, sizes) = match self.rng.u32(..4) {
            0 => (format!("reduce(^) k in 0..{n} {{ own[k] + other[k] }} + total"), &plane[..1]),
            1 => (format!("map k in 0..{n} {{ own[k] - other[{n} - 1 - k] + total }}"), &plane[..]),
            _ => ("own".into(), &plane[..]),
        };
        (format!("map line in 0..{lines} {{\n{text}{value}\n}}"), Type::from(of).array(sizes))
    }

    fn sweep(&mut self, n: &Size, element: &str) -> String {
        let (before, after) = (self.rng.u32(..4), self.rng.u32(..3));
        let head = match self.rng.u32(..3) {
            0 => format!("for k in {n} - {after} - 1..{before} - 1 by -1 {{"),
            1 => format!("for t in {after}..{n} - {before} {{ let k = {n} - 1 - t;"),
            _ => format!("for k in {before}..{n} - {after} {{"),
        };
        let (back, on) = (self.rng.u32(..=before), self.rng.u32(..=after));
        let statements = [
            format!("own[k] = own[k - {back}] * 3 + own[k + {on}];"),
            format!("own[k] += own[k - {before}] ^ {element};"),
            format!("other[k] = other[k + {after}] + own[k - {back}] + total;"),
            format!("total = total * 5 + own[k + {on}];"),
            format!("total += if total > 9 {{ {element} }} else {{ 1 }};"),
            format!("if own[k - {back}] < own[k] {{ own[k] = own[k - {back}] + 1; }}"),
        ];
        let first = self.rng.usize(..2);
        let rest: String = statements[2..].iter().filter(|_| self.chance(25)).cloned().collect();
        let text = format!("{head} {} {rest} }}\n", statements[first]);
        match self.rng.u32(..6) {
            0 => format!("for _ in 0..line % 3 {{ {text} }}\n"),
            1 => format!("if line % 3 == 1 {{ {text} }}\n"),
            _ => text,
        }
    }

    fn columns_turned_back(&mut self, image: &str, of: ScalarType) -> Typed {
        let [h, w] = self.plane();
        let element = self.pick(&[
            "columns[x, y]".into(),
            format!("columns[x, y] - columns[max(x - 2, 0), min(y + 1, {h} - 1)]"),
            format!("columns[x, i64(u8({image}[y, x])) % (y + 1)]"),
        ]);
        let operator = self.pick(&["+", "max", "^"]);
        let text = format!(
            "{{ let columns = map x in 0..{w} {{ scan({operator}) y in 0..{h} {{ {image}[y, x] }} }};
            map y in 0..{h}, x in 0..{w} {{ {element} }} }}"
        );
        (text, Type::from(of).array(&[h, w]))
    }

    /// Rounds of exchanges over a window, which may be too few to put the element that is taken in its place.
    fn rank_filter(&mut self, image: &str, of: ScalarType) -> Typed {
        let ([h, w], columns) = (self.plane(), self.rng.u32(2..5));
        let count = 3 * columns;
        let (rounds, taken) = (self.rng.u32(2..count), self.rng.u32(..count));
        let exchange = self.pick(&[
            "(v[i], v[j]) = (min(v[i], v[j]), max(v[i], v[j]));",
            "if v[i] >= v[j] { (v[i], v[j]) = (v[j], v[i]); }",
        ]);
        let text = format!(
            "map y in 0..{h}, x in 0..{w} {{
                var v = map k in 0..{count} {{
                    {image}[clamp(y + k / {columns} - 1, 0, {h} - 1), min(x + k % {columns}, {w} - 1)]
                }};
                for i in 0..{rounds} {{ for j in i + 1..{count} {{ {exchange} }} }}
                v[{taken}] + v[{rounds} - 1]
            }}"
        );
        (text, Type::from(of).array(&[h, w]))
    }
}
