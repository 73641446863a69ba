//! The Hadoop-compatible front.

mod conformance;
mod fs;
mod streaming;
