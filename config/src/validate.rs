//! The checks that a spec passes in the client, and again in the coordinator.

use std::collections::BTreeSet;

use crate::{BlobId, JobSpec, Program, Size, StepSpec};

pub const MIN_TASK_MEMORY: Size = Size::mib(32);
pub const MAX_REDUCERS: u32 = 100_000;
pub const MAX_STEPS: usize = 1_000;
const MAX_LABEL_BYTES: usize = 1_000;
const MAX_COMPARED_BYTES: usize = 64;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct SpecError(pub String);

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), SpecError> {
    if holds { Ok(()) } else { Err(SpecError(problem())) }
}

/// Checks a name that becomes part of a NATS subject or a path.
pub fn check_name(what: &str, name: &str) -> Result<(), SpecError> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    require(plain && (1..=64).contains(&name.len()), || {
        format!("the {what} name `{name}` must be 1 to 64 letters, digits, `-` or `_`")
    })
}

/// The valid name that `typed` was most likely meant to be.
pub fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A comparison costs the product of the two lengths, and both names may come from a user's file.
    fn start(name: &str) -> &str {
        &name[..name.floor_char_boundary(MAX_COMPARED_BYTES)]
    }
    valid.into_iter().min_by_key(|name| strsim::damerau_levenshtein(start(typed), start(name)))
}

impl JobSpec {
    pub fn validate(&self) -> Result<(), SpecError> {
        check_name("pool", &self.pool)?;
        let mut labels = self.steps.iter().map(|step| &step.name).chain([&self.name]);
        require(labels.all(|label| label.len() <= MAX_LABEL_BYTES), || {
            format!("the name of a job or step is limited to {MAX_LABEL_BYTES} bytes")
        })?;
        require(self.max_attempts > 0, || "--max-attempts must be at least 1".into())?;
        let own_steps = self.own_steps().len();
        require((1..=MAX_STEPS).contains(&own_steps) && self.steps.len() <= 2 * own_steps, || {
            format!("a job has 1 to {MAX_STEPS} steps")
        })?;
        for rounds in self.loops.iter().map(|repeat| &repeat.rounds) {
            let is_round = |round: &Vec<_>| round.last().is_some_and(|&last| usize::from(last) < own_steps);
            require(rounds.iter().all(is_round) && rounds.concat().is_sorted(), || {
                "a loop's rounds are not steps of the job, in order".into()
            })?;
        }
        let mut outputs = BTreeSet::new();
        for (index, step) in (0..).zip(&self.steps) {
            let is_in_order = match step.packs() {
                Some(packed) => step.after.len() == 1 && usize::from(packed) < own_steps.min(index.into()),
                None => step.after.iter().all(|&earlier| self.owner_of(earlier) < index),
            };
            let checked =
                require(is_in_order, || "it reads a later step".into()).and_then(|()| step.validate());
            checked.map_err(|error| match own_steps {
                1 => error,
                _ => SpecError(format!("step `{}`: {error}", step.name)),
            })?;
            require(outputs.insert(&step.output.url), || format!("two steps write {}", step.output.url))?;
        }
        Ok(())
    }
}

impl StepSpec {
    pub fn validate(&self) -> Result<(), SpecError> {
        require(!self.inputs.is_empty(), || "there is no input: give --input".into())?;
        require(self.reducers.is_none_or(|count| count <= MAX_REDUCERS), || {
            format!("--reducers is limited to {MAX_REDUCERS}")
        })?;
        require(self.split_size != Some(Size(0)), || "--split-size must be at least 1 byte".into())?;
        for task in [self.task, self.limits()] {
            require(task.memory >= MIN_TASK_MEMORY, || {
                format!("--task-memory is {}, and must be at least {MIN_TASK_MEMORY}", task.memory)
            })?;
            require(task.cpus > 0, || "--task-cpus must be at least 1".into())?;
        }
        self.output.format.validate()?;
        for (name, value) in &self.env {
            require(!name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'), || {
                format!("`{name}` cannot be set as an environment variable")
            })?;
        }
        if let Program::Executable { blob, .. } = &self.program {
            blob.validate()?;
        }
        self.inputs.iter().flat_map(|input| &input.list).try_for_each(BlobId::validate)?;
        let mut names = BTreeSet::new();
        for file in self.files.iter().chain(&self.reduce_files) {
            let name = file.name.as_str();
            file.blob.validate()?;
            require(!matches!(name, "" | "." | "..") && !name.contains(['/', '\0']), || {
                format!("`{name}` cannot name a shipped file: it must be a plain file name")
            })?;
            require(names.insert(name), || format!("two shipped files are both named `{name}`"))?;
        }
        Ok(())
    }
}

impl BlobId {
    pub fn validate(&self) -> Result<(), SpecError> {
        require(self.0.len() == 64 && self.0.bytes().all(|byte| byte.is_ascii_hexdigit()), || {
            format!("`{}` is not the hash of an uploaded file", self.0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FileKind, InputSpec, OutputSpec, ShippedFile};

    fn problem(change: impl FnOnce(&mut JobSpec)) -> String {
        let program = Program::BuiltIn { name: "sort".into() };
        let step = StepSpec::new("sort", program, vec![InputSpec::new("/in")], OutputSpec::new("/out"));
        let mut spec = JobSpec::new("sort", vec![step]);
        assert_eq!(spec.validate(), Ok(()));
        change(&mut spec);
        spec.validate().unwrap_err().0
    }

    fn file(name: &str, blob: &str) -> ShippedFile {
        ShippedFile { name: name.into(), blob: BlobId(blob.into()), kind: FileKind::Plain }
    }

    #[test]
    fn limits_are_named() {
        assert!(problem(|spec| spec.steps[0].task.memory = Size(512)).contains("at least 32 MiB"));
        assert!(problem(|spec| spec.steps[0].reducers = Some(1 << 30)).contains("limited to 100000"));
        assert!(problem(|spec| spec.steps[0].after = vec![0]).contains("later step"));
        assert!(problem(|spec| spec.steps.push(spec.steps[0].clone())).contains("two steps write /out"));
    }

    #[test]
    fn names_cannot_leave_their_folder_or_subject() {
        let hash = "0".repeat(64);
        assert!(problem(|spec| spec.pool = "a.>".into()).contains("pool name"));
        assert!(problem(|spec| spec.steps[0].files = vec![file("../x", &hash)]).contains("plain file name"));
        assert!(problem(|spec| spec.steps[0].files = vec![file("x", "../jobs")]).contains("not the hash"));
    }
}
