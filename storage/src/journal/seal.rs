//! Sealing the journal of a job that is being deleted.
//!
//! The seal is appended like any entry, so of a `delete` and a `resume` only one wins. A copy then replaces entry 0,
//! where every reader starts, and which every writer looks at before it touches an output.
//!
//! Earlier releases look only at their next number. So the seal, and the first entry of each epoch, stay for a while.

use std::collections::BTreeSet;

use jetmill_protocol::{Format, Timestamp};
use serde_bytes::ByteBuf;

use super::{Journal, JournalEntry};
use crate::{Location, Result};

pub struct Seal {
    entry: JournalEntry,
    pub written: Timestamp,
}

impl Journal {
    /// The entries that would stay if the journal were sealed now.
    pub async fn fences(&self, epoch_starts: &[u64]) -> BTreeSet<u64> {
        epoch_starts.iter().copied().chain([0, self.position.lock().await.next]).collect()
    }

    /// Closes the journal for good. Fails like [`Self::append`] if it has grown since it was read.
    pub async fn seal(&self, fences: BTreeSet<u64>) -> Result<Seal> {
        let entry = JournalEntry { writer: self.writer, batch: ByteBuf::new(), fences };
        let mut position = self.position.lock().await;
        self.write(&mut position, &entry).await?;
        Ok(Seal { entry, written: Timestamp::now() })
    }

    pub async fn find_seal(&self) -> Result<Option<Seal>> {
        let entries = self.directory.children_named(|name| name.parse::<u64>().is_ok()).await?;
        for file in entries.last().into_iter().chain(entries.first()) {
            if let Some(entry) = file.location.get_decoded().await?.filter(JournalEntry::is_seal) {
                return Ok(Some(Seal { entry, written: file.modified }));
            }
        }
        Ok(None)
    }

    /// Deletes all but the seal's fences.
    pub async fn delete_sealed(&self, seal: &Seal) -> Result<()> {
        self.entry(0).put(seal.entry.encode()).await?;
        self.directory.delete_children_except(&self.locations(seal.fences())).await
    }

    pub fn directory(&self) -> &Location {
        &self.directory
    }

    pub fn locations(&self, numbers: &BTreeSet<u64>) -> BTreeSet<Location> {
        numbers.iter().map(|&number| self.entry(number)).collect()
    }
}

impl Seal {
    pub fn fences(&self) -> &BTreeSet<u64> {
        &self.entry.fences
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{Numbered, writers};
    use crate::{Result, StorageError};

    fn is_fenced(result: Result<()>) -> bool {
        matches!(result, Err(StorageError::Fenced))
    }

    #[tokio::test]
    async fn of_a_seal_and_an_append_only_the_first_counts() {
        let directory = tempfile::tempdir().unwrap();
        let [writer, deleter] = writers(&directory);
        writer.append(&Numbered(0)).await.unwrap();
        assert!(is_fenced(deleter.seal(deleter.fences(&[]).await).await.map(drop)));
        assert!(deleter.find_seal().await.unwrap().is_none());

        deleter.catch_up(|Numbered(_)| ()).await.unwrap();
        deleter.seal(deleter.fences(&[0]).await).await.unwrap();
        assert!(is_fenced(writer.append(&Numbered(1)).await));
        assert_eq!(writer.find_seal().await.unwrap().unwrap().fences(), &[0, 1].into());
    }

    #[tokio::test]
    async fn whoever_read_part_of_a_deleted_journal_is_stopped_though_its_next_number_is_free() {
        let directory = tempfile::tempdir().unwrap();
        let [writer, standby, reader, deleter] = writers(&directory);
        for number in 0..3 {
            writer.append(&Numbered(number)).await.unwrap();
            if number == 0 {
                standby.catch_up(|Numbered(_)| ()).await.unwrap();
            } else if number == 1 {
                reader.catch_up(|Numbered(_)| ()).await.unwrap();
            }
        }
        deleter.catch_up(|Numbered(_)| ()).await.unwrap();
        deleter.delete_sealed(&deleter.seal(deleter.fences(&[0]).await).await.unwrap()).await.unwrap();
        assert_eq!(deleter.directory().children().await.unwrap().len(), 2);

        assert!(is_fenced(standby.append(&Numbered(1)).await));
        let refusal = reader.catch_up(|Numbered(_)| ()).await.unwrap_err();
        assert_eq!(refusal.to_string(), "there is no job 000000000001");
        deleter.directory().delete_tree().await.unwrap();
        assert!(is_fenced(writer.check_fence().await));
    }
}
