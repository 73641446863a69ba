//! What an attempt is asked to do, and what comes of it.

use std::ops::Range;

use jetmill_config::Resources;
use serde::{Deserialize, Serialize};

use crate::{AttemptId, Counters, Format, JobId, Remedy, Usage};

/// The identity of a running attempt. Workers quote it whole, so that a coordinator which never heard of
/// the attempt can adopt it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub job: JobId,
    pub attempt: AttemptId,
    /// A hash of the data that the attempt reads. The attempt's result counts only while that data is unchanged.
    pub basis: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub ticket: Ticket,
    pub work: Work,
    pub needs: Resources,
}

/// `plan` is the prepare attempt whose stored plan the step follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Prepare,
    Map { plan: AttemptId },
    Merge { plan: AttemptId, manifest: ManifestId, sources: Range<u32> },
    Reduce { plan: AttemptId, manifest: ManifestId },
}

/// A stored [`Manifest`], which never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ManifestId {
    pub epoch: u32,
    pub serial: u32,
}

/// The shuffle objects that a stage reads, in input order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub sources: Vec<ShuffleSource>,
}

impl Format for Manifest {
    const NAME: &'static str = "shuffle manifest";
    const VERSION: u8 = 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShuffleSource {
    pub attempt: AttemptId,
    pub size: u64,
    /// As in [`Product::Shuffle`].
    pub digest: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// From 0 to 1.
    pub fraction: f32,
    /// The task's own status text.
    pub status: String,
    /// What it is reading, for people.
    pub input: String,
    /// The size of a reduce's partition, once it has been fetched.
    pub partition_bytes: Option<u64>,
    pub records_read: u64,
    /// Of a map's input, as it is stored.
    pub bytes_read: u64,
    /// What the attempt has used so far. Its worker adds this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded(Box<Success>),
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Success {
    pub product: Product,
    pub counters: Counters,
    pub profile: Profile,
    /// The product came from the cache, and no user code ran.
    pub reused: bool,
    /// The task met no limit on memory that its peak would hide, such as that on a decoder's window.
    #[serde(default)]
    pub peak_shows_need: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Product {
    /// With no reducers, the maps write the parts.
    Plan {
        maps: u32,
        reducers: u32,
    },
    /// Equal digests mean equal records.
    Shuffle {
        size: u64,
        digest: u64,
    },
    Files(Vec<StagedFile>),
}

/// An output file that is written but not yet visible.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StagedFile {
    /// Its path below the output directory.
    pub name: String,
    pub size: u64,
    pub records: u64,
    /// Tells this file from any other of the same name, before and after it is published.
    pub stamp: String,
}

/// What a finished attempt tells people about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// Its split or partition.
    pub input: String,
    /// For a reduce, the size of its partition.
    pub input_bytes: u64,
    /// Its last status text.
    pub status: String,
    pub phases: Vec<Phase>,
    /// A reduce's few largest groups, largest first.
    pub hot_keys: Vec<HotKey>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    pub millis: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HotKey {
    /// The start of the key, as text.
    pub key: String,
    pub records: u64,
}

/// Something that a job's owner should know, in plain words. A job shows the first few of each kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// A stable label for programs, such as `skew`, `unsplittable` or `spilling`.
    pub kind: String,
    pub message: String,
}

impl Finding {
    /// The kind of the note that names `--wide`.
    pub const NARROW: &str = "narrow";
    /// That note is given once a step could have, and its pool could run, this many times the tasks.
    pub const NARROW_FACTOR: u64 = 4;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The input file being read, and the position in it if that is known.
    pub input: Option<String>,
    /// The end of what the attempt printed.
    pub log_tail: String,
    #[serde(default)]
    pub remedy: Remedy,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            input: None,
            log_tail: String::new(),
            remedy: Remedy::default(),
        }
    }
}

/// Says what the coordinator should do next.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The task's own error, panic, timeout or excess memory. It is retried up to the attempt limit.
    Task,
    /// No retry can help, as with a corrupt or changed input. The job fails.
    Fatal,
    /// The job makes no sense as given, as with missing input or a bad parameter. It is refused.
    Refused,
    /// This worker cannot run the program. Others are tried, and then the job is refused.
    Unsupported,
    /// The worker's disk or its way to the store failed. That is free while another worker is untried.
    Worker,
    /// A shuffle object is missing or damaged, so the task that wrote it runs again.
    SourceLost { producer: AttemptId },
    /// The worker went silent. Losses have a limit of their own.
    Lost,
    /// It was stopped through no fault of its own: by a drain, a cancel, or another attempt finishing first.
    Stopped,
}
