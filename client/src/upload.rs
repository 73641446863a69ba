//! Copying local input to the store, for workers that cannot see this machine's disk.
//!
//! Each file keeps its whole path below the job's work area, so a glob matches the same files there, tasks can
//! be told the original name, and the copy goes when the job succeeds or expires.

use std::collections::BTreeMap;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use jetmill_config::{JobSpec, Size};
use jetmill_protocol::JobId;
use jetmill_storage::{Location, Object, Store, expand_glob, list_input};

use crate::progress::transfer_bar;
use crate::report::counted;
use crate::{ClientError, Result, note};

const CONCURRENT_FILES: usize = 8;

/// Points the spec at the copies.
pub(crate) async fn upload_inputs(store: &Store, job: JobId, spec: &mut JobSpec) -> Result<()> {
    let target = |path: &Path| match path.to_str().filter(|text| !text.contains(char::is_control)) {
        Some(_) => Ok(store.uploaded_input(job, path)),
        None => Err(ClientError::Refused(format!("S3 cannot hold a file named {path:?}: rename it"))),
    };
    let target_of =
        |local: &Location| target(local.as_path().expect("a directory on disk lists files on disk"));
    let mut files = BTreeMap::new();
    for input in spec.steps.iter_mut().flat_map(|step| &mut step.inputs) {
        let Location::Disk(path) = Location::parse(&input.url)? else { continue };
        let listed = list_input(&input.url, input.recursive).await?;
        if listed.is_empty() {
            // S3 has no empty directories, and input that does not exist is refused.
            for directory in expand_glob(&input.url, false).await? {
                target_of(&directory.location)?.join("_empty").put("").await?;
            }
        }
        for entry in listed {
            files.insert(target_of(&entry.location)?, entry.into_object());
        }
        input.url = target(&path)?.to_string();
    }
    if files.is_empty() {
        return Ok(());
    }
    let bytes = files.values().map(|file| file.size).sum();
    note!("uploading {} ({}) to the store", counted(files.len() as u64, "input file"), Size(bytes));
    let bar = transfer_bar("upload", bytes);
    let copy = async |(target, file): (Location, Object)| {
        file.copy_to(&target).await?;
        bar.inc(file.size);
        Ok(())
    };
    stream::iter(files).map(Ok).try_for_each_concurrent(CONCURRENT_FILES, copy).await
}
