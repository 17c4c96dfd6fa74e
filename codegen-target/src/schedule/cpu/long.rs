//! Vectors of more than 16 elements, for a body whose arithmetic is on 8 or 16 bits.
//!
//! OpenCL C stops at 16 elements, which for bytes is half of an AVX2 register and a quarter of an AVX-512 one. Where the
//! target has longer vectors, such a body gets its best tile with those first. The usual schedules follow, for rows
//! that are too short for it.

use rustc_hash::FxHashSet;

use super::Cpu;
use crate::ScalarType;
use crate::ir::{Op, Sink, Value};
use crate::schedule::candidate::Candidate;

/// A vector of twice the length must save at least this share of the instructions, since it needs more registers for
/// its wider values and leaves more of a row to the edges. A guess.
const LEAST_SAVING: f64 = 0.25;

impl Cpu<'_> {
    /// The best schedule with longer vectors along an axis, if there are any that would pay.
    pub(super) fn long_vectors(&self, axis: usize) -> Option<Candidate> {
        let problem = self.problem;
        let structure = problem.structure;
        let is_regular = !structure.diverges
            && !structure.has_private
            && !matches!(problem.spec.stage().sink, Sink::Pack { .. })
            && structure.accesses.iter().all(|access| !self.is_strided(access, axis));
        if !is_regular || !problem.machine.target.has_long_vectors() {
            return None;
        }
        let register_bytes = problem.machine.register_bytes();
        let element_sizes = self.sizes_in_vector_operations(axis);
        let instructions_per_element = |width: u32| {
            let registers = element_sizes.iter().map(|bytes| (width * bytes).div_ceil(register_bytes));
            f64::from(registers.sum::<u32>()) / f64::from(width)
        };
        let mut width = self.width;
        while width < register_bytes
            && instructions_per_element(2 * width) < (1.0 - LEAST_SAVING) * instructions_per_element(width)
        {
            width *= 2;
        }
        if width == self.width {
            return None;
        }
        let width_source = format!("{width} narrow elements fill registers of {register_bytes} bytes");
        let best = Cpu { width, width_source, ..*self }.first_choices_along(axis).into_iter().next()?;
        let name = format!("{} of {width}", best.name);
        Some(Candidate { rule: "long vectors", name, suits_huge_arrays: false, ..best })
    }

    /// For each operation on what is loaded along an axis, and for each store, the size of its widest scalar.
    fn sizes_in_vector_operations(&self, axis: usize) -> Vec<u32> {
        let problem = self.problem;
        let index = problem.index(axis);
        let loads = problem.loads().filter(|access| access.moves_with(index));
        let mut vectors: FxHashSet<Value> = loads.filter_map(|access| Some(access.load?.1)).collect();
        let mut sizes = Vec::new();
        for stmt in problem.spec.statements() {
            stmt.walk(&mut |stmt| {
                let mut operands = Vec::new();
                stmt.op.for_each_operand(|operand| operands.push(operand));
                // What a loop or a branch gives is taken to differ between lanes, and so is data made from an index.
                let is_compound = stmt.op.blocks().next().is_some();
                let is_index = |value: &Value| problem.spec.function.type_of(*value) == ScalarType::I64.into();
                let leaves_indices = matches!(stmt.op, Op::Prim(..))
                    && operands.iter().all(is_index)
                    && problem.spec.function.type_of(stmt.results[0]).scalar.is_float();
                if is_compound || leaves_indices || operands.iter().any(|operand| vectors.contains(operand)) {
                    vectors.extend(stmt.results.iter().chain(stmt.op.loop_state()));
                }
                let values = operands.iter().chain(&stmt.results).filter(|value| vectors.contains(value));
                sizes.extend(values.map(|&value| problem.bytes_of(value)).max());
            });
        }
        sizes.extend(problem.spec.stage().values().iter().map(|&value| problem.bytes_of(value)));
        sizes
    }
}
