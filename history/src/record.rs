//! What a job's journal holds. Records state decisions, so an old journal means the same under new policies.

use jetmill_config::StepIndex;
use jetmill_protocol::{AttemptId, Failure, Format, JobError, Success, Timestamp, Usage, WorkerId};
use serde::{Deserialize, Serialize};

/// One journal entry: it is written whole or not at all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub records: Vec<(Timestamp, Record)>,
}

impl Format for Batch {
    const NAME: &'static str = "journal batch";
    /// Version 2 has more kinds of record.
    const VERSION: u8 = 2;

    fn version(&self) -> u8 {
        if self.records.iter().any(|(_, record)| matches!(record, Record::Skipped { .. })) { 2 } else { 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// A coordinator's first word on the job. Writing it fences off every earlier one.
    TakenUp {
        epoch: u32,
    },
    /// Reopens the job, and forgives the failures of its tasks.
    Resumed,
    /// An attempt began, or turned out to be running after all.
    Started {
        attempt: AttemptId,
        worker: WorkerId,
        backup: bool,
    },
    /// The attempt's product is its task's.
    Won {
        attempt: AttemptId,
        success: Box<Success>,
        logged: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    },
    /// The worker reported, and nothing that the attempt wrote will ever be read.
    Failed {
        attempt: AttemptId,
        failure: Box<Failure>,
        logged: bool,
        /// It counts toward the task's attempt limit.
        charged: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    },
    /// The coordinator stopped waiting for the attempt. Its worker may yet be heard from.
    Abandoned {
        attempt: AttemptId,
        failure: Box<Failure>,
        /// As of the last heartbeat.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
        /// It was stopped, as when a backup won, while its worker was silent but had not yet timed out.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_worker_silent: bool,
    },
    /// A winner's product is missing or damaged, so its task runs again.
    Withdrawn {
        attempt: AttemptId,
        cause: String,
    },
    /// How the finished maps' output reaches the reducers: directly, or through merges of this many maps.
    Arranged {
        step: StepIndex,
        maps_per_merge: Option<u32>,
    },
    /// The step's output is published.
    Committed {
        step: StepIndex,
    },
    /// A loop has ended before these steps' rounds. They count as committed, and have no output.
    Skipped {
        steps: Vec<StepIndex>,
    },
    Ended(Ending),
    /// The job can no longer be resumed, and what it kept for that is deleted.
    Expired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Failed(Box<JobError>),
    Cancelled,
}
