//! The table that folds a map's values as they are emitted, before any is encoded or sorted.
//!
//! It probes linearly, and keeps short keys in the slots. An emit only joins a batch, so that the slots of
//! later keys can be prefetched while earlier ones are probed. Every attempt starts from the same small
//! size and grows at the same records, so what it writes never depends on the attempts before it.

use std::mem::{needs_drop, swap};
use std::num::NonZeroU64;

use jetmill_record::{Result, Value, value};
use xxhash_rust::xxh3::xxh3_64;

use crate::combine::Fold;
use crate::{Collect, frame, hint};

const MAX_BATCH: usize = 1024;
const FIRST_SLOTS: usize = 256;
const MAX_INLINE_KEY: usize = 15;

/// How many keys ahead of the one being probed to prefetch.
const LOOKAHEAD: usize = 48;

/// A batch is probed early once its long keys take this many bytes.
const MAX_STAGED: usize = 32 << 10;

/// The guess at how many bytes of heap a value takes for each byte of its encoding.
const HEAP_PER_ENCODED_BYTE: usize = 16;

/// A table with fewer keys fits in the cache, so it costs little even if they never repeat.
const MIN_KEYS_TO_JUDGE: usize = 1 << 15;

/// The table is also bypassed early on if under one record in this many has repeated a key, which saves a short
/// map from growing a table that it will not use. It is first judged at this many keys, and then at ever more.
const MIN_RECORDS_PER_REPEAT: u64 = 64;
const FIRST_EARLY_JUDGEMENT: usize = 1 << 12;

/// Long keys that take less than this in all stay in the cache.
const MIN_PREFETCHED: usize = 256 << 10;

/// On finding that keys rarely repeat, the table is bypassed for this many times the records that it took.
const BYPASS_FACTOR: u64 = 8;
/// Ninths of the budget that the slots may take. The spare that they grew from takes half as much again.
const SLOT_NINTHS: usize = 4;

/// A key of up to 15 bytes is in `low` and `high`, whose top byte is its length plus one. For a longer
/// key `low` is its hash, the top byte of `high` is 255, and the rest is the offset of its frame.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Tag {
    low: u64,
    high: NonZeroU64,
}

impl Tag {
    const LONG: u64 = 0xFF << 56;

    #[inline]
    fn new(low: u64, high: u64) -> Self {
        Self { low, high: NonZeroU64::new(high).unwrap_or(NonZeroU64::MAX) }
    }

    #[inline(always)]
    fn inline(key: &[u8]) -> Self {
        let len = key.len();
        let mut rest = 0;
        if len >= 4 {
            // The last eight bytes, less those that `low` has. There is no branch on the length to mispredict.
            let tail = frame::four_bytes(key, len.saturating_sub(8)) | frame::four_bytes(key, len - 4) << 32;
            rest = tail >> 8 >> (8 * (MAX_INLINE_KEY - len.max(8)));
        }
        Self::new(frame::first_word(key), rest | (len as u64 + 1) << 56)
    }

    /// Appends `key` to `frames`, and refers to it there.
    #[inline]
    fn long(key: &[u8], hash: u64, frames: &mut Vec<u8>) -> Self {
        let offset = frames.len() as u64;
        frame::append_key(frames, key);
        Self::new(hash, Self::LONG | offset)
    }

    #[inline]
    fn offset(self) -> Option<usize> {
        self.high.get().checked_sub(Self::LONG).map(|offset| offset as usize)
    }

    #[inline]
    fn long_key(self, frames: &[u8]) -> Option<&[u8]> {
        self.offset().map(|offset| &frames[frame::locate(frames, offset).0])
    }

    /// Where probing starts, among a power of two of slots.
    #[inline]
    fn first_slot(self, slots: usize) -> usize {
        let high = self.high.get().min(Self::LONG);
        let product = u128::from(self.low ^ 0x9E37_79B9_7F4A_7C15) * u128::from(high ^ 0xD6E8_FEB8_6659_FD93);
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xA076_1D64_78BD_642F);
        // The top bits keep the slots in the same order at every size, so growing writes in sequence.
        (hash >> (slots.leading_zeros() + 1)) as usize
    }
}

struct Slot<V> {
    tag: Tag,
    value: V,
}

/// The table's allocations, which outlive an attempt because fresh memory is slow to touch.
pub struct TableMemory<V> {
    slots: Vec<Option<Slot<V>>>,
    /// What `slots` grows into.
    spare: Vec<Option<Slot<V>>>,
    long_keys: Vec<u8>,
}

impl<V> Default for TableMemory<V> {
    fn default() -> Self {
        Self { slots: Vec::new(), spare: Vec::new(), long_keys: Vec::new() }
    }
}

pub struct CombineTable<V> {
    memory: TableMemory<V>,
    fold: Fold<V>,
    /// Two thirds for the slots and their spare; the rest for long keys and what values own.
    budget: usize,
    batch: Vec<Slot<V>>,
    /// Where probing starts for each key of the batch.
    first_slots: Vec<usize>,
    staged_keys: Vec<u8>,
    encoder: value::Encoder<V>,
    keys: usize,
    heap: usize,
    /// Records taken since the table was last empty.
    taken: u64,
    /// How many more records go straight to the output.
    to_bypass: u64,
    /// How many keys the table must have for its next early judgement.
    keys_to_judge: usize,
}

impl<V: Value> CombineTable<V> {
    pub fn new(mut memory: TableMemory<V>, fold: Fold<V>, budget: usize) -> Self {
        memory.spare.clear();
        memory.long_keys.clear();
        reset(&mut memory.slots, FIRST_SLOTS);
        let (batch, first_slots, staged_keys, encoder) = Default::default();
        Self {
            memory,
            fold,
            budget,
            batch,
            first_slots,
            staged_keys,
            encoder,
            keys: 0,
            heap: 0,
            taken: 0,
            to_bypass: 0,
            keys_to_judge: FIRST_EARLY_JUDGEMENT,
        }
    }

    /// Folds a record in. Whatever has to make way goes to `out`.
    #[inline(always)]
    pub fn add(&mut self, key: &[u8], value: V, out: &mut dyn Collect) -> Result<()> {
        if key.len() > MAX_INLINE_KEY || self.to_bypass > 0 || needs_drop::<V>() {
            return self.add_any(key, value, out);
        }
        self.batch.push(Slot { tag: Tag::inline(key), value });
        if self.is_batch_full() { self.fold_batch(out) } else { Ok(()) }
    }

    #[inline(never)]
    fn add_any(&mut self, key: &[u8], value: V, out: &mut dyn Collect) -> Result<()> {
        if self.to_bypass > 0 || key.len() > MAX_STAGED {
            self.to_bypass = self.to_bypass.saturating_sub(1);
            return out.collect(key, self.encoder.encode(&value)?);
        }
        let tag = match key.len() {
            ..=MAX_INLINE_KEY => Tag::inline(key),
            _ => Tag::long(key, xxh3_64(key), &mut self.staged_keys),
        };
        if needs_drop::<V>() {
            self.heap += self.encoder.encode(&value)?.len() * HEAP_PER_ENCODED_BYTE;
        }
        self.batch.push(Slot { tag, value });
        if self.is_batch_full() || self.staged_keys.len() > MAX_STAGED || self.is_heap_full() {
            self.fold_batch(out)?;
        }
        Ok(())
    }

    /// A quarter of the slots are vacant before a batch, so one of this size cannot fill them.
    #[inline(always)]
    fn is_batch_full(&self) -> bool {
        self.batch.len() >= (self.memory.slots.len() / 8).min(MAX_BATCH)
    }

    #[inline(never)]
    fn fold_batch(&mut self, out: &mut dyn Collect) -> Result<()> {
        self.probe_batch();
        self.make_room(out)
    }

    /// Sends all that is left to `out`.
    pub fn finish(mut self, out: &mut dyn Collect) -> Result<TableMemory<V>> {
        self.probe_batch();
        self.drain(out)?;
        // Each vector must meet the same sizes next time, or both would grow to the largest.
        if (self.memory.slots.len() / FIRST_SLOTS).ilog2() % 2 == 1 {
            swap(&mut self.memory.slots, &mut self.memory.spare);
        }
        Ok(self.memory)
    }

    fn probe_batch(&mut self) {
        let TableMemory { slots, long_keys, .. } = &mut self.memory;
        let (count, fold) = (slots.len(), &*self.fold);
        let (first_slots, has_many_long_keys) = (&mut self.first_slots, long_keys.len() >= MIN_PREFETCHED);
        first_slots.clear();
        first_slots.extend(self.batch.iter().map(|new| new.tag.first_slot(count)));
        // A slot can straddle two cache lines, and a probe often goes on to the next slot.
        let prefetch = |slots: &[Option<Slot<V>>], first_slot| {
            hint::prefetch(slots, first_slot);
            hint::prefetch(slots, first_slot + 2);
        };
        first_slots.iter().take(LOOKAHEAD).for_each(|&first_slot| prefetch(slots, first_slot));
        self.taken += self.batch.len() as u64;
        for (place, Slot { tag, value }) in self.batch.drain(..).enumerate() {
            if let Some(&first_slot) = first_slots.get(place + LOOKAHEAD) {
                prefetch(slots, first_slot);
            }
            if has_many_long_keys {
                prefetch_long_key(
                    first_slots.get(place + LOOKAHEAD / 3).map(|&first| &slots[first]),
                    long_keys,
                );
            }
            let long_key = tag.long_key(&self.staged_keys);
            let same = |other: Tag, long_keys: &[u8]| match long_key {
                None => other == tag,
                Some(_) => other.low == tag.low && other.long_key(long_keys) == long_key,
            };
            let mut index = first_slots[place];
            loop {
                match &mut slots[index] {
                    Some(slot) if same(slot.tag, long_keys) => break fold(&mut slot.value, value),
                    Some(_) => index = (index + 1) & (count - 1),
                    vacant => {
                        let tag = long_key.map_or(tag, |key| Tag::long(key, tag.low, long_keys));
                        *vacant = Some(Slot { tag, value });
                        self.keys += 1;
                        break;
                    }
                }
            }
        }
        self.staged_keys.clear();
    }

    fn is_heap_full(&self) -> bool {
        self.memory.long_keys.len() + self.heap > self.budget / 3
    }

    /// Leaves room for another batch.
    fn make_room(&mut self, out: &mut dyn Collect) -> Result<()> {
        let count = self.memory.slots.len();
        let mut has_too_many_keys = false;
        if self.keys > count / 2 && 2 * count <= self.max_slots() {
            let too_many = self.estimate_of_all_keys() > 4 * self.max_slots() as u64;
            has_too_many_keys = self.keys >= MIN_KEYS_TO_JUDGE && too_many;
            self.grow();
        }
        if self.keys >= self.keys_to_judge
            && self.taken - (self.keys as u64) < self.taken / MIN_RECORDS_PER_REPEAT
        {
            (has_too_many_keys, self.keys_to_judge) = (true, self.keys_to_judge * 4);
        }
        if has_too_many_keys || self.keys > self.memory.slots.len() / 4 * 3 || self.is_heap_full() {
            // The table saved less than one record in five.
            if self.taken < self.keys as u64 / 4 * 5 {
                self.to_bypass = self.taken * BYPASS_FACTOR;
            }
            self.drain(out)?;
        }
        Ok(())
    }

    fn max_slots(&self) -> usize {
        self.budget / 9 * SLOT_NINTHS / size_of::<Option<Slot<V>>>()
    }

    /// By the birthday problem, `k` draws from `n` keys repeat about `k * k / 2n` times. Keys that come in
    /// a long cycle fool this, but only until the table has grown to hold the cycle.
    fn estimate_of_all_keys(&self) -> u64 {
        let repeats = self.taken - self.keys as u64;
        self.taken.saturating_mul(self.taken) / (2 * repeats + 1)
    }

    fn grow(&mut self) {
        let TableMemory { slots, spare, .. } = &mut self.memory;
        let count = 2 * slots.len();
        reset(spare, count);
        for slot in slots.drain(..).flatten() {
            let mut index = slot.tag.first_slot(count);
            while spare[index].is_some() {
                index = (index + 1) & (count - 1);
            }
            spare[index] = Some(slot);
        }
        swap(slots, spare);
    }

    fn drain(&mut self, out: &mut dyn Collect) -> Result<()> {
        let TableMemory { slots, long_keys, .. } = &mut self.memory;
        for index in 0..slots.len() {
            // Long keys lie in the order in which they came, and not in that of the slots.
            if long_keys.len() >= MIN_PREFETCHED {
                prefetch_long_key(slots.get(index + LOOKAHEAD), long_keys);
            }
            let Some(Slot { tag, value }) = slots[index].take() else { continue };
            let inline = (u128::from(tag.low) | u128::from(tag.high.get()) << 64).to_le_bytes();
            let key = tag.long_key(long_keys);
            let key = key.unwrap_or_else(|| &inline[..usize::from(inline[MAX_INLINE_KEY]) - 1]);
            out.collect(key, self.encoder.encode(&value)?)?;
        }
        long_keys.clear();
        (self.keys, self.heap, self.taken) = (0, 0, 0);
        Ok(())
    }
}

#[inline(always)]
fn prefetch_long_key<V>(slot: Option<&Option<Slot<V>>>, long_keys: &[u8]) {
    if let Some(Some(slot)) = slot
        && let Some(offset) = slot.tag.offset()
    {
        // A key of a few dozen bytes usually straddles two cache lines.
        hint::prefetch(long_keys, offset);
        hint::prefetch(long_keys, offset + hint::CACHE_LINE - 1);
    }
}

fn reset<T>(slots: &mut Vec<Option<T>>, count: usize) {
    slots.clear();
    if slots.capacity() < count {
        *slots = Vec::with_capacity(count);
        hint::prefer_huge_pages(slots.spare_capacity_mut());
    }
    slots.resize_with(count, || None);
}
