//! The sort buffer: records in one mapping, sorted through 16-byte entries.
//!
//! Frames fill the mapping from the front and entries from the back, so its size bounds the memory in use
//! whatever the records' sizes, and a small attempt touches only its two ends. An entry is a number: the
//! partition, then the key's rank, whose tie-breaker is the frame's offset. That makes the sort stable.

use std::ops::Range;

use jetmill_record::{Error, Result};
use memmap2::MmapMut;

use crate::frame::{self, RANK_BITS, RANKED_BYTES};
use crate::{Collect, Sorted, hint};

const _: () = assert!(jetmill_config::MAX_REDUCERS < 1 << (128 - RANK_BITS), "an entry holds its partition");

/// How many records ahead of the one being read to prefetch.
const LOOKAHEAD: usize = 24;

type Entry = [u8; 16];

#[inline]
fn number(entry: &Entry) -> u128 {
    u128::from_ne_bytes(*entry)
}

#[inline]
fn entry(partition: u32, key: &[u8], offset: usize) -> Entry {
    (u128::from(partition) << RANK_BITS | frame::rank(key, offset as u32)).to_ne_bytes()
}

#[inline]
fn partition(entry: &Entry) -> u32 {
    (number(entry) >> RANK_BITS) as u32
}

#[inline]
fn offset(entry: &Entry) -> usize {
    number(entry) as u32 as usize
}

pub struct SortBuffer {
    memory: MmapMut,
    /// The gap between the frames and the entries.
    free: Range<usize>,
}

impl SortBuffer {
    pub fn new(capacity: usize) -> Result<Self> {
        let capacity = capacity.next_multiple_of(size_of::<Entry>());
        let mut memory =
            MmapMut::map_anon(capacity).map_err(|e| Error::from(e).context("cannot map the sort buffer"))?;
        hint::prefer_huge_pages(&mut memory);
        Ok(Self { memory, free: 0..capacity })
    }

    pub fn is_empty(&self) -> bool {
        self.free.start == 0
    }

    /// The size of the records' frames.
    pub fn filled(&self) -> usize {
        self.free.start
    }

    pub fn clear(&mut self) {
        self.free = 0..self.memory.len();
    }

    /// Adds a record, or returns false if there is no room for it.
    #[inline(always)]
    pub fn push(&mut self, partition: u32, key: &[u8], value: &[u8]) -> bool {
        let (start, len) = (self.free.start, frame::len(key, value));
        if len + size_of::<Entry>() > self.free.len() {
            return false;
        }
        self.free = start + len..self.free.end - size_of::<Entry>();
        frame::write(&mut self.memory[start..self.free.start], key, value);
        self.memory[self.free.end..][..size_of::<Entry>()].copy_from_slice(&entry(partition, key, start));
        true
    }

    /// Sorts the records, and returns each partition that has any, in order.
    pub fn sort(&mut self) -> impl Iterator<Item = (u32, Cursor<'_>)> {
        let (frames, entries) = self.memory.split_at_mut(self.free.end);
        let (frames, entries) = (&*frames, entries.as_chunks_mut().0);
        sort(frames, entries);
        let mut rest = &*entries;
        std::iter::from_fn(move || {
            let first = partition(rest.first()?);
            let entries = rest.split_off(..rest.partition_point(|entry| partition(entry) == first))?;
            Some((first, Cursor { frames, entries }))
        })
    }
}

/// Sorts on the first bytes of the keys, then each run of ties on the bytes where it first differs.
fn sort(frames: &[u8], entries: &mut [Entry]) {
    entries.sort_unstable_by_key(number);
    // Ranges that are sorted by ranks taken at some depth into their keys, and may still hold ties.
    let mut pending = vec![(0..entries.len(), 0)];
    while let Some((range, depth)) = pending.pop() {
        let Some(ties) = first_ties(entries, range.clone()) else { continue };
        pending.push((ties.end..range.end, depth));
        if let Some(deeper) =
            first_difference(frames, &entries[ties.start..], ties.len(), depth + RANKED_BYTES)
        {
            rank_from(frames, &mut entries[ties.clone()], deeper);
            entries[ties.clone()].sort_unstable_by_key(number);
            pending.push((ties, deeper));
        }
    }
}

fn first_ties(entries: &[Entry], range: Range<usize>) -> Option<Range<usize>> {
    let tied = |a: &Entry, b: &Entry| frame::undecided(number(a), number(b));
    let start = range.start + entries[range.clone()].windows(2).position(|pair| tied(&pair[0], &pair[1]))?;
    let len = entries[start..range.end].iter().take_while(|entry| tied(entry, &entries[start])).count();
    Some(start..start + len)
}

#[inline(always)]
fn key<'a>(frames: &'a [u8], entry: &Entry) -> &'a [u8] {
    &frames[frame::locate(frames, offset(entry)).0]
}

/// How many bytes the keys of the first `count` entries share, given that they share `agreed`. `None` if
/// they are all equal. The entries after them are only prefetched, for the next call.
fn first_difference(frames: &[u8], entries: &[Entry], count: usize, agreed: usize) -> Option<usize> {
    let first = &key(frames, &entries[0])[agreed..];
    let (mut shared, mut all_equal) = (first, true);
    for index in 1..count {
        if let Some(ahead) = entries.get(index + LOOKAHEAD) {
            hint::prefetch(frames, offset(ahead));
            hint::prefetch(frames, offset(ahead) + agreed + shared.len());
        }
        let rest = &key(frames, &entries[index])[agreed..];
        if rest != first {
            all_equal = false;
            if !rest.starts_with(shared) {
                shared = &shared[..shared.iter().zip(rest).take_while(|(a, b)| a == b).count()];
            }
            if shared.is_empty() {
                break;
            }
        }
    }
    (!all_equal).then_some(agreed + shared.len())
}

fn rank_from(frames: &[u8], ties: &mut [Entry], depth: usize) {
    for index in 0..ties.len() {
        if let Some(ahead) = ties.get(index + LOOKAHEAD) {
            hint::prefetch(frames, offset(ahead));
            hint::prefetch(frames, offset(ahead) + depth + RANKED_BYTES);
        }
        let tie = &mut ties[index];
        *tie = entry(partition(tie), &key(frames, tie)[depth..], offset(tie));
    }
}

/// The sorted records of one partition.
pub struct Cursor<'a> {
    frames: &'a [u8],
    entries: &'a [Entry],
}

impl Sorted for Cursor<'_> {
    #[inline(always)]
    fn current(&self) -> Option<(&[u8], &[u8])> {
        let (key, value) = frame::locate(self.frames, offset(self.entries.first()?));
        Some((&self.frames[key], &self.frames[value]))
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<()> {
        self.entries.split_off_first();
        if let Some(ahead) = self.entries.get(LOOKAHEAD) {
            hint::prefetch(self.frames, offset(ahead));
            hint::prefetch(self.frames, offset(ahead) + hint::CACHE_LINE);
        }
        Ok(())
    }

    /// Equal keys are always ranked at the same depth, so neighbours whose ranks differ have different keys.
    fn copy_unrepeated(&mut self, out: &mut dyn Collect) -> Result<()> {
        while let [entry, next, ..] = self.entries
            && (number(entry) ^ number(next)) >> u32::BITS != 0
        {
            let (key, value) = frame::locate(self.frames, offset(entry));
            out.collect(&self.frames[key], &self.frames[value])?;
            self.advance()?;
        }
        Ok(())
    }
}
