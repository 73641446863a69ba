//! Where jetmill keeps bytes: URLs, listing, the store's layout, the journal and output committers.
//!
//! Small objects are read and written whole, by async calls on a [`Location`]. Bulk data goes through the
//! blocking [`ObjectStream`] and [`ObjectWriter`], so that task code needs no async.

mod cache;
mod disk;
mod error;
mod guard;
mod input;
mod journal;
mod location;
mod objects;
mod output;
mod reader;
mod runtime;
mod s3;
mod store;
mod upload;
mod writer;

pub use cache::{Cache, CacheEntry, CacheItem, CacheKey, CachedFile, CachedProduct};
pub use error::{Result, StorageError};
pub use guard::RunGuard;
pub use input::{expand_glob, is_hidden, list_input};
pub use journal::Journal;
pub use location::Location;
pub use objects::Entry;
pub use output::{BAD_RECORDS, LOCK_RENEWAL, Output, StagedWriter, SuccessFile, SuccessPart};
pub use reader::{Object, ObjectStream, ReadAhead};
pub use runtime::block_on;
pub use s3::s3_secrets;
pub use store::Store;
pub use writer::ObjectWriter;
