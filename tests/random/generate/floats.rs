//! Float expressions: exact ones for anywhere, and inexact ones for results alone.

use cltailor::codegen::ScalarType::{self, F32};

use super::types::{Grid, Leaf, list};
use super::{Generator, Tolerance};

/// Each inexact operation within its domain, with the error that the OpenCL C specification allows it, in ulps.
const INEXACT: [(&str, u32); 26] = [
    ("@ / (abs(@) + 0.75)", 3),
    ("sqrt(abs(@))", 3),
    ("rsqrt(abs(@) + 0.25)", 2),
    ("cbrt(@)", 2),
    ("exp(@)", 3),
    ("exp2(@)", 3),
    ("expm1(@)", 3),
    ("log(abs(@) + 0.25)", 3),
    ("log2(abs(@) + 0.25)", 3),
    ("log1p(abs(@))", 2),
    ("pow(abs(@) + 0.25, @)", 16),
    ("sin(@)", 4),
    ("cos(@)", 4),
    ("tan(@)", 5),
    ("asin(@ * 0.125)", 4),
    ("acos(@ * 0.125)", 4),
    ("atan(@)", 5),
    ("tanh(@)", 5),
    ("erf(@)", 16),
    ("erfc(@ * 0.125)", 16),
    ("hypot(@, @)", 4),
    ("sinh(@)", 4),
    ("cosh(@)", 4),
    ("asinh(@)", 4),
    ("log10(abs(@) + 0.25)", 3),
    // The specification gives this one no bound.
    ("lgamma(abs(@) + 3.0)", 16),
];

impl Generator {
    /// Each form gives its operands the grids that keep it exact and on its own.
    pub fn float(&mut self, leaf: Leaf, depth: u32) -> String {
        let Grid { magnitude, fraction } = leaf.grid;
        let on = |magnitude, fraction| Leaf { grid: Grid { magnitude, fraction }, ..leaf };
        match self.rng.u32(..16) {
            0..=3 if magnitude > 0 => {
                let form = self.pick(&["(@ + @)", "(@ - @)"]);
                self.fill(form, on(magnitude - 1, fraction), depth)
            }
            4..=7 if magnitude > 0 => {
                let form = self.pick(&["(@ * @)", "(@ * @ + $)", "($ - @ * @)", "fma(@, @, $)"]);
                let addend = self.scalar(on(magnitude - 1, fraction), depth);
                self.fill(form, on((magnitude - 1) / 2, fraction / 2), depth).replace('$', &addend)
            }
            8..=11 if leaf.grid.bits() + 6 <= Grid::BITS => {
                let wider = Leaf { of: self.float_type(), grid: leaf.grid.widened(4, 2) };
                let value = self.scalar(wider, depth);
                self.convert(&value, wider, leaf)
            }
            12 => self.sampled(leaf, depth),
            13 if leaf.of == F32 => self.fill("from_bits(to_bits(@) ^ 0x80000000)", leaf, depth),
            14 => {
                // The sum makes a zero positive, whichever sign it was left with.
                let forms = ["minimum(@, @)", "maximum(@, @)", "sign(@)", "copysign(@, @ + 0.0)", "ldexp(@ * 0.25, 2)"];
                let form = self.pick(&forms);
                self.fill(form, leaf, depth)
            }
            _ => {
                let form = self.pick(&["abs(@)", "(-@)", "min(@, @)", "max(@, @)", "clamp(@, @, @)"]);
                self.fill(form, leaf, depth)
            }
        }
    }

    /// Interpolates at quarters, which is exact.
    pub fn sampled(&mut self, leaf: Leaf, depth: u32) -> String {
        let mut arrays = self.scope.sources.clone();
        arrays.retain(|array| array.leaf.of == F32 && array.leaf.grid.bits() <= 12);
        arrays.retain(|array| array.whole().is_some() && array.sizes.len() <= 3);
        if arrays.is_empty() {
            return self.atom(leaf);
        }
        let array = self.pick(&arrays);
        let coordinates = list(array.sizes.iter().map(|size| {
            let near =
                self.scope.indices.iter().find(|index| index.1 == *size).map_or("2".into(), |index| index.0.clone());
            format!("f32({near}) + {}", self.scalar(F32, depth.min(1)))
        }));
        let filled = array.sizes.iter().map(|size| format!("{size} > 0")).collect::<Vec<_>>().join(" && ");
        let value = format!("(if {filled} {{ sample({}, {coordinates}) }} else {{ 0.0f32 }})", array.whole().unwrap());
        self.convert(&value, Leaf { of: F32, grid: array.leaf.grid.widened(0, 2 * array.sizes.len() as u32) }, leaf)
    }

    pub fn inexact(&mut self, of: ScalarType, depth: u32) -> (String, Tolerance) {
        // `atan2` tells the zeros apart, so its operands are never negative ones.
        let (form, ulps) = if self.chance(5) { ("atan2(@ + 0.0, @ + 0.125)", 6) } else { self.pick(&INEXACT) };
        // The evaluator may be one ulp off as well.
        (self.fill(form, of.into(), depth), Tolerance::Ulps(ulps + 1))
    }
}
