//! The coordinator: the one place where anything is decided.
//!
//! - [`record`] is what a job's journal holds, and [`history`] is the state that those records add up to.
//! - [`machine`] takes events and returns effects, with no I/O, clock or randomness of its own.
//! - `actor` connects it to a bus and a store.

mod actor;
mod archive;
pub mod history;
pub mod machine;
pub mod record;

pub use actor::{CoordinatorError, Mode, serve};
pub use archive::Archive;
pub use history::JobHistory;
