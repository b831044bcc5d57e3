//! Oracle's own driver in Rust, which needs no client library.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use chrono::{Datelike, NaiveDateTime, Timelike};
use longshore_model::Error;
use oracledb::{Config, Connection, ErrorKind, Lob, Metadata, OracleNumber, OracleTimestamp, Row, ToDbValue};

use super::{Cells, Described, Failure, Link, Quirks, Value, message_of, spell_float, spell_timestamp};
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

fn bound<'a>(value: &Value<'a>) -> Result<Box<dyn ToDbValue + 'a>, Failure> {
    let timestamp = |at: NaiveDateTime| {
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|n| n as u8);
        OracleTimestamp::new_timestamp(at.year() as i16, month, day, hour, minute, second, at.nanosecond())
    };
    // A NULL is bound as its type alone.
    fn or_null<'a>(value: Option<impl ToDbValue + 'a>, kind: &'static oracledb::DbType) -> Box<dyn ToDbValue + 'a> {
        value.map_or_else(|| Box::new(kind) as _, |value| Box::new(value) as _)
    }
    Ok(match *value {
        Value::Boolean(value) => or_null(value, oracledb::DB_TYPE_BOOLEAN),
        Value::Number(digits) => or_null(digits.map(str::parse::<OracleNumber>).transpose()?, oracledb::DB_TYPE_NUMBER),
        Value::Float(value) => or_null(value, oracledb::DB_TYPE_BINARY_FLOAT),
        Value::Double(value) => or_null(value, oracledb::DB_TYPE_BINARY_DOUBLE),
        Value::Text(value) => or_null(value, oracledb::DB_TYPE_VARCHAR),
        Value::Bytes(value) => or_null(value, oracledb::DB_TYPE_RAW),
        Value::Timestamp(value) => or_null(value.map(timestamp), oracledb::DB_TYPE_TIMESTAMP),
    })
}

fn with_bound<T>(
    values: &[Value<'_>],
    work: impl FnOnce(&[&dyn ToDbValue]) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let owned = values.iter().map(bound).collect::<Result<Vec<_>, _>>()?;
    work(&owned.iter().map(|value| &**value).collect::<Vec<_>>())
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

/// Numbers go by way of their digits: the driver's Arrow fetch would round a bare NUMBER to a double.
fn give(row: &mut Row, at: usize, column: &Metadata, cell: &mut Cells<'_>) -> Result<(), Failure> {
    use oracledb::{DB_TYPE_DATE, DB_TYPE_TIMESTAMP, DB_TYPE_TIMESTAMP_LTZ, DB_TYPE_TIMESTAMP_TZ};
    let timestamp = |at: OracleTimestamp| {
        let parts = [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(u32::from);
        spell_timestamp(at.year().into(), parts, at.nanoseconds())
    };
    let text = match column.db_type() {
        kind if kind == oracledb::DB_TYPE_NUMBER => {
            row.get::<Option<OracleNumber>>(at)?.map(|number| number.to_string())
        }
        kind if kind == oracledb::DB_TYPE_BINARY_FLOAT => row.get::<Option<f32>>(at)?.map(spell_float),
        kind if kind == oracledb::DB_TYPE_BINARY_DOUBLE => row.get::<Option<f64>>(at)?.map(spell_float),
        kind if kind == oracledb::DB_TYPE_BOOLEAN => row.get::<Option<bool>>(at)?.map(|value| value.to_string()),
        kind if [DB_TYPE_DATE, DB_TYPE_TIMESTAMP, DB_TYPE_TIMESTAMP_LTZ, DB_TYPE_TIMESTAMP_TZ].contains(&kind) => {
            row.get::<Option<OracleTimestamp>>(at)?.map(timestamp)
        }
        kind if [oracledb::DB_TYPE_RAW, oracledb::DB_TYPE_LONG_RAW].contains(&kind) => {
            return Ok(cell(row.get(at)?)?);
        }
        kind if [oracledb::DB_TYPE_CLOB, oracledb::DB_TYPE_NCLOB, oracledb::DB_TYPE_BLOB].contains(&kind) => {
            let bytes = row.take::<Option<Lob>>(at)?.map(read_whole).transpose()?;
            return Ok(cell(bytes.as_deref())?);
        }
        _ => row.take::<Option<String>>(at)?,
    };
    Ok(cell(text.as_ref().map(String::as_bytes))?)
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
        let columns = cursor.columns().to_vec();
        for row in cursor {
            let mut row = row?;
            columns.iter().enumerate().try_for_each(|(at, column)| give(&mut row, at, column, cell))?;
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
