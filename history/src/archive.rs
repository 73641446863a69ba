//! Reading any job's history from the store, without taking part in the job.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError};

use jetmill_config::JobSpec;
use jetmill_protocol::JobId;
use jetmill_storage::{Journal, Result, StorageError, Store};
use tokio::sync::Mutex;

use crate::JobHistory;
use crate::record::{Batch, Record};

/// How many histories stay in memory, so that reading one again costs only its new entries.
const KEPT: usize = 4;

type Slot = Arc<Mutex<Option<Replay>>>;

pub struct Archive {
    store: Store,
    /// The latest used comes last.
    recent: std::sync::Mutex<VecDeque<(JobId, Slot)>>,
}

impl Archive {
    pub fn new(store: Store) -> Self {
        Self { store, recent: <_>::default() }
    }

    /// Shows `look` the job as its journal has it now. `None` if no coordinator ever took such a job up, or it
    /// has been deleted.
    pub async fn read<T>(&self, job: JobId, look: impl FnOnce(&JobHistory) -> T) -> Result<Option<T>> {
        let slot = self.slot(job);
        let mut slot = slot.lock().await;
        if slot.is_none() {
            *slot = Replay::begin(&self.store, job).await?;
        }
        let Some(replay) = slot.as_mut() else { return Ok(None) };
        match replay.catch_up().await {
            Err(StorageError::NoSuchJob(_)) => return Ok(None),
            caught_up => caught_up?,
        }
        Ok((replay.history.epoch > 0).then(|| look(&replay.history)))
    }

    fn slot(&self, job: JobId) -> Slot {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.iter().position(|(id, _)| *id == job).and_then(|at| recent.remove(at));
        let slot = known.map(|(_, slot)| slot).unwrap_or_default();
        if recent.len() == KEPT {
            recent.pop_front();
        }
        recent.push_back((job, slot.clone()));
        slot
    }
}

/// A history, and the place in the journal up to which it is true.
pub struct Replay {
    pub history: JobHistory,
    pub journal: Journal,
    store: Store,
}

impl Replay {
    /// `None` if the store has no such job.
    pub async fn begin(store: &Store, job: JobId) -> Result<Option<Self>> {
        let Some(spec) = read_spec(store, job).await? else { return Ok(None) };
        let (history, journal) = (JobHistory::new(job, spec), Journal::new(store, job));
        Ok(Some(Self { history, journal, store: store.clone() }))
    }

    pub async fn catch_up(&mut self) -> Result<()> {
        let mut was_resumed = false;
        let replay = |batch: Batch| {
            was_resumed |= batch.records.iter().any(|(_, record)| *record == Record::Resumed);
            self.history.replay(&batch);
        };
        self.journal.catch_up(replay).await?;
        // `resume` may have changed the spec, though never its steps.
        if was_resumed
            && let Some(spec) = read_spec(&self.store, self.history.id).await?
            && spec.steps.len() == self.history.steps.len()
        {
            self.history.spec = spec.into();
        }
        Ok(())
    }
}

async fn read_spec(store: &Store, job: JobId) -> Result<Option<JobSpec>> {
    let Some(spec) = store.spec(job).get_decoded::<JobSpec>().await? else { return Ok(None) };
    spec.validate().map_err(|error| StorageError::Refused(error.to_string()))?;
    Ok(Some(spec))
}
