//! The journal as log lines, so that what happened to any job or task can be read back.

use jetmill_history::{Batch, Ending, Record};
use jetmill_protocol::{FailureKind, JobId};
use tracing::{debug, info, warn};

use super::Mode;

pub(super) fn records(job: JobId, batch: &Batch, mode: &Mode) {
    for (_, record) in &batch.records {
        match mode {
            Mode::Cluster(_) => line(job, record),
            // An embedded run already shows the job's progress and its end on the same terminal.
            Mode::Embedded => debug!(%job, ?record),
        }
    }
}

fn line(job: JobId, record: &Record) {
    match record {
        Record::TakenUp { epoch } => info!(%job, epoch, "job taken up"),
        Record::Resumed => info!(%job, "job resumed"),
        Record::Started { attempt, worker, backup } => {
            debug!(%job, task = %attempt.task, %attempt, %worker, backup, "attempt started");
        }
        Record::Won { attempt, .. } => debug!(%job, task = %attempt.task, %attempt, "attempt succeeded"),
        Record::Failed { attempt, failure, .. } | Record::Abandoned { attempt, failure, .. } => {
            let (task, cause) = (attempt.task, &failure.message);
            match failure.kind {
                FailureKind::Stopped => debug!(%job, %task, %attempt, cause, "attempt stopped"),
                FailureKind::Lost => warn!(%job, %task, %attempt, cause, "attempt lost"),
                _ => warn!(%job, %task, %attempt, cause, "attempt failed"),
            }
        }
        Record::Withdrawn { attempt, cause } => {
            warn!(%job, task = %attempt.task, %attempt, cause, "output lost, so the task runs again");
        }
        Record::Arranged { step, maps_per_merge } => debug!(%job, step, maps_per_merge, "maps finished"),
        Record::Committed { step } => info!(%job, step, "step committed"),
        Record::Skipped { steps } => info!(%job, skipped = steps.len(), "loop ended"),
        Record::Ended(Ending::Succeeded) => info!(%job, "job succeeded"),
        Record::Ended(Ending::Failed(error)) => warn!(%job, cause = error.message, "job failed"),
        Record::Ended(Ending::Cancelled) => info!(%job, "job cancelled"),
        Record::Expired => info!(%job, "job expired"),
    }
}
