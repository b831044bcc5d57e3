//! Parquet's hybrid of repeated and bit-packed runs, in which it keeps a page's levels and its ids in the dictionary.

/// Values are packed in blocks of this many. A repeated run starts with a block of one value, which is found with no
/// branch for each.
const BLOCK: usize = 8;
/// The header of a packed run then has one byte, as other writers keep it.
const MOST_PACKED: usize = 63 * BLOCK;

/// Appends `values`, none of which has more than `bits` bits. That is from 1 to 16.
pub fn write_runs(values: &[u16], bits: usize, out: &mut Vec<u8>) {
    let mut rest = values;
    while let Some(first) = rest.first() {
        let blocks = rest.as_chunks().0.iter();
        let repeated_blocks = blocks.clone().take_while(|block| **block == [*first; BLOCK]).count();
        let length = if repeated_blocks > 0 {
            let start = repeated_blocks * BLOCK;
            let repeated = start + rest[start..].iter().take_while(|value| *value == first).count();
            write_header(repeated << 1, out);
            out.extend_from_slice(&first.to_le_bytes()[..bits.div_ceil(8)]);
            repeated
        } else {
            let repeats_at = blocks.take(MOST_PACKED / BLOCK).position(|block| *block == [block[0]; BLOCK]);
            let mixed = repeats_at.map_or(rest.len().min(MOST_PACKED), |block| block * BLOCK);
            write_packed(&rest[..mixed], bits, out);
            mixed
        };
        rest = &rest[length..];
    }
}

/// Only the last run of a page may have a count of values that is no multiple of eight. Zeros fill it up.
fn write_packed(values: &[u16], bits: usize, out: &mut Vec<u8>) {
    write_header(values.len().div_ceil(BLOCK) << 1 | 1, out);
    let (groups, remainder) = values.as_chunks::<BLOCK>();
    let filled_up = (!remainder.is_empty()).then(|| std::array::from_fn(|at| remainder.get(at).copied().unwrap_or(0)));
    let packed = |four: &[u16]| four.iter().rev().fold(0, |word, value| word << bits | u64::from(*value));
    for group in groups.iter().chain(&filled_up) {
        let word = u128::from(packed(&group[..4])) | u128::from(packed(&group[4..])) << (4 * bits);
        // To copy a whole word and cut it is faster than to copy a varying length.
        let end = out.len() + bits;
        out.extend_from_slice(&word.to_le_bytes());
        out.truncate(end);
    }
}

/// Seven bits to a byte, the lowest first.
fn write_header(mut header: usize, out: &mut Vec<u8>) {
    while header >= 0x80 {
        out.push(header as u8 | 0x80);
        header >>= 7;
    }
    out.push(header as u8);
}
