//! Where commands act: on the cluster that the settings name, or else on the embedded store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::Retryable;
use jetmill_bus::{BACKOFF, Bus, BusError, NatsBus};
use jetmill_config::Resources;
use jetmill_config::settings::Settings;
use jetmill_storage::Store;

use crate::{ClientError, Result, Session, note, state_directory};

/// Long enough for a server that was started just before, and short enough for someone who mistyped its address.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Connector {
    pub settings: Settings,
    pub embed: Embed,
}

/// Starts a coordinator in this process and, to run jobs, a worker. Only the binary knows those crates.
pub type Embed = Box<dyn Fn(&Settings, &Store, Purpose) -> Result<Embedded>>;

pub struct Embedded {
    pub bus: Arc<dyn Bus>,
    /// What the worker has, if there is one.
    pub capacity: Resources,
    pub sized_by_slurm: SizedBySlurm,
}

/// Which of a worker's sizes come from its Slurm allocation, since no flag has set them.
#[derive(Clone, Copy, Default)]
pub struct SizedBySlurm {
    pub cpus: bool,
    pub memory: bool,
    pub gpus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// To read about jobs, or cancel one.
    Inspect,
    /// To submit or resume a job.
    Run,
}

impl Connector {
    pub fn is_cluster(&self) -> bool {
        self.settings.nats.url.is_some()
    }

    /// Starts nothing in this process.
    pub async fn store(&self) -> Result<Store> {
        match self.is_cluster() {
            true => Ok(self.join_cluster().await?.store().clone()),
            false => self.open_embedded_store(),
        }
    }

    pub async fn connect(&self, purpose: Purpose) -> Result<Session> {
        if self.is_cluster() {
            return self.join_cluster().await;
        }
        if self.settings.store.is_some() && purpose == Purpose::Inspect {
            let store = self.embedded_store()?;
            store.root().probe().await?;
            if store.id().await?.is_none() {
                note!("note: there is no store at {}", store.root());
            }
        }
        self.embed(purpose)
    }

    /// Like [`Self::connect`], for running a job that is in the store already. So it makes no store.
    pub async fn reconnect(&self) -> Result<Session> {
        if !self.is_cluster() {
            self.require_embedded_store().await?;
        }
        self.connect(Purpose::Run).await
    }

    /// Like [`Self::store`], but makes nothing, and refuses a store that is not there.
    pub(crate) async fn existing_store(&self) -> Result<Store> {
        if self.is_cluster() {
            let session = self.join_cluster().await?;
            return session.check_store().await.map(|()| session.store().clone());
        }
        self.require_embedded_store().await?;
        self.embedded_store()
    }

    /// Whether the settings name no cluster and no store, and the default store has never been made.
    pub(crate) async fn lacks_default_store(&self) -> Result<bool> {
        Ok(!self.is_cluster()
            && self.settings.store.is_none()
            && self.embedded_store()?.id().await?.is_none())
    }

    pub async fn require_embedded_store(&self) -> Result<()> {
        let store = self.embedded_store()?;
        store.root().probe().await?;
        let no_store = || ClientError::Refused(format!("there is no store at {}", store.root()));
        store.id().await?.map(drop).ok_or_else(no_store)
    }

    /// Leaves any cluster aside.
    pub fn embed(&self, purpose: Purpose) -> Result<Session> {
        let store = self.open_embedded_store()?;
        Ok(Session::embedded((self.embed)(&self.settings, &store, purpose)?, store))
    }

    async fn join_cluster(&self) -> Result<Session> {
        let (started, mut has_noted) = (Instant::now(), false);
        let bus = (|| NatsBus::connect(&self.settings.nats))
            .retry(BACKOFF)
            .when(|error: &BusError| error.is_unavailable() && started.elapsed() < CONNECT_TIMEOUT)
            .notify(|error: &BusError, _| {
                if !std::mem::replace(&mut has_noted, true) {
                    note!("waiting up to {CONNECT_TIMEOUT:?} for NATS: {error}");
                }
            })
            .await;
        Session::join(Arc::new(bus.map_err(|error| ClientError::Refused(error.to_string()))?)).await
    }

    /// A store that the user names keeps its modes, since other users may share it.
    pub fn open_embedded_store(&self) -> Result<Store> {
        if self.settings.store.is_none() {
            state_directory::protect_default_store()?;
        }
        self.embedded_store()
    }

    /// Touches nothing.
    pub fn embedded_store(&self) -> Result<Store> {
        if let Some(url) = &self.settings.store {
            return Ok(Store::at(url)?);
        }
        Ok(Store::at(&state_directory::default_store()?.to_string_lossy())?)
    }
}
