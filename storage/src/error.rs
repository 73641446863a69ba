//! What can go wrong with storage, sorted by what the caller should do about it.

use std::io;

use jetmill_protocol::{AttemptId, DecodeError, JobId};
use object_store::client::HttpError;

use crate::Location;
use crate::remote::Remote;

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
    /// This process's user or credentials may not do that.
    #[error("{location}: {cause}")]
    Denied { location: Location, cause: String },
    /// The disk or the service failed, after any retries that could have helped.
    #[error("{location}: {cause}")]
    Failed { location: Location, cause: String },
    #[error("there is no job {0}")]
    NoSuchJob(JobId),
    #[error("another coordinator has taken the job over, or the job has been deleted")]
    Fenced,
    #[error("the output that these attempts staged is gone: {0:?}")]
    StagedFileLost(Vec<AttemptId>),
}

impl StorageError {
    pub(crate) fn io(location: &Location, error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(inner) => inner,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Self::NotFound(location.clone())
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Self::Denied { location: location.clone(), cause: error.to_string() }
            }
            Err(error) => Self::Failed { location: location.clone(), cause: error.to_string() },
        }
    }

    pub(crate) fn object_store(location: &Location, error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};
        // The layers above the root only repeat the location.
        let root = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        // A failed listing or bulk delete has no variant of its own, and shows its status only as text.
        let is_denied = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || ["status code: 401", "status code: 403"].iter().any(|status| root.contains(status));
        let is_missing = matches!(error, NotFound { .. })
            && !["NoSuchBucket", "ContainerNotFound"].iter().any(|code| root.contains(code));
        let cause = match location {
            Location::Disk(_) => root,
            Location::Bucket(address) if is_network_error(&error) => {
                let endpoint = Remote::new(address).map(|remote| remote.client.endpoint).unwrap_or_default();
                format!("no answer from {endpoint}: {root}")
            }
            Location::Bucket(address) => (address.service.explain)(root),
        };
        let location = location.clone();
        match error {
            _ if is_missing => Self::NotFound(location),
            _ if is_denied => Self::Denied { location, cause },
            Precondition { .. } => Self::Changed(location),
            _ => Self::Failed { location, cause },
        }
    }

    /// Whether the same call may work later, once a service is back or credentials are renewed.
    pub fn may_be_temporary(&self) -> bool {
        matches!(self, Self::Failed { .. } | Self::Denied { .. })
    }

    /// Whether every machine would meet this error: an object is gone, or is closed to valid credentials.
    /// A path may be missing or closed on one machine alone.
    pub fn holds_on_every_machine(&self) -> bool {
        match self {
            Self::NotFound(Location::Bucket(_)) => true,
            Self::Denied { location: Location::Bucket(address), cause } => {
                !(address.service.blames_credentials)(cause)
            }
            _ => false,
        }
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

/// Whether the request or its reply was lost on the way.
pub(crate) fn is_network_error(error: &object_store::Error) -> bool {
    causes(error).any(|cause| cause.is::<HttpError>())
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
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
