//! How the program that runs a worker stops it, and learns whether it is ready.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Debug)]
pub struct Control {
    /// Take nothing new, finish what the grace period allows, and hand back the rest.
    pub drain: CancellationToken,
    /// Take nothing new, and finish what is running however long that takes. Draining implies it.
    pub retire: CancellationToken,
    /// Hand everything back now.
    pub stop: CancellationToken,
    /// Whether tasks can reach the worker and run on it, or else why not.
    pub readiness: watch::Sender<Result<(), String>>,
}

impl Default for Control {
    fn default() -> Self {
        let readiness = watch::Sender::new(Err("starting".into()));
        let drain = CancellationToken::new();
        Self { retire: drain.child_token(), drain, stop: CancellationToken::new(), readiness }
    }
}
