//! Sorts, inside and outside bodies, with limits and with tuples as keys.

use cltailor::codegen::ScalarType::*;

use super::types::{Size, Type, list};
use super::{Generator, WILD};

impl Generator {
    /// A sort outside any body, and its type.
    pub fn sort(&mut self, line: &[Size; 1]) -> (String, Type) {
        let element = self.element_type();
        let wild = self.program.params.iter().any(|param| param.starts_with(WILD)) && line[0].text == "n";
        let body = self.body(line, |generator, depth| {
            format!("({}, {})", generator.key(wild, depth), generator.value(&element, depth))
        });
        match self.limit() {
            Some(limit) => (format!("sort({limit}) {body}"), element.array(&[Size { text: "_".into(), ..line[0] }])),
            None => (format!("sort {body}"), element.array(line)),
        }
    }

    /// A sort inside a body, and its type. What a limit leaves is padded to the range's size.
    pub fn inner_sort(&mut self, depth: u32) -> (String, Type) {
        let size = Some(self.inner_size()).filter(|size| size.most < 400).unwrap_or(Size::constant(9));
        let (line, is_own_key) = ([size], self.chance(30));
        let element = if is_own_key { self.integer_type().into() } else { self.element_type() };
        let body = self.over(&line, |generator| match is_own_key {
            true => format!("let own = {}; (own, own)", generator.value(&element, depth.min(1))),
            false => format!("({}, {})", generator.key(false, depth.min(1)), generator.value(&element, depth.min(1))),
        });
        let Some(limit) = self.limit() else { return (format!("sort {body}"), element.array(&line)) };
        let (first, padding, size) = (self.name("first"), self.value(&element, 0), &line[0]);
        let padded = format!("map at in 0..{size} {{ if at < len({first}) {{ {first}[at] }} else {{ {padding} }} }}");
        (format!("{{ let {first} = sort({limit}) {body}; {padded} }}"), element.array(&line))
    }

    /// Often none, and else a constant, or a number that only the run can tell.
    fn limit(&mut self) -> Option<String> {
        let size = self.rng.choice(&self.scope.sizes).map_or("7".into(), |size| size.text.clone());
        let limit = self.pick(&["-1", "1", "3", "8", "20", "$ % 7 - 1", "$ % 40", "$ + 1"]).replace('$', &size);
        self.chance(50).then_some(limit)
    }

    /// With `wild`, its floats are any at all.
    fn key(&mut self, wild: bool, depth: u32) -> String {
        let members = self.pick(&[1, 1, 1, 2, 2, 3]);
        let member = |_| match if self.chance(15) { Bool } else { self.number_type() } {
            of if of.is_float() && wild => format!("{WILD}[{}]", self.last_index()),
            // A zero's sign is open, and the order would show it.
            of if of.is_float() => self.fill("@ + 0.0", of.into(), depth),
            of => self.scalar(of, depth),
        };
        format!("({})", list((0..members).map(member)))
    }
}
