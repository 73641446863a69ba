//! Steps whose map and reduce are commands that read and write lines.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandSpec {
    pub map: Option<String>,
    pub combine: Option<String>,
    pub reduce: Option<String>,
}
