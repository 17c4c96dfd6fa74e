//! Entries: loading a program on a device, and calling it.
//!
//! A call checks its arguments against the signature (`bound.rs`) and interprets the plan's host program (`run.rs`). At
//! each launch it takes the first variant that can run (`variants.rs`) and queues its kernels (`dispatch.rs`). What has
//! been generated and built stays with the entry (`loaded.rs`), and a forecast lets a call's kernels be built together
//! (`prepare.rs`). Faults and scalar results come back through one small buffer (`status.rs`).

mod argument;
mod bound;
mod dispatch;
mod kernel_slot;
mod load;
mod loaded;
mod packing;
mod pending;
mod prepare;
mod reference;
mod refusal;
mod results;
mod run;
mod split;
mod status;
mod tuning;
mod variants;

use std::sync::Arc;

use cltailor_codegen_target::plan::{Output, Place, Plan};
use cltailor_codegen_target::{Port, Signature};

pub use argument::Argument;
use argument::Given;
pub(crate) use argument::from_scalars;
use bound::Bound;
pub(crate) use load::requirements;
use loaded::Loaded;
pub use pending::Pending;
pub(crate) use pending::Upstream;
use reference::Reference;
pub use results::{ResultKey, Results, Value};
use run::Run;

use crate::error::require;
use crate::memory::View;
use crate::raw::Loan;
use crate::stream::Stream;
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
        let bound = self.bind(args)?;
        let (Code::Plan(loaded), Some(stream)) = (&self.code, &self.device.stream) else {
            return self.evaluate(&bound);
        };
        let slices = bound.args.iter().filter_map(|given| given.slice());
        let results = Loan::during(stream, slices, |loan| {
            let known_call = || bound.known_call(Some(stream));
            let mut run = Run::new(loaded, stream, &known_call);
            self.run_to_end(&mut run, &bound, loan).or_else(|error| abandon(stream, &bound, error))
        })?;
        bound.upstream.settle()?;
        Ok(results)
    }

    /// Queues it without waiting for its end. The host still waits where the program needs a value from the device.
    pub fn enqueue(&self, args: &[Argument]) -> Result<Pending> {
        let bound = self.bind(args)?;
        let (Code::Plan(loaded), Some(stream)) = (&self.code, &self.device.stream) else {
            return self.evaluate(&bound).map(Pending::ended);
        };
        let known_call = || bound.known_call(None);
        let mut run = Run::new(loaded, stream, &known_call);
        let outcome = self.start(&mut run, &bound, &Loan::empty(stream)).and_then(|results| {
            if needs_status(&run, &loaded.plan) {
                run.status()?.memory.fetch(stream)?;
            } else if let Some(status) = run.status.take() {
                loaded.return_status(status);
            }
            let status = run.status.take().map(|status| (loaded.clone(), status));
            Pending::new(results, stream, bound.upstream.clone(), status)
        });
        outcome.or_else(|error| abandon(stream, &bound, error))
    }

    /// Queues the whole plan, waits for it, and reads its scalar results.
    fn run_to_end(&self, run: &mut Run, bound: &Bound, loan: &Loan) -> Result<Results> {
        let loaded = run.loaded;
        let mut results = self.start(run, bound, loan)?;
        if needs_status(run, &loaded.plan) {
            results.fill_slots(pending::read_slots(&loaded.plan, run.read_status()?));
        } else {
            run.stream.finish_paced(&loaded.pace)?;
        }
        if let Some(status) = run.status.take() {
            loaded.return_status(status);
        }
        Ok(results)
    }

    /// Queues the whole plan.
    fn start(&self, run: &mut Run, bound: &Bound, loan: &Loan) -> Result<Results> {
        let plan = run.plan();
        for ((place, port), given) in plan.params.iter().zip(&plan.signature.params).zip(&bound.args) {
            match (place, given) {
                (Place::Scalar(id), Given::Scalar(scalar)) => run.scalars[id.0 as usize] = *scalar,
                (Place::Array(id), Given::Device(array)) => run.arrays[id.0 as usize] = Some(memory_of(array)?),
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
        let locks = argument::lock(&bound.args);
        _ = run.steps(&plan.steps)?;
        run.results(&locks)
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

    fn evaluate(&self, bound: &Bound) -> Result<Results> {
        match &self.code {
            Code::Reference(reference) => reference.call(bound),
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
fn abandon<T>(stream: &Stream, bound: &Bound, error: Error) -> Result<T> {
    let finished = stream.finish();
    let settled = bound.upstream.settle();
    finished.and(settled).and(Err(error))
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` on {}", self.signature().name, self.device.name())
    }
}
