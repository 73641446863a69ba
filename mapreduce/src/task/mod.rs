//! The inside of a task process: it runs attempts of one step, one after another, and keeps its buffers.

mod attempt;
pub(crate) mod bad_records;
mod cache;
mod fetch;
mod map;
mod merge;
mod panic;
mod plan;
mod prepare;
mod program;
mod reduce;
mod sample;
mod serve;
mod sieve;
mod split;
mod store;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use jetmill_config::{Size, StepSpec};
use jetmill_protocol::task::{Setup, Trial, TrialMode};
use jetmill_protocol::{
    AttemptId, Failure, FailureKind, ManifestId, Outcome, Product, ShuffleSource, Success, Work,
};
use jetmill_storage::Store;

pub(crate) use self::attempt::Attempt;
use self::cache::{Reads, Surroundings};
use self::plan::StoredPlan;
pub(crate) use self::program::{Define, Lens, Program, Shape};
pub use self::serve::serve;
pub(crate) use self::sieve::{Fate, Sieve};
use self::store::JobStore;
use crate::engine::budget::Budget;
use crate::engine::runs::Scratch;
use crate::engine::sort::SortBuffer;
use crate::error::Kind;
use crate::input::Split;
use crate::output::Destination;
use crate::{Error, Result};

/// Runs the attempts of one step.
pub(crate) struct Runner<'a> {
    define: Define<'a>,
    step: Arc<StepSpec>,
    store: JobStore,
    scratch: PathBuf,
    side_files: PathBuf,
    plan: Option<(AttemptId, Arc<StoredPlan>)>,
    manifest: Option<(ManifestId, Arc<[ShuffleSource]>)>,
    buffers: MapBuffers,
    surroundings: Surroundings,
}

/// What one map leaves for the next, because fresh memory is slow to touch.
#[derive(Default)]
struct MapBuffers {
    sort: Option<SortBuffer>,
    program: Option<Box<dyn Any>>,
}

/// All that a running attempt works with, but for its program.
#[derive(Clone, Copy)]
struct Task<'a> {
    attempt: &'a Arc<Attempt>,
    step: &'a StepSpec,
    store: &'a JobStore,
    budget: Budget,
    scratch: Scratch<'a>,
    surroundings: &'a Surroundings,
}

impl<'a> Task<'a> {
    /// The attempt's split, to be read in full.
    fn split(self) -> Split<'a> {
        Split { attempt: self.attempt, budget: self.budget, sample: None }
    }

    fn mode(self) -> TrialMode {
        self.attempt.sieve.as_ref().map_or(TrialMode::Real, |sieve| sieve.mode)
    }

    /// Whether the attempt must write nothing.
    fn is_dry(self) -> bool {
        self.mode() == TrialMode::Dry
    }

    fn is_cached(self) -> bool {
        self.step.cache && self.mode() == TrialMode::Real
    }

    fn destination(self) -> Result<Destination> {
        let directory = match self.store.output(&self.step.output.url)? {
            directory if self.is_dry() => directory.discarded(),
            directory if self.is_cached() => directory.copied_to(cache::copies(self)),
            directory => directory,
        };
        Ok(Destination { directory, attempt: Arc::clone(self.attempt), budget: self.budget })
    }
}

impl<'a> Runner<'a> {
    pub(crate) fn new(setup: Setup, side_files: PathBuf, define: Define<'a>) -> Result<Self> {
        let store = JobStore { store: Store::at(&setup.store)?, job: setup.job };
        let (plan, manifest, buffers, surroundings) = Default::default();
        Ok(Self {
            define,
            step: Arc::new(setup.step),
            store,
            scratch: setup.scratch,
            side_files,
            plan,
            manifest,
            buffers,
            surroundings,
        })
    }

    pub(crate) fn attempt(&self, id: AttemptId) -> Arc<Attempt> {
        Arc::new(self.new_attempt(id))
    }

    fn trial(&self, trial: &Trial) -> Arc<Attempt> {
        let mut attempt = self.new_attempt(trial.assignment.ticket.attempt);
        attempt.sieve = Some(Sieve::new(trial.selection.clone(), trial.mode));
        Arc::new(attempt)
    }

    fn new_attempt(&self, id: AttemptId) -> Attempt {
        Attempt::new(
            self.store.job,
            id,
            Arc::clone(&self.step),
            self.side_files.clone(),
            self.scratch.clone(),
        )
    }

    pub(crate) fn run(&mut self, attempt: &Arc<Attempt>, work: &Work) -> Outcome {
        let result = panic::catch(|| self.try_run(attempt, work));
        // The engine's own error says more than whatever the job's code made of it.
        match attempt.check_not_doomed().and(result) {
            Ok(product) => {
                let counters = match product {
                    // A sample's counts are no part of the job's.
                    Product::Plan { .. } => Default::default(),
                    _ => attempt.counters(),
                };
                let spilled = Size(attempt.tallies.spilled.get());
                if spilled >= self.step.task.memory {
                    let (task, memory) = (attempt.id.task, self.step.task.memory);
                    let advice =
                        "more --task-memory, a smaller --split-size or more --reducers would be faster";
                    attempt.note_finding(
                        "spilling",
                        format!("{task} spilled {spilled} from {memory}: {advice}"),
                    );
                }
                let profile = attempt.take_profile();
                Outcome::Succeeded(Box::new(Success {
                    product,
                    counters,
                    profile,
                    reused: attempt.is_reused(),
                }))
            }
            Err(error) => {
                Outcome::Failed(Failure { input: attempt.position(), ..self.failure(&error, work) })
            }
        }
    }

    fn try_run(&mut self, attempt: &Arc<Attempt>, work: &Work) -> Result<Product> {
        let loaded = program::load(&self.step, self.define, attempt);
        let program = &mut *match work {
            Work::Prepare => loaded.map_err(Error::refused)?,
            _ => loaded?,
        };
        if !matches!(work, Work::Map { .. }) {
            self.buffers = MapBuffers::default();
        }
        let tallies = &attempt.tallies;
        let task = Task {
            attempt,
            step: &self.step,
            store: &self.store,
            budget: program.budget(self.step.task.memory.0),
            scratch: Scratch { directory: &self.scratch, spilled: &tallies.spilled, merged: &tallies.merged },
            surroundings: &self.surroundings,
        };
        let mut load_plan = |id| -> Result<_> {
            let stored = cached(&mut self.plan, id, || StoredPlan::open(task.store.plan(id)).map(Arc::new))?;
            attempt.task_counts.get_or_init(|| stored.plan.counts);
            Ok(stored)
        };
        let mut load_sources =
            |id| cached(&mut self.manifest, id, || Ok(task.store.manifest(id)?.sources.into()));
        let mut product = match *work {
            Work::Prepare => return prepare::run(task, program),
            Work::Map { plan } => {
                let stored = load_plan(plan)?;
                let plan = &stored.plan;
                attempt.set_split(stored.split(attempt.id.task.index)?);
                let reads = Reads::Split { reducers: plan.counts.reducers, boundaries: &plan.boundaries };
                cache::product(task, reads, || map::run(task, program, plan, &mut self.buffers))?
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
                let reads = Reads::Partition { reducers, sources };
                let product = cache::product(task, reads, || reduce::run(task, program, reducers, sources))?;
                if attempt.id.task.index == 0 {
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
            Kind::Transient => FailureKind::Task,
            Kind::Refused if *work == Work::Prepare => FailureKind::Refused,
            Kind::Refused | Kind::Permanent | Kind::BadRecord | Kind::Corrupt => FailureKind::Fatal,
            Kind::Worker => FailureKind::Worker,
            Kind::Lost(index) => source(index)
                .map_or(FailureKind::Task, |source| FailureKind::SourceLost { producer: source.attempt }),
        };
        let message = error.to_string();
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        match kind {
            FailureKind::SourceLost { producer } => {
                Failure::new(kind, format!("the output of {producer} cannot be read: {message}"))
            }
            _ => Failure::new(kind, message),
        }
    }
}

/// An error may quote a whole record, and a report must fit in one message.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

fn cached<I: PartialEq, T: Clone>(
    last: &mut Option<(I, T)>,
    id: I,
    load: impl FnOnce() -> Result<T>,
) -> Result<T> {
    match last {
        Some((known, value)) if *known == id => Ok(value.clone()),
        _ => Ok(last.insert((id, load()?)).1.clone()),
    }
}
