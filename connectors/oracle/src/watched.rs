//! A link whose calls can be given up. Neither driver can interrupt one, so the real link has a thread of its own.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use longshore_database::catalog::filled;
use longshore_database::driver::{Activity, ConnectFailure, Probe, Threaded, Timeouts, Watchdog};
use longshore_model::context::Context;

use crate::link::{self, Cells, Described, Failure, Link, Quirks, Value};
use crate::url::Login;

/// The cells of a result cross to the caller's thread in pieces of about this size.
const PIECE_BYTES: usize = 256 << 10;

struct Watched(Threaded<Box<dyn Link>>, Quirks);

pub fn connect(
    login: &Arc<Login>,
    timeouts: &Arc<Timeouts>,
    context: &Context,
) -> Result<Box<dyn Link>, ConnectFailure> {
    let shared = login.clone();
    let (link, probe) = timeouts.connect_in_time(&login.name(), move |timeout| {
        let mut link = link::connect(&shared, timeout)?;
        let probe = probe_of_session(&mut *link, shared);
        Ok((link, probe))
    })?;
    let watchdog = Watchdog::new(login.name(), timeouts, context, probe);
    let quirks = link.quirks();
    Ok(Box::new(Watched(Threaded::start(link, watchdog).map_err(ConnectFailure::Refused)?, quirks)))
}

/// It never ends the session, which takes a privilege that loaders do not have.
fn probe_of_session(link: &mut dyn Link, login: Arc<Login>) -> Probe {
    let identity = texts(link, &filled(sql!("session"), &[]));
    Arc::new(move |request| {
        if request.ends_session {
            return Ok(Activity::Unknown);
        }
        let mut link = link::connect(&login, None)?;
        let Some([instance, session]) = identity.as_deref() else { return Ok(Activity::Unknown) };
        // In a cluster, the second connection may reach another instance, which does not know the session.
        let reached = texts(&mut *link, &filled(sql!("session"), &[]));
        let is_same_instance = reached.is_some_and(|reached| reached.first() == Some(instance));
        let number = session.parse::<u64>().ok().filter(|_| is_same_instance);
        let found = number.and_then(|number| texts(&mut *link, &filled(sql!("activity"), &[number.to_string()])));
        Ok(found.map_or(Activity::Unknown, |found| found.first().map_or(Activity::Idle, |word| Activity::named(word))))
    })
}

/// All cells of a result, or `None` if the query fails, as it does without the right to read a view.
fn texts(link: &mut dyn Link, sql: &str) -> Option<Vec<String>> {
    let mut cells = Vec::new();
    let mut keep = |cell: Option<&[u8]>| {
        cells.push(String::from_utf8_lossy(cell.unwrap_or_default()).into_owned());
        Ok(())
    };
    link.query(sql, &[], 2, &mut keep).ok()?;
    Some(cells)
}

impl Link for Watched {
    fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        let sql = sql.to_owned();
        self.0.call(move |link| link.execute(&sql))
    }

    fn execute_array(&mut self, sql: &str, values: &[Value<'_>], width: usize) -> Result<u64, Failure> {
        let sql = sql.to_owned();
        let values = OwnedValues::of(values);
        self.0.call(move |link| link.execute_array(&sql, &values.borrowed(), width))
    }

    fn describe(&mut self, sql: &str) -> Result<Vec<Described>, Failure> {
        let sql = sql.to_owned();
        self.0.call(move |link| link.describe(&sql))
    }

    fn query(&mut self, sql: &str, values: &[Value<'_>], rows: u32, cell: &mut Cells<'_>) -> Result<(), Failure> {
        let sql = sql.to_owned();
        let values = OwnedValues::of(values);
        self.0.stream(
            move |link, emit| {
                let mut piece = Piece::default();
                link.query(&sql, &values.borrowed(), rows, &mut |found| {
                    piece.push(found);
                    if piece.is_full() { emit(take(&mut piece)) } else { Ok(()) }
                })?;
                Ok(emit(piece)?)
            },
            &mut |Piece { bytes, cells }| {
                cells.into_iter().try_for_each(|place| cell(place.map(|place| &bytes[place])))
            },
        )
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.0.end_transaction(|link| link.commit())
    }

    fn roll_back(&mut self) -> Result<(), Failure> {
        self.0.end_transaction(|link| link.roll_back())
    }

    fn make_unstoppable(&mut self) {
        self.0.make_unstoppable();
    }

    fn version(&self) -> Result<(u32, u32), Failure> {
        self.0.call(|link| link.version())
    }

    fn driver(&self) -> Result<String, Failure> {
        self.0.call(|link| link.driver())
    }

    fn quirks(&self) -> Quirks {
        self.1
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        // The call that was given up may yet return, and logging off with a transaction open would commit it.
        if self.0.is_given_up() {
            self.0.queue(|link| drop(link.roll_back()));
        }
    }
}

/// Consecutive cells of a result.
#[derive(Default)]
struct Piece {
    bytes: Vec<u8>,
    cells: Vec<Option<Range<usize>>>,
}

impl Piece {
    fn push(&mut self, cell: Option<&[u8]>) {
        self.cells.push(cell.map(|cell| append(&mut self.bytes, cell)));
    }

    fn is_full(&self) -> bool {
        self.bytes.len() + size_of_val(self.cells.as_slice()) >= PIECE_BYTES
    }
}

fn append(all: &mut Vec<u8>, more: &[u8]) -> Range<usize> {
    all.extend_from_slice(more);
    all.len() - more.len()..all.len()
}

/// Values to bind, with their texts and bytes copied into one buffer each.
struct OwnedValues {
    text: String,
    bytes: Vec<u8>,
    values: Vec<OwnedValue>,
}

enum OwnedValue {
    Whole(Value<'static>),
    Number(Option<Range<usize>>),
    Text(Option<Range<usize>>),
    Bytes(Option<Range<usize>>),
}

impl OwnedValues {
    fn of(values: &[Value<'_>]) -> Self {
        let mut text = String::new();
        let mut bytes = Vec::new();
        let mut append_text = |more: &str| {
            text.push_str(more);
            text.len() - more.len()..text.len()
        };
        let owned = |value: &Value<'_>| match *value {
            Value::Boolean(value) => OwnedValue::Whole(Value::Boolean(value)),
            Value::Float(value) => OwnedValue::Whole(Value::Float(value)),
            Value::Double(value) => OwnedValue::Whole(Value::Double(value)),
            Value::Timestamp(value) => OwnedValue::Whole(Value::Timestamp(value)),
            Value::Number(digits) => OwnedValue::Number(digits.map(&mut append_text)),
            Value::Text(value) => OwnedValue::Text(value.map(&mut append_text)),
            Value::Bytes(value) => OwnedValue::Bytes(value.map(|value| append(&mut bytes, value))),
        };
        let values = values.iter().map(owned).collect();
        Self { text, bytes, values }
    }

    fn borrowed(&self) -> Vec<Value<'_>> {
        let borrowed = |value: &OwnedValue| match value {
            OwnedValue::Whole(value) => *value,
            OwnedValue::Number(place) => Value::Number(place.clone().map(|place| &self.text[place])),
            OwnedValue::Text(place) => Value::Text(place.clone().map(|place| &self.text[place])),
            OwnedValue::Bytes(place) => Value::Bytes(place.clone().map(|place| &self.bytes[place])),
        };
        self.values.iter().map(borrowed).collect()
    }
}
