//! What stands inside a body: compound values, statements, helpers and nested parallel operations.

use cltailor::codegen::ScalarType::*;

use super::ranges::Walk;
use super::types::{Leaf, Size, Source, Type, list};
use super::{Generator, Scope};

impl Generator {
    pub fn value(&mut self, of: &Type, depth: u32) -> String {
        let inner = depth.saturating_sub(1);
        match of {
            Type::Leaf(leaf) => self.scalar(*leaf, depth),
            Type::Tuple(_) | Type::Struct(..) if depth > 1 && self.chance(12) => {
                let (condition, then, otherwise) = (self.scalar(Bool, 1), self.value(of, inner), self.value(of, inner));
                format!("(if {condition} {{ {then} }} else {{ {otherwise} }})")
            }
            Type::Tuple(members) => format!("({},)", list(members.iter().map(|member| self.value(member, inner)))),
            Type::Struct(name, fields) => {
                format!("{name}({})", list(fields.iter().map(|field| self.value(field, inner))))
            }
            Type::Array(element, sizes) => match &sizes[..] {
                [size] if size.is_constant() && size.most < 5 && self.chance(60) => {
                    format!("[{}]", list((0..size.most).map(|_| self.value(element, inner))))
                }
                _ => format!("map {}", self.over(sizes, |generator| generator.value(element, depth))),
            },
        }
    }

    /// The index of the innermost range.
    pub fn last_index(&self) -> String {
        self.scope.indices.last().unwrap().0.clone()
    }

    /// Less where the code runs often.
    pub fn depth(&mut self) -> u32 {
        if self.affords(8) { self.rng.u32(1..4) } else { 1 }
    }

    /// Statements, and then what `tail` makes.
    pub fn statements_and(&mut self, depth: u32, tail: impl FnOnce(&mut Self) -> String) -> String {
        self.scoped(|generator| {
            let statements: String =
                (0..generator.rng.u32(..=depth)).map(|_| generator.statement(depth.saturating_sub(1))).collect();
            statements + &tail(generator)
        })
    }

    pub fn block(&mut self, of: &Type, depth: u32) -> String {
        format!("{{\n{}\n}}", self.statements_and(depth, |generator| generator.value(of, depth)))
    }

    /// A size that a nested operation can afford.
    pub fn inner_size(&mut self) -> Size {
        let size = self.rng.choice(&self.scope.sizes).cloned().filter(|size| self.affords(2 * size.most));
        let small = if self.affords(40) { self.pick(&[2, 3, 4, 5, 8, 16, 17]) } else { 2 };
        size.filter(|_| self.chance(75)).unwrap_or(Size::constant(small))
    }

    /// Declares a variable. What is assigned to it later keeps to the same type and grid.
    pub fn declaration(&mut self, of: &Type, value: &str, mutable: bool) -> String {
        let name = self.name("v");
        self.declare(&name, of, mutable);
        format!("{} {name} = {value};\n", if mutable { "var" } else { "let" })
    }

    fn statement(&mut self, depth: u32) -> String {
        let nests = !self.scope.on_host && self.affords(4);
        match self.rng.u32(..20) {
            0..=4 if self.affords(6) => {
                let of = if nests && self.chance(30) { self.private_array() } else { self.number_type().into() };
                let start = self.value(&of, depth);
                self.declaration(&of, &start, true) + &self.repetition(depth)
            }
            5 | 6 => self.assignment(depth),
            7..=10 if nests => {
                let size = self.inner_size();
                let keyword = if size.most < 400 && self.chance(30) { "scan" } else { "reduce" };
                let (value, of) = self.folding(keyword, &[size], depth);
                self.declaration(&of, &value, false)
            }
            11 => self.assertion(depth),
            12 if nests && self.affords(64) => self.growing_arrays(depth),
            13 if nests && self.affords(40) => {
                let (value, of) = self.inner_sort(depth);
                self.declaration(&of, &value, false)
            }
            14 if nests && let Some((value, of)) = self.view() => self.declaration(&of, &value, false),
            15 if nests && let Some((value, of)) = self.ragged_total() => self.declaration(&of, &value, false),
            _ => {
                let of = if nests { self.element_type() } else { self.leaf_type().into() };
                let (value, mutable) = (self.value(&of, depth + 1), self.chance(40));
                self.declaration(&of, &value, mutable)
            }
        }
    }

    fn private_array(&mut self) -> Type {
        let size = Some(self.inner_size()).filter(|size| size.most < 100).unwrap_or(Size::constant(3));
        Type::from(self.number_type()).array(&[size])
    }

    pub fn assertion(&mut self, depth: u32) -> String {
        let value = self.scalar(U8, depth.max(1));
        match self.false_assertions {
            true => format!("assert({value} % 16 != {}, \"planted\");\n", self.rng.u32(..8)),
            false => format!("assert(popcount({value}) <= 8, \"impossible\");\n"),
        }
    }

    pub fn assignable(&mut self) -> Option<Source> {
        let mut targets = self.scope.sources.clone();
        targets.retain(|source| source.mutable && (source.sizes.is_empty() || !self.scope.on_host));
        if self.chance(60) { targets.pop() } else { self.rng.choice(targets) }
    }

    pub fn assignment(&mut self, depth: u32) -> String {
        if self.chance(10) {
            return self.tuple_assignment(depth);
        }
        let Some(target) = self.assignable() else { return String::new() };
        let (indices, guards) = self.indices(&target.sizes);
        let op = if target.leaf.of.is_integer() { self.pick(&["=", "+=", "+=", "^=", "-=", "*="]) } else { "=" };
        let assignment = format!("{} {op} {};\n", target.at(&indices), self.scalar(target.leaf, depth.max(1)));
        match self.rng.u32(..4) {
            _ if !guards.is_empty() => format!("if {guards} {{ {assignment} }}\n"),
            0 => format!("if {} {{ {assignment} }} else {{ {} }}\n", self.scalar(Bool, 1), self.assignment(0)),
            _ => assignment,
        }
    }

    /// A loop whose turns may differ between elements.
    fn repetition(&mut self, depth: u32) -> String {
        self.scoped(|generator| {
            let (counter, size) = (generator.name("k"), generator.inner_size());
            let head = match generator.rng.u32(..3) {
                0 => {
                    generator.scope.turns *= size.most.max(1);
                    generator.scope.indices.push((counter.clone(), size.clone()));
                    let Walk { range, renumbering } = generator.walk(&counter, &size);
                    format!("for {range} {{\n{renumbering}")
                }
                kind => {
                    generator.scope.turns *= 5;
                    let (turns, go_on) = (generator.scalar(U8, 1), generator.scalar(Bool, 1));
                    generator.declare(&counter, &I32.into(), false);
                    match kind {
                        1 => format!("for {counter} in 0..i64({turns} % 6) {{\nlet {counter} = i32({counter});\n"),
                        _ => format!("var {counter} = 0i32;\nwhile {counter} < 5 && ({counter} < 1 || {go_on}) {{\n{counter} += 1;\n"),
                    }
                }
            };
            let mut body = generator.assignment(depth);
            if generator.chance(25) {
                body += &generator.jump("continue");
            }
            if generator.chance(40) {
                let (condition, last) = (generator.scalar(Bool, 1), generator.assignment(0));
                let last = if generator.chance(50) { &last } else { "" };
                body += &format!("if {condition} {{ {last} break; }}\n");
            }
            format!("{head}{body}{}}}\n", generator.statements_and(depth, |generator| generator.assignment(depth)))
        })
    }

    /// A `reduce` or `scan`, and its type.
    pub fn folding(&mut self, keyword: &str, sizes: &[Size], depth: u32) -> (String, Type) {
        let fold = self.fold(sizes.iter().map(|size| size.most).product(), false);
        let body = self.over(sizes, |generator| {
            let depth = depth.min(generator.depth());
            generator.statements_and(depth, |generator| generator.folded_value(&fold, depth))
        });
        (format!("{keyword}({}) {body}", fold.operator), fold.result.array(if keyword == "scan" { sizes } else { &[] }))
    }

    pub fn inner_reduce(&mut self, leaf: Leaf, depth: u32) -> String {
        if !self.affords(8) {
            return self.atom(leaf);
        }
        let (size, name) = (self.inner_size(), self.name("r"));
        let (value, of) =
            if self.chance(65) { self.folding("reduce", &[size], depth) } else { self.ragged_reduce(size, depth) };
        let part = self.pick(&of.sources(&name, &[], false));
        format!("({{ let {name} = {value}; {} }})", self.read(&part, leaf))
    }

    /// Over a part of `0..size` that data chooses.
    fn ragged_reduce(&mut self, size: Size, depth: u32) -> (String, Type) {
        let (fold, index) = (self.fold(size.most, false), self.name("j"));
        let (start, end) = (self.scalar(U8, 1), self.scalar(U8, 1));
        let range = format!("{index} in i64({start} % 4)..min(i64({end}), {size})");
        let body = self.scoped(|generator| {
            generator.scope.sources.iter_mut().for_each(|source| source.mutable = false);
            generator.scope.turns *= size.most.clamp(1, 255);
            generator.scope.indices.push((index, size));
            generator.folded_value(&fold, depth.min(1))
        });
        (format!("reduce({}) {range} {{ {body} }}", fold.operator), fold.result)
    }

    /// A new helper, which takes scalars and perhaps an array, called once or twice.
    pub fn helper_call(&mut self, result: Leaf, depth: u32) -> String {
        let (name, scalars) = (self.name("helper"), [self.number_type(), self.leaf_type()]);
        let array = self.rng.choice(&self.scope.sources).filter(|source| source.whole().is_some()).cloned();
        let inside = Scope { turns: 2 * self.scope.turns, on_host: self.scope.on_host, ..Scope::default() };
        let item = self.scoped(|generator| {
            generator.scope = inside;
            let mut types: Vec<Type> = scalars.map(Type::from).into();
            if let Some(array) = &array {
                types.push(Type::from(array.leaf).array(&array.sizes));
                generator.scope.sizes.clone_from(&array.sizes);
            }
            types.iter().enumerate().for_each(|(k, of)| generator.declare(&format!("p{k}"), of, false));
            let params = list(types.iter().enumerate().map(|(k, of)| format!("p{k}: {of}")));
            let block = if generator.chance(35) { Self::returning_block } else { Self::block };
            format!("fn {name}({params}) -> {} {}\n", result.of, block(generator, &result.into(), depth.max(1)))
        });
        self.program.items.insert(item);
        let call = |generator: &mut Self| {
            let whole = array.iter().filter_map(|array| array.whole().map(String::from));
            format!("{name}({})", list(scalars.map(|of| generator.scalar(of, depth.min(1))).into_iter().chain(whole)))
        };
        if result.of != Bool && self.chance(30) { format!("max({}, {})", call(self), call(self)) } else { call(self) }
    }
}
