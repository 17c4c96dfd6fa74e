//! What the runtime asks of the operating system.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, Result};

pub(super) const HUGE_PAGE: usize = 2 << 20;

static FORKED: AtomicBool = AtomicBool::new(false);

/// Fails in a forked child, which has a driver's locks but not its threads.
pub(crate) fn check_process() -> Result<()> {
    if FORKED.load(Relaxed) { Err(Error::Forked) } else { Ok(()) }
}

/// Starts to watch for `fork`. It is called before a driver is first used.
pub(crate) fn watch_for_fork() -> Result<()> {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKED.store(true, Relaxed);
        }
        static WATCH: std::sync::Once = std::sync::Once::new();
        WATCH.call_once(|| {
            // SAFETY: the handler only stores to an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        });
    }
    check_process()
}

/// Runs `handler` when the process exits, before the handlers that were registered earlier. It must not call `exit`.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: a function of this type cannot unwind, and the runtime's one handler does not call `exit`.
    unsafe { libc::atexit(handler) };
}

/// The stack of a thread that asks for no particular size, as PoCL's do not: 128 KiB with musl, 512 KiB on macOS, and
/// with glibc what `ulimit -s` says, or 2 MiB if that is unlimited.
#[cfg(unix)]
pub(crate) fn default_thread_stack() -> usize {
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

/// The stack of a thread that asks for no particular size.
#[cfg(not(unix))]
pub(crate) fn default_thread_stack() -> usize {
    1 << 20
}

/// Asks for huge pages, which cut the cost of first touches and of strided and random access.
#[cfg(target_os = "linux")]
pub(super) fn advise_huge_pages(start: *mut u8, bytes: usize) {
    let before_first_page = start.addr().wrapping_neg() % HUGE_PAGE;
    let whole_pages = bytes.saturating_sub(before_first_page) / HUGE_PAGE;
    if whole_pages > 0 {
        let first_page = start.wrapping_add(before_first_page);
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(first_page.cast(), whole_pages * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn advise_huge_pages(_start: *mut u8, _bytes: usize) {}
