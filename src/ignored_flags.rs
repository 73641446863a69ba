//! Warning of flags that a command takes and has no use for.

use jetmill_client::note;

use crate::cli::{Cli, Command};

/// `on_cluster` says whether the settings name a cluster.
pub fn warn(cli: &Cli, on_cluster: bool) {
    for (flag, reason) in ignored(cli, on_cluster) {
        note!("warning: {flag} is ignored: {reason}");
    }
}

fn ignored(cli: &Cli, on_cluster: bool) -> Vec<(&'static str, &'static str)> {
    let global = &cli.global;
    // An empty URL asks for no cluster, which every command can honour.
    let nats = ("--nats", global.nats.as_ref().is_some_and(|url| !url.is_empty()));
    let (cluster, store) = (("--cluster", global.cluster.is_some()), ("--store", global.store.is_some()));
    let mut ignored = Vec::new();
    let mut ignore = |flags: &[(&'static str, bool)], reason| {
        ignored.extend(flags.iter().filter(|(_, is_given)| *is_given).map(|&(flag, _)| (flag, reason)));
    };
    match &cli.command {
        Command::Run { sample: Some(_), .. } | Command::Submit { sample: Some(_), .. } => {
            ignore(&[nats, cluster, store], "--sample runs on this machine, and keeps nothing");
        }
        Command::Run { job, .. } => {
            let own = [("--pool", job.has_flag("pool")), ("--shared-disk", job.has_flag("shared-disk"))];
            ignore(&[nats, cluster, own[0], own[1]], "`run` never uses a cluster, and `submit` does");
        }
        Command::Cat(_) | Command::Head(_) | Command::Completions { .. } => {
            ignore(&[nats, cluster, store], "this command uses no cluster and no store");
        }
        Command::Coordinator { .. } => {}
        Command::Up(_) => ignore(&[nats], "`up` starts a NATS of its own"),
        _ if on_cluster => ignore(&[store], "a cluster's store is the one that its coordinator names"),
        _ => ignore(&[cluster], "no cluster is named with --nats or JETMILL_NATS"),
    }
    match &cli.command {
        Command::Resume { machine, .. } if on_cluster => {
            ignore(&machine.given(), "the cluster's workers run the job")
        }
        Command::Resume { changes, .. } => {
            ignore(
                &[("--pool", changes.limits.pool.is_some())],
                "without a cluster, the job runs in this process",
            );
        }
        _ => {}
    }
    ignored
}
