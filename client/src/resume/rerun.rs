//! Finding the job that an earlier run of the same command left, so that `run --slurm` can continue it.
//!
//! A record in the user's state directory leads from what a command does to its last job.

use std::path::PathBuf;
use std::{fs, io};

use jetmill_config::{JobSpec, Program, Resources, StepSpec};
use jetmill_protocol::{Format, JobId, JobState, JobStatus};
use jetmill_storage::{Location, Store, list_input};
use serde::{Deserialize, Serialize};

use super::Revision;
use crate::outputs::Outputs;
use crate::standard_streams::stdin_copy;
use crate::{ClientError, Draft, Result, Session, note, origin_records, state_directory};

#[derive(Serialize, Deserialize)]
struct Record {
    job: JobId,
    /// A hash of the name, size and version of each input file.
    inputs: String,
    /// The version of each output's `_SUCCESS`, once the job has been seen to succeed.
    outputs: Option<Vec<String>>,
}

impl Format for Record {
    const NAME: &'static str = "record of a run";
    const VERSION: u8 = 1;
}

pub(crate) enum EarlierJob {
    /// It has succeeded, and its output is still in place.
    Done(Box<JobStatus>),
    /// It can be resumed, with a revision if the command now gives other limits.
    Unfinished(JobId, Option<Box<Revision>>),
}

pub(crate) struct Rerun {
    file: PathBuf,
    /// The spec that the command gives now, and the id that its paths in the store were made from.
    spec: (JobSpec, JobId),
    inputs: String,
}

impl Rerun {
    /// `None` for a job that reads stdin, which may be different each time.
    pub async fn of(store: &Store, draft: &Draft) -> Result<Option<Self>> {
        let Some(inputs) = hash_inputs(store, draft).await? else { return Ok(None) };
        let layout = without_code_or_limits(with_id(&draft.spec, draft.id, JobId::from_bits(0)));
        let name = blake3::hash(&[store.root().to_string().into_bytes(), layout.encode()].concat()).to_hex();
        let file = state_directory::records("runs")?.join(name.as_str());
        Ok(Some(Self { file, spec: (draft.spec.clone(), draft.id), inputs }))
    }

    /// Says why, if there is an earlier job that is of no use.
    pub async fn earlier_job(&self, session: &Session) -> Result<Option<EarlierJob>> {
        let record = match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => Record::decode(&read?).map_err(|error| ClientError::Refused(error.to_string()))?,
        };
        let (store, job) = (session.store(), record.job);
        let Some(stored) = store.spec(job).get_decoded::<JobSpec>().await? else { return Ok(None) };
        let (status, wanted) = (session.status(job).await?, self.spec_for(job));
        let has_same_code = stored.steps.iter().zip(&wanted.steps).all(|(old, new)| old.has_code_of(new));
        let reason = match status.state {
            _ if record.inputs != self.inputs => "the input has changed",
            _ if !has_same_code => "the code has changed",
            JobState::Succeeded => match self.output_versions(store, job).await? {
                Some(now) if record.outputs.is_none_or(|then| then == now) => {
                    return Ok(Some(EarlierJob::Done(Box::new(status))));
                }
                _ => "its output is no longer in place",
            },
            JobState::Failed | JobState::Cancelled if !status.resumable => "it was refused or has expired",
            // A job that seems to be running may have died on a node whose locks this one cannot see.
            _ => return Ok(Some(EarlierJob::Unfinished(job, with_limits_of(&wanted, stored).map(Box::new)))),
        };
        note!("note: starting afresh, and not from job {job}: {reason}");
        Ok(None)
    }

    /// Makes `job` the one that the next run finds.
    pub async fn remember(&self, store: &Store, job: JobId, has_succeeded: bool) -> Result<()> {
        let outputs = if has_succeeded { self.output_versions(store, job).await? } else { None };
        let directory = self.file.parent().unwrap_or(&self.file);
        // Slurm may kill the process at any moment, and half a record would be unreadable.
        let draft = tempfile::NamedTempFile::new_in(directory)?;
        fs::write(&draft, Record { job, inputs: self.inputs.clone(), outputs }.encode())?;
        draft.persist(&self.file).map_err(io::Error::from)?;
        // Another run may be deleting the same ones.
        let _ = origin_records::delete_old_records(directory);
        Ok(())
    }

    fn spec_for(&self, job: JobId) -> JobSpec {
        with_id(&self.spec.0, self.spec.1, job)
    }

    /// `None` if an output is missing.
    async fn output_versions(&self, store: &Store, job: JobId) -> Result<Option<Vec<String>>> {
        let mut versions = Vec::new();
        for (_, output) in Outputs::of(&self.spec_for(job))?.iter() {
            if output.below(&store.work(job)).is_none() {
                let Some(success) = output.join("_SUCCESS").file().await? else { return Ok(None) };
                // In a bucket, equal outputs have equal tags.
                versions.push(format!("{} {:?}", success.etag, success.modified));
            }
        }
        Ok(Some(versions))
    }
}

async fn hash_inputs(store: &Store, draft: &Draft) -> Result<Option<String>> {
    let (outputs, mut hasher) = (Outputs::of(&draft.spec)?, blake3::Hasher::new());
    for step in &draft.spec.steps {
        for input in &step.inputs {
            let location = Location::parse(&input.url)?;
            let files = match input.list.as_ref().and_then(|list| draft.blobs.lists.get(list)) {
                Some(list) => list.files(input.recursive, || {}).await?,
                None if location == stdin_copy(store, draft.id) => return Ok(None),
                None if outputs.writer_of(&location, &step.after).is_some() => continue,
                None => list_input(&input.url, input.recursive, || {}).await?,
            };
            for file in files {
                hasher.update(format!("{}\0{}\0{}\0", file.location, file.size, file.etag).as_bytes());
            }
        }
    }
    Ok(Some(hasher.finalize().to_hex().to_string()))
}

/// The spec as it would be for another job. All ids are of one length, so the encoding stays valid.
fn with_id(spec: &JobSpec, old: JobId, new: JobId) -> JobSpec {
    let (mut bytes, old, new) = (spec.encode(), old.to_string(), new.to_string());
    for start in memchr::memmem::find_iter(&bytes, &old).collect::<Vec<_>>() {
        bytes[start..][..new.len()].copy_from_slice(new.as_bytes());
    }
    JobSpec::decode(&bytes).expect("only text has changed")
}

/// Leaves what `resume` cannot change.
fn without_code_or_limits(mut spec: JobSpec) -> JobSpec {
    (spec.max_attempts, spec.task_timeout) = Default::default();
    for step in &mut spec.steps {
        let no_program = Program::BuiltIn { name: String::new() };
        step.take_code_of(&StepSpec::new("", no_program, Vec::new(), step.output.clone()));
        (step.task, step.skip_bad_records) = (Resources { gpus: step.task.gpus, ..Resources::default() }, 0);
    }
    spec
}

/// `None` if the stored spec has those limits already.
fn with_limits_of(wanted: &JobSpec, stored: JobSpec) -> Option<Revision> {
    let mut spec =
        JobSpec { max_attempts: wanted.max_attempts, task_timeout: wanted.task_timeout, ..stored.clone() };
    for (step, wanted) in spec.steps.iter_mut().zip(&wanted.steps) {
        step.task_limits = Some(wanted.task).filter(|limits| *limits != step.task);
        // Lowering this would lose track of the records that are set aside already.
        step.skip_bad_records = step.skip_bad_records.max(wanted.skip_bad_records);
    }
    Revision::between(&stored, spec, None)
}
