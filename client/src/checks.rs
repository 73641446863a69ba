//! The refusals that a client can give before anything is touched.

use std::path::Path;

use jetmill_config::{InputSpec, JobSpec, Resources};
use jetmill_protocol::JobId;
use jetmill_storage::{Location, Output, expand_glob, is_hidden, list_input};

use crate::{ClientError, Result, Session};

pub(crate) async fn check(session: &Session, job: JobId, spec: &JobSpec) -> Result<()> {
    spec.validate()?;
    session.check_store().await?;
    if let Some(capacity) = session.embedded_capacity() {
        check_fit(spec, capacity)?;
    }
    let outputs = outputs(spec)?;
    check_apart(&outputs)?;
    let mut replaced = Vec::new();
    for output in &outputs {
        if is_visible(session, output).await? {
            Output::new(session.store(), job, &output.to_string())?.check(spec.overwrite).await?;
            if let Some(path) = output.as_path().filter(|_| session.is_embedded()) {
                check_writable(path)?;
            }
            if output.join("_SUCCESS").stat().await?.is_some() {
                replaced.push(output.canonical());
            }
        }
    }
    for step in &spec.steps {
        for input in &step.inputs {
            let location = Location::parse(&input.url)?;
            let is_made_later = step.after.iter().any(|&at| location.below(&outputs[at as usize]).is_some());
            if !is_made_later && is_visible(session, &location).await? {
                check_input(input, &replaced).await?;
            }
        }
    }
    Ok(())
}

pub(crate) fn outputs(spec: &JobSpec) -> Result<Vec<Location>> {
    spec.steps.iter().map(|step| Ok(Location::parse(&step.output.url)?)).collect()
}

/// No other worker will ever come to an embedded job, so one that does not fit would wait for ever.
pub(crate) fn check_fit(spec: &JobSpec, capacity: Resources) -> Result<()> {
    match spec.steps.iter().find(|step| !capacity.fits(step.task)) {
        Some(step) => {
            let remedy = match step.task.memory > capacity.memory {
                true => "lower --task-memory or raise --memory",
                false => "lower --task-cpus or raise --slots",
            };
            let (name, task) = (&step.name, step.task);
            Err(ClientError::Refused(format!(
                "a task of `{name}` needs {task}, and this run has {capacity}: {remedy}"
            )))
        }
        None => Ok(()),
    }
}

pub(crate) fn check_writable(output: &Path) -> Result<()> {
    let nearest = output.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(output);
    tempfile::tempfile_in(nearest).map(drop).map_err(|error| {
        let (output, nearest, cause) = (output.display(), nearest.display(), error.kind());
        ClientError::Refused(format!("cannot write the output {output}: {nearest}: {cause}"))
    })
}

fn check_apart(outputs: &[Location]) -> Result<()> {
    for outer in outputs {
        if let Some(inner) = outputs.iter().find(|inner| *inner != outer && inner.below(outer).is_some()) {
            return Err(ClientError::Refused(format!("the output {inner} lies inside the output {outer}")));
        }
    }
    Ok(())
}

/// A cluster may have keys to a bucket that its client lacks, and then does the checking itself.
async fn is_visible(session: &Session, location: &Location) -> Result<bool> {
    match location.probe().await {
        Err(_) if !session.is_embedded() => Ok(false),
        probed => Ok(probed.map(|()| true)?),
    }
}

async fn check_input(input: &InputSpec, replaced: &[Location]) -> Result<()> {
    let matches = expand_glob(&input.url, false).await?;
    if matches.is_empty() {
        // Storage has the words for this.
        list_input(&input.url, input.recursive).await?;
    }
    for output in replaced {
        for read in matches.iter().map(|entry| entry.location.canonical()) {
            let is_listed = |path: String| !path.split('/').any(is_hidden);
            if read.below(output).is_some() || output.below(&read).is_some_and(is_listed) {
                return Err(ClientError::Refused(format!(
                    "the output {output} holds some of the job's input ({}), so it will not be overwritten",
                    input.url
                )));
            }
        }
    }
    Ok(())
}
