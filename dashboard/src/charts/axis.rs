//! The axis of time that runs across a chart.

use std::time::Duration;

use jetmill_protocol::Timestamp;

use crate::text::Length;

pub struct Axis {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Axis {
    fn millis(&self) -> u64 {
        (self.end.0 - self.start.0).max(1)
    }

    /// What has not ended reaches the right edge.
    pub fn place(&self, time: Option<Timestamp>) -> f32 {
        time.unwrap_or(self.end).since(self.start).as_millis() as f32 / self.millis() as f32 * 100.0
    }

    /// At most five, at round times, and none so far right that its label would be cut.
    pub fn ticks(&self) -> Vec<(f32, String)> {
        let units = [(1, 500), (1_000, 30), (60_000, 30), (3_600_000, 10), (86_400_000, 500)];
        let step = units
            .into_iter()
            .flat_map(|(unit, most)| {
                [1, 2, 5, 10, 20, 30, 50, 100, 200, 500]
                    .into_iter()
                    .filter(move |&n| n <= most)
                    .map(move |n| n * unit)
            })
            .find(|step| step * 5 >= self.millis())
            .unwrap_or(self.millis());
        (0..5)
            .map(|index| Duration::from_millis(index * step))
            .map(|time| {
                (self.place(Some(self.start + time)), if time.is_zero() { "0".into() } else { time.brief() })
            })
            .filter(|&(x, _)| x < 90.0)
            .collect()
    }
}
