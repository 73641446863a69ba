//! The command line.

mod settings;
mod up;

use std::ffi::OsString;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Parser, Subcommand, value_parser};
use jetmill_client::commands::{
    CacheArgs, CatArgs, DeleteArgs, GcArgs, HeadArgs, JobsArgs, LogsArgs, OneJob, StatusArgs, WorkersArgs,
};
use jetmill_client::{JobArgs, ResumeFlags, SizedBySlurm};
use jetmill_config::Size;
use jetmill_config::settings::LogFormat;
use jetmill_debug::DebugArgs;
use tracing::level_filters::LevelFilter;

pub use self::up::UpFlags;

/// MapReduce as one binary, on a laptop or on disposable workers
#[derive(Parser)]
#[command(
    name = "jetmill",
    bin_name = "jetmill",
    version,
    max_term_width = 120,
    after_help = "\
Examples:
  jetmill run wordcount --input books --output counts
  jetmill run --map ./map.py --file map.py --reduce sum --input - --output -
  jetmill up --ssh host1,host2 --store s3://bucket/jetmill
  jetmill submit job.toml

Exit codes: 0 succeeded, 1 failed or cancelled, 2 refused before any map ran, 130 interrupted."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct GlobalFlags {
    /// The cluster's NATS servers, separated by commas [env: JETMILL_NATS]
    #[arg(long, global = true, value_name = "URL")]
    pub nats: Option<String>,
    /// Which cluster, if several share one NATS [env: JETMILL_CLUSTER]
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The coordinator's store or the embedded one: a directory, or s3://, gs:// or az://BUCKET/PREFIX [env: JETMILL_STORE]
    #[arg(long, global = true, value_name = "URL")]
    pub store: Option<String>,
    /// The settings file [env: JETMILL_CONFIG] [default: ./jetmill.toml]
    #[arg(long, global = true, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// text or json [env: JETMILL_LOG_FORMAT]
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// off, error, warn, info, debug or trace [env: JETMILL_LOG_LEVEL]
    #[arg(long, global = true, value_name = "LEVEL", env = "JETMILL_LOG_LEVEL", hide_env = true)]
    pub log_level: Option<LevelFilter>,
    /// Join the cluster that this file describes, or stdin. jetmill gives it to the processes that it starts
    #[arg(long, global = true, value_name = "PATH", hide = true)]
    pub connection_file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a job on this machine, with no server
    #[command(after_help = job_help("\
  jetmill run wordcount --input books --output counts
  jetmill run grep --param pattern='^ERROR' --input 'logs/*.gz' --output errors
  jetmill run --map ./map.py --file map.py --reduce sum --input - --output -
  jetmill run job.toml --input s3://bucket/crawl --output index --http"))]
    Run {
        #[command(flatten)]
        machine: MachineFlags,
        /// Print the job's final status as one JSON object
        #[arg(long)]
        json: bool,
        /// Try the job on its first N records, on this machine: print what it emits, and write nothing
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), conflicts_with_all = ["http", "slurm"])]
        sample: Option<u64>,
        #[command(flatten)]
        job: JobArgs,
    },
    /// Run a job on a cluster
    #[command(after_help = job_help("\
  jetmill submit sort --input s3://bucket/lines --output s3://bucket/sorted
  job=$(jetmill submit ./my-job --input books --output index --detach) && jetmill wait $job"))]
    Submit {
        /// Print only the job's id, and do not wait
        #[arg(long)]
        detach: bool,
        /// Print the job's final status as one JSON object
        #[arg(long)]
        json: bool,
        /// Try the job on its first N records, on this machine: print what it emits, and write nothing
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), conflicts_with = "detach")]
        sample: Option<u64>,
        #[command(flatten)]
        job: JobArgs,
    },
    /// List jobs, newest first
    #[command(after_help = "Example:\n  jetmill jobs --state failed --search nightly")]
    Jobs(JobsArgs),
    /// Show a job's progress, memory, throughput, counters and failure
    #[command(after_help = "Example:\n  jetmill status 7k3 --json")]
    Status(StatusArgs),
    /// Follow a job to its end, fetch any output meant for this machine, and exit as the job did
    #[command(after_help = "Example:\n  jetmill wait 7k3 && cat counts/part-*")]
    Wait {
        #[command(flatten)]
        job: OneJob,
        /// Fetch output that is still in the store to this directory. Give one for each such output
        #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
        fetch_to: Vec<String>,
    },
    /// Print what a job's tasks wrote to stderr
    #[command(after_help = "Examples:\n  jetmill logs 7k3\n  jetmill logs 7k3 s0-map-00012 --follow")]
    Logs(LogsArgs),
    /// Stop a job. It can be resumed
    #[command(after_help = "Example:\n  jetmill cancel 7k3")]
    Cancel(OneJob),
    /// Continue a failed, cancelled or interrupted job from its finished tasks
    #[command(
        after_help = "Examples:\n  jetmill resume 7k3 --task-memory 2GiB\n  jetmill resume 7k3 --update-code"
    )]
    Resume {
        #[command(flatten)]
        job: OneJob,
        /// On a cluster, print only the job's id, and do not wait
        #[arg(long)]
        detach: bool,
        #[command(flatten)]
        machine: MachineFlags,
        #[command(flatten)]
        changes: ResumeFlags,
    },
    /// Run a job's failed task on this machine, and find the record that breaks it
    #[command(
        after_help = "Examples:\n  jetmill debug 7k3\n  jetmill debug 7k3 --only 1042\n  jetmill debug 7k3 --update-code"
    )]
    Debug(DebugArgs),
    /// Print the first lines of any input or output
    #[command(after_help = "Example:\n  jetmill head s3://bucket/events -n 5")]
    Head(HeadArgs),
    /// Print any input or output as lines. A row of Parquet is a line of JSON
    #[command(after_help = "Example:\n  jetmill cat counts | sort -k2,2nr")]
    Cat(CatArgs),
    /// List or clear the results that --cache has kept, or explain a miss
    #[command(after_help = "Examples:\n  jetmill cache\n  jetmill cache trim 2GiB\n  jetmill cache why 7k3")]
    Cache(CacheArgs),
    /// Delete a job that has ended: its history, logs and unfetched output. Delivered output stays
    #[command(after_help = "Example:\n  jetmill delete 7k3")]
    Delete(DeleteArgs),
    /// Delete the files that no job needs and, with --older-than, old jobs
    #[command(after_help = "Examples:\n  jetmill gc\n  jetmill gc --older-than 30days --dry-run")]
    Gc(GcArgs),
    /// List a cluster's workers
    Workers(WorkersArgs),
    /// Serve the dashboard over a store's history, or over a cluster
    #[command(after_help = "Example:\n  jetmill dashboard --store s3://bucket/jetmill")]
    Dashboard {
        /// Where to listen [default: 127.0.0.1:50030]
        #[arg(long, value_name = "ADDR", value_parser = address)]
        http: Option<SocketAddr>,
    },
    /// Start a cluster: NATS, a coordinator, and workers here, over SSH or through Slurm
    #[command(after_help = "\
Examples:
  jetmill up
  jetmill up --ssh host1,host2 --store s3://bucket/jetmill
  jetmill up --slurm --max-workers 8 --store /scratch/me/jetmill -- --partition=cpu --cpus-per-task=16 --time=4:00:00")]
    Up(UpFlags),
    /// Schedule a cluster's jobs. A second one stands by
    #[command(
        after_help = "Example:\n  jetmill coordinator --nats nats://127.0.0.1:4222 --store s3://bucket/jetmill"
    )]
    Coordinator {
        /// Where to serve the dashboard, the JSON API and metrics [default: 127.0.0.1:50030]
        #[arg(long, value_name = "ADDR", value_parser = address)]
        http: Option<SocketAddr>,
        /// The pool for which `jetmill up` asks Slurm for workers
        #[arg(long, hide = true)]
        autoscaled_pool: Option<String>,
    },
    /// Run a cluster's tasks, until SIGTERM drains it
    #[command(
        after_help = "Example:\n  jetmill worker --nats nats://127.0.0.1:4222 --slots 8 --memory 16GiB"
    )]
    Worker {
        #[command(flatten)]
        capacity: CapacityFlags,
        /// Take only this pool's jobs [default: default]
        #[arg(long, value_name = "NAME")]
        pool: Option<String>,
        /// How long running attempts may go on after SIGTERM [default: 8s]
        #[arg(long, value_name = "TIME", value_parser = jetmill_config::parse_duration)]
        grace: Option<Duration>,
        /// Where to serve /healthz and /readyz
        #[arg(long, value_name = "ADDR", value_parser = address)]
        http: Option<SocketAddr>,
        /// Take the slots, memory and GPUs from the Slurm job that this runs in, and drain before its time limit
        #[arg(long)]
        slurm: bool,
        /// What the worker's id begins with, in place of the host's name
        #[arg(long, hide = true)]
        name: Option<String>,
    },
    /// Stand in for Hadoop: `version`, `fs ...` or `jar ANY.jar STREAMING-ARGS`
    #[command(alias = "mapred", disable_help_flag = true)]
    Hadoop {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Print the store's URL, for the Python package
    #[command(hide = true)]
    Store,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(jetmill completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct CapacityFlags {
    /// How many tasks run at once [default: the CPUs]
    #[arg(long, value_name = "N")]
    slots: Option<u32>,
    /// The memory that they share [default: most of what there is]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The GPUs that they share [default: those in CUDA_VISIBLE_DEVICES]
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Where shipped files and spills go [default: the temporary directory]
    #[arg(long, value_name = "PATH")]
    work_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct MachineFlags {
    #[command(flatten)]
    pub capacity: CapacityFlags,
    /// Use every node of the Slurm allocation that this runs in. The same `run` again continues the job
    #[arg(long)]
    pub slurm: bool,
    /// Serve the dashboard while the job runs, by default at 127.0.0.1:50030
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub http: Option<Option<SocketAddr>>,
}

/// The process's arguments. Linked as `hadoop` or `mapred`, the binary is that command.
pub fn arguments() -> Vec<OsString> {
    let mut arguments = jetmill_processes::arguments();
    let name = arguments.first().and_then(|program| Path::new(program).file_name());
    if name.is_some_and(|name| name == "hadoop" || name == "mapred") {
        arguments.splice(1..1, ["hadoop".into(), "--".into()]);
    }
    arguments
}

impl Command {
    pub fn is_server(&self) -> bool {
        matches!(self, Self::Coordinator { .. } | Self::Worker { .. })
    }

    pub fn needs_cluster(&self) -> bool {
        self.is_server() || matches!(self, Self::Submit { sample: None, .. })
    }

    pub fn uses_allocation(&self) -> bool {
        matches!(self, Self::Run { machine, .. } | Self::Resume { machine, .. } if machine.slurm)
    }

    /// The id of the job that the command acts on, or a prefix of it.
    pub fn job(&self) -> Option<&str> {
        match self {
            Self::Status(StatusArgs { job, .. })
            | Self::Cancel(job)
            | Self::Wait { job, .. }
            | Self::Resume { job, .. } => Some(&job.job),
            Self::Logs(logs) => Some(&logs.job),
            Self::Delete(delete) => Some(&delete.job),
            Self::Debug(debug) => Some(&debug.job),
            Self::Cache(cache) => cache.job(),
            _ => None,
        }
    }
}

impl MachineFlags {
    /// Each flag that bounds this machine, and whether it was given.
    pub fn given(&self) -> [(&'static str, bool); 4] {
        let capacity = &self.capacity;
        [
            ("--slots", capacity.slots.is_some()),
            ("--memory", capacity.memory.is_some()),
            ("--gpus", capacity.gpus.is_some()),
            ("--work-dir", capacity.work_dir.is_some()),
        ]
    }
}

impl CapacityFlags {
    pub fn left_to_slurm(&self) -> SizedBySlurm {
        SizedBySlurm { cpus: self.slots.is_none(), memory: self.memory.is_none(), gpus: self.gpus.is_none() }
    }

    /// The same flags, for a worker in another directory.
    pub fn to_arguments(&self) -> io::Result<Vec<OsString>> {
        let work_dir = self.work_dir.as_deref().map(std::path::absolute).transpose()?;
        let values = [
            ("--slots", self.slots.map(|slots| slots.to_string().into())),
            ("--memory", self.memory.map(|memory| memory.0.to_string().into())),
            ("--gpus", self.gpus.map(|gpus| gpus.to_string().into())),
            ("--work-dir", work_dir.map(PathBuf::into_os_string)),
        ];
        Ok(values.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect())
    }
}

pub fn address(text: &str) -> io::Result<SocketAddr> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or_else(|| io::Error::other("write HOST:PORT, such as 127.0.0.1:50030"))
}

fn job_help(examples: &str) -> String {
    let jobs = jetmill_jobs::BUILT_IN.iter().map(|job| format!("  {:19}{}\n", job.name, job.about));
    format!("Built-in jobs:\n{}\nExamples:\n  {examples}", jobs.collect::<String>())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }
}
