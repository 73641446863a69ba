//! The bridges between blocking and async code.

use std::io;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Location, Result, StorageError};

/// The caller's runtime or, in a task process, one whose single thread moves bytes while the task computes.
pub(crate) fn handle() -> Handle {
    static OWN: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("storage").enable_all().build();
        runtime.expect("a process can start a thread")
    });
    Handle::try_current().unwrap_or_else(|_| OWN.handle().clone())
}

/// Waits for a storage call from a thread that may block.
pub fn block_on<T>(call: impl Future<Output = T>) -> T {
    handle().block_on(call)
}

/// Runs blocking work on `location` away from the async threads.
pub(crate) async fn unblock<T: Send + 'static>(
    location: &Location,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let result = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    result.map_err(|error| StorageError::io(location, error))
}
