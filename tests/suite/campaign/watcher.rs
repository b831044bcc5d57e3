//! A session that keeps reading the tables of a PostgreSQL workload while faults strike.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use postgres::{Client, NoTls};

use super::model::Model;
use crate::harness::Sandbox;

const PAUSE: Duration = Duration::from_millis(5);
const SIZES: &str = "select (select count(*) from a), (select count(*) from b)";

pub struct Watcher {
    /// Dropping it ends the watch.
    watching: Sender<()>,
    reader: JoinHandle<BTreeSet<[i64; 2]>>,
}

impl Watcher {
    pub fn start(sandbox: &Sandbox) -> Self {
        let url = sandbox.expand("$DB");
        let (watching, end) = mpsc::channel();
        let reader = thread::spawn(move || {
            let mut seen = BTreeSet::new();
            let mut client = None;
            while end.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                // Some faults take the server away for a while.
                client = client.or_else(|| Client::connect(&url, NoTls).ok());
                match client.as_mut().map(|client| client.query_one(SIZES, &[])) {
                    Some(Ok(row)) => _ = seen.insert([row.get(0), row.get(1)]),
                    _ => client = None,
                }
            }
            seen
        });
        Self { watching, reader }
    }

    pub fn assert_it_saw_only(self, states: &[Model]) {
        drop(self.watching);
        let seen = self.reader.join().unwrap();
        let whole: BTreeSet<_> = states.iter().map(Model::sizes).collect();
        assert!(!seen.is_empty() && seen.is_subset(&whole), "a reader saw {seen:?} rows, and not only {whole:?}");
    }
}
