//! What all of a machine's jobs share: the time, the workers, and the effects of the event at hand.

use std::collections::BTreeMap;
use std::time::Duration;

use jetmill_config::StepIndex;
use jetmill_history::{Ending, Record};
use jetmill_protocol::{ClusterTotals, FailureKind, JobId, Response, Timestamp, WorkerId};

use super::io::{Effect, RequestId};
use super::workers::Workers;

pub(super) struct Context {
    pub now: Timestamp,
    pub timing: Timing,
    pub workers: Workers,
    /// By pool.
    pub reservations: BTreeMap<String, Reservation>,
    pub queue_error: Option<String>,
    pub autoscaled_pool: Option<String>,
    pub totals: ClusterTotals,
    pub effects: Vec<Effect>,
}

pub(super) struct Timing {
    pub worker_timeout: Duration,
    pub backup_after: Duration,
    pub lock_renewal: Duration,
}

/// A worker that takes no other job's tasks, or a stream of small ones would never leave room for a large one.
pub(super) struct Reservation {
    pub job: JobId,
    pub step: StepIndex,
    pub worker: WorkerId,
}

impl Context {
    pub fn autoscales(&self, pool: &str) -> bool {
        self.autoscaled_pool.as_deref() == Some(pool)
    }

    pub fn reply(&mut self, request: RequestId, response: Response) {
        self.effects.push(Effect::Reply(request, response));
    }

    pub fn count(&mut self, record: &Record) {
        let totals = &mut self.totals;
        let total = match record {
            Record::Started { .. } => &mut totals.attempts_started,
            Record::Won { .. } => &mut totals.attempts_succeeded,
            Record::Failed { failure, .. } | Record::Abandoned { failure, .. } => match failure.kind {
                FailureKind::Stopped => return,
                FailureKind::Lost => &mut totals.attempts_lost,
                _ => &mut totals.attempts_failed,
            },
            Record::Ended(Ending::Succeeded) => &mut totals.jobs_succeeded,
            Record::Ended(Ending::Failed(_)) => &mut totals.jobs_failed,
            Record::Ended(Ending::Cancelled) => &mut totals.jobs_cancelled,
            _ => return,
        };
        *total += 1;
    }
}
