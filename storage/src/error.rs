//! What can go wrong with storage, sorted by what the caller should do about it.

use std::io;

use jetmill_protocol::{AttemptId, DecodeError};

use crate::Location;

pub type Result<T> = std::result::Result<T, StorageError>;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    /// What the user asked for cannot be done, and trying again will not help.
    #[error("{0}")]
    Refused(String),
    #[error("{0} does not exist")]
    NotFound(Location),
    #[error("{0} changed while the job was running")]
    Changed(Location),
    #[error("{location}: {cause}")]
    Unreadable { location: Location, cause: DecodeError },
    /// The disk or the service failed, after any retries that could have helped.
    #[error("{location}: {cause}")]
    Failed { location: Location, cause: String },
    #[error("another coordinator has taken the job over")]
    Fenced,
    #[error("the output that attempt {0} staged is gone")]
    StagedFileLost(AttemptId),
}

impl StorageError {
    pub(crate) fn io(location: &Location, error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(inner) => inner,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Self::NotFound(location.clone())
            }
            Err(error) => Self::Failed { location: location.clone(), cause: error.to_string() },
        }
    }

    pub(crate) fn object_store(location: &Location, error: object_store::Error) -> Self {
        let mut cause = error.to_string();
        match error {
            object_store::Error::NotFound { .. } if !cause.contains("NoSuchBucket") => {
                return Self::NotFound(location.clone());
            }
            object_store::Error::Precondition { .. } => return Self::Changed(location.clone()),
            _ => {}
        }
        // "Connection refused" and its like lie at the bottom of the chain, which the message leaves out.
        let root = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        if !cause.contains(&root) {
            cause = format!("{cause}: {root}");
        }
        Self::Failed { location: location.clone(), cause }
    }

    /// The storage error behind a failed `Read` or `Write`, if that is what it was.
    pub fn inside(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

impl From<StorageError> for io::Error {
    fn from(error: StorageError) -> Self {
        Self::other(error)
    }
}

pub(crate) fn causes(
    error: &object_store::Error,
) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(StorageError::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
