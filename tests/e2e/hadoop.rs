//! The Hadoop-compatible front.
