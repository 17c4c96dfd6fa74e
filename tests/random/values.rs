//! Makes arguments.

use std::hash::{DefaultHasher, Hash, Hasher};

use cltailor::codegen::{Dimension, Element, HostArray, HostValue, Port, Scalar, ScalarType};
use fastrand::Rng;

use crate::generate::{Grid, WILD};
use crate::support::values::layout;

fn random_scalar(rng: &mut Rng, of: ScalarType, wild: bool, small: bool) -> Scalar {
    let Grid { magnitude, fraction } = Grid::INPUT;
    if wild && rng.bool() {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.1, -2.5, 255.5, 2147483648.0, -1e10, 3e19];
        Scalar::from_float(of, rng.choice(special).unwrap())
    } else if of.is_float() {
        let steps = 1 << (magnitude + fraction);
        Scalar::from_float(of, f64::from(rng.i32(-steps..=steps)) / f64::from(1 << fraction))
    } else if of == ScalarType::Bool {
        rng.bool().into()
    } else {
        let sign = 1 << (8 * of.bytes() - 1);
        let (any, edge) = (rng.u64(..), rng.choice([0, u64::MAX, sign, sign - 1]).unwrap());
        Scalar::from_bits(of, if small { any % 20 } else { rng.choice([any, any, any % 300, edge]).unwrap() })
    }
}

/// It depends only on the seed and the port, so it stays the same when a program is shrunk.
pub fn argument(seed: u64, port: &Port, sizes: &[(String, usize)]) -> HostValue {
    let size_named = |name: &str| sizes.iter().find(|size| size.0 == name).map(|size| size.1);
    if let Some(size) = size_named(&port.name) {
        return (size as i64).into();
    }
    let mut hasher = DefaultHasher::new();
    (seed, &port.name).hash(&mut hasher);
    let mut rng = Rng::with_seed(hasher.finish());
    let small = rng.u32(..4) == 0;
    let mut scalar = |of| random_scalar(&mut rng, of, port.name == WILD, small);
    if let (&Element::Scalar(of), true) = (&port.element, port.is_scalar()) {
        return scalar(of).into();
    }
    let size = |dimension: &Dimension| dimension.evaluate(&|name| Some(size_named(name)? as i64)).unwrap();
    let shape: Vec<_> = port.shape.iter().map(size).collect();
    // Padding is not zero, since nothing may depend on it.
    let mut bytes = vec![0xa5; shape.iter().product::<usize>() * port.element.bytes()];
    for (of, offset) in layout(&port.element, bytes.len()) {
        bytes[offset..][..of.bytes()].copy_from_slice(HostArray::from_scalars(of, &[], [scalar(of)]).unwrap().bytes());
    }
    HostArray::new(port.element.clone(), shape, bytes).unwrap().into()
}
