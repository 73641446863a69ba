//! `--update-code`: describing a job again as it was first described, and taking the code that this gives.

use std::env;

use jetmill_config::{InputSpec, JobSpec, Resources, StepSpec};
use jetmill_protocol::JobId;
use jetmill_storage::Store;

use super::origin::Origin;
use crate::error::refusal;
use crate::terminal::line;
use crate::{CodeArgs, Result, note};

pub struct NewCode {
    old: Origin,
    new: Origin,
}

impl NewCode {
    /// Uploads the job's code as it is now. Refuses a job that has changed in more than its code.
    pub async fn prepare(store: &Store, job: JobId, code: &CodeArgs, built_in: &[&str]) -> Result<Self> {
        let old = Origin::load(job)?.ok_or_else(|| {
            refusal(format!(
                "this machine has no record of where the code of job {job} came from: the job is built in, or \
                 another user, another machine, `hadoop jar` or an earlier jetmill started it"
            ))
        })?;
        let (mut args, scratch) = (old.args.clone(), tempfile::tempdir()?);
        args.add_code(code, &env::current_dir()?);
        if let Some(script) = &old.script {
            args.set_job_file(&script.describe_again(scratch.path()).await?);
        }
        let draft = args.draft(job, store, built_in).await?;
        let new =
            Origin::of(args, &draft.spec, &draft.blobs).await?.ok_or_else(|| cannot_update("its program"))?;
        check_layout(&old.spec, &new.spec, old.script.is_some())?;
        draft.blobs.upload(store, job).await?;

        match &old.changed_files().await[..] {
            _ if old.spec == new.spec => note!("note: the code has not changed"),
            [] => note!("using the new code"),
            files => note!("using the new {}", line(&files.join(", "))),
        }
        Ok(Self { old, new })
    }

    /// Gives the job's stored spec the new code, and any limit that has been edited along with it.
    pub fn apply(&self, spec: &mut JobSpec) {
        let (old, new) = (&self.old.spec, &self.new.spec);
        take_if_edited(&mut spec.max_attempts, old.max_attempts, new.max_attempts);
        take_if_edited(&mut spec.task_timeout, old.task_timeout, new.task_timeout);
        if self.old.script.is_some() {
            // `configure(resume=True)` finds a job by its name, which has a hash of the functions.
            spec.name.clone_from(&new.name);
        }
        for (step, (old, new)) in spec.steps.iter_mut().zip(old.steps.iter().zip(&new.steps)) {
            step.take_code_of(new);
            // A script names its steps after their functions, and looks a failed one up by that name.
            step.name.clone_from(&new.name);
            // Lowering this would lose track of the records that are set aside already.
            step.skip_bad_records = step.skip_bad_records.max(new.skip_bad_records);
            let mut limits: Resources = step.limits();
            take_if_edited(&mut limits, old.task, new.task);
            step.task_limits = Some(limits).filter(|limits| *limits != step.task);
        }
    }

    /// From now on, the job's code is compared with this.
    pub(super) fn remember(&self, job: JobId) {
        self.new.save(job);
    }
}

fn take_if_edited<T: PartialEq>(value: &mut T, old: T, new: T) {
    if old != new {
        *value = new;
    }
}

/// Finished tasks are of use only to steps that read, shuffle and write as theirs did. A script keeps its records in
/// folders with random names, so it checks its own inputs and outputs.
fn check_layout(old: &JobSpec, new: &JobSpec, is_script: bool) -> Result<()> {
    if old.steps.len() != new.steps.len() {
        return Err(cannot_update("the number of its steps"));
    }
    let rounds =
        |spec: &JobSpec| spec.loops.iter().map(|it| (it.rounds.clone(), it.until_zero.clone())).collect();
    let (old_rounds, new_rounds): (Vec<_>, Vec<_>) = (rounds(old), rounds(new));
    if old_rounds != new_rounds {
        return Err(cannot_update("the way that its steps repeat"));
    }
    let path = |url: &String| (!is_script).then(|| url.clone());
    let input = |input: &InputSpec| (path(&input.url), input.recursive, input.format.clone());
    let inputs = |step: &StepSpec| (step.after.clone(), step.inputs.iter().map(input).collect::<Vec<_>>());
    let output = |step: &StepSpec| (path(&step.output.url), step.output.format.clone());
    let tasks =
        |step: &StepSpec| (step.reducers, step.split_size, step.rows_per_task, step.is_wide, step.pack_files);
    for (old, new) in old.steps.iter().zip(&new.steps) {
        let checks = [
            (inputs(old) == inputs(new), "the input"),
            (output(old) == output(new), "the output"),
            (tasks(old) == tasks(new), "the number of tasks"),
            (old.task.gpus == new.task.gpus, "the number of GPUs"),
            // Its stages read each other's hashes, which depend on these.
            (old.dedup_stage().is_none() || old.params == new.params, "a parameter"),
            (
                old.program.may_be_replaced_by(&new.program),
                "the kind of program, combiner or reducer, or the keys,",
            ),
        ];
        if let Some((_, what)) = checks.iter().find(|(is_same, _)| !is_same) {
            return Err(cannot_update(&format!("{what} of `{}`", old.name)));
        }
    }
    Ok(())
}

fn cannot_update(what: &str) -> crate::ClientError {
    refusal(format!(
        "{what} has changed, and --update-code replaces only code: undo that, or run the job again"
    ))
}
