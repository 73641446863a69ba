//! What a user says about a job, in flags and in a `job.toml`, and how that becomes a spec.

mod borrowed_flags;
mod build;
mod command_flags;
mod dedup;
mod file;
mod flags;
mod format_flags;
mod graph;
mod limits;
mod lists;
mod locations;
mod mistake;
mod parameters;
mod repeat;
mod scoped_parameters;
mod setting;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, Command, FromArgMatches};
use jetmill_protocol::JobId;
use jetmill_storage::Store;
use serde::{Deserialize, Serialize};

pub use self::borrowed_flags::CodeArgs;
pub(crate) use self::borrowed_flags::InputFormatArgs;
use self::build::{Builder, Description};
use self::command_flags::CommandFlags;
use self::file::{Input, JobFile, Section, Source};
use self::flags::{AllFlags, ONE_VALUE};
use self::format_flags::{InputFormatFlags, OutputFormatFlags};
use self::mistake::Mistake;
use self::setting::{Layers, Setting};
use crate::{ClientError, Draft, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobArgs {
    command_line: Vec<Setting>,
    /// Where the command line's relative paths start. It is empty for this process's own directory.
    working_directory: PathBuf,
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
        Ok(Self { command_line: Setting::from_matches(matches), ..Self::default() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        self.command_line.extend(Setting::from_matches(matches));
        Ok(())
    }
}

impl JobArgs {
    /// For a job that may go without --output.
    #[must_use]
    pub fn with_default_output(self, url: &str) -> Self {
        Self { default_output: Some(url.to_owned()), ..self }
    }

    /// The job, if it is a script for the Python package. `--map ./map.py other.py` is a mistake, and no script.
    pub fn python_script(&self) -> Option<&str> {
        let find = |key| self.command_line.iter().find(|setting| setting.key == key);
        let is_other_job =
            ["input", "input-list", "map", "reduce"].into_iter().any(|key| find(key).is_some());
        find("job").map(Setting::value).filter(|job| job.ends_with(".py") && !is_other_job)
    }

    /// The words after a script's name, which are for the script. Refuses the flags that its own code decides.
    pub fn script_arguments(&self) -> Result<&[String]> {
        let given = Layers::new(&[&self.command_line]);
        let of_formats = given.any_of::<InputFormatFlags>().or(given.any_of::<OutputFormatFlags>());
        if let Some(flag) = of_formats.or(given.any_of::<CommandFlags>()).or(given.get("output")) {
            let name = flag.name();
            return Err(ClientError::Refused(format!(
                "{name} is not for a script, which names its own files and formats"
            )));
        }
        Ok(given.get("surplus").map_or(&[], |words| &words.values))
    }

    pub fn has_flag(&self, key: &str) -> bool {
        self.command_line.iter().any(|setting| setting.key == key)
    }

    pub fn is_from_script(&self) -> bool {
        self.has_flag("from-script")
    }

    pub(crate) fn job_file(&self) -> Option<PathBuf> {
        self.command_line
            .iter()
            .find(|setting| is_job_file(setting))
            .map(|job| self.working_directory.join(job.value()))
    }

    pub(crate) fn set_job_file(&mut self, path: &Path) {
        for job in self.command_line.iter_mut().filter(|setting| is_job_file(setting)) {
            job.values = vec![path.to_string_lossy().into_owned()];
        }
    }

    /// Reads the job's files, and writes nothing. `built_in` has the names of the built-in jobs.
    pub(crate) async fn draft(&mut self, job: JobId, store: &Store, built_in: &[&str]) -> Result<Draft> {
        if let Some(surplus) = self.command_line.iter().find(|setting| setting.key == "surplus") {
            return Err(ClientError::Refused(format!("unexpected `{}`. {ONE_VALUE}", surplus.values[0])));
        }
        self.command_line.iter_mut().for_each(Setting::seal_urls);
        let path = self.job_file();
        let draft = self.build(job, path.as_deref(), store, built_in).await.map_err(
            |Mistake { line, problem }| {
                ClientError::Refused(match path.zip(line) {
                    Some((path, line)) => format!("{}, line {line}: {problem}", path.display()),
                    None => problem,
                })
            },
        )?;
        // A directory that has been deleted is no obstacle to a job whose paths are all absolute.
        self.working_directory = std::path::absolute(self.working_directory.join(".")).unwrap_or_default();
        Ok(draft)
    }

    async fn build(
        &self,
        job: JobId,
        path: Option<&Path>,
        store: &Store,
        built_in: &[&str],
    ) -> std::result::Result<Draft, Mistake> {
        let directory = path.and_then(Path::parent).unwrap_or(Path::new(""));
        let JobFile { mut top, mut steps } = match path {
            Some(path) => JobFile::parse(&read(path)?, directory)?,
            None => JobFile::default(),
        };
        let given = Layers::new(&[&self.command_line]);
        let paths = given.values("input").map(|(path, _)| Source::Path(path.to_owned()));
        let sources = paths.chain(given.values("input-list").map(|(path, _)| Source::List(path.to_owned())));
        let inputs: Vec<_> = sources.map(|source| Input { source, line: None, settings: vec![] }).collect();
        if !inputs.is_empty() {
            top.inputs = inputs;
        }
        let mut command_line: Vec<_> =
            self.command_line.iter().filter(|setting| !is_job_file(setting)).cloned().collect();
        scoped_parameters::hand_to_steps(&mut command_line, &mut steps);
        if steps.is_empty() {
            steps.push(Section::default());
        }
        limits::check_size(&top, &steps, &command_line)?;
        let description = Description {
            directory,
            top: &top,
            steps: &graph::in_running_order(steps)?,
            working_directory: &self.working_directory,
            command_line: &command_line,
            default_output: self.default_output.as_deref(),
        };
        Builder::new(job, description, store, built_in).build(path.and_then(label)).await
    }
}

fn is_job_file(setting: &Setting) -> bool {
    setting.key == "job" && setting.value().to_lowercase().ends_with(".toml")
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
