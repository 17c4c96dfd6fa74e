//! Everything that can go wrong at run time.

use std::path::PathBuf;
use std::sync::Arc;

use cl3::error_codes::error_text;
use cltailor_clinfo::{ChoiceError, Unmet};
use cltailor_codegen_target::plan::{Fault, Purpose};
use cltailor_codegen_target::{BindError, EntryError, EvalError, HostArrayError, Origin, Port, SpecializeError};

/// The result of a runtime operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Only after [`Error::DeviceLost`] and [`Error::Forked`] is the device unusable.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The machine has no OpenCL device. The message says what to install.
    #[error("{0}")]
    NoDevice(String),
    /// No device matches the selector, is enabled, or meets the requirements.
    #[error(transparent)]
    Choice(Arc<ChoiceError>),
    /// The program has no such entry.
    #[error(transparent)]
    Entry(#[from] EntryError),
    /// The device lacks something that the entry needs.
    #[error(transparent)]
    Unmet(#[from] Unmet),
    /// No code could be made for the entry.
    #[error(transparent)]
    Specialize(#[from] SpecializeError),
    /// The arguments do not fit the entry's signature.
    #[error(transparent)]
    Arguments(#[from] BindError),
    /// The program failed: an index out of bounds, a zero divisor or an assertion.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The request is wrong on any device, such as a view past the end of its array.
    #[error("{0}")]
    Invalid(String),
    /// The request is past what this device can do.
    #[error("{0}")]
    Unsupported(String),
    /// The driver's compiler refused a program.
    #[error("{device} could not build `{name}`:\n{log}")]
    Build {
        /// The program's name.
        name: String,
        /// The device's name.
        device: String,
        /// The compiler's log.
        log: String,
    },
    /// No variant of a launch can run on the device.
    #[error("`{launch}` cannot run on {device}: {}", reasons.join("; "))]
    NoVariant {
        /// The launch's name.
        launch: String,
        /// The device's name.
        device: String,
        /// Why each variant was passed over.
        reasons: Vec<String>,
    },
    /// There is not enough memory, even with the pool emptied.
    #[error("{} on {device}: {reason}", cannot_allocate(*requested, purpose.as_deref()))]
    OutOfMemory {
        /// The array and its place in the source, if a call needed the memory.
        purpose: Option<Box<Purpose>>,
        /// The size of the request, if it is known.
        requested: Option<u64>,
        /// The device's name.
        device: String,
        /// The limit that it is past.
        reason: String,
    },
    /// The device stopped working. Its arrays are gone, and it must be opened again.
    #[error("the device was lost and must be opened again: {call} gave {} ({code})", error_text(*code))]
    DeviceLost {
        /// The OpenCL function that first reported it.
        call: &'static str,
        /// Its error code.
        code: i32,
    },
    /// This process was forked from one that had opened a device.
    #[error("OpenCL cannot be used after `fork`: open devices only in the child, or start it with `exec`")]
    Forked,
    /// Any other failure of an OpenCL function.
    #[error("{call} failed with {} ({code})", error_text(*code))]
    Driver {
        /// The function.
        call: &'static str,
        /// Its error code.
        code: i32,
    },
    /// A tuning file could not be read or written.
    #[error("tuning in {}: {message}", path.display())]
    Tuning {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        message: String,
    },
    /// The build cache's folder could not be listed or cleared.
    #[error("cannot use the build cache at {}: {error}", path.display())]
    Cache {
        /// The folder or file.
        path: PathBuf,
        /// What the system said.
        error: Arc<std::io::Error>,
    },
}

cltailor_clinfo::debug_as_display!(Error);

fn cannot_allocate(requested: Option<u64>, purpose: Option<&Purpose>) -> String {
    let size = requested.map_or("memory".into(), |bytes| format!("{bytes} bytes"));
    match purpose {
        None => format!("cannot allocate {size}"),
        Some(Purpose { array, origin }) if origin.0.is_empty() => format!("cannot allocate {size} for {array}"),
        Some(Purpose { array, origin }) => format!("{origin}: cannot allocate {size} for {array}"),
    }
}

impl Error {
    /// Says what the memory was for, if this is a lack of memory that does not say so yet.
    #[cold]
    pub(crate) fn allocating(mut self, array: &Purpose) -> Self {
        if let Self::OutOfMemory { purpose: unknown @ None, .. } = &mut self {
            *unknown = Some(Box::new(array.clone()));
        }
        self
    }

    /// The same for the copy of an argument or a result, which no line of the program makes.
    #[cold]
    pub(crate) fn allocating_port(self, role: &str, port: &Port) -> Self {
        self.allocating(&Purpose { array: format!("{role} `{}`", port.name).into(), origin: Origin::default() })
    }
}

impl From<ChoiceError> for Error {
    fn from(error: ChoiceError) -> Self {
        Self::Choice(Arc::new(error))
    }
}

impl From<EvalError> for Error {
    fn from(error: EvalError) -> Self {
        match error {
            EvalError::Arguments(error) => error.into(),
            EvalError::Entry(error) => error.into(),
            EvalError::Fault(fault) => fault.into(),
            EvalError::OutOfMemory { array, origin, shape } => Self::OutOfMemory {
                purpose: Some(Box::new(Purpose { array, origin })),
                requested: None,
                device: "host".into(),
                reason: format!("there is no room for an array of shape {shape:?}"),
            },
            other => Self::Invalid(other.to_string()),
        }
    }
}

impl From<HostArrayError> for Error {
    fn from(error: HostArrayError) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// Returns an [`Error::Invalid`] unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)*)));
        }
    };
}
pub(crate) use require;
