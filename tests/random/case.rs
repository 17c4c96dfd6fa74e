//! One program, with its arguments and what the reference evaluator makes of them.

use cltailor::codegen::plan::Fault;
use cltailor::codegen::{EvalError, HostValue, Program};

use crate::generate::Generated;
use crate::support::values::difference;
use crate::values;

/// How a run ends.
pub type Outcome = Result<Vec<HostValue>, Fault>;

pub struct Case {
    pub generated: Generated,
    pub program: Program,
    pub args: Vec<HostValue>,
    pub expected: Outcome,
}

impl Case {
    pub fn new(seed: u64, generated: Generated) -> Result<Self, String> {
        let program = Program::parse(&generated.text()).map_err(|error| error.to_string())?;
        // Faults then give positions in the text that a report shows.
        let program = Program::parse(&program.to_string()).map_err(|error| error.to_string())?;
        let ports = &program.signature(None).unwrap().params;
        let args: Vec<_> = ports.iter().map(|port| values::argument(seed, port, &generated.sizes)).collect();
        let expected = match program.evaluate(None, &args) {
            Ok(results) => Ok(results),
            Err(EvalError::Fault(fault)) if generated.may_fail => Err(fault),
            Err(error) => return Err(format!("the evaluator failed: {error}\n{program}")),
        };
        Ok(Self { generated, program, args, expected })
    }

    /// How a run differs from the evaluator's, if it does.
    pub fn difference(&self, actual: &Outcome) -> Option<String> {
        match (&self.expected, actual) {
            // Any of several failing elements may be reported, so the details can differ.
            (Err(wanted), Err(given)) if wanted.site.kind == given.site.kind => None,
            (Err(wanted), Err(given)) => Some(format!("it fails with \"{given}\", not with \"{wanted}\"")),
            (Err(wanted), Ok(_)) => Some(format!("it succeeds, but should fail with \"{wanted}\"")),
            (Ok(_), Err(given)) => Some(format!("it fails with \"{given}\", but should succeed")),
            (Ok(wanted), Ok(given)) => {
                let ports = &self.program.signature(None).unwrap().results;
                assert_eq!(given.len(), ports.len());
                ports.iter().zip(wanted.iter().zip(given)).find_map(|(port, (wanted, given))| {
                    let name = port.name.split('.').next();
                    let step = self.generated.steps.iter().find(|step| Some(&*step.name) == name).unwrap();
                    difference(wanted, given, step.tolerance).map(|how| format!("`{}` {how}", port.name))
                })
            }
        }
    }
}
