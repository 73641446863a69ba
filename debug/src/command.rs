//! `jetmill debug`.

use std::ops::Range;
use std::process::ExitCode;
use std::sync::Arc;

use jetmill_client::terminal::{print, print_json};
use jetmill_client::{
    ClientError, CodeArgs, Connector, NewCode, Purpose, Result, advice, note, warn_of_changed_code,
};
use jetmill_config::JobSpec;
use jetmill_protocol::task::Selection;
use jetmill_protocol::{JobId, TaskId};
use jetmill_storage::Store;
use jetmill_worker::{DryRun, TaskRunner};

use crate::diagnosis::{Diagnosis, describe_failure, unit};
use crate::failed_task::FailedTask;
use crate::fix::FixTrial;
use crate::{interruptible, open_launcher};

#[derive(Debug, clap::Args)]
pub struct DebugArgs {
    /// The job's id, or a unique prefix of it
    pub job: String,
    /// Run the task once, on only these of its records or keys, and exit with 1 if it fails
    #[arg(long, value_name = "N|FIRST-LAST", value_parser = parse_records, conflicts_with = "json")]
    only: Option<Range<u64>>,
    /// Print the findings as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    code: CodeArgs,
}

impl DebugArgs {
    /// `built_in` has the names of the built-in jobs.
    pub async fn run(&self, connector: &Connector, built_in: &[&str]) -> Result<ExitCode> {
        interruptible(self.investigate(connector, built_in)).await
    }

    async fn investigate(&self, connector: &Connector, built_in: &[&str]) -> Result<ExitCode> {
        let (store, job) = self.locate(connector).await?;
        let FailedTask { spec, assignment, failure } = FailedTask::find(&store, job).await?;
        let updated = self.with_new_code(&store, job, &spec, built_in).await?;
        let task = assignment.ticket.attempt.task;
        let launcher = open_launcher(&connector.settings)?;
        if let Some(records) = self.only.clone() {
            let mut runner = launcher.runner(&store, updated.unwrap_or(spec), assignment);
            let replayed = replay(&mut runner, task, records).await;
            runner.end().await;
            return replayed;
        }

        let named_store = (connector.is_cluster() || connector.settings.store.is_some()).then_some(&store);
        let diagnose = async |spec, flags: &str| -> Result<Diagnosis> {
            let mut runner = launcher.runner(&store, spec, assignment.clone());
            let diagnosis = Diagnosis::make(&mut runner, task).await;
            runner.end().await;
            let mut diagnosis = diagnosis?;
            if diagnosis.failure.is_some() {
                diagnosis.command = Some(reproduction(job, named_store, diagnosis.records.clone()) + flags);
            }
            Ok(diagnosis)
        };
        note!("task {task} of job {job} failed: {}\nrunning it again on this machine", failure.message);
        let old = diagnose(spec, "").await?;
        let Some(updated) = updated else {
            if self.json { print_json(&old) } else { print(&old.to_string()) }?;
            return Ok(ExitCode::SUCCESS);
        };

        note!("running it with the new code");
        let flags = self.code.to_flags();
        let new_code = Some(diagnose(updated, &flags).await?).filter(|new| new.failure.is_some());
        let trial = FixTrial {
            old,
            fixed: new_code.is_none(),
            new_code,
            resume: advice::command("resume", job) + &flags,
        };
        if self.json { print_json(&trial) } else { print(&trial.to_string()) }?;
        Ok(if trial.fixed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The spec that `resume --update-code` would give the job, if that is asked for.
    async fn with_new_code(
        &self,
        store: &Store,
        job: JobId,
        spec: &JobSpec,
        built_in: &[&str],
    ) -> Result<Option<Arc<JobSpec>>> {
        if !self.code.update_code {
            warn_of_changed_code(job, "debug").await;
            return Ok(None);
        }
        let mut spec = spec.clone();
        NewCode::prepare(store, job, &self.code, built_in).await?.apply(&mut spec);
        Ok(Some(Arc::new(spec)))
    }

    /// With a whole id and no cluster, nothing but the job is touched: the store may be a cluster's.
    async fn locate(&self, connector: &Connector) -> Result<(Store, JobId)> {
        if let (false, Ok(job)) = (connector.is_cluster(), self.job.parse()) {
            return Ok((connector.store().await?, job));
        }
        let session = connector.connect(Purpose::Inspect).await?;
        session.check_store().await?;
        Ok((session.store().clone(), session.find(&self.job).await?))
    }
}

async fn replay(runner: &mut TaskRunner<'_>, task: TaskId, records: Range<u64>) -> Result<ExitCode> {
    let run = runner.dry_run(Selection::of(records.clone())).await;
    let (unit, reached) = (unit(task), run.seen.map_or(0, |seen| seen.reached));
    match run.result {
        Err(failure) => Err(ClientError::Failed(describe_failure(&failure))),
        Ok(_) if reached <= records.start => Err(ClientError::Refused(format!(
            "task {task} has no {unit} {}: it has {reached}",
            records.start + 1
        ))),
        Ok(_) => print(&format!("task {task} passed")).map(|()| ExitCode::SUCCESS),
    }
}

/// A line for a shell. It names the store and not the cluster, whose URL may hold a password.
fn reproduction(job: JobId, store: Option<&Store>, records: Option<Range<u64>>) -> String {
    let mut words =
        vec![jetmill_processes::arguments().first().cloned().unwrap_or_default().display().to_string()];
    words.extend(["debug".into(), job.to_string()]);
    words.extend(store.into_iter().flat_map(|store| ["--store".into(), store.root().to_string()]));
    words.push("--only".into());
    words.push(match records {
        Some(Range { start, end }) if start + 1 == end => end.to_string(),
        Some(Range { start, end }) => format!("{}-{end}", start + 1),
        None => "1-".into(),
    });
    shlex::try_join(words.iter().map(String::as_str)).expect("no argument or path holds a zero byte")
}

/// Reads `N`, `FIRST-LAST` or `FIRST-`, which count from one.
fn parse_records(text: &str) -> std::result::Result<Range<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse::<u64>(), if last.is_empty() { Ok(u64::MAX) } else { last.parse() }) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first - 1..last),
        _ => Err("write N, FIRST-LAST or FIRST-, counting from 1"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_count_from_one() {
        assert_eq!(["7", "1-3", "5-"].map(parse_records), [Ok(6..7), Ok(0..3), Ok(4..u64::MAX)]);
        for bad in ["", "0", "-3", "3-2", "1-2-3", "x"] {
            assert!(parse_records(bad).is_err(), "{bad}");
        }
    }
}
