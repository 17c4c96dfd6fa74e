//! An entry as the reference evaluator runs it.

use std::sync::Arc;

use cltailor_codegen_target::{HostValue, Options, Program, Scalar, Signature};
use smallvec::SmallVec;

use super::argument::{self, Given};
use super::bound::Bound;
use super::results::Names;
use super::supplied::Supplied;
use super::{Results, Value};
use crate::memory::Locks;
use crate::{AnyArray, Device, Result};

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

    pub fn call(&self, bound: &Bound, supplied: &Supplied) -> Result<Results> {
        let mut args = argument::copy_to_host(&bound.args)?;
        for (position, given) in bound.args.iter().enumerate() {
            if let Some(scalar) = bound.scalar(position) {
                args[position] = scalar.into();
            }
            if let Given::Owned(array) = given {
                array.take()?;
            }
        }
        let mut values = SmallVec::new();
        for value in self.program.evaluate(Some(&self.names.signature.name), &args)? {
            values.push(match value {
                HostValue::Scalar(scalar) => Value::Scalar(scalar),
                HostValue::Array(array) => Value::Array(AnyArray::from_host(array)),
            });
        }
        let mut results = Results { names: self.names.clone(), values, ran: SmallVec::new(), warnings: Vec::new() };
        supplied.deliver(&mut results, &Device::host(), &Locks::acquire(supplied.accesses()))?;
        Ok(results)
    }
}
