//! Views. Most keep the shape of their source and move its elements, so any other code can read them.

use cltailor::codegen::ScalarType::*;

use super::Generator;
use super::types::{Size, Source, Type, list};

impl Generator {
    /// A view of an array at hand, or of a new parameter whose size is a formula.
    pub fn view(&mut self) -> Option<(String, Type)> {
        if self.scope.on_host && self.chance(20) {
            return self.interior();
        }
        // A view that a body samples is stored for each element.
        let is_affordable = |source: &Source| self.scope.on_host || source.leaf.of != F32;
        let arrays: Vec<Source> = self.whole_arrays().into_iter().filter(is_affordable).collect();
        let source = self.rng.choice(arrays)?;
        let mut text = format!("let t = {};", source.whole()?);
        for _ in 0..self.rng.u32(1..=3) {
            text += &format!(" let t = {};", self.rearranged(&source.sizes));
        }
        Some((format!("({{ {text} t }})"), Type::from(source.leaf).array(&source.sizes)))
    }

    fn whole_arrays(&self) -> Vec<Source> {
        self.scope.sources.iter().filter(|source| source.whole().is_some()).cloned().collect()
    }

    fn interior(&mut self) -> Option<(String, Type)> {
        let n = self.scope.sizes.first().filter(|size| size.text == "n")?.clone();
        let (name, element) = (self.name("wide"), self.element_type());
        let (formula, slice) = self.pick(&[("n + 2", "1..n + 1"), ("2 * n", ".. by -2"), ("n + n / 2", "n / 2..")]);
        let wide = Size { text: formula.into(), most: 0 };
        self.program.params.push(format!("{name}: {}", element.clone().array(&[wide])));
        Some((format!("{name}[{slice}]"), element.array(&[n])))
    }

    /// A view of `t` with its sizes.
    fn rearranged(&mut self, sizes: &[Size]) -> String {
        let axis = self.rng.usize(..sizes.len());
        let (size, all) = (&sizes[axis], list(sizes.iter().map(Size::to_string)));
        let along = |slice: &str| format!("[{}{slice}]", ".., ".repeat(axis));
        let join = |first: &str, second: &str| format!("concat({axis}, t{}, t{})", along(first), along(second));
        match self.rng.u32(..11) {
            0 => format!("reverse(t, {axis})"),
            1 => format!("t{}", along(&format!("{size} - 1..-1 by -1"))),
            2 => join(&format!("{size} / 3.."), &format!("..len(t, {axis}) / 3")),
            3 => join(".. by 2", "1.. by 2"),
            4 => {
                let step = format!("{}({size} % 3 + 1)", self.pick(&["", "-"]));
                join(&format!("{size} / 2..{size} / 3 by {step}"), "..") + &along(&format!("..{size}"))
            }
            5 => format!("reshape(reshape(t, -1)[.. by -1], {all})"),
            6 => format!("reshape(transpose(t), {all})"),
            7 => format!("broadcast(t{}, {all})", along(&format!("..min({size}, 1)"))),
            8 => format!("transpose(transpose(broadcast(t, 2, {all})))[1u8]"),
            9 => format!("if {} {{ reverse(t) }} else {{ t }}", self.scalar(Bool, 1)),
            _ => format!("reshape(t, 1, {all})[0]"),
        }
    }

    /// What a helper makes of a slice whose bounds and step come from data.
    pub fn ragged_total(&mut self) -> Option<(String, Type)> {
        let lines =
            self.whole_arrays().into_iter().filter(|array| array.sizes.len() == 1 && array.leaf.of.is_integer());
        let source = self.rng.choice(lines.collect::<Vec<_>>())?;
        let (name, of, size) = (self.name("total"), source.leaf.of, &source.sizes[0]);
        let total = format!("reduce(+) j in 0..m {{ a[j] ^ {of}(j) }}");
        self.program.items.insert(format!("fn {name}(a: {of}[m]) -> {of} {{ {total} }}\n"));
        let (start, length) = (self.scalar(U16, 1), self.scalar(U8, 1));
        let step = if self.chance(60) { "1".into() } else { format!("{} % 3 + 1", self.scalar(U8, 0)) };
        let bounds = format!("let first: u16 = {start}; let length: u8 = {length}; let step: u8 = {step};");
        let slice = format!("first..min(i64(first) + i64(length % 4), {size}) by step");
        Some((format!("({{ {bounds} {name}({}[{slice}]) }})", source.whole()?), of.into()))
    }

    /// An `i32` from a view of `array`, of which at least one that is made for an `index` in its range is wrong.
    pub fn risky_view(&mut self, array: &str, index: &str, rare: usize) -> String {
        match self.rng.u32(..4) {
            0 => format!("{array}[{index}..{index} + 2][0]"),
            1 => format!("{array}[{index}..-2 by -1][0]"),
            2 => format!("{array}[{index}.. by abs({index} - {rare})][0]"),
            _ => format!("reshape({array}[..{index} + 1], -1, 2)[0, 1]"),
        }
    }
}
