//! A row of the layout in a few words: its stamps, and hashes of its key and values.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use longshore_model::Result;
use longshore_model::hash_log::Entry;
use longshore_model::row_hash::{RowHasher, Seed};

use super::history::{CARRIED, TYPE_1, TYPE_2, TYPE_3};
use super::layout::{FLAG, FROM, Layout, SURROGATE, TO};
use super::rows::{Stamped, UnknownMembers};

pub const WORDS: usize = 7;

/// The first word has the row's number above these bits.
const MARK_BITS: u32 = 8;
const IS_INPUT: u64 = 1;
const IS_UNKNOWN_MEMBER: u64 = 1 << 1;
const HAS_FLAG: u64 = 1 << 2;
const IS_FLAGGED: u64 = 1 << 3;
/// By stamp: whether the surrogate key, the start and the end are not NULL.
const HAS_STAMP: [u64; 3] = [1 << 4, 1 << 5, 1 << 6];

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Stored,
    Input,
}

/// Hashes of values are only compared between the rows of one key, so 64 bits of each are enough.
#[derive(Clone, Copy)]
pub struct Digest {
    number_and_marks: u64,
    stamps: [u64; 3],
    pub type_1: u64,
    /// Of the type 2 and type 3 columns, without the previous values.
    pub tracked: u64,
    pub carried: u64,
}

impl Digest {
    pub fn from_words([number_and_marks, surrogate, from, to, type_1, tracked, carried]: [u64; WORDS]) -> Self {
        Self { number_and_marks, stamps: [surrogate, from, to], type_1, tracked, carried }
    }

    /// Its words, once it is known to be the row with this `number` on its side.
    pub fn numbered(mut words: [u64; WORDS], number: usize) -> [u64; WORDS] {
        words[0] |= (number as u64) << MARK_BITS;
        words
    }

    pub fn number(&self) -> usize {
        (self.number_and_marks >> MARK_BITS) as usize
    }

    pub fn side(&self) -> Side {
        if self.has(IS_INPUT) { Side::Input } else { Side::Stored }
    }

    pub fn is_unknown_member(&self) -> bool {
        self.has(IS_UNKNOWN_MEMBER)
    }

    fn has(&self, mark: u64) -> bool {
        self.number_and_marks & mark != 0
    }
}

impl Stamped for Digest {
    fn stamp(&self, stamp: usize) -> Option<i64> {
        self.has(HAS_STAMP[stamp]).then(|| self.stamps[stamp].cast_signed())
    }

    fn flag(&self) -> Option<bool> {
        self.has(HAS_FLAG).then(|| self.has(IS_FLAGGED))
    }
}

pub struct Digester {
    layout: Arc<Layout>,
    unknown_members: UnknownMembers,
    key_seed: Seed,
    type_1: RowHasher,
    tracked: RowHasher,
    carried: RowHasher,
}

impl Digester {
    pub fn new(layout: &Arc<Layout>, unknown_members: UnknownMembers) -> Self {
        let tracked = [TYPE_2].into_iter().chain((TYPE_3..layout.parts.len()).step_by(2));
        Self {
            layout: layout.clone(),
            unknown_members,
            key_seed: Seed::random(),
            type_1: layout.hasher([TYPE_1]),
            tracked: layout.hasher(tracked),
            carried: layout.hasher([CARRIED]),
        }
    }

    /// For each row, the hash of its key and the words of its digest, which has no number yet.
    pub fn digests(&self, rows: &RecordBatch, side: Side) -> Result<Vec<Entry<WORDS>>> {
        let layout = &self.layout;
        let keys = layout.keys.encode(rows)?;
        let null_keys = layout.named_keys.nulls(rows);
        let stamps = [SURROGATE, FROM, TO].map(|stamp| rows.column(layout.stamp(stamp)).as_primitive::<Int64Type>());
        let flags = rows.column(layout.stamp(FLAG)).as_boolean();
        let type_1 = self.type_1.hashes(rows)?;
        let tracked = self.tracked.hashes(rows)?;
        let carried = self.carried.hashes(rows)?;

        let digest = |row: usize| {
            let mark = |bit: u64, is_set: bool| if is_set { bit } else { 0 };
            let is_unknown = null_keys.as_ref().is_some_and(|nulls| nulls.is_null(row))
                || (stamps[SURROGATE].is_valid(row) && self.unknown_members.contain(stamps[SURROGATE].value(row)));
            let mut marks = mark(IS_INPUT, side == Side::Input) | mark(IS_UNKNOWN_MEMBER, is_unknown);
            marks |= mark(HAS_FLAG, flags.is_valid(row)) | mark(IS_FLAGGED, flags.value(row));
            for (bit, values) in HAS_STAMP.into_iter().zip(stamps) {
                marks |= mark(bit, values.is_valid(row));
            }
            let [surrogate, from, to] = stamps.map(|values| values.value(row).cast_unsigned());
            let words = [marks, surrogate, from, to, type_1[row] as u64, tracked[row] as u64, carried[row] as u64];
            (self.key_seed.hash(keys.value(row)), words)
        };
        Ok((0..rows.num_rows()).map(digest).collect())
    }
}
