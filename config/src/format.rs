//! How files become records, and records become files.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InputFormat {}

impl InputFormat {
    pub(crate) fn capabilities(&self) -> Vec<&'static str> {
        Vec::new()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputFormat {}

impl OutputFormat {
    pub(crate) fn capabilities(&self) -> Vec<&'static str> {
        Vec::new()
    }
}
