//! The stack on which a CPU's driver runs a group. All private arrays of the group lie there, and overflowing it ends
//! the process.

/// The stack of a thread that asks for no particular size, as PoCL's do not: 128 KiB with musl, 512 KiB on macOS, and
/// with glibc what `ulimit -s` says, or 2 MiB if that is unlimited.
#[cfg(unix)]
#[allow(unsafe_code)]
fn default_thread_stack() -> usize {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let mut bytes = 0;
    // SAFETY: the attributes are read and destroyed only after they have been initialized.
    unsafe {
        if libc::pthread_attr_init(attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    bytes
}

#[cfg(not(unix))]
fn default_thread_stack() -> usize {
    1 << 20
}

/// How much of that stack private arrays may take. The rest is for the driver and for spilled registers.
pub(super) fn room_for_arrays() -> u64 {
    default_thread_stack() as u64 / 2
}
