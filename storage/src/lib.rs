//! Where jetmill keeps bytes: URLs, listing, the store's layout, the journal and output committers.
//!
//! Small objects are read and written whole, by async calls on a [`Location`]. Bulk data goes through the
//! blocking [`ObjectStream`] and [`ObjectWriter`], so that task code needs no async.

mod blob_claims;
mod cache;
mod copy;
mod disk;
mod entry;
mod error;
mod growing;
mod guard;
mod input;
mod input_list;
mod journal;
mod kept_inputs;
mod key_parts;
mod listing;
mod location;
mod objects;
mod output;
mod part_buffer;
mod prefetch;
mod probe;
mod ranges;
mod reader;
mod remains;
mod remote;
mod runtime;
mod services;
mod shuffle_objects;
mod store;
mod tables;
mod tree;
mod upload;
mod web_location;
mod write_check;
mod writer;

pub use blob_claims::{BlobClaim, BlobRemoval};
pub use cache::{Cache, CacheEntry, CacheItem, CacheKey, CachedFile, CachedProduct};
pub use entry::Entry;
pub use error::{Result, StorageError};
pub use growing::GrowingFile;
pub use guard::RunGuard;
pub use input::{Progress, expand_glob, is_hidden, list_input};
pub use input_list::InputList;
pub use journal::{Journal, Seal};
pub use key_parts::KeyParts;
pub use location::{BucketKey, Location};
pub use output::{
    BAD_RECORDS, Commit, LOCK_RENEWAL, Output, StagedWriter, SuccessFile, SuccessPart, is_output_name,
    publish_together,
};
pub use part_buffer::LargeParts;
pub use prefetch::{PREFETCHES, Prefetch, join_nearby};
pub use reader::{Object, ObjectStream, ReadAhead};
pub use runtime::block_on;
pub use services::web::{seal_url, url_key};
pub use services::{access, set_access};
pub use shuffle_objects::{SegmentIndex, ShuffleLayout};
pub use store::{PRIVATE, Store};
pub use writer::{ObjectWriter, TEMPORARY_PREFIX};
