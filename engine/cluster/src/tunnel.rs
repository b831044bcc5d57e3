//! A connection from a worker to the coordinator, inside a call that the coordinator has made.
//!
//! The library fetches a task's rows by calling the machine that runs it. The coordinator has tasks too, such as the reading
//! of a pipe, but listens on no port.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use futures::stream::{self, Stream, StreamExt, TryStreamExt};
use hyper_util::rt::TokioIo;
use longshore_model::{Error, Result};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, DuplexStream, WriteHalf};
use tokio_util::io::ReaderStream;
use tonic::body::Body;
use tonic::codegen::{Bytes, http};
use tonic::transport::Endpoint;
use tonic::{Status, Streaming};
use tower::{ServiceExt, service_fn};

use crate::control::TUNNEL;
use crate::peer::{Peer, STREAM_WINDOW, with_windows};
use crate::worker::server;

/// The only call that a worker may make to the coordinator. It cannot send it a plan.
const EXECUTE_TASK: &str = "/worker.WorkerService/ExecuteTask";

/// One end of a connection, with the bytes that are written to it, and where to put those that are to be read from it.
fn open() -> (DuplexStream, impl Stream<Item = Bytes>, WriteHalf<DuplexStream>) {
    let (connection, other_end) = tokio::io::duplex(STREAM_WINDOW as usize);
    let (written, to_read) = tokio::io::split(other_end);
    let written = ReaderStream::with_capacity(written, STREAM_WINDOW as usize / 4);
    (connection, written.filter_map(|bytes| std::future::ready(bytes.ok())), to_read)
}

/// The connection ends when the call does. Whoever uses it reports that.
async fn feed(mut incoming: Streaming<Bytes>, mut to_read: WriteHalf<DuplexStream>) {
    while let Ok(Some(bytes)) = incoming.try_next().await
        && to_read.write_all(&bytes).await.is_ok()
    {}
    let _ = to_read.shutdown().await;
}

/// On the coordinator: lets the worker fetch the rows of the tasks that `library` runs, until this is dropped.
pub async fn serve(worker: Peer, library: datafusion_distributed::Worker) -> Result<()> {
    let (connection, written, to_read) = open();
    let incoming = worker.call(TUNNEL, written).await.map_err(|status| worker.failure(&status))?;
    let tasks = library.into_worker_server();
    let service = service_fn(move |request: http::Request<Body>| {
        let tasks = tasks.clone();
        async move {
            match request.uri().path() {
                EXECUTE_TASK => tasks.oneshot(request).await,
                _ => Ok(Status::permission_denied("the coordinator only gives out rows").into_http()),
            }
        }
    });
    let connections = stream::iter([Ok::<_, Infallible>(connection)]).chain(stream::pending());
    tokio::select! {
        served = server().serve_with_incoming(service, connections) => served.map_err(Error::internal),
        () = feed(incoming, to_read) => Ok(()),
    }
}

/// On a worker: the coordinator as a peer, and the answer to its call.
pub fn accept(incoming: Streaming<Bytes>) -> (Peer, impl Stream<Item = Bytes>) {
    let (connection, written, to_read) = open();
    tokio::spawn(feed(incoming, to_read));
    let unused = Arc::new(Mutex::new(Some(connection)));
    let connect = service_fn(move |_: http::Uri| {
        std::future::ready(unused.lock().take().map(TokioIo::new).ok_or(io::Error::from(io::ErrorKind::NotConnected)))
    });
    let channel = with_windows(Endpoint::from_static("http://coordinator")).connect_with_connector_lazy(connect);
    (Peer::coordinator(channel), written)
}
