//! The programs and files that a job ships. They are hashed first, and uploaded only once the job has passed
//! its checks.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use jetmill_config::BlobId;
use jetmill_storage::{Location, Object, ReadAhead, Store, block_on};

use crate::{ClientError, Result};

const READ_AHEAD: ReadAhead = ReadAhead::within(24 << 20);
const CONCURRENT_UPLOADS: usize = 4;

#[derive(Debug, Default)]
pub struct Blobs {
    sources: BTreeMap<Location, (BlobId, Object)>,
}

impl Blobs {
    /// Takes a file on disk or in S3.
    pub async fn add(&mut self, file: &Location) -> Result<BlobId> {
        if let Some((blob, _)) = self.sources.get(file) {
            return Ok(blob.clone());
        }
        let source = file.clone();
        let hashed = tokio::task::spawn_blocking(move || hash(&source)).await;
        let (blob, object) = hashed.map_err(std::io::Error::from)?.map_err(ClientError::into_refusal)?;
        self.sources.insert(file.clone(), (blob.clone(), object));
        Ok(blob)
    }

    pub async fn upload(&self, store: &Store) -> Result<()> {
        let upload = async |(blob, object): &(BlobId, Object)| {
            if store.blob(blob).stat().await?.is_none() {
                object.copy_to(&store.blob(blob)).await?;
            }
            Ok(())
        };
        stream::iter(self.sources.values()).map(Ok).try_for_each_concurrent(CONCURRENT_UPLOADS, upload).await
    }
}

/// Pins the file too, so that what is uploaded is what was hashed.
fn hash(file: &Location) -> Result<(BlobId, Object)> {
    let refusal = |problem| ClientError::Refused(format!("cannot ship {file}: {problem}"));
    let entry = block_on(file.stat())?.ok_or_else(|| refusal("it does not exist"))?;
    if entry.is_directory {
        return Err(refusal("it is a directory. Pack it with tar or zip, and ship that as an archive"));
    }
    let object = entry.into_object();
    let hash = blake3::Hasher::new().update_reader(object.stream(0..object.size, READ_AHEAD)?)?.finalize();
    Ok((BlobId(hash.to_hex().to_string()), object))
}
