//! The compose cluster, on a real Docker engine.
