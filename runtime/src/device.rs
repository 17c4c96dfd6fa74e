//! Opening a device, and what is set or asked of it as a whole.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cltailor_clinfo::{self as clinfo, Choice, Requirements, Selector, Target};
use cltailor_codegen_target::Program;

use crate::context::Context;
use crate::raw::system::watch_for_fork;
use crate::stream::Stream;
use crate::{BuildCache, BuildStats, Error, PoolStats, Profile, Result, TuningFile, cl};

/// How a device is opened.
#[derive(Clone, Debug)]
pub struct OpenOptions {
    /// Where builds are kept. The default is [`BuildCache::user`].
    pub cache: Option<BuildCache>,
    /// The tuning that entries are loaded with, and that [`Device::tune`] adds to. The default is [`TuningFile::user`].
    pub tuning: Option<TuningFile>,
    /// Makes it an error when the driver refuses a variant that the device's limits allow, or its temporaries do not
    /// fit. For tests.
    pub strict: bool,
    /// The most memory that arrays, images and the pool may take together. The default is all that the device has.
    pub memory_limit: Option<usize>,
    /// Splits generated launches into pieces of about this long. The default is 100 ms where there is a watchdog.
    pub launch_limit: Option<Duration>,
    /// Uses host memory in place where the device can. Without it, transfers go as they would to a discrete GPU.
    pub share_host_memory: bool,
    /// How many short launches a call's loops must repeat for them to run on the device, as the phases of one kernel.
    /// The default is 32. With `None` each is launched on its own.
    pub device_loops_from: Option<u64>,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            cache: BuildCache::user(),
            tuning: TuningFile::user(),
            strict: false,
            memory_limit: None,
            launch_limit: None,
            share_host_memory: true,
            device_loops_from: Some(32),
        }
    }
}

impl OpenOptions {
    /// Opens the device that a selector or `CLTAILOR_DEVICE` names, or else the best enabled one that meets the
    /// requirements. It is an error if the machine has no OpenCL device.
    pub fn open(&self, selector: Option<&Selector>, requirements: &Requirements) -> Result<Device> {
        watch_for_fork()?;
        let choice = clinfo::choose(selector, requirements)?;
        if choice.is_fallback { Err(Error::NoDevice(choice.reason)) } else { self.open_choice(&choice) }
    }

    /// Opens what was chosen, which is `host` on a machine with no device.
    pub fn open_choice(&self, choice: &Choice<clinfo::Device>) -> Result<Device> {
        choice.device.as_ref().map_or(Ok(Device::host()), |device| self.open_device(device))
    }

    /// Opens one device of an inventory.
    pub fn open_device(&self, device: &clinfo::Device) -> Result<Device> {
        watch_for_fork()?;
        self.open_in(device, || cl::Context::new(cl::DeviceId(device.id())), None)
    }

    /// Every way of opening ends here. A refused device's driver is not even asked for a context.
    pub(crate) fn open_in(
        &self,
        device: &clinfo::Device,
        context: impl FnOnce() -> Result<cl::Context>,
        queue: Option<cl::Queue>,
    ) -> Result<Device> {
        device.listing().require_usable()?;
        let context = Arc::new(Context::new(context()?, device.clone(), self)?);
        Ok(Device { stream: Some(Arc::new(Stream::new(context, queue)?)) })
    }
}

/// An open OpenCL device with one in-order queue, or `host`, the reference evaluator.
///
/// Clones are cheap, share everything, and may go to any thread. Each opening has memory of its own.
#[derive(Clone)]
pub struct Device {
    pub(crate) stream: Option<Arc<Stream>>,
}

impl Device {
    /// Opens the device that `CLTAILOR_DEVICE` names, or else the best enabled one.
    pub fn open_default() -> Result<Self> {
        OpenOptions::default().open(None, &Requirements::default())
    }

    /// The same, among the devices that can run an entry.
    pub fn open_for(program: &Program, entry: Option<&str>) -> Result<Self> {
        OpenOptions::default().open(None, &crate::entry::requirements(program, entry)?)
    }

    /// Opens `gpu`, `cpu`, `accelerator`, `P:D`, the device with some text in its name, or `host`.
    pub fn open(selector: impl Into<Selector>) -> Result<Self> {
        OpenOptions::default().open(Some(&selector.into()), &Requirements::default())
    }

    /// The reference evaluator. It has arrays and entries, but no images or hand-written kernels.
    pub fn host() -> Self {
        Self { stream: None }
    }

    fn context(&self) -> Option<&Context> {
        self.stream.as_ref().map(|stream| &*stream.context)
    }

    /// Whether it is the reference evaluator.
    pub fn is_host(&self) -> bool {
        self.stream.is_none()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.context().map_or("host", |context| &context.traits.name)
    }

    /// What discovery knows of it, unless it is `host`.
    pub fn info(&self) -> Option<&clinfo::Device> {
        self.context().map(|context| &context.info)
    }

    /// Its description, unless it is `host`.
    pub fn target(&self) -> Option<&Target> {
        self.info().map(clinfo::Device::target)
    }

    /// Whether its arrays live in the host's memory, and are read and written there in place.
    pub fn shares_host_memory(&self) -> bool {
        self.context().is_none_or(|context| context.in_place)
    }

    /// The same device with a queue of its own, so that independent work can overlap.
    ///
    /// Arrays and images may be used on any queue. Commands that conflict run in the order they were queued.
    pub fn new_queue(&self) -> Result<Self> {
        Ok(Self { stream: self.stream.as_ref().map(|stream| stream.sibling().map(Arc::new)).transpose()? })
    }

    /// Waits for all that is on its queue. A command that the device failed to run is reported here, but a
    /// program's [fault](Error::Fault) only by its call.
    pub fn finish(&self) -> Result<()> {
        self.stream.as_ref().map_or(Ok(()), |stream| stream.finish())
    }

    /// The state of its memory pool.
    pub fn pool_stats(&self) -> PoolStats {
        self.context().map(|context| context.pool.stats()).unwrap_or_default()
    }

    /// Sets the most memory that is kept for reuse. The default is a quarter of the device's.
    pub fn set_pool_cap(&self, bytes: usize) {
        self.context().inspect(|context| context.pool.set_cap(bytes));
    }

    /// Frees the memory that is kept for reuse, and for staging transfers.
    pub fn empty_pool(&self) {
        self.context().inspect(|context| context.pool.empty()).inspect(|context| context.staging.release());
    }

    /// What it has built, and what it found in the cache.
    pub fn build_stats(&self) -> BuildStats {
        self.context().map(|context| *context.builder.stats.lock()).unwrap_or_default()
    }

    /// Starts or stops timing the commands of all its queues.
    pub fn set_profiling(&self, on: bool) {
        self.context().inspect(|context| context.set_profiling(on));
    }

    /// Whether commands are being timed.
    pub fn is_profiling(&self) -> bool {
        self.context().is_some_and(|context| context.profiler.is_on())
    }

    /// Waits for the commands timed since the last profile was taken, and reports them.
    pub fn take_profile(&self) -> Result<Profile> {
        match self.context() {
            Some(context) => {
                context.check().and_then(|()| context.profiler.take(self.name()).map_err(|e| context.lose(e)))
            }
            None => crate::profile::Profiler::default().take(self.name()),
        }
    }

    /// Whether the two come from one opening.
    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        self.context().map(std::ptr::from_ref) == other.context().map(std::ptr::from_ref)
    }

    /// Says that something of `owner`'s cannot be used here.
    pub(crate) fn foreign(&self, what: impl fmt::Display, owner: &Self) -> String {
        match self.name() == owner.name() {
            true => format!("{what} belongs to another opening of {}", self.name()),
            false => format!("{what} belongs to {}, not to {}", owner.name(), self.name()),
        }
    }

    pub(crate) fn needs_opencl(what: &str) -> Error {
        Error::Unsupported(format!("{what} needs an OpenCL device, and `host` is the reference evaluator"))
    }

    pub(crate) fn opencl(&self, what: &str) -> Result<&Arc<Stream>> {
        self.stream.as_ref().ok_or_else(|| Self::needs_opencl(what))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}
