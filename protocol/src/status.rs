//! What people and their programs are told. As JSON these are public: fields are added, never changed.

use jetmill_config::dedup;
use jetmill_config::{Resources, Size, StepIndex, Submitter};
use serde::{Deserialize, Serialize};

use crate::{
    AttemptId, Counters, Failure, Finding, Format, JobId, Profile, Progress, Remedy, StepNode, Throughput,
    Timestamp, Usage, WorkerCondition, WorkerId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// No attempt has started.
    Pending,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    pub const ALL: [Self; 5] = [Self::Pending, Self::Running, Self::Succeeded, Self::Failed, Self::Cancelled];

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    pub name: String,
    pub pool: String,
    pub state: JobState,
    pub submitted_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Why nothing is running, when that needs saying.
    pub waiting: Option<String>,
    pub error: Option<JobError>,
    /// Whether `resume` could continue it.
    pub resumable: bool,
    /// It has not failed by itself: the process that ran it was stopped.
    #[serde(default)]
    pub interrupted: bool,
    /// Some of its results came from code that has since been replaced.
    #[serde(default)]
    pub mixed: bool,
    pub maps: TaskCounts,
    pub reduces: TaskCounts,
    /// Summed over the winning attempts.
    pub counters: Counters,
    pub findings: Vec<Finding>,
    pub steps: Vec<StepStatus>,
    #[serde(default)]
    pub submitter: Option<Submitter>,
    /// Empty for a job with more than [`StepNode::LIMIT`] nodes.
    #[serde(default)]
    pub graph: Vec<StepNode>,
    /// The most that any step reserves for a task.
    #[serde(default)]
    pub task_memory: Option<Size>,
    /// Of all attempts, whether they won or not.
    #[serde(default)]
    pub usage: Option<Usage>,
    /// A setting that suits every step.
    #[serde(default)]
    pub suggested_task_memory: Option<Size>,
    #[serde(default)]
    pub throughput: Option<Throughput>,
    /// Those that went silent while they ran the job's attempts.
    #[serde(default)]
    pub lost_workers: Vec<LostWorker>,
}

impl JobStatus {
    /// The state, as people are told it.
    pub fn label(&self) -> &'static str {
        JobSummary::label_of(self.state, self.interrupted)
    }

    /// Whether it has ended, and can never run again.
    pub fn is_final(&self) -> bool {
        self.state.has_ended() && !self.resumable
    }

    /// What to add to `jetmill resume JOB`, with a space before each word. `None` if resuming is no use.
    pub fn resume_flags(&self) -> Option<String> {
        let Some(error) = &self.error else { return self.resumable.then(String::new) };
        // Code that could not even start has left nothing to save, unless other tasks have finished.
        let has_started = error.debuggable || self.maps.done > 0;
        match error.remedy {
            _ if !self.resumable => None,
            Remedy::RunAgain => None,
            Remedy::UpdateCode => has_started.then(|| " --update-code".into()),
            Remedy::FixEnvironment => has_started.then(String::new),
            remedy => Some(remedy.flag().map(|(flag, value)| format!(" {flag} {value}")).unwrap_or_default()),
        }
    }

    /// The step that a task with this step number works for.
    pub fn step(&self, index: StepIndex) -> Option<&StepStatus> {
        let packed = || self.steps.iter().find(|step| step.pack_step == Some(index));
        self.steps.get(usize::from(index)).or_else(packed)
    }

    /// The number under which each step's output is written: that of its pack step, if it has one.
    pub fn writers(&self) -> impl Iterator<Item = (StepIndex, &StepStatus)> {
        (0..).zip(&self.steps).map(|(index, step)| (step.pack_step.unwrap_or(index), step))
    }
}

impl Format for JobStatus {
    const NAME: &'static str = "job status";
    const VERSION: u8 = 1;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobError {
    pub message: String,
    /// The job was turned down before any map ran.
    pub refused: bool,
    /// The attempt that ended the job, with its input and the end of its log.
    pub attempt: Option<AttemptId>,
    pub input: Option<String>,
    pub log_tail: String,
    /// `jetmill debug` may find a record behind it. None causes a full disk or a lost worker.
    #[serde(default)]
    pub debuggable: bool,
    #[serde(default)]
    pub remedy: Remedy,
}

impl JobError {
    pub const INTERRUPTED: &str = "the run was interrupted";

    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepStatus {
    pub name: String,
    pub state: JobState,
    pub output: String,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub maps: TaskCounts,
    pub merges: TaskCounts,
    pub reduces: TaskCounts,
    /// The tasks that write the parts from the records that the maps or reduces staged.
    #[serde(default)]
    pub packs: TaskCounts,
    /// The step number in the ids of those tasks, which is past the end of [`JobStatus::steps`].
    #[serde(default)]
    pub pack_step: Option<StepIndex>,
    /// In a loop, the number of its round, from 1.
    #[serde(default)]
    pub round: Option<u32>,
    /// Its loop ended before its round, so it counts as succeeded without having run.
    #[serde(default)]
    pub skipped: bool,
    pub counters: Counters,
}

impl StepStatus {
    /// Lists leave out the later rounds of a loop until they start.
    pub fn is_listed(&self) -> bool {
        self.started_at.is_some() || self.round.is_none_or(|round| round == 1)
    }

    pub fn records_in(&self) -> Option<i64> {
        self.counters.get("jetmill", "map_input_records")
    }

    pub fn records_out(&self) -> Option<i64> {
        // The lines that dedup writes about what it removed are none of the job's records.
        self.counters.get(dedup::COUNTERS, dedup::KEPT).or(self.counters.get("jetmill", "output_records"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskCounts {
    pub total: u32,
    pub done: u32,
    /// Attempts running now.
    pub running: u32,
    /// Attempts ever started, not counting those answered from the cache.
    pub attempts: u32,
    /// Attempts that failed or were lost.
    pub failed: u32,
    /// Tasks whose result came from the cache.
    pub reused: u32,
    /// Tasks whose result came from code that has since been replaced.
    #[serde(default)]
    pub old_code: u32,
    /// From 0 to 1, counting what running attempts have done so far.
    pub progress: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPage {
    /// Newest first.
    pub jobs: Vec<JobSummary>,
    /// How many match, on all pages.
    pub total: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSummary {
    pub id: JobId,
    pub name: String,
    pub pool: String,
    pub state: JobState,
    pub submitted_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub maps: TaskCounts,
    pub reduces: TaskCounts,
    #[serde(default)]
    pub interrupted: bool,
    #[serde(default)]
    pub submitter: Option<Submitter>,
}

impl JobSummary {
    /// The state, as people are told it.
    pub fn label(&self) -> &'static str {
        Self::label_of(self.state, self.interrupted)
    }

    fn label_of(state: JobState, interrupted: bool) -> &'static str {
        if interrupted { "interrupted" } else { state.name() }
    }
}

impl From<&JobStatus> for JobSummary {
    fn from(status: &JobStatus) -> Self {
        Self {
            id: status.id,
            name: status.name.clone(),
            pool: status.pool.clone(),
            state: status.state,
            submitted_at: status.submitted_at,
            ended_at: status.ended_at,
            maps: status.maps,
            reduces: status.reduces,
            interrupted: status.interrupted,
            submitter: status.submitter.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptStatus {
    pub id: AttemptId,
    pub worker: WorkerId,
    pub state: AttemptState,
    /// It was started beside a straggler.
    pub backup: bool,
    pub reused: bool,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// It has ended and left a log. A running attempt may have one too.
    pub logged: bool,
    /// Known only to the coordinator, and only while the attempt runs.
    pub progress: Option<Progress>,
    pub profile: Option<Profile>,
    pub failure: Option<Failure>,
    /// So far, if it is running. For a lost attempt, as of its worker's last heartbeat.
    #[serde(default)]
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptState {
    Running,
    Succeeded,
    Failed,
    Lost,
    Stopped,
}

impl AttemptState {
    pub fn label(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Lost => "lost",
            Self::Stopped => "stopped",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatus {
    /// The first [`ClusterStatus::MAX_WORKERS`], by id.
    pub workers: Vec<WorkerStatus>,
    pub pools: Vec<PoolStatus>,
    pub pending_jobs: u32,
    pub running_jobs: u32,
    /// What this coordinator has seen since it began to lead.
    pub totals: ClusterTotals,
    /// Why the coordinator cannot queue tasks, while it cannot.
    #[serde(default)]
    pub queue_error: Option<String>,
    /// The pool that gets its workers from Slurm, while it has tasks.
    #[serde(default)]
    pub autoscaled_pool: Option<String>,
    /// Those that went silent under this coordinator, and have not come back. They are not among `workers`.
    #[serde(default)]
    pub lost_workers: Vec<LostWorker>,
    /// The coordinator's.
    #[serde(default)]
    pub version: Option<String>,
}

impl ClusterStatus {
    /// As many as fit in one NATS message.
    pub const MAX_WORKERS: usize = 2_500;

    pub fn autoscales(&self, pool: &str) -> bool {
        self.autoscaled_pool.as_deref() == Some(pool)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterTotals {
    pub attempts_started: u64,
    pub attempts_succeeded: u64,
    pub attempts_failed: u64,
    pub attempts_lost: u64,
    pub jobs_succeeded: u64,
    pub jobs_failed: u64,
    pub jobs_cancelled: u64,
    #[serde(default)]
    pub workers_lost: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerStatus {
    pub id: WorkerId,
    pub pool: String,
    pub condition: WorkerCondition,
    pub capacity: Resources,
    /// What its running attempts have reserved.
    pub used: Resources,
    /// What its task processes were measured to hold, the idle ones too.
    #[serde(default)]
    pub memory_used: Option<Size>,
    #[serde(default)]
    pub version: Option<String>,
    pub last_heartbeat: Timestamp,
    /// Empty on clusters so large that the lists would not fit in one message.
    pub attempts: Vec<(JobId, AttemptId)>,
    /// The jobs that avoid this worker because their tasks keep failing on it.
    pub set_aside_by: Vec<JobId>,
}

/// A worker that went silent. One that drains says that it is leaving, and is not lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostWorker {
    pub id: WorkerId,
    pub pool: String,
    /// When the coordinator gave it up.
    pub lost_at: Timestamp,
    /// How many attempts were lost with it.
    pub attempts: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolStatus {
    pub name: String,
    pub workers: u32,
    pub slots: u32,
    /// Attempts running now.
    pub running: u32,
    /// Tasks that could start now, given a slot.
    pub backlog: u32,
}
