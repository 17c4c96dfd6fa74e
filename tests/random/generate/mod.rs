//! Makes well-typed programs whose results are defined, bit for bit unless a step says otherwise.
//!
//! A program fails only in the one way chosen for it, and only where the IR does not let a failure be skipped.

mod bodies;
mod by_rows;
mod floats;
mod in_place;
mod iterations;
mod jumps;
mod layouts;
mod lines;
mod operators;
mod pipelines;
mod ranges;
mod scalars;
mod sorts;
mod steps;
mod triangles;
mod types;
mod uneven;
mod updates;
mod views;

use std::collections::BTreeSet;

use cltailor::codegen::ScalarType::{self, *};
use fastrand::Rng;

use crate::support::values::Tolerance;

pub use self::types::Grid;
use self::types::{Leaf, Size, Source, Type, list};

/// The parameter whose floats are any at all.
pub const WILD: &str = "wild";

/// How large the arrays are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// Small enough for a simulator.
    Tiny,
    Small,
    /// Large enough for split ranges, several blocks of a scan, radix sorts and the windows of a scatter.
    Large,
}

impl Scale {
    /// How often the innermost body may run, which keeps the evaluator quick.
    fn most_turns(self) -> usize {
        match self {
            Self::Tiny => 4000,
            Self::Small => 150_000,
            Self::Large => 1_200_000,
        }
    }

    /// Choices for the greatest `n`.
    fn lengths(self) -> &'static [usize] {
        match self {
            Self::Tiny => &[40, 300],
            Self::Small => &[300, 5000, 5000],
            Self::Large => &[40_000, 140_000, 600_000],
        }
    }

    /// Choices for the greatest `h` and `w`.
    fn planes(self) -> &'static [(usize, usize)] {
        match self {
            Self::Tiny => &[(20, 20), (5, 70), (70, 5)],
            Self::Small => &[(70, 70), (70, 70), (130, 130), (20, 300), (3, 3000), (3000, 3), (300, 20)],
            Self::Large => &[(520, 520), (520, 520), (3, 140_000), (100_000, 3), (40, 9000), (9000, 40)],
        }
    }
}

/// A statement of the entry, which declares `name`.
#[derive(Clone)]
pub struct Step {
    pub name: String,
    text: String,
    /// Its type, if it is a result.
    result: Option<String>,
    pub tolerance: Tolerance,
}

#[derive(Clone)]
pub struct Generated {
    items: BTreeSet<String>,
    params: Vec<String>,
    pub steps: Vec<Step>,
    /// The value of each size name.
    pub sizes: Vec<(String, usize)>,
    pub may_fail: bool,
}

impl Generated {
    pub fn text(&self) -> String {
        let exposed = || self.steps.iter().filter_map(|step| Some((&step.name, step.result.as_ref()?)));
        let (items, params) = (self.items.iter().cloned().collect::<String>(), self.params.join(", "));
        let results = list(exposed().map(|(name, of)| format!("{name}: {of}")));
        let steps: String = self.steps.iter().map(|step| &*step.text).collect();
        let value = list(exposed().map(|(name, _)| name.clone()));
        format!("{items}entry random({params}) -> ({results}) {{\n{steps}({value})\n}}")
    }
}

/// What is visible at one point of a program.
#[derive(Clone, Default)]
struct Scope {
    sources: Vec<Source>,
    sizes: Vec<Size>,
    /// Each is below its size, which is therefore not zero.
    indices: Vec<(String, Size)>,
    /// How often this point is reached, at most.
    turns: usize,
    /// Outside any parallel body, where each parallel operation is a launch and a build.
    on_host: bool,
}

struct Generator {
    rng: Rng,
    scale: Scale,
    /// The integer and float types that the target has.
    integers: Vec<ScalarType>,
    floats: Vec<ScalarType>,
    scope: Scope,
    names: usize,
    /// The indices from data that are being written, one inside the other.
    open_gathers: u32,
    /// Whether assertions may be false.
    false_assertions: bool,
    program: Generated,
}

pub fn generate(rng: Rng, fp64: bool, int64: bool, scale: Scale) -> Generated {
    let mut generator = Generator {
        rng,
        scale,
        integers: [I8, U8, I16, U16, I32, I32, I32, U32, I64, U64][..if int64 { 10 } else { 8 }].into(),
        floats: [F32, F32, F32, F64][..if fp64 { 4 } else { 3 }].into(),
        scope: Scope { turns: 1, on_host: true, ..Scope::default() },
        names: 0,
        open_gathers: 0,
        false_assertions: false,
        program: Generated { items: BTreeSet::new(), params: vec![], steps: vec![], sizes: vec![], may_fail: false },
    };
    generator.inputs();
    generator.steps();
    generator.program
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// An integer that depends on two of some reads.
    fn mixture(&mut self, reads: &[&str]) -> String {
        format!("({}) * 3 {} ({})", self.pick(reads), self.pick(&["+", "-", "^"]), self.pick(reads))
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}_{}", self.names)
    }

    fn scoped<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let made = generate(self);
        self.scope = outer;
        made
    }

    fn declare(&mut self, name: &str, of: &Type, mutable: bool) {
        self.scope.sources.extend(of.sources(name, &[], mutable));
    }

    fn affords(&self, turns: usize) -> bool {
        self.scope.turns * turns <= self.scale.most_turns()
    }

    fn integer_type(&mut self) -> ScalarType {
        self.pick(&self.integers.clone())
    }

    fn float_type(&mut self) -> ScalarType {
        self.pick(&self.floats.clone())
    }

    /// A type to compute in.
    fn number_type(&mut self) -> ScalarType {
        if self.chance(40) { self.float_type() } else { self.integer_type() }
    }

    fn leaf_type(&mut self) -> ScalarType {
        if self.chance(12) { self.pick(&[Bool, Bool, F16, BF16]) } else { self.number_type() }
    }

    /// The type of an element: mostly a scalar.
    fn element_type(&mut self) -> Type {
        match self.rng.u32(..20) {
            0..=2 => Type::Tuple((0..self.rng.usize(2..4)).map(|_| self.leaf_type().into()).collect()),
            3 | 4 => self.struct_type(true),
            5 => Type::from(self.number_type()).array(&[Size::constant(self.rng.usize(1..5))]),
            _ => self.leaf_type().into(),
        }
    }

    fn struct_type(&mut self, may_nest: bool) -> Type {
        let field = |generator: &mut Self| {
            let of = if may_nest && generator.chance(12) {
                generator.struct_type(false)
            } else {
                generator.leaf_type().into()
            };
            if generator.chance(20) { of.array(&[Size::constant(generator.rng.usize(1..4))]) } else { of }
        };
        let fields: Vec<_> = (0..self.rng.usize(1..4)).map(|_| field(self)).collect();
        let name = self.name("Record");
        let declared = list(fields.iter().enumerate().map(|(k, of)| format!("m{k}: {of}")));
        self.program.items.insert(format!("struct {name} {{ {declared} }}\n"));
        Type::Struct(name, fields)
    }

    /// A new size name: sometimes 0, tiny, or on either side of a multiple of 16.
    fn size(&mut self, name: &str, most: usize) -> Size {
        let any = self.rng.usize(most / 4..=most);
        let value = match self.rng.u32(..20) {
            0 => 0,
            1 | 2 => self.rng.usize(1..=most.min(20)),
            3..=7 => any.next_multiple_of(16),
            8 | 9 => 1 << any.max(1).ilog2(),
            10 | 11 => (2 << any.max(1).ilog2()) / 2 + self.pick(&[0, 2]) - 1,
            _ => any,
        };
        self.program.sizes.push((name.into(), value));
        self.scope.sizes.push(Size { text: name.into(), most: value });
        Size { text: name.into(), most: value }
    }

    fn input(&mut self, stem: &str, element: Type, sizes: &[Size]) -> String {
        let (name, of) = (if stem == WILD { stem.into() } else { self.name(stem) }, element.array(sizes));
        self.program.params.push(format!("{name}: {of}"));
        self.declare(&name, &of, false);
        name
    }

    /// The scope's sizes start with `n`, `h` and `w`.
    fn inputs(&mut self) {
        let length = self.pick(self.scale.lengths());
        let (rows, columns) = self.pick(self.scale.planes());
        let (line, plane) = ([self.size("n", length)], [self.size("h", rows), self.size("w", columns)]);
        for sizes in [&line[..], &plane] {
            let element = self.number_type().into();
            self.input("x", element, sizes);
        }
        for _ in 0..self.rng.usize(1..5) {
            let (element, sizes) =
                (self.element_type(), self.pick(&[&line[..], &line, &plane, &plane[..1], &plane[1..], &[]]));
            self.input("x", element, sizes);
        }
        if self.chance(25) {
            let of = self.float_type();
            self.input(WILD, Leaf { of, grid: Grid::WILD }.into(), &line);
        }
        if self.chance(15) {
            self.program.params.push("n: i64".into());
        }
    }
}
