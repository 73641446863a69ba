//! The records that a job read per second, along the same time as its timeline.

use std::time::Duration;

use jetmill_protocol::{Rate, TaskKind, Throughput};

use super::axis::Axis;
use crate::text::{Length, PerSecond};

pub struct ThroughputChart {
    pub columns: Vec<Column>,
    pub ticks: Vec<(f32, String)>,
    /// In records per second.
    pub highest: f64,
    pub mean: Rate,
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
        let highest = throughput.rates().map(Rate::records).fold(0.0, f64::max);
        let height = |records: f64| (records / highest * 100.0) as f32;
        let bar = |kind, records, top| {
            (records > 0.0).then(|| Bar { kind, y: 100.0 - height(top), height: height(records) })
        };
        let start_of = |index: u64| Duration::from_millis(index * throughput.interval_millis);
        let place = |index| axis.place(Some(throughput.start + start_of(index))).min(100.0);
        let column = |(index, rate): (u64, Rate)| Column {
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
                "At {}: {}, and {}/s of input",
                start_of(index).brief(),
                rate.records().records_per_second(),
                rate.input()
            ),
        };
        let columns =
            (0..).zip(throughput.rates()).filter(|(_, rate)| rate.records() > 0.0).map(column).collect();
        Self { columns, ticks: axis.ticks(), highest, mean: throughput.mean_rate() }
    }
}
