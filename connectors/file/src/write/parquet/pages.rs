//! The pages of one column in one row group, for the usual types: text, and all that is stored as a whole number.
//!
//! The library goes through a value several times, and decides for each how to encode it. Here a batch is encoded at once,
//! in about half of the time. The library still writes the headers of the pages and all other metadata.

use std::io::{self, Write};

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::filter;
use bytes::Bytes;
use flate2::write::GzEncoder;
use parquet::basic::{Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::runs::write_runs;
use super::values::{Bounds, Entries, Lookup, Values};
use crate::write::options::Codec;

/// A page ends with the batch that takes it to either of these. A reader can pass over only whole pages.
const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;

pub struct Pages {
    column: ColumnDescPtr,
    codec: Codec,
    entries: Entries,
    /// `None` once the dictionary is full, or if there is to be none.
    lookup: Option<Lookup>,
    /// The memory that the lookup may take.
    lookup_room: usize,
    /// For each row of the open page, 1 unless it is NULL.
    levels: Vec<u16>,
    /// The values of the open page are in one of these two.
    ids: Vec<u16>,
    plain: Vec<u8>,
    closed: Vec<CompressedPage>,
    closed_bytes: usize,
    bounds: Bounds,
    rows: u64,
    nulls: u64,
}

impl Pages {
    pub fn new(column: ColumnDescPtr, codec: Codec, lookup_room: usize) -> Self {
        Self {
            column,
            codec,
            entries: Entries::default(),
            lookup: (lookup_room > 0).then(Lookup::default),
            lookup_room,
            levels: Vec::new(),
            ids: Vec::new(),
            plain: Vec::new(),
            closed: Vec::new(),
            closed_bytes: 0,
            bounds: Bounds::default(),
            rows: 0,
            nulls: 0,
        }
    }

    pub fn add(&mut self, array: &ArrayRef) -> Result<()> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let present = match nulls {
            None => array.clone(),
            Some(nulls) if self.is_optional() => filter(array, &BooleanArray::from(nulls.inner().clone()))?,
            Some(_) => {
                return Err(ParquetError::General(format!("the required column {} has a NULL", self.column.name())));
            }
        };
        let values = Values::of(&present, self.column.physical_type())?;
        let known_entries = self.entries.count;
        if !self.add_ids(&values, present.len())? {
            values.write_plain(&mut self.plain);
        }
        // Values that the dictionary had already cannot move the bounds.
        if self.lookup.is_none() || self.entries.count > known_entries {
            self.bounds.add(&values);
        }
        match nulls {
            Some(nulls) => self.levels.extend(nulls.iter().map(u16::from)),
            None => self.levels.resize(self.levels.len() + array.len(), 1),
        }
        self.rows += array.len() as u64;
        self.nulls += array.null_count() as u64;
        if self.levels.len() >= PAGE_ROWS || self.plain.len() >= PAGE_BYTES { self.close_page() } else { Ok(()) }
    }

    fn is_optional(&self) -> bool {
        self.column.max_def_level() > 0
    }

    /// False if the dictionary cannot take all `count` values. The open page is then one of plain values.
    fn add_ids(&mut self, values: &Values<'_>, count: usize) -> Result<bool> {
        let Some(lookup) = &mut self.lookup else { return Ok(false) };
        let start = self.ids.len();
        self.ids.resize(start + count, 0);
        let are_found = lookup.find_all(values, &mut self.entries, &mut self.ids[start..]).is_some();
        if are_found && lookup.bytes() <= self.lookup_room {
            return Ok(true);
        }
        self.ids.truncate(start);
        self.close_page()?;
        self.lookup = None;
        Ok(false)
    }

    fn close_page(&mut self) -> Result<()> {
        if self.levels.is_empty() {
            return Ok(());
        }
        let mut body = Vec::new();
        if self.is_optional() {
            let mut levels = Vec::new();
            write_runs(&self.levels, 1, &mut levels);
            body = [&(levels.len() as u32).to_le_bytes(), &levels[..]].concat();
        }
        // Until the first value has come, pages have only NULLs.
        let encoding = if self.lookup.is_none() || self.entries.count == 0 {
            body.append(&mut self.plain);
            Encoding::PLAIN
        } else {
            let bits = (u16::BITS - (self.entries.count - 1).leading_zeros()).max(1);
            body.push(bits as u8);
            write_runs(&self.ids, bits as usize, &mut body);
            Encoding::RLE_DICTIONARY
        };
        let page = Page::DataPage {
            buf: compressed(&body, self.codec)?,
            num_values: self.levels.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.closed_bytes += page.buffer().len();
        self.closed.push(CompressedPage::new(page, body.len()));
        self.levels.clear();
        self.ids.clear();
        Ok(())
    }

    /// About what its rows take in memory. The lookup has room of its own, so that it makes no row group smaller.
    pub fn bytes(&self) -> usize {
        let open_page = size_of::<u16>() * (self.levels.len() + self.ids.len()) + self.plain.len();
        self.closed_bytes + open_page + self.entries.bytes.len()
    }

    /// The chunk, and what the file's footer is to say of it.
    pub fn close(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        self.close_page()?;
        let has_dictionary = self.closed.iter().any(|page| page.encoding() == Encoding::RLE_DICTIONARY);
        if has_dictionary {
            let Entries { bytes, count } = &self.entries;
            let buf = compressed(bytes, self.codec)?;
            self.closed_bytes += buf.len();
            let page =
                Page::DictionaryPage { buf, num_values: (*count).into(), encoding: Encoding::PLAIN, is_sorted: false };
            self.closed.insert(0, CompressedPage::new(page, bytes.len()));
        }
        let page_counts = count_by_encoding(&self.closed);

        const ROOM_FOR_A_HEADER: usize = 32;
        let mut chunk =
            TrackedWrite::new(Vec::with_capacity(self.closed_bytes + ROOM_FOR_A_HEADER * self.closed.len()));
        let mut writer = SerializedPageWriter::new(&mut chunk);
        let written = self.closed.into_iter().map(|page| writer.write_page(page)).collect::<Result<Vec<_>>>()?;
        let chunk = Bytes::from(chunk.into_inner()?);
        let first_data_page = written.iter().find(|page| page.page_type == PageType::DATA_PAGE);
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(super::page_codec(self.codec))
            .set_encodings(page_counts.iter().map(|pages| pages.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(page_counts)
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(written.iter().map(|page| page.uncompressed_size as i64).sum())
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(first_data_page.map_or(0, |page| page.offset as i64))
            .set_statistics(self.bounds.into_statistics(self.column.physical_type(), self.nulls))
            .build()?;
        let summary = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: self.rows,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((chunk, summary))
    }
}

fn count_by_encoding(pages: &[CompressedPage]) -> Vec<PageEncodingStats> {
    let kinds = [
        (PageType::DICTIONARY_PAGE, Encoding::PLAIN),
        (PageType::DATA_PAGE, Encoding::RLE_DICTIONARY),
        (PageType::DATA_PAGE, Encoding::PLAIN),
    ];
    let counted = |(page_type, encoding)| {
        let count = pages.iter().filter(|page| (page.page_type(), page.encoding()) == (page_type, encoding)).count();
        (count > 0).then_some(PageEncodingStats { page_type, encoding, count: count as i32 })
    };
    kinds.into_iter().filter_map(counted).collect()
}

/// At the levels that the library takes for the other columns.
fn compressed(body: &[u8], codec: Codec) -> io::Result<Bytes> {
    let mut bytes = match codec {
        Codec::None => body.to_vec(),
        Codec::Snappy => snap::raw::Encoder::new().compress_vec(body)?,
        Codec::Zstd => zstd::bulk::compress(body, 1)?,
        Codec::Gzip => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(body)?;
            encoder.finish()?
        }
    };
    // A codec makes room for the worst case, and the page is held until its row group ends.
    bytes.shrink_to_fit();
    Ok(bytes.into())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, RecordBatch};
    use arrow::compute::{cast, concat};
    use arrow::datatypes::{DataType as Arrow, Field, Schema};
    use longshore_fuzz::search;
    use parquet::arrow::ArrowWriter;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
    use parquet::file::statistics::Statistics;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    /// So many rows, of so many distinct values, each repeated so many times, with a NULL at every so many.
    type Shape = (usize, usize, usize, usize);

    fn array((rows, distinct, repeats, null_every): Shape, data_type: &Arrow) -> ArrayRef {
        let value = |row: usize| (row / repeats * 7919 % distinct) as i64 - 5;
        let values = (0..rows + 3).map(|row| Some(value(row)).filter(|_| null_every == 0 || row % null_every > 0));
        let array: ArrayRef = match data_type {
            // Their lengths are on both sides of that of a short text, and some end in the zeros that fill one up.
            Arrow::Utf8 => {
                let text =
                    |value: i64| (value / 40).to_string()[1..].to_owned() + &"\0".repeat((value + 5) as usize % 40);
                Arc::new(arrow::array::StringArray::from_iter(values.map(|value| value.map(text))))
            }
            _ => cast(&Int64Array::from_iter(values), data_type).unwrap(),
        };
        array.slice(3, rows)
    }

    fn read(file: Vec<u8>) -> (ArrayRef, Statistics) {
        let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(file)).unwrap();
        let statistics = reader.metadata().row_group(0).column(0).statistics().unwrap().clone();
        (reader.with_batch_size(usize::MAX).build().unwrap().next().unwrap().unwrap().column(0).clone(), statistics)
    }

    #[test]
    fn runs_take_about_the_room_that_the_library_gives_them() {
        for repeats in [1, 10, 33, 2500] {
            let values = array((PAGE_ROWS, 3000, repeats, 0), &Arrow::Int32);
            let rows = RecordBatch::try_from_iter([("c", values.clone())]).unwrap();
            let mut library = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
            library.write(&rows).unwrap();
            let expected = library.close().unwrap().row_group(0).column(0).clone();
            let mut pages = Pages::new(expected.column_descr_ptr(), Codec::None, usize::MAX);
            pages.add(&values).unwrap();
            let [own, expected] = [pages.close().unwrap().0.len(), expected.compressed_size() as usize];
            assert!(own <= expected + 16, "runs of {repeats} take {own} bytes, not {expected}");
        }
    }

    #[test]
    fn the_library_reads_what_it_would_have_written() {
        let types = vec![
            Arrow::Int16,
            Arrow::Int32,
            Arrow::Int64,
            Arrow::Decimal128(9, 2),
            Arrow::Decimal128(18, 9),
            Arrow::Utf8,
        ];
        let rows = prop_oneof![4 => 1..100_usize, 2 => 1..2000_usize, 1 => 9000..21_000_usize];
        let shapes = (
            rows,
            select(vec![1, 2, 3, 256, 257, 5000, 30_000]),
            select(vec![1, 1, 31, 64, 700]),
            select(vec![0, 0, 1, 2, 90]),
        );
        let codecs = select(vec![Codec::None, Codec::Snappy, Codec::Gzip, Codec::Zstd]);
        search(200, (select(types), vec(shapes, 1..4), codecs, 0..6_usize), |(data_type, shapes, codec, way)| {
            let arrays = Vec::from_iter(shapes.into_iter().map(|shape| array(shape, &data_type)));
            let whole = concat(&Vec::from_iter(arrays.iter().map(|array| &**array))).unwrap();
            let is_optional = whole.null_count() > 0 || way % 2 == 0;
            let schema = Arc::new(Schema::new(vec![Field::new("c", data_type, is_optional)]));
            let writer = || ArrowWriter::try_new(Vec::new(), schema.clone(), None).unwrap();

            let (mut own, _) = writer().into_serialized_writer().unwrap();
            let mut pages = Pages::new(own.schema_descr().column(0), codec, [0, 4 << 10, usize::MAX][way.min(2)]);
            arrays.iter().for_each(|array| pages.add(array).unwrap());
            let (chunk, summary) = pages.close().unwrap();
            let mut group = own.next_row_group().unwrap();
            group.append_column(&chunk, summary).unwrap();
            group.close().unwrap();

            let mut library = writer();
            library.write(&RecordBatch::try_new(schema.clone(), vec![whole.clone()]).unwrap()).unwrap();
            let [(values, found), (_, expected)] =
                [own.into_inner(), library.into_inner()].map(|file| read(file.unwrap()));
            assert!(*values == *whole);
            let parts = |of: &Statistics| {
                (of.min_bytes_opt().map(Vec::from), of.max_bytes_opt().map(Vec::from), of.null_count_opt())
            };
            assert_eq!(parts(&found), parts(&expected));
        });
    }
}
