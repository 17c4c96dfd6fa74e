//! Verifies what the optimizer promises to lowering, beyond being well formed. The header of `opt` lists it.

use super::Optimized;
use super::edit::Constants;
use super::outline::{Definition, Outline};
use crate::ir::{Function, Malformed, Op, Origin, Parallel, Sink, Stmt, Value};

pub(super) fn verify_guarantees(optimized: &Optimized) -> Result<(), Malformed> {
    // Whether each helper holds a reduce, of its own or through a call.
    let mut holds_reduce = Vec::new();
    for helper in &optimized.helpers {
        if helper.body.results.iter().any(|&result| helper.type_of(result).is_array()) {
            return Err(Malformed { origin: Origin(helper.name.clone()), rule: "a helper gives an array".into() });
        }
        verify_function(helper, true, &holds_reduce)?;
        holds_reduce.push(helper.body.any(&|op| match op {
            Op::Call { helper, .. } => holds_reduce[*helper],
            op => op.as_parallel().is_some(),
        }));
    }
    verify_function(&optimized.entry.function, false, &holds_reduce)
}

fn verify_function(function: &Function, is_helper: bool, holds_reduce: &[bool]) -> Result<(), Malformed> {
    let outline = Outline::of(&function.body, function.types.len());
    let leading_constants = function.body.stmts.iter().take_while(|stmt| matches!(stmt.op, Op::Const(_))).count();
    let verifier = Verifier { outline: &outline, constants: Constants::of(function), is_helper, holds_reduce };
    for node in &outline.nodes[leading_constants..] {
        if let Some(rule) = verifier.broken_rule(node.stmt, is_helper || node.is_nested) {
            return Err(Malformed { origin: node.stmt.origin.clone(), rule: rule.into() });
        }
    }
    Ok(())
}

struct Verifier<'a> {
    outline: &'a Outline<'a>,
    constants: Constants,
    is_helper: bool,
    holds_reduce: &'a [bool],
}

impl Verifier<'_> {
    fn broken_rule(&self, stmt: &Stmt, on_device: bool) -> Option<&'static str> {
        match &stmt.op {
            Op::Const(_) => Some("a constant is not at the start of its function"),
            Op::Reshape { .. } if on_device => Some("a device reshapes an array"),
            Op::Dim { array, .. } if self.is_private(*array) => Some("the size of a private array is not known"),
            Op::Call { helper, .. } if self.holds_reduce[*helper] && !on_device => {
                Some("the host calls a helper that holds a reduce")
            }
            Op::Parallel(parallel) => self.broken_by_parallel(stmt, parallel, on_device),
            _ => None,
        }
    }

    fn broken_by_parallel(&self, stmt: &Stmt, parallel: &Parallel, on_device: bool) -> Option<&'static str> {
        let Parallel { ranges, sink, .. } = parallel;
        let is_reduce = matches!(sink, Sink::Reduce(_));
        if is_reduce && on_device {
            None
        } else if self.is_helper {
            Some("a helper holds a parallel operation other than a reduce")
        } else if stmt.results.is_empty() && !is_reduce && *sink != Sink::Map {
            Some("an operation with no results is neither a map nor a reduce")
        } else if ranges.iter().any(|range| self.constants.integer(range.start) != Some(0)) {
            Some("a range does not start at 0")
        } else if ranges.iter().any(|range| self.is_private(range.end)) {
            Some("the host does not have a range's count")
        } else if ranges.len() != 1
            && !sink.is_region()
            && matches!(sink, Sink::Hist { .. } | Sink::Scatter { .. } | Sink::Sort)
        {
            Some("the operation should have one range")
        } else {
            None
        }
    }

    /// Whether device code defines a value, so that the host does not have it.
    fn is_private(&self, value: Value) -> bool {
        let is_parameter = matches!(self.outline.definition(value), Definition::Outside);
        (self.is_helper && !is_parameter) || self.outline.is_in_parallel_body(value)
    }
}
