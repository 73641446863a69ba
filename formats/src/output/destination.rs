//! Where an attempt's output goes, and the names of its files.

use std::collections::BTreeMap;
use std::sync::Arc;

use jetmill_columns::Hints;
use jetmill_config::Size;
use jetmill_config::format::{Column, Compression, OutputFormat};
use jetmill_protocol::AttemptId;
use jetmill_record::{Error, Result};
use serde::{Deserialize, Serialize};

use super::compression::Compressor;
use crate::FormatContext;

/// Lines are handed to the file once there are this many bytes of them.
pub(super) const BUFFER: usize = 256 << 10;

#[derive(Clone)]
pub struct Destination {
    pub directory: jetmill_storage::Output,
    /// Files are staged under this name, and parts take the number of its task.
    pub attempt: AttemptId,
    pub format: OutputFormat,
    /// Whether a pack step writes the parts, from records that this task only stages.
    pub is_packed_later: bool,
    pub plan: Arc<OutputPlan>,
    pub context: FormatContext,
}

/// What a step's prepare task found out for all the tasks that write its output.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputPlan {
    pub(super) hints: Hints,
    /// In a pack step, the columns of the main output, whose name is empty, and of each named one.
    pub(super) schemas: BTreeMap<String, Vec<Column>>,
}

impl Destination {
    /// Starts the task's part in `folder`, which may be empty, as the attempt's file number `index`.
    /// `ending` follows the task's number in its name.
    pub(super) fn stage(
        &self,
        folder: &str,
        ending: &str,
        codec: Option<Compression>,
        index: usize,
    ) -> Result<Compressor> {
        let slash = if folder.is_empty() { "" } else { "/" };
        let suffix = codec.map(|codec| format!(".{}", codec.extension())).unwrap_or_default();
        let name = format!("{folder}{slash}part-{:05}{ending}{suffix}", self.attempt.task.index);
        let budget = self.context.budget;
        let file = self.directory.stage(self.attempt, index, &name, budget.transfer)?;
        if codec == Some(Compression::Xz) {
            self.context.reporter.uses_a_window();
        }
        Compressor::new(file, codec, Size(budget.total))
    }
}

/// Has an error name its folder, unless that is the main output.
pub(super) fn in_output(folder: &str) -> impl Fn(Error) -> Error {
    move |error| if folder.is_empty() { error } else { error.context(format_args!("the output `{folder}`")) }
}
