//! Why a command stopped, sorted by the exit code that it earns.

use std::io;

use jetmill_config::SpecError;
use jetmill_storage::StorageError;

pub type Result<T> = std::result::Result<T, ClientError>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// What was asked for was not begun.
    #[error("{0}")]
    Refused(String),
    /// It was begun, and could not be finished.
    #[error("{0}")]
    Failed(String),
    /// Whoever read stdout has seen enough, which is no fault.
    #[error("stdout was closed")]
    PipeClosed,
}

impl ClientError {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::PipeClosed => 0,
            Self::Failed(_) => 1,
            Self::Refused(_) => 2,
        }
    }

    /// The same error, for when no job has been started.
    #[must_use]
    pub fn into_refusal(self) -> Self {
        match self {
            Self::Failed(message) => Self::Refused(message),
            other => other,
        }
    }
}

impl From<StorageError> for ClientError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Refused(message) => Self::Refused(message),
            error => Self::Failed(error.to_string()),
        }
    }
}

impl From<SpecError> for ClientError {
    fn from(error: SpecError) -> Self {
        Self::Refused(error.0)
    }
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::Failed(error.to_string()),
        }
    }
}
