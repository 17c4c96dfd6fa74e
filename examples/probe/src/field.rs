//! Continuous fields over the unit square or cube, reconstructed from an image's samples.

use cltailor::builder::{Body, Expr};
use cltailor::codegen::ScalarType::F32;

#[derive(Clone)]
pub struct Image {
    pub samples: Expr,
    /// Along x, y and z: the array's axes in reverse.
    pub sizes: Vec<Expr>,
}

#[derive(Clone, Copy)]
pub enum Kernel {
    /// Linear. Its gradient is a central difference.
    Tent,
    /// Cubic, and twice differentiable.
    BSpline,
}

impl Kernel {
    /// The weights and places of the linear reads that give the value, or the slope, at `x` along one axis.
    fn taps(self, b: &mut Body, x: Expr, slope: bool) -> Vec<(Expr, Expr)> {
        match (self, slope) {
            (Self::Tent, false) => vec![(1.0.into(), x)],
            (Self::Tent, true) => vec![((-1.0).into(), &x - 0.5), (1.0.into(), &x + 0.5)],
            (Self::BSpline, _) => {
                let t = &b.let_("t", &x - x.floor());
                let s = &b.let_("s", 1.0 - t);
                let outer = |t: &Expr| if slope { t * t * 0.5 } else { t * t * t * (1.0 / 6.0) };
                let inner = |t: &Expr| if slope { t * (2.0 - 1.5 * t) } else { 2.0 / 3.0 - t * t * (1.0 - 0.5 * t) };
                // Two neighbours' weights have one sign, so one linear read between them serves both.
                let pair = |(near, far, side): (&Expr, &Expr, f64)| {
                    let weight = b.let_("weight", inner(near) + outer(far));
                    let place = b.let_("place", x.floor() + 0.5 + side * (0.5 + outer(far) / &weight));
                    (if slope { weight * side } else { weight }, place)
                };
                [(t, s, -1.0), (s, t, 1.0)].map(pair).into()
            }
        }
    }

    /// The field's value at a point, or its derivative along one axis.
    pub fn probe(self, b: &mut Body, image: &Image, point: &[Expr], derivative: Option<usize>) -> Expr {
        let mut reads = vec![(derivative.map_or(1.0.into(), |axis| image.sizes[axis].to(F32)), Vec::new())];
        for (axis, (x, size)) in point.iter().zip(&image.sizes).enumerate().rev() {
            let x = b.let_("x", x * size.to(F32) - 0.5);
            let taps = self.taps(b, x, derivative == Some(axis));
            let spread = |(all, places): (Expr, Vec<Expr>)| {
                taps.iter().map(move |(weight, x)| (&all * weight, places.iter().chain([x]).cloned().collect()))
            };
            reads = reads.into_iter().flat_map(spread).collect();
        }
        sum(reads.into_iter().map(|(weight, places)| weight * image.samples.sample(places)))
    }
}

pub fn sum(terms: impl Iterator<Item = Expr>) -> Expr {
    terms.reduce(|all, term| all + term).unwrap_or(0.0.into())
}

/// Whether a point is where fields are defined.
pub fn inside(point: &[Expr]) -> Expr {
    point.iter().fold(true.into(), |all: Expr, x| all & x.ge(0.0) & x.le(1.0))
}
