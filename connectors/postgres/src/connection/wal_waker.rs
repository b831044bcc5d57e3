//! Keeping the server's WAL writer at work during a large write.
//!
//! Only a commit wakes it early, and a load has none until its end. So the WAL buffers run full, and at the end of each
//! segment every session that writes stands still for an fsync. Here a further connection commits an empty transaction
//! whenever WAL has piled up, and the flush goes on beside the load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use longshore_model::Result;

use super::Server;

/// It starts when this much has been sent, so that a small load pays for no login.
const LEAST_BYTES: usize = 4 << 20;
/// It must not keep a connection that the job, or anyone else, may lack.
const LEAST_FREE_CONNECTIONS: i64 = 16;
const PAUSE: Duration = Duration::from_millis(25);
/// It ends when WAL has not piled up for this long.
const LONGEST_IDLENESS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct WalWaker {
    sent_bytes: AtomicUsize,
    /// It stays set after a failure, since the load does without.
    is_started: AtomicBool,
}

impl Server {
    /// Called for every so many `bytes` that a COPY sends.
    pub fn note_copied(self: &Arc<Self>, bytes: usize) {
        let WalWaker { sent_bytes, is_started } = &self.wal_waker;
        if sent_bytes.fetch_add(bytes, Relaxed) + bytes >= LEAST_BYTES && !is_started.swap(true, Relaxed) {
            let server = self.clone();
            drop(thread::Builder::new().name("wal waker".into()).spawn(move || wake_wal_writer(server)));
        }
    }
}

fn wake_wal_writer(server: Arc<Server>) -> Result<()> {
    let mut connection = server.connect_until(server.context.cancel.clone())?;
    if connection.query_one(sql!("staging/free_connections"), &[])?.get::<i64>("free")? < LEAST_FREE_CONNECTIONS {
        return Ok(());
    }
    // Other sessions' WAL must not keep it going after the job.
    let of_job = Arc::downgrade(&server);
    drop(server);
    let mut last_needed = Instant::now();
    while of_job.strong_count() > 0 && last_needed.elapsed() < LONGEST_IDLENESS {
        if !connection.query(sql!("wake_wal_writer"), &[])?.is_empty() {
            last_needed = Instant::now();
        }
        thread::sleep(PAUSE);
    }
    if let Some(server) = of_job.upgrade() {
        server.wal_waker.sent_bytes.store(0, Relaxed);
        server.wal_waker.is_started.store(false, Relaxed);
    }
    Ok(())
}
