//! The rows of a result as batches. They are first only cut into cells, and then decoded a column at a time.

mod binary;
mod types;

use std::ops::Range;

use arrow::array::{ArrayRef, BinaryArray, BinaryBuilder};
use arrow::buffer::NullBuffer;
use binary::Encoding;
use longshore_database::driver::Found;
use longshore_database::{TableColumn, batch_of, column_from_text};
use longshore_model::byte_arrays::from_parts;
use longshore_model::context::Limits;
use longshore_model::rejects::Faults;
use longshore_model::text::{TextFormat, parse_plain};
use longshore_model::{Column, DataType, Error, Result};
use mysql_common::io::ParseBuf;
use mysql_common::packets;
pub use types::described;

use crate::protocol::garbled;

/// Where a value is among the bytes of a batch.
#[derive(Clone, Copy, PartialEq)]
struct Cell {
    start: u32,
    end: u32,
}

impl Cell {
    /// No value is there, since a row starts with a length or a header.
    const NULL: Self = Self { start: 0, end: 0 };

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// In a row of text, this stands in place of a length.
const NULL_MARK: u8 = 0xfb;

pub struct Rows<'a> {
    wanted: &'a [TableColumn],
    limits: &'a Limits,
    /// In binary, how many bytes of a row come before its values: a header, and a bit for each NULL.
    head_bytes: Option<usize>,
    /// For each of the `wanted` columns, which are the first of the result.
    columns: Vec<(Encoding, Vec<Cell>)>,
    bytes: Vec<u8>,
    count: usize,
}

impl<'a> Rows<'a> {
    pub fn new(
        sent: &[packets::Column],
        is_binary: bool,
        wanted: &'a [TableColumn],
        limits: &'a Limits,
    ) -> Result<Self> {
        let fewer = || Error::new("the result has fewer columns than when the job was planned");
        let encoding = |column| if is_binary { Encoding::of(column) } else { Encoding::Text };
        let columns = sent.get(..wanted.len()).ok_or_else(fewer)?.iter().map(|column| (encoding(column), Vec::new()));
        let head_bytes = is_binary.then_some(1 + (sent.len() + 2).div_ceil(8));
        Ok(Self { wanted, limits, head_bytes, columns: columns.collect(), bytes: Vec::new(), count: 0 })
    }

    /// Hands on each batch that fills.
    #[inline]
    pub fn push(&mut self, row: &[u8], found: &mut Found<'_>) -> Result<()> {
        if row.len() > self.limits.row_bytes {
            return Err(self.limits.row_too_large("a row"));
        }
        self.cut(row).ok_or_else(garbled)?;
        self.bytes.extend_from_slice(row);
        self.count += 1;
        // A value may take more room in its array than it did here, most of all a NULL.
        let bytes = self.bytes.len() + 8 * self.count * self.columns.len();
        if self.count >= self.limits.batch_rows || bytes >= self.limits.batch_bytes {
            self.flush(found)
        } else {
            Ok(())
        }
    }

    /// Notes the cells of `row`, which is about to be added to the bytes. `None` if it ends too soon.
    #[inline]
    fn cut(&mut self, row: &[u8]) -> Option<()> {
        let offset = self.bytes.len();
        let mut at = self.head_bytes.unwrap_or(0);
        let nulls = if at == 0 { &[] } else { row.get(1..at)? };
        // The first two bits of those for NULL are unused.
        for (bit, (encoding, cells)) in (2_usize..).zip(&mut self.columns) {
            if nulls.get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1) {
                cells.push(Cell::NULL);
                continue;
            }
            let length = match encoding.width() {
                Some(width) => width,
                None => match *row.get(at)? {
                    short @ ..NULL_MARK => {
                        at += 1;
                        short.into()
                    }
                    NULL_MARK => {
                        at += 1;
                        cells.push(Cell::NULL);
                        continue;
                    }
                    _ => {
                        let mut rest = ParseBuf(&row[at..]);
                        let length = rest.checked_eat_lenenc_int()?.min(row.len() as u64);
                        at = row.len() - rest.len();
                        length as usize
                    }
                },
            };
            cells.push(Cell { start: (offset + at) as u32, end: (offset + at + length) as u32 });
            at += length;
        }
        (at <= row.len()).then_some(())
    }

    /// Hands on the rows so far, even if there are none.
    pub fn flush(&mut self, found: &mut Found<'_>) -> Result<()> {
        let mut faults = Faults::default();
        let mut arrays = Vec::with_capacity(self.columns.len());
        for ((encoding, cells), wanted) in self.columns.iter_mut().zip(self.wanted) {
            arrays.push(decode(*encoding, &self.bytes, cells, &wanted.column, &mut faults)?);
            cells.clear();
        }
        self.bytes.clear();
        self.bytes.shrink_to(2 * self.limits.batch_bytes);
        self.count = 0;
        found(batch_of(arrays)?, faults)
    }
}

/// Where any value is out of the ordinary, such as a zero date, the whole column goes by way of its text. So it is judged,
/// and its reject is worded, as through any other driver.
fn decode(encoding: Encoding, bytes: &[u8], cells: &[Cell], column: &Column, faults: &mut Faults) -> Result<ArrayRef> {
    let plain = match encoding {
        Encoding::Decimal if column.data_type != DataType::AnyDecimal => {
            let utc = TextFormat::standard(Default::default());
            parse_plain(column, &utc, bytes, cells.iter().map(|cell| cell.range()))
        }
        Encoding::Decimal | Encoding::Text => None,
        _ => binary::plain_array(encoding, bytes, cells, column),
    };
    match plain {
        Some(array) => Ok(array),
        None => column_from_text(as_text(encoding, bytes, cells)?, column, faults),
    }
}

fn as_text(encoding: Encoding, bytes: &[u8], cells: &[Cell]) -> Result<BinaryArray> {
    if matches!(encoding, Encoding::Text | Encoding::Decimal) {
        let size = cells.iter().map(|cell| cell.range().len()).sum();
        return from_parts(cells.iter().map(|cell| (bytes, cell.range())), size, nulls_of(cells));
    }
    let mut texts = BinaryBuilder::with_capacity(cells.len(), 0);
    for cell in cells {
        let text = (*cell != Cell::NULL).then(|| encoding.text(&bytes[cell.range()]).ok_or_else(garbled));
        texts.append_option(text.transpose()?);
    }
    Ok(texts.finish())
}

fn nulls_of(cells: &[Cell]) -> Option<NullBuffer> {
    cells.contains(&Cell::NULL).then(|| cells.iter().map(|cell| *cell != Cell::NULL).collect())
}

/// The first values of a row of text, unless one is NULL.
pub fn texts_of(row: &[u8]) -> Option<[String; 2]> {
    let mut rest = ParseBuf(row);
    let mut next = || {
        rest.0.first().filter(|first| **first != NULL_MARK)?;
        String::from_utf8(rest.checked_eat_lenenc_str()?.to_vec()).ok()
    };
    Some([next()?, next()?])
}

#[cfg(test)]
mod tests {
    use mysql_common::constants::ColumnType;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const TYPES: [&str; 11] = [
        "boolean",
        "smallint",
        "bigint",
        "decimal(20,0)",
        "real",
        "double",
        "date",
        "time",
        "timestamptz",
        "varchar(2)",
        "binary",
    ];

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 4000, ..Config::default() })]

        #[test]
        fn any_row_is_one_row_or_an_error(
            code in prop_oneof![0..17_u8, Just(246), Just(253)],
            data_type in select(&TYPES[..]),
            is_binary: bool,
            row in prop::collection::vec(prop_oneof![Just(0), 0..13_u8, any::<u8>()], 0..16),
        ) {
            let sent = [packets::Column::new(ColumnType::try_from(code).unwrap_or(ColumnType::MYSQL_TYPE_BLOB))];
            let wanted = [TableColumn::new(Column::new("c", data_type.parse().unwrap()), "")];
            let limits = Limits::new(1 << 30, 1, 1, None);
            let mut rows = Rows::new(&sent, is_binary, &wanted, &limits).unwrap();
            let mut shapes = Vec::new();
            let found = &mut |batch: arrow::array::RecordBatch, _| {
                shapes.push((batch.num_rows(), batch.column(0).data_type().clone()));
                Ok(())
            };
            if rows.push(&row, found).and_then(|()| rows.flush(found)).is_ok() {
                prop_assert_eq!(shapes, [(1, wanted[0].column.data_type.arrow())]);
            }
        }
    }
}
