//! The refusals that a client can give before anything is touched.

use std::collections::BTreeSet;
use std::iter;
use std::path::Path;

use futures::{StreamExt, join, stream};
use jetmill_config::{InputSpec, JobSpec};
use jetmill_protocol::JobId;
use jetmill_storage::{Entry, Location, Output, expand_glob, is_hidden, list_input};

use crate::outputs::Outputs;
use crate::standard_streams::{check_stdout, stdin_copy};
use crate::{ClientError, Result, Session};

/// How many inputs, and how many outputs, are looked at at once.
const CONCURRENCY: usize = 8;

pub(crate) async fn check(session: &Session, job: JobId, spec: &JobSpec) -> Result<()> {
    spec.validate()?;
    check_stdout(session.store(), job, spec)?;
    check_fit(session, spec)?;
    let outputs = Outputs::of(spec)?;
    let mut inputs = Vec::new();
    for step in &spec.steps {
        for input in step.inputs.iter().filter(|input| input.list.is_none()) {
            let location = Location::parse(&input.url)?;
            let is_made_later = outputs.writer_of(&location, &step.after).is_some()
                || location == stdin_copy(session.store(), job);
            if !is_made_later {
                inputs.push((input, location));
            }
        }
    }
    let own_outputs = outputs.iter().filter(|&(step, _)| !spec.is_in_later_round(step));
    let output_checks = own_outputs
        .map(|(_, output)| if_reachable(session, output, check_output(session, job, spec, output)));
    let input_checks =
        inputs.iter().map(|(input, location)| if_reachable(session, location, find_input(input)));
    let places = async { Ok(join!(run_all(output_checks.collect()), run_all(input_checks.collect()))) };
    let ((), (replaced, matches)) = futures::try_join!(session.check_store(), places)?;
    let replaced = replaced.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
    let replaced = replaced.into_iter().flatten().collect();
    for ((input, _), matches) in inputs.iter().zip(matches) {
        check_not_replaced(input, &matches?.unwrap_or_default(), &replaced)?;
    }
    Ok(())
}

/// The results keep their order, so that the same mistake is always the one reported.
async fn run_all<T>(checks: Vec<impl Future<Output = T>>) -> Vec<T> {
    stream::iter(checks).buffered(CONCURRENCY).collect().await
}

/// Returns the output's canonical location, if a finished output is there already.
async fn check_output(
    session: &Session,
    job: JobId,
    spec: &JobSpec,
    output: &Location,
) -> Result<Option<Location>> {
    let (directory, success) =
        (Output::new(session.store(), job, &output.to_string())?, output.join("_SUCCESS"));
    let (verdict, success) = join!(directory.check(spec.overwrite), success.file());
    verdict?;
    if let Some(path) = output.as_path().filter(|_| session.is_embedded()) {
        check_writable(path)?;
    }
    Ok(success?.map(|_| output.canonical()))
}

/// Refuses a task that an embedded run has no room for: no larger worker will come, so it would wait for ever.
pub(crate) fn check_fit(session: &Session, spec: &JobSpec) -> Result<()> {
    let Some(capacity) = session.embedded_capacity() else { return Ok(()) };
    let Some(step) = spec.steps.iter().find(|step| !capacity.fits(step.limits())) else { return Ok(()) };
    let (name, task) = (&step.name, step.limits());
    // Slurm kills a worker that takes more than it was given, so no flag of jetmill's can make room there.
    let by_slurm = session.sized_by_slurm();
    let remedy = if task.gpus > capacity.gpus {
        match by_slurm.gpus {
            true => "ask sbatch for more GPUs on a node".into(),
            false => "say how many GPUs this machine has with --gpus".into(),
        }
    } else if task.memory > capacity.memory {
        match by_slurm.memory {
            true => "lower --task-memory, or ask sbatch for more --mem".into(),
            false => format!("lower --task-memory, or raise --memory to {}", task.memory.to_flag()),
        }
    } else {
        match by_slurm.cpus {
            true => "lower --task-cpus, or ask sbatch for more CPUs on a node".into(),
            false => format!("lower --task-cpus, or raise --slots to {}", task.cpus),
        }
    };
    Err(ClientError::Refused(format!(
        "a task of `{name}` needs {task}, and this run has {capacity}: {remedy}"
    )))
}

pub(crate) fn check_writable(output: &Path) -> Result<()> {
    let nearest = output.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(output);
    tempfile::tempfile_in(nearest).map(drop).map_err(|error| {
        let (output, nearest, cause) = (output.display(), nearest.display(), error.kind());
        ClientError::Refused(format!("cannot write the output {output}: {nearest}: {cause}"))
    })
}

/// `None` if the client cannot check this place. A cluster may have keys to a bucket that its client lacks, and
/// then checks it itself.
async fn if_reachable<T>(
    session: &Session,
    location: &Location,
    check: impl Future<Output = Result<T>>,
) -> Result<Option<T>> {
    match location.probe_during(check).await {
        Err(_) if !session.is_embedded() => Ok(None),
        probed => probed?.map(Some),
    }
}

/// What the input's URL matches. One that matches nothing is refused.
async fn find_input(input: &InputSpec) -> Result<Vec<Entry>> {
    let matches = expand_glob(&input.url, false).await?;
    if matches.is_empty() {
        // The listing fails, with a message that tells a missing path from a glob that matches nothing.
        list_input(&input.url, input.recursive, || {}).await?;
    }
    Ok(matches)
}

/// Refuses an input that the job would overwrite. `replaced` has the canonical locations of the outputs that exist
/// already.
fn check_not_replaced(input: &InputSpec, matches: &[Entry], replaced: &BTreeSet<Location>) -> Result<()> {
    if replaced.is_empty() {
        return Ok(());
    }
    match matches.iter().find_map(|entry| overlapping_output(&entry.location.canonical(), replaced)) {
        Some(output) => Err(ClientError::Refused(format!(
            "the output {output} holds some of the job's input ({}), so it will not be overwritten",
            input.url
        ))),
        None => Ok(()),
    }
}

/// An output that holds `input`, or that a listing of `input` would enter.
fn overlapping_output<'a>(input: &Location, outputs: &'a BTreeSet<Location>) -> Option<&'a Location> {
    let around =
        iter::successors(Some(input.clone()), Location::parent).find_map(|above| outputs.get(&above));
    // Locations sort name by name, so all that lie below `input` come right after it.
    let mut inside = outputs.range(input..).map_while(|output| Some((output, output.below(input)?)));
    around.or_else(|| inside.find(|(_, path)| !path.split('/').any(is_hidden)).map(|(output, _)| output))
}
