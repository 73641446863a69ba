//! Telling what is left of a job that has no spec from files that are not jetmill's.
//!
//! A store may be rooted where its user already has folders named `jobs` or `work`, and a name such as `202401011200`
//! reads as a job's id. So such a job is deleted only if jetmill could have written every one of its files.

use futures::try_join;
use jetmill_protocol::{AttemptId, JobId, TaskId};

use crate::{Entry, Location, Result, Store, TEMPORARY_PREFIX};

impl Store {
    pub async fn looks_like_remains(&self, job: JobId) -> Result<bool> {
        let (kept, work, active, history) =
            (self.job(job), self.work(job), self.active_marker(job), self.history(job));
        let (kept_files, work_files, active, history) =
            try_join!(kept.files(), work.files(), active.file(), history.file())?;
        let is_bucket = self.root().as_path().is_none();
        Ok(all_match(&kept_files, &kept, is_kept_file)
            && all_match(&work_files, &work, |path| is_work_file(path, is_bucket))
            // A job's history is written along with its marker.
            && (active.is_none() || history.is_some()))
    }
}

fn all_match(files: &[Entry], directory: &Location, is_own: impl Fn(&[&str]) -> bool) -> bool {
    files.iter().all(|file| {
        let path = file.location.below(directory).unwrap_or_default();
        // On disk, a `#` and a number follow the name of a file that was never finished.
        let names: Vec<_> = path.split('#').next().unwrap_or_default().split('/').collect();
        file.location.name().starts_with(TEMPORARY_PREFIX) || is_own(&names)
    })
}

/// What `jobs/JOB` can hold before the job has a spec, or from writes that came after its deletion.
fn is_kept_file(path: &[&str]) -> bool {
    match path {
        ["spec" | "cancel" | "delivery" | "awaited" | "guard"] => true,
        ["journal", entry] => is_padded_number(entry.trim_start_matches("pack-")),
        ["logs" | "keys", name] => names_a_task(name),
        _ => false,
    }
}

/// What a client uploads before it submits, and what attempts write after their job has gone.
fn is_work_file(path: &[&str], is_bucket: bool) -> bool {
    match path {
        ["input", "dev", "stdin"] => true,
        // Local files are uploaded only to a bucket.
        ["input", ..] => is_bucket,
        ["uploads", name] if name.starts_with("input.") => true,
        ["digests", hash, _] => is_hash(hash),
        _ => path.iter().any(|name| names_a_task(name)),
    }
}

fn is_padded_number(text: &str) -> bool {
    text.len() == 10 && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn names_a_task(name: &str) -> bool {
    let id = name.split('.').next().unwrap_or_default();
    id.parse::<AttemptId>().is_ok() || id.parse::<TaskId>().is_ok()
}

pub(crate) fn is_hash(name: &str) -> bool {
    blake3::Hash::from_hex(name).is_ok()
}
