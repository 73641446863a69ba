//! Why a command stopped, with one variant for each exit code.

use std::io;

use jetmill_config::SpecError;
use jetmill_storage::StorageError;

pub type Result<T> = std::result::Result<T, ClientError>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The request was turned down, and nothing was started.
    #[error("{0}")]
    Refused(String),
    /// The work was started, and could not be finished.
    #[error("{0}")]
    Failed(String),
    /// The reader of stdout has gone, as `head` does. That is not a failure.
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

    /// Turns a failure into a refusal, for use before any job has been started.
    #[must_use]
    pub fn into_refusal(self) -> Self {
        match self {
            Self::Failed(message) => Self::Refused(message),
            other => other,
        }
    }
}

pub(crate) fn refusal(message: impl Into<String>) -> ClientError {
    ClientError::Refused(message.into())
}

impl From<StorageError> for ClientError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Refused(message) => Self::Refused(message),
            StorageError::NoSuchJob(_) => Self::Refused(error.to_string()),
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
