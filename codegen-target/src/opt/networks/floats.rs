//! Lets a network of floats run on integers.
//!
//! A float's `min` and `max` both drop a NaN, so that an exchange may lose a value, and the result then depends on the
//! network's shape. So the program's own network stays, for the elements that have a NaN:
//!
//! ```text
//! let picked = the smaller network, on integers that are ordered as the inputs are;
//! if isnan(the sum of the inputs) { the program's network } else { picked }
//! ```

use crate::ir::ScalarType::{F32, I32};
use crate::ir::{Block, Op, Prim, Value};
use crate::opt::edit::Writer;

/// An integer that is ordered among those of other floats as they are.
pub(super) fn to_key(writer: &mut Writer, float: Value) -> Value {
    let bits = writer.prim(Prim::Reinterpret(I32), &[float]);
    flip_if_negative(writer, bits)
}

pub(super) fn from_key(writer: &mut Writer, key: Value) -> Value {
    let bits = flip_if_negative(writer, key);
    writer.prim(Prim::Reinterpret(F32), &[bits])
}

/// Inverts all bits but the sign if that is set. It is its own inverse.
fn flip_if_negative(writer: &mut Writer, bits: Value) -> Value {
    let [last_bit, magnitude] = [31, i32::MAX].map(|number| writer.constant(number));
    let sign = writer.prim(Prim::Shr, &[bits, last_bit]);
    let flipped = writer.prim(Prim::And, &[sign, magnitude]);
    writer.prim(Prim::Xor, &[bits, flipped])
}

/// Gives `picked`, or what `original` computes if an input may be a NaN.
pub(super) fn unless_nan(
    writer: &mut Writer,
    inputs: &[Value],
    picked: Vec<Value>,
    original: impl FnOnce(&mut Writer) -> Vec<Value>,
) -> Vec<Value> {
    // A sum takes half the operations of a test of each. Opposite infinities only send it the slow way.
    let sum = writer.fold(Prim::Add, -0.0f32, inputs);
    let condition = writer.prim(Prim::IsNan, &[sum]);
    let then = writer.block(original);
    let results = writer.values_like(&picked);
    writer
        .define(results.clone(), Op::If { condition, then, otherwise: Block { results: picked, ..Block::default() } });
    results
}
