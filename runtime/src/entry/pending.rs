//! Calls that are queued, and the failures that they may still report.

use std::ops::Range;
use std::sync::Arc;

use cltailor_codegen_target::plan::{Output, Plan, status};
use cltailor_codegen_target::{Element, Scalar};
use parking_lot::Mutex;

use super::loaded::Loaded;
use super::results::position_of;
use super::status::Status;
use super::{ResultKey, Results, Value};
use crate::array::{Storage, ranges_overlap};
use crate::stream::{Mark, Stream};
use crate::{AnyArray, Array, Device, Error, Item, Result};

/// How many unchecked calls a chain may have before the host waits for the oldest.
const MAX_CHAIN: usize = 32;

/// A call's scalar results that were in slots, by their positions among all results.
pub(super) type Slots = smallvec::SmallVec<[(usize, Scalar); 4]>;

pub(super) fn read_slots(plan: &Plan, status: &Status) -> Slots {
    let mut slots = Slots::new();
    for (index, (output, port)) in plan.results.iter().zip(&plan.signature.results).enumerate() {
        if let (Output::Slot(slot), Element::Scalar(of)) = (output, &port.element) {
            slots.push((index, status.slot(*slot, *of)));
        }
    }
    slots
}

impl Results {
    pub(super) fn fill_slots(&mut self, slots: Slots) {
        for (index, scalar) in slots {
            self.values[index] = Value::Scalar(scalar);
        }
    }

    fn set_upstream(&mut self, upstream: &Upstream) {
        for value in &mut self.values {
            if let Value::Array(array) = value {
                array.upstream = upstream.clone();
            }
        }
    }
}

/// The end of one queued call.
struct Outcome {
    stream: Arc<Stream>,
    mark: Mark,
    state: Mutex<State>,
}

enum State {
    /// With the status block, if it must be read.
    Running(Option<(Arc<Loaded>, Box<Status>)>),
    Ended(Result<Slots>),
}

impl Outcome {
    fn wait(&self) -> Result<Slots> {
        let mut state = self.state.lock();
        let status = match &mut *state {
            State::Ended(outcome) => return outcome.clone(),
            State::Running(status) => status.take(),
        };
        let outcome = self.stream.wait_for_mark(&self.mark).and_then(|()| {
            let Some((loaded, status)) = status else { return Ok(Slots::new()) };
            status.check(&loaded.plan)?;
            let slots = read_slots(&loaded.plan, &status);
            loaded.return_status(status);
            Ok(slots)
        });
        *state = State::Ended(outcome.clone());
        outcome
    }

    /// Queues the making of an array that holds a scalar result. `known` is its value unless it is in a slot.
    fn array_of_scalar(&self, position: usize, known: Scalar) -> Result<AnyArray> {
        let device = Device { stream: Some(self.stream.clone()) };
        // The lock keeps the status block from going to another call before the copy is queued.
        match &*self.state.lock() {
            State::Running(Some((loaded, status))) if let Output::Slot(slot) = loaded.plan.results[position] => {
                let array = AnyArray::allocate(&device, Element::Scalar(known.scalar_type()), &[])?;
                let from = (status.memory.block(), status::slot_offset(slot));
                self.stream.copy(from, (array.on_opencl()?.1, 0), array.bytes())?;
                Ok(array)
            }
            State::Ended(Ok(slots)) if let Some(&(_, read)) = slots.iter().find(|(of, _)| *of == position) => {
                device.array_of_scalar(read)
            }
            _ => device.array_of_scalar(known),
        }
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        if matches!(self.state.get_mut(), State::Running(Some(_)))
            && let Err(error) = self.wait()
        {
            tracing::warn!("a call that nothing waited for failed: {error}");
        }
    }
}

/// The queued calls that an array was computed by, directly or not, and that may have failed. The oldest is first.
#[derive(Clone, Default)]
pub(crate) struct Upstream(Option<Arc<[Arc<Outcome>]>>);

impl Upstream {
    fn calls(&self) -> &[Arc<Outcome>] {
        self.0.as_deref().unwrap_or_default()
    }

    fn new(calls: Vec<Arc<Outcome>>) -> Self {
        Self((!calls.is_empty()).then(|| calls.into()))
    }

    /// Waits for them, and reports the first failure.
    pub fn settle(&self) -> Result<()> {
        self.calls().iter().try_for_each(|call| call.wait().map(drop))
    }

    fn has_ended(&self) -> bool {
        self.calls().iter().all(|call| call.mark.is_reached())
    }

    /// Those of several arrays, without the calls that are known to have succeeded.
    pub fn merge<'a>(arrays: impl IntoIterator<Item = &'a AnyArray>) -> Self {
        let mut calls: Vec<Arc<Outcome>> = Vec::new();
        for array in arrays {
            let writes = array.pending_writes();
            for call in writes.iter().chain([&array.upstream]).flat_map(Self::calls) {
                if !calls.iter().any(|known| Arc::ptr_eq(known, call)) {
                    calls.push(call.clone());
                }
            }
        }
        let surplus = calls.len().saturating_sub(MAX_CHAIN);
        let ended = surplus + calls[surplus..].iter().take_while(|call| call.mark.is_reached()).count();
        match calls[..ended].iter().find(|call| call.wait().is_err()) {
            Some(failed) => Self::new(vec![failed.clone()]),
            None => Self::new(calls.split_off(ended)),
        }
    }
}

/// The parts of a buffer that were supplied for the results of queued calls, the oldest first.
///
/// An array that a call makes carries its [`Upstream`] in each handle. One that is supplied has handles from before the
/// call, so its buffer carries it. That changes only while the buffer is locked for writing.
#[derive(Default)]
pub(crate) struct PendingWrites(Mutex<Vec<PendingWrite>>);

struct PendingWrite {
    bytes: Range<usize>,
    upstream: Upstream,
}

impl AnyArray {
    /// Waits for the queued calls that its contents come from, and reports the first failure.
    pub(crate) fn settle(&self) -> Result<()> {
        self.upstream.settle()?;
        self.pending_writes().iter().try_for_each(Upstream::settle)
    }

    fn pending_writes(&self) -> Vec<Upstream> {
        let Storage::Device(_, buffer) = &self.storage else { return Vec::new() };
        let overlaps = |write: &&PendingWrite| ranges_overlap(&write.bytes, &self.byte_range());
        buffer.pending_writes.0.lock().iter().filter(overlaps).map(|write| write.upstream.clone()).collect()
    }

    /// Forgets the calls whose results it has replaced. What is left of such a result beside it stays theirs.
    pub(crate) fn note_overwritten(&self) {
        let Storage::Device(_, buffer) = &self.storage else { return };
        let mut writes = buffer.pending_writes.0.lock();
        let replaced = self.byte_range();
        for PendingWrite { bytes, upstream } in std::mem::take(&mut *writes) {
            let sides = [bytes.start..bytes.end.min(replaced.start), bytes.start.max(replaced.end)..bytes.end];
            let left = sides.into_iter().filter(|side| !side.is_empty());
            writes.extend(left.map(|bytes| PendingWrite { bytes, upstream: upstream.clone() }));
        }
    }

    pub(super) fn note_pending_write(&self, upstream: &Upstream) {
        let Storage::Device(_, buffer) = &self.storage else { return };
        let mut writes = buffer.pending_writes.0.lock();
        let ended = writes.iter().take_while(|write| write.upstream.has_ended()).count();
        writes.extract_if(..ended, |write| write.upstream.settle().is_ok()).for_each(drop);
        if !upstream.calls().is_empty() {
            writes.push(PendingWrite { bytes: self.byte_range(), upstream: upstream.clone() });
        }
    }
}

/// A call that is queued. Its results can be passed on at once, and its failure comes with the wait.
///
/// A failure follows the data: whatever reads an array computed from a failed call reports that failure.
#[must_use = "a call's failure is reported by `wait`, or by reading its results"]
pub struct Pending {
    results: Results,
    upstream: Upstream,
    own: Option<Arc<Outcome>>,
}

impl Pending {
    pub(super) fn ended(results: Results) -> Self {
        Self { results, upstream: Upstream::default(), own: None }
    }

    /// `status` is given if it must be read.
    pub(super) fn new(
        mut results: Results,
        stream: &Arc<Stream>,
        mut upstream: Upstream,
        status: Option<(Arc<Loaded>, Box<Status>)>,
    ) -> Result<Self> {
        let can_fail = status.is_some();
        let own =
            Arc::new(Outcome { stream: stream.clone(), mark: stream.mark()?, state: State::Running(status).into() });
        if can_fail {
            upstream = Upstream::new(upstream.calls().iter().chain([&own]).cloned().collect());
        }
        results.set_upstream(&upstream);
        Ok(Self { results, upstream, own: Some(own) })
    }

    pub(super) fn upstream(&self) -> &Upstream {
        &self.upstream
    }

    /// A scalar result as an array with no axes, which a later call takes for a scalar parameter. It does not wait.
    pub fn scalar<T: Item>(&self, key: impl ResultKey) -> Result<Array<T>> {
        self.any_scalar(key)?.typed()
    }

    /// The same, whatever its type.
    pub fn any_scalar(&self, key: impl ResultKey) -> Result<AnyArray> {
        let Value::Scalar(known) = *self.results.get(key)? else {
            return Err(Error::Invalid(format!("result `{key}` is an array or a struct, not a scalar")));
        };
        let array = match &self.own {
            Some(own) => own.array_of_scalar(position_of(key, &self.results.names.signature)?, known)?,
            None => Device::host().array_of_scalar(known)?,
        };
        Ok(AnyArray { upstream: self.upstream.clone(), ..array })
    }

    /// An array result, for later calls and transfers to use.
    pub fn array<T: Item>(&self, key: impl ResultKey) -> Result<Array<T>> {
        self.results.array(key)
    }

    /// The same, whatever its elements.
    pub fn any_array(&self, key: impl ResultKey) -> Result<AnyArray> {
        self.results.any_array(key).cloned()
    }

    /// Whether the device has run the call.
    pub fn is_done(&self) -> bool {
        self.own.as_ref().is_none_or(|own| own.mark.is_reached())
    }

    /// Waits for this call, though not for later ones, and reports its failure or that of a call that it depends on.
    pub fn wait(self) -> Result<Results> {
        let Self { mut results, upstream, own } = self;
        upstream.settle()?;
        if let Some(own) = own {
            results.fill_slots(own.wait()?);
        }
        results.set_upstream(&Upstream::default());
        Ok(results)
    }
}
