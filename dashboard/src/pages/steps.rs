//! How far each step has come, and how long it has left.

use std::collections::BTreeMap;
use std::time::Duration;

use jetmill_config::StepIndex;
use jetmill_protocol::{
    AttemptState, AttemptStatus, JobState, JobStatus, StepStatus, TaskCounts, TaskKind, Timestamp,
};

use crate::source::Job;

/// Rates taken over less than this are noise.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(1);
/// Rates taken over a smaller part of a task than this are noise.
const SMALLEST_SAMPLE: f32 = 0.01;

pub struct Step<'a> {
    pub index: StepIndex,
    pub status: &'a StepStatus,
    /// Empty until the step is planned.
    pub stages: Vec<Stage>,
}

pub struct Stage {
    pub name: &'static str,
    pub counts: TaskCounts,
    pub time_left: Option<Duration>,
}

/// One for each node of the graph, so a loop is shown by its latest round. A job with no graph lists its steps.
pub fn steps(job: &Job) -> Vec<Step<'_>> {
    let step = |(index, status)| Step { index, status, stages: stages(job, index, status) };
    let JobStatus { graph, steps, .. } = &job.status;
    match graph.is_empty() {
        true => (0..).zip(steps).filter(|(_, status)| status.is_listed()).map(step).collect(),
        false => graph.iter().map(|node| (node.step, &steps[usize::from(node.step)])).map(step).collect(),
    }
}

fn stages(job: &Job, index: StepIndex, status: &StepStatus) -> Vec<Stage> {
    let stage = |(name, step, kind, counts): (_, StepIndex, TaskKind, TaskCounts)| {
        let ours = |attempt: &&AttemptStatus| attempt.id.task.step == step && attempt.id.task.kind == kind;
        let active = status.state == JobState::Running && counts.running > 0;
        let time_left =
            active.then(|| time_left(counts, job.attempts.iter().filter(ours), job.now)).flatten();
        Stage { name, counts, time_left }
    };
    let all = [
        ("map", index, TaskKind::Map, status.maps),
        ("merge", index, TaskKind::Merge, status.merges),
        ("reduce", index, TaskKind::Reduce, status.reduces),
        ("pack", status.pack_step.unwrap_or(index), TaskKind::Map, status.packs),
    ];
    all.into_iter().filter(|(.., counts)| counts.total > 0).map(stage).collect()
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
        .clone()
        .filter(|attempt| {
            attempt.state == AttemptState::Succeeded && (attempt.reused || attempt.id.epoch < epoch)
        })
        .count();
    let gained = counts.progress - for_free as f32 / counts.total as f32;
    // Progress is input read, which says nothing of how long a task goes on after reading it all.
    if elapsed < SHORTEST_SAMPLE || gained <= 0.0 || counts.progress >= 1.0 {
        return None;
    }
    let seconds = elapsed.as_secs_f32() * (1.0 - counts.progress) / gained;
    Duration::try_from_secs_f32(seconds.max(slowest_task(attempts, now)).round().max(1.0)).ok()
}

/// The seconds that the slowest running task still needs: the slots that others free cannot share its work.
fn slowest_task<'a>(attempts: impl Iterator<Item = &'a AttemptStatus>, now: Timestamp) -> f32 {
    let mut tasks = BTreeMap::new();
    for attempt in attempts {
        let age = now.since(attempt.started_at);
        if let Some(progress) = &attempt.progress
            && progress.fraction >= SMALLEST_SAMPLE
            && age >= SHORTEST_SAMPLE
        {
            let seconds = age.as_secs_f32() * (1.0 - progress.fraction) / progress.fraction;
            let soonest = tasks.entry(attempt.id.task).or_insert(seconds);
            *soonest = seconds.min(*soonest);
        }
    }
    tasks.into_values().fold(0.0, f32::max)
}

#[cfg(test)]
mod tests {
    use jetmill_protocol::Progress;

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
        assert_eq!(
            time_left(TaskCounts { progress: 1.0, ..counts }, attempts.iter(), Timestamp(100_000)),
            None
        );
    }

    #[test]
    fn a_stage_lasts_as_long_as_its_slowest_task() {
        let counts = TaskCounts { total: 10, progress: 0.91, ..TaskCounts::default() };
        let running = |since, fraction| AttemptStatus {
            state: AttemptState::Running,
            ended_at: None,
            progress: Some(Progress { fraction, ..Progress::default() }),
            ..succeeded(TaskKind::Reduce, 9, "a", since..since)
        };
        let left = |attempts: &[_]| time_left(counts, attempts.iter(), Timestamp(60_000));
        assert_eq!(left(&[running(0, 0.1)]), Some(Duration::from_secs(540)));
        // A backup that is faster decides.
        assert_eq!(left(&[running(0, 0.1), running(58_000, 0.1)]), Some(Duration::from_secs(18)));
    }
}
