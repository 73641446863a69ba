//! The one error type of a task, and what the cluster should do about each kind.

use std::{fmt, io};

use jetmill_protocol::{DecodeError, Remedy};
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
    kind: ErrorKind,
    remedy: Option<Remedy>,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Another attempt may succeed.
    Transient,
    /// Another attempt would fail the same way.
    Permanent,
    /// One record is not of the type the mapper asked for. Reading can go on after it.
    BadRecord,
    /// An input file is truncated or damaged.
    Corrupt,
    /// The plan cut a file where it cannot be read apart, so the step must be planned again.
    Miscut,
    /// The job cannot start as it was given.
    Refused,
    /// This worker's disk or its way to the store failed.
    Worker,
    /// The shuffle object at this place in the task's list of sources is missing or damaged.
    SourceLost(usize),
}

impl Error {
    /// An error that fails this attempt. The task is tried again, up to `--max-attempts` times.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of(ErrorKind::Transient, message)
    }

    /// An error that fails the job at once, because trying again would not help.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::of(ErrorKind::Permanent, message)
    }

    /// Says what was being done: the message becomes `context: message`.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {self}");
        self
    }
}

/// How jetmill's own layers make and tell apart the kinds of error. It is a trait so that jobs do not see it.
pub trait ErrorExt {
    fn of(kind: ErrorKind, message: impl fmt::Display) -> Self;

    /// The job cannot start as it was given.
    fn refused(message: impl fmt::Display) -> Self;

    /// The worker is at fault, and another may do better.
    fn worker(message: impl fmt::Display) -> Self;

    fn kind(&self) -> ErrorKind;

    /// Says what the job's owner can do about it, unless a layer that is nearer to the cause has said so.
    #[must_use]
    fn calling_for(self, remedy: Remedy) -> Self;

    fn remedy(&self) -> Option<Remedy>;

    /// Wraps the error for a `Read` or a `Write`. Converting it back restores the kind.
    fn into_io(self) -> io::Error;

    /// Whether `error` came from [`into_io`](Self::into_io), and so already says what went wrong.
    fn is_carried_by(error: &io::Error) -> bool;
}

#[doc(hidden)]
impl ErrorExt for Error {
    #[cold]
    fn of(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Inner { kind, remedy: None, message: message.to_string() }))
    }

    fn refused(message: impl fmt::Display) -> Self {
        Self::of(ErrorKind::Refused, message)
    }

    fn worker(message: impl fmt::Display) -> Self {
        Self::of(ErrorKind::Worker, message)
    }

    #[inline]
    fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    fn calling_for(mut self, remedy: Remedy) -> Self {
        self.0.remedy.get_or_insert(remedy);
        self
    }

    fn remedy(&self) -> Option<Remedy> {
        self.0.remedy
    }

    fn into_io(self) -> io::Error {
        io::Error::other(Carried(self))
    }

    fn is_carried_by(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|inner| inner.is::<Carried>())
    }
}

/// An [`Error`] inside an `io::Error`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Carried(Error);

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
        let (kind, remedy) = meaning_of(&error);
        Self(Box::new(Inner { kind, remedy, message }))
    }
}

/// An error keeps its meaning when it comes through a `Read`, a `Write` or the job's own code.
fn meaning_of(error: &(dyn std::error::Error + 'static)) -> (ErrorKind, Option<Remedy>) {
    let causes = std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>() {
        // `io::Error::source` would skip the error that it wraps.
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    });
    if let Some(Carried(error)) = causes.clone().find_map(|error| error.downcast_ref()) {
        return (error.kind(), error.remedy());
    }
    match causes.clone().find_map(|error| error.downcast_ref()) {
        None => (ErrorKind::Transient, None),
        Some(StorageError::Refused(_)) => (ErrorKind::Refused, None),
        // During an upgrade, a newer worker can read it.
        Some(StorageError::Unreadable { cause: DecodeError::TooNew { .. }, .. }) => (ErrorKind::Worker, None),
        Some(StorageError::Changed(_) | StorageError::Unreadable { .. }) => {
            (ErrorKind::Permanent, Some(Remedy::RunAgain))
        }
        Some(_) => (ErrorKind::Worker, None),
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

#[cfg(test)]
mod tests {
    use jetmill_storage::Location;

    use super::*;

    #[test]
    fn a_format_that_is_too_new_is_the_workers_fault_and_not_the_jobs() {
        let meaning =
            |cause| meaning_of(&StorageError::Unreadable { location: Location::Disk("plan".into()), cause });
        assert_eq!(
            meaning(DecodeError::TooNew { name: "plan", found: 9, supported: 2 }),
            (ErrorKind::Worker, None)
        );
        let malformed = DecodeError::Malformed { name: "plan", cause: String::new() };
        assert_eq!(meaning(malformed), (ErrorKind::Permanent, Some(Remedy::RunAgain)));
    }
}
