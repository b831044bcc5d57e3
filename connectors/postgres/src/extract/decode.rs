//! The rows that the server sends, into batches.

use arrow::array::RecordBatch;
use longshore_database::batch_of;
use longshore_model::context::Limits;
use longshore_model::rejects::Faults;
use longshore_model::{Column, Error, Result};

use super::builder::Builder;
use crate::connection::{Format, TakesRows};

/// Gives `take` the fields of a row that has `count` of them, in the form of [`Decoder::take_fields`].
#[inline]
pub fn with_fields<'a>(row: &'a [u8], count: usize, take: impl FnOnce(&mut Fields<'a>) -> Result<()>) -> Result<()> {
    let mut fields = Fields(row.strip_prefix(&(count as u16).to_be_bytes()).ok_or_else(malformed)?);
    take(&mut fields)?;
    if fields.0.is_empty() { Ok(()) } else { Err(malformed()) }
}

/// What is left of a row.
pub struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Option<Option<&'a [u8]>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let length = usize::try_from(i32::from_be_bytes(self.0.split_off(..4)?.try_into().ok()?));
        Some(length.map_or(Some(None), |length| self.0.split_off(..length).map(Some)))
    }
}

pub struct Decoder {
    limits: Limits,
    builders: Vec<Builder>,
    faults: Faults,
    rows: usize,
    bytes: usize,
}

impl TakesRows for Decoder {
    fn formats(&self) -> Vec<Format> {
        self.builders.iter().map(|builder| builder.format).collect()
    }

    fn is_full(&self) -> bool {
        self.rows >= self.limits.batch_rows || self.bytes >= self.limits.batch_bytes
    }

    #[inline]
    fn take_row(&mut self, row: &[u8]) -> Result<()> {
        with_fields(row, self.builders.len(), |fields| self.take_fields(fields))
    }
}

impl Decoder {
    /// For values that are all in binary.
    pub fn new(columns: impl Iterator<Item = Column>, limits: Limits) -> Self {
        Self { limits, builders: columns.map(Builder::new).collect(), faults: Faults::default(), rows: 0, bytes: 0 }
    }

    /// The server spells a decimal in less time than it takes to send one in binary.
    pub fn with_decimals_as_text(mut self) -> Self {
        self.builders.iter_mut().for_each(Builder::take_decimals_as_text);
        self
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
    Error::new("the connection delivered rows that are not in PostgreSQL's format")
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
            is_text: bool,
        ) {
            let decode = |message: &[u8]| {
                let column = Column::new("c", data_type.parse().unwrap());
                let mut decoder = Decoder::new([column].into_iter(), Limits::new(1 << 30, 1, 1, None));
                if is_text {
                    decoder = decoder.with_decimals_as_text();
                }
                decoder.take_row(message).and_then(|()| decoder.finish_batch()).ok()
            };
            let message = [&[0, 1][..], &(field.len() as u32).to_be_bytes(), &field].concat();
            if let Some((batch, faults)) = decode(&message) {
                prop_assert_eq!((batch.num_rows(), batch.column(0).null_count()), (1, faults.len()));
            }
            prop_assert!(decode(&message[..message.len() - cut.min(field.len() + 5)]).is_none());
            prop_assert!(decode(&[&message[..], &[0]].concat()).is_none());
        }
    }
}
