//! What is remembered of one attempt.

use std::collections::HashMap;

use jetmill_protocol::{
    AttemptId, AttemptState, AttemptStatus, Failure, FailureKind, Profile, Success, Timestamp, Usage,
    WorkerId,
};

pub struct AttemptHistory {
    pub worker: WorkerId,
    pub state: AttemptState,
    pub started_at: Timestamp,
    /// Its worker has said how it ended, which is final.
    pub reported: bool,
    pub logged: bool,
    pub reused: bool,
    pub profile: Option<Box<Profile>>,
    pub failure: Option<Box<Failure>>,
    pub usage: Option<Usage>,
    backup: bool,
    ended_at: Option<Timestamp>,
}

impl AttemptHistory {
    pub(super) fn new(worker: WorkerId, backup: bool, at: Timestamp) -> Self {
        Self {
            worker,
            state: AttemptState::Running,
            started_at: at,
            reported: false,
            logged: false,
            reused: false,
            profile: None,
            failure: None,
            usage: None,
            backup,
            ended_at: None,
        }
    }

    pub(super) fn revive(&mut self) {
        (self.state, self.ended_at, self.failure) = (AttemptState::Running, None, None);
    }

    pub(super) fn succeed(&mut self, at: Timestamp, success: &Success, logged: bool) {
        (self.state, self.ended_at, self.failure) = (AttemptState::Succeeded, Some(at), None);
        (self.reported, self.logged, self.reused) = (true, logged, success.reused);
        self.profile = Some(Box::new(success.profile.clone()));
    }

    pub(super) fn fail(&mut self, at: Timestamp, failure: &Failure) {
        // The coordinator's reason for stopping it says more than the worker's word that it has stopped.
        if failure.kind == FailureKind::Stopped && self.failure.is_some() {
            return;
        }
        self.state = match failure.kind {
            FailureKind::Stopped => AttemptState::Stopped,
            FailureKind::Lost => AttemptState::Lost,
            _ => AttemptState::Failed,
        };
        self.ended_at.get_or_insert(at);
        self.failure = Some(Box::new(failure.clone()));
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, AttemptState::Failed | AttemptState::Lost)
    }

    pub(super) fn status(&self, id: AttemptId) -> AttemptStatus {
        AttemptStatus {
            id,
            worker: self.worker.clone(),
            state: self.state,
            backup: self.backup,
            reused: self.reused,
            started_at: self.started_at,
            ended_at: self.ended_at,
            logged: self.logged,
            progress: None,
            profile: self.profile.as_deref().cloned(),
            failure: self.failure.as_deref().cloned(),
            usage: self.usage,
        }
    }
}

/// Joins the `journalled` attempts with the `running` ones that a coordinator lists, in the order that they started.
/// The journal has no progress, and may not yet have the newest attempts.
pub fn join_attempts(mut journalled: Vec<AttemptStatus>, running: Vec<AttemptStatus>) -> Vec<AttemptStatus> {
    let mut running: HashMap<_, _> = running.into_iter().map(|attempt| (attempt.id, attempt)).collect();
    if !running.is_empty() {
        for attempt in &mut journalled {
            if let Some(live) = running.remove(&attempt.id)
                && attempt.state == AttemptState::Running
            {
                *attempt = live;
            }
        }
    }
    journalled.extend(running.into_values());
    journalled.sort_by_cached_key(|attempt| (attempt.started_at, attempt.id));
    journalled
}
