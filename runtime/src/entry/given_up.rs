//! Arguments that the caller gives up, so that a call may update them in place.
//!
//! A plan copies an array before an update unless it holds the only reference ([`Step::Own`]). A call takes the handle
//! out of such an argument. If that was the last way to the memory, the call drops it, and the memory is then no
//! different from an array that the call allocated. Otherwise the call holds it to the end, like any other argument.
//!
//! [`Step::Own`]: cltailor_codegen_target::plan::Step::Own

use std::sync::Arc;

use cltailor_codegen_target::Element;
use parking_lot::Mutex;

use crate::array::{Shape, Storage};
use crate::{AnyArray, Error, Result};

/// An array on its way to one call. Clones of its argument share it.
pub(super) struct GivenUp {
    pub element: Element,
    pub shape: Shape,
    /// The offset that kernels are given for it.
    pub offset: usize,
    array: Mutex<Option<AnyArray>>,
}

impl GivenUp {
    pub fn new(array: AnyArray) -> Self {
        let (element, shape, offset) = (array.element.clone(), array.shape.clone(), super::offset_of(&array));
        Self { element, shape, offset, array: Mutex::new(Some(array)) }
    }

    /// Another handle to the array, which stays for a call to take.
    pub fn peek(&self) -> Result<AnyArray> {
        self.array.lock().clone().ok_or_else(already_taken)
    }

    pub fn take(&self) -> Result<AnyArray> {
        self.array.lock().take().ok_or_else(already_taken)
    }
}

fn already_taken() -> Error {
    Error::Invalid("an array was given up to a call, and cannot be passed again; pass a reference to keep it".into())
}

/// Whether nothing else leads to an array's memory, and kernels may treat it as memory that their plan allocated.
pub(super) fn is_sole_handle(array: &mut AnyArray) -> bool {
    let Storage::Device(_, buffer) = &mut array.storage else { return false };
    array.offset == 0 && Arc::get_mut(buffer).is_some_and(|buffer| buffer.is_private())
}
