//! Oracle's own driver in Rust, which needs no client library.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use chrono::{Datelike, NaiveDateTime, Timelike};
use longshore_model::Error;
use oracledb::{Config, Connection, DbType, ErrorKind, Lob, Metadata, OracleNumber, OracleTimestamp, Row, ToDbValue};

use super::{Cells, Described, Failure, Link, Quirks, Value, message_of, spell, spell_float, spell_timestamp};
use crate::url::Login;

struct Thin(Connection);

pub fn connect(login: &Login, timeout: Option<Duration>) -> Result<Box<dyn Link>, Failure> {
    let password = login.password.as_ref().map_or("", |password| password.expose());
    let mut config = Config::default().set_credentials(&login.user, password);
    if let Some(folder) = &login.config_dir {
        config = config.set_config_dir(&folder.to_string_lossy());
    }
    config = config.set_connect_string(&login.connect_string(timeout))?;
    if login.uses_tls {
        check_tls(&config.get_connect_descriptor())?;
    }
    if let Some(wallet) = &login.wallet {
        config = config.set_wallet_location(wallet.to_string_lossy());
    }
    if let Ok(password) = std::env::var("ORACLE_WALLET_PASSWORD") {
        config = config.set_wallet_password(&password);
    }
    if timeout.is_some() {
        config = config.set_transport_connect_timeout(timeout);
    }
    // The driver panics where a listener insists on native encryption.
    let connection = catch_unwind(AssertUnwindSafe(|| oracledb::connect(config))).map_err(|_| {
        Error::new("the server asks for something that the thin driver lacks, such as native network encryption")
            .help("use TLS, or add ?driver=oci to the URL")
    })?;
    Ok(Box::new(Thin(connection?)))
}

/// An alias brings its own protocols, which no option changes. `descriptor` is in the driver's spelling.
fn check_tls(descriptor: &str) -> Result<(), Error> {
    if descriptor.split("(PROTOCOL=").skip(1).all(|rest| rest.starts_with("tcps)")) {
        return Ok(());
    }
    Err(Error::new("the URL asks for TLS, but its alias has an address without it")
        .help("give each address of the alias PROTOCOL=TCPS in tnsnames.ora, or write host:port/service in the URL"))
}

impl From<oracledb::Error> for Failure {
    fn from(error: oracledb::Error) -> Self {
        match error.kind() {
            ErrorKind::DbError(own) => Self::Server(own.code() as u32, message_of(own.message())),
            ErrorKind::ListenerRefusedConnection(.., code @ (12516 | 12518..=12520)) => {
                Self::Server(*code as u32, error.to_string())
            }
            ErrorKind::DeadConnection
            | ErrorKind::NotConnected
            | ErrorKind::StreamOperation
            | ErrorKind::InvalidServiceName(..)
            | ErrorKind::ListenerRefusedConnection(..) => Self::Network(error.to_string()),
            _ => Self::Other(Error::new(error)),
        }
    }
}

/// A value in the form that the driver binds. A NULL is bound as its type alone.
enum Bind<'a> {
    Null(&'static DbType),
    Boolean(bool),
    Number(OracleNumber),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Timestamp(OracleTimestamp),
}

impl<'a> Bind<'a> {
    fn of(value: &Value<'a>) -> Result<Self, Failure> {
        let timestamp = |at: NaiveDateTime| {
            let [month, day, hour, minute, second] =
                [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|n| n as u8);
            OracleTimestamp::new_timestamp(at.year() as i16, month, day, hour, minute, second, at.nanosecond())
        };
        Ok(match *value {
            Value::Boolean(value) => value.map_or(Self::Null(oracledb::DB_TYPE_BOOLEAN), Self::Boolean),
            Value::Number(None) => Self::Null(oracledb::DB_TYPE_NUMBER),
            Value::Number(Some(digits)) => Self::Number(digits.parse()?),
            Value::Float(value) => value.map_or(Self::Null(oracledb::DB_TYPE_BINARY_FLOAT), Self::Float),
            Value::Double(value) => value.map_or(Self::Null(oracledb::DB_TYPE_BINARY_DOUBLE), Self::Double),
            Value::Text(value) => value.map_or(Self::Null(oracledb::DB_TYPE_VARCHAR), Self::Text),
            Value::Bytes(value) => value.map_or(Self::Null(oracledb::DB_TYPE_RAW), Self::Bytes),
            Value::Timestamp(None) => Self::Null(oracledb::DB_TYPE_TIMESTAMP),
            Value::Timestamp(Some(at)) => Self::Timestamp(timestamp(at)),
        })
    }

    fn as_db_value(&self) -> &dyn ToDbValue {
        match self {
            Self::Null(kind) => kind,
            Self::Boolean(value) => value,
            Self::Number(value) => value,
            Self::Float(value) => value,
            Self::Double(value) => value,
            Self::Text(value) => value,
            Self::Bytes(value) => value,
            Self::Timestamp(value) => value,
        }
    }
}

fn with_bound<T>(
    values: &[Value<'_>],
    work: impl FnOnce(&[&dyn ToDbValue]) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut binds = Vec::with_capacity(values.len());
    for value in values {
        binds.push(Bind::of(value)?);
    }
    work(&binds.iter().map(Bind::as_db_value).collect::<Vec<_>>())
}

fn described(column: &Metadata) -> Described {
    let kind = column.db_type();
    if kind == oracledb::DB_TYPE_NUMBER {
        return Described::number(column.name(), column.precision(), column.scale());
    }
    let names = [
        (oracledb::DB_TYPE_TIMESTAMP_TZ, "TIMESTAMP WITH TIME ZONE"),
        (oracledb::DB_TYPE_TIMESTAMP_LTZ, "TIMESTAMP WITH LOCAL TIME ZONE"),
        (oracledb::DB_TYPE_LONG_RAW, "LONG RAW"),
    ];
    let name = names.iter().find(|(known, _)| *known == kind).map(|(_, name)| (*name).to_owned());
    let kind = name.unwrap_or_else(|| kind.name().trim_start_matches("DB_TYPE_").to_owned());
    Described { name: column.name().to_owned(), kind, length: column.max_size(), ..Described::default() }
}

/// Reads a LOB by its locator, in replies of a size that is still cheap to parse.
fn read_whole(mut lob: Lob) -> Result<Vec<u8>, Failure> {
    const PIECE_BYTES: usize = 240 << 10;
    // The size of a text is in units of UTF-16, and the driver asks for one of those for every three bytes of room.
    const BYTES_PER_UNIT: usize = 3;
    let size = lob.get_size()?;
    let mut piece = vec![0; (size * BYTES_PER_UNIT).clamp(2 * BYTES_PER_UNIT, PIECE_BYTES)];
    let mut whole = Vec::with_capacity(size);
    loop {
        // A piece that ends between the two units of one character fails, and one that is a unit shorter does not.
        let shorter = piece.len() - BYTES_PER_UNIT;
        let read = lob.read(&mut piece).or_else(|error| lob.read(&mut piece[..shorter]).map_err(|_| error));
        match read.map_err(|error| Error::new(message_of(&error.to_string())).context("cannot read a LOB"))? {
            0 if whole.len() < size => return Err(Error::new("a LOB ended before its stated size").into()),
            0 => return Ok(whole),
            count => whole.extend_from_slice(&piece[..count]),
        }
    }
}

/// How the driver holds the values of a column.
#[derive(Clone, Copy)]
enum Held {
    Number,
    Float,
    Double,
    Boolean,
    Timestamp,
    Bytes,
    Lob,
    Text,
}

impl Held {
    fn of(column: &Metadata) -> Self {
        let kinds = [
            (oracledb::DB_TYPE_NUMBER, Self::Number),
            (oracledb::DB_TYPE_BINARY_FLOAT, Self::Float),
            (oracledb::DB_TYPE_BINARY_DOUBLE, Self::Double),
            (oracledb::DB_TYPE_BOOLEAN, Self::Boolean),
            (oracledb::DB_TYPE_DATE, Self::Timestamp),
            (oracledb::DB_TYPE_TIMESTAMP, Self::Timestamp),
            (oracledb::DB_TYPE_TIMESTAMP_LTZ, Self::Timestamp),
            (oracledb::DB_TYPE_TIMESTAMP_TZ, Self::Timestamp),
            (oracledb::DB_TYPE_RAW, Self::Bytes),
            (oracledb::DB_TYPE_LONG_RAW, Self::Bytes),
            (oracledb::DB_TYPE_CLOB, Self::Lob),
            (oracledb::DB_TYPE_NCLOB, Self::Lob),
            (oracledb::DB_TYPE_BLOB, Self::Lob),
        ];
        kinds.iter().find(|(kind, _)| *kind == column.db_type()).map_or(Self::Text, |(_, held)| *held)
    }
}

/// Numbers go by way of their digits, which are spelled in `text`. The driver shows them in no other exact form: its
/// integers are parsed from a string too, and its Arrow fetch would round a bare NUMBER to a double.
fn give(row: &mut Row, at: usize, held: Held, text: &mut Vec<u8>, cell: &mut Cells<'_>) -> Result<(), Failure> {
    text.clear();
    let spelled = match held {
        Held::Number => row.get::<Option<OracleNumber>>(at)?.map(|number| spell(number, text)),
        Held::Float => row.get::<Option<f32>>(at)?.map(|value| spell_float(value, text)),
        Held::Double => row.get::<Option<f64>>(at)?.map(|value| spell_float(value, text)),
        Held::Boolean => row.get::<Option<bool>>(at)?.map(|value| spell(value, text)),
        Held::Timestamp => row.get::<Option<OracleTimestamp>>(at)?.map(|at| {
            let parts = [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(u32::from);
            spell_timestamp(at.year().into(), parts, at.nanoseconds(), text);
        }),
        Held::Bytes => return Ok(cell(row.get(at)?)?),
        Held::Lob => return Ok(cell(row.take::<Option<Lob>>(at)?.map(read_whole).transpose()?.as_deref())?),
        Held::Text => return Ok(cell(row.take::<Option<String>>(at)?.as_ref().map(String::as_bytes))?),
    };
    Ok(cell(spelled.map(|()| text.as_slice()))?)
}

impl Link for Thin {
    fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        Ok(self.0.execute(sql, &[]).map(drop)?)
    }

    fn execute_array(&mut self, sql: &str, values: &[Value<'_>], width: usize) -> Result<u64, Failure> {
        // An empty array would abort the process.
        if values.is_empty() {
            return Ok(0);
        }
        with_bound(values, |values| {
            let rows: Vec<_> = values.chunks(width).collect();
            Ok(self.0.execute_batch(sql, rows.as_slice())?.rows_affected())
        })
    }

    fn describe(&mut self, sql: &str) -> Result<Vec<Described>, Failure> {
        // Unless it is to fetch locators, the driver describes a LOB as a LONG.
        let statement = self.0.statement(sql)?.exclude_from_cache().fetch_lobs().build()?;
        Ok(statement.query(&[])?.columns().iter().map(described).collect())
    }

    fn query(&mut self, sql: &str, values: &[Value<'_>], rows: u32, cell: &mut Cells<'_>) -> Result<(), Failure> {
        let statement = self.0.statement(sql)?.fetch_array_size(rows).prefetch_rows(rows);
        let statement = if self.quirks().has_costly_replies { statement.fetch_lobs() } else { statement }.build()?;
        let cursor = with_bound(values, |values| Ok(statement.query(values)?))?;
        let columns: Vec<_> = cursor.columns().iter().map(Held::of).collect();
        let mut text = Vec::new();
        for row in cursor {
            let mut row = row?;
            columns.iter().enumerate().try_for_each(|(at, held)| give(&mut row, at, *held, &mut text, cell))?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Failure> {
        Ok(self.0.commit()?)
    }

    fn roll_back(&mut self) -> Result<(), Failure> {
        Ok(self.0.rollback()?)
    }

    fn version(&self) -> Result<(u32, u32), Failure> {
        let version = self.0.version()?;
        Ok((version.0 as u32, version.1 as u32))
    }

    fn driver(&self) -> Result<String, Failure> {
        Ok("oracledb (thin), built in".to_owned())
    }

    /// Before Oracle 23 a reply has no mark at its end, so the driver tries to parse all of it after each packet. Larger
    /// packets are no way out: it would send them too, even to a server that has not agreed to their size.
    fn quirks(&self) -> Quirks {
        Quirks { has_costly_replies: self.version().is_ok_and(|version| version < (23, 0)), reads_only_utf16: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_of_an_alias_must_use_tls() {
        let passes = |protocols: &[&str]| {
            let address = |protocol: &&str| format!("(ADDRESS={protocol}(HOST=127.0.0.1))");
            let addresses: String = protocols.iter().map(address).collect();
            let alias = format!("(DESCRIPTION={addresses}(CONNECT_DATA=(SERVICE_NAME=dw)))");
            check_tls(&Config::default().set_connect_string(&alias).unwrap().get_connect_descriptor()).is_ok()
        };
        assert!(passes(&["(PROTOCOL=TCPS)", "(protocol = tcps)"]));
        assert!(!passes(&["(PROTOCOL=TCPS)", "(PROTOCOL=TCP)"]));
        assert!(!passes(&[""]));
    }
}
