//! Where a job's [origin](crate::resume::origin) is kept.
//!
//! It names files to upload and a script to run. Any task can write to the store, so the record is kept on the
//! submitter's own machine, and never there.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use jetmill_protocol::JobId;

use crate::{Result, state_directory};

/// A record goes when its job is seen to succeed. Others go after this time, which is far beyond `keep-failed`.
const MAX_AGE: Duration = Duration::from_hours(90 * 24);

pub(crate) fn load(job: JobId) -> Result<Option<Vec<u8>>> {
    match fs::read(path(job)?) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read?)),
    }
}

/// A job can run without its record, so trouble here does not stop one.
pub(crate) fn save(job: JobId, record: &[u8]) {
    let save = || -> Result<()> {
        let path = path(job)?;
        fs::write(&path, record)?;
        Ok(path.parent().map_or(Ok(()), delete_old_records)?)
    };
    if let Err(error) = save() {
        tracing::warn!(%job, %error, "cannot record where the job's code came from");
    }
}

pub(crate) fn forget(job: JobId) {
    // Most jobs that have no record never had one, and a leftover goes with age.
    let _ = path(job).map(fs::remove_file);
}

fn path(job: JobId) -> Result<PathBuf> {
    Ok(state_directory::records("origins")?.join(job.to_string()))
}

pub(crate) fn delete_old_records(directory: &Path) -> io::Result<()> {
    for record in fs::read_dir(directory)? {
        let record = record?;
        if record
            .metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > MAX_AGE))
        {
            fs::remove_file(record.path())?;
        }
    }
    Ok(())
}
