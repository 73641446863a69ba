//! The commands that act on jobs. Results go to stdout, and everything else to stderr.

mod cache;
mod list;
mod logs;
mod run;

pub use cache::CacheArgs;
pub use list::{JobsArgs, WorkersArgs};
pub use logs::LogsArgs;
pub use run::{INTERRUPTED, Interrupts, Launch, OneJob};
