//! Starts the processes of a cluster, keeps them running, and ends them: NATS on this machine, and workers here,
//! over SSH and through Slurm.
//!
//! Every process is told how to join by a [`Connection`], so no secret is ever on a command line.

mod child;
mod connection;
mod directory;
mod error;
mod nats;
mod pipe;
pub mod slurm;
pub mod ssh;

pub use child::{Jetmill, keep_running};
pub use connection::{Connection, STDIN};
pub use directory::ClusterDirectory;
pub use error::{LaunchError, Result};
pub use nats::{Listen, NatsServer};
pub use pipe::{DRAIN, Machine, READY, ThisMachine, keep_worker};
