//! Connecting each command to what it acts on.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use jetmill_client::commands::Launch;
use jetmill_client::{Connector, Purpose, Result, hadoop};

use crate::cli::{Cli, Command, GlobalFlags};
use crate::cluster::up::Up;
use crate::cluster::{allocation, managed_worker};
use crate::engine::Engine;
use crate::{refusal, servers};

impl Command {
    pub async fn run(self, global: &GlobalFlags, connector: &Connector, engine: &Engine) -> Result<ExitCode> {
        if self.needs_cluster() && !connector.is_cluster() {
            return Err(refusal(
                "this command needs a cluster: name its NATS server with --nats or JETMILL_NATS, or start one \
                 with `jetmill up`. `jetmill run` runs a job without one",
            ));
        }
        let inspect = connector.connect(Purpose::Inspect);
        match self {
            Self::Run { job, json, sample: Some(records), .. }
            | Self::Submit { job, json, sample: Some(records), .. } => {
                return jetmill_debug::sample(job, jetmill_jobs::NAMES, records, json, &connector.settings)
                    .await;
            }
            Self::Run { job, machine, json, sample: None } => {
                let session = match machine.slurm {
                    true => allocation::start(&machine.capacity, global, connector, engine).await?,
                    false => connector.embed(Purpose::Run)?,
                };
                // A script finds its own earlier jobs, since it knows what its functions depend on.
                let may_continue = machine.slurm && !job.is_from_script();
                let draft = job.into_draft(session.store(), jetmill_jobs::NAMES).await?;
                if machine.http.is_some() {
                    servers::spawn_dashboard(&connector.settings, &session).await?;
                }
                let launch = Launch { json, detach: false };
                return match may_continue {
                    true => launch.submit_or_continue(&session, draft).await,
                    false => launch.submit(&session, draft).await,
                };
            }
            Self::Submit { job, detach, json, sample: None } => {
                let session = connector.connect(Purpose::Run).await?;
                let draft = job.into_draft(session.store(), jetmill_jobs::NAMES).await?;
                return Launch { json, detach }.submit(&session, draft).await;
            }
            Self::Resume { detach: true, .. } if !connector.is_cluster() => {
                return Err(refusal("--detach needs a cluster: an embedded job runs in this process"));
            }
            Self::Resume { job, detach, machine, changes } => {
                let session = if machine.slurm {
                    connector.require_embedded_store().await?;
                    allocation::start(&machine.capacity, global, connector, engine).await?
                } else {
                    connector.reconnect().await?
                };
                if machine.http.is_some() {
                    servers::spawn_dashboard(&connector.settings, &session).await?;
                }
                return job.resume(&session, &changes, jetmill_jobs::NAMES, detach).await;
            }
            Self::Wait { job, fetch_to } => return job.wait(&inspect.await?, &fetch_to).await,
            Self::Hadoop { args } => return hadoop::main(args, connector).await,
            Self::Debug(debug) => return debug.run(connector, jetmill_jobs::NAMES).await,
            Self::Head(head) => head.run().await?,
            Self::Cat(cat) => cat.run().await?,
            Self::Cache(cache) => cache.run(&inspect.await?).await?,
            Self::Delete(delete) => delete.run(connector).await?,
            Self::Gc(gc) => gc.run(connector).await?,
            Self::Status(status) => status.run(&inspect.await?).await?,
            Self::Cancel(job) => job.cancel(&inspect.await?).await?,
            Self::Logs(logs) => logs.run(&inspect.await?).await?,
            Self::Jobs(jobs) => jobs.run(&inspect.await?).await?,
            Self::Workers(workers) => workers.run(&inspect.await?).await?,
            Self::Dashboard { .. } => servers::dashboard(&connector.settings, &inspect.await?).await?,
            Self::Up(flags) => Up { flags, global, connector, engine }.run().await?,
            Self::Coordinator { .. } => {
                // `up` serves the dashboard itself, so that it stays while the coordinator restarts.
                servers::coordinator(&connector.settings, global.connection_file.is_none()).await?
            }
            Self::Worker { slurm, .. } => {
                managed_worker::run(connector, global.connection_file.as_deref(), slurm).await?
            }
            Self::Store => writeln!(io::stdout(), "{}", connector.store().await?.root())?,
            Self::Completions { shell } => {
                // clap_complete panics on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "jetmill", &mut script);
                io::stdout().write_all(&script)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
