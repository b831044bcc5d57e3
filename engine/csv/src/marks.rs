//! The search for the bytes that give a text its structure, 64 at a time.

use longshore_model::MAX_COLUMNS;
use wide::u8x16;

use crate::{Cell, Dialect, Kind};

const BLOCK: usize = 64;

/// The positions of all delimiters, quotes and line breaks, found for a block of bytes at once.
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    pub bytes: &'a [u8],
    pub dialect: Dialect,
    block: usize,
    /// A bit for each mark of the block that is still to come.
    bits: u64,
    /// The same for all of its quotes and line breaks.
    breaks: u64,
}

impl<'a> Marks<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        let (bits, breaks) = marks_of_block(bytes, 0, dialect);
        Self { bytes, dialect, block: 0, bits, breaks }
    }

    /// False after the last block.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        let has_more = self.block + BLOCK < self.bytes.len();
        if has_more {
            self.block += BLOCK;
            (self.bits, self.breaks) = marks_of_block(self.bytes, self.block, self.dialect);
        }
        has_more
    }

    /// Takes the delimiters before the next quote or line break, which need no look at the text. Gives the start of the
    /// field after them.
    #[inline(always)]
    pub fn take_bare_fields(&mut self, mut start: usize, fields: &mut Vec<Cell>) -> usize {
        loop {
            let breaks = self.bits & self.breaks;
            let block = self.block;
            let mut ends = self.bits & !breaks & breaks.wrapping_sub(1);
            self.bits ^= ends;
            fields.extend((0..ends.count_ones()).map(|_| {
                let end = block + ends.trailing_zeros() as usize;
                ends &= ends - 1;
                Cell::new(std::mem::replace(&mut start, end + 1), end, Kind::Bare)
            }));
            fields.truncate(MAX_COLUMNS + 1);
            if breaks != 0 || !self.advance() {
                return start;
            }
        }
    }

    /// After the last mark, the length of the text.
    #[inline(always)]
    pub fn next(&mut self) -> usize {
        while self.bits == 0 {
            if !self.advance() {
                return self.bytes.len();
            }
        }
        let at = self.block + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        at
    }

    #[inline(always)]
    pub fn is_quote(&self, at: usize) -> bool {
        self.bytes.get(at).is_some_and(|byte| Some(*byte) == self.dialect.quote)
    }
}

/// All marks of the block at `start`, and those that are no delimiters.
#[inline(never)]
fn marks_of_block(bytes: &[u8], start: usize, dialect: Dialect) -> (u64, u64) {
    let breaks = places_in_block(&bytes[start..], [dialect.quote.unwrap_or(b'\n'), b'\n', b'\r']);
    let all = breaks | places_in_block(&bytes[start..], [dialect.delimiter]);
    (if dialect.has_backslashes { without_escaped(bytes, start, all) } else { all }, breaks)
}

/// A character after an odd number of backslashes is no mark.
#[cold]
fn without_escaped(bytes: &[u8], start: usize, marks: u64) -> u64 {
    let mut kept = marks;
    each_bit(marks, |bit| {
        let backslashes = bytes[..start + bit].iter().rev().take_while(|byte| **byte == b'\\').count();
        kept ^= (backslashes as u64 % 2) << bit;
    });
    kept
}

/// Calls `each` with every position of `byte`. Where they are many, that is faster than a search for each.
#[inline]
pub fn each_place(bytes: &[u8], byte: u8, mut each: impl FnMut(usize)) {
    for (number, block) in bytes.chunks(BLOCK).enumerate() {
        each_bit(places_in_block(block, [byte]), |bit| each(number * BLOCK + bit));
    }
}

#[inline(always)]
fn each_bit(mut bits: u64, mut each: impl FnMut(usize)) {
    while bits != 0 {
        each(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

#[inline(always)]
fn places_in_block<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> u64 {
    if let Some(block) = bytes.first_chunk() {
        return places_in_whole_block(block, wanted);
    }
    let mut block = [0; BLOCK];
    block[..bytes.len()].copy_from_slice(bytes);
    places_in_whole_block(&block, wanted) & ((1 << bytes.len()) - 1)
}

#[inline(always)]
fn places_in_whole_block<const N: usize>(block: &[u8; BLOCK], wanted: [u8; N]) -> u64 {
    let wanted = wanted.map(u8x16::splat);
    block.as_chunks::<16>().0.iter().rev().fold(0, |bits, lane| {
        let lane = u8x16::from_array(*lane);
        let found = wanted.iter().fold(u8x16::ZERO, |found, byte| found | lane.simd_eq(*byte));
        bits << 16 | u64::from(found.to_bitmask())
    })
}
