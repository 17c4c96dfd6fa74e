//! Checks what C passes in, and makes the handles and strings that it gets back.

use std::any::TypeId;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;

use crate::cltailor_status::CLTAILOR_INVALID;
use crate::error::{Failure, Result, guard};

/// Every handle starts with one. C's types do not reach callers such as ctypes, so the kind is checked here.
#[repr(C)]
struct Header {
    kind: TypeId,
    release: unsafe fn(*mut c_void),
}

#[repr(C)]
struct Handle<T>(Header, T);

/// The pointer is not to the value itself: only [`get`] may follow it.
pub(crate) fn new_handle<T: Send + Sync + 'static>(value: T) -> *mut T {
    let release = |handle: *mut c_void| drop(unsafe { Box::from_raw(handle.cast::<Handle<T>>()) });
    Box::into_raw(Box::new(Handle(Header { kind: TypeId::of::<T>(), release }, value))).cast()
}

fn null(name: &str) -> Failure {
    CLTAILOR_INVALID.because(format_args!("`{name}` is null"))
}

/// The value behind a handle.
pub(crate) unsafe fn get<'a, T: 'static>(handle: *const T, name: &str) -> Result<&'a T> {
    match handle.cast::<Header>().as_ref() {
        None => Err(null(name)),
        Some(header) if header.kind == TypeId::of::<T>() => Ok(&(*handle.cast::<Handle<T>>()).1),
        Some(_) => Err(CLTAILOR_INVALID.because(format_args!("`{name}` is a handle of another kind"))),
    }
}

pub(crate) unsafe fn get_optional<'a, T: 'static>(handle: *const T, name: &str) -> Result<Option<&'a T>> {
    if handle.is_null() { Ok(None) } else { get(handle, name).map(Some) }
}

/// Stores what `make` gives. The place is checked first, so that nothing is made and then lost.
pub(crate) unsafe fn give<T>(place: *mut T, make: impl FnOnce() -> Result<T>) -> crate::cltailor_status {
    guard(|| {
        let place = place.cast::<MaybeUninit<T>>().as_mut();
        place.ok_or_else(|| CLTAILOR_INVALID.because("the pointer for the output is null"))?.write(make()?);
        Ok(())
    })
}

pub(crate) unsafe fn give_handle<T: Send + Sync + 'static>(
    place: *mut *mut T,
    make: impl FnOnce() -> Result<T>,
) -> crate::cltailor_status {
    give(place, || make().map(new_handle))
}

pub(crate) unsafe fn give_string(
    place: *mut *mut c_char,
    make: impl FnOnce() -> Result<String>,
) -> crate::cltailor_status {
    give(place, || Ok(c_string(&make()?).into_raw()))
}

fn check_slice<T>(start: *const T, count: usize, name: &str) -> Result<()> {
    if start.is_null() {
        return Err(null(name));
    }
    let fits = std::alloc::Layout::array::<T>(count).is_ok();
    fits.then_some(()).ok_or_else(|| CLTAILOR_INVALID.because(format_args!("`{name}` cannot have {count} elements")))
}

pub(crate) unsafe fn slice<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        Ok(&[])
    } else {
        check_slice(start, count, name).map(|()| std::slice::from_raw_parts(start, count))
    }
}

pub(crate) unsafe fn room<'a, T>(start: *mut T, count: usize, name: &str) -> Result<&'a mut [MaybeUninit<T>]> {
    match count {
        0 => Ok(&mut []),
        _ => check_slice(start, count, name).map(|()| std::slice::from_raw_parts_mut(start.cast(), count)),
    }
}

pub(crate) unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    let text = (!text.is_null()).then(|| CStr::from_ptr(text).to_str());
    text.transpose().map_err(|error| CLTAILOR_INVALID.because(format_args!("`{name}` is not UTF-8: {error}")))
}

pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    optional_text(text, name)?.ok_or_else(|| null(name))
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// One of a list of `what`.
pub(crate) fn nth<'a, T>(list: &'a [T], index: usize, what: &str) -> Result<&'a T> {
    list.get(index)
        .ok_or_else(|| CLTAILOR_INVALID.because(format_args!("there is no {what} {index}, of {}", list.len())))
}

/// Gives back a handle of any kind, or does nothing if it is null. What was made from it stays valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_release(handle: *mut c_void) {
    if let Some(release) = handle.cast::<Header>().as_ref().map(|header| header.release) {
        guard(|| {
            release(handle);
            Ok(())
        });
    }
}

/// Gives back a string that a function wrote to a `char **`, or does nothing if it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_string_free(string: *mut c_char) {
    if !string.is_null() {
        drop(CString::from_raw(string));
    }
}
