//! Entries: loading a program on a device, and calling it.
//!
//! A call checks its arguments against the signature (`bound.rs`) and interprets the plan's host program (`run.rs`). At
//! each launch it takes the first variant that can run (`variants.rs`) and queues its kernels (`dispatch.rs`). What has
//! been generated and built stays with the entry (`loaded.rs`), and a forecast lets a call's kernels be built together
//! (`prepare.rs`). In a loop, short kernels go to a tape that one launch plays (`taping/`). Faults and scalar results come back through one small buffer (`status.rs`).
//!
//! A caller may give arguments up (`given_up.rs`), supply arrays for results (`supplied.rs`), and pass scalars that are
//! still on the device (`device_scalars.rs`). A device keeps the entries that it has loaded lately (`cache.rs`).

mod argument;
mod bound;
mod cache;
mod device_scalars;
mod dispatch;
mod given_up;
mod kernel_slot;
mod load;
mod loaded;
mod packing;
mod pending;
mod prepare;
mod reference;
mod refusal;
mod repeats;
mod results;
mod run;
mod split;
mod status;
mod supplied;
mod taping;
mod tuning;
mod variants;

use std::sync::Arc;

use cltailor_codegen_target::plan::{Output, Place, Plan};
use cltailor_codegen_target::{Port, Signature};

pub use argument::Argument;
use argument::Given;
pub(crate) use argument::from_scalars;
use bound::Bound;
pub(crate) use cache::EntryCache;
pub(crate) use load::requirements;
use loaded::Loaded;
pub use pending::Pending;
pub(crate) use pending::{PendingWrites, Upstream};
use reference::Reference;
pub use results::{ResultKey, Results, Value};
use run::Run;
use supplied::Supplied;

use crate::error::require;
use crate::memory::{Locks, View};
use crate::raw::Loan;
use crate::{AnyArray, Device, Error, Result};

/// One entry of a program, ready to call on a device. Clones share its kernels, and any thread may call it.
#[derive(Clone)]
pub struct Entry {
    device: Device,
    code: Code,
}

#[derive(Clone)]
enum Code {
    Plan(Arc<Loaded>),
    Reference(Arc<Reference>),
}

impl Entry {
    /// What it takes and gives.
    pub fn signature(&self) -> &Signature {
        match &self.code {
            Code::Plan(loaded) => &loaded.plan.signature,
            Code::Reference(reference) => &reference.names.signature,
        }
    }

    /// Its plan, unless the reference evaluator runs it.
    pub fn plan(&self) -> Option<&Plan> {
        if let Code::Plan(loaded) = &self.code { Some(&loaded.plan) } else { None }
    }

    /// Its device, with the queue that its calls use.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The same entry, called on another [queue](Device::new_queue) of its device.
    pub fn on(&self, queue: &Device) -> Result<Self> {
        require!(self.device.shares_memory_with(queue), "{}", queue.foreign("the entry", &self.device));
        Ok(Self { device: queue.clone(), code: self.code.clone() })
    }

    /// Makes the build cache hold the machine code of the kernels that it has built.
    ///
    /// That matters only on PoCL, where the cache otherwise holds their source and relies on PoCL's own cache for the
    /// rest. It compiles each kernel once more, and is worth that if PoCL's cache does not last as long as cltailor's.
    pub fn save_builds(&self) {
        if let Code::Plan(loaded) = &self.code {
            loaded.save_binaries();
        }
    }

    /// Runs it, and waits until its results are complete and checked.
    ///
    /// It sees its arguments unchanged throughout: another thread that writes one goes wholly before or after it.
    pub fn call(&self, args: &[Argument]) -> Result<Results> {
        self.call_into::<usize>(args, &[])
    }

    /// The same, with arrays of the caller's for some results, each after its result's name or position.
    ///
    /// Such an array may overlap an argument, but not another of them. After a failure its contents are unspecified,
    /// unless it overlaps an argument: that one is written only once the program has succeeded.
    pub fn call_into<K: ResultKey>(&self, args: &[Argument], arrays: &[(K, &AnyArray)]) -> Result<Results> {
        let bound = self.bind(args)?;
        let supplied = Supplied::new(self, &bound, arrays)?;
        let (Code::Plan(loaded), Some(stream)) = (&self.code, &self.device.stream) else {
            return self.evaluate(&bound, &supplied);
        };
        let loaded = bound.other_plan.as_ref().unwrap_or(loaded);
        let slices = bound.args.iter().filter_map(|given| given.slice());
        Loan::during(stream, slices, |loan| {
            let known_call = || bound.known_call(Some(stream));
            let mut run = Run::new(loaded, stream, &known_call, &supplied);
            self.run_to_end(&mut run, &bound, loan).or_else(|error| abandon(&run, error))
        })
    }

    /// Queues it without waiting for its end. The host still waits where the program needs a value from the device.
    pub fn enqueue(&self, args: &[Argument]) -> Result<Pending> {
        self.enqueue_into::<usize>(args, &[])
    }

    /// The same, with arrays for some results, as in [`call_into`](Self::call_into).
    ///
    /// If the call fails later, reading such an array through any handle reports that, until it is overwritten.
    pub fn enqueue_into<K: ResultKey>(&self, args: &[Argument], arrays: &[(K, &AnyArray)]) -> Result<Pending> {
        let bound = self.bind(args)?;
        let supplied = Supplied::new(self, &bound, arrays)?;
        let (Code::Plan(loaded), Some(stream)) = (&self.code, &self.device.stream) else {
            return self.evaluate(&bound, &supplied).map(Pending::ended);
        };
        let other_plan = bound.other_plan.clone().or_else(|| loaded.for_queuing());
        let loaded = other_plan.as_ref().unwrap_or(loaded);
        let known_call = || bound.known_call(None);
        let mut run = Run::new(loaded, stream, &known_call, &supplied);
        let outcome = self.run_locked(&mut run, &bound, &Loan::empty(stream), |run, mut results, locks| {
            supplied.deliver(&mut results, &self.device, locks)?;
            if needs_status(run, &loaded.plan) {
                run.status()?.memory.fetch(stream)?;
            } else if let Some(status) = run.status.take() {
                loaded.return_status(status);
            }
            let status = run.status.take().map(|status| (loaded.clone(), status));
            let pending = Pending::new(results, stream, run.upstream.clone(), status)?;
            supplied.note_pending(pending.upstream());
            Ok(pending)
        });
        outcome.or_else(|error| abandon(&run, error))
    }

    /// Queues the whole plan, waits for it, and reads its scalar results.
    fn run_to_end(&self, run: &mut Run, bound: &Bound, loan: &Loan) -> Result<Results> {
        let loaded = run.loaded;
        let mut results = self.run_locked(run, bound, loan, |run, mut results, locks| {
            if run.supplied.may_overwrite_arguments() {
                run.upstream.settle()?;
                if run.may_have_failed {
                    run.read_status()?;
                }
            }
            run.supplied.deliver(&mut results, &self.device, locks).map(|()| results)
        })?;
        if needs_status(run, &loaded.plan) {
            results.fill_slots(pending::read_slots(&loaded.plan, run.read_status()?));
        } else {
            run.stream.finish_paced(&loaded.pace)?;
        }
        if let Some(status) = run.status.take() {
            loaded.return_status(status);
        }
        run.upstream.settle()?;
        Ok(results)
    }

    /// Queues the whole plan, and gives its results to `finish` while the call's arrays are still locked.
    fn run_locked<T>(
        &self,
        run: &mut Run,
        bound: &Bound,
        loan: &Loan,
        finish: impl FnOnce(&mut Run, Results, &Locks) -> Result<T>,
    ) -> Result<T> {
        let plan = run.plan();
        let mut sole_handles = Vec::new();
        let mut shared_handles = Vec::new();
        for (position, ((place, port), given)) in
            plan.params.iter().zip(&plan.signature.params).zip(&bound.args).enumerate()
        {
            match (place, given) {
                (Place::Scalar(id), _) if let Some(scalar) = bound.scalar(position) => {
                    run.scalars[id.0 as usize] = scalar
                }
                (Place::Array(id), Given::Device(array)) => run.arrays[id.0 as usize] = Some(memory_of(array)?),
                (Place::Array(id), Given::Owned(array)) => {
                    let mut array = array.take()?;
                    let handles =
                        if given_up::is_sole_handle(&mut array) { &mut sole_handles } else { &mut shared_handles };
                    run.arrays[id.0 as usize] = Some(memory_of(&array)?);
                    handles.push(array);
                }
                (Place::Array(id), Given::Host { .. }) => {
                    run.arrays[id.0 as usize] = Some(self.bring_to_device(given, port, loan)?);
                }
                (_, Given::Placeholder(_)) => return Err(argument::placeholder_in_call()),
                _ => return Err(run.malformed("disagrees with its signature".into())),
            }
        }
        for (id, &size) in plan.sizes.iter().zip(&bound.sizes) {
            run.scalars[id.0 as usize] = size.into();
        }

        let shared = bound.borrowed_arrays().chain(&shared_handles);
        let locks = Locks::acquire(shared.map(|array| array.access(false)).chain(run.supplied.accesses()));
        run.upstream = Upstream::merge(bound.borrowed_arrays().chain(&shared_handles).chain(&sole_handles));
        drop(sole_handles);
        _ = run.steps(&plan.steps)?;
        let results = run.results(&locks)?;
        finish(run, results, &locks)
    }

    /// The memory for an argument on the host: the slice itself if it is lent, or else a copy.
    fn bring_to_device(&self, given: &Given, port: &Port, loan: &Loan) -> Result<View> {
        if let Some(slice) = given.slice()
            && let Some(view) = loan.find(&slice)
        {
            return Ok(view);
        }
        let Given::Host { element, shape, bytes } = given else { unreachable!("the others are on the device") };
        let copy = self.device.upload_bytes(element.clone(), shape, bytes);
        memory_of(&copy.map_err(|error| error.allocating_port("argument", port))?)
    }

    fn evaluate(&self, bound: &Bound, supplied: &Supplied) -> Result<Results> {
        match &self.code {
            Code::Reference(reference) => reference.call(bound, supplied),
            Code::Plan(_) => Err(Device::needs_opencl("a plan")),
        }
    }
}

fn memory_of(array: &AnyArray) -> Result<View> {
    let (_, buffer) = array.on_opencl()?;
    Ok(View { buffer: buffer.clone(), offset: offset_of(array) })
}

/// The offset that kernels are given for an array.
fn offset_of(array: &AnyArray) -> usize {
    // A failing work-item reads an array's first place, and an empty view's may be past its buffer.
    if array.is_empty() { 0 } else { array.offset }
}

fn needs_status(run: &Run, plan: &Plan) -> bool {
    run.may_have_failed || plan.results.iter().any(|output| matches!(output, Output::Slot(_)))
}

/// Ends a failed call. Its commands may use the caller's memory, and an earlier call's failure may be the cause.
fn abandon<T>(run: &Run, error: Error) -> Result<T> {
    let finished = run.stream.finish();
    let settled = run.upstream.settle();
    finished.and(settled).and(Err(error))
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` on {}", self.signature().name, self.device.name())
    }
}
