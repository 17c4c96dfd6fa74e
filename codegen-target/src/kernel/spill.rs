//! Moves tables and private arrays to global memory where a kernel has more of them than a device can hold.
//!
//! The lowering declares both freely. Once the kernel is whole, this pass sees their totals and moves the largest
//! until the rest fit. A moved array becomes a part of one of two buffers, which the kernel and all its routines take:
//!
//! ```text
//! constant int table[] = {…};    becomes    ((global const int*)(tables + 0))
//! float own[8000];               becomes    ((global float*)(spill + 32000))
//! ```
//!
//! The runtime uploads `tables` once. `spill` is a work-item's own part of a buffer that lives for one dispatch.

use cltailor_clinfo::Target;

use super::build::State;
use super::{BufferData, Storage};
use crate::ScalarType;

/// No vector needs more alignment than this.
const WIDEST_ALIGNMENT: u64 = 128;
/// Tables past this size are uploaded even where constant memory could hold them, since drivers parse them slowly.
const LARGEST_TABLES_IN_TEXT: u64 = 16 << 10;

/// How much a kernel may ask of a device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub parameter_bytes: u64,
    pub constant_bytes: u64,
    /// A driver may count each `constant` variable as one `constant` argument.
    pub constant_variables: usize,
    /// For the arrays of one work-item.
    pub private_bytes: u64,
}

impl Limits {
    /// The limits for a variant. No query tells how much private memory there is, so an ordinary variant may ask for
    /// much and be passed over, while the last resort asks only for what every device of its kind has.
    pub fn new(target: &Target, is_last_resort: bool) -> Self {
        // Where a target does not say, these are the least that OpenCL allows.
        let is_embedded = target.device.embedded_profile == Some(true);
        let (least_bytes, least_variables) = if is_embedded { (1 << 10, 4) } else { (64 << 10, 8) };
        let private_bytes = match (target.is_cpu(), is_last_resort) {
            // Half of a thread's stack on macOS.
            (true, false) => 256 << 10,
            // Less than half of a thread's stack with musl, which has the smallest.
            (true, true) => 48 << 10,
            // A GPU sets this aside for every work-item that can be resident: 2 GiB in all on an H100.
            (false, false) => 8 << 10,
            (false, true) => 2 << 10,
        };
        Self {
            parameter_bytes: target.max_parameter_bytes(),
            constant_bytes: target.device.constant_mem_bytes.unwrap_or(least_bytes).min(LARGEST_TABLES_IN_TEXT),
            constant_variables: target.device.max_constant_args.unwrap_or(least_variables) as usize,
            private_bytes,
        }
    }
}

/// What has been moved to global memory, and what has not.
#[derive(Default)]
pub(crate) struct Spills {
    /// The contents of the `tables` buffer, in the target's byte order.
    pub tables: Vec<u8>,
    /// The size of a work-item's `spill`.
    pub spill_bytes: u64,
    /// The size of the arrays that stay in a work-item's private memory.
    pub private_bytes: u64,
}

/// An array that may be moved.
struct Candidate {
    buffer: usize,
    bytes: u64,
}

/// Makes the buffers that are in use fit the limits.
pub(crate) fn spill(state: &mut State, is_used: &[bool], limits: Limits, big_endian: bool) -> Spills {
    let mut spills = Spills::default();
    upload_tables(state, is_used, limits, big_endian, &mut spills);
    spill_private_arrays(state, is_used, limits, &mut spills);
    spills
}

fn upload_tables(state: &mut State, is_used: &[bool], limits: Limits, big_endian: bool, spills: &mut Spills) {
    let size = |buffer: &BufferData| match &buffer.storage {
        Storage::Constant(values) => Some((values.len() * buffer.element.bytes()) as u64),
        _ => None,
    };
    let (tables, parameters) = find(state, is_used, size);
    let (mut kept, mut moved): (Vec<_>, Vec<_>) =
        tables.into_iter().partition(|table| has_literals(&state.buffers[table.buffer]));
    let fitting = count_fitting(&kept, limits.constant_bytes).min(limits.constant_variables);
    moved.extend(kept.drain(fitting..));
    if !moved.is_empty() {
        follow_with_parameters(state, &parameters, &mut kept, &mut moved);
    }
    for table in moved {
        let buffer = &mut state.buffers[table.buffer];
        let Storage::Constant(values) = &buffer.storage else { unreachable!("only tables were found") };
        let offset = (spills.tables.len() as u64).next_multiple_of(alignment(table.bytes));
        spills.tables.resize(offset as usize, 0);
        for value in values {
            value.append_to(&mut spills.tables, big_endian);
        }
        move_to(buffer, "tables", offset);
    }
}

/// Whether a constant expression can spell each element. None gives a NaN's very bits, and NVIDIA's `INFINITY` is
/// not a constant expression.
fn has_literals(table: &BufferData) -> bool {
    let Storage::Constant(values) = &table.storage else { return false };
    !matches!(table.element, ScalarType::F32 | ScalarType::F64)
        || values.iter().all(|value| value.to_float().is_finite())
}

fn spill_private_arrays(state: &mut State, is_used: &[bool], limits: Limits, spills: &mut Spills) {
    let size = |buffer: &BufferData| match buffer.storage {
        Storage::Private(len) | Storage::Cold(len) => {
            let bytes = len.max(1) * buffer.element.bytes() as u64;
            Some(bytes.next_multiple_of(alignment(bytes)))
        }
        _ => None,
    };
    let (mut kept, parameters) = find(state, is_used, size);
    let mut moved = kept.split_off(count_fitting(&kept, limits.private_bytes));
    if !moved.is_empty() {
        follow_with_parameters(state, &parameters, &mut kept, &mut moved);
    }
    for array in moved {
        let offset = spills.spill_bytes.next_multiple_of(alignment(array.bytes));
        spills.spill_bytes = offset + array.bytes;
        move_to(&mut state.buffers[array.buffer], "spill", offset);
    }
    spills.spill_bytes = spills.spill_bytes.next_multiple_of(WIDEST_ALIGNMENT);
    spills.private_bytes = kept.iter().map(|array| array.bytes).sum();
}

/// The alignment at which an array of this size can be accessed as vectors of any width that fits it.
pub(crate) fn alignment(bytes: u64) -> u64 {
    bytes.next_power_of_two().min(WIDEST_ALIGNMENT)
}

/// The used arrays that have a `size`, smallest first, and the routines' parameters of the same address space.
fn find(state: &State, is_used: &[bool], size: impl Fn(&BufferData) -> Option<u64>) -> (Vec<Candidate>, Vec<usize>) {
    let mut is_parameter = vec![false; state.buffers.len()];
    for id in state.routines.iter().flat_map(|routine| &routine.buffers) {
        is_parameter[id.0 as usize] = true;
    }
    let mut arrays = Vec::new();
    let mut parameters = Vec::new();
    for (buffer, data) in state.buffers.iter().enumerate() {
        let Some(bytes) = size(data) else { continue };
        if is_parameter[buffer] {
            parameters.push(buffer);
        } else if is_used[buffer] {
            arrays.push(Candidate { buffer, bytes });
        }
    }
    arrays.sort_by_key(|array| array.bytes);
    (arrays, parameters)
}

/// How many of the first arrays fit in `room` bytes together.
fn count_fitting(arrays: &[Candidate], room: u64) -> usize {
    let mut total = 0;
    for (count, array) in arrays.iter().enumerate() {
        total += array.bytes;
        if total > room {
            return count;
        }
    }
    arrays.len()
}

/// A pointer has one address space, so if routines take arrays of the kind that is being moved, all of them move.
fn follow_with_parameters(
    state: &mut State,
    parameters: &[usize],
    kept: &mut Vec<Candidate>,
    moved: &mut Vec<Candidate>,
) {
    if !parameters.is_empty() {
        moved.append(kept);
    }
    for &parameter in parameters {
        state.buffers[parameter].storage = Storage::Global { offset: None };
    }
}

fn move_to(buffer: &mut BufferData, base: &str, offset: u64) {
    buffer.storage = Storage::Global { offset: None };
    buffer.name = format!("(({})({base} + {offset}))", buffer.pointer());
}
