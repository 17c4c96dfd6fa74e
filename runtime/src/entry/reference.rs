//! An entry as the reference evaluator runs it.

use std::sync::Arc;

use cltailor_codegen_target::{HostArray, HostValue, Options, Program, Scalar, Signature};
use smallvec::SmallVec;

use super::argument::{self, Given};
use super::bound::Bound;
use super::results::Names;
use super::{Results, Value};
use crate::{AnyArray, Result};

pub(super) struct Reference {
    program: Program,
    pub names: Arc<Names>,
    /// The parameters and sizes that it was loaded for. The evaluator gains nothing by them, but holds calls to them.
    pub fixed: Vec<(String, Scalar)>,
}

impl Reference {
    pub fn new(program: &Program, signature: &Signature, options: &Options) -> Self {
        Self {
            program: program.clone(),
            names: Arc::new(Names { signature: signature.clone(), plan: None }),
            fixed: options.fixed.clone().into_iter().collect(),
        }
    }

    pub fn call(&self, bound: &Bound) -> Result<Results> {
        let args = copy_to_host(bound)?;
        let mut values = SmallVec::new();
        for value in self.program.evaluate(Some(&self.names.signature.name), &args)? {
            values.push(match value {
                HostValue::Scalar(scalar) => Value::Scalar(scalar),
                HostValue::Array(array) => Value::Array(AnyArray::from_host(array)),
            });
        }
        Ok(Results { names: self.names.clone(), values, ran: SmallVec::new(), warnings: Vec::new() })
    }
}

/// The arrays are locked together, so that the copies are of one moment.
fn copy_to_host(bound: &Bound) -> Result<Vec<HostValue>> {
    let locks = argument::lock(&bound.args);
    let mut copies = Vec::new();
    for given in &bound.args {
        copies.push(match given {
            Given::Scalar(scalar) => (*scalar).into(),
            Given::Device(array) => array.to_host_locked(&locks)?.into(),
            Given::Host { element, shape, bytes } => {
                HostArray::new(element.clone(), shape.to_vec(), bytes.to_vec())?.into()
            }
            Given::Placeholder(_) => return Err(argument::placeholder_in_call()),
            Given::Wrong(error) => return Err((**error).clone()),
        });
    }
    Ok(copies)
}
