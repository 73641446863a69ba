//! The geometry of the charts. Each has a bounded number of shapes, however large the job.
//!
//! Positions across are percentages, so that a chart fits any screen without stretching its text.

mod axis;
pub mod graph;
pub mod partitions;
pub mod throughput;
pub mod timeline;
