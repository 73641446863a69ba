//! The commands that act on jobs. Results go to stdout, and everything else to stderr.

mod cache;
mod cache_why;
mod cat;
mod clean_up;
mod interrupts;
mod list;
mod logs;
mod run;
mod status;

pub use cache::CacheArgs;
pub use cat::{CatArgs, HeadArgs};
pub use clean_up::{DeleteArgs, GcArgs};
pub use interrupts::{INTERRUPTED, Interrupts};
pub use list::{JobsArgs, WorkersArgs};
pub use logs::LogsArgs;
pub use run::{Launch, OneJob, prints_every_status};
pub use status::StatusArgs;
