//! What travels on the bus: requests to the coordinator, its responses, and the tasks it offers.

use std::time::Duration;

use jetmill_config::{Resources, Size};
use serde::{Deserialize, Serialize};

use crate::{
    Assignment, AttemptStatus, ClusterStatus, Format, JobId, JobPage, JobState, JobStatus, Outcome, Progress,
    TaskId, Ticket, Usage, WorkerId,
};

/// Short enough that a cancelled job's attempts stop well within two seconds.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Every request can safely be repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered with [`Response::Welcome`].
    Hello,
    /// Starts the job whose spec the client has put in the store. Answered with its status once the job is
    /// journalled and holds its output directories, or has been refused.
    Submit {
        job: JobId,
    },
    /// Continues a failed, cancelled or interrupted job. Answered like `Submit`.
    Resume {
        job: JobId,
    },
    /// Answered with the job's status once it has ended, in whatever way.
    Cancel {
        job: JobId,
    },
    Status {
        job: JobId,
    },
    /// Like `Status`, but answered when the job ends or after a moment, whichever is first.
    Watch {
        job: JobId,
    },
    /// Answered with [`Response::Jobs`].
    Jobs(JobQuery),
    /// Answered with [`Response::Attempts`], newest first.
    Attempts(AttemptQuery),
    /// Answered with [`Response::Cluster`].
    Cluster,
    /// Answered with [`Response::Stop`].
    Heartbeat(Heartbeat),
    /// Answered with [`Response::Verdict`].
    Claim(Claim),
    /// Answered with [`Response::Receipt`] once it is journalled.
    Report(Report),
}

impl Format for Request {
    const NAME: &'static str = "request";
    const VERSION: u8 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Welcome(Welcome),
    Status(Box<JobStatus>),
    Jobs(JobPage),
    Attempts(Vec<AttemptStatus>),
    Cluster(ClusterStatus),
    /// The attempts that the worker should kill, and then report as stopped.
    Stop(Vec<Ticket>),
    Verdict(Verdict),
    Receipt(Receipt),
    /// The request cannot be answered just now, for this reason. Ask again.
    Busy(String),
    /// The request is wrong, for this reason.
    Refused(String),
}

impl Format for Response {
    const NAME: &'static str = "response";
    const VERSION: u8 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    pub store: String,
    /// The id kept in the store, which shows whether another process sees the same one at that URL.
    pub store_id: String,
    pub version: String,
    /// It publishes an output that has a `destination`, which the first release did not.
    #[serde(default)]
    pub holds_outputs: bool,
    /// It runs pack steps, which the first release did not.
    #[serde(default)]
    pub packs_outputs: bool,
    /// It resumes a job with the spec that a client has proposed, which the first release did not.
    #[serde(default)]
    pub revises_jobs: bool,
    /// Why the coordinator cannot queue tasks, while it cannot.
    #[serde(default)]
    pub queue_error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobQuery {
    pub id_prefix: String,
    pub state: Option<JobState>,
    /// Keeps the jobs whose name or id contains this text, in any case.
    pub search: String,
    pub offset: u32,
    /// Cut to [`MAX_PAGE`].
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptQuery {
    pub job: JobId,
    pub filter: AttemptFilter,
    /// Cut to [`MAX_PAGE`].
    pub limit: u32,
}

pub const MAX_PAGE: u32 = 500;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptFilter {
    All,
    Running,
    Failed,
    /// Those that have ended and left a log.
    Logged,
    Task(TaskId),
}

/// A message in a pool's work queue. Whoever pulls it must claim it before running anything.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Never used twice, so that a stale offer of a task can be told from the current one.
    pub id: u64,
    pub job: JobId,
    pub task: TaskId,
}

impl Format for Offer {
    const NAME: &'static str = "task offer";
    const VERSION: u8 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub worker: WorkerId,
    pub pool: String,
    pub capacity: Resources,
    pub condition: WorkerCondition,
    /// Rises with each heartbeat and claim that this worker sends. An attempt missing from a heartbeat sent
    /// after its claim was never started, so a worker sends no heartbeat while a claim is unanswered.
    pub sequence: u64,
    /// Every attempt that it has been given and holds no receipt for, finished or not.
    pub attempts: Vec<(Ticket, Progress)>,
    /// The last attempt of each process that waits for more of its step. The answer names those that wait in vain.
    #[serde(default)]
    pub idle: Vec<Ticket>,
    /// What its task processes hold now, the idle ones too.
    #[serde(default)]
    pub memory_used: Option<Size>,
    #[serde(default)]
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerCondition {
    Ready,
    /// Finishing what it has, and taking nothing new.
    Draining,
    /// Taking nothing, for this reason.
    Unfit(String),
    /// Its last heartbeat.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub worker: WorkerId,
    /// Stays the same when the claim is repeated.
    pub sequence: u64,
    pub offer: Offer,
    /// What the worker has free by its own count. A claim never overlaps another of the same worker.
    pub free: Resources,
}

/// Whatever the verdict, the offer is spent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The task offered or, if that does not suit this worker, another that is on offer.
    Run(Assignment),
    /// The task will be offered again, for another worker. This one should pause before it pulls.
    Pass,
    /// The offer was stale.
    Drop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub worker: WorkerId,
    pub ticket: Ticket,
    pub outcome: Outcome,
    /// Whether the attempt's log is in the store.
    pub logged: bool,
    #[serde(default)]
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    /// The job may need what the attempt wrote.
    Keep,
    /// Nothing will ever read what the attempt wrote, so the worker deletes it.
    Discard,
}
