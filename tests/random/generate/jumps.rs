//! `continue`, `return`, constants, and assignment to several places at once.

use cltailor::codegen::ScalarType::*;

use super::Generator;
use super::steps::Typed;
use super::types::{Leaf, Size, Type, list};

impl Generator {
    /// A statement that sometimes takes the jump, from one of the positions that the checker tells apart.
    pub fn jump(&mut self, jump: &str) -> String {
        let (first, second) = (self.scalar(Bool, 1), self.scalar(Bool, 1));
        let (before, other) = (self.assignment(0), self.assignment(0));
        match self.rng.u32(..5) {
            0 => format!("if {first} {{ {jump}; }}\n"),
            1 => format!("if {first} {{ {before} {jump}; }} else {{ {other} }}\n"),
            2 => format!("if {first} {{ {other} }} else {{ {before} {jump} }}\n"),
            3 => format!("if {first} {{ {jump}; }} else if {second} {{ {before} {jump}; }}\n"),
            _ => format!("if {first} {{ if {second} {{ {before} {jump}; }} {other} }}\n"),
        }
    }

    /// The body of a helper with `return`s, some of them inside loops.
    pub fn returning_block(&mut self, of: &Type, depth: u32) -> String {
        let statements = self.statements_and(depth, |generator| {
            let exits: String = (0..generator.rng.u32(1..3)).map(|_| generator.early_return(of)).collect();
            let value = generator.value(of, depth);
            exits + &if generator.chance(30) { format!("return {value};") } else { value }
        });
        format!("{{\n{statements}\n}}")
    }

    fn early_return(&mut self, of: &Type) -> String {
        if !self.affords(6) || self.chance(55) {
            let value = self.value(of, 1);
            return self.jump(&format!("return {value}"));
        }
        self.scoped(|generator| {
            let (index, size) = (generator.name("k"), Size::constant(generator.rng.usize(1..4)));
            generator.scope.turns *= size.most;
            generator.scope.indices.push((index.clone(), size.clone()));
            let other = generator.pick(&["continue", "break"]);
            let other = if generator.chance(40) { generator.jump(other) } else { generator.assignment(0) };
            format!("for {index} in 0..{size} {{\n{other}{}}}\n", generator.early_return(of))
        })
    }

    /// A step that calls a helper which returns one of several arrays, between launches.
    pub fn returned_array(&mut self, sizes: &[Size]) -> Typed {
        let (name, element) = (self.name("helper"), Type::from(self.number_type()));
        let of = element.clone().array(sizes);
        let (given, turn) = (self.value(&of, 1), self.scalar(U8, 1));
        let sizes_inside = list((0..sizes.len()).map(|axis| format!("s{axis}")));
        self.program.items.insert(format!(
            "fn {name}(a: {element}[{sizes_inside}], stop: u8) -> {element}[{sizes_inside}] {{
                var b = a;
                for turn in 0..3 {{
                    if turn == i64(stop % 5) {{ return b; }}
                    b = reverse(b, 0);
                }}
                if stop % 5 == 3 {{ return a; }}
                b
            }}\n"
        ));
        (format!("{name}({given}, {turn})"), of)
    }

    /// A constant, as an item or as a statement, which is read by itself or from a table.
    pub fn constant(&mut self, leaf: Leaf) -> String {
        let (name, literal) = (self.name("CONSTANT"), self.literal(leaf));
        let (declarations, read) = if self.chance(60) {
            (format!("const {name} = {literal};\n"), name)
        } else {
            let (count, other, index) = (self.name("COUNT"), self.literal(leaf), self.scalar(U8, 0));
            let table = format!("const {name}: {}[{count}] = [{literal}, {other}];", leaf.of);
            (format!("const {count} = 2;\n{table}\n"), format!("{name}[{index} % {count}]"))
        };
        if self.chance(50) {
            return format!("({{ {declarations}{read} }})");
        }
        self.program.items.insert(declarations);
        read
    }

    /// Two places take new values at once, and are swapped if their types allow it.
    pub fn tuple_assignment(&mut self, depth: u32) -> String {
        let (Some(first), Some(second)) = (self.assignable(), self.assignable()) else { return String::new() };
        let mut guards = vec!["true".to_owned()];
        let [a, b] = [&first, &second].map(|target| {
            let (indices, guard) = self.indices(&target.sizes);
            guards.extend(Some(guard).filter(|guard| !guard.is_empty()));
            target.at(&indices)
        });
        let values = match first.leaf == second.leaf && self.chance(60) {
            true => format!("{b}, {a}"),
            false => list([first.leaf, second.leaf].map(|leaf| self.scalar(leaf, depth.max(1)))),
        };
        format!("if {} {{ ({a}, {b}) = ({values}); }}\n", guards.join(" && "))
    }
}
