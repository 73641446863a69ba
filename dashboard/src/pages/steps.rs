//! How far each step has come, and how long it has left.

use std::time::Duration;

use jetmill_protocol::{AttemptState, AttemptStatus, JobState, StepStatus, TaskCounts, TaskKind, Timestamp};

use crate::source::Job;

/// Rates taken over less than this are noise.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(1);

pub struct Step<'a> {
    pub status: &'a StepStatus,
    /// Empty until the step is planned.
    pub stages: Vec<Stage>,
}

pub struct Stage {
    pub kind: TaskKind,
    pub counts: TaskCounts,
    pub time_left: Option<Duration>,
}

pub fn steps(job: &Job) -> Vec<Step<'_>> {
    let step = |(index, status)| Step { status, stages: stages(job, index, status) };
    job.status.steps.iter().enumerate().map(step).collect()
}

fn stages(job: &Job, step: usize, status: &StepStatus) -> Vec<Stage> {
    let stage = |(kind, counts): (TaskKind, TaskCounts)| {
        let ours = |attempt: &&AttemptStatus| {
            usize::from(attempt.id.task.step) == step && attempt.id.task.kind == kind
        };
        let active = status.state == JobState::Running && counts.running > 0;
        let time_left =
            active.then(|| time_left(counts, job.attempts.iter().filter(ours), job.now)).flatten();
        Stage { kind, counts, time_left }
    };
    [(TaskKind::Map, status.maps), (TaskKind::Merge, status.merges), (TaskKind::Reduce, status.reduces)]
        .into_iter()
        .filter(|(_, counts)| counts.total > 0)
        .map(stage)
        .collect()
}

/// Goes by the pace since the job was last taken up, so that a night spent failed does not count.
fn time_left<'a>(
    counts: TaskCounts,
    attempts: impl Iterator<Item = &'a AttemptStatus> + Clone,
    now: Timestamp,
) -> Option<Duration> {
    let epoch = attempts.clone().map(|attempt| attempt.id.epoch).max()?;
    let elapsed = now.since(attempts.clone().find(|attempt| attempt.id.epoch == epoch)?.started_at);
    let for_free = attempts
        .filter(|attempt| {
            attempt.state == AttemptState::Succeeded && (attempt.reused || attempt.id.epoch < epoch)
        })
        .count();
    let gained = counts.progress - for_free as f32 / counts.total as f32;
    if elapsed < SHORTEST_SAMPLE || gained <= 0.0 {
        return None;
    }
    let seconds = elapsed.as_secs_f32() * (1.0 - counts.progress) / gained;
    Duration::try_from_secs_f32(seconds.round().max(1.0)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attempts::tests::succeeded;

    #[test]
    fn time_left_follows_the_pace_since_the_job_resumed() {
        let counts = TaskCounts { total: 4, progress: 0.5, ..TaskCounts::default() };
        let mut attempts =
            [succeeded(TaskKind::Map, 0, "a", 0..10), succeeded(TaskKind::Map, 1, "a", 90_000..99_000)];
        let left = |attempts: &[_], now| time_left(counts, attempts.iter(), Timestamp(now));
        assert_eq!(left(&attempts, 100_000), Some(Duration::from_secs(100)));

        attempts[1].id.epoch = 2;
        assert_eq!(left(&attempts, 100_000), Some(Duration::from_secs(20)));
        assert_eq!(left(&attempts, 90_100), None);
    }
}
