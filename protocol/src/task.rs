//! The conversation between a worker and a task process, on a private socket.
//!
//! The process opens with [`Hello`]. The worker sends one [`Order::Setup`], then an [`Order::Run`] for each
//! attempt, or an [`Order::Try`], and the process answers each with [`Update`]s up to its outcome. When the socket closes, the
//! process kills everything it started and exits.
//!
//! Each message is a frame: its length as four big-endian bytes, then its [`Format`] encoding. Compiled jobs
//! speak this for ever, so it changes only by new fields with defaults, and by new capabilities.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;

use jetmill_config::{STORES, Size, StepSpec, StorageAccess};
use serde::{Deserialize, Serialize};

use crate::{Assignment, Format, JobId, Outcome, Progress};

pub const PROTOCOL_VERSION: u32 = 1;

/// Holds the number of the socket's descriptor. A program that finds it unset was started by hand.
pub const SOCKET_VARIABLE: &str = "JETMILL_TASK_FD";

/// The hidden subcommand with which `jetmill` serves built-in and command jobs.
pub const SUBCOMMAND: &str = "task";

/// The capability of following an [`Order::Try`].
pub const TRIALS: &str = "trials";

pub const MAX_FRAME_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    /// To be checked against [`Setup::capabilities`].
    pub capabilities: BTreeSet<String>,
}

impl Format for Hello {
    const NAME: &'static str = "task process greeting";
    const VERSION: u8 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Setup(Box<Setup>),
    Run(Assignment),
    Try(Box<Trial>),
}

impl Format for Order {
    const NAME: &'static str = "order to a task process";
    const VERSION: u8 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub job: JobId,
    pub store: String,
    pub step: StepSpec,
    /// An empty directory for spills, apart from the working directory.
    pub scratch: PathBuf,
    /// The worker's own. Without it, the process goes by its environment.
    #[serde(default)]
    pub access: Option<StorageAccess>,
    /// The worker can read an [`Update::ChildPeak`], which that of the first release cannot.
    #[serde(default)]
    pub wants_child_peak: bool,
}

impl Setup {
    /// What a program must be able to do to take it on.
    pub fn capabilities(&self) -> BTreeSet<&'static str> {
        let inputs = self.step.inputs.iter().map(|input| input.url.as_str());
        let mut urls = inputs.chain([&self.store, &self.step.output.url, self.step.output.final_url()]);
        let needs_stores =
            self.access.as_ref().is_some_and(|it| !urls.all(|url| it.suits_first_release(url)));
        self.step.capabilities().into_iter().chain(needs_stores.then_some(STORES)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// Sent only when the attempt has advanced, since each one restarts the task timeout.
    Progress(Progress),
    /// Comes just before the outcome of a trial.
    Seen(Seen),
    /// Comes before an outcome: the most memory that a child held which has since ended.
    ChildPeak(Size),
    /// After a failure the process is not used again.
    Finished(Outcome),
}

impl Format for Update {
    const NAME: &'static str = "update from a task process";
    const VERSION: u8 = 1;
}

/// An attempt on a part of its input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub assignment: Assignment,
    pub selection: Selection,
    pub mode: TrialMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialMode {
    /// Its product counts, and what it sets aside goes to `_bad-records/`.
    Real,
    /// It writes nothing.
    Dry,
    /// A prepare task plans one map of all the files, and that map reports what it emits.
    Sample,
}

/// Which of a task's records its code gets, counted from zero. For a reduce they are keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub range: Range<u64>,
    pub set_aside: BTreeSet<u64>,
}

impl Selection {
    pub fn of(range: Range<u64>) -> Self {
        Self { range, set_aside: BTreeSet::new() }
    }

    pub fn all() -> Self {
        Self::of(0..u64::MAX)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    /// How many records had been read, selected or not.
    pub reached: u64,
    /// The one that is worth trying first, if the trial failed.
    pub likely: Option<u64>,
    /// The last one that was set aside.
    pub suspect: Option<Suspect>,
    /// The first lines that a sample's map emitted.
    pub emitted: Vec<String>,
}

/// A record or a key, for people. Long text is cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Suspect {
    Record { place: Place, text: Option<String> },
    Key { key: String, records: u64, first_records: Vec<String> },
}

/// Where a record came from, as far as its format can say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    /// These count from one.
    pub line: Option<u64>,
    pub number: Option<u64>,
    /// The byte at which it starts, after any decompression.
    pub offset: Option<u64>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        let number = self.number.filter(|_| self.line.is_none());
        let parts = [("line", self.line), ("record", number), ("byte", self.offset)];
        parts.iter().try_for_each(|(unit, at)| at.map_or(Ok(()), |at| write!(f, ", {unit} {at}")))
    }
}

pub fn frame(message: &impl Format) -> Vec<u8> {
    let body = message.encode();
    [(body.len() as u32).to_be_bytes().as_slice(), &body].concat()
}

/// The length of the body that follows a frame's header.
pub fn frame_length(header: [u8; 4]) -> io::Result<usize> {
    match u32::from_be_bytes(header) as usize {
        length @ ..=MAX_FRAME_BYTES => Ok(length),
        length => Err(io::Error::other(format!("a frame of {length} bytes is over the limit"))),
    }
}

pub fn read_frame<T: Format>(socket: &mut impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    socket.read_exact(&mut header)?;
    let mut body = vec![0; frame_length(header)?];
    socket.read_exact(&mut body)?;
    T::decode(&body).map_err(io::Error::other)
}
