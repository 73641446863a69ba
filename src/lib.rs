//! The `jetmill` command: the only place where the client, the coordinator and the worker meet.
//!
//! It is a library so that the Python package can hold the command too. It has no public API.

mod cli;
mod cluster;
mod commands;
mod discovery;
mod engine;
mod ignored_flags;
mod logging;
mod refusals;
mod script;
mod servers;
mod startup;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use jetmill_client::{ClientError, Connector, Result, advice, terminal};
use jetmill_launch::Connection;
use jetmill_protocol::task;

use crate::cli::Cli;
use crate::discovery::Discovered;
use crate::engine::Engine;

/// This process only moves messages. The data is handled in task processes.
const RUNTIME_THREADS: usize = 2;

#[doc(hidden)]
pub fn main() -> ExitCode {
    // Workers start these two for every task process, and neither wants settings, logging or a runtime.
    match jetmill_processes::arguments().get(1) {
        Some(word) if word == task::SUBCOMMAND => return jetmill_jobs::serve_task(),
        Some(word) if word == jetmill_worker::SUPERVISE => return jetmill_worker::supervise(),
        _ => {}
    }
    let arguments = cli::arguments();
    let cli = Cli::try_parse_from(&arguments).unwrap_or_else(|error| {
        if error.use_stderr() {
            let text = error.to_string();
            refusals::print_if_json(
                &arguments,
                text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default(),
            );
        }
        error.exit()
    });
    run(cli).unwrap_or_else(|error| {
        if let ClientError::Refused(message) = &error {
            refusals::print_if_json(&arguments, message);
        }
        terminal::complain(&error);
        error.exit_code().into()
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    let connection = cli.global.connection_file.as_deref().map(Connection::read).transpose()?;
    let settings = cli.settings(connection.as_ref()).map_err(refusal)?;
    let mut access = settings.storage_access().map_err(refusal)?;
    access.extend(connection.as_ref().map(|connection| connection.access.clone()).unwrap_or_default());
    jetmill_storage::set_access(access);
    advice::repeat_flags(&cli.place_flags(&settings), cli.command.uses_allocation());
    logging::start(settings.log_format, cli.global.log_level, cli.command.is_server());
    let discovered = Discovered::find(&cli, &settings);
    script::run_if_named(&cli, &settings, discovered.as_ref())?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(RUNTIME_THREADS).enable_all().build()?;
    let engine = Engine::default();
    let mut connector = Connector { settings, embed: engine.starter() };
    // A server that jetmill has started has its own ways to end with the cluster.
    let mut joined = cli.global.connection_file.clone().zip(connection).filter(|_| !cli.command.is_server());
    if let Some(discovered) = discovered
        && runtime.block_on(discovered.apply(&cli.command, &mut connector))?
    {
        joined = Some((discovered.file, discovered.connection));
    }
    ignored_flags::warn(&cli, connector.is_cluster());
    let command = discovery::while_running(joined, cli.command.run(&cli.global, &connector, &engine));
    let result = runtime.block_on(engine.run(command));
    // A small write is let finish, so that it leaves no temporary file. An interrupted upload is not.
    runtime.shutdown_timeout(Duration::from_millis(500));
    result
}

fn refusal(error: impl ToString) -> ClientError {
    ClientError::Refused(error.to_string())
}
