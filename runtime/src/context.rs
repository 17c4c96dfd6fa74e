//! What the queues of one open device share.

use std::sync::OnceLock;
use std::time::Duration;

use cltailor_clinfo::{Defect, Target};
use opencl_sys::{CL_CONTEXT_TERMINATED_KHR, CL_DEVICE_NOT_AVAILABLE};
use parking_lot::Mutex;

use crate::build::Builder;
use crate::memory::Pool;
use crate::profile::{Profiler, Tick};
use crate::raw::system::check_process;
use crate::raw::{Staging, works_in_place};
use crate::stream::{Probe, Unchecked};
use crate::{Error, OpenOptions, Result, TuningFile, cl};

/// What the runtime needs to know of a device.
pub(crate) struct Traits {
    pub name: String,
    pub is_cpu: bool,
    pub compute_units: usize,
    pub big_endian: bool,
    pub max_group: usize,
    pub local_bytes: u64,
    pub max_allocation: usize,
    pub memory_bytes: usize,
    /// Whether transfers cross a bus, and so gain from pinned memory.
    pub is_discrete: bool,
    /// How long one launch should run at most.
    pub launch_limit: Option<Duration>,
    /// Whether each command needs an event, to show that it succeeded.
    pub needs_events: bool,
    /// Whether the device must be tested after each wait, to show that it was not reset.
    pub hides_resets: bool,
    /// The fewest short dispatches that are worth building a sequencer for, if any are.
    pub fewest_taped: Option<u64>,
}

impl Traits {
    fn new(target: &Target, options: &OpenOptions) -> Self {
        let size = |value: u64| usize::try_from(value).unwrap_or(usize::MAX);
        let memory_bytes = target.device.global_mem_bytes.map_or(usize::MAX, size);
        Self {
            name: target.name().into(),
            is_cpu: target.is_cpu(),
            compute_units: target.compute_units() as usize,
            big_endian: target.is_big_endian(),
            max_group: target.group_limit() as usize,
            local_bytes: target.local_mem_bytes(),
            max_allocation: size(target.max_alloc_bytes()),
            memory_bytes: memory_bytes.min(options.memory_limit.unwrap_or(usize::MAX)),
            is_discrete: !(target.has_unified_memory() && options.share_host_memory),
            needs_events: target.has_defect(Defect::FinishHidesFailure),
            hides_resets: target.has_defect(Defect::ResetGoesUnreported),
            fewest_taped: options.device_loops_from,
            launch_limit: options.launch_limit.or(target.has_watchdog().then_some(Duration::from_millis(100))),
        }
    }

    /// Whether the device's byte order is not the host's.
    pub fn is_swapped(&self) -> bool {
        self.big_endian != cfg!(target_endian = "big")
    }
}

pub(crate) struct Context {
    pub info: cltailor_clinfo::Device,
    /// The formats of 2-D and of 3-D images, asked for on first use.
    pub image_formats: [OnceLock<Vec<[u32; 2]>>; 2],
    pub traits: Traits,
    /// Whether the device works directly in the host memory that a buffer is given.
    pub in_place: bool,
    /// Whether an unexpected fallback is an error.
    pub strict: bool,
    /// Held while a command is ordered, queued and recorded; never while waiting for it.
    pub order: Mutex<()>,
    pub unchecked: Unchecked,
    /// It is made when it is first needed.
    pub probe: Mutex<Option<Probe>>,
    pub profiler: Profiler,
    pub builder: Builder,
    pub tuning: Option<TuningFile>,
    pub pool: Pool,
    pub staging: Staging,
    lost: OnceLock<Error>,
    pub device: cl::DeviceId,
    pub handle: cl::Context,
}

impl Context {
    pub fn new(handle: cl::Context, info: cltailor_clinfo::Device, options: &OpenOptions) -> Result<Self> {
        let (traits, device) = (Traits::new(info.target(), options), cl::DeviceId(info.id()));
        let may_share = traits.is_cpu && !traits.is_discrete && !traits.is_swapped();
        Ok(Self {
            in_place: may_share && works_in_place(&handle, device)?,
            strict: options.strict,
            order: Mutex::default(),
            unchecked: Unchecked::default(),
            probe: Mutex::default(),
            profiler: Profiler::default(),
            builder: Builder::new(device, options.cache.clone())?,
            tuning: options.tuning.clone(),
            pool: Pool::new(traits.memory_bytes / 4),
            staging: Staging::default(),
            lost: OnceLock::new(),
            image_formats: Default::default(),
            info,
            traits,
            device,
            handle,
        })
    }

    pub fn has_defect(&self, defect: Defect) -> bool {
        self.info.target().has_defect(defect)
    }

    /// Waits for all that is on a queue.
    pub fn finish(&self, queue: &cl::Queue) -> Result<()> {
        let needs_marker = self.has_defect(Defect::FinishSkipsFlushedCommands);
        let marked = if needs_marker { queue.mark().and_then(|event| event.wait()) } else { Ok(()) };
        queue.finish().and(marked)
    }

    pub fn set_profiling(&self, on: bool) {
        if on {
            let may_differ = self.has_defect(Defect::ProfileInMachTicks);
            self.profiler.find_tick(|| if may_differ { self.measure_tick() } else { Some(Tick::NANOSECOND) });
        }
        self.profiler.switch(on);
    }

    /// Fails if the device can no longer be used.
    pub fn check(&self) -> Result<()> {
        check_process()?;
        self.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// Takes a failed wait as the loss of the device: drivers disagree on the code, and no result can be trusted.
    pub fn lose(&self, error: Error) -> Error {
        match error {
            Error::Driver { call, code } => self.lost.get_or_init(|| Error::DeviceLost { call, code }).clone(),
            other => other,
        }
    }

    /// Recognizes the loss of the device in the failure of any other call.
    pub fn classify(&self, error: Error) -> Error {
        match error {
            Error::Driver { code: CL_DEVICE_NOT_AVAILABLE | CL_CONTEXT_TERMINATED_KHR, .. } => self.lose(error),
            other => other,
        }
    }

    pub fn out_of_memory(&self, bytes: usize, reason: impl ToString) -> Error {
        Error::OutOfMemory {
            purpose: None,
            requested: Some(bytes as u64).filter(|_| bytes < usize::MAX),
            device: self.traits.name.clone(),
            reason: reason.to_string(),
        }
    }
}
