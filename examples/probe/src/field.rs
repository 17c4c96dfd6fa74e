//! Continuous fields over the unit square or cube, reconstructed from an image's samples.

use std::rc::Rc;

use cltailor::builder::{Body, Expr, Operator, range};
use cltailor::codegen::ScalarType::{F32, I64};

#[derive(Clone)]
pub struct Image {
    pub samples: Expr,
    /// Along x, y and z: the array's axes in reverse.
    pub sizes: Vec<Expr>,
}

/// A symmetric reconstruction kernel.
#[derive(Clone)]
pub enum Kernel {
    /// Linear. Its gradient is a central difference.
    Tent,
    /// Cubic, and twice differentiable.
    BSpline,
    /// A polynomial in `|x|` for each of `0..1`, `1..2` and so on, with the constant first.
    Pieces(Rc<[Vec<f64>]>),
}

const B_SPLINE: &[&[f64]] = &[&[2.0 / 3.0, 0.0, -1.0, 0.5], &[4.0 / 3.0, -2.0, 1.0, -1.0 / 6.0]];
const CATMULL_ROM: &[&[f64]] = &[&[1.0, 0.0, -2.5, 1.5], &[2.0, -4.0, 2.5, -0.5]];
const QUINTIC_B_SPLINE: &[&[f64]] = &[
    &[11.0 / 20.0, 0.0, -0.5, 0.0, 0.25, -1.0 / 12.0],
    &[17.0 / 40.0, 0.625, -1.75, 1.25, -0.375, 1.0 / 24.0],
    &[81.0 / 40.0, -3.375, 2.25, -0.75, 0.125, -1.0 / 120.0],
];

/// One read along an axis, which `sample` interpolates linearly.
struct Tap {
    weight: Expr,
    place: Expr,
}

impl Kernel {
    pub fn built_in(name: &str) -> Option<Self> {
        let pieces = match name {
            "tent" => return Some(Self::Tent),
            "bspline" => return Some(Self::BSpline),
            "ctmr" => CATMULL_ROM,
            "bspline5" => QUINTIC_B_SPLINE,
            _ => return None,
        };
        Some(Self::Pieces(pieces.iter().map(|piece| piece.to_vec()).collect()))
    }

    /// The field's value at a point, differentiated once along each of `axes`.
    pub fn probe(&self, b: &mut Body, image: &Image, point: &[Expr], axes: &[usize]) -> Result<Expr, String> {
        let mut coordinates = Vec::new();
        for (axis, (x, size)) in point.iter().zip(&image.sizes).enumerate() {
            let order = axes.iter().filter(|&&other| other == axis).count();
            coordinates.push(Coordinate { x: b.let_("x", x * size.to(F32) - 0.5), size, order });
        }
        let in_samples = match (self, axes.len()) {
            (Self::Tent, 0 | 1) => sample_linearly(b, image, &coordinates, tent_taps),
            (Self::Tent, _) => return Err("`tent` has no second derivative".into()),
            (Self::BSpline, 0 | 1) => sample_linearly(b, image, &coordinates, b_spline_taps),
            (Self::BSpline, _) => convolve(b, image, &coordinates, B_SPLINE),
            (Self::Pieces(pieces), _) => convolve(b, image, &coordinates, pieces),
        };
        Ok(axes.iter().fold(in_samples, |derivative, &axis| derivative * image.sizes[axis].to(F32)))
    }
}

/// Where a probe is along one axis, in samples, and the order of the derivative along it.
struct Coordinate<'a> {
    x: Expr,
    size: &'a Expr,
    order: usize,
}

/// Sums the samples under a kernel of any support. Those past an edge repeat it.
fn convolve(b: &mut Body, image: &Image, coordinates: &[Coordinate<'_>], pieces: &[impl AsRef<[f64]>]) -> Expr {
    let support = pieces.len() as i64;
    let mut windows = Vec::new();
    for Coordinate { x, size, order } in coordinates.iter().rev() {
        let t = b.let_("t", x - x.floor());
        let weight = |offset: i64| match offset {
            ..=0 => derivative(pieces[-offset as usize].as_ref(), *order, &(&t - offset as f64)),
            _ => {
                derivative(pieces[offset as usize - 1].as_ref(), *order, &(offset as f64 - &t))
                    * (-1f64).powi(*order as i32)
            }
        };
        let weights = b.let_("weights", Expr::array(Vec::from_iter((1 - support..=support).map(weight))));
        windows.push((weights, b.let_("first", x.floor().to(I64) + (1 - support)), *size));
    }
    b.reduce(Operator::ADD, Vec::from_iter(windows.iter().map(|_| range(0, 2 * support))), |_, taps| {
        let indices = windows.iter().zip(&taps).map(|((_, first, size), tap)| (first + tap).clamp(0, *size - 1));
        let weights = windows.iter().zip(&taps).map(|((weights, ..), tap)| weights.at(tap));
        weights.fold(image.samples.at(Vec::from_iter(indices)), |product, weight| product * weight)
    })
}

/// A derivative of a polynomial, by Horner's rule.
fn derivative(coefficients: &[f64], order: usize, x: &Expr) -> Expr {
    let terms = coefficients.iter().enumerate().skip(order).rev();
    let terms = terms
        .map(|(power, coefficient)| Expr::from(coefficient * (power + 1 - order..=power).product::<usize>() as f64));
    terms.reduce(|higher, term| higher * x + term).unwrap_or(0.0.into())
}

/// Sums linear reads at every combination of the axes' taps.
fn sample_linearly(
    b: &mut Body,
    image: &Image,
    coordinates: &[Coordinate<'_>],
    taps_of: fn(&mut Body, &Expr, bool) -> Vec<Tap>,
) -> Expr {
    let mut reads = vec![(Expr::from(1.0), Vec::new())];
    for Coordinate { x, order, .. } in coordinates.iter().rev() {
        let taps = taps_of(b, x, *order == 1);
        let mut longer = Vec::new();
        for (weight, places) in reads {
            longer.extend(
                taps.iter()
                    .map(|tap| (&weight * &tap.weight, [&places[..], std::slice::from_ref(&tap.place)].concat())),
            );
        }
        reads = longer;
    }
    sum(reads.into_iter().map(|(weight, places)| weight * image.samples.sample(places)))
}

fn tent_taps(_: &mut Body, x: &Expr, is_slope: bool) -> Vec<Tap> {
    if is_slope {
        vec![Tap { weight: (-1.0).into(), place: x - 0.5 }, Tap { weight: 1.0.into(), place: x + 0.5 }]
    } else {
        vec![Tap { weight: 1.0.into(), place: x.clone() }]
    }
}

/// Two neighbours' weights have one sign, so one linear read between them serves both.
fn b_spline_taps(b: &mut Body, x: &Expr, is_slope: bool) -> Vec<Tap> {
    let t = &b.let_("t", x - x.floor());
    let s = &b.let_("s", 1.0 - t);
    let outer = |t: &Expr| if is_slope { t * t * 0.5 } else { t * t * t * (1.0 / 6.0) };
    let inner = |t: &Expr| if is_slope { t * (2.0 - 1.5 * t) } else { 2.0 / 3.0 - t * t * (1.0 - 0.5 * t) };
    let pair = |(near, far, side): (&Expr, &Expr, f64)| {
        let weight = b.let_("weight", inner(near) + outer(far));
        let place = b.let_("place", x.floor() + 0.5 + side * (0.5 + outer(far) / &weight));
        Tap { weight: if is_slope { weight * side } else { weight }, place }
    };
    [(t, s, -1.0), (s, t, 1.0)].map(pair).into()
}

pub fn sum(terms: impl Iterator<Item = Expr>) -> Expr {
    terms.reduce(|all, term| all + term).unwrap_or(0.0.into())
}

/// Whether a point is where fields are defined.
pub fn inside(point: &[Expr]) -> Expr {
    point.iter().fold(true.into(), |all: Expr, x| all & x.ge(0.0) & x.le(1.0))
}
