//! `jetmill run job.py` and `jetmill submit job.py`.
//!
//! The script runs in place of this process. Each of its actions then starts a `jetmill` of its own, with the
//! arguments that this one was given.

use std::os::unix::process::CommandExt;
use std::process::Command as Process;

use jetmill_client::ClientError;
use jetmill_config::settings::Settings;
use jetmill_processes::{Host, arguments};
use serde_json::json;

use crate::cli::{Cli, Command};
use crate::discovery::Discovered;
use crate::{ignored_flags, refusal};

/// Read by `python/jetmill/_settings.py`.
const VARIABLE: &str = "JETMILL_SCRIPT_COMMAND";

/// Returns only if the command names no script, or cannot run it.
pub fn run_if_named(
    cli: &Cli,
    settings: &Settings,
    discovered: Option<&Discovered>,
) -> Result<(), ClientError> {
    let (job, verb, has_unfit_flag) = match &cli.command {
        Command::Run { job, json, sample, .. } => (job, "run", *json || sample.is_some()),
        Command::Submit { job, json, sample, detach } => {
            (job, "submit", *json || sample.is_some() || *detach)
        }
        _ => return Ok(()),
    };
    let Some(script) = job.python_script() else { return Ok(()) };
    let discovered = discovered.filter(|_| cli.command.needs_cluster());
    ignored_flags::warn(cli, settings.nats.url.is_some() || discovered.is_some());
    if has_unfit_flag {
        return Err(refusal("--json, --sample and --detach are for one job, and a script may run many"));
    }
    let mut flags: Vec<_> = arguments().iter().skip(1).map(|word| word.display().to_string()).collect();
    let own_arguments = job.script_arguments()?;
    for word in own_arguments.iter().map(String::as_str).chain(["--"]) {
        flags.iter().rposition(|flag| flag == word).map(|place| flags.remove(place));
    }
    for word in [verb, script] {
        flags.iter().position(|flag| flag == word).map(|place| flags.remove(place));
    }
    let python = Host::get()?.python.unwrap_or_else(|| "python3".into());
    // For the commands that take no job flags, such as `cancel`.
    let variables = cli.place_variables(settings);
    // The script may name a cluster of its own, so it is the one to say that it uses this one.
    let up = discovered.map(|it| json!({ "file": it.file.to_string_lossy(), "notice": it.notice() }));
    let given = json!({ "verb": verb, "flags": flags, "variables": variables, "up": up });
    let error = Process::new(&python).arg(script).args(own_arguments).env(VARIABLE, given.to_string()).exec();
    Err(refusal(format_args!("cannot run {}: {error}", python.display())))
}
