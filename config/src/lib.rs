//! Job specs and cluster settings: types, defaults and validation.

mod buckets;
mod column;
pub mod command;
pub mod dedup;
pub mod format;
mod gpus;
mod load;
mod repeat;
mod resources;
mod revision;
pub mod secrets;
pub mod settings;
mod size;
mod spec;
mod submitter;
mod validate;

pub use buckets::{StorageAccess, URL_KEY};
pub use gpus::Gpus;
pub use humantime::parse_duration;
pub use load::SettingsError;
pub use repeat::Loop;
pub use resources::Resources;
pub use revision::CodeUpdate;
pub use size::Size;
pub use spec::{
    BlobId, COPY, DEFAULT_POOL, FileKind, InputSpec, JobSpec, OutputSpec, Program, STORES, ShippedFile,
    StepIndex, StepSpec,
};
pub use submitter::Submitter;
pub use validate::{MAX_REDUCERS, MAX_STEPS, MIN_TASK_MEMORY, SpecError, check_name, nearest};
