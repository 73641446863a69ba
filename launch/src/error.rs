//! Why a part of a cluster could not be started, or kept running.

use std::fmt::Display;

use jetmill_client::ClientError;

pub type Result<T> = std::result::Result<T, LaunchError>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct LaunchError(pub String);

impl LaunchError {
    /// For `map_err`. The message is "cannot ACTION: CAUSE".
    pub(crate) fn cannot<E: Display>(action: impl Display) -> impl Fn(E) -> Self {
        move |cause| Self(format!("cannot {action}: {cause}"))
    }

    /// Picks the cause out of what a program printed before it failed: jetmill's own error, or else the last lines.
    pub(crate) fn from_log(log: &str, if_silent: impl Display) -> Self {
        const LINES: usize = 3;
        let lines: Vec<_> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        Self(match lines.iter().rev().find_map(|line| line.strip_prefix("error: ")) {
            Some(error) => error.to_owned(),
            None if lines.is_empty() => if_silent.to_string(),
            None => lines[lines.len().saturating_sub(LINES)..].join("; "),
        })
    }
}

impl From<LaunchError> for ClientError {
    fn from(error: LaunchError) -> Self {
        Self::Refused(error.0)
    }
}
