//! Commands and their answers.

use std::ops::Range;

use longshore_dialects::Failure;
use longshore_model::context::Limits;
use longshore_model::{Error, Result};
use mysql_common::constants::{CapabilityFlags, Command, StatusFlags};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{Column, CommonOkPacket, OkPacketDeserializer, StmtPacket};

use super::garbled;
use super::wire::{Patience, Wire};

/// The first bytes by which packets are told apart.
pub(super) const OK: u8 = 0x00;
const FILE_REQUEST: u8 = 0xfb;
const END: u8 = 0xfe;
pub(super) const ERROR: u8 = 0xff;

/// A connection that has logged in.
pub struct Link {
    wire: Wire,
    pub version: String,
    /// Whether a statement can be run for an array of rows, as on MariaDB.
    pub takes_arrays: bool,
    unfinished: Unfinished,
    /// Why it is no longer known where the protocol stands. All later calls fail with it.
    broken: Option<Error>,
}

/// What is still to come of the last answer.
#[derive(Clone, Copy, PartialEq)]
enum Unfinished {
    Nothing,
    Rows,
    /// A procedure gives a result for each of its queries, and then one of its own.
    Results,
}

pub enum Answer {
    Done(Done),
    /// [`Exchange::row`] gives the rows.
    Columns(Vec<Column>),
}

#[derive(Default)]
pub struct Done {
    pub changed_rows: u64,
    pub warnings: u16,
}

#[derive(Clone, Copy)]
pub struct Prepared {
    pub id: u32,
    pub parameters: usize,
    pub has_result: bool,
}

impl Link {
    pub(super) fn new(wire: Wire, version: String, takes_arrays: bool) -> Self {
        Self { wire, version, takes_arrays, unfinished: Unfinished::Nothing, broken: None }
    }

    /// Keeps a row that is too large for the job from being held at all.
    pub fn limit_rows(&mut self, limits: &Limits) {
        self.wire.most_bytes = self.wire.most_bytes.max(limits.row_bytes);
        self.wire.too_large = limits.row_too_large("a row");
    }

    /// Starts a call. It first skips the rest of a result whose reader wanted no more.
    pub fn exchange<'a>(&'a mut self, patience: Patience<'a>) -> Result<Exchange<'a>> {
        if let Some(cause) = &self.broken {
            return Err(cause.clone());
        }
        let mut exchange = Exchange { link: self, patience };
        match exchange.finish() {
            Err(Failure::Other(error)) => Err(error),
            // An error of that query is in the part that nobody wanted.
            _ => Ok(exchange),
        }
    }

    /// Whether the server is waiting for a command.
    pub fn is_idle(&self) -> bool {
        self.broken.is_none() && self.unfinished == Unfinished::Nothing
    }
}

/// One call of the driver, which may be several commands.
pub struct Exchange<'a> {
    link: &'a mut Link,
    patience: Patience<'a>,
}

impl Exchange<'_> {
    pub fn takes_arrays(&self) -> bool {
        self.link.takes_arrays
    }

    /// Queues a command. It is sent when an answer is next read.
    pub fn send(&mut self, command: Command, arguments: &[u8]) {
        self.link.wire.start(&[&[command as u8], arguments].concat());
    }

    /// Runs a statement, and discards its rows.
    pub fn execute(&mut self, sql: &str) -> Result<Done, Failure> {
        self.send(Command::COM_QUERY, sql.as_bytes());
        self.outcome()
    }

    /// Says goodbye, so that the server does not count the connection as aborted.
    pub fn quit(&mut self) -> Result<()> {
        self.send(Command::COM_QUIT, &[]);
        self.link.wire.flush(&mut self.patience)
    }

    pub fn prepare(&mut self, sql: &str) -> Result<Prepared, Failure> {
        self.send(Command::COM_STMT_PREPARE, sql.as_bytes());
        let packet = self.receive()?;
        let parsed = ParseBuf(self.link.wire.bytes(packet)).parse::<StmtPacket>(());
        let statement = parsed.map_err(|_| self.give_up(garbled()))?;
        for count in [statement.num_params(), statement.num_columns()].into_iter().filter(|count| *count > 0) {
            // Each has a packet, and the list one that ends it. They are described again when the statement runs.
            for _ in 0..=count {
                self.receive()?;
            }
        }
        let parameters = statement.num_params().into();
        Ok(Prepared { id: statement.statement_id(), parameters, has_result: statement.num_columns() > 0 })
    }

    /// Reads the whole answer to the oldest command that has not had it, and discards its rows.
    pub fn outcome(&mut self) -> Result<Done, Failure> {
        let first = match self.answer()? {
            Answer::Done(done) => done,
            Answer::Columns(_) => Done::default(),
        };
        Ok(self.finish()?.unwrap_or(first))
    }

    /// Reads the start of that answer.
    pub fn answer(&mut self) -> Result<Answer, Failure> {
        let packet = self.receive()?;
        if self.link.wire.bytes(packet.clone()).first() != Some(&FILE_REQUEST) {
            return self.answer_in(packet);
        }
        // The server names the file, and may do so in answer to anything. No file is ever opened for it.
        let refusal = Error::new("the server asks for a local file, and Longshore sends none")
            .help("in place of LOAD DATA LOCAL, read the file with a `read_file` stage");
        Err(self.give_up(refusal).into())
    }

    /// Starts a LOAD DATA LOCAL, and sends `parts` as its file, whichever the server names. Its outcome is still to be read.
    pub fn load(&mut self, sql: &str, parts: &[&[u8]], packet_bytes: usize) -> Result<(), Failure> {
        self.send(Command::COM_QUERY, sql.as_bytes());
        let packet = self.receive()?;
        if self.link.wire.bytes(packet).first() != Some(&FILE_REQUEST) {
            return Err(self.give_up(garbled()).into());
        }
        let mut queued = 0;
        for piece in parts.iter().flat_map(|part| part.chunks(packet_bytes)) {
            self.link.wire.queue(piece);
            queued += piece.len();
            if queued >= packet_bytes {
                queued = 0;
                self.link.wire.flush(&mut self.patience).map_err(|error| self.give_up(error))?;
            }
        }
        // An empty packet ends the file.
        self.link.wire.queue(&[]);
        Ok(self.link.wire.flush(&mut self.patience).map_err(|error| self.give_up(error))?)
    }

    /// The next row of the result whose columns have come.
    #[inline]
    pub fn row(&mut self) -> Result<Option<&[u8]>, Failure> {
        let packet = self.receive()?;
        // A row that starts with the same byte has a length of eight bytes after it.
        if let [END, _, _, low, high] = *self.link.wire.bytes(packet.clone()) {
            self.note_status(StatusFlags::from_bits_truncate(u16::from_le_bytes([low, high])));
            return Ok(None);
        }
        Ok(Some(self.link.wire.bytes(packet)))
    }

    /// Reads what is left of an answer, and gives the last outcome in it.
    pub fn finish(&mut self) -> Result<Option<Done>, Failure> {
        let mut last = None;
        loop {
            match self.link.unfinished {
                Unfinished::Nothing => return Ok(last),
                Unfinished::Rows => _ = self.row()?,
                Unfinished::Results => {
                    if let Answer::Done(done) = self.answer()? {
                        last = Some(done);
                    }
                }
            }
        }
    }

    /// Closes the connection, and has all later calls fail with `cause`.
    pub fn give_up(&mut self, cause: Error) -> Error {
        self.link.wire.close();
        self.link.broken.get_or_insert(cause).clone()
    }

    fn answer_in(&mut self, packet: Range<usize>) -> Result<Answer, Failure> {
        let mut bytes = ParseBuf(self.link.wire.bytes(packet));
        if bytes.0.first() == Some(&OK) {
            let parsed = bytes.parse::<OkPacketDeserializer<'_, CommonOkPacket>>(CapabilityFlags::CLIENT_PROTOCOL_41);
            let Ok(ok) = parsed.map(OkPacketDeserializer::into_inner) else {
                return Err(self.give_up(garbled()).into());
            };
            let done = Done { changed_rows: ok.affected_rows(), warnings: ok.warnings() };
            self.note_status(ok.status_flags());
            return Ok(Answer::Done(done));
        }
        let count = bytes.checked_eat_lenenc_int().and_then(|count| u16::try_from(count).ok());
        let mut columns = Vec::new();
        for _ in 0..count.ok_or_else(|| self.give_up(garbled()))? {
            let packet = self.receive()?;
            let column = ParseBuf(self.link.wire.bytes(packet)).parse(());
            columns.push(column.map_err(|_| self.give_up(garbled()))?);
        }
        if self.row()?.is_some() {
            return Err(self.give_up(garbled()).into());
        }
        self.link.unfinished = Unfinished::Rows;
        Ok(Answer::Columns(columns))
    }

    fn note_status(&mut self, status: StatusFlags) {
        let has_more = status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS);
        self.link.unfinished = if has_more { Unfinished::Results } else { Unfinished::Nothing };
    }

    /// An error of the server's ends the answer.
    #[inline]
    fn receive(&mut self) -> Result<Range<usize>, Failure> {
        let packet = self.link.wire.receive(&mut self.patience).map_err(|error| self.give_up(error))?;
        if let [ERROR, details @ ..] = self.link.wire.bytes(packet.clone()) {
            self.link.unfinished = Unfinished::Nothing;
            return Err(server_error(details));
        }
        Ok(packet)
    }
}

/// `details` follow the first byte of the packet. An error that comes in place of the greeting has no SQLSTATE.
#[cold]
pub(super) fn server_error(details: &[u8]) -> Failure {
    let Some((number, rest)) = details.split_first_chunk() else { return garbled().into() };
    let (state, message) =
        rest.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5)).unwrap_or((b"HY000", rest));
    let message = String::from_utf8_lossy(message).split_whitespace().collect::<Vec<_>>().join(" ");
    let state = String::from_utf8_lossy(state).into_owned();
    Failure::Driver { state, native: u16::from_le_bytes(*number).into(), message }
}
