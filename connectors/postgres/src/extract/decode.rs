//! The messages of a binary COPY, each of whole rows, into batches.

use arrow::array::RecordBatch;
use longshore_database::batch_of;
use longshore_model::context::Limits;
use longshore_model::rejects::Faults;
use longshore_model::{Column, Error, Result};

use super::builder::Builder;
use crate::types::{COPY_HEADER, COPY_TRAILER};

/// What makes batches of rows.
pub trait BatchBuilder {
    fn is_full(&self) -> bool;

    /// Takes one off the start of `rest`.
    fn take_row(&mut self, rest: &mut &[u8]) -> Result<()>;
}

/// What stands around the rows.
#[derive(Default)]
pub struct Framing {
    has_header: bool,
    has_trailer: bool,
}

impl Framing {
    /// Takes rows until the batch is full, and gives what is left of the message.
    pub fn take<'a>(&mut self, mut rest: &'a [u8], batch: &mut impl BatchBuilder) -> Result<&'a [u8]> {
        if !self.has_header {
            rest = rest.strip_prefix(COPY_HEADER).ok_or_else(malformed)?;
            self.has_header = true;
        }
        while !rest.is_empty() && !batch.is_full() {
            if rest == COPY_TRAILER {
                self.has_trailer = true;
                return Ok(&[]);
            }
            batch.take_row(&mut rest)?;
        }
        Ok(rest)
    }

    pub fn end(&self) -> Result<()> {
        if self.has_trailer { Ok(()) } else { Err(malformed()) }
    }
}

/// Takes a row's `count` of fields off the start of `rest`, in the form of [`Decoder::take_fields`].
#[inline]
pub fn fields<'a>(rest: &mut &'a [u8], count: usize) -> Result<impl Iterator<Item = Option<Option<&'a [u8]>>>> {
    *rest = rest.strip_prefix(&(count as u16).to_be_bytes()).ok_or_else(malformed)?;
    Ok(std::iter::from_fn(move || {
        let length = usize::try_from(i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?));
        Some(length.map_or(Some(None), |length| rest.split_off(..length).map(Some)))
    }))
}

pub struct Decoder {
    limits: Limits,
    builders: Vec<Builder>,
    faults: Faults,
    rows: usize,
    bytes: usize,
}

impl BatchBuilder for Decoder {
    fn is_full(&self) -> bool {
        self.rows >= self.limits.batch_rows || self.bytes >= self.limits.batch_bytes
    }

    #[inline]
    fn take_row(&mut self, rest: &mut &[u8]) -> Result<()> {
        self.take_fields(fields(rest, self.builders.len())?)
    }
}

impl Decoder {
    pub fn new(columns: impl Iterator<Item = Column>, limits: Limits) -> Self {
        Self { limits, builders: columns.map(Builder::new).collect(), faults: Faults::default(), rows: 0, bytes: 0 }
    }

    /// One row. A field is `None` if it is damaged, and `Some(None)` for NULL.
    #[inline]
    pub fn take_fields<'a>(&mut self, mut fields: impl Iterator<Item = Option<Option<&'a [u8]>>>) -> Result<()> {
        let mut bytes = 0;
        for builder in &mut self.builders {
            bytes += match fields.next().flatten().ok_or_else(malformed)? {
                Some(value) => builder.push(value, self.rows, &mut self.faults).ok_or_else(malformed)?,
                None => builder.push_null(self.rows, &mut self.faults),
            };
        }
        if bytes > self.limits.row_bytes {
            return Err(self.limits.row_too_large("a row"));
        }
        self.rows += 1;
        self.bytes += bytes;
        Ok(())
    }

    pub fn finish_batch(&mut self) -> Result<(RecordBatch, Faults)> {
        let arrays = self.builders.iter_mut().map(|builder| builder.finish(self.rows)).collect::<Result<_>>()?;
        (self.rows, self.bytes) = (0, 0);
        Ok((batch_of(arrays)?, std::mem::take(&mut self.faults)))
    }
}

#[cold]
pub fn malformed() -> Error {
    Error::new("the connection delivered rows that are not in PostgreSQL's binary format")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const TYPES: &str =
        "boolean smallint integer bigint decimal(9,2) decimal real double text binary date time timestamp";

    fn byte() -> impl Strategy<Value = u8> {
        prop_oneof![3 => Just(0), 2 => prop::sample::select(vec![1, 2, 0x7f, 0x80, 0xff]), 1 => any::<u8>()]
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_field_is_a_value_a_reject_or_an_error(
            data_type in prop::sample::select(TYPES.split(' ').collect::<Vec<_>>()),
            field in prop::sample::select(vec![0, 1, 2, 4, 8, 10, 12])
                .prop_flat_map(|size| prop::collection::vec(byte(), size)),
            cut in 1..8_usize,
        ) {
            let decode = |message: &[u8]| {
                let column = Column::new("c", data_type.parse().unwrap());
                let mut decoder = Decoder::new([column].into_iter(), Limits::new(1 << 30, 1, 1, None));
                Framing::default().take(message, &mut decoder).and_then(|_| decoder.finish_batch()).ok()
            };
            let message = [COPY_HEADER, &[0, 1], &(field.len() as u32).to_be_bytes(), &field].concat();
            if let Some((batch, faults)) = decode(&message) {
                prop_assert_eq!((batch.num_rows(), batch.column(0).null_count()), (1, faults.len()));
            }
            prop_assert!(decode(&message[..message.len() - cut.min(field.len() + 5)]).is_none());
            prop_assert!(decode(&[&message[..], &[0]].concat()).is_none());
        }
    }
}
