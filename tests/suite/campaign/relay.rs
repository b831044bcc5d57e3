//! A loopback relay in front of any database, which can hold a COMMIT or its answer, and stall or cut all connections.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use regex::bytes::Regex;

use crate::harness::server::HOST;
use crate::harness::wait_until;

/// The statement, but not `ON COMMIT`, or Oracle's call 14 at the start of a packet.
static COMMITS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?is-u)(?:[^ \w]|; )commit(?:[;\x00]|$)|^.{10}\x03\x0e").unwrap());

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Commit {
    pub number: usize,
    /// The server has it, and its answer is on the way.
    pub is_answered: bool,
}

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    to_hold: Mutex<Option<Commit>>,
    commits: AtomicUsize,
    is_holding: AtomicBool,
    is_stalled: AtomicBool,
    is_stopped: AtomicBool,
    sessions: AtomicUsize,
    sockets: Mutex<Vec<(TcpStream, TcpStream)>>,
}

impl Relay {
    pub fn start(server: u16) -> Self {
        let listener = TcpListener::bind((HOST, 0)).unwrap();
        let state = Arc::<State>::default();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.is_stopped.load(SeqCst)) {
                let state = state.clone();
                state.sessions.fetch_add(1, SeqCst);
                thread::spawn(move || {
                    // The client learns from the closed connection that the server is down.
                    let _ = state.serve(&client, server);
                    state.sessions.fetch_sub(1, SeqCst);
                });
            }
        });
        relay
    }

    /// Starts to count commits afresh.
    pub fn watch(&self, to_hold: Option<Commit>) {
        self.state.commits.store(0, SeqCst);
        *self.state.to_hold.lock().unwrap() = to_hold;
    }

    pub fn commits(&self) -> usize {
        self.state.commits.load(SeqCst)
    }

    pub fn is_holding(&self) -> bool {
        self.state.is_holding.load(SeqCst)
    }

    pub fn release(&self) {
        *self.state.to_hold.lock().unwrap() = None;
    }

    /// From now on what either side sends is taken and dropped, on new connections too.
    pub fn stall(&self) {
        self.state.is_stalled.store(true, SeqCst);
    }

    /// Ends a stall too, since a connection that has lost bytes is of no more use.
    pub fn cut(&self) {
        for (client, server) in self.state.sockets.lock().unwrap().drain(..) {
            let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Write));
        }
        self.state.is_stalled.store(false, SeqCst);
    }

    /// Until then the server may still be at a COMMIT.
    pub fn wait_until_the_server_has_closed_all(&self) {
        wait_until("the server has closed its sessions", || self.state.sessions.load(SeqCst) == 0);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.release();
        self.state.is_stopped.store(true, SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect((HOST, self.port));
    }
}

impl State {
    fn serve(&self, client: &TcpStream, port: u16) -> io::Result<()> {
        let server = &TcpStream::connect((HOST, port))?;
        let unanswered = &AtomicUsize::new(0);
        self.sockets.lock().unwrap().push((client.try_clone()?, server.try_clone()?));
        thread::scope(|scope| {
            scope.spawn(|| {
                self.pass(server, client, |_| {
                    self.hold(Commit { number: unanswered.swap(0, SeqCst), is_answered: true })
                })
            });
            self.pass(client, server, |request| {
                if COMMITS.is_match(request) {
                    let number = self.commits.fetch_add(1, SeqCst) + 1;
                    self.hold(Commit { number, is_answered: false });
                    unanswered.store(number, SeqCst);
                }
            });
        });
        Ok(())
    }

    fn hold(&self, commit: Commit) {
        wait_until("the commit is released", || {
            let is_held = *self.to_hold.lock().unwrap() == Some(commit);
            self.is_holding.fetch_or(is_held, SeqCst);
            !is_held
        });
    }

    /// Reads to the end, also when nobody listens any longer.
    fn pass(&self, mut from: &TcpStream, mut to: &TcpStream, see: impl Fn(&[u8])) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            see(&buffer[..count]);
            if !self.is_stalled.load(SeqCst) {
                let _ = to.set_nodelay(true).and_then(|()| to.write_all(&buffer[..count]));
            }
        }
        if !self.is_stalled.load(SeqCst) {
            let _ = to.shutdown(Shutdown::Write);
        }
    }
}
