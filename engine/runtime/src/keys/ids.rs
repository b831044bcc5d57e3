//! A hash table that numbers keys in the order in which they come. Grouping, joining and looking up all rest on it.
//!
//! A slot has a part of a key's hash and its id, and a list by id has the keys. Most are short and stand in that list itself.
//! A long one has its hash there, and its bytes elsewhere.
//!
//! In a large table, a search mostly waits for memory. So many keys are searched for together, and a tight loop first reads
//! what each will need, which lets those waits overlap. That takes a table whose layout is known, and hence our own.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;
use std::sync::LazyLock;

use arrow::array::{Array, BinaryArray};
use foldhash::fast::RandomState;

const SHORT_BYTES: usize = 23;
/// What is read ahead for so many searches stays in the processor's first cache.
const SEARCHED_TOGETHER: usize = 128;
/// A table with no more keys stays in the cache anyway.
const FEW_KEYS: usize = 4096;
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

    /// Those of all `keys`.
    pub fn all(keys: &BinaryArray) -> Vec<Self> {
        (0..keys.len()).map(|row| Self::new(keys.value(row))).collect()
    }

    /// The bits of the hash that a table uses.
    #[inline(always)]
    fn tag(&self) -> u32 {
        self.hash as u32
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

#[derive(Clone, Copy, Default)]
struct Slot {
    tag: u32,
    /// The id plus one, so that an empty slot is all zeros.
    number: u32,
}

pub struct KeyIds {
    /// At least half are empty. A key is in the first free one from its home on, which is in proportion to its tag.
    slots: Vec<Slot>,
    /// By id. As in a [`Probe`], but the second word of a long key is where its bytes start.
    words: Vec<[u64; 3]>,
    long_keys: Vec<u8>,
}

impl Default for KeyIds {
    fn default() -> Self {
        Self { slots: vec![Slot::default(); 16], words: Vec::new(), long_keys: Vec::new() }
    }
}

impl KeyIds {
    /// An id has 32 bits, so whoever adds keys stops soon after this many.
    pub const MOST: usize = 1 << 30;

    pub fn len(&self) -> usize {
        self.words.len()
    }

    pub fn bytes(&self) -> usize {
        self.table_bytes() + self.long_keys.capacity()
    }

    fn table_bytes(&self) -> usize {
        size_of_val(self.slots.as_slice()) + self.words.capacity() * size_of::<[u64; 3]>()
    }

    /// The most that it takes while so many `more` keys are added. While it grows, it has its old room and twice that.
    pub fn bytes_with(&self, more: usize) -> usize {
        let may_grow = 2 * (self.len() + more) > self.slots.len();
        self.bytes() + if may_grow { 2 * self.table_bytes() } else { 0 }
    }

    #[inline(always)]
    fn home(&self, tag: u32) -> usize {
        ((u64::from(tag) * self.slots.len() as u64) >> 32) as usize
    }

    /// The first id with this tag for which `is_wanted` holds, or else the place of the empty slot that ends the search.
    #[inline(always)]
    fn search(&self, tag: u32, is_wanted: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let mut place = self.home(tag);
        loop {
            let slot = self.slots[place];
            match slot.number.checked_sub(1) {
                None => return Err(place),
                Some(id) if slot.tag == tag && is_wanted(id) => return Ok(id),
                Some(_) => place = (place + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[inline(always)]
    fn is_key<'a>(&self, id: u32, probe: &Probe, key: impl Fn() -> &'a [u8]) -> bool {
        let words = self.words[id as usize];
        match is_long(probe.words) {
            false => (words[0] ^ probe.words[0]) | (words[1] ^ probe.words[1]) | (words[2] ^ probe.words[2]) == 0,
            true => (words[0], words[2]) == (probe.words[0], probe.words[2]) && self.long_key(words) == key(),
        }
    }

    /// `probe` is that of `key`, which is looked at only if it is long.
    #[inline(always)]
    pub fn find<'a>(&self, probe: &Probe, key: impl Fn() -> &'a [u8]) -> Option<u32> {
        self.search(probe.tag(), |id| self.is_key(id, probe, &key)).ok()
    }

    /// [`Self::find`] for `count` keys, which the two functions give by their position. A caller that then adds the missing
    /// ones must look for each again, since an earlier row of the same batch may have added it.
    #[inline(always)]
    pub fn find_all<'a>(
        &self,
        count: usize,
        probe: impl Fn(usize) -> &'a Probe,
        key: impl Fn(usize) -> &'a [u8],
    ) -> Vec<Option<u32>> {
        let find = |at: usize| self.find(probe(at), || key(at));
        if self.len() <= FEW_KEYS {
            return (0..count).map(find).collect();
        }
        let mut ids = Vec::with_capacity(count);
        for start in (0..count).step_by(SEARCHED_TOGETHER) {
            let block = start..count.min(start + SEARCHED_TOGETHER);
            black_box(block.clone().fold(0, |read, at| read ^ self.slots[self.home(probe(at).tag())].tag));
            ids.extend(block.clone().map(|at| self.search(probe(at).tag(), |_| true).ok()));
            let candidates = &mut ids[start..];
            black_box(candidates.iter().fold(0, |read, id| {
                let [first, _, last] = self.words[id.unwrap_or(0) as usize];
                read ^ first ^ last
            }));
            for (at, candidate) in block.zip(candidates) {
                if candidate.is_some_and(|id| !self.is_key(id, probe(at), || key(at))) {
                    *candidate = find(at);
                }
            }
        }
        ids
    }

    /// The id of each of `keys`, whose `probes` these are. It adds those that it does not have.
    pub fn add_all(&mut self, keys: &BinaryArray, probes: &[Probe]) -> Vec<u32> {
        let known = self.find_all(probes.len(), |row| &probes[row], |row| keys.value(row));
        let id_of = |(row, known): (usize, Option<u32>)| {
            let found = known.or_else(|| self.find(&probes[row], || keys.value(row)));
            found.unwrap_or_else(|| self.add(&probes[row], keys.value(row)))
        };
        known.into_iter().enumerate().map(id_of).collect()
    }

    /// Adds a key that it does not have, and returns its id.
    #[inline]
    pub fn add(&mut self, probe: &Probe, key: &[u8]) -> u32 {
        if 2 * (self.len() + 1) > self.slots.len() {
            self.grow();
        }
        let mut words = probe.words;
        if is_long(words) {
            words[1] = self.long_keys.len() as u64;
            self.long_keys.extend_from_slice(key);
        }
        self.words.push(words);
        self.place(Slot { tag: probe.tag(), number: self.words.len() as u32 });
        self.words.len() as u32 - 1
    }

    #[inline(always)]
    fn place(&mut self, slot: Slot) {
        if let Err(place) = self.search(slot.tag, |_| false) {
            self.slots[place] = slot;
        }
    }

    /// The slots are nearly in the order of their tags, so this goes through both tables from start to end.
    #[cold]
    fn grow(&mut self) {
        let larger = vec![Slot::default(); 2 * self.slots.len()];
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| slot.number > 0) {
            self.place(slot);
        }
    }

    fn long_key(&self, [_, start, length]: [u64; 3]) -> &[u8] {
        &self.long_keys[start as usize..][..(length & !LONG) as usize]
    }

    pub fn into_keys(mut self) -> KeysById {
        let words = std::mem::take(&mut self.words);
        let short_keys = words.into_iter().map(|words| words.map(u64::to_le_bytes)).collect();
        KeysById { short_keys, rest: Self { long_keys: self.long_keys, ..Self::default() } }
    }
}

pub struct KeysById {
    /// The words of each key.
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
    fn a_large_table_tells_apart_keys_that_share_a_tag() {
        let keys = BinaryArray::from_iter_values(
            (0..30_000).map(|row| format!("{:0width$}", row % 9000, width = 4 + row % 2 * 30)),
        );
        let mut probes = Probe::all(&keys);
        for probe in &mut probes {
            probe.hash &= 0xfff0_0000;
        }
        let mut ids = KeyIds::default();
        let expected = Vec::from_iter((0..30_000).map(|row| row % 9000));
        assert_eq!(ids.add_all(&keys.slice(0, 6000), &probes[..6000]), expected[..6000]);
        let found = ids.find_all(keys.len(), |row| &probes[row], |row| keys.value(row));
        assert!(found.into_iter().eq(expected.iter().map(|id| Some(*id).filter(|id| *id < 6000))));
        assert_eq!(ids.add_all(&keys, &probes), expected);
    }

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
