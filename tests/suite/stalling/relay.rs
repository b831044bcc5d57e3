//! A loopback relay that stalls as a broken proxy does: it takes all that comes, and neither passes it on nor hangs up.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use regex::bytes::Regex;

use crate::harness::server::HOST;

/// Where a connection stalls. Each has patterns that its traffic must match, one after another.
#[derive(Clone, Copy)]
pub enum Point {
    /// The request that matches the last pattern never reaches the server.
    Request(&'static [&'static str]),
    /// That request reaches the server, and its answer never comes.
    AnswerTo(&'static [&'static str]),
    /// What the server sends is cut off where it matches.
    Answer(&'static [&'static str]),
    /// After the server has sent this many bytes, for traffic that is encrypted.
    AnswerAfter(usize),
    RequestAfter(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    OneConnection,
    /// Also those that are made later.
    AllConnections,
}

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

type Meddle = Box<dyn Fn(&mut [u8]) + Send + Sync>;

struct State {
    point: Point,
    extent: Extent,
    meddle: Meddle,
    has_stalled: AtomicBool,
    is_stopped: AtomicBool,
    /// They stay open until the relay is dropped.
    sockets: Mutex<Vec<TcpStream>>,
}

impl Relay {
    pub fn start(server: u16, point: Point, extent: Extent) -> Self {
        Self::new(server, point, extent, Box::new(|_| ()))
    }

    /// One that never stalls. `meddle` sees all traffic before it is passed on, and may change it.
    pub fn meddling(server: u16, meddle: impl Fn(&mut [u8]) + Send + Sync + 'static) -> Self {
        Self::new(server, Point::AnswerAfter(usize::MAX), Extent::OneConnection, Box::new(meddle))
    }

    fn new(server: u16, point: Point, extent: Extent, meddle: Meddle) -> Self {
        let listener = TcpListener::bind((HOST, 0)).unwrap();
        let (has_stalled, is_stopped, sockets) = Default::default();
        let state = Arc::new(State { point, extent, meddle, has_stalled, is_stopped, sockets });
        let relay = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.is_stopped.load(SeqCst)) {
                let state = state.clone();
                thread::spawn(move || state.serve(&client, server));
            }
        });
        relay
    }

    pub fn has_stalled(&self) -> bool {
        self.state.has_stalled.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, SeqCst);
        for socket in self.state.sockets.lock().unwrap().drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
        // Wakes the listener.
        let _ = TcpStream::connect((HOST, self.port));
    }
}

impl State {
    fn serve(&self, client: &TcpStream, port: u16) -> io::Result<()> {
        let server = &TcpStream::connect((HOST, port))?;
        self.sockets.lock().unwrap().extend([client.try_clone()?, server.try_clone()?]);
        let is_stalled = &AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| self.pass(server, client, false, is_stalled));
            self.pass(client, server, true, is_stalled);
        });
        Ok(())
    }

    fn pass(&self, mut from: &TcpStream, mut to: &TcpStream, is_request: bool, is_stalled: &AtomicBool) {
        let (patterns, most_bytes) = match (self.point, is_request) {
            (Point::Request(patterns) | Point::AnswerTo(patterns), true) | (Point::Answer(patterns), false) => {
                (patterns, usize::MAX)
            }
            (Point::RequestAfter(bytes), true) | (Point::AnswerAfter(bytes), false) => (&[][..], bytes),
            _ => (&[][..], usize::MAX),
        };
        let mut awaited: Vec<_> = patterns.iter().rev().map(|pattern| Regex::new(pattern).unwrap()).collect();
        let is_open =
            || !(is_stalled.load(SeqCst) || self.extent == Extent::AllConnections && self.has_stalled.load(SeqCst));
        let mut buffer = vec![0; 1 << 16];
        let mut total = 0;
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            (self.meddle)(&mut buffer[..count]);
            let bytes = &buffer[..count];
            total += count;
            let matches_last = awaited.pop_if(|pattern| pattern.is_match(bytes)).is_some() && awaited.is_empty();
            let stalls_here = (matches_last || total > most_bytes) && !self.has_stalled.swap(true, SeqCst);
            is_stalled.fetch_or(stalls_here, SeqCst);
            if is_open() || stalls_here && matches!(self.point, Point::AnswerTo(_)) {
                let _ = to.set_nodelay(true).and_then(|()| to.write_all(bytes));
            }
        }
        if is_open() {
            let _ = to.shutdown(Shutdown::Write);
        }
    }
}
