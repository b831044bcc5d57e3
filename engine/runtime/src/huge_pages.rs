//! Huge pages only for the runs that gain by them.
//!
//! The allocator asks for them for all of its memory. That speeds up large sorts and hash tables. But a job that only
//! streams rows touches a little of many such pages, and so takes up to twice the memory, and the time to clear it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ARE_POSTPONED: AtomicBool = AtomicBool::new(false);

/// Has the process do without them until its stages hold many rows. Where they are switched off already, they stay so.
pub fn postpone_huge_pages() {
    #[cfg(target_os = "linux")]
    if rustix::thread::transparent_huge_pages_are_disabled() == Ok(false) {
        ARE_POSTPONED.store(rustix::thread::disable_transparent_huge_pages(true).is_ok(), Relaxed);
    }
}

/// Ends the postponement. That is also due before another program is started, since it would inherit the setting.
pub fn resume_huge_pages() {
    if ARE_POSTPONED.swap(false, Relaxed) {
        // The run is only a little slower without them.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(false);
    }
}
