//! Assignments to regions, keys of several axes, combining into a base, and values that hold rows.

use cltailor::codegen::ScalarType::{I16, U8};

use super::Generator;
use super::types::{Size, Type, list};

/// A slice that is in bounds whatever the size `$`, with its length and another slice that is as long.
#[derive(Clone, Copy)]
struct Slice {
    text: &'static str,
    count: &'static str,
    twin: &'static str,
}

const SLICES: [Slice; 7] = [
    Slice { text: "..", count: "$", twin: ".. by -1" },
    Slice { text: "1..", count: "max($ - 1, 0)", twin: "..$ - 1" },
    Slice { text: "..$ / 2", count: "($ / 2)", twin: "$ - $ / 2.." },
    Slice { text: "$ / 3..", count: "($ - $ / 3)", twin: "$ / 3.." },
    Slice { text: "1..$ - 1", count: "max($ - 2, 0)", twin: "2.." },
    Slice { text: ".. by 2", count: "(($ + 1) / 2)", twin: ".. by -2" },
    Slice { text: "$ - 2.. by -1", count: "max($ - 1, 0)", twin: "1.." },
];

impl Generator {
    pub fn update(&mut self, ranges: &[Size]) -> (String, Type) {
        match self.rng.u32(..11) {
            0 | 1 => self.keyed_by_two(ranges),
            2 => self.combined_into_line(ranges),
            3 => self.of_rows(),
            4..=6 => self.swept(),
            _ => self.updated(ranges),
        }
    }

    /// An index that is often, but not always, below a small size.
    fn loose_index(&mut self) -> String {
        let form = self.pick(&["@ % 9 - 1", "u8(@) % 70", "i64(@ % 300)"]);
        self.fill(form, I16.into(), 1)
    }

    /// A `hist` or `scatter` over two axes. Of a plain `scatter`'s duplicates, all have one value.
    fn keyed_by_two(&mut self, ranges: &[Size]) -> (String, Type) {
        let [h, w] = self.plane();
        let of = self.integer_type();
        let base = format!("map {}", self.over(&[h.clone(), w.clone()], |generator| generator.scalar(of, 1)));
        let operator = self.pick(&["+", "min", "^"]);
        let way = self.rng.u32(..3);
        let body = self.over(ranges, |generator| {
            let (y, x) = (generator.loose_index(), generator.loose_index());
            let value = if way == 0 { format!("{of}(to.0) + {of}(to.1)") } else { generator.scalar(of, 2) };
            format!("let to = ({y}, {x}); (to, {value})")
        });
        let head = match way {
            0 => format!("scatter({base})"),
            1 => format!("scatter({base}, {operator})"),
            _ => format!("hist(({h}, {w}), {operator})"),
        };
        (format!("{head} {body}"), Type::from(of).array(&[h, w]))
    }

    /// The longer base makes most ranges so short that their updates are sorted.
    fn combined_into_line(&mut self, ranges: &[Size]) -> (String, Type) {
        let (length, of) = ([Size::constant(self.pick(&[50, 120_000]))], self.integer_type());
        let body = self.over(ranges, |generator| format!("({}, {})", generator.loose_index(), generator.scalar(of, 2)));
        let operator = self.pick(&["+", "max", "|"]);
        let size = &length[0];
        let text = if self.chance(50) {
            format!("scatter(map k in 0..{size} {{ {of}(k) }}, {operator}) {body}")
        } else {
            let combined =
                if operator == "max" { "max(old[k], new[k])".into() } else { format!("old[k] {operator} new[k]") };
            format!(
                "{{ let old = scan(+) k in 0..{size} {{ {of}(k) }}; let new = hist({size}, {operator}) {body};
                map k in 0..{size} {{ {combined} }} }}"
            )
        };
        (text, Type::from(of).array(&length))
    }

    /// An operation whose values are rows of a length that only the run knows.
    fn of_rows(&mut self) -> (String, Type) {
        let ([h, w], of, bins) = (self.plane(), self.integer_type(), Size::constant(5));
        let row = Type::from(of).array(std::slice::from_ref(&w));
        let base = format!("map k in 0..{bins}, c in 0..{w} {{ {of}(k + c) }}");
        let (head, outer) = match self.rng.u32(..4) {
            0 => ("reduce(+)".into(), vec![]),
            1 => ("scan(^)".into(), vec![h.clone()]),
            2 => (format!("hist({bins}, max)"), vec![bins]),
            _ => (format!("scatter({base}, +)"), vec![bins]),
        };
        let is_keyed = head.contains(',');
        let body = self.over(&[h], |generator| {
            let value = generator.value(&row, 2);
            if is_keyed { format!("({} % 7, {value})", generator.scalar(U8, 1)) } else { value }
        });
        (format!("{head} {body}"), row.array(&outer))
    }

    /// An array with some regions assigned: by the host, or by each element of a `map` in an array of its own.
    fn updated(&mut self, sizes: &[Size]) -> (String, Type) {
        let own = [Size::constant(self.rng.usize(1..4)), Size::constant(self.rng.usize(1..10))];
        if self.chance(70) || !self.affords(sizes[0].most * 100) {
            let element = self.element_type();
            return (self.with_assignments(&element, sizes), element.array(sizes));
        }
        let (element, own) = (Type::from(self.number_type()), &own[self.rng.usize(..2)..]);
        let body = self.over(&sizes[..1], |generator| generator.with_assignments(&element, own));
        (format!("map {body}"), element.array(own).array(&sizes[..1]))
    }

    fn with_assignments(&mut self, element: &Type, sizes: &[Size]) -> String {
        let name = self.name("updated");
        let start = self.over(sizes, |generator| generator.value(element, 1));
        let assignments: String = self.scoped(|generator| {
            generator.declare(&name, &element.clone().array(sizes), false);
            (0..generator.rng.u32(1..3)).map(|_| generator.region_assignment(&name, element, sizes)).collect()
        });
        format!("{{ var {name} = map {start};\n{assignments}{name} }}")
    }

    fn region_assignment(&mut self, name: &str, element: &Type, sizes: &[Size]) -> String {
        let (mut subscripts, mut twins, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        let mut condition = String::from("true");
        for size in sizes {
            let with_size = |text: &str| text.replace('$', &size.text);
            if self.chance(25) {
                condition += &with_size(" && $ > 0");
                subscripts.push(with_size(self.pick(&["0", "$ / 2", "$ - 1"])));
                twins.push(with_size(self.pick(&["0", "$ - 1"])));
            } else {
                let slice = self.pick(&SLICES);
                subscripts.push(with_size(slice.text));
                twins.push(with_size(slice.twin));
                counts.push(Size { text: with_size(slice.count), most: size.most });
            }
        }
        let value = match self.rng.u32(..3) {
            0 => format!("{name}[{}]", list(twins)),
            1 if !matches!(element, Type::Array(..)) => self.value(element, 1),
            _ if counts.is_empty() => self.value(element, 1),
            _ => self.tabulated(element, &counts),
        };
        let is_integer = matches!(element, Type::Leaf(leaf) if leaf.of.is_integer());
        let operator = if is_integer { self.pick(&["=", "+=", "-=", "^="]) } else { "=" };
        format!("if {condition} {{ {name}[{}] {operator} {value}; }}\n", list(subscripts))
    }

    fn tabulated(&mut self, element: &Type, counts: &[Size]) -> String {
        let depth = self.rng.u32(1..3);
        format!("map {}", self.over(counts, |generator| generator.value(element, depth)))
    }
}
