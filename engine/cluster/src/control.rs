//! The calls that a worker serves beside the library's, and what is said in them.

use longshore_model::{Error, Result};
use longshore_runtime::cluster::{Assignment, Declined, Report};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tonic::codegen::Bytes;
use tonic_prost::ProstCodec;

use crate::Address;

/// The caller sends an [`Enlistment`], and ends its side to stop the run. The worker answers with [`Event`]s, and keeps the
/// run for as long as the caller listens, so a lost coordinator ends it.
pub const RUN: &str = "/longshore.Worker/Run";
/// Both sides send the bytes of a connection from the worker to the coordinator.
pub const TUNNEL: &str = "/longshore.Worker/Tunnel";

/// Every call has this header, which names a run and the number of the called worker in it. One process may be two
/// workers of a run, under two names.
pub const RUN_HEADER: &str = "longshore-run";

/// Both calls are streams of plain bytes.
pub type BytesCodec = ProstCodec<Bytes, Bytes>;

#[derive(Serialize, Deserialize)]
pub struct Enlistment {
    pub run: uuid::Uuid,
    /// The number of the called worker among `workers`.
    pub worker: usize,
    pub workers: Vec<Address>,
    pub assignment: Assignment,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Planned { partitions: usize, declined: Vec<Declined> },
    Failed(Error),
    Reported(Report),
}

/// The value of [`RUN_HEADER`].
pub fn run_key(run: uuid::Uuid, worker: usize) -> String {
    format!("{run}/{worker}")
}

pub fn encode(message: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(message).map(Bytes::from).map_err(Error::internal)
}

pub fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    serde_json::from_slice(message).map_err(Error::internal)
}
