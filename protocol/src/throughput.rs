//! How much a job has read over time, in a fixed space however long it runs and however many tasks it has.

use std::time::Duration;

use jetmill_config::Size;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

const FIRST_INTERVAL_MILLIS: u64 = 10;
/// When a job outlasts this many intervals, they are joined in pairs.
const MAX_INTERVALS: u64 = 64;
/// A rate is taken over enough intervals to hold about this many records, since one more or less would be a spike.
const MIN_RECORDS_PER_RATE: u64 = 10;

/// As JSON this is public: fields are added, never changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Throughput {
    pub start: Timestamp,
    /// The last interval stops here, so it may be shorter than the others.
    pub end: Timestamp,
    pub interval_millis: u64,
    pub intervals: Vec<AmountRead>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AmountRead {
    /// Of the maps' input, as it is stored.
    pub input_bytes: u64,
    pub map_records: u64,
    pub reduce_records: u64,
}

/// Per second. A job that calls a model may read less than one record in that time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub input_bytes: f64,
    pub map_records: f64,
    pub reduce_records: f64,
}

impl Rate {
    pub fn records(self) -> f64 {
        self.map_records + self.reduce_records
    }

    /// Of the input, per second.
    pub fn input(self) -> Size {
        Size(self.input_bytes.round() as u64)
    }
}

impl AmountRead {
    fn rate_over(self, millis: u64) -> Rate {
        let rate = |amount: u64| amount as f64 * 1000.0 / millis.max(1) as f64;
        Rate {
            input_bytes: rate(self.input_bytes),
            map_records: rate(self.map_records),
            reduce_records: rate(self.reduce_records),
        }
    }

    fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input_bytes: operation(self.input_bytes, other.input_bytes),
            map_records: operation(self.map_records, other.map_records),
            reduce_records: operation(self.reduce_records, other.reduce_records),
        }
    }

    fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    /// Multiplies by `numerator / denominator`.
    fn scaled(self, numerator: u64, denominator: u64) -> Self {
        let scale = |amount| u128::from(amount) * u128::from(numerator) / u128::from(denominator.max(1));
        self.combine(self, |amount, _| scale(amount).try_into().unwrap_or(u64::MAX))
    }
}

impl Throughput {
    pub fn new(start: Timestamp) -> Self {
        Self { start, end: start, interval_millis: FIRST_INTERVAL_MILLIS, intervals: Vec::new() }
    }

    /// Spreads what an attempt has read evenly over the time that it ran.
    pub fn add(&mut self, from: Timestamp, to: Timestamp, amount: AmountRead) {
        let first = from.0.saturating_sub(self.start.0);
        let last = to.0.saturating_sub(self.start.0).max(first + 1);
        self.extend_to(Timestamp(self.start.0 + last));
        let mut added = AmountRead::default();
        for index in first / self.interval_millis..last.div_ceil(self.interval_millis) {
            // Running totals are rounded, and not shares, so that the shares add up to the whole.
            let until = ((index + 1) * self.interval_millis).min(last);
            let so_far = amount.scaled(until - first, last - first);
            let interval = &mut self.intervals[index as usize];
            *interval = interval.plus(so_far.combine(added, u64::saturating_sub));
            added = so_far;
        }
    }

    pub fn extend_to(&mut self, end: Timestamp) {
        self.end = self.end.max(end);
        let millis = self.end.0 - self.start.0;
        while millis.div_ceil(self.interval_millis) > MAX_INTERVALS {
            self.intervals = self.intervals.chunks(2).map(sum).collect();
            self.interval_millis *= 2;
        }
        self.intervals.resize(millis.div_ceil(self.interval_millis) as usize, AmountRead::default());
    }

    pub fn duration(&self) -> Duration {
        self.end.since(self.start)
    }

    /// What was read per second in each interval.
    pub fn rates(&self) -> impl Iterator<Item = Rate> {
        let (count, millis) = (self.intervals.len() as u64, self.duration().as_millis() as u64);
        let total = sum(&self.intervals);
        let records = total.map_records.saturating_add(total.reduce_records).max(1);
        let width = (count * MIN_RECORDS_PER_RATE).div_ceil(records).max(1);
        // The last group takes in what is left over, which may be as short as a millisecond.
        let last_group = (millis / (width * self.interval_millis)).saturating_sub(1);
        (0..count).map(move |index| {
            let group = (index / width).min(last_group);
            let (first, end) = (group * width, if group == last_group { count } else { (group + 1) * width });
            let length = millis.min(end * self.interval_millis) - first * self.interval_millis;
            sum(&self.intervals[first as usize..end as usize]).rate_over(length)
        })
    }

    /// What was read per second over the whole time.
    pub fn mean_rate(&self) -> Rate {
        sum(&self.intervals).rate_over(self.duration().as_millis() as u64)
    }
}

fn sum(amounts: &[AmountRead]) -> AmountRead {
    amounts.iter().copied().fold(AmountRead::default(), AmountRead::plus)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapped(map_records: u64) -> AmountRead {
        AmountRead { map_records, ..AmountRead::default() }
    }

    #[test]
    fn a_steady_attempt_has_one_rate_to_its_end() {
        let mut throughput = Throughput::new(Timestamp(1_000));
        throughput.add(Timestamp(1_010), Timestamp(1_035), mapped(50));
        assert_eq!(throughput.intervals, [0, 20, 20, 10].map(mapped));
        assert_eq!(throughput.rates().map(Rate::records).collect::<Vec<_>>(), [0.0, 2e3, 2e3, 2e3]);
    }

    #[test]
    fn a_slow_job_has_a_rate_above_zero() {
        let mut throughput = Throughput::new(Timestamp(0));
        throughput.add(Timestamp(0), Timestamp(4_000_000), mapped(1_000));
        assert_eq!(throughput.mean_rate().records(), 0.25);
        assert!(throughput.rates().all(|rate| (0.2..0.3).contains(&rate.records())));
    }

    #[test]
    fn a_few_records_make_no_spike() {
        for (millis, records) in [(901, 1), (3_841, 12)] {
            let mut throughput = Throughput::new(Timestamp(0));
            throughput.add(Timestamp(0), Timestamp(millis), mapped(records));
            assert!(throughput.rates().all(|rate| rate == throughput.mean_rate()));
        }
    }

    #[test]
    fn a_long_job_of_many_tasks_stays_small_and_loses_no_record() {
        let mut throughput = Throughput::new(Timestamp(5_000));
        // The first starts and ends before the job, as under a coordinator whose clock is behind.
        for task in 0..100_000 {
            throughput.add(
                Timestamp(task * 7_000),
                Timestamp(task * 7_000 + task % 3 * 9_999_999),
                mapped(7),
            );
        }
        assert!((33..=64).contains(&throughput.intervals.len()));
        assert_eq!(sum(&throughput.intervals), mapped(700_000));
    }
}
