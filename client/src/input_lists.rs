//! A job's input lists. Each is read once, and the job keeps what it said then, as a blob.

use std::collections::BTreeMap;

use jetmill_config::{BlobId, InputSpec, JobSpec};
use jetmill_protocol::Format;
use jetmill_storage::{InputList, Location, Store};

use crate::Result;

#[derive(Debug, Default)]
pub(crate) struct InputLists {
    /// By the list's URL and its prefix.
    read: BTreeMap<(String, Option<String>), BlobId>,
    contents: BTreeMap<BlobId, InputList>,
}

impl InputLists {
    pub async fn add(&mut self, url: &str, prefix: Option<&str>) -> Result<BlobId> {
        let name = (url.to_owned(), prefix.map(str::to_owned));
        if !self.read.contains_key(&name) {
            let list = InputList::read(&Location::parse(url)?, prefix).await?;
            let blob = BlobId(blake3::hash(&list.encode()).to_hex().to_string());
            self.read.insert(name.clone(), blob.clone());
            self.contents.insert(blob, list);
        }
        Ok(self.read[&name].clone())
    }

    pub fn get(&self, list: &BlobId) -> Option<&InputList> {
        self.contents.get(list)
    }

    pub async fn upload(&self, store: &Store) -> Result<()> {
        for (blob, list) in &self.contents {
            if store.blob(blob).stat().await?.is_none() {
                store.blob(blob).put(list.encode()).await?;
            }
        }
        Ok(())
    }

    /// Turns each list that names local files into an input for each line, so that those files can be uploaded.
    pub fn spell_out_local(&self, spec: &mut JobSpec) {
        let is_local = |list: &&InputList| list.inputs.iter().any(|input| input.as_path().is_some());
        let spell_out = |input: InputSpec| {
            let one = |line: &Location| InputSpec { url: line.to_string(), list: None, ..input.clone() };
            match input.list.as_ref().and_then(|blob| self.contents.get(blob)).filter(is_local) {
                Some(list) => list.inputs.iter().map(one).collect(),
                None => vec![input],
            }
        };
        for step in &mut spec.steps {
            step.inputs = std::mem::take(&mut step.inputs).into_iter().flat_map(spell_out).collect();
        }
    }
}
