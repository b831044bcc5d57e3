//! The server that `longshore worker` runs.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use longshore_runtime::Registry;
use longshore_runtime::cluster::Machine;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tonic::body::Body;
use tonic::codegen::{Bytes, http};
use tonic::server::Grpc;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};
use tower::{ServiceExt, service_fn};

use crate::address::DEFAULT_PORT;
use crate::callers::OwnUser;
use crate::control::{BytesCodec, Enlistment, RUN, RUN_HEADER, TUNNEL, decode, encode, run_key};
use crate::peer::{CONNECTION_WINDOW, FRAME_BYTES, PING_EVERY, STREAM_WINDOW, TIMEOUT};
use crate::worker_run::WorkerRun;
use crate::{Security, network_threads, root_cause, tunnel};

pub struct Worker {
    pub security: Security,
    /// Whether callers must show a certificate.
    pub is_mutual: bool,
    pub machine: Machine,
    /// Gives the connectors for one run.
    pub registry: fn() -> Registry,
    pub log: fn(&str),
}

/// What a worker's runs share.
struct Host {
    worker: Arc<Worker>,
    /// By the value of [`RUN_HEADER`].
    runs: Mutex<HashMap<String, Arc<WorkerRun>>>,
    run_has_ended: Notify,
}

type Answer = Result<Response<BoxStream<'static, Result<Bytes, Status>>>, Status>;

pub fn server() -> Server {
    (Server::builder().max_concurrent_streams(None))
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
}

impl Worker {
    /// Returns when `stop` fires. `listening` is told the address, once requests can come.
    pub fn serve(self, listen: &str, listening: impl FnOnce(SocketAddr), stop: &CancellationToken) -> Result<()> {
        let security = self.security.clone();
        let cannot_listen = |error| Error::new(format!("cannot listen on {listen}: {error}"));
        let sockets = listen
            .to_socket_addrs()
            .map_err(|error| cannot_listen(error).help(format!("write HOST:PORT, as in 127.0.0.1:{DEFAULT_PORT}")));
        let sockets: Vec<_> = sockets?.collect();
        let tls = security.serving(sockets.iter().all(|socket| socket.ip().is_loopback()), self.is_mutual)?;
        let server = server().http2_keepalive_interval(Some(PING_EVERY)).http2_keepalive_timeout(Some(TIMEOUT));
        let server = tls.into_iter().try_fold(server, |server, tls| server.tls_config(tls.timeout(TIMEOUT)));
        let server = server.map_err(|error| Error::new(root_cause(&error)).context("cannot use the TLS files"))?;

        // Without either, it listens on loopback.
        let own_user = (!security.has_token() && !self.is_mutual).then(Arc::<OwnUser>::default);
        let host = Arc::new(Host { worker: Arc::new(self), runs: Mutex::default(), run_has_ended: Notify::new() });
        let only_user = own_user.clone();
        let idling = host.clone();
        let admit = move |request: tonic::Request<()>| {
            if let Some(user) = &only_user {
                user.admit(request.remote_addr())?;
            }
            security.admit(request.metadata()).map(|()| request)
        };
        let service = InterceptedService::new(service_fn(move |request| host.clone().answer(request)), admit);
        network_threads()?.block_on(async {
            let bind = || {
                let listener = TcpListener::bind(&sockets[..])?;
                listener.set_nonblocking(true)?;
                let socket = listener.local_addr()?;
                longshore_model::loopback::stop_pacing((&listener).into(), socket);
                Ok((socket, tokio::net::TcpListener::from_std(listener)?))
            };
            let (socket, listener) = bind().map_err(cannot_listen)?;
            tokio::spawn(stop.clone().run_until_cancelled_owned(idling.release_memory_between_runs()));
            listening(socket);
            // A connection whose addresses cannot be told has ended already.
            let connections = TcpIncoming::from(listener).with_nodelay(Some(true)).filter(move |connection| {
                let noted =
                    own_user.as_ref().zip(connection.as_ref().ok()).map(|(user, connection)| user.note(connection));
                std::future::ready(noted.is_none_or(|noted| noted.is_ok()))
            });
            let serving = server.serve_with_incoming(service, connections);
            stop.run_until_cancelled(serving).await.unwrap_or(Ok(())).map_err(|error| Error::new(root_cause(&error)))
        })
    }
}

impl Host {
    async fn answer(self: Arc<Self>, request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
        let mut grpc = Grpc::new(BytesCodec::new()).max_decoding_message_size(usize::MAX);
        if request.uri().path() == RUN {
            return Ok(grpc.streaming(service_fn(|call| self.clone().run(call)), request).await);
        }
        let key = request.headers().get(RUN_HEADER).and_then(|key| key.to_str().ok());
        let run = key.and_then(|key| self.runs.lock().get(key).cloned());
        let Some((run, executor)) = run.as_ref().and_then(|run| Some((run, run.executor.get()?))) else {
            return Ok(Status::not_found("it has left the run").into_http());
        };
        if request.uri().path() == TUNNEL {
            return Ok(grpc.streaming(service_fn(|call| std::future::ready(open_tunnel(run, call))), request).await);
        }
        (*executor.library).clone().into_worker_server().oneshot(request).await
    }

    /// Otherwise a worker would keep a run's memory until the next, which would then begin by giving it back.
    async fn release_memory_between_runs(self: Arc<Self>) {
        // The threads and streams of a run let go of their rows a moment after it has ended.
        const PAUSE: Duration = Duration::from_millis(100);
        loop {
            self.run_has_ended.notified().await;
            tokio::time::sleep(PAUSE).await;
            if self.runs.lock().is_empty() {
                longshore_runtime::release_freed_memory();
            }
        }
    }

    /// The answer never ends, and the run does when the coordinator lets go of it.
    async fn run(self: Arc<Self>, call: Request<Streaming<Bytes>>) -> Answer {
        struct Registration(Arc<Host>, String);
        impl Drop for Registration {
            fn drop(&mut self) {
                let run = self.0.runs.lock().remove(&self.1);
                if let Some(run) = run {
                    run.cancel.cancel();
                }
                self.0.run_has_ended.notify_one();
            }
        }
        let failed = |error: Error| Status::internal(error.message());
        let mut messages = call.into_inner();
        let enlistment: Enlistment = decode(&messages.try_next().await?.unwrap_or_default()).map_err(failed)?;
        let key = run_key(enlistment.run, enlistment.worker);
        let (sender, events) = mpsc::unbounded();
        let run = WorkerRun::start(enlistment, self.worker.clone(), sender).map_err(failed)?;
        let cancel = run.cancel.clone();
        tokio::spawn(async move {
            // Whatever comes next, the end of the caller's side or its loss, stops the run.
            let _ = cancel.run_until_cancelled(messages.next()).await;
            cancel.cancel();
        });
        self.runs.lock().insert(key.clone(), run);
        let registration = Registration(self, key);
        let events = events.chain(stream::pending()).map(move |event| {
            let _held = &registration;
            encode(&event).map_err(failed)
        });
        Ok(Response::new(events.boxed()))
    }
}

fn open_tunnel(run: &WorkerRun, call: Request<Streaming<Bytes>>) -> Answer {
    let awaited = run.tunnel.lock().take().ok_or_else(|| Status::already_exists("the run has its tunnel"))?;
    let (coordinator, answer) = tunnel::accept(call.into_inner());
    awaited.send(coordinator).map_err(|_| Status::not_found("it has left the run"))?;
    Ok(Response::new(answer.map(Ok).boxed()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peer::Peer;
    use crate::{Address, Credentials};

    #[test]
    fn another_version_is_refused() {
        let security = |version| Security::new(version, Credentials::default()).unwrap();
        let machine = Machine { partitions: 1, memory: 1 << 20, spill_folder: std::env::temp_dir() };
        let worker =
            Worker { security: security("1.0.0"), is_mutual: false, machine, registry: Registry::default, log: |_| {} };
        let stop = CancellationToken::new();
        let (sender, listening) = std::sync::mpsc::channel();
        let _stopping = stop.clone().drop_guard();
        std::thread::spawn(move || worker.serve("127.0.0.1:0", |socket| sender.send(socket).unwrap(), &stop));
        let address = Address::all_of(&listening.recv().unwrap().to_string()).unwrap().remove(0);
        let answer_to = |version| {
            network_threads().unwrap().block_on(async {
                let peer = Peer::connect(&address, "none", &security(version)).await.unwrap();
                peer.failure(&peer.call(TUNNEL, stream::empty()).await.unwrap_err()).message().to_owned()
            })
        };
        assert!(answer_to("1.0.0").ends_with("it has left the run"));
        let refusal = answer_to("1.0.1");
        assert!(refusal.contains("refuses this run: it is version 1.0.0, and this is 1.0.1"), "{refusal}");
    }
}
