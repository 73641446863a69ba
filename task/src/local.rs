//! Every task of a job, run in turn in this process, over a temporary store.

use std::fs;
use std::path::PathBuf;

use jetmill_config::{InputSpec, OutputSpec, Program, StepSpec};
use jetmill_protocol::task::Setup;
use jetmill_protocol::{
    AttemptId, Counters, Failure, Format, JobId, Manifest, ManifestId, Outcome, Product, Profile,
    ShuffleSource, TaskId, TaskKind, Work,
};
use jetmill_record::{Bytes, Error, Result};
use jetmill_storage::{Journal, Output, Store, block_on};
use tempfile::TempDir;

use crate::program::LoadProgram;
use crate::runner::Runner;

pub const JOB: JobId = JobId::from_bits(0);
pub const PLAN: AttemptId = attempt_id(TaskKind::Prepare, 0);

pub const fn attempt_id(kind: TaskKind, index: u32) -> AttemptId {
    AttemptId { task: TaskId { step: 0, kind, index }, epoch: 0, number: 0 }
}

/// A step with every default.
pub fn step(input: &str, output: &str) -> StepSpec {
    let program = Program::BuiltIn { name: String::new() };
    StepSpec::new("test", program, vec![InputSpec::new(input)], OutputSpec::new(output))
}

pub struct LocalJob<'a> {
    pub store: Store,
    pub counters: Counters,
    /// The profile of the last attempt to succeed.
    pub profile: Profile,
    runner: Runner<'a>,
    output: Output,
    manifests: u32,
    root: TempDir,
}

impl<'a> LocalJob<'a> {
    /// `adjust` changes the step, which reads the directory `input` and writes `output`.
    pub fn new(
        load: impl LoadProgram + 'a,
        side_files: PathBuf,
        adjust: impl FnOnce(&mut StepSpec),
    ) -> Result<Self> {
        let root = tempfile::tempdir()?;
        let url = |name: &str| root.path().join(name).display().to_string();
        fs::create_dir(url("input"))?;
        let mut step = step(&url("input"), &url("output"));
        adjust(&mut step);

        let store = Store::at(&url("store"))?;
        let output = Output::new(&store, JOB, &step.output.url)?;
        block_on(output.lock(false, None))?;
        // Nothing here would plan the step again.
        block_on(store.miscut_marker(JOB, 0).put(Vec::new()))?;
        let setup = Setup {
            job: JOB,
            store: url("store"),
            step,
            scratch: root.path().to_owned(),
            access: None,
            wants_child_peak: false,
        };
        let runner = Runner::new(setup, side_files, load)?;
        let (counters, profile) = Default::default();
        Ok(Self { store, counters, profile, runner, output, manifests: 0, root })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn add_input(&self, name: &str, contents: &[u8]) -> Result<()> {
        let path = self.path("input").join(name.trim_start_matches('/'));
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(fs::write(path, contents)?)
    }

    /// Returns the contents of the parts.
    pub fn run(&mut self) -> Result<Vec<Bytes>> {
        let (maps, reducers) = self.prepare()?;
        let mapped = self.stage(TaskKind::Map, maps, |_| Work::Map { plan: PLAN })?;
        if reducers == 0 { self.publish(mapped) } else { self.reduce(reducers, &mapped) }
    }

    /// Returns the numbers of maps and reducers.
    pub fn prepare(&mut self) -> Result<(u32, u32)> {
        match self.attempt(PLAN, &Work::Prepare).map_err(explain)? {
            Product::Plan { maps, reducers } => Ok((maps, reducers)),
            other => Err(Error::new(format_args!("preparing the job gave {other:?}"))),
        }
    }

    pub fn reduce(&mut self, reducers: u32, sources: &[(AttemptId, Product)]) -> Result<Vec<Bytes>> {
        let manifest = self.manifest(sources)?;
        let reduced = self.stage(TaskKind::Reduce, reducers, |_| Work::Reduce { plan: PLAN, manifest })?;
        self.publish(reduced)
    }

    pub fn stage(
        &mut self,
        kind: TaskKind,
        tasks: u32,
        work: impl Fn(u32) -> Work,
    ) -> Result<Vec<(AttemptId, Product)>> {
        let run = |index| {
            let id = attempt_id(kind, index);
            Ok((id, self.attempt(id, &work(index)).map_err(explain)?))
        };
        (0..tasks).map(run).collect()
    }

    pub fn attempt(&mut self, id: AttemptId, work: &Work) -> Result<Product, Failure> {
        match self.runner.run(&self.runner.attempt(id), work) {
            Outcome::Succeeded(success) => {
                self.counters.add_all(&success.counters);
                self.profile = success.profile;
                Ok(success.product)
            }
            Outcome::Failed(failure) => Err(failure),
        }
    }

    pub fn manifest(&mut self, products: &[(AttemptId, Product)]) -> Result<ManifestId> {
        let sources = products.iter().filter_map(|(attempt, product)| match *product {
            Product::Shuffle { size, digest } => Some(ShuffleSource { attempt: *attempt, size, digest }),
            _ => None,
        });
        self.manifests += 1;
        let id = ManifestId { epoch: 0, serial: self.manifests };
        block_on(self.store.manifest(JOB, id).put(Manifest { sources: sources.collect() }.encode()))?;
        Ok(id)
    }

    fn publish(&self, products: Vec<(AttemptId, Product)>) -> Result<Vec<Bytes>> {
        let staged = |(attempt, product)| match product {
            Product::Files(files) => Some((attempt, files)),
            _ => None,
        };
        let staged: Vec<_> = products.into_iter().filter_map(staged).collect();
        block_on(self.output.publish(&staged, &Journal::new(&self.store, JOB)))?;
        let files = staged.iter().flat_map(|(_, files)| files);
        files.map(|file| Ok(fs::read(self.output.directory().join(&file.name).to_string())?.into())).collect()
    }
}

fn explain(failure: Failure) -> Error {
    let error = Error::new(failure.message);
    match failure.input {
        Some(input) => error.context(input),
        None => error,
    }
}
