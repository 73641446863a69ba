//! A job's steps as a graph. As JSON this is public: kinds and fields are added, never changed.

use std::cmp::Ordering;

use jetmill_config::{Size, StepIndex};
use serde::{Deserialize, Serialize};

use crate::{JobState, JobStatus, Usage};

/// A longer list of names in a sentence is cut.
const NAMES_SHOWN: usize = 3;

/// One step of the user's. It includes its pack step and, in a loop, all of its rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepNode {
    pub name: String,
    /// Its position in [`JobStatus::steps`]. In a loop, that of the latest round to start.
    pub step: StepIndex,
    pub state: JobState,
    pub rounds: Option<Rounds>,
    /// The earlier nodes that must finish before it starts, by their positions in the graph.
    pub after: Vec<usize>,
    pub waits_for: Option<Wait>,
    /// Counted as tasks finish. In a loop, those of the latest round to start.
    pub records_in: Option<i64>,
    pub records_out: Option<i64>,
    /// What is reserved for each of its tasks.
    pub task_memory: Size,
    pub usage: Option<Usage>,
    pub suggested_task_memory: Option<Size>,
}

impl StepNode {
    /// A job with more nodes has no graph, since its steps alone may nearly fill a message.
    pub const LIMIT: usize = 200;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    pub started: u32,
    pub at_most: u32,
}

/// Why nothing of an unfinished step is running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Wait {
    /// For these nodes to finish.
    Steps { nodes: Vec<usize> },
    /// For a worker with room for one of its tasks.
    Slot,
    /// Its tasks are done, and its output will be published with the job's other outputs.
    Commit,
    /// A kind that a later version adds.
    #[serde(other)]
    Other,
}

impl JobStatus {
    /// The names of these nodes of the graph, as a list for people.
    pub fn names_of(&self, nodes: &[usize]) -> String {
        let shown = nodes.iter().take(NAMES_SHOWN).filter_map(|&node| self.graph.get(node));
        let names = shown.map(|node| node.name.as_str()).collect::<Vec<_>>().join(", ");
        match nodes.len().saturating_sub(NAMES_SHOWN) {
            0 => names,
            more => format!("{names} and {more} more"),
        }
    }

    /// The words that follow "waits for".
    pub fn awaited_by(&self, node: &StepNode) -> Option<String> {
        match node.waits_for.as_ref()? {
            Wait::Steps { nodes } => Some(self.names_of(nodes)),
            Wait::Slot => Some("a free slot".into()),
            Wait::Commit => Some("the job's outputs to be published".into()),
            Wait::Other => None,
        }
    }

    /// The suggested `--task-memory` in a sentence, with the flag in backticks.
    pub fn memory_advice(&self) -> Option<String> {
        let (suggested, reserved) = (self.suggested_task_memory?, self.task_memory?);
        let flag = |size: Size| format!("`--task-memory {}`", size.to_flag());
        // The job's figures are those of its largest step, and would hide a smaller step that needs more.
        let is_short = |node: &&StepNode| node.suggested_task_memory > Some(node.task_memory);
        if let Some(node) = self.graph.iter().find(is_short).filter(|_| suggested <= reserved) {
            let (name, flag) = (&node.name, flag(node.suggested_task_memory?));
            return Some(format!("Tasks of the step {name} are short of memory: give it {flag} or more."));
        }
        let flag = flag(suggested);
        Some(match suggested.cmp(&reserved) {
            Ordering::Less => format!("{flag} is enough for this input, and reserves less."),
            Ordering::Equal => format!("Keep {flag}."),
            Ordering::Greater => format!("Tasks are short of memory: run the job with {flag} or more."),
        })
    }
}
