//! `delete` and `gc`.
//!
//! They start no embedded coordinator, whose own expiry of old jobs would race with them.

use std::env;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use indicatif::HumanCount;
use jetmill_config::Size;
use jetmill_housekeeping::{Deletion, Event, Gc, Obstacle, Plan, Policy, Survey, Totals};
use jetmill_protocol::JobId;
use jetmill_storage::{StorageError, Store};

use crate::advice::command;
use crate::error::refusal;
use crate::job_prefix::JobPrefix;
use crate::report::counted;
use crate::terminal::{line, print};
use crate::{ClientError, Connector, Result, delivery, note, origin_records};

#[derive(Debug, clap::Args)]
pub struct DeleteArgs {
    /// The job's id, or a unique prefix of it
    pub job: String,
}

impl DeleteArgs {
    pub async fn run(&self, connector: &Connector) -> Result<()> {
        let store = connector.existing_store().await?;
        let job = find(&store, &self.job).await?;
        loop {
            let deletion = plan(&store, job).await?;
            note!("deleting {}", line(&deletion.item.subject.to_string()));
            match deletion.carry_out().await {
                // A coordinator has written first. The next look says whether the job runs again.
                Err(StorageError::Fenced) => continue,
                done => done?.iter().for_each(|error| note!("warning: staged files may be left: {error}")),
            }
            note!("deleted {}", bytes(deletion.item.bytes));
            return forget(job).await;
        }
    }
}

async fn find(store: &Store, prefix: &str) -> Result<JobId> {
    let prefix = JobPrefix::new(prefix)?;
    if let Some(job) = prefix.whole() {
        return Ok(job);
    }
    let listed = store.histories().await?.into_iter().map(|(job, _)| job);
    let mut jobs: Vec<_> = listed.filter(|&job| prefix.matches(job)).collect();
    if jobs.is_empty() {
        // A job whose deletion was cut off is no longer listed.
        jobs.extend(store.all_jobs().await?.into_iter().filter(|&job| prefix.matches(job)));
    }
    prefix.choose(&jobs, jobs.len(), "the store")
}

async fn plan(store: &Store, job: JobId) -> Result<Deletion> {
    let refuse = |obstacle: Obstacle| {
        let advice = match obstacle {
            Obstacle::Running => format!("Cancel it first: {}", command("cancel", job)),
            Obstacle::RunningOnCluster(_) => {
                format!(
                    "Cancel it first: {}. If its cluster has stopped, start that again to do so",
                    command("cancel", job)
                )
            }
            Obstacle::UnknownReaders => "`jetmill gc --dry-run` names that job".into(),
            Obstacle::Awaited | Obstacle::Overtaken => "Wait for that to end".into(),
            Obstacle::ReadBy(reader) => {
                format!("Finish that job, or delete it first: {}", command("delete", reader))
            }
        };
        refusal(format!("job {job} cannot be deleted: {obstacle}. {advice}"))
    };
    let deletion = match Deletion::plan(store, job).await? {
        Plan::Delete(deletion) => *deletion,
        Plan::Keep(obstacle) => return Err(refuse(obstacle)),
        Plan::Nothing => return Err(StorageError::NoSuchJob(job).into()),
    };
    if deletion.has_unfetched_output()
        && let Some(obstacle) = Survey::of(store).await?.readers().await?.obstacle(job)
    {
        return Err(refuse(obstacle));
    }
    Ok(deletion)
}

#[derive(Debug, clap::Args)]
pub struct GcArgs {
    /// Also delete the jobs that ended this long ago, and Python environments unused for as long [default: the
    /// `retention` setting, if there is one]
    #[arg(long, value_name = "TIME", value_parser = age, allow_hyphen_values = true)]
    older_than: Option<Duration>,
    /// List what would be deleted, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl GcArgs {
    pub async fn run(&self, connector: &Connector) -> Result<()> {
        let retention = connector.settings.coordinator.retention.map(Policy::Retention);
        let policy = self.older_than.map(Policy::OlderThan).or(retention).unwrap_or(Policy::Leftovers);
        let (gc, cache) = (Gc::new(policy, self.dry_run, &show), cache_directory());
        // A machine that has only ever been a worker has environments, and no store of its own.
        if !connector.lacks_default_store().await? {
            let store = connector.existing_store().await?;
            note!("in {}, {}", line(&store.root().to_string()), describe(policy));
            let deleted = gc.collect(&store, cache.as_ref().map(|cache| cache.join("python"))).await?;
            for job in deleted.into_iter().filter(|_| !self.dry_run) {
                forget(job).await?;
            }
        }
        if let Some(cache) = cache {
            gc.collect_environments(cache.join("environments")).await?;
        }
        let Totals { jobs, others, bytes: size, failures } = gc.totals();
        let verb = if self.dry_run { "would delete" } else { "deleted" };
        print(&format!(
            "{verb} {} and {}: {}",
            counted(jobs, "job"),
            counted(others, "other item"),
            bytes(size)
        ))?;
        if policy == Policy::Leftovers {
            note!(
                "every job was kept. To delete old ones too, add --older-than, such as --older-than 30days"
            );
        }
        match failures {
            0 => Ok(()),
            _ => Err(ClientError::Failed(format!(
                "the clean-up is incomplete, after {}: see the warnings above",
                counted(failures, "error")
            ))),
        }
    }
}

/// It gives the very time, since `1m` is a minute and not a month.
fn describe(policy: Policy) -> String {
    let before = |age| {
        let time = SystemTime::now()
            .checked_sub(age)
            .map_or(SystemTime::UNIX_EPOCH, |it| it.max(SystemTime::UNIX_EPOCH));
        humantime::format_rfc3339_seconds(time)
    };
    match policy {
        Policy::Leftovers => "looking for files that no job needs".into(),
        Policy::OlderThan(age) => format!("looking for what is from before {}", before(age)),
        Policy::Retention(age) => {
            format!("looking for what is from before {}, by the `retention` setting", before(age))
        }
    }
}

fn show(event: Event) {
    match event {
        Event::Deleting(item) => {
            // A reader that has gone must not stop the work half-way.
            let _ =
                print(&format!("{:>10}  {}", Size(item.bytes).to_string(), line(&item.subject.to_string())));
        }
        Event::Kept(job, obstacle) => note!("job {job} is kept: {obstacle}"),
        Event::Failed(error) => note!("warning: {error}"),
    }
}

fn age(text: &str) -> std::result::Result<Duration, &'static str> {
    jetmill_config::parse_duration(text).map_err(|_| "write a time with its unit, such as 12h or 30days")
}

fn bytes(count: u64) -> String {
    format!("{} ({} bytes)", Size(count), HumanCount(count))
}

/// Deletes this machine's own records of the job.
async fn forget(job: JobId) -> Result<()> {
    origin_records::forget(job);
    delivery::forget(job).await
}

/// Where the Python package keeps its files on this machine.
fn cache_directory() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(cache.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("jetmill"))
}
