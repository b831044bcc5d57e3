//! Statements with placeholders. Values go as text, which the server reads as whatever type the statement needs.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::pin::pin;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use bytes::BytesMut;
use futures::{StreamExt, TryStreamExt, stream};
use longshore_database::TableColumn;
use longshore_database::driver::{Attempt, Bound, Found, Reader, Refusal};
use longshore_model::context::Context;
use longshore_model::convert::to_text;
use longshore_model::text::TextFormat;
use longshore_model::{Error, Result};
use tokio_postgres::Statement;
use tokio_postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::connection::{Connection, Failure, TakesRows};
use crate::extract::Decoder;
use crate::load::refusal;

/// How many executions are on their way at once.
const PIPELINE: usize = 512;

/// The statements that one connection has prepared.
#[derive(Default)]
pub struct Prepared(HashMap<String, Statement>);

impl Prepared {
    fn get(&mut self, connection: &mut Connection, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.0.get(sql) {
            return Ok(statement.clone());
        }
        let statement = connection.run(async |client| client.prepare(sql).await)?;
        self.0.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    pub fn execute_rows(
        &mut self,
        (connection, context): (&mut Connection, &Context),
        bound: &Bound,
        rows: &RecordBatch,
    ) -> Result<Attempt> {
        let statement = self.get(connection, &bound.sql)?;
        let texts = spelled(bound, rows.columns(), context)?;
        let mut done = 0;
        let mut changed = 0;
        let outcome = connection.run(async |client| {
            let execute = |row| client.execute_raw(&statement, texts.iter().map(move |texts| Text::at(texts, row)));
            let mut answers = stream::iter(0..rows.num_rows()).map(execute).buffered(PIPELINE);
            while let Some(count) = answers.try_next().await? {
                (done, changed) = (done + 1, changed + count);
            }
            Ok(())
        });
        match outcome {
            Ok(()) => Ok(Attempt::Inserted(changed)),
            Err(Failure::Statement(error)) => match refusal::of(&error, "") {
                Some(refusal) => Ok(Attempt::Refused(Refusal { row: Some(done), ..refusal })),
                None => Err(Failure::Statement(error).into()),
            },
            Err(Failure::Other(error)) => Err(error),
        }
    }

    pub fn query(
        &mut self,
        (connection, context): (&mut Connection, &Context),
        bound: &Bound,
        keys: &[ArrayRef],
        columns: &[TableColumn],
        found: &mut Found<'_>,
    ) -> Result<()> {
        let statement = self.get(connection, &bound.sql)?;
        let texts = spelled(bound, keys, context)?;
        let count = texts.first().map_or(0, Array::len);
        let values: Vec<_> = (0..count).flat_map(|row| texts.iter().map(move |texts| Text::at(texts, row))).collect();
        let mut decoder = Decoder::new(columns.iter().map(|column| column.column.clone()), context.limits);
        let mut rows = pin!(connection.run(async |client| client.query_raw(&statement, values).await)?);
        loop {
            let has_ended = connection.run(async |_| {
                while !decoder.is_full() {
                    let Some(row) = rows.try_next().await? else { return Ok(Ok(true)) };
                    let fields =
                        (0..row.len()).map(|at| row.try_get::<_, Option<Raw>>(at).ok().map(|raw| raw.map(|raw| raw.0)));
                    if let Err(error) = decoder.take_fields(fields) {
                        return Ok(Err::<_, Error>(error));
                    }
                }
                Ok(Ok(false))
            })??;
            decoder.finish_batch().and_then(|(batch, faults)| found(batch, faults))?;
            if has_ended {
                return Ok(());
            }
        }
    }
}

/// Asks a question that is not worth keeping prepared.
pub struct UnpreparedReader<'a>(pub &'a mut Connection, pub &'a Context);

impl Reader for UnpreparedReader<'_> {
    fn query(&mut self, sql: &Bound, keys: &[ArrayRef], columns: &[TableColumn], found: &mut Found<'_>) -> Result<()> {
        Prepared::default().query((self.0, self.1), sql, keys, columns, found)
    }
}

fn spelled(bound: &Bound, arrays: &[ArrayRef], context: &Context) -> Result<Vec<StringArray>> {
    let text_format = TextFormat::standard(context.zone);
    arrays
        .iter()
        .zip(&*bound.parameters)
        .map(|(array, own)| to_text(array, own.column.data_type, &text_format))
        .collect()
}

#[derive(Debug)]
struct Text<'a>(Option<&'a str>);

impl<'a> Text<'a> {
    /// No stored text has the character NUL, so a key with one finds what NULL does.
    fn at(texts: &'a StringArray, row: usize) -> Self {
        Self(texts.is_valid(row).then(|| texts.value(row)).filter(|text| !text.contains('\0')))
    }
}

type Fallible<T> = Result<T, Box<dyn StdError + Sync + Send>>;

impl ToSql for Text<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Fallible<IsNull> {
        Ok(self.0.map(|text| out.extend_from_slice(text.as_bytes())).map_or(IsNull::Yes, |()| IsNull::No))
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Fallible<Self> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
