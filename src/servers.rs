//! The commands that run until they are signalled: `coordinator`, `worker` and `dashboard`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use jetmill_bus::{Bus, BusError};
use jetmill_client::commands::Interrupts;
use jetmill_client::{ClientError, Result, Session, note};
use jetmill_config::settings::{CoordinatorSettings, Settings};
use jetmill_coordinator::Mode;
use jetmill_dashboard::{BindError, Dashboard, serve_probes};
use jetmill_protocol::Request;
use jetmill_storage::Store;
use jetmill_worker::Control;
use tokio::signal::unix::SignalKind;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::refusal;
use crate::startup::{wait_for_nats, wait_for_store};

pub async fn coordinator(settings: &Settings, has_dashboard: bool) -> Result<()> {
    let url = settings.store.as_deref().ok_or_else(|| {
        refusal("a coordinator needs a store: give --store a directory or s3://BUCKET/PREFIX")
    })?;
    let store = Store::at(url)?;
    let shutdown = CancellationToken::new();
    cancel_on_signals(shutdown.clone(), shutdown.clone())?;
    let dashboard = match OptionFuture::from(has_dashboard.then(|| bind(settings))).await.transpose() {
        // The default port may belong to another coordinator on this machine, which must not stop a standby.
        Err(error) if has_default_address(settings) => {
            tracing::warn!("going on without a dashboard: {error}");
            None
        }
        bound => bound.map_err(refusal)?,
    };
    let late_bus = watch::Sender::new(Err("starting".to_owned()));
    if let Some(dashboard) = dashboard {
        tracing::info!("the dashboard is at http://{}", dashboard.address());
        tokio::spawn(dashboard.serve(late_bus.subscribe(), store.clone(), shutdown.clone()));
    }
    let start = async {
        let bus = wait_for_nats(&settings.nats, &late_bus).await?;
        wait_for_store(&store, &late_bus).await.map(|store_id| (bus, store_id))
    };
    let Some((bus, store_id)) = shutdown.run_until_cancelled(start).await.transpose()? else { return Ok(()) };
    late_bus.send_modify(|shown| *shown = Ok(bus.clone()));
    let (own, mode) = (settings.coordinator.clone(), Mode::Cluster(settings.nats.cluster.clone()));
    jetmill_coordinator::serve(bus, store, store_id, own, mode, shutdown).await.map_err(refusal)
}

pub async fn worker(settings: &Settings, control: Control) -> Result<()> {
    cancel_on_signals(control.drain.clone(), control.stop.clone())?;
    let work = async {
        let start = wait_for_nats(&settings.nats, &control.readiness);
        let Some(bus) = control.drain.run_until_cancelled(start).await.transpose()? else { return Ok(()) };
        let worked = jetmill_worker::run(bus, settings.worker.clone(), control.clone()).await;
        worked.map_err(|error| ClientError::Failed(error.to_string()))
    };
    let Some(address) = settings.worker.http else { return work.await };
    tokio::select! {
        biased;
        Err(error) = serve_probes(address, control.readiness.subscribe(), CancellationToken::new()) => Err(refusal(error)),
        worked = work => worked,
    }
}

pub async fn dashboard(settings: &Settings, session: &Session) -> Result<()> {
    let mut interrupts = Interrupts::listen()?;
    session.check_store().await?;
    spawn_dashboard(settings, session).await?;
    tokio::select! {
        _ = interrupts.next() => Ok(()),
        reason = fatal_bus_error(&**session.bus()) => Err(refusal(reason)),
    }
}

/// Returns when waiting will not mend the bus, as after a change of password.
async fn fatal_bus_error(bus: &dyn Bus) -> String {
    loop {
        if let Err(BusError::Fatal(reason)) = bus.request(&Request::Hello).await {
            return reason;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Serves the dashboard for as long as this process lives.
pub async fn spawn_dashboard(settings: &Settings, session: &Session) -> Result<()> {
    let dashboard = bind(settings).await.map_err(refusal)?;
    note!("the dashboard is at http://{}", dashboard.address());
    serve_in_background(dashboard, session.bus().clone(), session.store().clone());
    Ok(())
}

pub fn serve_in_background(dashboard: Dashboard, bus: Arc<dyn Bus>, store: Store) {
    let (_, bus) = watch::channel(Ok(bus));
    tokio::spawn(dashboard.serve(bus, store, CancellationToken::new()));
}

/// Takes a free port if the default one is taken, as it may be by another user of a login node.
pub async fn bind_at_any_port(settings: &Settings) -> Result<Dashboard> {
    let CoordinatorSettings { http, http_token, .. } = &settings.coordinator;
    let bound = match bind(settings).await {
        Err(_) if has_default_address(settings) => {
            Dashboard::bind((http.ip(), 0).into(), http_token.clone()).await
        }
        bound => bound,
    };
    bound.map_err(refusal)
}

fn has_default_address(settings: &Settings) -> bool {
    settings.coordinator.http == CoordinatorSettings::default().http
}

async fn bind(settings: &Settings) -> std::result::Result<Dashboard, BindError> {
    Dashboard::bind(settings.coordinator.http, settings.coordinator.http_token.clone()).await
}

/// The first signal cancels `drain`, and a second Ctrl-C or SIGTERM cancels `stop`.
fn cancel_on_signals(drain: CancellationToken, stop: CancellationToken) -> Result<()> {
    let mut interrupts = Interrupts::listen()?;
    tokio::spawn(async move {
        let first = interrupts.next().await;
        drain.cancel();
        // A SIGTERM that is sent along with SIGHUP can arrive after it.
        if first == SignalKind::hangup() {
            interrupts.next().await;
        }
        interrupts.next().await;
        stop.cancel();
    });
    Ok(())
}
