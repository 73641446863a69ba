//! A look at every job in the store: whether it is deleted, how old it is, and what it uses.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream, try_join};
use jetmill_config::{BlobId, JobSpec};
use jetmill_protocol::{JobId, JobStatus, Timestamp};
use jetmill_storage::{InputList, Journal, Result, StorageError, Store};

use crate::{CONCURRENCY, Obstacle, folders};

pub struct Survey {
    store: Store,
    pub(crate) jobs: BTreeMap<JobId, JobFacts>,
    /// One for each job that could not be read. Nobody knows what those use.
    pub(crate) errors: Vec<StorageError>,
}

#[derive(Default)]
pub(crate) struct JobFacts {
    pub is_deleted: bool,
    /// It has not ended before this time. `None` if no coordinator has listed it.
    pub earliest_end: Option<Timestamp>,
    pub blobs: BTreeSet<BlobId>,
    /// The names of the Python package's folders that it reads or writes.
    pub folders: BTreeSet<String>,
    /// If it may yet run, its inputs among the store's jobs, and its input lists.
    inputs: Vec<String>,
    lists: BTreeSet<BlobId>,
}

impl Survey {
    pub async fn of(store: &Store) -> Result<Self> {
        let read = |job| async move { (job, JobFacts::read(store, job).await) };
        let mut facts = stream::iter(store.all_jobs().await?).map(read).buffer_unordered(CONCURRENCY);
        let mut survey = Self { store: store.clone(), jobs: BTreeMap::new(), errors: Vec::new() };
        while let Some((job, facts)) = facts.next().await {
            match facts {
                Ok(facts) => drop(survey.jobs.insert(job, facts)),
                Err(error) => survey.errors.push(error),
            }
        }
        Ok(survey)
    }

    /// The jobs that may yet run, and that read output which lies in the store.
    pub async fn readers(&self) -> Result<Readers> {
        let mut inputs = Vec::new();
        for (&job, facts) in &self.jobs {
            inputs.extend(facts.inputs.iter().map(|input| (job, input.clone())));
            for blob in &facts.lists {
                let list: Option<InputList> = self.store.blob(blob).get_decoded().await?;
                let urls = list.into_iter().flat_map(|list| list.inputs).map(|input| input.to_string());
                inputs.extend(urls.filter(|url| is_among_jobs(&self.store, url)).map(|url| (job, url)));
            }
        }
        Ok(Readers { store: self.store.clone(), inputs, is_complete: self.errors.is_empty() })
    }

    pub(crate) fn kept(&self) -> impl Iterator<Item = &JobFacts> {
        self.jobs.values().filter(|facts| !facts.is_deleted)
    }

    pub(crate) fn is_deleted(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|facts| facts.is_deleted)
    }
}

pub struct Readers {
    store: Store,
    inputs: Vec<(JobId, String)>,
    is_complete: bool,
}

impl Readers {
    /// Whether another job may read what this one has in the store. A glob counts if it could match.
    pub fn obstacle(&self, job: JobId) -> Option<Obstacle> {
        let directory = self.store.job(job).to_string();
        let could_match = |input: &str| {
            let fixed = input.split(['*', '?', '[', '{']).next().unwrap_or_default();
            fixed.starts_with(&directory) || directory.starts_with(fixed)
        };
        let reader = self.inputs.iter().find(|(reader, input)| *reader != job && could_match(input));
        reader
            .map(|&(reader, _)| Obstacle::ReadBy(reader))
            .or((!self.is_complete).then_some(Obstacle::UnknownReaders))
    }
}

impl JobFacts {
    async fn read(store: &Store, job: JobId) -> Result<Self> {
        if Journal::new(store, job).find_seal().await?.is_some() {
            return Ok(Self { is_deleted: true, ..Self::default() });
        }
        let (spec, history) = (store.spec(job), store.history(job));
        let (spec, status) = try_join!(spec.get_decoded::<JobSpec>(), history.get_decoded::<JobStatus>())?;
        let Some(spec) = spec else { return Ok(Self::default()) };
        let inputs = || spec.steps.iter().flat_map(|step| &step.inputs);
        let outputs = spec.steps.iter().map(|step| step.output.final_url());
        let urls = inputs().map(|input| input.url.as_str()).chain(outputs);
        let mut facts = Self {
            earliest_end: status.as_ref().map(|status| status.ended_at.unwrap_or(status.submitted_at)),
            blobs: spec.blobs(),
            folders: urls.flat_map(folders::python_data_in).collect(),
            ..Self::default()
        };
        if !status.as_ref().is_some_and(JobStatus::is_final) {
            facts.inputs =
                inputs().map(|it| it.url.clone()).filter(|url| is_among_jobs(store, url)).collect();
            facts.lists = inputs().filter_map(|input| input.list.clone()).collect();
        }
        Ok(facts)
    }
}

fn is_among_jobs(store: &Store, url: &str) -> bool {
    url.starts_with(&store.jobs().to_string())
}
