//! Scalar expressions, and reads that stay in bounds.

use cltailor::codegen::Scalar;
use cltailor::codegen::ScalarType::{self, *};

use super::Generator;
use super::types::{Grid, Leaf, Size, Source};

/// An array with several axes may need more than one gather for each of its own, and so without end.
const MOST_NESTED_GATHERS: u32 = 4;

impl Generator {
    /// An expression that needs no brackets to be an operand.
    pub fn scalar(&mut self, leaf: impl Into<Leaf>, depth: u32) -> String {
        let leaf = leaf.into();
        if leaf.of.is_only_for_storage() {
            return format!("{}({})", leaf.of, self.scalar(Leaf { of: F32, ..leaf }, depth));
        }
        let Some(depth) = depth.checked_sub(1).filter(|_| self.chance(88)) else { return self.atom(leaf) };
        match self.rng.u32(..100) {
            0..=9 => {
                let (condition, then, otherwise) =
                    (self.scalar(Bool, depth), self.scalar(leaf, depth), self.scalar(leaf, depth));
                format!("(if {condition} {{ {then} }} else {{ {otherwise} }})")
            }
            10..=12 => format!("({})", self.block(&leaf.into(), depth)),
            13..=15 => self.helper_call(leaf, depth),
            16..=19 if !self.scope.on_host => self.inner_reduce(leaf, depth),
            99 => self.constant(leaf),
            _ if leaf.of == Bool => self.condition(depth),
            _ if leaf.of.is_float() => self.float(leaf, depth),
            _ => self.integer(leaf.of, depth),
        }
    }

    pub fn literal(&mut self, Leaf { of, grid }: Leaf) -> String {
        if of == Bool {
            return self.rng.bool().to_string();
        }
        if of.is_float() {
            let steps = 1 << grid.bits().min(5);
            return format!(
                "({:?}{of})",
                f64::from(self.rng.i32(-steps..=steps)) / f64::from(1 << grid.fraction.min(5))
            );
        }
        let (sign, any) = (1 << (8 * of.bytes() - 1), self.rng.u64(..));
        let bits = if self.chance(70) { any % 12 } else { self.pick(&[u64::MAX, sign, sign - 1, any]) };
        format!("({:?})", Scalar::from_bits(of, bits))
    }

    /// Prefers what was declared last, what has the wanted type, and arrays that the indices at hand fit.
    fn source(&mut self, of: ScalarType) -> Option<Source> {
        let Self { scope, rng, .. } = self;
        let merit = |(k, source): (usize, &Source)| {
            let indexed = source
                .sizes
                .iter()
                .all(|size| size.is_constant() || scope.indices.iter().any(|index| index.1 == *size));
            let bonus = 6 * usize::from(indexed)
                + 2 * usize::from(source.leaf.of == of)
                + usize::from(!source.sizes.is_empty());
            (rng.usize(..12) + bonus + 4 * k / scope.sources.len(), rng.u32(..), k)
        };
        let best = scope.sources.iter().enumerate().map(merit).max()?;
        Some(scope.sources[best.2].clone())
    }

    pub fn atom(&mut self, leaf: Leaf) -> String {
        if self.chance(8) && !self.scope.indices.is_empty() {
            let index = self.pick(&self.scope.indices.clone()).0;
            return self.convert(&format!("i32({index})"), I32.into(), leaf);
        }
        match self.source(leaf.of).filter(|_| self.chance(88)) {
            Some(source) => self.read(&source, leaf),
            None => self.literal(leaf),
        }
    }

    pub fn read(&mut self, source: &Source, leaf: Leaf) -> String {
        let (indices, guards) = self.indices(&source.sizes);
        let value = self.convert(&source.at(&indices), source.leaf, leaf);
        if guards.is_empty() { value } else { format!("(if {guards} {{ {value} }} else {{ {} }})", self.literal(leaf)) }
    }

    /// An index for each axis, and the condition, if any, under which they are in bounds.
    pub fn indices(&mut self, sizes: &[Size]) -> (Vec<String>, String) {
        let mut guards = Vec::new();
        let indices = sizes.iter().map(|size| self.index(size, &mut guards)).collect();
        (indices, guards.join(" && "))
    }

    fn index(&mut self, size: &Size, guards: &mut Vec<String>) -> String {
        let fitting: Vec<_> = self.scope.indices.iter().filter(|index| index.1 == *size).cloned().collect();
        if fitting.is_empty() {
            if size.is_constant() && self.chance(50) {
                return self.rng.usize(..size.most).to_string();
            }
            guards.extend((!size.is_constant()).then(|| format!("{size} > 0")));
            return self.gathered(size);
        }
        let (i, step) = (self.pick(&fitting).0, self.rng.i32(1..4));
        match self.rng.u32(..28) {
            0 => format!("{size} - 1 - {i}"),
            1 => format!("clamp({i} + {}, 0, {size} - 1)", self.rng.i32(-3..4)),
            2 => format!("({i} + {step}) % {size}"),
            3 => format!("{i} / {}", step + 1),
            4 => self.gathered(size),
            5 => {
                guards.push(format!("{i} + {step} < {size}"));
                format!("{i} + {step}")
            }
            6 => {
                guards.push(format!("{i} >= {step}"));
                format!("{i} - {step}")
            }
            7..=10 => self.uneven_index(&i, size),
            _ => i,
        }
    }

    /// An index below `size` that is affine in `i` only in pieces.
    fn uneven_index(&mut self, i: &str, size: &Size) -> String {
        let divisor = match self.rng.u32(..3) {
            0 => format!("({size} / {} + 1)", self.pick(&[1, 2, 9])),
            1 => format!("max({size} / 2, 1)"),
            _ => self.pick(&[2, 3, 4, 7, 24, 64]).to_string(),
        };
        match self.rng.u32(..7) {
            0 => format!("{i} / {divisor}"),
            1 => format!("{i} % {divisor}"),
            2 => format!("min({i} / {divisor} + {i} % {divisor}, {size} - 1)"),
            3 => format!("(({i} - {divisor}) % {size} + {size}) % {size}"),
            4 => format!("min(abs({i} - {divisor}), {size} - 1)"),
            5 => format!("(if {i} < {divisor} {{ {i} }} else {{ {size} - 1 - {i} }})"),
            _ if self.integers.contains(&I64) => format!("({i} + [0, 3, 1][{i} % 3]) % {size}"),
            _ => format!("({i} + i64([0u8, 3, 1][{i} % 3])) % {size}"),
        }
    }

    /// An index from data, below a size that is not zero.
    fn gathered(&mut self, size: &Size) -> String {
        self.open_gathers += 1;
        let is_read = self.chance(60) && self.open_gathers <= MOST_NESTED_GATHERS;
        let value = if is_read { self.atom(U16.into()) } else { self.literal(U16.into()) };
        self.open_gathers -= 1;
        if self.chance(50) { format!("i64({value}) % {size}") } else { format!("min(i64({value}), {size} - 1)") }
    }

    /// A value of one type as another, and on its grid.
    pub fn convert(&mut self, value: &str, from: Leaf, to: Leaf) -> String {
        let cast =
            |value: &str, of: ScalarType| if of == to.of { value.to_owned() } else { format!("{}({value})", to.of) };
        if !to.of.is_float() || from.of == Bool {
            return cast(value, from.of);
        }
        if from.of.is_integer() {
            return cast(&format!("i32({value}) % {}", (1 << to.grid.magnitude.min(12)) + 1), I32);
        }
        let (mut value, mut of) = (value.to_owned(), from.of);
        if of.is_only_for_storage() {
            (value, of) = (format!("f32({value})"), F32);
        }
        if from.grid.magnitude > to.grid.magnitude {
            let bound = f64::from(1 << to.grid.magnitude);
            let wraps = from.grid != Grid::WILD && self.chance(70);
            value =
                if wraps { format!("({value} % {bound:?})") } else { format!("clamp({value}, -{bound:?}, {bound:?})") };
        }
        if from.grid.fraction > to.grid.fraction {
            let (scale, rounding) =
                (f64::from(1 << to.grid.fraction), self.pick(&["floor", "ceil", "round", "trunc", "rint"]));
            value = format!("({rounding}({value} * {scale:?}) * {:?})", 1.0 / scale);
        }
        cast(&value, of)
    }

    fn condition(&mut self, depth: u32) -> String {
        match self.rng.u32(..12) {
            0..=2 => {
                let op = self.pick(&["&&", "&&", "||", "||", "&", "|", "^", "==", "<"]);
                format!("({} {op} {})", self.scalar(Bool, depth), self.scalar(Bool, depth))
            }
            3 => format!("(!{})", self.scalar(Bool, depth)),
            4 => {
                let (of, name) = (self.integer_type(), self.name("d"));
                let (divisor, dividend) = (self.scalar(of, depth), self.scalar(of, depth));
                format!("({{ let {name} = {divisor} & 3; {name} != 0 && {dividend} % {name} == 0 }})")
            }
            5 => {
                let leaf = Leaf { of: self.float_type(), grid: Grid::WILD };
                let test =
                    self.pick(&["isnan(@)", "isinf(@)", "isfinite(@)", "(@ < 1.0)", "(@ >= -2.0)", "(@ != 0.0)"]);
                test.replace('@', &self.atom(leaf))
            }
            _ => {
                let (of, op) = (self.number_type(), self.pick(&["<", "<=", ">", ">=", "<", ">", "==", "!="]));
                format!("({} {op} {})", self.scalar(of, depth), self.scalar(of, depth))
            }
        }
    }

    fn integer(&mut self, of: ScalarType, depth: u32) -> String {
        let (other, float) = (self.integer_type(), self.float_type());
        let form = match self.rng.u32(..20) {
            0 => return format!("{of}({})", self.scalar(other, depth)),
            1 => {
                return format!(
                    "({} {} {})",
                    self.scalar(of, depth),
                    self.pick(&["<<", ">>"]),
                    self.scalar(other, depth)
                );
            }
            2 => {
                return format!(
                    "{of}({} * {})",
                    self.scalar(float, depth),
                    self.pick(&["1.0", "64.0", "1073741824.0"])
                );
            }
            // The sum makes a zero positive, whichever sign it was left with.
            3 if float == F32 => return format!("{of}(to_bits({} + 0.0) >> 16)", self.scalar(F32, depth)),
            4 => self.pick(&["(@ / (@ | 1))", "(@ % (@ | 1))", "(@ / 7)", "(@ % 10)", "(@ / 4)", "(@ % 8)"]),
            5 | 6 => self.pick(&["abs(@)", "popcount(@)", "clz(@)", "(!@)", "(-@)", "mul_hi(@, @)", "(@ >> 3)"]),
            7 | 8 => self.pick(&["min(@, @)", "max(@, @)", "clamp(@, @, @)"]),
            9 => self.pick(&["ctz(@)", "rotate(@, @)", "rotate(@, 5)", "sign(@)", "minimum(@, @)", "maximum(@, @)"]),
            10 if self.chance(15) => {
                let (words, member) = (self.fill("philox((@, @, 0, 1), (@, 7))", U32.into(), depth), self.rng.u32(..4));
                return format!("{of}({words}.{member})");
            }
            _ => self.pick(&["(@ + @)", "(@ + @)", "(@ - @)", "(@ * @)", "(@ ^ @)", "(@ ^ @)", "(@ & @)", "(@ | @)"]),
        };
        self.fill(form, of.into(), depth)
    }

    /// Replaces each `@` with an expression.
    pub fn fill(&mut self, form: &str, leaf: Leaf, depth: u32) -> String {
        form.chars().map(|c| if c == '@' { self.scalar(leaf, depth) } else { c.into() }).collect()
    }
}
