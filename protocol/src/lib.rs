//! Ids and messages: plain data, shared by the coordinator, workers, clients and task processes.

mod attempt;
mod codec;
mod counters;
mod graph;
mod ids;
mod messages;
mod remedy;
mod status;
pub mod task;
mod throughput;
mod time;
mod usage;

pub use attempt::*;
pub use codec::{DecodeError, Format};
pub use counters::Counters;
pub use graph::{Rounds, StepNode, Wait};
pub use ids::*;
pub use messages::*;
pub use remedy::Remedy;
pub use status::*;
pub use throughput::{AmountRead, Rate, Throughput};
pub use time::Timestamp;
pub use usage::Usage;
