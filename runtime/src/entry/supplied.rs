//! Arrays that the caller supplies for results.
//!
//! A plan allocates its results, and knows nothing of these. Where it allocates an array that may become a result
//! ([`Feeds`]), the call hands it the supplied memory instead, if kernels could not tell the difference and nothing
//! else in the call is using it. After the last step, each result that is not in its place is copied there. So a wrong
//! guess costs a copy, and never a wrong result.

use std::collections::VecDeque;
use std::sync::Arc;

use cltailor_codegen_target::plan::{ArrayId, Output, Plan, Step};
use cltailor_codegen_target::{Dimension, Port};
use rustc_hash::FxHashMap;

use super::bound::Bound;
use super::{Entry, ResultKey, Results, Upstream, Value};
use crate::error::require;
use crate::memory::{Access, Buffer, Locks};
use crate::{AnyArray, Device, Error, Result};

/// For each array of a plan that may become a result, the position of the nearest such result.
pub(super) struct Feeds(FxHashMap<ArrayId, usize>);

impl Feeds {
    /// Searches backwards from the results through [`Step::Share`], breadth first.
    pub fn of(plan: &Plan) -> Self {
        let mut sources: FxHashMap<ArrayId, Vec<ArrayId>> = FxHashMap::default();
        Step::walk(&plan.steps, &mut |step| {
            if let Step::Share(to, from) = step {
                sources.entry(*to).or_default().push(*from);
            }
        });
        let mut pending = VecDeque::new();
        for (position, output) in plan.results.iter().enumerate() {
            if let Output::Array { array, .. } = output {
                pending.push_back((*array, position));
            }
        }
        let mut feeds = FxHashMap::default();
        while let Some((array, position)) = pending.pop_front() {
            feeds.entry(array).or_insert(position);
            pending.extend(sources.remove(&array).into_iter().flatten().map(|source| (source, position)));
        }
        Self(feeds)
    }
}

/// The arrays that one call was given for its results. No two overlap.
#[derive(Default)]
pub(super) struct Supplied<'a>(Vec<Destination<'a>>);

struct Destination<'a> {
    /// The position of its result.
    position: usize,
    array: &'a AnyArray,
    /// Whether an argument lies in its buffer, so that it must not be written before the last step.
    shares_with_argument: bool,
}

impl<'a> Supplied<'a> {
    /// Checks all that can be known of the arrays before the call runs.
    pub fn new(entry: &Entry, bound: &Bound, arrays: &[(impl ResultKey, &'a AnyArray)]) -> Result<Self> {
        let signature = entry.signature();
        let mut destinations: Vec<Destination> = Vec::new();
        for &(key, array) in arrays {
            let position = super::results::position_of(key, signature)?;
            let port = &signature.results[position];
            let name = &port.name;
            require!(!port.is_scalar(), "result `{name}` is a scalar, so no array can be supplied for it");
            array.check_device(&entry.device, format_args!("the array for result `{name}`"))?;
            require!(
                *array.element() == port.element && array.shape().len() == port.shape.len(),
                "the array for result `{port}` is {}{:?}",
                array.element(),
                array.shape()
            );
            let value_of = |name: &str| bound.value_of(signature, name).map(|value| value.to_integer() as i64);
            for (axis, declared) in port.shape.iter().enumerate() {
                if let Some(size) = declared.evaluate(&value_of) {
                    check_size(port, array, axis, size)?;
                }
            }
            for earlier in &destinations {
                let other = &signature.results[earlier.position].name;
                require!(earlier.position != position, "two arrays are supplied for result `{name}`");
                require!(!earlier.array.overlaps(array), "the arrays for results `{other}` and `{name}` overlap");
            }
            let mut shares_with_argument = false;
            for given in &bound.args {
                shares_with_argument |= given.array()?.is_some_and(|argument| argument.shares_buffer_with(array));
            }
            destinations.push(Destination { position, array, shares_with_argument });
        }
        Ok(Self(destinations))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn accesses(&self) -> impl Iterator<Item = Access<'a>> {
        self.0.iter().map(|destination| destination.array.access(true))
    }

    /// Whether delivering the results may change an argument.
    pub fn may_overwrite_arguments(&self) -> bool {
        self.0.iter().any(|destination| destination.shares_with_argument)
    }

    fn find(&self, position: usize) -> Option<&Destination<'a>> {
        self.0.iter().find(|destination| destination.position == position)
    }

    /// The supplied memory that can stand for a new array of the plan, unless the plan is using it.
    pub fn memory_for(&self, feeds: &Feeds, array: ArrayId, bytes: usize) -> Option<&'a Arc<Buffer>> {
        let destination = self.find(*feeds.0.get(&array)?)?;
        destination.direct_memory().filter(|_| bytes <= destination.array.bytes())
    }

    /// Whether a buffer is one that [`memory_for`](Self::memory_for) gives.
    pub fn has_direct(&self, buffer: &Arc<Buffer>) -> bool {
        self.0.iter().filter_map(Destination::direct_memory).any(|direct| Arc::ptr_eq(direct, buffer))
    }

    /// Whether a result that has a supplied array must be moved before any is delivered, since another would overwrite
    /// it. There is no answer for a result that has none.
    pub fn is_in_the_way(&self, position: usize, result: &AnyArray) -> Option<bool> {
        self.find(position)?;
        Some(self.0.iter().any(|other| other.position != position && other.array.overlaps(result)))
    }

    /// Queues the copies that bring results to their arrays, and makes those the results.
    pub fn deliver(&self, results: &mut Results, queue: &Device, locks: &Locks) -> Result<()> {
        // Nothing is copied unless all fit.
        let mut places = Vec::new();
        for destination in &self.0 {
            let port = &results.names.signature.results[destination.position];
            places.push(destination.place_for(port, results.any_array(destination.position)?)?.on(queue)?);
        }
        for (destination, place) in self.0.iter().zip(places) {
            let result = results.any_array(destination.position)?;
            if !place.shares_buffer_with(result) || place.offset != result.offset {
                place.copy_locked(result, locks)?;
            }
            destination.array.note_overwritten();
            results.values[destination.position] = Value::Array(AnyArray { upstream: Upstream::default(), ..place });
        }
        Ok(())
    }

    /// Lets a failure of these calls be reported through any handle to the arrays.
    pub fn note_pending(&self, upstream: &Upstream) {
        self.0.iter().for_each(|destination| destination.array.note_pending_write(upstream));
    }
}

impl<'a> Destination<'a> {
    /// Its buffer, if kernels may write it as they do their own: from an aligned start, and into the padding at its
    /// end.
    fn direct_memory(&self) -> Option<&'a Arc<Buffer>> {
        let (_, buffer) = self.array.on_opencl().ok()?;
        let is_like_allocation =
            self.array.offset == 0 && !self.array.is_empty() && buffer.is_padded_at(self.array.bytes());
        (is_like_allocation && buffer.is_private() && !self.shares_with_argument).then_some(buffer)
    }

    /// The part of the array that a result takes. It may have rows to spare where their number is declared as `_`.
    fn place_for(&self, port: &Port, result: &AnyArray) -> Result<AnyArray> {
        let place = match (port.shape.first(), result.shape().first()) {
            (Some(Dimension::Any), Some(&rows)) if rows < self.array.shape()[0] => self.array.slice(..rows)?,
            _ => self.array.clone(),
        };
        for (axis, &size) in result.shape().iter().enumerate() {
            check_size(port, &place, axis, size)?;
        }
        Ok(place)
    }
}

fn check_size(port: &Port, array: &AnyArray, axis: usize, size: usize) -> Result<()> {
    let supplied = array.shape()[axis];
    if supplied == size {
        return Ok(());
    }
    Err(Error::Invalid(format!("axis {axis} of result `{port}` has size {size}, but that of its array has {supplied}")))
}
