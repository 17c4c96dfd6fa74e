//! Schedules for devices whose work-items run side by side: coalesced wide accesses, shared ranges and tiles.

mod ranges;
mod tiles;

use super::{Choice, Problem, Table};
use crate::ScalarType;

struct Gpu<'a> {
    problem: &'a Problem<'a>,
    vector: u32,
    /// The work-items of a group that are worth putting side by side along one axis.
    lanes: u32,
    /// The parameters that all of these come from.
    source: String,
}

pub(super) fn choices(problem: &Problem<'_>, notes: &mut Vec<String>) -> Vec<Choice> {
    let machine = problem.machine;
    let accesses = &problem.structure.accesses;
    let heaviest = accesses.iter().map(|access| access.weight).fold(0.0, f64::max);
    let widest =
        accesses.iter().filter(|access| 8.0 * access.weight >= heaviest).map(|access| access.bytes).max().unwrap_or(4);
    let is_float = problem.structure.widest.is_none_or(ScalarType::is_float);
    let model = ScalarType::ALL
        .into_iter()
        .filter(|scalar| scalar.bytes() as u32 == widest)
        .max_by_key(|scalar| scalar.is_float() == is_float);
    let (vector, source) = machine.vector(model.expect("a type has that size"));
    let limit = machine.target.group_limit();
    let source = format!(
        "vectors of {vector} from {source}; cu_width = {}; max_work_group_size = {limit}",
        machine.target.lane_width()
    );
    let gpu = Gpu { problem, vector, lanes: machine.lane_width.max(8).min(machine.group), source };

    let mut choices = gpu.staged();
    match gpu.inner_length() {
        Some(length) if gpu.reads_rows() => choices.extend(gpu.rows(&length)),
        Some(length) => choices.extend(gpu.columns(&length)),
        None => {}
    }
    let elements = gpu.elements();
    choices.extend(elements.iter().filter_map(|choice| gpu.with_windows(choice)));
    choices.extend(elements);
    if !problem.structure.sampled.is_empty()
        && let Some(images) = gpu.with_images(&choices[choices.len() - 1], notes)
    {
        choices.insert(if images.is_spare { choices.len() } else { 0 }, images);
    }
    choices
}

impl Gpu<'_> {
    fn choice(&self, name: &str, table: Table, why: &str) -> Choice {
        Choice::new(name, table, format!("{why}; {}", self.source))
    }

    /// A choice that assumes aligned rows, and one that makes up for narrow accesses by having more in flight.
    fn both_alignments(&self, aligned: Choice, unaligned: impl FnOnce(&mut Table)) -> Vec<Choice> {
        let mut other = aligned.clone();
        if aligned.table.axes.iter().chain([&aligned.table.inner]).all(|factors| factors.vector == 1) {
            return vec![other];
        }
        unaligned(&mut other.table);
        let name = format!("{}, aligned", aligned.name);
        // One of the two is enough for huge arrays. Flat ones are all but always aligned.
        let is_flat = self.problem.spec.stage().axes.len() + self.problem.structure.mapped(false).count() <= 1;
        let aligned = Choice { scales: aligned.scales && is_flat, ..aligned };
        other.scales &= !is_flat;
        vec![Choice { name, table: Table { aligned: true, ..aligned.table }, ..aligned }, other]
    }
}
