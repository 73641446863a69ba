//! Local files that clients have uploaded, kept for a while so that the next job need not upload them again.
//!
//! A job gets a copy of its own, made within the bucket. So deleting a kept file harms no job.

use std::time::Duration;

use jetmill_protocol::Timestamp;

use crate::remains::is_hash;
use crate::{Entry, Location, Object, Result, Store};

/// Uploading a smaller file takes no longer than having it copied.
const MIN_KEPT: u64 = 64 << 10;

impl Store {
    /// Whether a file of this size is kept: it must be worth it, and the bucket must be able to copy it.
    pub fn keeps_input_of(&self, size: u64) -> bool {
        let Location::Bucket(address) = self.root() else { return false };
        size >= MIN_KEPT && address.service.copies_in_one_request(size)
    }

    /// Where a file with this content is kept, if it is.
    pub fn kept_input(&self, content: blake3::Hash, size: u64) -> Object {
        Object { location: self.kept_inputs().join(content), size, etag: None }
    }

    pub async fn delete_kept_inputs(&self, older_than: Duration) -> Result<()> {
        for file in self.kept_input_files().await? {
            if Timestamp::now().since(file.modified) >= older_than {
                file.location.delete().await?;
            }
        }
        Ok(())
    }

    /// Leaves out whatever else is in their folder.
    pub async fn kept_input_files(&self) -> Result<Vec<Entry>> {
        self.kept_inputs().children_named(is_hash).await
    }

    fn kept_inputs(&self) -> Location {
        self.blobs().join("inputs")
    }
}
