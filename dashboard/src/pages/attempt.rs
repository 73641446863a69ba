//! An attempt's page: what it read, where its time went, and what it printed.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Html;
use jetmill_config::Size;
use jetmill_protocol::{AttemptId, AttemptState, AttemptStatus, Phase};

use super::render;
use crate::attempts;
use crate::problem::Result;
use crate::source::{Job, Source};
use crate::text::{Fraction, Length, Moment, Number};

/// The page shows the end of a longer log, and links to the whole.
const LOG_TAIL: usize = 64 << 10;

#[derive(Template)]
#[template(path = "attempt.html")]
struct AttemptPage<'a> {
    job: &'a Job,
    attempt: &'a AttemptStatus,
    log: Option<String>,
}

pub async fn show(
    State(source): State<Arc<Source>>,
    Path((job, attempt)): Path<(String, AttemptId)>,
) -> Result<Html<String>> {
    let log = source.log(&job, attempt).await?;
    source
        .with_job(&job, move |job| Ok(render(&AttemptPage { job, attempt: job.attempt(attempt)?, log })))
        .await?
}

impl AttemptPage<'_> {
    /// Every attempt of the same task, this one among them.
    fn siblings(&self) -> Vec<&AttemptStatus> {
        self.job.attempts.iter().filter(|other| other.id.task == self.attempt.id.task).collect()
    }

    fn phases(&self) -> &[Phase] {
        self.attempt.profile.as_ref().map_or(&[], |profile| &profile.phases)
    }

    fn share(&self, phase: &Phase) -> f32 {
        phase.millis as f32 / self.phases().iter().map(|phase| phase.millis as f32).sum::<f32>().max(1.0)
    }

    fn time(phase: &Phase) -> Duration {
        Duration::from_millis(phase.millis)
    }

    fn input_size(&self) -> Option<Size> {
        let bytes = self.attempt.profile.as_ref().map(|profile| profile.input_bytes);
        bytes.or_else(|| self.attempt.progress.as_ref()?.partition_bytes).filter(|&bytes| bytes > 0).map(Size)
    }

    /// A log that never reached the store may still have its end in the failure's report.
    fn log_tail(&self) -> &str {
        let reported = self.attempt.failure.as_ref().map(|failure| failure.log_tail.as_str());
        let log = self.log.as_deref().or(reported).unwrap_or_default();
        &log[log.ceil_char_boundary(log.len().saturating_sub(LOG_TAIL))..]
    }
}
