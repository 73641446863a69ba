//! Submitting and following jobs, the commands, and the Hadoop-compatible front.

mod blobs;
mod checks;
pub mod command_args;
mod error;
pub mod format_args;
pub mod hadoop;
mod session;
mod site;
mod submit;
pub mod terminal;

pub use blobs::Blobs;
pub use error::{ClientError, Result};
pub use session::Session;
pub use site::{Embed, Embedded, Purpose, Site};
pub use submit::Draft;
