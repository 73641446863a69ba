//! The records that a job read per second, along the same time as its timeline.

use std::time::Duration;

use jetmill_config::Size;
use jetmill_protocol::{AmountRead, TaskKind, Throughput};

use super::axis::Axis;
use crate::text::{Length, Number};

pub struct ThroughputChart {
    pub columns: Vec<Column>,
    pub ticks: Vec<(f32, String)>,
    /// In records per second.
    pub highest: u64,
    pub mean: u64,
    pub mean_input: Size,
}

/// One interval. Positions and lengths are percentages.
pub struct Column {
    pub x: f32,
    pub width: f32,
    pub bars: Vec<Bar>,
    pub title: String,
}

pub struct Bar {
    pub kind: TaskKind,
    /// From the top.
    pub y: f32,
    pub height: f32,
}

impl ThroughputChart {
    pub fn new(throughput: &Throughput) -> Self {
        let axis = Axis { start: throughput.start, end: throughput.end };
        let highest = throughput.rates().map(AmountRead::records).max().unwrap_or(0);
        let height = |records: u64| records as f32 / highest as f32 * 100.0;
        let bar = |kind, records, top| {
            (records > 0).then(|| Bar { kind, y: 100.0 - height(top), height: height(records) })
        };
        let start_of = |index: u64| Duration::from_millis(index * throughput.interval_millis);
        let place = |index| axis.place(Some(throughput.start + start_of(index))).min(100.0);
        let column = |(index, rate): (u64, AmountRead)| Column {
            x: place(index),
            width: place(index + 1) - place(index),
            // The reduces' records stand on the maps'.
            bars: [
                bar(TaskKind::Map, rate.map_records, rate.map_records),
                bar(TaskKind::Reduce, rate.reduce_records, rate.records()),
            ]
            .into_iter()
            .flatten()
            .collect(),
            title: format!(
                "At {}: {} records/s, and {}/s of input",
                start_of(index).brief(),
                rate.records().grouped(),
                Size(rate.input_bytes)
            ),
        };
        let columns =
            (0..).zip(throughput.rates()).filter(|(_, rate)| rate.records() > 0).map(column).collect();
        let mean = throughput.mean_rate();
        Self {
            columns,
            ticks: axis.ticks(),
            highest,
            mean: mean.records(),
            mean_input: Size(mean.input_bytes),
        }
    }
}
