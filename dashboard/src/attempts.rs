//! Filters, sorts and pages a job's attempts.

use std::cmp::Reverse;
use std::time::Duration;

use jetmill_config::StepIndex;
use jetmill_protocol::{AttemptState, AttemptStatus, TaskId, TaskKind, Timestamp, WorkerId};
use serde::{Deserialize, Serialize};

use crate::source::page_size;

/// As a query string, this is the same for the job's page and for the API.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub state: Option<AttemptState>,
    pub step: Option<StepIndex>,
    pub kind: Option<TaskKind>,
    pub task: Option<TaskId>,
    pub worker: Option<WorkerId>,
    pub sort: Option<Order>,
    pub offset: Option<u32>,
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Newest,
    Slowest,
    /// The highest peak first.
    Memory,
}

#[derive(Serialize)]
pub struct AttemptPage {
    pub attempts: Vec<AttemptStatus>,
    /// How many match, on all pages.
    pub total: u32,
}

impl Selection {
    pub fn admits(&self, attempt: &AttemptStatus) -> bool {
        let task = attempt.id.task;
        self.state.is_none_or(|state| state == attempt.state)
            && self.step.is_none_or(|step| step == task.step)
            && self.kind.is_none_or(|kind| kind == task.kind)
            && self.task.is_none_or(|wanted| wanted == task)
            && self.worker.as_ref().is_none_or(|worker| *worker == attempt.worker)
    }

    /// Takes the attempts in the order that they started.
    pub fn page(&self, attempts: &[AttemptStatus], now: Timestamp) -> AttemptPage {
        let mut matches: Vec<_> = attempts.iter().rev().filter(|attempt| self.admits(attempt)).collect();
        match self.sort.unwrap_or(Order::Newest) {
            Order::Newest => {}
            Order::Slowest => matches.sort_by_cached_key(|attempt| Reverse(duration(attempt, now))),
            Order::Memory => matches.sort_by_key(|attempt| Reverse(attempt.usage.map(|it| it.peak_memory))),
        }
        let (offset, limit) = (self.offset.unwrap_or(0) as usize, page_size(self.limit) as usize);
        let attempts = matches.iter().skip(offset).take(limit).map(|&attempt| attempt.clone()).collect();
        AttemptPage { attempts, total: matches.len() as u32 }
    }
}

pub fn duration(attempt: &AttemptStatus, now: Timestamp) -> Duration {
    attempt.ended_at.unwrap_or(now).since(attempt.started_at)
}

/// Its split or partition, from whichever report names it.
pub fn input(attempt: &AttemptStatus) -> &str {
    let profile = attempt.profile.as_ref().map(|profile| profile.input.as_str());
    let progress = attempt.progress.as_ref().map(|progress| progress.input.as_str());
    profile.or(progress).or_else(|| attempt.failure.as_ref()?.input.as_deref()).unwrap_or_default()
}

pub fn status_text(attempt: &AttemptStatus) -> &str {
    let profile = attempt.profile.as_ref().map(|profile| profile.status.as_str());
    profile.or(attempt.progress.as_ref().map(|progress| progress.status.as_str())).unwrap_or_default()
}

#[cfg(test)]
pub mod tests {
    use std::ops::Range;

    use jetmill_protocol::AttemptId;

    use super::*;

    pub fn succeeded(kind: TaskKind, index: u32, worker: &str, millis: Range<u64>) -> AttemptStatus {
        AttemptStatus {
            id: AttemptId { task: TaskId { step: 0, kind, index }, epoch: 1, number: 0 },
            worker: WorkerId(worker.into()),
            state: AttemptState::Succeeded,
            backup: false,
            reused: false,
            started_at: Timestamp(millis.start),
            ended_at: Some(Timestamp(millis.end)),
            logged: false,
            progress: None,
            profile: None,
            failure: None,
            usage: None,
        }
    }

    #[test]
    fn attempts_are_filtered_then_sorted_then_paged() {
        let attempts = [
            succeeded(TaskKind::Map, 0, "a", 0..50),
            succeeded(TaskKind::Map, 1, "b", 1..99),
            succeeded(TaskKind::Map, 2, "a", 2..10),
            AttemptStatus { ended_at: None, ..succeeded(TaskKind::Reduce, 3, "a", 70..70) },
        ];
        let select = |query| {
            let page =
                serde_urlencoded::from_str::<Selection>(query).unwrap().page(&attempts, Timestamp(100));
            (page.attempts.iter().map(|attempt| attempt.id.task.index).collect::<Vec<_>>(), page.total)
        };
        assert_eq!(select(""), (vec![3, 2, 1, 0], 4));
        assert_eq!(select("worker=a&sort=slowest"), (vec![0, 3, 2], 3));
        assert_eq!(select("kind=map&offset=1&limit=1"), (vec![1], 3));
        assert_eq!(select("task=s0-map-00002"), (vec![2], 1));
        assert_eq!(select("state=lost"), (vec![], 0));
    }
}
