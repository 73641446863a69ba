//! The one error type of a task, and what the cluster should do about each kind.

use std::{fmt, io};

use jetmill_storage::StorageError;

/// A result whose error ends the attempt.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an attempt cannot go on. Any standard error converts to it with `?`.
///
/// It does not implement [`std::error::Error`] itself, which is what lets that conversion exist.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Another attempt may succeed.
    Transient,
    /// Another attempt would fail the same way.
    Permanent,
    /// One record is not of the type the mapper asked for. Reading can go on after it.
    BadRecord,
    /// The job cannot start as it was given.
    Refused,
    /// This worker's disk or its way to the store failed.
    Worker,
    /// The shuffle object at this place in the task's list of sources is missing or damaged.
    Lost(usize),
}

impl Error {
    /// An error that fails this attempt. The task is tried again, up to `--max-attempts` times.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of(Kind::Transient, message)
    }

    /// An error that fails the job at once, because trying again would not help.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::of(Kind::Permanent, message)
    }

    /// Says what was being done: the message becomes `context: message`.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self::of(self.kind(), format_args!("{context}: {self}"))
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::of(Kind::Refused, message)
    }

    pub(crate) fn worker(message: impl fmt::Display) -> Self {
        Self::of(Kind::Worker, message)
    }

    #[cold]
    pub(crate) fn of(kind: Kind, message: impl fmt::Display) -> Self {
        Self(Box::new(Inner { kind, message: message.to_string() }))
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    #[cold]
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            // Many errors already quote their cause.
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::of(kind_of(&error), message)
    }
}

/// A storage error keeps its meaning when it comes through a `Read`, a `Write` or the job's own code.
fn kind_of(error: &(dyn std::error::Error + 'static)) -> Kind {
    let storage = std::iter::successors(Some(error), |error| error.source()).find_map(|error| {
        error.downcast_ref().or_else(|| StorageError::inside(error.downcast_ref::<io::Error>()?))
    });
    match storage {
        None => Kind::Transient,
        Some(StorageError::Refused(_)) => Kind::Refused,
        Some(StorageError::Changed(_) | StorageError::Unreadable { .. }) => Kind::Permanent,
        Some(_) => Kind::Worker,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
