//! The stable sort of keys' bytes, for as many as stay in the processor's cache.
//!
//! Comparing byte strings is slow, and sorting plain words is fast. So a few bytes of each key go into a word, above
//! the key's index, and the words are sorted. The bytes are the first in which any of the keys differ, which passes
//! over common prefixes and the zeros of small numbers. Keys that tie are sorted in the same way, by the next such
//! bytes.

use std::ops::Range;

use crate::keys::word_at;

const HEAD_BYTES: usize = 32;
/// So few keys are compared directly.
const FEW: usize = 12;

/// A stretch of a key, filled up with zeros, in words that compare as its bytes do.
type Head = [u64; HEAD_BYTES / 8];

/// The indices of `keys` in their order. No key is the start of another. `None` if they are in order already.
pub fn sorted_order(keys: &[&[u8]]) -> Option<Vec<u32>> {
    if keys.is_sorted() {
        return None;
    }
    let index_bits = usize::BITS - (keys.len() - 1).leading_zeros();
    let index_of = |word: u64| (word & ((1 << index_bits) - 1)) as usize;
    let mut heads: Vec<Head> = keys.iter().map(|key| head(key, 0)).collect();
    let mut words: Vec<u64> = (0..keys.len() as u64).collect();
    // Each is a stretch of `words` whose keys are equal before the offset at which their heads start.
    let mut ties: Vec<(Range<usize>, usize)> = vec![(0..keys.len(), 0)];
    while let Some((range, offset)) = ties.pop() {
        let tied = &mut words[range.clone()];
        if tied.len() <= FEW {
            let rest = |index: usize| keys[index].get(offset + HEAD_BYTES..).unwrap_or_default();
            tied.sort_unstable_by(|a, b| {
                let a = index_of(*a);
                let b = index_of(*b);
                heads[a].cmp(&heads[b]).then_with(|| (rest(a), a).cmp(&(rest(b), b)))
            });
            continue;
        }
        let places = differing_bytes(tied.iter().map(|word| &heads[index_of(*word)]), (64 - index_bits as usize) / 8);
        if places.is_empty() {
            let offset = offset + HEAD_BYTES;
            if keys[index_of(tied[0])].len() > offset {
                for index in tied.iter().map(|word| index_of(*word)) {
                    heads[index] = head(keys[index], offset);
                }
                ties.push((range, offset));
            }
            continue;
        }
        for word in tied.iter_mut() {
            let index = index_of(*word);
            let digits = places.iter().fold(0, |digits, place| digits << 8 | byte_at(&heads[index], *place));
            *word = digits << index_bits | index as u64;
        }
        tied.sort_unstable();
        let mut start = range.start;
        for equal in tied.chunk_by(|a, b| a >> index_bits == b >> index_bits) {
            if equal.len() > 1 {
                ties.push((start..start + equal.len(), offset));
            }
            start += equal.len();
        }
    }
    Some(words.into_iter().map(|word| index_of(word) as u32).collect())
}

#[inline(always)]
fn head(key: &[u8], offset: usize) -> Head {
    let rest = key.get(offset..).unwrap_or_default();
    std::array::from_fn(|word| word_at(rest, 8 * word))
}

#[inline(always)]
fn byte_at(head: &Head, place: usize) -> u64 {
    head[place / 8 % head.len()] >> (56 - 8 * (place % 8)) & 0xff
}

/// The places of the first bytes, up to `most`, in which any two heads differ.
fn differing_bytes<'a>(mut heads: impl Iterator<Item = &'a Head>, most: usize) -> Vec<usize> {
    let first = heads.next().copied().unwrap_or_default();
    let differences: Head =
        heads.fold(Head::default(), |so_far, head| std::array::from_fn(|word| so_far[word] | head[word] ^ first[word]));
    (0..HEAD_BYTES).filter(|place| byte_at(&differences, *place) != 0).take(most).collect()
}

#[cfg(test)]
mod tests {
    use longshore_fuzz::{matching, search};
    use proptest::collection::vec;

    use super::*;

    #[test]
    fn the_order_is_that_of_a_stable_sort() {
        let patterns = ["[\0a]{0,9}", "a{29}[ab]{0,9}", "(a{30}|b{70})?[\0-z]{0,2}", "[ab]{14}"];
        for pattern in patterns {
            search(60, vec(matching(pattern), 0..400), |texts| {
                // The end mark keeps one key from being the start of another.
                let keys: Vec<_> = texts.iter().map(|text| format!("{text}~")).collect();
                let keys: Vec<_> = keys.iter().map(String::as_bytes).collect();
                let unmoved = Vec::from_iter(0..keys.len() as u32);
                let mut expected = unmoved.clone();
                expected.sort_by_key(|index| keys[*index as usize]);
                assert_eq!(sorted_order(&keys).unwrap_or(unmoved), expected);
            });
        }
    }
}
