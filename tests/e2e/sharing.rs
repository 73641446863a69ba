//! Jobs that share a cluster.
