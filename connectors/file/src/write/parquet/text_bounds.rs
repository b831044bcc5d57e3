//! The minimum and maximum of a chunk of text. The first eight bytes rule out nearly every value, with no call to compare it.

use arrow::array::{Array, StringArray};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// A longer bound would swell the footer.
const LONGEST_BOUND: usize = 64;

#[derive(Default)]
pub struct TextBounds {
    bounds: Option<[String; 2]>,
}

impl TextBounds {
    pub fn add(&mut self, texts: &StringArray) {
        let Some(first) = texts.iter().flatten().next() else { return };
        let [mut min, mut max] = self.bounds.as_ref().map_or([first; 2], |[min, max]| [min, max]);
        let head_of = |text: &str| head(text.as_bytes(), text.len());
        let mut min_head = head_of(min);
        let mut max_head = head_of(max);
        for (row, [start, end]) in texts.value_offsets().array_windows().enumerate() {
            let length = (end - start) as usize;
            let own_head = head(&texts.value_data()[*start as usize..], length);
            // With the same head, a value of up to eight bytes is never above the maximum, unless it is the longer.
            let may_be_min = (own_head < min_head) | (own_head == min_head) & ((length > 8) | (length < min.len()));
            let may_be_max = (own_head > max_head) | (own_head == max_head) & ((length > 8) | (length > max.len()));
            if (may_be_min | may_be_max) & texts.is_valid(row) {
                min = min.min(texts.value(row));
                max = max.max(texts.value(row));
                (min_head, max_head) = (head_of(min), head_of(max));
            }
        }
        self.bounds = Some([min, max].map(str::to_owned));
    }

    pub fn into_statistics(self, nulls: u64) -> Statistics {
        let Some([min, max]) = self.bounds else {
            return Statistics::byte_array(None, None, None, Some(nulls), false);
        };
        let start = |text: &str| text[..text.floor_char_boundary(LONGEST_BOUND)].to_owned();
        let lower = start(&min);
        let upper =
            if max.len() <= LONGEST_BOUND { max.clone() } else { above_all_from(start(&max)).unwrap_or(max.clone()) };
        let are_exact = (lower == min, upper == max);
        let [lower, upper] = [lower, upper].map(|bound| Some(ByteArray::from(bound.into_bytes())));
        let statistics = ValueStatistics::new(lower, upper, None, Some(nulls), false);
        statistics.with_min_is_exact(are_exact.0).with_max_is_exact(are_exact.1).into()
    }
}

/// The first eight of the `length` bytes that `bytes` start with, filled up with zeros, as a number that compares as they do.
#[inline(always)]
fn head(bytes: &[u8], length: usize) -> u64 {
    let word =
        bytes.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
    u64::from_be_bytes(word) & !u64::MAX.unbounded_shr(8 * length.min(8) as u32)
}

/// A text that comes after every one that starts with `start`.
fn above_all_from(mut start: String) -> Option<String> {
    loop {
        if let Some(next) = (start.pop()?..=char::MAX).nth(1) {
            start.push(next);
            return Some(start);
        }
    }
}

#[cfg(test)]
mod tests {
    use longshore_fuzz::{matching, search};
    use proptest::collection::vec;
    use proptest::option;

    use super::*;

    #[test]
    fn the_bounds_are_the_extremes_or_enclose_long_ones() {
        let texts = option::of(matching("(a{7}|é{31}|\u{10ffff}{16})?[\0aé\u{10ffff}]{0,3}"));
        search(3000, vec(vec(texts, 0..6), 1..4), |batches| {
            let mut bounds = TextBounds::default();
            for batch in &batches {
                bounds.add(&StringArray::from(batch.clone()));
            }
            let statistics = bounds.into_statistics(0);
            let values = || batches.iter().flatten().flatten().map(String::as_bytes);
            let min = statistics.min_bytes_opt();
            let max = statistics.max_bytes_opt();
            assert!(min <= values().min() && max >= values().max());
            if values().all(|value| value.len() <= LONGEST_BOUND) {
                assert_eq!((min, max), (values().min(), values().max()));
            }
            assert_eq!(statistics.min_is_exact(), min.is_some() && min == values().min());
            assert_eq!(statistics.max_is_exact(), max.is_some() && max == values().max());
        });
    }
}
