//! The plain description of a job, with every URL absolute and all code uploaded.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::command::CommandSpec;
use crate::format::{InputFormat, OutputFormat};
use crate::{CodeUpdate, Loop, Resources, Size, Submitter, dedup};

pub const DEFAULT_POOL: &str = "default";

const CACHE: &str = "cache";
const WIDE: &str = "wide";
const SKIP_BAD_RECORDS: &str = "skip-bad-records";
const ROWS_PER_TASK: &str = "rows-per-task";
const LOOP_OUTPUT: &str = "loop-output";
const INPUT_LIST: &str = "input-list";
/// The capability of reaching any storage service, with the settings that the worker sends.
pub const STORES: &str = "stores";

/// The names of two programs that no user can ask for: a pack step's, and the one that delivers a loop's output.
const PACK: &str = "pack";
pub const COPY: &str = "copy";

/// A step's position in [`JobSpec::steps`].
pub type StepIndex = u16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: String,
    pub pool: String,
    /// How often one task may fail before the job does.
    pub max_attempts: u32,
    /// How long an attempt may make no progress. Zero means for ever.
    pub task_timeout: Duration,
    /// Whether a straggler gets a second, concurrent attempt.
    pub backups: bool,
    pub overwrite: bool,
    /// Each step comes after those it reads, but the pack steps come last.
    pub steps: Vec<StepSpec>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loops: Vec<Loop>,
    /// How often `resume` has changed the spec.
    #[serde(default)]
    pub revision: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code_updates: Vec<CodeUpdate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitter: Option<Submitter>,
}

impl JobSpec {
    pub fn new(name: impl Into<String>, steps: Vec<StepSpec>) -> Self {
        Self {
            name: name.into(),
            pool: DEFAULT_POOL.to_owned(),
            max_attempts: 4,
            task_timeout: Duration::from_secs(600),
            backups: true,
            overwrite: false,
            steps,
            loops: Vec::new(),
            revision: 0,
            code_updates: Vec::new(),
            submitter: None,
        }
    }

    /// Whether it has loops, GPUs or other things that a coordinator or worker of the first release would ignore.
    pub fn is_beyond_first_release(&self) -> bool {
        let is_newer = |step: &StepSpec| {
            let is_dedup = step.dedup_stage().is_some();
            let has_list = step.inputs.iter().any(|input| input.list.is_some());
            is_dedup || has_list || step.no_backups || !step.task.gpus.is_none() || step.task_limits.is_some()
        };
        let mut inputs = self.steps.iter().flat_map(|step| &step.inputs);
        !self.loops.is_empty()
            || self.steps.iter().any(is_newer)
            || inputs.any(|input| !input.format.newer_capabilities().is_empty())
    }

    pub fn allows_backups(&self, step: StepIndex) -> bool {
        // A second attempt on a GPU costs more than the time that it may save.
        let step = &self.steps[usize::from(step)];
        self.backups && !step.no_backups && step.task.gpus.is_none()
    }

    /// Every blob that it names. `gc` deletes those that no job does.
    pub fn blobs(&self) -> BTreeSet<BlobId> {
        let mut blobs = BTreeSet::new();
        for step in &self.steps {
            if let Program::Executable { blob, .. } = &step.program {
                blobs.insert(blob.clone());
            }
            blobs.extend(step.files.iter().chain(&step.reduce_files).map(|file| file.blob.clone()));
            blobs.extend(step.inputs.iter().filter_map(|input| input.list.clone()));
        }
        blobs
    }

    /// Whether a later step reads this one's output.
    pub fn is_read(&self, step: StepIndex) -> bool {
        self.steps.iter().any(|later| later.after.contains(&step))
    }

    /// The steps that the user wrote, which are all but the pack steps.
    pub fn own_steps(&self) -> &[StepSpec] {
        &self.steps[..self.steps.partition_point(|step| step.packs().is_none())]
    }

    /// The step of the user's that this one is, or whose output it packs.
    pub fn owner_of(&self, step: StepIndex) -> StepIndex {
        self.steps.get(usize::from(step)).and_then(StepSpec::packs).unwrap_or(step)
    }
}

/// One map and its reduce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSpec {
    pub name: String,
    pub program: Program,
    /// The steps that must commit before this one is prepared.
    pub after: Vec<StepIndex>,
    pub inputs: Vec<InputSpec>,
    pub output: OutputSpec,
    /// `None` leaves the count to the program and the input's size. Zero is a map-only step.
    pub reducers: Option<u32>,
    /// `None` leaves it to the input's size.
    pub split_size: Option<Size>,
    /// If set, splits have this many records, whatever their size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows_per_task: Option<NonZeroU64>,
    /// Turns [`JobSpec::backups`] off for this step alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_backups: bool,
    /// Whether the default numbers of reducers and of map-only parts are raised to fill a large machine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_wide: bool,
    /// For a step of a loop, the counter that ends the loop, as `GROUP.NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loop_counter: Option<String>,
    /// Whether small files may share a split.
    pub pack_files: bool,
    pub task: Resources,
    /// What `resume` has given each task in place of `task`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_limits: Option<Resources>,
    pub params: BTreeMap<String, String>,
    /// Added to the environment of the step's task processes.
    pub env: BTreeMap<String, String>,
    pub files: Vec<ShippedFile>,
    /// Files that only the reduces get, so that they are no part of a cached map's key.
    pub reduce_files: Vec<ShippedFile>,
    /// Whether tasks keep their results in the store's cache, and reuse those that they find there.
    pub cache: bool,
    /// How many records that crash the mapper the whole job may set aside.
    pub skip_bad_records: u32,
}

impl StepSpec {
    /// Every capability that a step can ask for, apart from those of its formats.
    pub const CAPABILITIES: &[&str] =
        &[CACHE, SKIP_BAD_RECORDS, WIDE, ROWS_PER_TASK, LOOP_OUTPUT, INPUT_LIST, STORES];

    /// Which of `dedup`'s steps this is, if it is one.
    pub fn dedup_stage(&self) -> Option<dedup::Stage> {
        let Program::BuiltIn { name } = &self.program else { return None };
        dedup::Stage::of_program(name)
    }

    /// Whether the result is known not to depend on the input files' names. Users' code can read those, so only a
    /// built-in step qualifies.
    pub fn ignores_file_names(&self) -> bool {
        // Without ids, dedup names each record by its file.
        self.dedup_stage() == Some(dedup::Stage::Sign) && self.params.contains_key("id")
    }

    pub fn new(
        name: impl Into<String>,
        program: Program,
        inputs: Vec<InputSpec>,
        output: OutputSpec,
    ) -> Self {
        Self {
            name: name.into(),
            program,
            after: Vec::new(),
            inputs,
            output,
            reducers: None,
            split_size: None,
            rows_per_task: None,
            no_backups: false,
            is_wide: false,
            loop_counter: None,
            pack_files: true,
            task: Resources::new(Size::mib(512), 1),
            task_limits: None,
            params: BTreeMap::new(),
            env: BTreeMap::new(),
            files: Vec::new(),
            reduce_files: Vec::new(),
            cache: false,
            skip_bad_records: 0,
        }
    }

    /// Has this step, which is number `index`, stage its records at `url`. Returns the pack step that writes its
    /// output from them.
    pub fn stage_for_packing(&mut self, index: StepIndex, url: String) -> Self {
        let program = Program::BuiltIn { name: PACK.into() };
        let pack = Self {
            after: vec![index],
            task: Resources::new(self.task.memory, 1),
            cache: self.cache,
            ..Self::new(&self.name, program, vec![InputSpec::new(&url)], self.output.clone())
        };
        self.output.packed_to = Some(std::mem::replace(&mut self.output.url, url));
        pack
    }

    /// If this is a pack step, the step whose staged records it reads.
    pub fn packs(&self) -> Option<StepIndex> {
        let is_pack = matches!(&self.program, Program::BuiltIn { name } if name == PACK);
        self.after.first().copied().filter(|_| is_pack)
    }

    /// What a program must be able to do to run this step. A program compiled before a feature existed
    /// would skip the fields that ask for it, so every feature that changes the result is named here.
    pub fn capabilities(&self) -> BTreeSet<&'static str> {
        let inputs = self.inputs.iter().flat_map(|input| input.format.capabilities());
        let options = [
            self.cache.then_some(CACHE),
            self.is_wide.then_some(WIDE),
            (self.skip_bad_records > 0).then_some(SKIP_BAD_RECORDS),
            self.rows_per_task.map(|_| ROWS_PER_TASK),
            self.inputs.iter().any(|input| !input.rounds.is_empty()).then_some(LOOP_OUTPUT),
            self.inputs.iter().any(|input| input.list.is_some()).then_some(INPUT_LIST),
        ];
        inputs.chain(self.output.format.capabilities()).chain(options.into_iter().flatten()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    BuiltIn {
        name: String,
    },
    /// A job written on the Rust API.
    Executable {
        name: String,
        blob: BlobId,
    },
    Commands(Box<CommandSpec>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputSpec {
    /// A file, a directory or a glob.
    pub url: String,
    /// When false, a sub-directory is an error.
    pub recursive: bool,
    pub format: InputFormat,
    /// This input's own mapper: a command, or the name of one of a Rust job's mappers.
    pub mapper: Option<String>,
    /// If a loop writes this input, its last step in each round. `url` is in the first one's output, and stands for
    /// the same place in that of the last one that ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<StepIndex>,
    /// The program opens this input itself, so it is no part of any split.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_side: bool,
    /// If set, the input is all that this blob lists, and `url` only says where the list came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<BlobId>,
}

impl InputSpec {
    pub fn new(url: impl Into<String>) -> Self {
        let (format, mapper, rounds, is_side, list) = Default::default();
        Self { url: url.into(), recursive: true, format, mapper, rounds, is_side, list }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputSpec {
    /// A directory. One that only later steps read lies in the job's work area, and goes with it.
    pub url: String,
    pub format: OutputFormat,
    /// If set, `url` only holds the output for later steps, and it is published here when the job ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// If set, `url` gets staged records, and a pack step writes the output that was asked for here. A program
    /// from before pack steps writes finished parts all the same, which are then copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed_to: Option<String>,
}

impl OutputSpec {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), format: OutputFormat::default(), destination: None, packed_to: None }
    }

    /// Where the user will find the output.
    pub fn final_url(&self) -> &str {
        self.packed_to.as_ref().or(self.destination.as_ref()).unwrap_or(&self.url)
    }
}

/// A file that every task finds in its working directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ShippedFile {
    /// The file's name in that directory, or the name of the folder that an archive is unpacked into.
    pub name: String,
    pub blob: BlobId,
    pub kind: FileKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Plain,
    Tar,
    TarGz,
    Zip,
}

/// The BLAKE3 hash of an uploaded file, in hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlobId(pub String);
