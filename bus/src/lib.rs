//! How messages travel: NATS, or channels in one process.
