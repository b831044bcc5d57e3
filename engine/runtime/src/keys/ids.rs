//! A hash table that numbers keys in the order in which they come. Grouping, joining and looking up all rest on it.
//!
//! Most keys are short, and those stand in the table itself, so finding one follows no pointer. A long one has its
//! hash there, and its bytes elsewhere.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

const SHORT_BYTES: usize = 23;
/// With this many keys, a search in small pages would mostly wait for the translation of its address.
const WORTH_HUGE_PAGES: usize = 50_000;
/// In the place where a short key has its length.
const LONG: u64 = 0xff << 56;

/// One seed for the process, so that one thread can hash keys for the table of another.
static HASHING: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A key made ready for a search. A short one is its bytes and its length, and a long one its hash and its length.
#[derive(Clone, Copy)]
pub struct Probe {
    words: [u64; 3],
    hash: u64,
}

impl Probe {
    #[inline(always)]
    pub fn new(key: &[u8]) -> Self {
        let length = key.len() as u64;
        let words = match key.len() {
            0..=SHORT_BYTES => [bytes_at(key, 0), bytes_at(key, 8), bytes_at(key, 16) | length << 56],
            _ => [HASHING.hash_one(key), 0, LONG | length],
        };
        Self { words, hash: hash_of(words) }
    }

    /// Which of `count` tables it belongs to. The bits that decide are none that a table uses.
    #[inline]
    pub fn share(&self, count: usize) -> usize {
        (((self.hash >> 36) & 0xffff) as usize * count) >> 16
    }
}

/// Eight bytes of a key from `start` on, with zeros after its end, and with the first in the word's lowest byte.
#[inline(always)]
fn bytes_at(key: &[u8], start: usize) -> u64 {
    super::word_at(key, start).swap_bytes()
}

#[inline(always)]
fn is_long(words: [u64; 3]) -> bool {
    words[2] >= LONG
}

#[inline(always)]
fn hash_of(words: [u64; 3]) -> u64 {
    if is_long(words) {
        return words[0];
    }
    let mut hasher = HASHING.build_hasher();
    words.into_iter().for_each(|word| hasher.write_u64(word));
    hasher.finish()
}

struct Slot {
    /// As in a [`Probe`], but the second word of a long key is where its bytes start.
    words: [u64; 3],
    id: u32,
}

#[derive(Default)]
pub struct KeyIds {
    slots: HashTable<Slot>,
    long_keys: Vec<u8>,
}

impl KeyIds {
    /// An id has 32 bits, so whoever adds keys stops soon after this many.
    pub const MOST: usize = 1 << 31;

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.slots.allocation_size() + self.long_keys.capacity()
    }

    /// The most that it takes while so many `more` keys are added. While it grows, it has its old room and twice that.
    pub fn bytes_with(&self, more: usize) -> usize {
        let may_grow = self.slots.len() + more > self.slots.capacity();
        self.bytes() + if may_grow { 2 * self.slots.allocation_size() } else { 0 }
    }

    /// `probe` is that of `key`, which is looked at only if it is long.
    #[inline(always)]
    pub fn find<'a>(&self, probe: &Probe, key: impl Fn() -> &'a [u8]) -> Option<u32> {
        let is_same = |Slot { words, .. }: &Slot| match is_long(probe.words) {
            false => (words[0] ^ probe.words[0]) | (words[1] ^ probe.words[1]) | (words[2] ^ probe.words[2]) == 0,
            true => (words[0], words[2]) == (probe.words[0], probe.words[2]) && self.long_key(*words) == key(),
        };
        self.slots.find(probe.hash, is_same).map(|slot| slot.id)
    }

    /// Adds a key that it does not have, and returns its id.
    #[inline]
    pub fn add(&mut self, probe: &Probe, key: &[u8]) -> u32 {
        let mut slot = Slot { words: probe.words, id: self.slots.len() as u32 };
        if self.slots.len() == WORTH_HUGE_PAGES {
            crate::resume_huge_pages();
        }
        if is_long(slot.words) {
            slot.words[1] = self.long_keys.len() as u64;
            self.long_keys.extend_from_slice(key);
        }
        self.slots.insert_unique(probe.hash, slot, |slot| hash_of(slot.words)).get().id
    }

    fn long_key(&self, [_, start, length]: [u64; 3]) -> &[u8] {
        &self.long_keys[start as usize..][..(length & !LONG) as usize]
    }

    pub fn into_keys(self) -> KeysById {
        let mut short_keys = vec![[[0; 8]; 3]; self.slots.len()];
        for Slot { words, id } in &self.slots {
            short_keys[*id as usize] = words.map(u64::to_le_bytes);
        }
        KeysById { short_keys, rest: Self { slots: HashTable::new(), ..self } }
    }
}

pub struct KeysById {
    /// The words of each slot.
    short_keys: Vec<[[u8; 8]; 3]>,
    rest: KeyIds,
}

impl KeysById {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.short_keys.iter().map(|bytes| match bytes.map(u64::from_le_bytes) {
            words if is_long(words) => self.rest.long_key(words),
            words => &bytes.as_flattened()[..(words[2] >> 56) as usize],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_in_one_byte_or_in_length_are_apart() {
        let marked =
            |length| (0..=length).map(move |at| (0..length).map(|place| if place == at { 0xff } else { 0 }).collect());
        let keys: Vec<Vec<u8>> = (0..40).flat_map(marked).collect();
        let mut ids = KeyIds::default();
        for (id, key) in (0..).zip(&keys) {
            assert_eq!(ids.find(&Probe::new(key), || key), None);
            assert_eq!(ids.add(&Probe::new(key), key), id);
        }
        assert!((0..).zip(&keys).all(|(id, key)| ids.find(&Probe::new(key), || key) == Some(id)));
        assert!(ids.into_keys().iter().eq(keys.iter().map(Vec::as_slice)));
    }
}
