//! Decides for whom a statement with control flow is emitted: once for all, for all together, or for each instance.

use super::arrays::Dying;
use super::{Context, Emitter, Operation};
use crate::ir::{Op, Range, Stmt, Value};
use crate::kernel::Reg;

impl<'k> Emitter<'k> {
    /// Emits a statement that has blocks, or a call.
    pub(super) fn compound(&mut self, context: &Context<'k>, stmt: &'k Stmt, dying: Dying) {
        if self.source.facts.sweeps.absorbs(stmt) {
            return;
        }
        let inputs = stmt.inputs();
        let makes_array = stmt.results.iter().any(|&result| self.is_array(result));
        let is_distributed = context.distribution.as_ref().is_some_and(|distribution| distribution.takes(stmt));
        if !makes_array && !is_distributed && inputs.iter().all(|&input| self.is_uniform(input)) {
            self.for_all_instances(&context.unmasked().shaped(1, 1), stmt, dying);
        } else if context.instances > 1 && self.instances_diverge(context, stmt) {
            self.for_each_instance(context, stmt, &inputs);
        } else {
            self.for_all_instances(context, stmt, dying);
        }
    }

    fn for_all_instances(&mut self, context: &Context<'k>, stmt: &'k Stmt, dying: Dying) {
        match &stmt.op {
            Op::If { condition, then, otherwise } => {
                self.branch(context, *condition, [then, otherwise], &stmt.results, dying)
            }
            Op::Loop { range, init, body } => self.sequential_loop(context, stmt, *range, init, body, dying),
            Op::Call { helper, args } => self.call(context, *helper, args, &stmt.results),
            Op::Parallel(parallel) => {
                let operation = Operation { stmt, parallel };
                match &context.distribution {
                    Some(distribution) if distribution.takes(stmt) => distribution.emit(self, context, operation),
                    _ => self.operation_as_loops(context, operation),
                }
            }
            _ => unreachable!("it has no control flow"),
        }
    }

    fn is_uniform(&self, value: Value) -> bool {
        match self.arrays.get(&value) {
            Some(array) => array.is_uniform(),
            None => self.scalars[&value].uniform().is_some(),
        }
    }

    /// Whether the instances may go different ways through a statement, and have no masks to let them do so together.
    fn instances_diverge(&self, context: &Context<'k>, stmt: &Stmt) -> bool {
        let varies = |range: &Range| !self.is_uniform(range.start) || !self.is_uniform(range.end);
        match &stmt.op {
            // A routine is made for one instance.
            Op::Call { .. } => true,
            _ if context.width > 1 => false,
            Op::If { condition, .. } => !self.is_uniform(*condition),
            Op::Loop { range, body, .. } => body.has_exit() || range.as_ref().is_some_and(varies),
            Op::Parallel(parallel) => parallel.ranges.iter().any(varies),
            _ => false,
        }
    }

    /// Emits a statement once for each instance, with its inputs bound to that instance's alone.
    fn for_each_instance(&mut self, context: &Context<'k>, stmt: &'k Stmt, inputs: &[Value]) {
        let scalars =
            Vec::from_iter(inputs.iter().filter_map(|input| Some((*input, self.scalars.get(input)?.clone()))));
        let arrays = Vec::from_iter(inputs.iter().filter_map(|input| Some((*input, self.arrays.get(input)?.clone()))));
        let destinations = self.destinations.clone();

        let mut results: Vec<Vec<Reg<'k>>> = vec![Vec::new(); stmt.results.len()];
        for instance in 0..context.instances {
            self.scalars.extend(scalars.iter().map(|(value, registers)| (*value, registers.at(instance).into())));
            self.arrays.extend(arrays.iter().map(|(value, array)| (*value, array.of_instance(instance))));
            self.destinations =
                destinations.iter().map(|(value, region)| (*value, region.of_instance(instance))).collect();
            let mut alone = context.shaped(1, context.width);
            alone.mask = context.mask.as_ref().map(|mask| mask.at(instance).into());
            // A body with private arrays is not unrolled, so no array is dying.
            self.for_all_instances(&alone, stmt, Dying::default());
            for (result, registers) in stmt.results.iter().zip(&mut results) {
                registers.extend(self.scalars.get(result).map(|own| own.at(0)));
            }
        }

        self.scalars.extend(scalars);
        self.arrays.extend(arrays);
        self.destinations = destinations;
        for (&result, registers) in stmt.results.iter().zip(results) {
            if !registers.is_empty() {
                self.scalars.insert(result, registers.into_iter().collect());
            }
        }
    }
}
