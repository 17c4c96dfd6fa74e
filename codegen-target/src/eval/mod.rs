//! The reference evaluator, which defines what a program means.

mod array;
mod bind;
mod code;
mod frame;
mod host;
mod parallel;
mod shapes;
mod size_sources;
#[cfg(test)]
mod tests;
mod view;

use std::rc::Rc;
use std::sync::Arc;

pub use bind::{ArgumentShape, BindError};
pub use host::{HostArray, HostArrayError, HostScalar, HostValue};
pub(crate) use size_sources::name_size_sources;

use self::array::Array;
use self::frame::{Frame, Machine};
use crate::ir::Fault;
use crate::ir::{Element, Entry, Function, Input, Origin, Scalar, with_deep_stack};
use crate::{EntryError, Program};

/// Why the reference evaluator gave no results.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EvalError {
    /// The program has no such entry.
    #[error(transparent)]
    Entry(#[from] EntryError),
    /// The arguments do not fit the entry.
    #[error(transparent)]
    Arguments(#[from] BindError),
    /// The run failed, as it would on a device.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// An array does not fit in memory.
    #[error("{origin}: the host has no memory for {array}, of shape {shape:?}")]
    OutOfMemory {
        /// The array in words, such as "`y`".
        array: Arc<str>,
        /// The operation that makes the array.
        origin: Origin,
        /// Its sizes.
        shape: Vec<usize>,
    },
}

cltailor_clinfo::debug_as_display!(EvalError);

impl Program {
    /// Runs an entry on the host, with no driver. Arguments and results are in the order of its signature.
    ///
    /// ```
    /// use cltailor_codegen_target::{HostArray, Program};
    ///
    /// let program = Program::parse("entry sum(x: i32[n]) -> (total: i32) { reduce(+) i in 0..n { x[i] } }")?;
    /// let results = program.evaluate(None, &[HostArray::from_slice(&[1, 2, 3]).into()])?;
    /// assert_eq!(results, [6.into()]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn evaluate(&self, entry: Option<&str>, args: &[HostValue]) -> Result<Vec<HostValue>, EvalError> {
        let entry = self.entry(entry)?;
        with_deep_stack(|| {
            let mut outcome = evaluate(&self.module().helpers, entry, args);
            if let Err(EvalError::Fault(fault)) = &mut outcome {
                name_size_sources(self.module(), entry, std::slice::from_mut(&mut fault.site));
            }
            outcome
        })
    }
}

/// Runs an entry that calls `helpers`.
pub(crate) fn evaluate(helpers: &[Function], entry: &Entry, args: &[HostValue]) -> Result<Vec<HostValue>, EvalError> {
    let sizes = entry.signature.bind(args)?;
    let function = &entry.function;
    let functions = || helpers.iter().chain([function]);
    let codes: Vec<_> = functions().map(code::prepare).collect();
    let mut frames: Vec<_> = functions()
        .zip(&codes)
        .map(|(function, code)| Frame::new(function, code, std::ptr::eq(function, &entry.function)))
        .collect();
    let inputs = entry.inputs.iter().zip(&function.body.params).map(|(input, &param)| {
        let width = function.type_of(param).scalar.bytes();
        match *input {
            Input::Size(k) => (sizes[k] as u64, None),
            Input::Argument(k) | Input::Raw(k) => match &args[k] {
                HostValue::Scalar(scalar) => (scalar.bits(), None),
                HostValue::Array(array) => {
                    let flat = [array.bytes().len() / width];
                    let shape = if *input == Input::Raw(k) { &flat } else { array.shape() };
                    (0, Some(Array::new(shape, width, array.bytes())))
                }
            },
        }
    });
    let (mut machine, code) = Machine::enter(&mut frames, helpers.len(), inputs);
    _ = machine.run(code).map_err(|error| *error)?;
    let mut given = machine.get(&function.body.results).into_iter();
    machine.release(&code.dead);
    let results = entry.signature.results.iter().map(|port| {
        let (bits, array) = given.next().expect("the function gives every result");
        let shape = given.by_ref().take(port.shape.len()).map(|(size, _)| size as usize).collect();
        match (array, &port.element) {
            (None, Element::Scalar(of)) => Scalar::from_bits(*of, bits).into(),
            (array, element) => {
                let bytes = array.map(|array| Rc::unwrap_or_clone(array.data).into_owned()).unwrap_or_default();
                HostArray::new(element.clone(), shape, bytes).expect("a result has the sizes given with it").into()
            }
        }
    });
    Ok(results.collect())
}
