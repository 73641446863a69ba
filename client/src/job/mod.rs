//! What a user says about a job, in flags and in a `job.toml`, and how that becomes a spec.

mod build;
mod file;
mod flags;
mod graph;
mod places;
mod setting;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, Command, FromArgMatches};
use jetmill_protocol::JobId;
use jetmill_storage::Store;

use self::build::Builder;
use self::file::{Input, JobFile, Section, Source};
use self::flags::AllFlags;
use self::setting::Setting;
use crate::{ClientError, Draft, Result};

const ONE_VALUE: &str = "A flag takes one value: put a glob or a command in quotes, or repeat the flag";

#[derive(Clone, Debug)]
pub struct JobArgs {
    given: Vec<Setting>,
    default_output: Option<String>,
}

impl Args for JobArgs {
    fn augment_args(command: Command) -> Command {
        AllFlags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        AllFlags::augment_args_for_update(command)
    }
}

impl FromArgMatches for JobArgs {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        Ok(Self { given: Setting::from_matches(matches), default_output: None })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        self.given.extend(Setting::from_matches(matches));
        Ok(())
    }
}

impl JobArgs {
    /// For a job that may go without --output.
    #[must_use]
    pub fn with_default_output(self, url: &str) -> Self {
        Self { default_output: Some(url.to_owned()), ..self }
    }

    /// Reads the job's files, and writes nothing. `built_in` has the names of the built-in jobs.
    pub async fn into_draft(mut self, store: &Store, built_in: &[&str]) -> Result<Draft> {
        if let Some(surplus) = self.given.iter().find(|setting| setting.key == "surplus") {
            return Err(ClientError::Refused(format!("unexpected `{}`. {ONE_VALUE}", surplus.values[0])));
        }
        let is_file =
            |setting: &mut Setting| setting.key == "job" && setting.value().to_lowercase().ends_with(".toml");
        let path = self.given.extract_if(.., is_file).next().map(|job| PathBuf::from(job.value()));
        self.build(path.as_deref(), store, built_in).await.map_err(|Mistake { line, problem }| {
            ClientError::Refused(match path.zip(line) {
                Some((path, line)) => format!("{}, line {line}: {problem}", path.display()),
                None => problem,
            })
        })
    }

    async fn build(
        &self,
        path: Option<&Path>,
        store: &Store,
        built_in: &[&str],
    ) -> std::result::Result<Draft, Mistake> {
        let directory = path.and_then(Path::parent).unwrap_or(Path::new(""));
        let JobFile { mut top, mut steps } = match path {
            Some(path) => JobFile::parse(&read(path)?, directory)?,
            None => JobFile::default(),
        };
        if let Some(inputs) = self.given.iter().find(|setting| setting.key == "input") {
            let input =
                |path: &String| Input { source: Source::Path(path.clone()), line: None, settings: vec![] };
            top.inputs = inputs.values.iter().map(input).collect();
        }
        if steps.is_empty() {
            steps.push(Section::default());
        }
        let builder = Builder {
            job: JobId::random(),
            store,
            built_in,
            directory,
            top: &top,
            steps: &graph::in_running_order(steps)?,
            given: &self.given,
            default_output: self.default_output.as_deref(),
            built: Vec::new(),
            blobs: Default::default(),
            job_input_is_used: false.into(),
            job_output_is_used: false.into(),
        };
        builder.build(path.and_then(label)).await
    }
}

/// Something wrong with a job's description.
#[derive(Debug)]
struct Mistake {
    /// Its line, if it is in the job file.
    line: Option<usize>,
    problem: String,
}

impl Mistake {
    fn at(line: Option<usize>, problem: impl ToString) -> Self {
        Self { line, problem: problem.to_string() }
    }
}

fn read(path: &Path) -> std::result::Result<String, Mistake> {
    std::fs::read_to_string(path)
        .map_err(|error| Mistake::at(None, format_args!("cannot read {}: {error}", path.display())))
}

/// `tf-idf.toml` and `tf-idf/job.toml` are both called `tf-idf`.
fn label(path: &Path) -> Option<String> {
    let path = std::path::absolute(path).ok()?;
    let name = path.file_stem().filter(|stem| *stem != "job").or_else(|| path.parent()?.file_name())?;
    Some(name.to_string_lossy().into_owned())
}

fn rebase(directory: &Path, path: &str) -> String {
    if path.contains("://") { path.to_owned() } else { directory.join(path).to_string_lossy().into_owned() }
}
