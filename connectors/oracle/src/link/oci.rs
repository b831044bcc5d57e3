//! The driver on Oracle's client library, which is loaded when the first connection is made.

use std::time::Duration;

use chrono::{DateTime, Datelike, FixedOffset, Timelike};
use longshore_model::Error;
use oracle::sql_type::{OracleType, Timestamp, ToSql};
use oracle::{ColumnInfo, Connection, Connector, SqlValue};

use super::{Cells, Described, Failure, Link, Quirks, Value, message_of, spell_float, spell_timestamp};
use crate::url::Login;

const NO_CLIENT_LIBRARY: i32 = 1047;
/// Beyond this a value is bound as a LONG, which goes into a LOB without a locator.
const LONGEST_PLAIN_BIND: usize = 4000;

struct Oci(Connection);

pub fn connect(login: &Login, timeout: Option<Duration>) -> Result<Box<dyn Link>, Failure> {
    let password = login.password.as_ref().map_or("", |password| password.expose());
    let mut connector = Connector::new(&login.user, password, login.connect_string(timeout));
    Ok(Box::new(Oci(connector.external_auth(login.user.is_empty()).connect()?)))
}

impl From<oracle::Error> for Failure {
    fn from(error: oracle::Error) -> Self {
        match (error.oci_code(), error.dpi_code(), error.db_error()) {
            (Some(code), _, Some(own)) => Self::Server(code.unsigned_abs(), message_of(own.message())),
            (_, Some(NO_CLIENT_LIBRARY), _) => Self::Other(
                Error::new("driver=oci needs Oracle's client library, libclntsh, which cannot be loaded").help(
                    "install Oracle Instant Client and put its folder on the library path, or take driver=oci out of the URL",
                ),
            ),
            (_, Some(1010 | 1080), _) => Self::Network(error.to_string()),
            _ => Self::Other(Error::new(error)),
        }
    }
}

fn as_sql<'a>(value: &'a Value<'_>) -> &'a dyn ToSql {
    match value {
        Value::Boolean(value) => value,
        Value::Number(value) | Value::Text(value) => value,
        Value::Float(value) => value,
        Value::Double(value) => value,
        Value::Bytes(value) => value,
        Value::Timestamp(value) => value,
    }
}

/// The type that holds all the values of one placeholder.
fn bind_type<'a>(values: impl Iterator<Item = &'a Value<'a>> + Clone) -> OracleType {
    let size = |value: &Value<'_>| match value {
        Value::Text(Some(text)) => text.len(),
        Value::Bytes(Some(bytes)) => bytes.len(),
        _ => 1,
    };
    let longest = values.clone().map(size).max().unwrap_or(1).max(1);
    match (values.into_iter().next(), longest > LONGEST_PLAIN_BIND) {
        (Some(Value::Boolean(_)), _) => OracleType::Boolean,
        (Some(Value::Number(_)), _) => OracleType::Number(0, -127),
        (Some(Value::Float(_)), _) => OracleType::BinaryFloat,
        (Some(Value::Double(_)), _) => OracleType::BinaryDouble,
        (Some(Value::Timestamp(_)), _) => OracleType::Timestamp(6),
        (Some(Value::Bytes(_)), false) => OracleType::Raw(longest as u32),
        (Some(Value::Bytes(_)), true) => OracleType::LongRaw,
        (_, false) => OracleType::Varchar2(longest as u32),
        (_, true) => OracleType::Long,
    }
}

/// Left to itself, the driver binds digits as text, and text as NVARCHAR2, which keeps an index from being used.
struct Typed<'a>(&'a Value<'a>, OracleType);

impl ToSql for Typed<'_> {
    fn oratype(&self, _: &Connection) -> oracle::Result<OracleType> {
        Ok(self.1.clone())
    }

    fn to_sql(&self, value: &mut SqlValue<'_>) -> oracle::Result<()> {
        as_sql(self.0).to_sql(value)
    }
}

fn described(column: &ColumnInfo) -> Described {
    let (kind, length) = match *column.oracle_type() {
        OracleType::Number(precision, scale) => return Described::number(column.name(), precision, scale),
        OracleType::Float(precision) => return Described::number(column.name(), precision, -127),
        OracleType::Int64 | OracleType::UInt64 => return Described::number(column.name(), 0, 0),
        OracleType::Varchar2(length) | OracleType::NVarchar2(length) => ("VARCHAR2".to_owned(), length),
        OracleType::Char(length) | OracleType::NChar(length) => ("CHAR".to_owned(), length),
        ref other => (other.to_string(), 0),
    };
    Described { name: column.name().to_owned(), kind, length, ..Described::default() }
}

/// `text` is room to spell the value in.
fn give(value: &SqlValue<'_>, text: &mut Vec<u8>, cell: &mut Cells<'_>) -> Result<(), Failure> {
    if value.is_null()? {
        return Ok(cell(None)?);
    }
    text.clear();
    match value.oracle_type()? {
        OracleType::Raw(_) | OracleType::LongRaw | OracleType::BLOB => {
            return Ok(cell(Some(&value.get::<Vec<u8>>()?))?);
        }
        OracleType::BinaryFloat => spell_float(value.get::<f32>()?, text),
        OracleType::BinaryDouble => spell_float(value.get::<f64>()?, text),
        OracleType::TimestampTZ(_) | OracleType::TimestampLTZ(_) => {
            let at = value.get::<DateTime<FixedOffset>>()?.naive_utc();
            let parts = [at.month(), at.day(), at.hour(), at.minute(), at.second()];
            spell_timestamp(at.year(), parts, at.nanosecond(), text);
        }
        OracleType::Date | OracleType::Timestamp(_) => {
            let at: Timestamp = value.get()?;
            let parts = [at.month(), at.day(), at.hour(), at.minute(), at.second()];
            spell_timestamp(at.year(), parts, at.nanosecond(), text);
        }
        _ => return Ok(cell(Some(value.get::<String>()?.as_bytes()))?),
    }
    Ok(cell(Some(text))?)
}

impl Link for Oci {
    fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        Ok(self.0.execute(sql, &[]).map(drop)?)
    }

    fn execute_array(&mut self, sql: &str, values: &[Value<'_>], width: usize) -> Result<u64, Failure> {
        // A server before 12c has no count for each row, so the rows sent are counted. One spare place keeps the batch
        // from running by itself when it is full.
        let rows = values.len() / width;
        let mut batch = self.0.batch(sql, rows + 1).build()?;
        for at in 0..width {
            batch.set_type(at + 1, &bind_type(values.iter().skip(at).step_by(width)))?;
        }
        for row in values.chunks(width) {
            batch.append_row(&row.iter().map(as_sql).collect::<Vec<_>>())?;
        }
        batch.execute()?;
        Ok(rows as u64)
    }

    fn describe(&mut self, sql: &str) -> Result<Vec<Described>, Failure> {
        Ok(self.0.query(sql, &[])?.column_info().iter().map(described).collect())
    }

    fn query(&mut self, sql: &str, values: &[Value<'_>], rows: u32, cell: &mut Cells<'_>) -> Result<(), Failure> {
        let mut statement = self.0.statement(sql).fetch_array_size(rows).build()?;
        let values: Vec<_> = values.iter().map(|value| Typed(value, bind_type([value].into_iter()))).collect();
        let mut text = Vec::new();
        for row in statement.query(&values.iter().map(|value| value as &dyn ToSql).collect::<Vec<_>>())? {
            row?.sql_values().iter().try_for_each(|value| give(value, &mut text, cell))?;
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
        let (version, _) = self.0.server_version()?;
        Ok((version.major().unsigned_abs(), version.minor().unsigned_abs()))
    }

    fn driver(&self) -> Result<String, Failure> {
        Ok(format!("OCI {}", oracle::Version::client()?))
    }

    fn quirks(&self) -> Quirks {
        Quirks::default()
    }
}
