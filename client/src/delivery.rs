//! Where local output belongs, when the workers cannot see this machine's disk and write it to the store.
//!
//! Any task can write to the store, so the client keeps the record on its own machine, and writes files only
//! where that record says. A copy in the store lets other machines show where the output went.

use jetmill_config::{JobSpec, StepIndex};
use jetmill_processes::host_name;
use jetmill_protocol::{Format, JobId, JobStatus};
use jetmill_storage::{Location, Store};
use serde::{Deserialize, Serialize};

use crate::error::refusal;
use crate::outputs::Outputs;
use crate::{Result, checks, state_directory};

#[derive(Serialize, Deserialize)]
pub(crate) struct Delivery {
    /// The machine whose paths these are. Several machines may share the home directory that holds the record.
    pub host: String,
    pub overwrite: bool,
    pub outputs: Vec<Destination>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Destination {
    pub step: StepIndex,
    pub directory: String,
    pub delivered: bool,
}

impl Format for Delivery {
    const NAME: &'static str = "delivery record";
    const VERSION: u8 = 1;
}

impl Delivery {
    /// This machine's own record, which exists until all of the job's output is fetched.
    pub async fn trusted(job: JobId) -> Result<Option<Self>> {
        Ok(local_record(job)?.get_decoded().await?)
    }

    /// This machine's own record, or else the store's copy. Its directories may be shown, and never written.
    pub async fn untrusted(store: &Store, job: JobId) -> Result<Self> {
        match Self::trusted(job).await? {
            Some(own) => Ok(own.fetched_by_another(store, job).await?.unwrap_or(own)),
            None => Ok(store.delivery(job).load().await?),
        }
    }

    /// The store's record, if `wait --fetch-to` elsewhere has taken the output that this one still waits for.
    pub async fn fetched_by_another(&self, store: &Store, job: JobId) -> Result<Option<Self>> {
        let stored: Option<Self> = store.delivery(job).get_decoded().await?;
        let Some(stored) = stored.filter(|stored| stored.pending().next().is_none()) else { return Ok(None) };
        for destination in self.pending() {
            if store.undelivered_output(job, destination.step).join("_SUCCESS").stat().await?.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(stored))
    }

    /// Deletes this machine's record once all is delivered, so that nothing in the store can start a second fetch.
    pub async fn save(&self, store: &Store, job: JobId) -> Result<()> {
        store.delivery(job).put(self.encode()).await?;
        match self.pending().next() {
            Some(_) => Ok(local_record(job)?.put(self.encode()).await?),
            None => forget(job).await,
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = &Destination> {
        self.outputs.iter().filter(|destination| !destination.delivered)
    }

    pub fn is_for_this_host(&self) -> bool {
        self.host == host_name()
    }
}

/// Moves the spec's local outputs into the store, and records where they belong.
pub(crate) async fn redirect_outputs(store: &Store, job: JobId, spec: &mut JobSpec) -> Result<()> {
    let outputs = Outputs::of(spec)?;
    let mut destinations = Vec::new();
    for (step, output) in outputs.iter() {
        let Some(path) = output.as_path() else { continue };
        // Checked now, so that the job does not run for an output that cannot be fetched.
        checks::check_writable(path)?;
        destinations.push(Destination { step, directory: output.to_string(), delivered: false });
    }
    if destinations.is_empty() {
        return Ok(());
    }
    let in_store = |it: &Destination| (it.step, store.undelivered_output(job, it.step));
    outputs.relocate(spec, &destinations.iter().map(in_store).collect())?;
    destinations.sort_by_key(|destination| spec.owner_of(destination.step));
    Delivery { host: host_name(), overwrite: spec.overwrite, outputs: destinations }.save(store, job).await
}

/// Gives the outputs that are still in the store these directories on this machine, in the order of their steps.
pub(crate) async fn set_destinations(
    store: &Store,
    status: &JobStatus,
    directories: &[String],
) -> Result<()> {
    let job = status.id;
    let mut outputs = Vec::new();
    if is_redirected(store, status) {
        store.root().probe().await?;
        outputs = Delivery::untrusted(store, job).await?.outputs;
    }
    let pending: Vec<_> = outputs.iter_mut().filter(|destination| !destination.delivered).collect();
    if pending.is_empty() {
        return Err(refusal(format!("job {job} has no output to fetch: leave out --fetch-to")));
    }
    if pending.len() != directories.len() {
        let steps = pending.iter().filter_map(|destination| status.step(destination.step));
        let names: Vec<_> = steps.map(|step| format!("`{}`", step.name)).collect();
        return Err(refusal(format!(
            "give one --fetch-to for each of these steps, in order: {}",
            names.join(", ")
        )));
    }
    for (destination, directory) in pending.into_iter().zip(directories) {
        let directory = Location::parse(directory)?;
        let not_local = || refusal(format!("--fetch-to takes a directory on this machine, not {directory}"));
        checks::check_writable(directory.as_path().ok_or_else(not_local)?)?;
        destination.directory = directory.to_string();
    }
    Delivery { host: host_name(), overwrite: false, outputs }.save(store, job).await
}

/// Whether any output has yet to be fetched. Gives `status` the local name of each that has been.
pub(crate) async fn is_pending(store: &Store, status: &mut JobStatus) -> Result<bool> {
    if !is_redirected(store, status) {
        return Ok(false);
    }
    store.root().probe().await?;
    let delivery = Delivery::untrusted(store, status.id).await?;
    for destination in delivery.outputs.iter().filter(|destination| destination.delivered) {
        let position = status.writers().position(|(writer, _)| writer == destination.step);
        if let Some(position) = position {
            status.steps[position].output.clone_from(&destination.directory);
        }
    }
    Ok(delivery.pending().next().is_some())
}

/// Deletes this machine's record of the job, if it has one.
pub(crate) async fn forget(job: JobId) -> Result<()> {
    Ok(local_record(job)?.delete().await?)
}

pub(crate) fn is_redirected(store: &Store, status: &JobStatus) -> bool {
    status
        .writers()
        .any(|(index, step)| step.output == store.undelivered_output(status.id, index).to_string())
}

fn local_record(job: JobId) -> Result<Location> {
    Ok(Location::from_path(&state_directory::records("deliveries")?)?.join(job))
}
