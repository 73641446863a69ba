//! End-to-end tests: the real binary, with real nats-server and MinIO on loopback.
//!
//! They are one executable, since each further one would cost another link. `scripts/test` installs what
//! they need.

mod harness;

mod cli;
mod commands;
mod commit;
mod containers;
mod core;
mod crash;
mod dashboard;
mod dedup;
mod engine;
mod example_pipelines;
mod formats;
mod hadoop;
mod housekeeping;
mod install;
mod loops;
mod models;
mod mrjob;
mod nats;
mod pipelines;
mod readiness;
mod redo;
mod releases;
mod s3;
mod services;
mod sharing;
mod stores;
mod up;
mod usage;
