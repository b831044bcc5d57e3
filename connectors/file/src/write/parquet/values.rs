//! The values of a column of whole numbers or of text: their plain encoding, their ids in a dictionary, and their bounds.

use std::borrow::Cow;
use std::hash::Hash;

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::{
    DataType as Arrow, Date32Type, Decimal128Type, Int16Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use foldhash::HashMap;
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::text_bounds::TextBounds;

/// A column with more distinct values than fit in this goes on without a dictionary, and so stops hashing early. A value takes
/// at least four bytes, so an id has at most 14 bits.
pub const DICTIONARY_BYTES: usize = 64 << 10;
const SHORT_TEXT_BYTES: usize = size_of::<ShortKey>() - 1;

/// Those of one batch, without its NULLs.
pub enum Values<'a> {
    Int32(Cow<'a, [i32]>),
    Int64(Cow<'a, [i64]>),
    Text(&'a StringArray),
}

impl<'a> Values<'a> {
    /// Whether a column has values of one of these kinds.
    pub fn can_hold(data_type: &Arrow, physical: Physical) -> bool {
        matches!(physical, Physical::INT32 | Physical::INT64) || *data_type == Arrow::Utf8
    }

    /// A decimal's precision has decided the `physical` type, so its digits fit.
    pub fn of(array: &'a dyn Array, physical: Physical) -> Result<Self> {
        let decimals = || array.as_primitive::<Decimal128Type>().values().iter();
        Ok(match array.data_type() {
            Arrow::Int16 => {
                Self::Int32(array.as_primitive::<Int16Type>().values().iter().map(|it| i32::from(*it)).collect())
            }
            Arrow::Int32 => Self::Int32(Cow::Borrowed(array.as_primitive::<Int32Type>().values())),
            Arrow::Date32 => Self::Int32(Cow::Borrowed(array.as_primitive::<Date32Type>().values())),
            Arrow::Int64 => Self::Int64(Cow::Borrowed(array.as_primitive::<Int64Type>().values())),
            Arrow::Time64(_) => Self::Int64(Cow::Borrowed(array.as_primitive::<Time64MicrosecondType>().values())),
            Arrow::Timestamp(..) => {
                Self::Int64(Cow::Borrowed(array.as_primitive::<TimestampMicrosecondType>().values()))
            }
            Arrow::Decimal128(..) if physical == Physical::INT32 => {
                Self::Int32(decimals().map(|it| *it as i32).collect())
            }
            Arrow::Decimal128(..) => Self::Int64(decimals().map(|it| *it as i64).collect()),
            Arrow::Utf8 => Self::Text(array.as_string()),
            other => return Err(ParquetError::General(format!("{other} is neither a whole number nor text"))),
        })
    }

    pub fn write_plain(&self, out: &mut Vec<u8>) {
        match self {
            Self::Int32(values) => out.extend(values.iter().flat_map(|value| value.to_le_bytes())),
            Self::Int64(values) => out.extend(values.iter().flat_map(|value| value.to_le_bytes())),
            Self::Text(texts) => (0..texts.len()).for_each(|row| write_text(texts.value(row).as_bytes(), out)),
        }
    }
}

#[inline]
fn write_text(text: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(text.len() as u32).to_le_bytes());
    out.extend_from_slice(text);
}

/// The distinct values of a chunk, in the order of their ids.
#[derive(Default)]
pub struct Entries {
    /// In the plain encoding.
    pub bytes: Vec<u8>,
    pub count: u16,
}

impl Entries {
    /// Gives the id of a new entry of `size` bytes, or `None` if there is no room for it.
    #[cold]
    fn add<K: Eq + Hash>(
        &mut self,
        ids: &mut HashMap<K, u16>,
        key: K,
        size: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Option<u16> {
        if self.bytes.len() + size > DICTIONARY_BYTES {
            return None;
        }
        write(&mut self.bytes);
        ids.insert(key, self.count);
        self.count += 1;
        Some(self.count - 1)
    }
}

/// The id of each of a dictionary's [`Entries`].
#[derive(Default)]
pub struct Lookup {
    numbers: HashMap<i64, u16>,
    short_texts: HashMap<ShortKey, u16>,
    long_texts: HashMap<Vec<u8>, u16>,
}

impl Lookup {
    /// Puts the id of each value in its place in `ids`. `None` if the dictionary is too full for a new one.
    pub fn find_all(&mut self, values: &Values<'_>, entries: &mut Entries, ids: &mut [u16]) -> Option<()> {
        match values {
            Values::Int32(values) => self.find_numbers(values, entries, ids),
            Values::Int64(values) => self.find_numbers(values, entries, ids),
            Values::Text(texts) => self.find_texts(texts, entries, ids),
        }
    }

    fn find_numbers<T: Copy + Into<i64>>(
        &mut self,
        values: &[T],
        entries: &mut Entries,
        ids: &mut [u16],
    ) -> Option<()> {
        for (value, id) in values.iter().map(|value| (*value).into()).zip(ids) {
            let write = |out: &mut Vec<u8>| out.extend_from_slice(&i64::to_le_bytes(value)[..size_of::<T>()]);
            let known = self.numbers.get(&value).copied();
            *id = known.or_else(|| entries.add(&mut self.numbers, value, size_of::<T>(), write))?;
        }
        Some(())
    }

    fn find_texts(&mut self, texts: &StringArray, entries: &mut Entries, ids: &mut [u16]) -> Option<()> {
        for ([start, end], id) in texts.value_offsets().array_windows().zip(ids) {
            let onward = &texts.value_data()[*start as usize..];
            let text = &onward[..(end - start) as usize];
            let size = size_of::<u32>() + text.len();
            let write = |out: &mut Vec<u8>| write_text(text, out);
            *id = if text.len() <= SHORT_TEXT_BYTES {
                let key = short_key(onward, text.len());
                self.short_texts.get(&key).copied().or_else(|| entries.add(&mut self.short_texts, key, size, write))?
            } else {
                self.long_texts
                    .get(text)
                    .copied()
                    .or_else(|| entries.add(&mut self.long_texts, text.to_vec(), size, write))?
            };
        }
        Some(())
    }

    /// About what it takes in memory. The long texts themselves take no more than their entries.
    pub fn bytes(&self) -> usize {
        self.numbers.capacity() * size_of::<(i64, u16)>()
            + self.short_texts.capacity() * size_of::<(ShortKey, u16)>()
            + self.long_texts.capacity() * size_of::<(Vec<u8>, u16)>()
    }
}

/// A short text, filled up with zeros, and then its length. Words of one size are hashed and compared without a branch on
/// the length, which the processor could not foresee.
type ShortKey = (u128, u128);

/// That of the first `length` of `bytes`.
#[inline(always)]
fn short_key(bytes: &[u8], length: usize) -> ShortKey {
    const SIZE: usize = size_of::<ShortKey>();
    static MASKS: [[u8; SIZE]; 2] = [[0xff; SIZE], [0; SIZE]];
    let Some(onward) = bytes.first_chunk::<SIZE>() else { return short_key_at_the_end(&bytes[..length]) };
    let mask = &MASKS.as_flattened()[SIZE - length..][..SIZE];
    let word = |bytes: &[u8], at: usize| u128::from_le_bytes(bytes.as_chunks().0[at]);
    (word(onward, 0) & word(mask, 0), word(onward, 1) & word(mask, 1) | (length as u128) << 120)
}

/// For a text that too few bytes follow.
#[cold]
#[inline(never)]
fn short_key_at_the_end(text: &[u8]) -> ShortKey {
    let mut filled_up = [0; size_of::<ShortKey>()];
    filled_up[..text.len()].copy_from_slice(text);
    short_key(&filled_up, text.len())
}

/// The least and the greatest value of a chunk.
#[derive(Default)]
pub struct Bounds {
    numbers: Option<(i64, i64)>,
    texts: TextBounds,
}

impl Bounds {
    pub fn add(&mut self, values: &Values<'_>) {
        match values {
            Values::Int32(values) => self.add_numbers(values),
            Values::Int64(values) => self.add_numbers(values),
            Values::Text(texts) => self.texts.add(texts),
        }
    }

    fn add_numbers<T: Copy + Ord + Into<i64>>(&mut self, values: &[T]) {
        let Some(first) = values.first() else { return };
        let (min, max) = values.iter().fold((*first, *first), |(min, max), value| (min.min(*value), max.max(*value)));
        let (min, max): (i64, i64) = (min.into(), max.into());
        self.numbers = Some(self.numbers.map_or((min, max), |(least, most)| (least.min(min), most.max(max))));
    }

    pub fn into_statistics(self, physical: Physical, nulls: u64) -> Statistics {
        let (min, max) = self.numbers.unzip();
        // Signed numbers also go in the fields that older readers look at.
        match physical {
            Physical::INT32 => {
                let [min, max] = [min, max].map(|bound| bound.map(|bound| bound as i32));
                ValueStatistics::new(min, max, None, Some(nulls), false).with_backwards_compatible_min_max(true).into()
            }
            Physical::INT64 => {
                ValueStatistics::new(min, max, None, Some(nulls), false).with_backwards_compatible_min_max(true).into()
            }
            _ => self.texts.into_statistics(nulls),
        }
    }
}
