//! The latest workers to have gone silent. A coordinator keeps one such list, and so does each job's history.

use std::collections::VecDeque;

use jetmill_protocol::{LostWorker, WorkerId};

/// Keeps the list small in a message, however many workers come and go.
const KEPT: usize = 50;

/// The latest comes first.
#[derive(Default)]
pub struct LostWorkers(VecDeque<LostWorker>);

impl LostWorkers {
    /// A worker that is listed already has its attempts added up.
    pub fn add(&mut self, lost: LostWorker) {
        if let Some(known) = self.0.iter_mut().find(|known| known.id == lost.id) {
            known.attempts += lost.attempts;
        } else {
            self.0.push_front(lost);
            self.0.truncate(KEPT);
        }
    }

    /// For a worker that has been heard from again.
    pub fn remove(&mut self, id: &WorkerId) {
        self.0.retain(|lost| lost.id != *id);
    }

    pub fn to_vec(&self) -> Vec<LostWorker> {
        self.0.iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use jetmill_protocol::Timestamp;

    use super::*;

    #[test]
    fn only_the_latest_are_kept_and_each_once() {
        let id = |number: u64| WorkerId(number.to_string().into());
        let mut workers = LostWorkers::default();
        for number in (0..1_000).chain([998]) {
            workers.add(LostWorker {
                id: id(number),
                pool: "p".into(),
                lost_at: Timestamp(number),
                attempts: 1,
            });
        }
        workers.remove(&id(999));
        let listed = workers.to_vec();
        assert_eq!((listed.len(), &listed[0].id, listed[0].attempts), (KEPT - 1, &id(998), 2));
    }
}
