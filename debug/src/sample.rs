//! `--sample`: a job's steps, run in turn on its first records, in a store that is then thrown away.

use std::fmt;
use std::process::ExitCode;
use std::sync::Arc;

use jetmill_client::terminal::{print, print_json};
use jetmill_client::{ClientError, JobArgs, Result, note, store_stdin};
use jetmill_config::format::{OutputFormat, OutputKind};
use jetmill_config::settings::Settings;
use jetmill_config::{JobSpec, StepIndex, StepSpec};
use jetmill_protocol::{
    Assignment, AttemptId, Counters, FailureKind, Format, JobId, Manifest, ManifestId, Product,
    ShuffleSource, StagedFile, TaskId, TaskKind, Ticket, Work,
};
use jetmill_storage::{BAD_RECORDS, Journal, Location, Object, Output, Store};
use jetmill_worker::TrialLauncher;
use serde::Serialize;

use crate::diagnosis::Diagnosis;
use crate::{indented, interruptible, open_launcher};

/// The most that is shown of one step's output.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// As JSON these are public: fields are added, never changed.
#[derive(Default, Serialize)]
struct Sample {
    steps: Vec<SampledStep>,
    /// Why the last step did not finish.
    failure: Option<Diagnosis>,
}

#[derive(Default, Serialize)]
struct SampledStep {
    name: String,
    map: Vec<String>,
    /// `None` for a map-only step.
    reduce: Option<Vec<String>>,
    bad_records: Vec<String>,
    counters: Counters,
}

/// Exits as the job would.
pub async fn sample(
    job: JobArgs,
    built_in: &[&str],
    records: u64,
    json: bool,
    settings: &Settings,
) -> Result<ExitCode> {
    interruptible(async {
        let root = tempfile::Builder::new().prefix("jetmill-sample-").tempdir()?;
        let store = Store::at(&Location::from_path(root.path())?.to_string())?;
        let nowhere = store.root().join("output").to_string();
        let mut draft = job.with_default_output(&nowhere).into_draft(&store, built_in).await?;
        draft.spec.validate()?;
        draft.blobs.upload(&store, draft.id).await?;
        store_stdin(&store, draft.id, &draft.spec).await?;
        let reads_input: Vec<_> =
            draft.spec.steps.iter().map(|step| reads_input(step, &draft.spec)).collect();
        redirect(&mut draft.spec, &store);

        let (launcher, spec, sample) = (open_launcher(settings)?, Arc::new(draft.spec), Sample::default());
        let mut sampler = Sampler { launcher: &launcher, store: &store, job: draft.id, spec, sample };
        for (step, reads_input) in (0..).zip(reads_input) {
            // A sample runs only the first round of a loop.
            if sampler.spec.is_in_later_round(step) {
                continue;
            }
            if sampler.step(step, if reads_input { records } else { u64::MAX }).await?.is_none() {
                break;
            }
        }
        let sample = sampler.sample;
        if json { print_json(&sample) } else { print(&sample.to_string()) }?;
        Ok(if sample.failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    })
    .await
}

/// The earlier step whose output `url` is or lies in, and the rest of the URL.
fn source<'a>(url: &'a str, step: &StepSpec, spec: &JobSpec) -> Option<(StepIndex, &'a str)> {
    let sources = step.after.iter().filter_map(|&earlier| {
        let rest = url.strip_prefix(&spec.steps[usize::from(earlier)].output.url)?;
        (rest.is_empty() || rest.starts_with('/')).then_some((earlier, rest))
    });
    sources.min_by_key(|(_, rest)| rest.len())
}

fn reads_input(step: &StepSpec, spec: &JobSpec) -> bool {
    step.inputs.iter().any(|input| source(&input.url, step, spec).is_none())
}

/// Sends every output into `store`, in a form that can be printed.
fn redirect(spec: &mut JobSpec, store: &Store) {
    let (original, output) =
        (spec.clone(), |step: StepIndex| store.root().join(format_args!("sample/{step}")));
    for ((index, step), before) in (0..).zip(&mut spec.steps).zip(&original.steps) {
        for input in &mut step.inputs {
            input.rounds.clear();
            if let Some((earlier, rest)) = source(&input.url, before, &original) {
                input.url = format!("{}{rest}", output(earlier));
            }
        }
        let is_read = original.is_read(index);
        let OutputFormat { kind, compression, .. } = &mut step.output.format;
        if *kind == OutputKind::Parquet && !is_read {
            *kind = OutputKind::Jsonl;
        }
        (*compression, step.output.url, step.cache) = (None, output(index).to_string(), false);
    }
}

struct Sampler<'a> {
    launcher: &'a TrialLauncher,
    store: &'a Store,
    job: JobId,
    spec: Arc<JobSpec>,
    sample: Sample,
}

/// `None` from any of these means that a task failed, which the sample then explains.
impl Sampler<'_> {
    async fn step(&mut self, step: StepIndex, records: u64) -> Result<Option<()>> {
        let (store, job, spec) = (self.store, self.job, Arc::clone(&self.spec));
        let step_spec = &spec.steps[usize::from(step)];
        self.sample.steps.push(SampledStep { name: step_spec.name.clone(), ..SampledStep::default() });
        let output = Output::new(store, job, &step_spec.output.url)?;
        output.lock(false, None).await?;

        let attempt = |kind, index| AttemptId { task: TaskId { step, kind, index }, epoch: 0, number: 0 };
        let (plan, map) = (attempt(TaskKind::Prepare, 0), attempt(TaskKind::Map, 0));
        let Some(Product::Plan { reducers, .. }) = self.task(plan, Work::Prepare, records).await? else {
            return Ok(None);
        };
        let mut staged = Vec::new();
        match self.task(map, Work::Map { plan }, records).await? {
            Some(Product::Files(files)) => staged.push((map, files)),
            Some(Product::Shuffle { size, digest }) => {
                let manifest = ManifestId { epoch: 0, serial: step.into() };
                let sources = vec![ShuffleSource { attempt: map, size, digest }];
                store.manifest(job, manifest).put(Manifest { sources }.encode()).await?;
                for reduce in (0..reducers).map(|index| attempt(TaskKind::Reduce, index)) {
                    match self.task(reduce, Work::Reduce { plan, manifest }, u64::MAX).await? {
                        Some(Product::Files(files)) => staged.push((reduce, files)),
                        _ => return Ok(None),
                    }
                }
            }
            _ => return Ok(None),
        }
        output.publish(&staged, &Journal::new(store, job)).await?;

        let files = staged.iter().flat_map(|(_, files)| files);
        let (bad, parts): (Vec<_>, _) = files.partition(|file| file.name.starts_with(BAD_RECORDS));
        let parts = lines(&output, &parts, step_spec.output.format.kind == OutputKind::Parquet)?;
        let sampled = self.current();
        sampled.bad_records = lines(&output, &bad, false)?;
        match reducers {
            0 => sampled.map = parts,
            _ => sampled.reduce = Some(parts),
        }
        Ok(Some(()))
    }

    async fn task(&mut self, attempt: AttemptId, work: Work, records: u64) -> Result<Option<Product>> {
        let task = attempt.task;
        let needs = self.spec.steps[usize::from(task.step)].task;
        let assignment = Assignment { ticket: Ticket { job: self.job, attempt, basis: 0 }, work, needs };
        let mut runner = self.launcher.runner(self.store, Arc::clone(&self.spec), assignment);
        let (mut run, log) = runner.sample(records).await;
        self.current().map.extend(run.seen.iter_mut().flat_map(|seen| seen.emitted.drain(..)));
        let product = match run.result {
            Ok(success) => {
                if !log.is_empty() {
                    note!("the {} printed:{}", task.kind.name(), indented(log.lines()));
                }
                self.current().counters.add_all(&success.counters);
                Ok(Some(success.product))
            }
            Err(failure) if matches!(failure.kind, FailureKind::Refused | FailureKind::Unsupported) => {
                Err(ClientError::Refused(failure.message))
            }
            Err(mut failure) => {
                failure.log_tail = log;
                let diagnosis = Diagnosis::narrow(&mut runner, task, failure, run.seen.as_ref()).await;
                diagnosis.map(|diagnosis| self.sample.failure = Some(diagnosis)).map(|()| None)
            }
        };
        runner.end().await;
        product
    }

    fn current(&mut self) -> &mut SampledStep {
        self.sample.steps.last_mut().expect("a step is begun before its tasks run")
    }
}

/// The lines of published files. Those of a named output start with its name.
fn lines(output: &Output, files: &[&StagedFile], is_binary: bool) -> Result<Vec<String>> {
    let (mut lines, mut room) = (Vec::new(), MAX_OUTPUT_BYTES);
    for file in files {
        let named = file.name.rsplit_once('/').filter(|(folder, _)| *folder != BAD_RECORDS);
        let prefix = named.map(|(name, _)| format!("{name}: ")).unwrap_or_default();
        if is_binary {
            lines.push(format!("{prefix}({} records of Parquet)", file.records));
            continue;
        }
        let location = output.directory().join(&file.name);
        let bytes = Object { location, size: file.size, etag: None }.read(0..room)?;
        room -= bytes.len() as u64;
        lines.extend(String::from_utf8_lossy(&bytes).lines().map(|line| format!("{prefix}{line}")));
    }
    Ok(lines)
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sections = Vec::new();
        for step in &self.steps {
            let name = if self.steps.len() > 1 { format!("{}: ", step.name) } else { String::new() };
            let mut section = |title: &str, lines: &[String], counter: &str| {
                let total = step.counters.get("jetmill", counter).unwrap_or(0) as usize;
                let cut = if total > lines.len() {
                    format!(", the first {} of {total}", lines.len())
                } else {
                    String::new()
                };
                let lines: String = lines.iter().flat_map(|line| ["\n", line]).collect();
                sections.push(format!("== {name}{title}{cut} =={lines}"));
            };
            section("map output", &step.map, "map_output_records");
            if let Some(reduce) = &step.reduce {
                section("reduce output", reduce, "reduce_output_records");
            }
            if !step.bad_records.is_empty() {
                section("bad records", &step.bad_records, "bad_records");
            }
            let own = step.counters.iter().filter(|&(group, ..)| group != "jetmill");
            let own: Vec<_> = own.map(|(group, name, amount)| format!("{group}\t{name}\t{amount}")).collect();
            if !own.is_empty() {
                section("counters", &own, "");
            }
        }
        sections.extend(self.failure.iter().map(Diagnosis::to_string));
        f.write_str(&sections.join("\n\n"))
    }
}
