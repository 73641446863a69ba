//! Running one attempt after another, and turning each one's result into an outcome.

use std::path::PathBuf;
use std::sync::Arc;

use jetmill_config::{Size, StepSpec};
use jetmill_protocol::task::{Setup, Trial};
use jetmill_protocol::{
    AttemptId, Failure, FailureKind, ManifestId, Outcome, Product, Remedy, ShuffleSource, Success, Work,
};
use jetmill_record::{Error, ErrorExt, ErrorKind, Result};
use jetmill_shuffle::runs::SpillSpace;
use jetmill_storage::{Store, block_on};

use crate::attempt::{Attempt, Identity, RecordFilter, TaskCounts};
use crate::cache::{self, Environment, TaskInput};
use crate::map::{self, MapBuffers};
use crate::plan::StoredPlan;
use crate::program::LoadProgram;
use crate::store::JobStore;
use crate::task::Task;
use crate::{bad_records, guessed_cuts, hot_keys, merge, panic, prepare, reduce};

/// Runs the attempts of one step.
pub(crate) struct Runner<'a> {
    load: Box<dyn LoadProgram + 'a>,
    step: Arc<StepSpec>,
    store: JobStore,
    scratch: PathBuf,
    side_files: PathBuf,
    plan: Option<(AttemptId, Arc<StoredPlan>)>,
    manifest: Option<(ManifestId, Arc<[ShuffleSource]>)>,
    buffers: MapBuffers,
    environment: Environment,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(setup: Setup, side_files: PathBuf, load: impl LoadProgram + 'a) -> Result<Self> {
        let store = JobStore { store: Store::at(&setup.store)?, job: setup.job };
        let (plan, manifest, buffers, environment) = Default::default();
        Ok(Self {
            load: Box::new(load),
            step: Arc::new(setup.step),
            store,
            scratch: setup.scratch,
            side_files,
            plan,
            manifest,
            buffers,
            environment,
        })
    }

    pub(crate) fn attempt(&self, id: AttemptId) -> Arc<Attempt> {
        Arc::new(self.new_attempt(id))
    }

    pub(crate) fn trial(&self, trial: &Trial) -> Arc<Attempt> {
        let mut attempt = self.new_attempt(trial.assignment.ticket.attempt);
        attempt.filter = Some(RecordFilter::new(trial.selection.clone(), trial.mode));
        Arc::new(attempt)
    }

    fn new_attempt(&self, id: AttemptId) -> Attempt {
        let identity = Identity::new(id, Arc::clone(&self.step), self.side_files.clone());
        Attempt::new(identity, self.scratch.clone())
    }

    pub(crate) fn run(&mut self, attempt: &Arc<Attempt>, work: &Work) -> Outcome {
        let result = panic::catch(|| self.try_run(attempt, work));
        // The error that poisoned the attempt says more than whatever the job's code made of it. A wrong cut
        // says more still, since it may have caused that error.
        let is_miscut = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Miscut);
        match if is_miscut { result } else { attempt.check_not_poisoned().and(result) } {
            Ok(product) => {
                let counters = match product {
                    // A sample's counts are no part of the job's.
                    Product::Plan { .. } => Default::default(),
                    _ => attempt.counters(),
                };
                let spilled = Size(attempt.tallies.spilled.get());
                if spilled >= self.step.task.memory {
                    let (task, memory) = (attempt.identity.id.task, self.step.task.memory);
                    let advice =
                        "more --task-memory, a smaller --split-size or more --reducers would be faster";
                    attempt
                        .reporter
                        .note("spilling", format!("{task} spilled {spilled} from {memory}: {advice}"));
                }
                attempt.profiler.end_phase();
                let profile = attempt.profiler.profile();
                let asks_for_memory = profile.findings.iter().any(|it| it.message.contains("--task-memory"));
                Outcome::Succeeded(Box::new(Success {
                    product,
                    counters,
                    profile,
                    reused: attempt.is_reused(),
                    peak_shows_need: !asks_for_memory && !attempt.reporter.reported().has_window,
                }))
            }
            Err(error) => {
                if let Some(exception) = attempt.exception.get().filter(|_| attempt.filter.is_none()) {
                    let JobStore { store, job } = &self.store;
                    // Without it, the client still has the message.
                    let _ = block_on(store.exception(*job, attempt.identity.id).put(exception.clone()));
                }
                let (input, remedy) = (attempt.cursor.position(), remedy_for(&error, attempt));
                Outcome::Failed(Failure { input, remedy, ..self.failure(&error, work) })
            }
        }
    }

    fn try_run(&mut self, attempt: &Arc<Attempt>, work: &Work) -> Result<Product> {
        let loaded = (self.load)(attempt);
        let program = &mut *match work {
            Work::Prepare => loaded.map_err(|error| Error::refused(error).calling_for(Remedy::UpdateCode))?,
            _ => loaded?,
        };
        if !matches!(work, Work::Map { .. }) {
            self.buffers.release();
        }
        let tallies = &attempt.tallies;
        let task = Task {
            id: attempt.identity.id,
            attempt,
            step: &self.step,
            store: &self.store,
            budget: program.budget(self.step.task.memory.0).with_limits_of(self.step.limits().memory.0),
            spill: SpillSpace {
                directory: &self.scratch,
                spilled: &tallies.spilled,
                merged: &tallies.merged,
            },
        };
        let environment = &self.environment;
        let mut load_plan = |id| -> Result<_> {
            let stored =
                load_once(&mut self.plan, id, || StoredPlan::open(task.store.plan(id)).map(Arc::new))?;
            attempt.identity.task_counts.get_or_init(|| stored.plan.counts);
            attempt.identity.output_plan.get_or_init(|| Arc::clone(&stored.plan.output));
            attempt.identity.shuffle_layout.get_or_init(|| stored.plan.layout);
            Ok(stored)
        };
        let mut load_sources =
            |id| load_once(&mut self.manifest, id, || Ok(task.store.manifest(id)?.sources.into()));
        let mut product = match *work {
            Work::Prepare => return prepare::run(task, program, environment),
            Work::Map { plan } => {
                let stored = load_plan(plan)?;
                let plan = &stored.plan;
                attempt.set_split(stored.split(task.id.task.index)?);
                let TaskCounts { maps, reducers } = plan.counts;
                let own = plan
                    .splits_hot_keys
                    .then(|| hot_keys::boundaries_for(task.id.task.index, maps, &plan.boundaries));
                let boundaries = own.as_ref().unwrap_or(&plan.boundaries);
                let input = TaskInput::Split { reducers, boundaries };
                let map = || map::run(task, program, reducers, boundaries, &mut self.buffers);
                cache::product(task, environment, input, || guessed_cuts::guard(task, map))?
            }
            Work::Merge { plan, manifest, ref sources } => {
                let (wanted, sources) =
                    (sources.start as usize..sources.end as usize, load_sources(manifest)?);
                let product =
                    merge::run(task, load_plan(plan)?.plan.counts.reducers, &sources, wanted.clone())?;
                bad_records::gather(task, &sources[wanted])?;
                product
            }
            Work::Reduce { plan, manifest } => {
                let (reducers, sources) = (load_plan(plan)?.plan.counts.reducers, &*load_sources(manifest)?);
                let input = TaskInput::Partition { reducers, sources };
                let product = cache::product(task, environment, input, || {
                    reduce::run(task, program, reducers, (manifest, sources))
                })?;
                if task.id.task.index == 0 {
                    bad_records::gather(task, sources)?;
                }
                product
            }
        };
        bad_records::pass_on(task, &mut product)?;
        Ok(product)
    }

    fn failure(&self, error: &Error, work: &Work) -> Failure {
        let source = |index: usize| self.manifest.as_ref()?.1.get(index);
        let kind = match error.kind() {
            ErrorKind::Transient => FailureKind::Task,
            ErrorKind::Refused if *work == Work::Prepare => FailureKind::Refused,
            ErrorKind::Refused | ErrorKind::Permanent | ErrorKind::BadRecord | ErrorKind::Corrupt => {
                FailureKind::Fatal
            }
            ErrorKind::Worker => FailureKind::Worker,
            ErrorKind::Miscut => match *work {
                Work::Map { plan } => FailureKind::SourceLost { producer: plan },
                _ => FailureKind::Fatal,
            },
            ErrorKind::SourceLost(index) => source(index)
                .map_or(FailureKind::Task, |source| FailureKind::SourceLost { producer: source.attempt }),
        };
        let message = error.to_string();
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        match kind {
            _ if error.kind() == ErrorKind::Miscut => {
                Failure::new(kind, format!("the input must be cut again: {message}"))
            }
            FailureKind::SourceLost { producer } => {
                Failure::new(kind, format!("the output of {producer} cannot be read: {message}"))
            }
            _ => Failure::new(kind, message),
        }
    }
}

fn remedy_for(error: &Error, attempt: &Attempt) -> Remedy {
    let format = attempt.cursor.piece().map(|piece| &attempt.identity.input_of(piece).format.kind);
    // A missing column is no row's fault. The words are serde's.
    let lacks_column =
        format.is_some_and(|it| it.has_columns()) && error.to_string().contains("missing field `");
    error.remedy().unwrap_or(match error.kind() {
        ErrorKind::BadRecord if lacks_column => Remedy::UpdateCode,
        ErrorKind::BadRecord => Remedy::more_skipping(1),
        ErrorKind::Refused | ErrorKind::Corrupt => Remedy::RunAgain,
        _ => Remedy::Resume,
    })
}

/// An error may quote a whole record, and a report must fit in one message.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

/// The value for `id`, loaded only if the last call was for another.
fn load_once<I: PartialEq, T: Clone>(
    last: &mut Option<(I, T)>,
    id: I,
    load: impl FnOnce() -> Result<T>,
) -> Result<T> {
    match last {
        Some((known, value)) if *known == id => Ok(value.clone()),
        _ => Ok(last.insert((id, load()?)).1.clone()),
    }
}
