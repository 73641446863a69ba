//! Who submitted a job.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Keeps a page of jobs within one message.
const MAX_NAME_BYTES: usize = 64;

/// As the client gave it. Nothing checks it, and no task's result depends on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submitter {
    pub user: String,
    pub host: String,
}

impl Submitter {
    /// Long names are cut.
    pub fn new(user: &str, host: &str) -> Self {
        let cut = |name: &str| name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
        Self { user: cut(user), host: cut(host) }
    }
}

impl fmt::Display for Submitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.user, self.host)
    }
}
