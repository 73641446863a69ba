//! Deleting jobs, and the files that no job needs: `jetmill delete`, `jetmill gc` and retention.
//!
//! It all works on the store alone, so it needs no coordinator and is safe beside any number of them. It can be cut
//! off at any point, and a later run finishes the work.

mod blobs;
mod deletion;
mod folders;
mod gc;
mod report;
mod survey;

use std::time::Duration;

pub use deletion::{Deletion, Obstacle, Plan};
pub use gc::{Gc, Policy};
pub use report::{Event, Item, Subject, Totals};
pub use survey::{Readers, Survey};

/// How many jobs or files are looked at at once.
const CONCURRENCY: usize = 16;
/// A submission that has written nothing for this long is taken to be dead.
const ABANDONED_AFTER: Duration = Duration::from_hours(7 * 24);
