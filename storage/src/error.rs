//! What can go wrong with storage, sorted by what the caller should do about it.

use std::io;

use jetmill_protocol::{AttemptId, DecodeError};
use object_store::client::HttpError;

use crate::{Location, s3};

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
            Err(error) => Self::Failed { location: location.clone(), cause: error.to_string() },
        }
    }

    pub(crate) fn object_store(location: &Location, error: object_store::Error) -> Self {
        // The layers above the root only repeat the location.
        let root = causes(&error).last().map(ToString::to_string).unwrap_or_default();
        let location = location.clone();
        match error {
            object_store::Error::NotFound { .. } if !root.contains("NoSuchBucket") => {
                Self::NotFound(location)
            }
            object_store::Error::Precondition { .. } => Self::Changed(location),
            _ if causes(&error).any(|cause| cause.is::<HttpError>()) => {
                Self::Failed { location, cause: format!("no answer from {}: {root}", s3::endpoint_name()) }
            }
            _ => Self::Failed { location, cause: without_s3_details(root) },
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

pub(crate) fn causes(
    error: &object_store::Error,
) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

/// Keeps the code and message of S3's XML. The rest can quote the request, with its session token.
fn without_s3_details(answer: String) -> String {
    let field = |name| Some(answer.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    match (field("Code"), field("Message")) {
        (Some(code), Some(message)) => format!("S3 answered {code}: {message}"),
        _ => answer,
    }
}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(StorageError::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_s3_error_does_not_quote_the_request() {
        let answer = "403 Forbidden: <Error><Code>SignatureDoesNotMatch</Code><Message>Check your key.</Message>\
                      <CanonicalRequest>x-amz-security-token:hush</CanonicalRequest></Error>";
        assert_eq!(without_s3_details(answer.into()), "S3 answered SignatureDoesNotMatch: Check your key.");
    }
}
