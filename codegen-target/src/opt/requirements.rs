//! What an entry needs of a device, and the first place that needs it.

use cltailor_clinfo::{Requirements, Target};

use crate::ir::{Function, Op, Origin, ScalarType, Sink, Stmt, Value};

/// Where an entry first uses each type that a device may lack.
///
/// An `i64` scalar alone does not ask for 64-bit integers: whether it fits in 32 bits is settled for each target.
#[derive(Default)]
pub(crate) struct Needs {
    fp64: Option<Origin>,
    int64: Option<Origin>,
}

impl Needs {
    pub fn of(entry: &Function, helpers: &[Function]) -> Self {
        let mut needs = Self::default();
        for function in helpers.iter().chain([entry]) {
            function.body.walk(&mut |stmt| needs.note_statement(function, stmt));
            for &value in &function.body.results {
                // What no statement has noted is a constant or a parameter.
                let definition = function.body.stmts.iter().find(|stmt| stmt.results.contains(&value));
                let origin = definition.map_or_else(|| Origin(function.name.clone()), |stmt| stmt.origin.clone());
                needs.note(function, value, false, &origin);
            }
        }
        needs
    }

    fn note_statement(&mut self, function: &Function, Stmt { results, op, origin, .. }: &Stmt) {
        // Constants stand at the start of their function, so it is their uses that have the right line.
        if !matches!(op, Op::Const(_)) {
            for &value in results {
                self.note(function, value, false, origin);
            }
        }
        op.for_each_operand(|value| self.note(function, value, false, origin));
        let is_stored =
            op.as_parallel().is_some_and(|parallel| matches!(parallel.sink, Sink::Pack { .. } | Sink::Sort));
        for &value in op.blocks().flat_map(|block| &block.results) {
            self.note(function, value, is_stored, origin);
        }
    }

    fn note(&mut self, function: &Function, value: Value, is_stored: bool, origin: &Origin) {
        let ty = function.type_of(value);
        let first_use = match ty.scalar {
            ScalarType::F64 => &mut self.fp64,
            ScalarType::U64 => &mut self.int64,
            ScalarType::I64 if is_stored || ty.is_array() => &mut self.int64,
            _ => return,
        };
        first_use.get_or_insert_with(|| origin.clone());
    }

    pub fn requirements(&self) -> Requirements {
        Requirements { fp64: self.fp64.is_some(), int64: self.int64.is_some(), ..Requirements::default() }
    }

    /// Says what a target lacks, after the first place that needs one such thing.
    pub fn check(&self, target: &Target) -> Result<(), String> {
        let Err(unmet) = self.requirements().check(target) else { return Ok(()) };
        let first_use = match &self.fp64 {
            Some(origin) if !target.has_fp64() => Some(origin),
            _ => self.int64.as_ref(),
        };
        Err(first_use.map_or_else(|| unmet.to_string(), |origin| format!("{origin}: {unmet}")))
    }
}
