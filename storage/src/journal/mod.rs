//! A job's journal: numbered entries, each written create-if-absent. That write is the fence.
//!
//! Every [`PACK`] entries are also copied into one pack, so that a long journal loads in few requests.
//! Entries stay as long as their job does, so a coordinator that was frozen for however long finds its next number
//! taken, or the job deleted: see `seal.rs`.

mod seal;

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream, try_join};
use jetmill_protocol::{Format, JobId, random_bits};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::sync::Mutex;

pub use self::seal::Seal;
use crate::store::CONCURRENCY;
use crate::{Location, Result, StorageError, Store};

const PACK: u64 = 256;

#[derive(Serialize, Deserialize)]
struct JournalEntry {
    /// Makes the entries of rivals differ, even when they say the same.
    writer: u64,
    batch: ByteBuf,
    /// Only a seal has these: the numbers of the entries that outlast the job. Its batch is empty, which earlier
    /// releases refuse.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    fences: BTreeSet<u64>,
}

impl JournalEntry {
    fn is_seal(&self) -> bool {
        !self.fences.is_empty()
    }
}

impl Format for JournalEntry {
    const NAME: &'static str = "journal entry";
    const VERSION: u8 = 1;
}

#[derive(Default, Serialize, Deserialize)]
struct Pack {
    batches: Vec<ByteBuf>,
}

impl Format for Pack {
    const NAME: &'static str = "journal pack";
    const VERSION: u8 = 1;
}

/// One reader's or writer's position in a journal.
pub struct Journal {
    job: JobId,
    directory: Location,
    writer: u64,
    position: Mutex<Position>,
}

#[derive(Default)]
struct Position {
    next: u64,
    /// Who wrote entry 0. That changes only when the job is deleted.
    first_writer: Option<u64>,
    has_written: bool,
    /// The batches since the last multiple of [`PACK`].
    unpacked: Pack,
}

impl Position {
    /// Returns the pack that this batch fills.
    fn advance(&mut self, batch: ByteBuf) -> Option<Pack> {
        self.next += 1;
        self.unpacked.batches.push(batch);
        self.next.is_multiple_of(PACK).then(|| std::mem::take(&mut self.unpacked))
    }
}

impl Journal {
    pub fn new(store: &Store, job: JobId) -> Self {
        Self {
            job,
            directory: store.job(job).join("journal"),
            writer: random_bits(),
            position: Mutex::default(),
        }
    }

    /// Hands over, in order, every batch written since the last call. Fails if the job has been deleted.
    pub async fn catch_up<T: Format>(&self, mut each: impl FnMut(T)) -> Result<()> {
        let mut position = self.position.lock().await;
        if self.is_deleted(&position).await? {
            return Err(StorageError::NoSuchJob(self.job));
        }
        loop {
            let batches = self.read_next(&mut position).await?;
            if batches.is_empty() {
                return Ok(());
            }
            for batch in batches {
                let unreadable =
                    |cause| StorageError::Unreadable { location: self.entry(position.next), cause };
                each(T::decode(&batch).map_err(unreadable)?);
                position.advance(batch);
            }
        }
    }

    /// Fails with [`StorageError::Fenced`] if another writer got there first. After any other error, append
    /// the same batch again: the write may have happened.
    pub async fn append(&self, batch: &impl Format) -> Result<()> {
        let mut position = self.position.lock().await;
        let entry =
            JournalEntry { writer: self.writer, batch: batch.encode().into(), fences: BTreeSet::new() };
        self.write(&mut position, &entry).await?;
        if let Some(pack) = position.advance(entry.batch)
            && let Err(error) = self.pack(position.next - 1).put(pack.encode()).await
        {
            tracing::warn!(%error, "cannot pack the journal, which will be slower to load");
        }
        Ok(())
    }

    /// Fails with [`StorageError::Fenced`] if another writer has appended, or the job has been deleted.
    pub async fn check_fence(&self) -> Result<()> {
        let position = self.position.lock().await;
        let (next, is_deleted) = try_join!(self.read(position.next), self.is_deleted(&position))?;
        match is_deleted || next.is_some_and(|entry| entry.writer != self.writer) {
            true => Err(StorageError::Fenced),
            false => Ok(()),
        }
    }

    async fn write(&self, position: &mut Position, entry: &JournalEntry) -> Result<()> {
        let is_created = self.entry(position.next).create(entry.encode()).await?;
        // A deletion fences off those who have written. One who has only read may find any number free.
        if !is_created || !position.has_written && self.is_deleted(position).await? {
            return Err(StorageError::Fenced);
        }
        position.first_writer.get_or_insert(self.writer);
        position.has_written = true;
        Ok(())
    }

    async fn is_deleted(&self, position: &Position) -> Result<bool> {
        let Some(first_writer) = position.first_writer else { return Ok(false) };
        Ok(self.read(0).await?.is_none_or(|entry| entry.writer != first_writer))
    }

    async fn read(&self, number: u64) -> Result<Option<JournalEntry>> {
        self.entry(number).get_decoded().await
    }

    /// Some of the batches from `position` on, or none at the journal's end.
    async fn read_next(&self, position: &mut Position) -> Result<Vec<ByteBuf>> {
        let first = position.next;
        let read = async |number| match self.read(number).await? {
            Some(entry) if entry.is_seal() => Err(StorageError::NoSuchJob(self.job)),
            entry => Ok(entry),
        };
        let Some(entry) = read(first).await? else { return Ok(Vec::new()) };
        position.first_writer.get_or_insert(entry.writer);
        if let Some(mut pack) = self.pack(first).get_decoded::<Pack>().await? {
            return Ok(pack.batches.split_off((first % PACK) as usize));
        }
        let mut batches = vec![entry.batch];
        let rest = stream::iter(first + 1..(first + 1).next_multiple_of(PACK));
        let mut entries = rest.map(read).buffered(CONCURRENCY);
        while let Some(Some(entry)) = entries.try_next().await? {
            batches.push(entry.batch);
        }
        Ok(batches)
    }

    fn entry(&self, number: u64) -> Location {
        self.directory.join(format_args!("{number:010}"))
    }

    fn pack(&self, holding: u64) -> Location {
        self.directory.join(format_args!("pack-{:010}", holding / PACK))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize, Deserialize)]
    pub struct Numbered(pub u64);

    impl Format for Numbered {
        const NAME: &'static str = "number";
        const VERSION: u8 = 1;
    }

    pub fn writers<const N: usize>(directory: &tempfile::TempDir) -> [Journal; N] {
        let store = Store::at(directory.path().to_str().unwrap()).unwrap();
        [(); N].map(|()| Journal::new(&store, JobId::from_bits(1)))
    }

    #[tokio::test]
    async fn the_slower_writer_is_fenced_even_if_it_says_the_same() {
        let directory = tempfile::tempdir().unwrap();
        let [old, new] = writers(&directory);
        new.append(&Numbered(0)).await.unwrap();
        assert!(matches!(old.check_fence().await, Err(StorageError::Fenced)));
        assert!(matches!(old.append(&Numbered(0)).await, Err(StorageError::Fenced)));
        new.check_fence().await.unwrap();
    }

    #[tokio::test]
    async fn a_reader_sees_each_batch_once_across_packs() {
        let directory = tempfile::tempdir().unwrap();
        let [writer, reader] = writers(&directory);
        let mut seen = Vec::new();
        for number in 0..2 * PACK + 3 {
            writer.append(&Numbered(number)).await.unwrap();
            if number == 7 {
                reader.catch_up(|Numbered(number)| seen.push(number)).await.unwrap();
            }
        }
        reader.catch_up(|Numbered(number)| seen.push(number)).await.unwrap();
        assert_eq!(seen, Vec::from_iter(0..2 * PACK + 3));
        assert!(writer.pack(PACK).stat().await.unwrap().is_some());
    }
}
