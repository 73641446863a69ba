//! The flags of `jetmill up`.

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, value_parser};
use jetmill_launch::Listen;

use super::{CapacityFlags, address};

#[derive(Args)]
pub struct UpFlags {
    /// Where NATS listens, as HOST or HOST:PORT [default: 127.0.0.1, or with --slurm the address that faces the nodes]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<Listen>,
    /// Where to serve the dashboard [default: 127.0.0.1:50030, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub http: Option<SocketAddr>,
    /// Also start a worker on each of these hosts, as your ssh names them
    #[arg(long, value_name = "HOST,...", value_delimiter = ',')]
    pub ssh: Vec<String>,
    /// Start no worker on this machine
    #[arg(long)]
    pub no_local_worker: bool,
    /// Ask Slurm for workers while there is a backlog, and start none on this machine
    #[arg(long)]
    pub slurm: bool,
    /// The most workers to have in Slurm at once, queued ones included
    #[arg(long, value_name = "N", default_value_t = 4, requires = "slurm", value_parser = value_parser!(u32).range(1..))]
    pub max_workers: u32,
    /// How long a worker may be idle before it goes back to Slurm
    #[arg(long, value_name = "TIME", default_value = "1m", requires = "slurm", value_parser = jetmill_config::parse_duration)]
    pub idle_timeout: Duration,
    /// Options for sbatch, which describe one worker
    #[arg(last = true, value_name = "SBATCH-OPTIONS", requires = "slurm")]
    pub sbatch_options: Vec<String>,
    /// Serve one Python script: print the connection file's path, and let no command discover the cluster
    #[arg(long, hide = true)]
    pub private: bool,
    #[command(flatten, next_help_heading = "Each worker")]
    pub capacity: CapacityFlags,
}

impl UpFlags {
    /// The hosts of --ssh, each once, without the blanks that a pasted list has.
    pub fn hosts(&self) -> Vec<String> {
        let mut hosts: Vec<_> =
            self.ssh.iter().flat_map(|list| list.split_whitespace()).map(String::from).collect();
        hosts.sort();
        hosts.dedup();
        hosts
    }
}
