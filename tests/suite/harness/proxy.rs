//! A loopback proxy in front of the test server, which drops a connection at a chosen point of the protocol.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use super::server::{HOST, POSTGRES};

/// It strikes once.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The COMMIT of a load never reaches the server.
    LoseCommit,
    /// The server commits a load, and its answer never arrives.
    LoseCommitAnswer,
    /// The same, and after that the server cannot be reached at all.
    LoseCommitAnswerAndServer,
    /// The connection closes, between two rows, after the server has sent this many.
    CloseAfterRows(usize),
}

pub struct Proxy {
    port: u16,
    state: Arc<State>,
}

struct State {
    fault: Fault,
    struck: AtomicBool,
    stopped: AtomicBool,
    rows: AtomicUsize,
    clients: Mutex<Vec<TcpStream>>,
}

impl Proxy {
    pub fn start(fault: Fault) -> Self {
        let listener = TcpListener::bind((HOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(State {
            fault,
            struck: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            rows: AtomicUsize::new(0),
            clients: Mutex::default(),
        });
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst)) {
                let state = Arc::clone(&shared);
                thread::spawn(move || state.serve(&client));
            }
        });
        Self { port, state }
    }

    /// The sandbox's database through the proxy. Without TLS, because the proxy reads the messages.
    pub fn url(&self) -> String {
        format!("postgres://$USER:$PASSWORD@$HOST:{}/$DATABASE?sslmode=disable", self.port)
    }

    pub fn has_struck(&self) -> bool {
        self.state.struck.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect((HOST, self.port));
    }
}

impl State {
    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        if self.fault == Fault::LoseCommitAnswerAndServer && self.struck.load(SeqCst) {
            return Ok(());
        }
        self.clients.lock().unwrap().push(client.try_clone()?);
        let server = &TcpStream::connect((HOST, POSTGRES.port()))?;
        let has_loaded = AtomicBool::new(false);
        let from_client = |kind, body: &[u8]| {
            let mut statements = body.split(|byte| b";\0".contains(byte));
            let commits = kind == b'Q' && statements.any(|sql| sql.trim_ascii().eq_ignore_ascii_case(b"commit"));
            has_loaded.fetch_or(kind == b'd', SeqCst);
            self.fault == Fault::LoseCommit && commits && has_loaded.load(SeqCst) && self.strike()
        };
        let from_server = |kind, body: &[u8]| match self.fault {
            Fault::LoseCommit => false,
            Fault::LoseCommitAnswer | Fault::LoseCommitAnswerAndServer => {
                kind == b'C' && body == b"COMMIT\0" && has_loaded.load(SeqCst) && self.strike()
            }
            Fault::CloseAfterRows(rows) => kind == b'D' && self.rows.fetch_add(1, SeqCst) >= rows && self.strike(),
        };
        thread::scope(|scope| {
            scope.spawn(|| relay(server, client, false, from_server));
            relay(client, server, true, from_client);
        });
        Ok(())
    }

    /// True the first time only.
    fn strike(&self) -> bool {
        let first = !self.struck.swap(true, SeqCst);
        if first && self.fault == Fault::LoseCommitAnswerAndServer {
            self.clients.lock().unwrap().iter().for_each(|client| _ = client.shutdown(Shutdown::Both));
        }
        first
    }
}

/// Passes whole messages on until one is lost or either side closes, and then closes both.
/// A message is a kind, a length and a body, but a client's first has no kind.
fn relay(from: &TcpStream, mut to: &TcpStream, from_client: bool, loses: impl Fn(u8, &[u8]) -> bool) {
    let mut source = BufReader::new(from);
    let mut pass = |head: usize| -> Option<()> {
        let mut message = vec![0; head];
        source.read_exact(&mut message).ok()?;
        let length = u32::from_be_bytes(*message.last_chunk()?) as usize;
        message.resize(head + length.checked_sub(4)?, 0);
        source.read_exact(&mut message[head..]).ok()?;
        (!loses(message[0], &message[head..])).then_some(())?;
        to.set_nodelay(true).and_then(|()| to.write_all(&message)).ok()
    };
    if !from_client || pass(4).is_some() {
        while pass(5).is_some() {}
    }
    let _ = from.shutdown(Shutdown::Both);
    let _ = to.shutdown(Shutdown::Both);
}
