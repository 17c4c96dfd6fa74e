//! The arguments of a call, and the arrays for its results.

use cltailor_runtime::{AnyArray, Argument};
use smallvec::SmallVec;

use crate::error::Result;
use crate::pointers::{get, get_optional, slice};
use crate::{CLTAILOR_ARRAY, CLTAILOR_GIVEN_UP, cltailor_array, cltailor_release, cltailor_value};

/// The arguments as C passed them. Dropping it releases the handles that were given up, each once.
pub(crate) struct Passed {
    /// A copy, since the results may take their place.
    values: SmallVec<[cltailor_value; 8]>,
    given_up: SmallVec<[*mut cltailor_array; 2]>,
}

/// What the runtime takes for a call.
pub(crate) struct Call<'a> {
    pub args: SmallVec<[Argument<'a>; 8]>,
    pub arrays: SmallVec<[(usize, &'a AnyArray); 2]>,
}

impl Passed {
    pub unsafe fn new(args: *const cltailor_value, count: usize) -> Result<Self> {
        let values = SmallVec::from_slice(slice(args, count, "args")?);
        let mut given_up = SmallVec::<[_; 2]>::new();
        for value in values.iter().filter(|value: &&cltailor_value| value.kind == CLTAILOR_GIVEN_UP) {
            let handle = value.data.array;
            if get(handle, "").is_ok() && !given_up.contains(&handle) {
                given_up.push(handle);
            }
        }
        Ok(Self { values, given_up })
    }

    /// `arrays` has a handle or null for each of the first results.
    pub unsafe fn call(&mut self, arrays: *const *mut cltailor_array, array_count: usize) -> Result<Call<'_>> {
        let mut call = Call { args: SmallVec::new(), arrays: SmallVec::new() };
        for value in &self.values {
            call.args.push(match value.kind {
                CLTAILOR_GIVEN_UP => get(value.data.array, "an argument's array")?.0.clone().into(),
                _ => value.argument()?,
            });
        }
        let arrays = slice(arrays, array_count, "arrays")?;
        for (position, &handle) in arrays.iter().enumerate() {
            if let Some(array) = get_optional(handle, "a result's array")? {
                call.arrays.push((position, &array.0));
            }
        }

        // The runtime updates an array in place only if it has the last handle. One that the call also borrows must
        // stay.
        let is_borrowed = |handle: &*mut cltailor_array| {
            let is_argument = |value: &cltailor_value| value.kind == CLTAILOR_ARRAY && value.data.array == *handle;
            arrays.contains(handle) || self.values.iter().any(is_argument)
        };
        let (borrowed, free) = self.given_up.drain(..).partition(is_borrowed);
        self.given_up = borrowed;
        free.into_iter().for_each(|handle| cltailor_release(handle.cast()));
        Ok(call)
    }
}

impl Drop for Passed {
    fn drop(&mut self) {
        // SAFETY: each is an array's handle that the caller has given up, and nothing borrows it any longer.
        self.given_up.iter().for_each(|handle| unsafe { cltailor_release(handle.cast()) });
    }
}
