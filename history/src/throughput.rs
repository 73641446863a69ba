//! What counts toward a job's throughput: the input that its maps and reduces have read.

use jetmill_protocol::{AmountRead, AttemptId, Progress, Success, TaskId, TaskKind, Throughput, Timestamp};

use crate::JobHistory;

impl JobHistory {
    pub(super) fn add_to_throughput(&mut self, winner: AttemptId, success: &Success, at: Timestamp) {
        let count = |name| success.counters.get("jetmill", name).unwrap_or(0).max(0).unsigned_abs();
        let records = count("map_input_records").max(count("reduce_input_records"));
        let amount = self.amount_read(winner.task, count("input_bytes"), records).filter(|_| !success.reused);
        if let Some(throughput) = &mut self.throughput {
            throughput.add(self.attempts[&winner].started_at, at, amount.unwrap_or_default());
        }
    }

    /// With what the running attempts have read so far. `None` until the job has read something.
    pub(super) fn throughput_with<'a>(
        &self,
        running: impl Iterator<Item = (AttemptId, &'a Progress)>,
        now: Timestamp,
    ) -> Option<Throughput> {
        let mut throughput = self.throughput.clone()?;
        if self.ending.is_none() {
            throughput.extend_to(now);
        }
        for (attempt, progress) in running {
            if let Some(amount) = self.amount_read(attempt.task, progress.bytes_read, progress.records_read) {
                throughput.add(self.attempts[&attempt].started_at, now, amount);
            }
        }
        throughput.intervals.iter().any(|amount| *amount != AmountRead::default()).then_some(throughput)
    }

    fn amount_read(&self, task: TaskId, input_bytes: u64, records: u64) -> Option<AmountRead> {
        let is_pack = self.spec.owner_of(task.step) != task.step;
        match task.kind {
            TaskKind::Map if !is_pack => {
                Some(AmountRead { input_bytes, map_records: records, reduce_records: 0 })
            }
            TaskKind::Reduce => Some(AmountRead { reduce_records: records, ..AmountRead::default() }),
            // These read again what another task of the step has counted.
            TaskKind::Prepare | TaskKind::Map | TaskKind::Merge => None,
        }
    }
}
