//! A stable merge of sorted runs, through a loser tree with offset-value coding.
//!
//! A key's code says how many words it shares with the key that last beat it, and ranks the word after those.
//! The keys on the winner's path all lost to the winner, so their codes alone decide most matches, and a long
//! common prefix is not read again in each.

use jetmill_record::{Result, Tally};

use crate::Sorted;
use crate::block::BlockReader;
use crate::frame::{self, RANK_BITS, RANKED_BYTES};

/// The code of a run that has ended. It loses to every record, and never ties.
const ENDED: u128 = 1 << 127;

/// The most shared words that a code can count, in the bits between its rank and [`ENDED`].
const MAX_SHARED: usize = (1 << (127 - RANK_BITS)) - 1;

/// Equal keys come in the order of their runs.
pub struct Merge<'a> {
    runs: Vec<BlockReader>,
    /// Codes of the runs' current keys, with the run as tie-breaker. Node 0 has the winner, and every
    /// other the loser of the match there. Run `i` is the leaf at `runs.len() + i`.
    tree: Vec<u128>,
    /// A copy of the last winner's key, if its block is gone.
    last_key: Vec<u8>,
    read: &'a Tally,
}

impl<'a> Merge<'a> {
    /// The bytes taken from the runs are added to `read`.
    pub(crate) fn new(runs: Vec<BlockReader>, read: &'a Tally) -> Result<Self> {
        let count = runs.len();
        let mut merge = Self { runs, tree: vec![ENDED; count.max(1)], last_key: Vec::new(), read };
        let mut winners = vec![ENDED; 2 * count.max(1)];
        for run in 0..count {
            if merge.runs[run].advance(read)? {
                winners[count + run] = code(merge.runs[run].key(), 0, run);
            }
        }
        for node in (1..count).rev() {
            (winners[node], merge.tree[node]) = merge.play(winners[2 * node], winners[2 * node + 1]);
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    /// Moves a run on from the last winner. Returns its new code, or `None` if its key is the same again.
    #[inline(always)]
    fn next_code(&mut self, run: usize) -> Result<Option<u128>> {
        let reader = &mut self.runs[run];
        let last_place = (!reader.is_at_end_of_block()).then(|| reader.key_range());
        if last_place.is_none() {
            reader.key().clone_into(&mut self.last_key);
        }
        if !reader.advance(self.read)? {
            return Ok(Some(ENDED));
        }
        let key = reader.key();
        if key.len() <= RANKED_BYTES {
            return Ok(Some(code(key, 0, run)).filter(|&code| code != self.tree[0]));
        }
        let last = last_place.map_or(&self.last_key[..], |place| reader.in_block(place));
        let shared = shared_words(last, key, 0);
        let is_repeat = key.len() == last.len() && rank_after(key, shared, 0) == rank_after(last, shared, 0);
        Ok((!is_repeat).then(|| code(key, shared, run)))
    }

    /// Returns the winner, then the loser, whose code is then against the winner.
    #[inline(always)]
    fn play(&self, a: u128, b: u128) -> (u128, u128) {
        if frame::undecided(a, b) {
            return self.play_on_later_words(a, b);
        }
        std::hint::select_unpredictable(a < b, (a, b), (b, a))
    }

    #[inline]
    fn play_on_later_words(&self, a: u128, b: u128) -> (u128, u128) {
        let (key_a, key_b) = (self.runs[run(a)].key(), self.runs[run(b)].key());
        let shared = shared_words(key_a, key_b, MAX_SHARED - (a >> RANK_BITS) as usize + 1);
        match rank_after(key_a, shared, run(a)) < rank_after(key_b, shared, run(b)) {
            true => (a, code(key_b, shared, run(b))),
            false => (b, code(key_a, shared, run(a))),
        }
    }
}

/// How many words two keys share, given that they share `known`. A key's last word is never counted, so that
/// even equal keys have one to rank.
#[inline(always)]
fn shared_words(a: &[u8], b: &[u8], known: usize) -> usize {
    let words = |key: &[u8]| key.len().saturating_sub(1) / RANKED_BYTES;
    let (end, a, b) = (words(a).min(words(b)), a.as_chunks::<RANKED_BYTES>().0, b.as_chunks().0);
    (known..end).find(|&word| a[word] != b[word]).unwrap_or(end)
}

#[inline(always)]
fn rank_after(key: &[u8], words: usize, run: usize) -> u128 {
    frame::rank(&key[words * RANKED_BYTES..], run as u32)
}

/// The more a key shares with the one that beat it, the sooner it comes.
#[inline(always)]
fn code(key: &[u8], shared: usize, run: usize) -> u128 {
    let shared = shared.min(MAX_SHARED);
    ((MAX_SHARED - shared) as u128) << RANK_BITS | rank_after(key, shared, run)
}

#[inline]
fn run(code: u128) -> usize {
    code as u32 as usize
}

/// Tests only the `ENDED` bit. Loading all 128 bits just after two 64-bit stores would stall the processor.
#[inline]
fn has_ended(code: u128) -> bool {
    code & ENDED != 0
}

impl Sorted for Merge<'_> {
    #[inline]
    fn current(&self) -> Option<(&[u8], &[u8])> {
        let winner = self.tree[0];
        if has_ended(winner) {
            return None;
        }
        let run = &self.runs[run(winner)];
        Some((run.key(), run.value()))
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        if has_ended(self.tree[0]) {
            return Ok(());
        }
        let run = run(self.tree[0]);
        // The same key from the same run would win the same matches.
        let Some(mut winner) = self.next_code(run)? else { return Ok(()) };
        let mut node = (self.runs.len() + run) / 2;
        while node > 0 {
            (winner, self.tree[node]) = self.play(winner, self.tree[node]);
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }
}
