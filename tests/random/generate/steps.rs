//! The statements of the entry, each of which is one or a few launches.

use cltailor::codegen::ScalarType::*;

use super::types::{Grid, Leaf, Size, Type};
use super::{Generator, Step, Tolerance};

/// An expression and its type.
pub type Typed = (String, Type);

impl Generator {
    pub fn steps(&mut self) {
        self.program.may_fail = self.chance(15);
        self.false_assertions = self.program.may_fail && self.chance(40);
        let count = self.pick(&[1, 1, 2, 2, 3]);
        if self.chance(25)
            && let Some(view) = self.view()
        {
            let exposed = self.chance(30);
            self.add(view, exposed, Tolerance::Exact);
        }
        for k in 1..=count {
            let step = self.step();
            // What is not a result can be fused away.
            let exposed = k == count || self.chance(55);
            self.add(step, exposed, Tolerance::Exact);
        }
        if self.program.may_fail {
            let risky = self.risky();
            self.add(risky, true, Tolerance::Exact);
        } else if self.chance(20) {
            let (step, tolerance) = self.approximation();
            self.add(step, true, tolerance);
        }
    }

    fn add(&mut self, (value, mut of): Typed, exposed: bool, tolerance: Tolerance) {
        let name = self.name("out");
        let result = exposed.then(|| of.text(&|size| self.is_given(size)));
        let mut text = format!("let {name} = {value};\n");
        if let Some(size) = self.name_length(&mut of) {
            text += &format!("let {size} = len({name});\n");
            self.scope.sizes.push(size);
        }
        self.declare(&name, &of, false);
        self.program.steps.push(Step { name, text, result, tolerance });
    }

    /// Names the first size of a type, if it is `_`.
    fn name_length(&mut self, of: &mut Type) -> Option<Size> {
        let name = self.name("length");
        let parts = if let Type::Tuple(members) = of { &mut members[..] } else { std::slice::from_mut(of) };
        let unnamed = parts.iter_mut().filter_map(|part| match part {
            Type::Array(_, sizes) if sizes[0].text == "_" => Some(&mut sizes[0]),
            _ => None,
        });
        unnamed.fold(None, |_, size| {
            size.text.clone_from(&name);
            Some(size.clone())
        })
    }

    fn line(&mut self) -> [Size; 1] {
        let sizes = self.scope.sizes.clone();
        [match self.rng.u32(..10) {
            0 | 1 => self.pick(&sizes),
            2..=5 if sizes[sizes.len() - 1].text.starts_with("length") => sizes[sizes.len() - 1].clone(),
            _ => sizes[0].clone(),
        }]
    }

    pub fn plane(&self) -> [Size; 2] {
        [self.scope.sizes[1].clone(), self.scope.sizes[2].clone()]
    }

    fn ranges(&mut self) -> Vec<Size> {
        let [h, w] = self.plane();
        match self.rng.u32(..12) {
            0..=2 => vec![h, w],
            3 => vec![w, h],
            4 => vec![h, w, Size::constant(self.rng.usize(1..4))],
            _ => self.line().into(),
        }
    }

    pub fn body(&mut self, sizes: &[Size], tail: impl FnOnce(&mut Self, u32) -> String) -> String {
        self.over(sizes, |generator| {
            let depth = generator.depth();
            generator.statements_and(depth, |generator| tail(generator, depth))
        })
    }

    fn map(&mut self, sizes: &[Size], element: &Type) -> Typed {
        (
            format!("map {}", self.body(sizes, |generator, depth| generator.value(element, depth))),
            element.clone().array(sizes),
        )
    }

    /// Whether the caller knows a size.
    fn is_given(&self, size: &Size) -> bool {
        size.is_constant() || self.program.sizes.iter().any(|given| given.0 == size.text)
    }

    /// A new parameter, or a map.
    pub fn array_of(&mut self, element: &Type, sizes: &[Size]) -> String {
        let is_input = sizes.iter().all(|size| self.is_given(size)) && self.chance(60);
        if is_input { self.input("x", element.clone(), sizes) } else { self.map(sizes, element).0 }
    }

    fn step(&mut self) -> Typed {
        let (ranges, line) = (self.ranges(), self.line());
        if self.chance(16) {
            return self.update(&ranges);
        }
        if self.chance(12) {
            return self.pipeline();
        }
        if self.chance(8) {
            return self.along_lines();
        }
        if self.chance(8) {
            return self.stages_of_rows();
        }
        if self.chance(10) {
            return self.iterations();
        }
        if self.chance(6) {
            return self.triangular();
        }
        if self.chance(6) {
            return self.relaid();
        }
        if self.chance(7) {
            return self.uneven();
        }
        if ranges.len() > 1 && self.chance(35) {
            return if self.chance(50) { self.scan_along(&ranges) } else { self.over_dependent_ranges(&ranges) };
        }
        match self.rng.u32(..40) {
            0..=7 => {
                let element = self.element_type();
                self.map(&ranges, &element)
            }
            8..=12 => self.folding("reduce", &ranges, 3),
            13..=15 => self.folding("scan", &line, 3),
            16..=21 => self.rows(),
            22 | 23 => self.stencil(),
            24 | 25 => self.contraction(),
            26 | 27 => self.filter(&ranges),
            28..=30 => self.histogram(&ranges),
            31 | 32 => self.scatter(&line),
            33 | 34 => self.sort(&line),
            35..=37 if self.chance(25) => self.returned_array(&ranges),
            35..=37 => self.host_control(&ranges),
            38 => self.resample(&ranges),
            _ => {
                let of = self.number_type().into();
                (self.block(&of, 3), of)
            }
        }
    }

    /// For each row or column: a reduction, a scan, or a map that uses a reduction.
    fn rows(&mut self) -> Typed {
        let mut plane = self.plane();
        if self.chance(35) {
            plane.reverse();
        }
        let (outer, inner) = plane.split_at(1);
        let mut row = Type::from(Bool);
        let text = self.over(outer, |generator| {
            let keyword = generator.pick(&["reduce", "reduce", "scan"]);
            let mut value;
            (value, row) = generator.folding(keyword, inner, 2);
            if generator.chance(40) {
                let (name, element) = (generator.name("row"), generator.leaf_type().into());
                generator.declare(&name, &row, false);
                let rest;
                (rest, row) = generator.map(inner, &element);
                value = format!("let {name} = {value};\n{rest}");
            }
            value
        });
        (format!("map {text}"), row.array(outer))
    }

    fn stencil(&mut self) -> Typed {
        let (of, [h, w]) = (self.number_type(), self.plane());
        let (image, reach) = (self.input("image", of.into(), &self.plane()), self.rng.u32(1..3));
        let inside = format!("y + dy >= 0 && y + dy < {h} && x + dx >= 0 && x + dx < {w}");
        let window =
            |element: String| format!("reduce(+) dy in -{reach}..{reach} + 1, dx in -1..{reach} + 1 {{ {element} }}");
        let value = match self.rng.u32(..4) {
            0 => window(format!("if {inside} {{ {image}[y + dy, x + dx] * {of}(dx) }} else {{ {of}(1) }}")),
            1 => window(format!("{image}[clamp(y + dy, 0, {h} - 1), clamp(x + dx, 0, {w} - 1)] * {of}(dy + 1)")),
            2 => format!("{image}[y, max(x - {reach}, 0)] - {image}[min(y + 1, {h} - 1), (x + {reach}) % {w}]"),
            _ => format!(
                "if y == 0 || x < {reach} || y == {h} - 1 || x + 1 >= {w} {{ {image}[y, x] }} else {{
                {image}[y - 1, x] + {image}[y + 1, x + 1] - {image}[y, x - {reach}] }}"
            ),
        };
        let leaf = Leaf { of, grid: Grid::INPUT.widened(7, 0) };
        (format!("map y in 0..{h}, x in 0..{w} {{ {value} }}"), Type::from(leaf).array(&[h, w]))
    }

    /// A matrix product, with either operand transposed and perhaps over another semiring.
    fn contraction(&mut self) -> Typed {
        let (of, [h, w], name) = (self.number_type(), self.plane(), self.name("depth"));
        let k = self.size(&name, (2 * self.scale.most_turns() / (h.most * w.most).max(1)).clamp(4, 100));
        let mut operand = |index: &str, size: &Size| match self.chance(50) {
            true => format!("{}[{index}, p]", self.input("a", of.into(), &[size.clone(), k.clone()])),
            false => format!("{}[p, {index}]", self.input("a", of.into(), &[k.clone(), size.clone()])),
        };
        let (a, b) = (operand("y", &h), operand("x", &w));
        let (operator, term, grid) = match self.rng.u32(..5) {
            0 => ("min", format!("{a} + {b}"), Grid::WILD),
            1 => ("+", format!("abs({a} - {b})"), Grid::INPUT.widened(8, 0)),
            _ => ("+", format!("{a} * {b}"), Grid::INPUT.widened(11, 2)),
        };
        let finish = self.pick(&["".into(), format!(" + {of}(x % 4)")]);
        let mut value = format!("reduce({operator}) p in 0..{k} {{ {term} }}{finish}");
        if self.chance(20) {
            value = format!("if x <= y {{ {value} }} else {{ {of}(0) }}");
        }
        let text = format!("map y in 0..{h}, x in 0..{w} {{ {value} }}");
        (text, Type::from(Leaf { of, grid }).array(&[h, w]))
    }

    /// The body of an operation that takes something before its value.
    fn paired(&mut self, sizes: &[Size], element: &Type, first: impl FnOnce(&mut Self, u32) -> String) -> String {
        self.body(sizes, |generator, depth| {
            format!("({}, {})", first(generator, depth), generator.value(element, depth))
        })
    }

    fn filter(&mut self, ranges: &[Size]) -> Typed {
        let element = self.element_type();
        let body = self.paired(ranges, &element, |generator, depth| generator.scalar(Bool, depth));
        let kept = Size { text: "_".into(), most: ranges.iter().map(|size| size.most).product() };
        (format!("filter {body}"), element.array(&[kept]))
    }

    fn histogram(&mut self, ranges: &[Size]) -> Typed {
        let fold = self.fold(ranges.iter().map(|size| size.most).product(), true);
        let bins = if self.chance(70) {
            Size::constant(self.pick(&[1, 7, 64, 256, 3000, 20_000]))
        } else {
            self.line()[0].clone()
        };
        let body = self.body(ranges, |generator, depth| {
            let bin = generator.pick(&["i64(@ % 9) - 1", "i64(u8(@))", "i64(@)", "i64(@ % 300) - 20"]);
            format!("({}, {})", generator.fill(bin, U16.into(), depth), generator.folded_value(&fold, depth))
        });
        (format!("hist({bins}, {}) {body}", fold.operator), fold.result.array(&[bins]))
    }

    /// Indices are distinct, or else the value depends on the index alone.
    fn scatter(&mut self, line: &[Size; 1]) -> Typed {
        let (target, element) = (self.line(), self.element_type());
        let base = self.array_of(&element, &target);
        let body = match element {
            Type::Leaf(Leaf { of, .. }) if self.chance(30) => self.body(line, |generator, depth| {
                format!("let to = i64({}); (to, {of}(to % 8))", generator.scalar(I16, depth))
            }),
            _ => self.paired(line, &element, |generator, _| {
                let form = generator.pick(&["@", "$ - 1 - @", "2 * @ - 3", "(@ + 5) % $"]);
                form.replace('@', &generator.last_index()).replace('$', &line[0].text)
            }),
        };
        (format!("scatter({base}) {body}"), element.array(&target))
    }

    fn resample(&mut self, ranges: &[Size]) -> Typed {
        let ([h, w], n) = (self.plane(), self.scope.sizes[0].clone());
        let sizes = self.pick(&[vec![n], vec![h.clone(), w.clone()], vec![Size::constant(3), h, w]]);
        self.input("texture", F32.into(), &sizes);
        let leaf = Leaf { of: F32, grid: Grid::INPUT.widened(0, 6) };
        (
            format!("map {}", self.body(ranges, |generator, depth| generator.sampled(leaf, depth))),
            Type::from(leaf).array(ranges),
        )
    }

    /// A loop or branch on the host that replaces an array.
    fn host_control(&mut self, ranges: &[Size]) -> Typed {
        let (name, turn, leaf) = (self.name("state"), self.name("turn"), self.number_type());
        let (start, of) = (self.array_of(&leaf.into(), ranges), Type::from(leaf).array(ranges));
        if let ([line], true) = (ranges, self.chance(30)) {
            let halve = format!("filter i in 0..len({name}) {{ (i % 2 == 1, max({name}[i], {name}[i / 2])) }}");
            let text = format!("{{ var {name} = {start};\nwhile len({name}) > 9 {{ {name} = {halve}; }}\n{name} }}");
            return (text, Type::from(leaf).array(&[Size { text: "_".into(), most: line.most.min(9) }]));
        }
        let text = self.scoped(|generator| {
            generator.scope.turns = 3;
            generator.declare(&name, &of, false);
            generator.declare(&turn, &I32.into(), false);
            let update = format!("{name} = {};\n", generator.map(ranges, &leaf.into()).0);
            let go_on = match generator.chance(50) {
                true => format!("reduce(|) {}", generator.over(ranges, |generator| generator.scalar(Bool, 1))),
                false => generator.scalar(Bool, 2),
            };
            match generator.rng.u32(..4) {
                0 => format!("if {go_on} {{ {update} }}"),
                1 => format!("while {turn} < 3 && {go_on} {{ {update}{turn} += 1; }}"),
                2 => format!("for _ in 0..3 {{ {update}if !{go_on} {{ break; }}\n{turn} += 1; }}"),
                _ => format!("for _ in 0..{} {{ {update}{turn} += 1; }}", generator.rng.u32(..4)),
            }
        });
        (format!("{{ var {name} = {start};\nvar {turn} = 0i32;\n{text}\n{name} }}"), of)
    }

    /// A step that may fail, in a part of its value that nothing can drop.
    fn risky(&mut self) -> Typed {
        let ([n], [h, _]) = ([self.scope.sizes[0].clone()], self.plane());
        let (x, y) = (self.input("risk", I32.into(), std::slice::from_ref(&n)), self.input("risk", F32.into(), &[h]));
        let (keyword, is_array) = self.pick(&[("map", true), ("reduce(+)", false), ("scan(^)", true)]);
        let body = self.body(std::slice::from_ref(&n), |generator, depth| {
            let (i, value, rare) =
                (generator.last_index(), generator.scalar(I32, depth), generator.rng.usize(..=n.most));
            match generator.rng.u32(..9) {
                _ if generator.false_assertions => generator.assertion(depth) + &value,
                0 => format!("{value} + {x}[{i} + 1]"),
                1 => format!("{value} + if {i} == {rare} {{ {x}[-1] }} else {{ 0 }}"),
                2 => format!("{value} + {x}[i64({x}[{i}] % 4096)]"),
                3 => format!("{value} + 100 / (i32({i}) - {rare})"),
                4 => format!("{value} + reduce(+) j in 0..3 {{ tripled[{i} + j] }}"),
                5 => format!("{value} + i32(sample(map k in 0..len({y}) % 2 {{ 1.0 }}, f32({i})))"),
                6 | 7 => format!("{value} + {}", generator.risky_view(&x, &i, rare)),
                _ => format!("let same: f32[{n}] = {y};\n{value} + i32(same[0])"),
            }
        });
        let text = format!("{{ let tripled = map k in 0..{n} {{ {x}[k] * 3 }};\n{keyword} {body} }}");
        (text, Type::from(I32).array(&[n][..usize::from(is_array)]))
    }

    /// A built-in's values, or a long sum of positive ones, held to the bounds that the IR states.
    fn approximation(&mut self) -> (Typed, Tolerance) {
        let (line, of) = (self.line(), self.float_type());
        let (keyword, mut tolerance) = match self.rng.u32(..5) {
            0 => ("reduce(+)", Tolerance::Relative(1e-5)),
            1 => ("scan(+)", Tolerance::Relative(1e-3)),
            _ => ("map", Tolerance::Exact),
        };
        let body = self.body(&line, |generator, depth| {
            if keyword != "map" {
                return generator.fill("abs(@) * 0.1 + 0.3", of.into(), depth);
            }
            let value;
            (value, tolerance) = generator.inexact(of, depth);
            value
        });
        (
            (format!("{keyword} {body}"), Type::from(of).array(if keyword == "reduce(+)" { &[] } else { &line })),
            tolerance,
        )
    }
}
