//! Submitting and following jobs, the commands, and the Hadoop-compatible front.

pub mod advice;
mod blobs;
mod checks;
pub mod commands;
mod connector;
mod delivery;
mod error;
mod fetch;
pub mod hadoop;
mod hold;
mod identity;
mod input_lists;
mod job;
mod origin_records;
mod outputs;
mod pack;
mod progress;
mod report;
mod resume;
mod session;
mod standard_streams;
pub mod state_directory;
mod status_sections;
mod step_summaries;
mod submit;
mod table;
pub mod terminal;
mod upload;

pub use blobs::Blobs;
pub use connector::{Connector, Embed, Embedded, Purpose};
pub use error::{ClientError, Result};
pub use job::{CodeArgs, JobArgs};
pub use resume::{NewCode, ResumeFlags, warn_of_changed_code};
pub use session::Session;
pub use standard_streams::store_stdin;
pub use submit::Draft;
