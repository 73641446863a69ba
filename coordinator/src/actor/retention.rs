//! Deleting jobs once they are older than the `retention` setting, as `jetmill gc` would.

use std::time::Duration;

use jetmill_housekeeping::{Event, Gc, Policy};
use jetmill_storage::Store;

use super::RETRY;

/// A collection makes a few requests for each job in the store, and S3 charges for them.
const LONGEST_PAUSE: Duration = Duration::from_hours(6);

pub(super) async fn apply(store: Store, retention: Duration) {
    loop {
        if let Err(error) = Gc::new(Policy::Retention(retention), false, &log).collect(&store, None).await {
            log(Event::Failed(&error));
        }
        tokio::time::sleep(retention.clamp(RETRY, LONGEST_PAUSE)).await;
    }
}

fn log(event: Event) {
    match event {
        Event::Deleting(item) => {
            tracing::info!(
                what = item.subject.to_string(),
                bytes = item.bytes,
                "deleting what is past retention"
            );
        }
        Event::Kept(job, obstacle) => {
            tracing::info!(%job, reason = %obstacle, "keeping a job past retention")
        }
        Event::Failed(error) => tracing::warn!(%error, "cannot apply retention"),
    }
}
