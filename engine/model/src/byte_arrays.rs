//! Making arrays of text and bytes. Most values are short, and for those Arrow's own builders spend their time on a
//! call to copy each, and on a check of UTF-8 that takes one character at a time.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType as Arrow;

use crate::{Error, Result};

/// Up to this much stays in a core's own cache.
const CACHED_BYTES: usize = 1 << 20;

/// The same values as text. `None` unless all of its bytes are UTF-8, and each value starts with a whole character.
#[allow(unsafe_code, reason = "Arrow would repeat the check below, at a tenth of its speed")]
pub fn checked_text(values: BinaryArray) -> Option<StringArray> {
    let (offsets, bytes, nulls) = values.into_parts();
    let text = simdutf8::basic::from_utf8(&bytes).ok()?;
    let is_whole = text.is_ascii()
        || offsets.iter().fold(true, |is_whole, offset| is_whole & text.is_char_boundary(*offset as usize));
    // SAFETY: the parts are those of a valid array, the bytes are UTF-8, and no offset is inside a character.
    is_whole.then(|| unsafe { StringArray::new_unchecked(offsets, bytes, nulls) })
}

/// An array of these parts of buffers, which have at most `size` bytes in all.
#[inline(always)]
pub fn from_parts<'a>(
    parts: impl ExactSizeIterator<Item = (&'a [u8], Range<usize>)>,
    size: usize,
    nulls: Option<NullBuffer>,
) -> Result<BinaryArray> {
    if i32::try_from(size).is_err() {
        return Err(Error::internal("a column of one batch has more than 2 GiB"));
    }
    let is_short = size <= 10 * parts.len();
    let (bytes, ends) = if is_short { copied::<16>(parts, size) } else { copied::<48>(parts, size) };
    Ok(BinaryArray::try_new(
        OffsetBuffer::new(ends.into()),
        bytes.into(),
        nulls.filter(|nulls| nulls.null_count() > 0),
    )?)
}

/// The bytes of `parts`, and where each starts and the last ends. A part of up to `BLOCK` bytes is copied with what follows
/// it, which needs no call and no branch on its length. The place of the next stays in a register, so that reads from
/// far apart overlap.
#[inline(always)]
fn copied<'a, const BLOCK: usize>(
    parts: impl ExactSizeIterator<Item = (&'a [u8], Range<usize>)>,
    size: usize,
) -> (Vec<u8>, Vec<i32>) {
    let mut bytes = vec![0; size + BLOCK];
    let mut ends = vec![0; parts.len() + 1];
    let mut end = 0;
    for ((buffer, part), own_end) in parts.zip(&mut ends[1..]) {
        let length = part.end - part.start;
        match buffer[part.start..].first_chunk::<BLOCK>() {
            Some(block) if length <= BLOCK => bytes[end..end + BLOCK].copy_from_slice(block),
            _ => bytes[end..end + length].copy_from_slice(&buffer[part]),
        }
        end += length;
        *own_end = end as i32;
    }
    bytes.truncate(end);
    (bytes, ends)
}

/// [`from_parts`] for parts of text.
#[inline(always)]
pub fn text_from_parts<'a>(
    parts: impl ExactSizeIterator<Item = (&'a [u8], Range<usize>)>,
    size: usize,
    nulls: Option<NullBuffer>,
) -> Result<StringArray> {
    checked_text(from_parts(parts, size, nulls)?).ok_or_else(|| Error::internal("a value of text is not UTF-8"))
}

/// Arrow's `interleave`: each of `picks` is an array's position and a row of it.
pub fn gather(arrays: &[&dyn Array], picks: &[(usize, usize)]) -> Result<ArrayRef> {
    gather_bytes(arrays, picks.iter().copied())?.map_or_else(|| Ok(interleave(arrays, picks)?), Ok)
}

/// [`gather`] for the first `columns` columns of `batches`.
pub fn gather_columns(batches: &[RecordBatch], columns: usize, picks: &[(usize, usize)]) -> Result<Vec<ArrayRef>> {
    let from = |batches: Vec<&RecordBatch>, picks: &[(usize, usize)]| {
        let column = |at: usize| gather(&Vec::from_iter(batches.iter().map(|batch| batch.column(at).as_ref())), picks);
        (0..columns).map(column).collect()
    };
    if batches.len() <= picks.len() || picks.is_empty() {
        return from(batches.iter().collect(), picks);
    }
    // Each call looks at every array that it is given. Taking a few rows at a time from a great many batches would be
    // quadratic, so here each row brings just its own batch.
    let renumbered: Vec<_> = picks.iter().enumerate().map(|(position, (_, row))| (position, *row)).collect();
    from(picks.iter().map(|(batch, _)| &batches[*batch]).collect(), &renumbered)
}

/// Arrow's `take`.
pub fn take_rows(array: &dyn Array, rows: &UInt32Array) -> Result<ArrayRef> {
    let picks = rows.values().iter().map(|row| (0, *row as usize));
    let bytes = if rows.null_count() == 0 { gather_bytes(&[array], picks)? } else { None };
    bytes.map_or_else(|| Ok(take(array, rows, None)?), Ok)
}

/// Arrow's `take_record_batch`.
pub fn take_batch(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let arrays = batch.columns().iter().map(|array| take_rows(array, rows)).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(batch.schema(), arrays)?)
}

/// `None` for arrays of another type.
fn gather_bytes(
    arrays: &[&dyn Array],
    picks: impl ExactSizeIterator<Item = (usize, usize)> + Clone,
) -> Result<Option<ArrayRef>> {
    fn buffers<'a>(array: &&'a dyn Array) -> Option<(&'a [i32], &'a [u8])> {
        match array.data_type() {
            Arrow::Utf8 => array.as_string_opt::<i32>().map(|texts| (texts.value_offsets(), texts.value_data())),
            _ => array.as_binary_opt::<i32>().map(|values| (values.value_offsets(), values.value_data())),
        }
    }
    let (Some(first), Some(buffers)) = (arrays.first(), arrays.iter().map(buffers).collect::<Option<Vec<_>>>()) else {
        return Ok(None);
    };
    // All offsets are read first, so that the waits for memory overlap.
    let bounds = Vec::from_iter(picks.clone().map(|(array, row)| {
        let ends = &buffers[array].0[row..row + 2];
        (ends[0] as u32, ends[1] as u32)
    }));
    let size = bounds.iter().map(|(start, end)| (end - start) as usize).sum();
    // The loop that copies does so much for each value that few of its waits would overlap.
    if buffers.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > CACHED_BYTES {
        let starts = picks.clone().zip(&bounds).map(|((array, _), (start, _))| buffers[array].1.get(*start as usize));
        black_box(starts.fold(0, |read, byte| read ^ byte.copied().unwrap_or(0)));
    }
    let validity: Vec<_> = arrays.iter().map(|array| array.nulls()).collect();
    let nulls = validity.iter().flatten().any(|nulls| nulls.null_count() > 0).then(|| {
        let mut is_valid = picks.clone().map(|(array, row)| validity[array].is_none_or(|nulls| nulls.is_valid(row)));
        NullBuffer::new(BooleanBuffer::collect_bool(bounds.len(), |_| is_valid.next().unwrap_or(false)))
    });
    let parts = picks.zip(bounds).map(|((array, _), (start, end))| (buffers[array].1, start as usize..end as usize));
    Ok(Some(match first.data_type() {
        Arrow::Utf8 => Arc::new(text_from_parts(parts, size, nulls)?),
        _ => Arc::new(from_parts(parts, size, nulls)?),
    }))
}

#[cfg(test)]
mod tests {
    use longshore_fuzz::{matching, search};
    use proptest::collection::vec;
    use proptest::option;

    use super::*;

    #[test]
    fn a_character_that_is_cut_between_two_values_is_no_text() {
        let text = |values: [&[u8]; 2]| checked_text(BinaryArray::from_iter_values(values));
        assert_eq!(text([b"a\xc3\xa9", b""]), Some(StringArray::from(vec!["aé", ""])));
        assert_eq!(text([b"a\xc3", b"\xa9"]), None);
        assert_eq!(text([b"a", b"\xff"]), None);
    }

    #[test]
    fn gathering_gives_what_arrow_does() {
        let inputs = (vec(option::of(matching("[aé]{0,40}")), 8), vec((0..2_usize, 0..4_usize), 0..30));
        search(200, inputs, |(values, picks)| {
            let all = StringArray::from(values);
            let arrays: [&dyn Array; 2] = [&all.slice(0, 4), &all.slice(4, 4)];
            assert_eq!(&gather(&arrays, &picks).unwrap(), &interleave(&arrays, &picks).unwrap());
            let rows = UInt32Array::from_iter_values(picks.iter().map(|(_, row)| *row as u32));
            assert_eq!(&take_rows(arrays[1], &rows).unwrap(), &take(arrays[1], &rows, None).unwrap());
        });
    }

    #[test]
    fn a_few_rows_come_from_many_batches_as_from_a_few() {
        let batch = |number: u32| {
            let texts: ArrayRef = Arc::new(StringArray::from(vec![Some(number.to_string()), None]));
            RecordBatch::try_from_iter([("text", texts), ("number", Arc::new(UInt32Array::from(vec![0, number])))])
                .unwrap()
        };
        for count in [3, 50] {
            let batches: Vec<_> = (0..count).map(batch).collect();
            let columns = gather_columns(&batches, 2, &[(2, 0), (1, 1), (2, 1)]).unwrap();
            assert_eq!(columns[0].as_string::<i32>(), &StringArray::from(vec![Some("2"), None, None]));
            assert_eq!(columns[1].as_primitive(), &UInt32Array::from(vec![0, 1, 2]));
        }
    }
}
