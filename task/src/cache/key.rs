//! A task's key: a hash of everything that decides its result.
//!
//! The step's spec is hashed whole, but for the fields that are blanked here. So a new field is part of every
//! key unless it is left out on purpose.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs};

use jetmill_config::command::Fragment;
use jetmill_config::{InputSpec, JobSpec, Program, StepSpec};
use jetmill_formats::input::Piece;
use jetmill_protocol::ShuffleSource;
use jetmill_record::Result;
use jetmill_storage::{CacheKey, KeyParts, Location, block_on};
use serde::Serialize;
use serde_bytes::ByteBuf;

use super::environment::Environment;
use super::parts::{self, short_hash};
use crate::task::Task;

/// The coarsest step of any file system's clock.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// A shipped file whose name ends so has a fingerprint in that name, which stands for its content. The Python
/// package ships pickles this way, since a blank line in a script changes their bytes.
pub(super) const KEYED_BY_NAME: &str = ".keyed-by-name";

const HEADER_BYTES: u64 = 8 << 10;

/// What a task's code is run on.
#[derive(Clone, Copy)]
pub(crate) enum TaskInput<'a> {
    /// A sample of these files, to find boundaries.
    Sample {
        files: &'a [Piece],
        reducers: u32,
    },
    Split {
        reducers: u32,
        boundaries: &'a [ByteBuf],
    },
    Partition {
        reducers: u32,
        sources: &'a [ShuffleSource],
    },
}

impl TaskInput<'_> {
    fn writes_output(self) -> bool {
        matches!(self, Self::Split { reducers: 0, .. } | Self::Partition { .. })
    }
}

/// `None` if some file that the task reads cannot be told from another version of itself.
pub(super) fn of(
    task: Task<'_>,
    environment: &Environment,
    input: TaskInput<'_>,
) -> Result<Option<(CacheKey, KeyParts)>> {
    if task.step.inputs.iter().any(|input| input.is_side) {
        return Ok(None);
    }
    let (mut key, mut named) = (KeyHasher(blake3::Hasher::new()), KeyParts::default());
    let build = own_build()?;
    key.add(&build)?;
    parts::add(&mut named, "the build of jetmill", build)?;
    if task.step.skip_bad_records > 0 && !matches!(input, TaskInput::Partition { .. }) {
        // A record that takes longer than this is set aside.
        let timeout = block_on(task.store.store.spec(task.store.job).load::<JobSpec>())?.task_timeout;
        key.add(timeout)?;
        parts::add(&mut named, "the task timeout", timeout)?;
    }

    let mut step = deciding_part(task.step, input);
    let mut outside = environment.dependencies_of(task, &step)?;
    if let Program::Commands(commands) = &mut step.program {
        for variables in [&mut commands.map.variables, &mut commands.reduce.variables] {
            variables.retain(|name, _| outside.mentioned.contains(name));
            for fragment in variables.values().flatten() {
                key.add(fragment_value(task, fragment))?;
            }
        }
    }
    outside.mentioned.clear();
    parts::add_step(&mut named, &step, &outside)?;
    key.add((step, outside))?;
    if input.writes_output() {
        key.add((task.step.output.packed_to.is_some(), task.attempt.identity.output_plan.get()))?;
    }

    let pieces = match input {
        TaskInput::Sample { files, reducers } => key.add(("sample", reducers)).map(|()| files)?,
        TaskInput::Split { reducers, boundaries } => {
            parts::add(&mut named, "the number of reducers", reducers)?;
            parts::add(&mut named, "the sample of keys that sets the ranges", boundaries)?;
            key.add(("map", reducers, boundaries)).map(|()| task.attempt.cursor.split())?
        }
        TaskInput::Partition { reducers, sources } => {
            let sources: Vec<_> = sources.iter().map(|source| (source.size, source.digest)).collect();
            parts::add(&mut named, "the number of reducers", reducers)?;
            named.inputs.push(("the output of the maps".into(), short_hash(&sources)?));
            key.add(("reduce", reducers, task.id.task.index, sources)).map(|()| &[][..])?
        }
    };
    let mut outside_inputs = BTreeSet::new();
    for piece in pieces {
        let mut version = None;
        if !task.step.after.is_empty() && !outside_inputs.contains(&piece.input) {
            version = digest_from_earlier_step(task, piece)?;
            outside_inputs.extend(version.is_none().then_some(piece.input));
        }
        let Some(version) = version.map_or_else(|| version_in_place(piece), |digest| Ok(Some(digest)))?
        else {
            return Ok(None);
        };
        // What an earlier step wrote lies under the job's id, which no result can sensibly depend on.
        let name = piece.url().replace(&task.store.job.to_string(), "");
        // An earlier step's parts can be renumbered for free, if their names decide nothing.
        let is_earlier_part = !task.step.after.is_empty() && !outside_inputs.contains(&piece.input);
        let name = if is_earlier_part && task.step.ignores_file_names() { String::new() } else { name };
        let InputSpec { format, mapper, .. } = task.attempt.identity.input_of(piece);
        let label = if name == piece.url() {
            format!("the input {name}")
        } else {
            "the output of an earlier step".into()
        };
        named.inputs.push((label, short_hash((&version, piece.file_size()))?));
        let rows = piece.rows.map(|rows| (rows.skip, rows.end()));
        named.split = short_hash((named.split, &name, piece.range(), rows))?;
        named.settings.insert(format!("the format of input {}", piece.input + 1), short_hash(format)?);
        key.add((name, version, piece.file_size(), piece.range(), &piece.partition_columns, format, mapper))?;
        key.add(rows)?;
        task.attempt.reporter.alive();
    }
    Ok(Some((CacheKey(key.0.finalize()), named)))
}

/// Identifies this executable. Hashing all of it would be slow, but its headers hold the linker's build id.
fn own_build() -> io::Result<impl Serialize> {
    let (program, mut headers) = (fs::File::open(jetmill_processes::Host::get()?.code)?, Vec::new());
    (&program).take(HEADER_BYTES).read_to_end(&mut headers)?;
    Ok((env!("CARGO_PKG_VERSION"), program.metadata()?.len(), ByteBuf::from(headers)))
}

/// The spec, without what only names things or decides how the work is cut up.
fn deciding_part(step: &StepSpec, input: TaskInput<'_>) -> StepSpec {
    let mut step = step.clone();
    (step.name, step.after, step.output.url, step.output.destination) = Default::default();
    step.output.packed_to = None;
    for file in
        step.files.iter_mut().chain(&mut step.reduce_files).filter(|it| it.name.ends_with(KEYED_BY_NAME))
    {
        file.blob.0.clear();
    }
    (step.reducers, step.split_size, step.pack_files, step.is_wide) = Default::default();
    (step.rows_per_task, step.no_backups) = Default::default();
    step.skip_bad_records = step.skip_bad_records.min(1);
    // A limit changes no byte, unless a record that passes it is set aside.
    step.task_limits.take_if(|_| step.skip_bad_records == 0);
    // Each piece brings its own format. The mappers stay, for what they mention.
    step.inputs.retain(|input| input.mapper.is_some());
    step.inputs.iter_mut().for_each(|input| (input.url, input.rounds, input.list) = Default::default());
    if matches!(input, TaskInput::Partition { .. }) {
        return step;
    }
    let writes_output = input.writes_output();
    step.reduce_files.clear();
    if !writes_output {
        step.output.format = Default::default();
    }
    if let Program::Commands(commands) = &mut step.program {
        commands.reduce = Default::default();
        if !writes_output {
            commands.parts = Default::default();
        }
    }
    step
}

/// What a part of a command's variable adds to all that is in the key already.
fn fragment_value(task: Task<'_>, fragment: &Fragment) -> String {
    match fragment {
        Fragment::Inherited(name) => env::var(name).unwrap_or_default(),
        Fragment::TaskIndex(_) => task.id.task.index.to_string(),
        Fragment::Maps => {
            task.attempt.identity.task_counts.get().map(|counts| counts.maps.to_string()).unwrap_or_default()
        }
        // No result can depend on the attempt's number and yet be the same in two runs.
        Fragment::AttemptNumber => String::new(),
        Fragment::Text(_)
        | Fragment::Reducers
        | Fragment::InputFile(_)
        | Fragment::InputStart
        | Fragment::InputLength => String::new(),
    }
}

/// A file's digest, which is known if a cached step of this job wrote it, and its attempts agree on what they wrote.
fn digest_from_earlier_step(task: Task<'_>, piece: &Piece) -> Result<Option<String>> {
    let object = &piece.object;
    let records = block_on(task.store.store.digests(task.store.job, &object.location).children())?;
    let mut digests = BTreeSet::new();
    for name in records.iter().map(|record| record.location.name()) {
        // On disk, the stamp of the file that was published is its ETag.
        let is_in_place =
            |stamp| object.location.as_path().is_none() || object.etag.as_deref() == Some(stamp);
        digests.extend(
            name.split_once('.')
                .filter(|&(_, stamp)| is_in_place(stamp))
                .map(|(digest, _)| digest.to_owned()),
        );
    }
    Ok(digests.pop_first().filter(|_| digests.is_empty()))
}

fn version_in_place(piece: &Piece) -> Result<Option<String>> {
    let Some(etag) = piece.object.etag.as_ref().filter(|etag| !etag.is_empty()) else { return Ok(None) };
    Ok(match &piece.object.location {
        Location::Disk(path) => {
            version_on_disk(&fs::metadata(path)?).map(|version| format!("{etag} {version}"))
        }
        Location::Bucket(_) => Some(etag.clone()),
    })
}

/// A file's inode and time of change. Programs can keep its size and time of modification, but not those.
pub(super) fn version_on_disk(file: &fs::Metadata) -> Option<String> {
    let changed = UNIX_EPOCH + Duration::from_secs(file.ctime().unsigned_abs());
    // Where times are whole seconds, a file that has just changed can change again unseen.
    let is_settled = file.ctime_nsec() != 0 || changed.elapsed().is_ok_and(|age| age > COARSE_TICK);
    is_settled.then(|| format!("{} {}.{}", file.ino(), file.ctime(), file.ctime_nsec()))
}

struct KeyHasher(blake3::Hasher);

impl KeyHasher {
    /// MessagePack says where each value ends, so no two lists of values hash the same bytes.
    fn add(&mut self, value: impl Serialize) -> Result<()> {
        Ok(rmp_serde::encode::write_named(&mut self.0, &value)?)
    }
}
