//! Ranges of every kind: shifted, with a step, dependent on earlier indices, and scanned along.

use cltailor::codegen::ScalarType::*;

use super::Generator;
use super::steps::Typed;
use super::types::{Size, Type, list};

/// A range with `size` indices, and the statement that numbers them from 0 in its body.
pub struct Walk {
    pub range: String,
    pub renumbering: String,
}

impl Generator {
    pub fn walk(&mut self, index: &str, size: &Size) -> Walk {
        let (start, step) = (self.pick(&[-2, 1, 16]), self.pick(&[2, 3, -2]));
        let (range, number) = match self.rng.u32(..20) {
            0 | 1 => (format!("{start}..{size} + {start}"), format!("{index} - {start}")),
            2 => (format!("{size} - 1..-1 by -1"), format!("{size} - 1 - {index}")),
            // The checker takes only such a count for a constant, or for the same as another.
            3 if size.is_constant() => {
                (format!("{start}..{start} + {step} * {size} by {step}"), format!("({index} - {start}) / {step}"))
            }
            _ => return Walk { range: format!("{index} in 0..{size}"), renumbering: String::new() },
        };
        Walk { range: format!("{index} in {range}"), renumbering: format!("let {index} = {number};\n") }
    }

    /// Ranges, and a body in which their indices are at hand.
    pub fn over(&mut self, sizes: &[Size], body: impl FnOnce(&mut Self) -> String) -> String {
        self.over_along(sizes, None, body)
    }

    fn over_along(&mut self, sizes: &[Size], along: Option<usize>, body: impl FnOnce(&mut Self) -> String) -> String {
        self.in_body(|generator| {
            let (mut ranges, mut prologue, mut suffix) = (Vec::new(), String::new(), String::new());
            for (position, size) in sizes.iter().enumerate() {
                let index = generator.name("i");
                let Walk { range, renumbering } = generator.walk(&index, size);
                ranges.push(range);
                prologue += &renumbering;
                if along == Some(position) {
                    suffix = format!(" along {index}");
                }
                generator.enter_range(index, size);
            }
            format!("{}{suffix} {{\n{prologue}{}\n}}", list(ranges.into_iter()), body(generator))
        })
    }

    fn in_body(&mut self, generate: impl FnOnce(&mut Self) -> String) -> String {
        self.scoped(|generator| {
            generator.scope.on_host = false;
            generator.scope.sources.iter_mut().for_each(|source| source.mutable = false);
            generate(generator)
        })
    }

    fn enter_range(&mut self, index: String, size: &Size) {
        self.scope.turns *= size.most.max(1);
        self.scope.indices.push((index, size.clone()));
    }

    /// A `scan` over several ranges, or a `map` of such.
    pub fn scan_along(&mut self, sizes: &[Size]) -> Typed {
        let (outer, own) = sizes.split_at(usize::from(sizes.len() > 2 && self.chance(50)));
        let along = self.rng.usize(..own.len());
        let fold = self.fold(own[along].most, false);
        let scan = |generator: &mut Self| {
            let body = generator.over_along(own, Some(along), |generator| {
                let depth = generator.depth();
                generator.statements_and(depth, |generator| generator.folded_value(&fold, depth))
            });
            format!("scan({}) {body}", fold.operator)
        };
        let text = if outer.is_empty() { scan(self) } else { format!("map {}", self.over(outer, scan)) };
        (text, fold.result.array(sizes))
    }

    /// Some of the indices `0..size`, which the innermost index and data choose.
    fn dependent_range(&mut self, size: &Size) -> String {
        let (earlier, data) = (self.last_index(), self.scalar(U8, 1));
        match self.rng.u32(..7) {
            0 => format!("0..min({earlier}, {size})"),
            1 => format!("{earlier} + 1..{size}"),
            2 => format!("min({earlier}, {size} - 1)..-1 by -2"),
            3 => format!("{earlier} % 3..{size} by {earlier} % 5 + 1"),
            4 => format!("0..if {earlier} % 37 == 5 {{ {size} }} else {{ 0 }}"),
            5 => format!("{earlier} % 2..min(i64(reduce(max) _ in 0..3 {{ {data} }}), {size})"),
            _ => format!("{earlier} % 4..min(i64({data} % 9), {size})"),
        }
    }

    /// Ranges of which at least one depends on the one before it, and a body.
    fn dependent(&mut self, sizes: &[Size], tail: impl FnOnce(&mut Self, u32) -> String) -> String {
        self.in_body(|generator| {
            let certain = generator.rng.usize(1..sizes.len());
            let mut ranges = Vec::new();
            for (position, size) in sizes.iter().enumerate() {
                let depends = position == certain || (position > 0 && generator.chance(50));
                let range = if depends { generator.dependent_range(size) } else { format!("0..{size}") };
                let index = generator.name("i");
                ranges.push(format!("{index} in {range}"));
                generator.enter_range(index, size);
            }
            let depth = generator.depth();
            let body = generator.statements_and(depth, |generator| tail(generator, depth));
            format!("{} {{\n{body}\n}}", list(ranges.into_iter()))
        })
    }

    pub fn over_dependent_ranges(&mut self, sizes: &[Size]) -> Typed {
        let most = sizes.iter().map(|size| size.most).product();
        let bins = Size::constant(self.pick(&[7, 300]));
        match self.rng.u32(..6) {
            0 => {
                let fold = self.fold(most, false);
                let rest = self.dependent(sizes, |generator, depth| generator.folded_value(&fold, depth));
                (format!("reduce({}) {rest}", fold.operator), fold.result)
            }
            1 => {
                let fold = self.fold(most, true);
                let rest = self.dependent(sizes, |generator, depth| {
                    format!("(i64({}), {})", generator.scalar(U8, depth), generator.folded_value(&fold, depth))
                });
                (format!("hist({bins}, {}) {rest}", fold.operator), fold.result.array(&[bins]))
            }
            2 => {
                let rest = self.dependent(sizes, |generator, depth| {
                    format!("let to = {}; (i64(to), i32(to) + 1)", generator.scalar(U8, depth))
                });
                (format!("scatter(map _ in 0..{bins} {{ 0i32 }}) {rest}"), Type::from(I32).array(&[bins]))
            }
            kind => {
                let (keyword, lead) = if kind == 3 { ("sort", I16) } else { ("filter", Bool) };
                let element = self.element_type();
                let rest = self.dependent(sizes, |generator, depth| {
                    format!("({}, {})", generator.scalar(lead, depth), generator.value(&element, depth))
                });
                (format!("{keyword} {rest}"), element.array(&[Size { text: "_".into(), most }]))
            }
        }
    }

    /// A loop that makes an array of another size in each turn, and folds it into a new variable.
    pub fn growing_arrays(&mut self, depth: u32) -> String {
        let (of, most) = (self.integer_type(), Size::constant(self.pick(&[3, 8])));
        let size = self.scope.sizes.iter().find(|size| size.most <= 20).cloned().unwrap_or(most);
        let (total, turn, index) = (self.name("total"), self.name("k"), self.name("i"));
        let Walk { range, renumbering } = self.walk(&turn, &size);
        let element = self.in_body(|generator| {
            generator.enter_range(turn.clone(), &size);
            generator.enter_range(index.clone(), &size);
            generator.scalar(of, depth.min(1))
        });
        let keyword = self.pick(&["map", "map", "scan(+)"]);
        let part = self.pick(&[format!("0..{turn}"), format!("{turn}..{size}"), format!("{turn}..-1 by -2")]);
        let value = format!(
            "{{ var {total} = {of}(1);\nfor {range} {{\n{renumbering}
            let part = {keyword} {index} in {part} {{ {element} }};
            for at in 0..len(part) {{ {total} = {total} * 3 + part[at] * part[len(part) - 1 - at]; }} }}\n{total} }}"
        );
        self.declaration(&of.into(), &value, false)
    }
}
