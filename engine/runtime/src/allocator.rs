//! How the program's allocator, mimalloc, gets its memory from the system and gives it back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ARE_DECLINED: AtomicBool = AtomicBool::new(false);

/// Gives the system what has been freed. By itself the allocator waits for a second, and then for its next use.
#[allow(unsafe_code, reason = "the allocator offers this only as a function in C")]
pub fn release_freed_memory() {
    // SAFETY: it takes no pointer, may be called from any thread, and touches no block that is in use.
    unsafe { libmimalloc_sys::mi_collect(true) }
}

/// Has the process do without huge pages, which the allocator asks for.
///
/// They can speed up a large sort or hash table by a fifth. But a job touches a little of many, and so takes more memory, up
/// to twice as much if it only streams rows. And a virtual machine may have handed its free huge pages back to its host, so
/// that getting them makes the same sort half as fast.
pub fn decline_huge_pages() {
    #[cfg(target_os = "linux")]
    if rustix::thread::transparent_huge_pages_are_disabled() == Ok(false) {
        ARE_DECLINED.store(rustix::thread::disable_transparent_huge_pages(true).is_ok(), Relaxed);
    }
}

/// Is due before another program is started, since that would inherit the setting. Where they were switched off for this
/// process from outside, they stay so.
pub fn restore_huge_pages() {
    if ARE_DECLINED.swap(false, Relaxed) {
        // That program is at worst a little slower without them.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(false);
    }
}
