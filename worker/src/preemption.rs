//! Keeps the signal that stops a worker from counting against the tasks that it also hit.
//!
//! Slurm and systemd signal every process, in any order, so a command may die before the worker has heard
//! anything. A failure is therefore held back for a moment, and is free if the worker is by then stopping.
//! A command that signals only itself leaves the worker running, and so is charged as usual.

use std::time::Duration;

use jetmill_processes::STOP_SIGNALS;
use jetmill_protocol::{Counters, Failure, FailureKind, Success};
use tokio::time::timeout;

/// Any failure may be a signal's doing, since a command can turn one into an exit status of its choice.
const SHORT_WAIT: Duration = Duration::from_millis(250);
/// For a failure that names a stop signal.
const LONG_WAIT: Duration = Duration::from_secs(2);
/// A shell exits with this plus the number of the signal that killed its command.
const SHELL_SIGNAL_BASE: i32 = 128;

/// Hands the task back if `result` may be a signal's doing, and `stopping` completes in time to explain it.
pub async fn hand_back_if_hit(
    result: Result<Box<Success>, Failure>,
    stopping: impl Future<Output = ()>,
) -> Result<Box<Success>, Failure> {
    let Some(wait) = wait_for_signal(&result) else { return result };
    if timeout(wait, stopping).await.is_err() {
        return result;
    }
    let cause = result.map_or_else(|failure| failure.message, |_| "it set records aside".to_owned());
    Err(Failure::new(FailureKind::Stopped, format!("the attempt was being stopped when it ended: {cause}")))
}

/// `None` if no signal could have led to this result.
fn wait_for_signal(result: &Result<Box<Success>, Failure>) -> Option<Duration> {
    let failure = match result {
        Err(failure) => failure,
        // A signal that killed a trial could have put the blame on a good record.
        Ok(success) => {
            let (group, name) = Counters::BAD_RECORDS;
            return (success.counters.get(group, name)? > 0).then_some(SHORT_WAIT);
        }
    };
    match failure.kind {
        FailureKind::Stopped | FailureKind::Refused | FailureKind::SourceLost { .. } => None,
        _ if names_stop_signal(&failure.message) => Some(LONG_WAIT),
        _ => Some(SHORT_WAIT),
    }
}

fn names_stop_signal(message: &str) -> bool {
    STOP_SIGNALS.iter().any(|(number, name)| {
        message.contains(name) || message.contains(&format!("status {}", SHELL_SIGNAL_BASE + number))
    })
}

#[cfg(test)]
mod tests {
    use jetmill_protocol::Product;

    use super::*;

    #[tokio::test]
    async fn a_stopping_worker_keeps_a_success_only_if_no_record_was_set_aside() {
        for (bad_records, expected) in [(0, None), (1, Some(FailureKind::Stopped))] {
            let (product, mut counters) = (Product::Files(Vec::new()), Counters::default());
            counters.add(Counters::BAD_RECORDS.0, Counters::BAD_RECORDS.1, bad_records);
            let success = Success {
                product,
                counters,
                profile: Default::default(),
                reused: false,
                peak_shows_need: true,
            };
            let result = hand_back_if_hit(Ok(success.into()), async {}).await;
            assert_eq!(result.err().map(|failure| failure.kind), expected);
        }
    }
}
