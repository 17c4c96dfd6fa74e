//! Chains of maps that read each other near their own indices, as image pipelines and time steps do.

use super::Generator;
use super::steps::Typed;
use super::types::Type;

/// The sizes of a stage along an axis of the plane, whose own is `N`. None is empty unless the plane is.
const SIZES: [&str; 6] = ["N", "N", "N", "(N + 1) / 2", "2 * N", "N + 3 * min(N, 1)"];

/// Where a stage reads, from its index `I` at a scale that suits the array. `LAST` is the array's last index, `t` counts
/// the taps, and `radius` is not a constant.
const INDICES: [&str; 14] = [
    "min(I, LAST)",
    "clamp(I - 1, 0, LAST)",
    "min(I + 2, LAST)",
    "clamp(I + t - 1, 0, LAST)",
    "clamp(I + t - 1, 0, LAST)",
    "clamp(I + 3 - 2 * t, 0, LAST)",
    "max(min(I - 7 + t, LAST), 0)",
    "clamp(I - 1 + 2 * (I % 2), 0, LAST)",
    "min(abs(I - t), LAST)",
    "clamp(min(I + t, 2 * LAST - I - t), 0, LAST)",
    "clamp(clamp(I + 2, 0, LAST) - t, 0, LAST)",
    "clamp(I + (t - 1) * radius, 0, LAST)",
    "clamp(I + radius - t, 0, LAST)",
    "(I + t) % (LAST + 1)",
];

/// An array of the chain.
#[derive(Clone)]
struct Stage {
    name: String,
    /// Along the two axes of the plane.
    sizes: [&'static str; 2],
    /// What it has beside the plane.
    layers: Layers,
}

#[derive(Clone, Copy, PartialEq)]
enum Layers {
    None,
    /// Three planes.
    Outer,
    /// Two channels.
    Inner,
    /// Its rows are the values of a map over one axis.
    Rows,
}

/// The index of an array of one size that matches the index of a stage of another.
fn rescaled(index: &str, from: &str, to: &str) -> String {
    let doublings = |size: &str| i32::from(size.starts_with('2')) - i32::from(size.ends_with('2'));
    match doublings(to) - doublings(from) {
        0 => index.into(),
        up @ 1.. => format!("({} * {index})", 1 << up),
        down => format!("({index} / {})", 1 << -down),
    }
}

impl Generator {
    pub fn pipeline(&mut self) -> Typed {
        if self.chance(20) {
            return self.all_pairs();
        }
        let (plane, of) = (self.plane(), self.integer_type());
        let first = Stage { name: self.name("stage"), sizes: ["N"; 2], layers: Layers::None };
        let start = self.over(&plane, |generator| generator.scalar(of, 1));
        let radius = format!("{} % 4 - {}", self.scope.sizes[0].clone(), self.pick(&[0, 0, 0, 1]));
        let is_affordable = self.affords(plane[0].most * plane[1].most * 8);
        let chain =
            if self.chance(30) { self.time_steps(&first, is_affordable) } else { self.chain(&first, is_affordable) };
        let chain = chain.replace("ROWS", &plane[0].text).replace("COLUMNS", &plane[1].text);
        let text = format!("{{ let radius = {radius};\nvar {} = map {start};\n{chain} }}", first.name);
        (text, Type::from(of).array(&plane))
    }

    /// Products of each row of the plane with other rows, which later stages reduce as attention does, or walk along as
    /// a top-k does.
    fn all_pairs(&mut self) -> Typed {
        let ([h, w], of) = (self.plane(), self.integer_type());
        let name = self.name("others");
        let others = self.size(&name, (self.scale.most_turns() / (h.most * w.most).max(1)).clamp(2, 100));
        let rows = self.input("rows", of.into(), &self.plane());
        let keys = self.input("keys", of.into(), &[others.clone(), w.clone()]);
        let (weight, operator) = (self.pick(&["(all[y, p] - top[y])", "all[y, p]"]), self.pick(&["+", "max"]));
        let reduced = format!(
            "let top = map y in 0..{h} {{ reduce(max) p in 0..{others} {{ all[y, p] }} }};
            map y in 0..{h}, x in 0..{w} {{ reduce({operator}) p in 0..{others} {{ {weight} * {keys}[p, x] }} }}"
        );
        let bias = self.pick(&["reduce(+) x in 0..COLUMNS { first[x] }", "first[0]"]).replace("COLUMNS", &w.text);
        let walked = format!(
            "map y in 0..{h} {{
                let first = map x in 0..{w} + 1 {{ if x < {w} {{ {rows}[y, x] }} else {{ 1 }} }};
                let bias = {bias};
                var (latest, hash) = (first, bias);
                for p in 0..{others} {{
                    hash = hash * 3 + all[y, p] * (all[y, p] + bias);
                    latest[p % ({w} + 1)] ^= hash;
                }}
                map x in 0..{w} {{ latest[x] + hash - first[x + 1] }}
            }}"
        );
        let rest = if self.chance(50) { reduced } else { walked };
        let text = format!(
            "{{ let all = map y in 0..{h}, p in 0..{others} {{ reduce(+) x in 0..{w} {{ {rows}[y, x] * {keys}[p, x] }} }};
            {rest} }}"
        );
        (text, Type::from(of).array(&[h, w]))
    }

    fn chain(&mut self, first: &Stage, is_affordable: bool) -> String {
        let mut stages = vec![first.clone()];
        let mut text = String::new();
        for _ in 0..if is_affordable { self.rng.u32(1..4) } else { 1 } {
            let sizes = [self.pick(&SIZES), self.pick(&SIZES)];
            let kinds = [Layers::None, Layers::None, Layers::Outer, Layers::Inner, Layers::Rows];
            let earlier = stages[stages.len() - 1].layers;
            let layers = if self.chance(40) { earlier } else { self.pick(&kinds) };
            let stage = Stage { name: self.name("stage"), sizes, layers };
            text += &format!("let {} = {};\n", stage.name, self.stage(&stage, &stages));
            stages.push(stage);
        }
        let (name, last) = (&first.name, self.stage(first, &stages));
        let total = |array: &str| format!("reduce(+) y in 0..ROWS, x in 0..COLUMNS {{ {array}[y, x] }}");
        let plus_total = |array: &str| format!("map y in 0..ROWS, x in 0..COLUMNS {{ {array}[y, x] + total }}");
        match self.rng.u32(..6) {
            // The chain ends in a `reduce`, or stands in a loop that has one.
            0 => format!("{text}let last = {last};\nlet total = {};\n{}", total("last"), plus_total(name)),
            1 if is_affordable => format!(
                "for _ in 0..2 {{ let total = {};\n{text}let last = {last};\n{name} = {}; }}\n{name}",
                total(name),
                plus_total("last")
            ),
            _ => text + &last,
        }
    }

    /// A loop with one array as its state, or with the last two.
    fn time_steps(&mut self, state: &Stage, is_affordable: bool) -> String {
        let (name, older) = (&state.name, Stage { name: self.name("older"), ..state.clone() });
        let steps = format!("{} % {}", self.scope.sizes[0], if is_affordable { 7 } else { 3 });
        let read = if self.chance(50) { vec![state.clone()] } else { vec![older.clone(), state.clone()] };
        let next = self.stage(state, &read);
        let older = older.name;
        format!(
            "var {older} = {name};\nfor _ in 0..{steps} {{ let next = {next}; {older} = {name}; {name} = next; }}\n{name}"
        )
    }

    /// A map that reads the latest of some arrays, and perhaps another.
    fn stage(&mut self, own: &Stage, earlier: &[Stage]) -> String {
        let (latest, other) = (self.tap(own, &earlier[earlier.len() - 1]), self.pick(earlier));
        let value = format!("reduce(+) t in 0..3 {{ ({latest} * 3) ^ {} }}", self.tap(own, &other));
        let [rows, columns] = [0, 1].map(|axis| own.sizes[axis].replace('N', ["ROWS", "COLUMNS"][axis]));
        match own.layers {
            Layers::None => format!("map y in 0..{rows}, x in 0..{columns} {{ {value} }}"),
            Layers::Outer => format!("map layer in 0..3, y in 0..{rows}, x in 0..{columns} {{ {value} }}"),
            Layers::Inner => format!("map y in 0..{rows}, x in 0..{columns}, layer in 0..2 {{ {value} }}"),
            Layers::Rows => format!("map y in 0..{rows} {{ scan(+) x in 0..{columns} {{ {value} }} }}"),
        }
    }

    fn tap(&mut self, own: &Stage, read: &Stage) -> String {
        let [y, x] = [0, 1].map(|axis| {
            let last = format!("({} - 1)", read.sizes[axis].replace('N', ["ROWS", "COLUMNS"][axis]));
            let index = rescaled(["y", "x"][axis], own.sizes[axis], read.sizes[axis]);
            self.pick(&INDICES).replace('I', &index).replace("LAST", &last)
        });
        let layer = if own.layers == read.layers { "layer" } else { "t % 2" };
        match read.layers {
            Layers::None | Layers::Rows => format!("{}[{y}, {x}]", read.name),
            Layers::Outer => format!("{}[{layer}, {y}, {x}]", read.name),
            Layers::Inner => format!("{}[{y}, {x}, {layer}]", read.name),
        }
    }
}
