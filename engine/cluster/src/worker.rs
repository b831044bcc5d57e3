//! The server that `longshore worker` runs.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::execution::SessionStateBuilder;
use datafusion_distributed::{
    DistributedExt, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use futures::channel::mpsc;
use futures::stream::{self, StreamExt};
use longshore_model::context::CancellationToken;
use longshore_model::{Error, Result};
use longshore_runtime::Registry;
use longshore_runtime::cluster::{Assignment, Batches, Machine};
use parking_lot::Mutex;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::address::DEFAULT_PORT;
use crate::call::{Call, Codec, PartId, Request};
use crate::callers::OwnUser;
use crate::peer::{CONNECTION_WINDOW, LANE_WINDOW, PATIENCE, PING_EVERY};
use crate::worker_run::WorkerRun;
use crate::{Address, Security, network_threads, root_cause};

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
pub struct Host {
    pub worker: Worker,
    runs: Mutex<HashMap<PartId, Arc<WorkerRun>>>,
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
        let server = (Server::builder().max_concurrent_streams(None))
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(PATIENCE))
            .initial_stream_window_size(LANE_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        let server = tls.into_iter().try_fold(server, |server, tls| server.tls_config(tls.timeout(PATIENCE)));
        let mut server = server.map_err(|error| Error::new(root_cause(&error)).context("cannot use the TLS files"))?;

        // Without either, it listens on loopback.
        let own_user = (!security.has_token() && !self.is_mutual).then(Arc::<OwnUser>::default);
        let host = Arc::new(Host { worker: self, runs: Mutex::default() });
        let only_user = own_user.clone();
        let admit = move |request: tonic::Request<()>| {
            if let Some(user) = &only_user {
                user.admit(request.remote_addr())?;
            }
            security.admit(request.metadata()).map(|()| request)
        };
        let service = InterceptedService::new(engine(host).into_worker_server(), admit);
        network_threads()?.block_on(async {
            let bind = || {
                let listener = TcpListener::bind(&sockets[..])?;
                listener.set_nonblocking(true)?;
                Ok((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
            };
            let (socket, listener) = bind().map_err(cannot_listen)?;
            listening(socket);
            // A connection whose addresses cannot be told has ended already.
            let connections = TcpIncoming::from(listener).with_nodelay(Some(true)).filter(move |connection| {
                let noted =
                    own_user.as_ref().zip(connection.as_ref().ok()).map(|(user, connection)| user.note(connection));
                std::future::ready(noted.is_none_or(|noted| noted.is_ok()))
            });
            let serving = server.add_service(service).serve_with_incoming(connections);
            stop.run_until_cancelled(serving).await.unwrap_or(Ok(())).map_err(|error| Error::new(root_cause(&error)))
        })
    }
}

/// Its sessions have no functions or file formats, and it runs no plan but a [`Call`].
fn engine(host: Arc<Host>) -> datafusion_distributed::Worker {
    fn only_calls(event: WorkerPlanRewriteEvent) -> datafusion::common::Result<WorkerPlanRewriteEventResponse> {
        if event.plan.is::<Call>() {
            Ok(WorkerPlanRewriteEventResponse::new(event.plan))
        } else {
            exec_err!("this is no call")
        }
    }
    datafusion_distributed::Worker::from_session_builder(move |mut query: WorkerQueryContext| {
        let config = query.builder.config().take().unwrap_or_default().with_extension(host.clone());
        let config = config.with_distributed_user_codec(Codec).with_distributed_worker_plan_rewrite_handler(only_calls);
        std::future::ready(Ok(SessionStateBuilder::new().with_config(config).build()))
    })
}

impl Host {
    pub fn answer(self: Arc<Self>, Call { part, request, batches, .. }: &Call) -> Result<Batches> {
        let worker_run = || self.runs.lock().get(part).cloned().ok_or_else(|| Error::new("it has left the run"));
        match request.clone() {
            Request::Plan { assignment, workers } => return self.plan(*part, *assignment, &workers),
            Request::Fetch(lane) => return worker_run()?.drain(lane),
            Request::Deliver(lane) => return worker_run()?.deliver(lane, batches.clone()),
            Request::Start(tickets) => worker_run()?.start(tickets),
            Request::Stop => worker_run()?.stop(),
        }
        Ok(stream::empty().boxed())
    }

    /// The answer never ends, and the part does when the coordinator lets go of it.
    fn plan(self: &Arc<Self>, part: PartId, assignment: Assignment, workers: &[Address]) -> Result<Batches> {
        struct RunRegistration(Arc<Host>, PartId);
        impl Drop for RunRegistration {
            fn drop(&mut self) {
                self.0.runs.lock().remove(&self.1).into_iter().for_each(|worker_run| worker_run.stop());
            }
        }
        let (sender, events) = mpsc::unbounded();
        self.runs.lock().insert(part, WorkerRun::admit(part, assignment, workers, self, sender)?);
        let stay = RunRegistration(self.clone(), part);
        let batches = events.chain(stream::pending()).map(move |event| {
            let _held = &stay;
            event.batch()
        });
        Ok(batches.boxed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Credentials;
    use crate::peer::Peer;

    #[test]
    fn another_version_is_refused() {
        let security = |version| Security::new(version, Credentials::default()).unwrap();
        let machine = Machine { partitions: 1, memory: 1 << 20, spill_folder: std::env::temp_dir() };
        let worker =
            Worker { security: security("1.0.0"), is_mutual: false, machine, registry: Registry::default, log: |_| {} };
        let (stop, (sender, listening)) = (CancellationToken::new(), std::sync::mpsc::channel());
        let _stopping = stop.clone().drop_guard();
        std::thread::spawn(move || worker.serve("127.0.0.1:0", |socket| sender.send(socket).unwrap(), &stop));
        let address = Address::all_of(&listening.recv().unwrap().to_string()).unwrap().remove(0);
        let connect = |version| {
            let part = PartId { run: uuid::Uuid::nil(), worker: 0 };
            network_threads().unwrap().block_on(Peer::connect(address.clone(), part, &security(version))).map(drop)
        };
        connect("1.0.0").unwrap();
        let refusal = connect("1.0.1").unwrap_err();
        assert!(refusal.message().contains("refuses this run: it is version 1.0.0, and this is 1.0.1"), "{refusal}");
    }
}
